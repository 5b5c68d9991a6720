"""Whether an image's entry refines its function, for all inputs and all initial memory.

First no finished run may differ or fault. Then no run may be unfinished: one that is longer than the
bound makes the verdict `bounded`, and one that leaves the model makes it `unknown`.

A model of the claim that no replay confirms usually shows a poor guess, at an open choice or at an
address. It becomes a sample, and the guesses are made again.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.executor import Code, MachineRun, run_code
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.refinement import violations
from assay.proofs.certify.replay import Emulate, replay
from assay.proofs.core.algebra.symbolic import FALSE
from assay.proofs.core.open_choices import Answers
from assay.proofs.core.replay.interpreted import Replayed
from assay.proofs.core.sampling import Inputs
from assay.proofs.core.solving.portfolio import Model, Portfolio
from assay.proofs.core.solving.search import Found, Search
from assay.proofs.core.solving.solver import Query, Solver, Status
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Kind as TermKind
from assay.proofs.core.terms.node import Truth, cone
from assay.proofs.core.terms.samples import Samples
from assay.proofs.equiv.compare import counterexample
from assay.proofs.ir.executor import execute
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.collector import collector_paused
from assay.spec.diagnostics import counted
from assay.spec.ir.module import Module

_SAMPLES = 40
_TRIAL_RUNS, _MOST_REPLAYS = 2, 6
_MOST_TRIED_BYTES = 1 << 25  # a replay copies all memory, which would use up the time
_MOST_GUESSES = 8
_SPARE_ROUNDS = 2  # for a rotated loop
_OWN_ROUNDS = 24  # of a loop that only the code has, such as a copy's


class _TimeIsUp(Exception):
    pass


class _Outcome(NamedTuple):
    verdict: Verdict
    reason: str = ""
    witness: Replayed | None = None


class Subject(NamedTuple):
    """A function, the code that was made of its module, and a way to run that code."""

    module: Module
    name: str
    code: Code
    emulate: Emulate


class _Attempt:
    """The claim for one bound on loops."""

    def __init__(self, subject: Subject, unroll: int, portfolio: Portfolio) -> None:
        self._subject = subject
        self._unroll = unroll
        self._portfolio = portfolio
        self._function = function = subject.module.functions[subject.name]
        self._a = a = Terms(self._poll)
        self._environment = environment = MachineEnvironment(a, subject.module)
        self._arguments = environment.arguments(function.signature.params)
        self._source = execute(environment, subject.module, function, self._arguments, unroll, self._poll)
        self._defined = a.unless(environment.premise, self._source.state.undefined)
        self._finished = a.unless(self._defined, self._source.unfinished)
        self._inputs = Inputs(environment, self._arguments, function.signature.params)
        self._samples = Samples(self._inputs.draw, [Model({})] * _SAMPLES)
        self._replayed: set[int] = set()
        self.steps: set[str] = set()
        self.warnings: list[str] = []

    def _poll(self) -> None:
        if self._portfolio.solver.seconds_left <= 0:
            raise _TimeIsUp

    def _replay(self, samples: Samples, indices: Sequence[int]) -> Replayed | None:
        module, name, _, emulate = self._subject
        for index in [each for each in indices if each not in self._replayed][:_MOST_REPLAYS]:
            self._replayed.add(index)
            if found := replay(self._inputs.model(samples, index), module, name, emulate):
                return found
        return None

    def _run(self) -> tuple[MachineRun, ValueSets]:
        value_sets = ValueSets(self._a.graph, self._samples, self._portfolio.solver, self._finished)
        rounds = max(self._unroll + _SPARE_ROUNDS, _OWN_ROUNDS * (self._source.state.cut is FALSE))
        code = self._subject.code
        return run_code(
            self._environment,
            code,
            self._function,
            self._arguments,
            self._source,
            value_sets,
            rounds,
            self._poll,
        ), value_sets

    def _find(self, given: Truth, goals: Sequence[Truth], *, plain: bool = False) -> Found:
        a = self._a
        given, *goals = self._answers.applied([given, *goals])
        nodes = cone((given, *goals))
        bases = [each for each in nodes if each.placed and each.kind is TermKind.VARIABLE]
        given = a.both(
            given,
            self._environment.placement(
                bases, self._machine.memory.depth, len(self._subject.code.image.code)
            ),
        )
        found = self._search.find(a.both(given, self._inputs.plain(nodes)) if plain else given, goals)
        self.steps |= self._search.steps
        if found.status is Status.UNKNOWN:
            raise _TimeIsUp
        return found

    def _shown(self, given: Truth, goals: Sequence[Truth], model: Model | None) -> Replayed | None:
        """A replay of a sample in which a goal holds, or else of a plain model of one."""
        truth = self._a.both(given, self._a.any_of(goals))
        if model is not None:
            self._samples.add(model)
        samples = self._answers.samples()
        if (found := self._replay(samples, samples.where(truth)[::-1])) or model is None:
            return found
        if self._a.graph.both(self._inputs.plain(cone((truth,))), truth) is not truth and (
            (plain := self._find(given, goals, plain=True)).status is Status.SAT
        ):
            index = self._samples.add(plain.model)
            return self._replay(self._answers.samples(), [index])
        return None

    def _unconfirmed(self, violated: Sequence[int]) -> _Outcome:
        samples, faults = self._answers.samples(), self._machine.memory.faults
        seen = (what for what, truth in faults.items() if not set(samples.where(truth)).isdisjoint(violated))
        what = next(seen, "a difference")
        return _Outcome(Verdict.UNKNOWN, f"the proof does not rule out {what}, but no replay shows it")

    def _finished_runs(self) -> _Outcome | None:
        """None if none of them differs."""
        a, stale, violated = self._a, True, list[int]()
        for _ in range(_MOST_GUESSES):
            if stale:
                self._machine, value_sets = self._run()
                goals, guessed_from = (
                    violations(self._environment, self._source, self._machine),
                    len(self._samples.models),
                )
                violation = a.both(self._finished, a.any_of(goals))
                self._answers = Answers(a, self._source.state, self._machine, self._samples)
                self._search = Search(a.graph, self._samples, self._portfolio, self._machine.values)
            model = None
            if not self._answers.samples().where(violation):
                if (found := self._find(self._finished, goals)).status is Status.UNSAT:
                    return None
                model = found.model
            if witness := self._shown(self._finished, goals, model):
                self.steps.add("corner values" if model is None else "bit-vectors")
                return _Outcome(Verdict.REFUTED, "", witness)
            violated, stale = self._answers.samples().where(violation), False
            if self._answers.improve(violation, self._poll):
                continue
            if not (stale := value_sets.made and guessed_from < len(self._samples.models)):
                break
        return self._unconfirmed(violated)

    def _trial_runs(self) -> Replayed | None:
        """They need no model of the processor, so they check that too."""
        if sum(region.size for region in self._subject.module.regions.values()) > _MOST_TRIED_BYTES:
            return None
        samples = self._samples
        ends = (self._a.both(self._defined, self._source.returns), self._defined)
        return self._replay(samples, [each for truth in ends for each in samples.where(truth)][:_TRIAL_RUNS])

    def _possible(self, truth: Truth) -> Found:
        if truth is FALSE:
            return Found(Status.UNSAT)
        sampled = self._answers.samples().where(self._a.both(self._defined, truth))
        return (
            Found(Status.SAT, self._samples.models[sampled[0]])
            if sampled
            else self._find(self._defined, [truth])
        )

    def decide(self) -> _Outcome:
        if witness := self._trial_runs():
            self.steps.add("corner values")
            return _Outcome(Verdict.REFUTED, "", witness)
        self._replayed.clear()  # the code may read memory that the IR does not, and a replay must then set it
        if outcome := self._finished_runs():
            return outcome
        source, target = self._source.state, self._machine.memory.state
        longer = f"no difference within {counted(self._unroll, 'iteration')}, but a run may be longer"
        endings = [
            *(
                (Verdict.UNKNOWN, reason, truth)
                for each in (source, target)
                for reason, truth in each.outside.items()
            ),
            (Verdict.BOUNDED, longer, self._a.unless(target.cut, source.cut)),
            (Verdict.BOUNDED, longer, source.cut),
        ]
        for verdict, reason, truth in endings:
            if (found := self._possible(truth)).status is Status.SAT:
                witness = self._shown(self._defined, [truth], found.model if found.model.variables else None)
                return _Outcome(Verdict.REFUTED, "", witness) if witness else _Outcome(verdict, reason)
        if not self._answers.samples().where(self._defined) and self._never_defined():
            self.warnings.append("the IR always has undefined behaviour, so any code refines it")
        return _Outcome(Verdict.PROVED)

    def _never_defined(self) -> bool:
        return self._search.quickly(self._defined).status is Status.UNSAT


def _within(
    subject: Subject, unroll: int, seconds: float, portfolio: Portfolio
) -> tuple[_Outcome, _Attempt | None]:
    attempt = None
    try:
        with collector_paused():
            attempt = _Attempt(subject, unroll, portfolio)
            return attempt.decide(), attempt
    except OutsideModel as error:
        reason = str(error)
    except _TimeIsUp:
        late = portfolio.solver.seconds_left <= 0
        reason = f"the time limit of {seconds:g} s was reached" if late else "the solver gave up"
    except RecursionError:
        reason = "its terms are nested too deeply"
    return _Outcome(Verdict.UNKNOWN, reason), attempt


def certify(subject: Subject, unroll: int, seconds: float, queries: list[Query] | None = None) -> Report:
    """The bound rises in steps, since most differences show in the first rounds and many loops are short."""
    started, portfolio, steps, so_far = (
        time.process_time(),
        Portfolio(Solver(seconds), queries),
        set[str](),
        "",
    )
    for bound in sorted({min(3, unroll), unroll}):
        (verdict, reason, witness), attempt = _within(subject, bound, seconds, portfolio)
        steps |= attempt.steps if attempt else set()
        if verdict is not Verdict.BOUNDED:
            reason += so_far if verdict is Verdict.UNKNOWN else ""
            break
        so_far = f"; there is no difference within {counted(bound, 'iteration')}"
    return Report(
        subject.name,
        Kind.CODE,
        verdict,
        reason,
        tuple(sorted(steps)),
        counterexample=witness and counterexample(witness),
        warnings=tuple(attempt.warnings if attempt else ()),
        seconds=time.process_time() - started,
    )
