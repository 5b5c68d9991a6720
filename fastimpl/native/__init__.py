"""Running the JIT's code on the real processor, and handing it to a linker."""
