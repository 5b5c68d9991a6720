"""The names of the built-in engines. A command can list them without loading a compiler."""

COMPILERS = ("ref", "jit")
COMPILED = (*COMPILERS, "trace")  # our own machine code, which runs natively or in unicorn
BUILT_IN = ("spec", *COMPILED)
