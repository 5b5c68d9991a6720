"""Grading an implementation with the conformance suite."""
