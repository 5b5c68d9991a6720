"""Whether the functions of one module refine those of another."""
