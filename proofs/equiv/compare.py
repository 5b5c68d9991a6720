"""Whether one function refines its namesake, for all inputs and all initial memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from assay.proofs.core.driver import BoundedCheck, Outcome, check_with_rising_bounds, refuted_by_trial
from assay.proofs.core.replay.fixed_choices import choices_made
from assay.proofs.core.replay.interpreted import Replayed, decide, replay
from assay.proofs.core.replay.memory_limit import TooLarge, limited_interpreter
from assay.proofs.core.replay.model_run import FUEL, ModelRun
from assay.proofs.core.replay.trials import trial_inputs
from assay.proofs.core.solving.claim import Claim
from assay.proofs.core.solving.portfolio import Portfolio
from assay.proofs.core.solving.solver import Query, Solver
from assay.proofs.core.state.environment import NOTHING, SMALL_BUFFER, Assumed, Domain, Environment
from assay.proofs.core.state.execution import Behaviour, Call
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Truth
from assay.proofs.core.terms.samples import Model
from assay.proofs.equiv.interface import other_data
from assay.proofs.ir.executor import execute
from assay.proofs.ir.refinement import IrRefinement, refines
from assay.proofs.loops.endless import repeating_state
from assay.proofs.loops.induction import Induction
from assay.proofs.loops.late import LateSearch
from assay.proofs.loops.verdict import decide_loops
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.clone import copy_module
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.run import judge
from assay.spec.run.record import recorded
from assay.spec.run.refine import comparable
from assay.spec.run.script import ScriptRunner

_TRIAL_RUNS = 13
_SHORT_BUFFERS = (8, 32)
_FIRST_BOUNDS = (2, 8)
_QUICK_FUEL = 20_000  # for a run that only a guess suggests
_UNUSUAL = "it takes poison or bounds beyond an object to show this, which `--assume ordinary` rules out"
_UNCONFIRMED = "the solver found a difference that a run on the interpreter cannot show"
_NO_CHOICE = "the source has open choices, but none gives what the target does"
_UNASSERTED = "no assertion can state this difference, so the saved ones only reach it"


class _Pair(NamedTuple):
    source: Module
    target: Module
    name: str


def _run_both(pair: _Pair, model: Model, fuel: int) -> Replayed | bool:
    """The difference, which may be that only the source ends. Otherwise, whether both runs ended."""
    with suppress(TooLarge):
        function = pair.source.functions[pair.name]
        example = ModelRun(model, pair.source, function, fuel)
        source, target = (example.prepared(each) if example.has_caller else each for each in pair[:2])
        expected = ScriptRunner(limited_interpreter(source, fuel)).play(example.run)
        if not comparable(expected):
            return not expected.outcome.inconclusive
        if not ScriptRunner(limited_interpreter(target, fuel)).play(example.run).outcome.inconclusive:
            return replay(model, *pair, strict=True, fuel=fuel) or True
        if (state := repeating_state(target, example.run, min(fuel, FUEL))) is None:
            return False
        did = judge.describe(expected.outcome, function.signature.results, exact=True)
        run, never = recorded(source, example.run, expected), f"no result, and never ends: {state}"
        return Replayed(run, example.prepared(pair.target), did, never, example.inputs())
    return True


def _simplest(pair: _Pair, model: Model, found: Replayed) -> Replayed:
    """The same difference with no space grown and with short buffers, if it shows on those inputs too."""
    has_bounds = any(
        each.is_host and each.bounds for each in pair.source.functions[pair.name].signature.params
    )
    for most in (SMALL_BUFFER,) if has_bounds and found.has_caller else (*_SHORT_BUFFERS, SMALL_BUFFER):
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

    def __init__(self, pair: _Pair, assumed: Assumed, solver: Solver, unroll: int) -> None:
        self._pair, self._assumed, self.unroll = pair, assumed, unroll
        source, self._target_behaviour = self._execute(Terms(solver.poll), Domain.ALL)
        super().__init__(pair.source.functions[pair.name], source, unroll, solver)

    def _execute(self, a: Terms, domain: Domain) -> list[Behaviour]:
        *modules, name = self._pair
        environment = Environment(a, modules[0], domain, self._assumed)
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
            quick = _run_both(self._pair, model, _QUICK_FUEL)
            return quick if isinstance(quick, Replayed) else None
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
        witness = result.witness and result.witness._replace(is_unusual=result.only_unusual)
        return Outcome(result.verdict, _UNCONFIRMED if result.unconfirmed else self.solver.gave_up, witness)


def _caveat(found: Replayed) -> str:
    """What a reader must know so as not to doubt the counterexample."""
    module = copy_module(found.target)
    module.runs = [found.run]
    fails = "never ends" in found.target_did or any(
        each.status is not judge.Status.PASSED for each in judge.check_assertions(module, SpecEngine(FUEL))
    )
    return "; ".join(
        (_NO_CHOICE,) * found.source_chose + (_UNASSERTED,) * (not fails) + (_UNUSUAL,) * found.is_unusual
    )


def compare(
    source: Module,
    target: Module,
    name: str,
    unroll: int,
    seconds: float,
    queries: list[Query] | None = None,
    *,
    assumed: Assumed = NOTHING,
    induction: Induction | None = None,
) -> Report:
    """The modules must agree as `interface.check_interfaces` requires. They may be of either stage."""
    pair, solver, blank = (
        _Pair(source, target, name),
        Solver(seconds, queries),
        Report(name, Kind.FUNCTION, Verdict.UNKNOWN),
    )
    run, trials = partial(_run_both, pair), trial_inputs(source, source.functions[name], _TRIAL_RUNS)
    if report := refuted_by_trial(blank, trials, run, solver, _caveat):
        return report
    bounds = (*(each for each in _FIRST_BOUNDS if each < unroll), unroll)
    check_at = partial(_FunctionCheck, pair, assumed, solver)
    unrolled = partial(check_with_rising_bounds, name, Kind.FUNCTION, check_at, bounds, solver, _caveat)
    if not (induction := induction or Induction(source, target)).applies(name):
        return unrolled()
    induce = partial(induction.proves, name, assumed)
    return decide_loops(
        blank, [induce], LateSearch(source.functions[name], run), unrolled, solver, queries, _caveat
    )
