"""From the syntax of LLVM IR to this IR. The Language Reference of LLVM says what each construct means."""
