"""Other people's compilers as engines: LLVM, a C compiler and wasmtime, each on our export."""
