"""The symbolic side of the semantics, and the proofs built on it."""
