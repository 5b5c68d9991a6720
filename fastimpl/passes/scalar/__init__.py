"""Passes over values: constants, value numbering, sinking and dead code."""
