"""Refinement between functions of LLVM IR: the meanings of the primitives that their translations call."""
