"""The z3 algebras: the symbolic side of `spec.semantics.algebra`."""
