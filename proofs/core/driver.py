"""Whether a target refines a function, for all inputs and all initial memory.

First no finished run may differ or fault. Then no run may be unfinished: one that is longer than the bound
makes the verdict `bounded`, and one that leaves the model makes it `unknown`. The bound rises in steps,
since most differences show in the first rounds and many loops are short.

A model that no replay confirms usually shows a poor guess, at an open choice or at an address. It becomes
a sample, and the guesses are made again.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from assay.proofs.core.open_choices import Instantiation
from assay.proofs.core.refinement import Refinement
from assay.proofs.core.replay.interpreted import Replayed, counterexample
from assay.proofs.core.replay.trials import simpler_inputs
from assay.proofs.core.sampling import Inputs
from assay.proofs.core.solving.claim import Claim, Goal
from assay.proofs.core.solving.search import Search
from assay.proofs.core.solving.solver import Answer, Solver, Status, TimeIsUp
from assay.proofs.core.state.execution import Behaviour
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.node import FALSE, Truth, cone
from assay.proofs.core.terms.samples import Model, Samples
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.collector import collector_paused
from assay.spec.diagnostics import counted
from assay.spec.ir.graph import Function

_SAMPLES = 40
_MOST_REPLAYS = 6
_MOST_GUESSES = 8
_TRIAL_FUEL, _TRIAL_SECONDS = 10_000, 0.5
_WARNING_WORK = 3_000_000


class Outcome(NamedTuple):
    verdict: Verdict
    reason: str = ""
    witness: Replayed | None = None


class BoundedCheck(ABC):
    """The claim for one bound on loops. A subclass runs its kind of target, and replays models on it."""

    undefined_warning: str
    poison_warning: str

    def __init__(self, function: Function, source: Behaviour, unroll: int, solver: Solver) -> None:
        self.a = a = source.state.algebra
        self.source = source
        self.unroll = unroll
        self.solver = solver
        self.defined = a.unless(source.state.environment.premise, source.state.undefined)
        self.finished = a.unless(self.defined, source.state.unfinished)
        self.inputs = Inputs(source.state.environment, function.signature.params)
        self.samples = Samples(self.inputs.draw, [Model({})] * _SAMPLES)
        self.replayed: set[int] = set()  # the samples that were
        self.steps: set[str] = set()
        self.warnings: list[str] = []

    @abstractmethod
    def run_target(self) -> Refinement: ...

    @abstractmethod
    def replay(self, model: Model, finishes: bool) -> Replayed | None:
        """The difference that a plain model shows, if any. Unless it `finishes`, the run may be endless."""

    @abstractmethod
    def unconfirmed(self, violated: Sequence[int]) -> Outcome | None:
        """The last resort, when these samples violate the claim and no replay shows it. None is a proof."""

    def assumptions(self, truths: Sequence[Truth]) -> Truth:
        """What else is known of the unknowns in these truths."""
        return self.a.truth(True)

    def plain_model(self, given: Truth, goals: Sequence[Truth]) -> Model | None:
        """Another model, for when the first one needs inputs that a replay cannot give."""
        return None

    def has_better_guesses(self) -> bool:
        """Whether running the target again, with the samples as they now are, may give another claim."""
        return False

    def unmodelled(self) -> Iterator[tuple[str, Truth]]:
        for state in (self.source.state, self.target):
            yield from state.outside.items()

    def replay_samples(self, samples: Samples, indices: Sequence[int], finishes: bool) -> Replayed | None:
        for index in [each for each in indices if each not in self.replayed][:_MOST_REPLAYS]:
            self.replayed.add(index)
            if found := self.replay(self.inputs.plain_model(samples, index), finishes):
                return found
        return None

    def find(self, given: Truth, goals: Sequence[Truth]) -> Answer:
        """A model of `given` and any of the goals, with the source's choices as they are instantiated."""
        given, *goals = self.choices.applied([given, *goals])
        answer = self._search.find(self.a.both(given, self.assumptions([given, *goals])), goals)
        self.steps |= self._search.steps
        return answer

    def _witness(
        self, given: Truth, goals: Sequence[Truth], model: Model | None, *, finishes: bool
    ) -> Replayed | None:
        """A replay of a sample in which a goal holds, or else of a plain model of one."""
        truth = self.a.both(given, self.a.any_of(goals))
        if model is not None:
            self.samples.add(model)
        samples = self.choices.samples()
        found = self.replay_samples(samples, samples.where(truth)[::-1], finishes)
        if found is None and model is not None and (plain := self.plain_model(given, goals)) is not None:
            index = self.samples.add(plain)
            return self.replay_samples(self.choices.samples(), [index], finishes)
        return found

    def _state_claim(self) -> list[Truth]:
        refinement = self.run_target()
        goals, self.target = refinement.violations(), refinement.target
        assert not self.a.count_errors, "a shift's count must be masked"
        self.choices = Instantiation(self.source.state, self.target, self.samples)
        self._search = Search(self.a.graph, self.samples, self.solver, list(self.target.values))
        return goals

    def _finished_runs(self) -> Outcome | None:
        """None if none of them differs."""
        goals = self._state_claim()
        for _ in range(_MOST_GUESSES):
            violation, model = self.a.both(self.finished, self.a.any_of(goals)), None
            if not self.choices.samples().where(violation):
                status, model = self.find(self.finished, goals)
                if status is not Status.SAT:
                    return None if status is Status.UNSAT else Outcome(Verdict.UNKNOWN, self.solver.gave_up)
            if witness := self._witness(self.finished, goals, model, finishes=True):
                self.steps.add("corner values" if model is None else "bit-vectors")
                return Outcome(Verdict.REFUTED, "", witness)
            violated = self.choices.samples().where(violation)
            if not self.choices.improve(violation):
                if not self.has_better_guesses():
                    break
                goals = self._state_claim()
        return self.unconfirmed(violated)

    def _unfinished_runs(self) -> Outcome | None:
        """None if there are none."""
        a, cut = self.a, self.source.state.cut
        longer = f"no difference within {counted(self.unroll, 'iteration')}, but a run may be longer"
        endings = [(Verdict.UNKNOWN, reason, truth) for reason, truth in self.unmodelled()]
        endings += [(Verdict.BOUNDED, longer, truth) for truth in (a.unless(self.target.cut, cut), cut)]
        for verdict, reason, truth in endings:
            status, model = Status.UNSAT if truth is FALSE else Status.SAT, None
            if truth is not FALSE and not self.choices.samples().where(a.both(self.defined, truth)):
                status, model = self.find(self.defined, [truth])
            if status is Status.SAT and (
                witness := self._witness(self.defined, [truth], model, finishes=False)
            ):
                return Outcome(Verdict.REFUTED, "", witness)
            if status is not Status.UNSAT:
                return Outcome(verdict, reason)
        return None

    def _never(self, truth: Truth) -> bool:
        """For each input it is false, by a `freeze`'s choice if need be. Failing to tell costs a warning."""
        frozen = {each.variable for each in self.source.state.choices if each.frozen}
        if self.samples.where(truth) and frozen.isdisjoint(cone((truth,))):
            return False
        goal = Goal(self.a, Claim(truth, source=self.source))
        return goal.solve(self.solver, _WARNING_WORK).status is Status.UNSAT

    def _warn_if_vacuous(self) -> None:
        a, results = self.a, self.source.results
        returns, poison = a.both(self.defined, self.source.returns), a.all_of(each.poison for each in results)
        if self.source.state.undefined is not FALSE and self._never(self.defined):
            self.warnings.append(self.undefined_warning)
        elif (
            results
            and poison is not FALSE
            and self._never(a.unless(returns, poison))
            and not self._never(returns)
        ):
            self.warnings.append(self.poison_warning)

    def decide(self) -> Outcome:
        if outcome := self._finished_runs() or self._unfinished_runs():
            return outcome
        with suppress(TimeIsUp):
            self._warn_if_vacuous()
        return Outcome(Verdict.PROVED)


