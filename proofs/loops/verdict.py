"""The verdict on a function that loops or recurs: by induction, by a late difference, or by unrolling."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from assay.proofs.core.replay.interpreted import Replayed, counterexample
from assay.proofs.core.solving.solver import Query, Solver, TimeIsUp
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.late import LateSearch
from assay.proofs.loops.simulation import Simulation
from assay.proofs.report import Report, Verdict

_INDUCTION_SHARE, _SEARCH_SHARE = 0.85, 0.3  # of the time that is left


class _Refuted(Exception):
    def __init__(self, found: Replayed) -> None:
        self.found = found


def decide_loops(
    blank: Report,
    provers: Sequence[Callable[[Attempts], bool]],
    search: LateSearch,
    unroll: Callable[[], Report],
    solver: Solver,
    queries: list[Query] | None = None,
    caveat: Callable[[Replayed], str] = lambda witness: "",
) -> Report:
    """`blank` has the name and the kind. Each prover says whether any of its attempts is a proof."""

    def look_for_input(simulation: Simulation) -> None:
        if found := search.difference(simulation, solver.seconds_left * _SEARCH_SHARE):
            raise _Refuted(found)

    attempts = Attempts(solver.seconds_left * _INDUCTION_SHARE, queries, look_for_input)
    for prove in provers:
        try:
            if prove(attempts):
                warnings, steps = attempts.warnings(), tuple(sorted(attempts.steps))
                return blank._replace(
                    verdict=Verdict.PROVED, steps=steps, warnings=warnings, seconds=solver.seconds_spent
                )
        except _Refuted as refuted:
            report = Report(blank.name, blank.kind, Verdict.REFUTED, caveat(refuted.found), ("induction",))
            return report._replace(counterexample=counterexample(refuted.found), seconds=solver.seconds_spent)
        except (OutsideModel, TimeIsUp, RecursionError) as error:
            attempts.give_up(error)
    report = unroll()
    if report.verdict in (Verdict.PROVED, Verdict.REFUTED):
        return report
    return report._replace(reason=f"{report.reason}; induction failed: {attempts.reason}")
