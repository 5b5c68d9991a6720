"""What induction and the search for late differences make of a function, before any loop is unrolled."""

from __future__ import annotations

from collections.abc import Callable

from assay.proofs.core.replay.interpreted import Replayed, counterexample
from assay.proofs.core.solving.solver import Query, Solver
from assay.proofs.loops.induction import Induction
from assay.proofs.loops.late import late_difference
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.ir.module import Module

_INDUCTION_SHARE, _SEARCH_SHARE = 0.6, 0.5  # of the time that is left


def decide_loops(
    source: Module,
    target: Module,
    name: str,
    solver: Solver,
    queries: list[Query] | None = None,
    caveat: Callable[[Replayed], str] = lambda witness: "",
) -> Report | None:
    """`proved` or `refuted`. None if it is neither, or if nothing loops or recurs."""
    induction = Induction(source, target, solver.seconds_left * _INDUCTION_SHARE, queries)
    if not induction.applies(name):
        return None
    if induction.proves(name):
        steps = tuple(sorted(induction.steps))
        return Report(name, Kind.FUNCTION, Verdict.PROVED, steps=steps, seconds=solver.seconds_spent)
    attempts = [simulation for function, simulation in induction.attempts if function == name]
    if found := late_difference(source, target, name, attempts, solver.seconds_left * _SEARCH_SHARE):
        report = Report(name, Kind.FUNCTION, Verdict.REFUTED, caveat(found), ("induction",))
        return report._replace(counterexample=counterexample(found), seconds=solver.seconds_spent)
    return None
