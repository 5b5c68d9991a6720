"""Small functions of LLVM IR that are dense in what its passes match, and mutants of any function."""
