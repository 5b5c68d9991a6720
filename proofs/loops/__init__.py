"""Proofs for every trip count, by induction, and the search for differences that no unrolling reaches."""
