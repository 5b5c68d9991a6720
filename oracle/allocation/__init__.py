"""An independent check of the JIT's register allocation. See `checker.py`."""
