"""The symbolic core, on which rules, `equiv` and `certify` are built.

An executor writes a run down as `terms/`, in a `state/`. `refinement.py` compares two runs, `solving/` puts
that claim to z3 through an `encoding/`, and `replay/` confirms a counterexample. `driver.py` does all this
for a whole function.
"""
