"""LLVM IR as syntax: llvmlite upgrades and verifies a file, and the parser reads what it prints."""
