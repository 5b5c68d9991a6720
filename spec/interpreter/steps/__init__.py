"""The closures that the interpreter runs, one maker for each kind of instruction."""
