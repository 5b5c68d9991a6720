"""Finding rewrite rules in real programs: `assay harvest`."""
