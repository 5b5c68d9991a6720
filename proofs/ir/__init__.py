"""Symbolic execution of whole functions, over any z3 algebra.

An `Environment` is the inputs: arguments, initial memory, and whatever external calls do. `execute` runs a
function in it and gives a `Behaviour`, and `refines` states that one behaviour may stand for
another. Anything that can fill in a `State` can be compared in this way, machine code included.
"""
