"""Trying one simulation after another, within one time limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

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
_SHARE, _LEMMA_SHARE = 0.8, 0.4  # of the time that is left, for one attempt
_ALWAYS_UNDEFINED = "the source never ends without undefined behaviour, so any ending refines it"
_ALWAYS_POISON = "the source always returns poison, so any result refines it"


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
        self.warned: tuple[str, ...] = ()  # by a proof that is no longer kept

    def give_up(self, error: Exception) -> None:
        late = isinstance(error, TimeIsUp)
        deep = isinstance(error, RecursionError)
        self.reason = self.reason or (
            "it ran out of time" if late else "its terms are nested too deeply" if deep else str(error)
        )

    def succeeds(
        self,
        product: Callable[[Terms], Product],
        pacing: Pacing,
        *,
        of_callee: bool = False,
        is_lemma: bool = False,
    ) -> bool:
        """A lemma has the function's inputs, but another source."""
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
        self.proof = self.proof if of_callee or is_lemma else simulation
        return True

    def holds(self, prove: Callable[[Allowance, list[Query] | None], set[str]]) -> bool:
        """A lemma, whose proof gives the solver's steps."""
        self.clock.poll()
        try:
            with collector_paused():
                self.steps |= prove(Allowance(self.clock.seconds_left * _LEMMA_SHARE), self._queries)
        except (NotInductive, OutsideModel, TimeIsUp) as error:
            self.give_up(error)
            return False
        return True

    def _never(self, truths: Iterable[Truth]) -> bool:
        """Whether none of these truths about the proof's steps can hold. Failing to tell costs a warning."""
        assert self.proof is not None
        questions, possible = self.proof.questions, [each for each in truths if each is not FALSE]
        questions.clock.allow(self.clock.seconds_left)
        return not any(questions.where(each, questions.samples).rows for each in possible) and all(
            questions.examples(each, questions.samples) is None for each in reversed(possible)
        )

    def _warnings(self) -> Iterator[str]:
        assert self.proof is not None
        a, endings = self.proof.product.a, self.proof.endings
        returns = [(a.both(ends, each.run.returns), each.run.results) for each, ends in endings]
        with suppress(TimeIsUp):
            if any(each.undefined is not FALSE for each, _ in endings) and self._never(x for _, x in endings):
                yield _ALWAYS_UNDEFINED
            elif (
                all(results and results[0].poison is not FALSE for _, results in returns)
                and self._never(a.unless(p, a.all_of(x.poison for x in results)) for p, results in returns)
                and not self._never(p for p, _ in returns)
            ):
                yield _ALWAYS_POISON

    def warnings(self) -> tuple[str, ...]:
        return self.warned if self.proof is None else tuple(self._warnings())
