"""Checks whose result is known: their classification, merging, and the account of each."""
