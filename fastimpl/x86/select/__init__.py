"""Instruction selection: for each opcode of the linear IR, a function that emits its code."""
