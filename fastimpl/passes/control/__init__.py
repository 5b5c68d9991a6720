"""Passes over control flow: clean-up, inlining, jump threading and if-conversion."""
