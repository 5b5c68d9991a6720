"""The interpreter, which is the oracle. `program.py` is its front."""
