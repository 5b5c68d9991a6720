"""Loops behind a guard: a faster copy of a loop, or a main loop in front of it.

Where the guard fails, the original loop does all the work. So the guard and its loop can be taken away, once
a proof of that region alone shows that they make no difference. What is left resembles the source again.

`removal.py` finds them, `regions.py` makes a function of each, and `proof.py` proves it.
"""
