"""Translations of a module to LLVM IR, C and WebAssembly that keep its meaning."""
