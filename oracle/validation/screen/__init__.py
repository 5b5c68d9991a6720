"""Running a function before and after the passes on sample inputs, to pick the pairs that the prover gets.

It is a hundred times quicker than a proof. No verdict rests on it, and it shares no logic with the prover.
"""
