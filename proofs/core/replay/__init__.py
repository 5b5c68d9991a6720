"""Turning a model into a run on the interpreter, which confirms a counterexample."""
