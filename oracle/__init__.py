"""Engines, program generation, and the comparisons between them."""
