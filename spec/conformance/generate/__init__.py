"""Makes the suite's tables from the language reference's formulas. Nothing here may use `spec/semantics`."""
