"""Passes over loops: rotation, hoisting and versioning."""
