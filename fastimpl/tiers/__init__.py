"""Tiered compilation: a function is compiled quickly on its first call, and optimised once it is hot."""
