"""The x86-64 instructions that our compilers emit, over terms."""
