"""Proving rewrite rules, and the transfer functions that their guards rely on."""
