"""Deciding claims with z3."""
