"""Terms as z3 formulas: over bit-vectors, which are exact, or over the integers."""
