"""Proofs of LLVM IR for every trip count: the two sides that the induction of `proofs/loops` works on."""
