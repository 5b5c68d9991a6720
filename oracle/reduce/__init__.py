"""Shrinking a failing program while it stays valid, defined and failing."""
