"""Terms in a normal form, which can be run on samples or put to z3."""
