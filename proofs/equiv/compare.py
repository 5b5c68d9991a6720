"""Whether one function refines its namesake, for all inputs and all initial memory."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from assay.proofs.core.corner_values import draw
from assay.proofs.core.driver import BoundedCheck, Outcome, check_with_rising_bounds
from assay.proofs.core.replay.fixed_choices import choices_made
from assay.proofs.core.replay.interpreted import Replayed, counterexample, decide, replay
from assay.proofs.core.replay.model_run import FUEL
from assay.proofs.core.solving.claim import Claim
from assay.proofs.core.solving.portfolio import Portfolio
from assay.proofs.core.solving.solver import Query, Solver
from assay.proofs.core.state.environment import SMALL_BUFFER, Domain, Environment
from assay.proofs.core.state.execution import Behaviour, Call
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Truth
from assay.proofs.core.terms.samples import Model
from assay.proofs.equiv.interface import other_data
from assay.proofs.ir.executor import execute
from assay.proofs.ir.refinement import IrRefinement, refines
from assay.proofs.loops.verdict import decide_loops
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.clone import copy_module
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.run import judge

_SAMPLES = 12
_SHORT_BUFFERS = (8, 32)
_FIRST_BOUNDS = (2, 8)
_FUEL_PER_SECOND = 5000  # of the time limit, for a run that only a guess suggests
_UNCONFIRMED = "the solver found a difference that a run on the interpreter cannot show"
_NO_CHOICE = "the source has open choices, but none gives what the target does"
_UNASSERTED = "no assertion can state this difference, so the saved ones only reach it"


class _Pair(NamedTuple):
    source: Module
    target: Module
    name: str


def _quick_replay(pair: _Pair, model: Model, solver: Solver) -> Replayed | None:
    return replay(model, *pair, strict=True, fuel=min(FUEL, int(solver.seconds * _FUEL_PER_SECOND)))


def _simplest(pair: _Pair, model: Model, found: Replayed) -> Replayed:
    """The same difference with no space grown and with short buffers, if it shows on those inputs too."""
    for most in (*_SHORT_BUFFERS, SMALL_BUFFER):
        limits = {"size": most, "growth": 0}
        variables = {
            name: min(x, limits.get(name.partition("!")[0], x)) for name, x in model.variables.items()
        }
        if variables != model.variables and (
            simpler := replay(Model(variables, model.tables), *pair, strict=True)
        ):
            return simpler
    return found


class _FunctionCheck(BoundedCheck):
    undefined_warning = "the source always has undefined behaviour, so anything refines it"
    poison_warning = "the source always returns poison, so any result refines it"

    def __init__(self, pair: _Pair, solver: Solver, unroll: int) -> None:
        self._pair, self.unroll = pair, unroll
        source, self._target_behaviour = self._execute(Terms(solver.poll), Domain.ALL)
        super().__init__(pair.source.functions[pair.name], source, unroll, solver)

    def _execute(self, a: Terms, domain: Domain) -> list[Behaviour]:
        *modules, name = self._pair
        environment = Environment(a, modules[0], domain)
        arguments = environment.arguments(modules[0].functions[name].signature.params)
        return [execute(environment, each, each.functions[name], arguments, self.unroll) for each in modules]

    def run_target(self) -> IrRefinement:
        return IrRefinement(self.source, self._target_behaviour)

    def unmodelled(self) -> Iterator[tuple[str, Truth]]:
        yield from super().unmodelled()
        calls = self.a.any_of(
            each.path.truth for each in self.source.state.events if isinstance(each.what, Call)
        )
        for space in other_data(self._pair.source, self._pair.target):
            yield f"an external call could read @{spell_name(space)}, whose data differ", calls

    def replay(self, model: Model, finishes: bool) -> Replayed | None:
        if not finishes:
            return _quick_replay(self._pair, model, self.solver)
        found = replay(model, *self._pair, strict=True)
        return found and _simplest(self._pair, model, found)

    def _refines(self, domain: Domain, a: Terms) -> Claim:
        return refines(*self._execute(a, domain))

    def _confirm(self, model: Model) -> Replayed | None:
        """Where the source's choice matters, a replay shows a difference even if another would remove it.

        So the model must be right. It need not be once slots escape: it matches them by order.
        """
        found = replay(model, *self._pair, choices_made(model, self._pair.target.instructions()))
        if found is None or (found.source_chose and (self.source.state.escapes or self.target.escapes)):
            return None
        return _simplest(self._pair, model, found)

    def unconfirmed(self, violated: Sequence[int]) -> Outcome | None:
        """A replay can also set up poison, tags and aliasing, and the solver can try every choice."""
        result = decide(
            Portfolio(self.solver),
            lambda domain: partial(self._refines, domain),
            self._confirm,
            doubted=lambda found: found.source_chose,
        )
        self.steps |= result.steps
        if result.verdict is Verdict.PROVED:
            self.choices.forget()  # the proof may use any of them, so none may leave a run unfinished
            return None
        return Outcome(
            result.verdict, _UNCONFIRMED if result.unconfirmed else self.solver.gave_up, result.witness
        )


def _corner_value_runs(pair: _Pair, solver: Solver) -> Replayed | None:
    """On the interpreter alone, which no bound and no limit of the model holds up."""
    rng, params = random.Random(0), pair.source.functions[pair.name].signature.params
    numbers = {f"argument!{at}!0": type for at, type in enumerate(params) if not type.is_host}
    drawn = [
        {name: draw(type, rng) for name, type in numbers.items()} for _ in range(_SAMPLES * bool(numbers))
    ]
    for variables in (*drawn, dict.fromkeys(numbers, 0)):
        for at in range(len(params)):
            variables |= {f"object!{at}": 0, f"size!{at}": 64}
        if found := _quick_replay(pair, Model(variables), solver):
            return found
        if solver.seconds_spent > solver.seconds / 20:
            break
    return None


def _caveat(found: Replayed) -> str:
    """What a reader must know so as not to doubt the counterexample."""
    module = copy_module(found.target)
    module.runs = [found.run]
    fails = any(
        each.status is not judge.Status.PASSED for each in judge.check_assertions(module, SpecEngine(FUEL))
    )
    return "; ".join((_NO_CHOICE,) * found.source_chose + (_UNASSERTED,) * (not fails))


def compare(
    source: Module, target: Module, name: str, unroll: int, seconds: float, queries: list[Query] | None = None
) -> Report:
    """The modules must agree as `interface.check_interfaces` requires. They may be of either stage."""
    pair, solver = _Pair(source, target, name), Solver(seconds, queries)
    if found := _corner_value_runs(pair, solver):
        report = Report(name, Kind.FUNCTION, Verdict.REFUTED, _caveat(found), ("corner values",))
        return report._replace(counterexample=counterexample(found), seconds=solver.seconds_spent)
    if decided := decide_loops(source, target, name, solver, queries, _caveat):
        return decided
    bounds = (*(each for each in _FIRST_BOUNDS if each < unroll), unroll)
    check_at = partial(_FunctionCheck, pair, solver)
    return check_with_rising_bounds(name, Kind.FUNCTION, check_at, bounds, solver, _caveat)
