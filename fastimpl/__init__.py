"""The optimising JIT."""
