"""Export to LLVM IR."""