def refuted_by_trial(
    blank: Report,
    trials: Iterable[Model],
    run: Callable[[Model, int], Replayed | bool],
    solver: Solver,
    caveat: Callable[[Replayed], str] = lambda witness: "",
) -> Report | None:
    """By running both sides, which needs no bound and no model. `blank` has the name and kind."""
    for model in trials:
        if isinstance(found := run(model, _TRIAL_FUEL), Replayed):
            simpler = (run(each, _TRIAL_FUEL) for each in simpler_inputs(model))
            found = next((each for each in simpler if isinstance(each, Replayed)), found)
            report = Report(blank.name, blank.kind, Verdict.REFUTED, caveat(found), ("corner values",))
            return report._replace(counterexample=counterexample(found), seconds=solver.seconds_spent)
        if solver.seconds_spent > min(solver.seconds / 5, _TRIAL_SECONDS):
            break
    return None


def check_with_rising_bounds(
    name: str,
    kind: Kind,
    check_at: Callable[[int], BoundedCheck],
    bounds: Sequence[int],
    solver: Solver,
    caveat: Callable[[Replayed], str] = lambda witness: "",
) -> Report:
    """`check_at` gives the check for a bound. It may raise `OutsideModel` or `TimeIsUp`."""
    steps, so_far = set[str](), ""
    for bound in bounds:
        check = None
        try:
            with collector_paused():
                check = check_at(bound)
                verdict, reason, witness = check.decide()
        except (OutsideModel, TimeIsUp) as error:
            verdict, reason, witness = Outcome(Verdict.UNKNOWN, str(error))
        except RecursionError:
            verdict, reason, witness = Outcome(Verdict.UNKNOWN, "its terms are nested too deeply")
        steps |= check.steps if check else set()
        if verdict is not Verdict.BOUNDED:
            reason += so_far if verdict is Verdict.UNKNOWN else ""
            break
        so_far = f"; there is no difference within {counted(bound, 'iteration')}"
    return Report(
        name,
        kind,
        verdict,
        caveat(witness) if witness else reason,
        tuple(sorted(steps)),
        counterexample=witness and counterexample(witness),
        warnings=tuple(check.warnings if check else ()),
        seconds=solver.seconds_spent,
    )
