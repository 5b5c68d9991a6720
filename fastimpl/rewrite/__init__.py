"""Rewrite rules: their language, and the matchers that are compiled from them."""
