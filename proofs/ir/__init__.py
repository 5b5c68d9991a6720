"""Symbolic execution of the IR. It gives the source's side of every claim, and the target's for `equiv`."""
