"""Trying one simulation after another, within one time limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from assay.proofs.core.solving.solver import Query, Solver, TimeIsUp
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Truth
from assay.proofs.loops.product import Product
from assay.proofs.loops.questions import Allowance
from assay.proofs.loops.simulation import NotInductive, Pacing, Simulation
from assay.spec.collector import collector_paused

PACINGS = (
    Pacing(target_leads=True, rounds=2),
    Pacing(target_leads=True, rounds=5, by_values=True),
    Pacing(target_leads=False, rounds=5, by_values=True),
    Pacing(target_leads=True, rounds=18, by_values=True),
)
_SHARE = 0.8  # of the time that is left, for one attempt


class Attempts:
    """`reason` says why the first one failed. `after_failure` gets each that has suspects, and may raise."""

    def __init__(
        self,
        seconds: float,
        queries: list[Query] | None = None,
        after_failure: Callable[[Simulation], None] = lambda simulation: None,
    ) -> None:
        self.clock = Solver(seconds)
        self._queries = queries
        self._after_failure = after_failure
        self.steps = {"induction"}
        self.reason = ""
        self.proof: Simulation | None = None  # of the function itself, and not of a callee

    def give_up(self, error: Exception) -> None:
        late = isinstance(error, TimeIsUp)
        deep = isinstance(error, RecursionError)
        self.reason = self.reason or (
            "it ran out of time" if late else "its terms are nested too deeply" if deep else str(error)
        )

    def succeeds(
        self, product: Callable[[Terms], Product], pacing: Pacing, *, of_callee: bool = False
    ) -> bool:
        self.clock.poll()
        clock = Allowance(self.clock.seconds_left * _SHARE)
        simulation = Simulation(product(Terms(clock.poll)), pacing, clock, self._queries)
        try:
            with collector_paused():
                simulation.prove()
        except (NotInductive, OutsideModel, TimeIsUp) as error:
            self.give_up(error)
            if simulation.suspects and not of_callee:
                self._after_failure(simulation)
            return False
        self.steps |= simulation.questions.steps
        self.proof = self.proof if of_callee else simulation
        return True

    def never(self, truths: Iterable[Truth]) -> bool:
        """Whether none of these truths about the proof's steps can hold. Failing to tell costs a warning."""
        assert self.proof is not None
        questions, possible = self.proof.questions, [each for each in truths if each is not FALSE]
        questions.clock.allow(self.clock.seconds_left)
        return not any(questions.where(each, questions.samples).rows for each in possible) and all(
            questions.examples(each, questions.samples) is None for each in reversed(possible)
        )
