"""Symbolic execution of an image: its control flow, its memory, and the ABI."""
