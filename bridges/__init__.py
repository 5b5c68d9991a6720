"""The IR in other languages: WebAssembly and LLVM in and out, and C out."""
