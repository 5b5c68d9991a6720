"""Checks whose result is known: their classification, merging, and a remark on each."""
