"""Whether one function refines its namesake, for all inputs and all initial memory.

First no finished run may differ. Then no run may be unfinished: one that is longer than the bound
makes the verdict `bounded`, and one that leaves the model makes it `unknown`. The bound rises in
steps, since most differences show in the first rounds and many loops are short.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from assay.proofs.core.algebra.bitvectors import BitVectors
from assay.proofs.core.algebra.symbolic import FALSE, Expr, Symbolic
from assay.proofs.core.corner_values import draw
from assay.proofs.core.replay.fixed_choices import choices_made
from assay.proofs.core.replay.interpreted import Replayed, decide, replay
from assay.proofs.core.replay.model_run import FUEL
from assay.proofs.core.solving.portfolio import Claim, Model, Portfolio, Result
from assay.proofs.core.solving.solver import Query, Solver
from assay.proofs.core.state.environment import Domain, Environment
from assay.proofs.core.state.execution import Behaviour, Call
from assay.proofs.core.state.values import OutsideModel, Value
from assay.proofs.equiv import twins
from assay.proofs.equiv.interface import other_data
from assay.proofs.ir.executor import execute
from assay.proofs.ir.refinement import refines
from assay.proofs.report import Counterexample, Kind, Report, Verdict
from assay.spec.diagnostics import counted
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Instruction
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.run import judge
from assay.spec.text.literals import format_datum
from assay.spec.text.printer import print_module

_SAMPLES = 12
_SHORT_BUFFERS = (8, 32)
_FIRST_BOUNDS = (2, 8)
_FUEL_PER_SECOND = 5000  # of the time limit, for a run that only a guess suggests
_SIDE_WORK = 3_000_000
_UNCONFIRMED = "the solver found a difference that a run on the interpreter cannot show"
_NO_CHOICE = "the source has open choices, but none gives what the target does"
_UNASSERTED = "no assertion can state this difference, so the saved ones only reach it"


class _TimeIsUp(Exception):
    pass


class _Comparison:
    def __init__(
        self, source: Module, target: Module, name: str, seconds: float, queries: list[Query] | None
    ) -> None:
        self._modules = source, target
        self._name = name
        self._seconds = seconds
        self._portfolio = Portfolio(Solver(seconds), queries)
        self._exact: dict[int, tuple[Behaviour, Behaviour]] = {}
        self._by_samples: dict[Instruction, Instruction] = {}
        self.steps: set[str] = set()
        self.warnings: list[str] = []

    def _poll(self) -> None:
        if self._portfolio.solver.seconds_left <= 0:
            raise _TimeIsUp

    def _inputs(self, a: Symbolic, domain: Domain) -> tuple[Environment, list[Value]]:
        environment = Environment(a, self._modules[0], domain)
        return environment, environment.arguments(self._modules[0].functions[self._name].signature.params)

    def _behaviours(
        self, a: Symbolic, unroll: int, domain: Domain = Domain.ALL
    ) -> tuple[Behaviour, Behaviour]:
        (environment, arguments), (one, other) = self._inputs(a, domain), self._modules
        source = execute(environment, one, one.functions[self._name], arguments, unroll, self._poll)
        instead = twins.words(source, self._by_samples)
        target = execute(
            environment, other, other.functions[self._name], arguments, unroll, self._poll, instead
        )
        if type(a) is BitVectors and domain is Domain.ALL:
            self._exact.setdefault(unroll, (source, target))  # the first statement is of no special case
        return source, target

    def _refines(self, unroll: int, domain: Domain, a: Symbolic) -> Claim:
        return refines(*self._behaviours(a, unroll, domain))

    def _try(self, guess: Model) -> Replayed | None:
        fuel = min(FUEL, int(self._seconds * _FUEL_PER_SECOND))
        return replay(guess, *self._modules, self._name, fuel=fuel)

    def _confirm(self, unroll: int, model: Model) -> Replayed | None:
        """The solver likes long buffers. Shorter ones are other inputs, on which no choice may matter.

        Where the source's choice matters, a replay shows a difference even if another choice would
        remove it, so the model must be right. It need not be once slots escape: it matches them by order.
        """
        found = replay(
            model, *self._modules, self._name, choices_made(model, self._modules[1].instructions())
        )
        if found and found.source_chose and any(each.state.escapes for each in self._exact[unroll]):
            return None
        sizes = {name: size for name, size in model.variables.items() if name.startswith("size!")}
        for most in _SHORT_BUFFERS if found else ():
            if short := {name: most for name, size in sizes.items() if size > most}:
                plainer = replay(
                    model._replace(variables={**model.variables, **short}), *self._modules, self._name
                )
                if plainer and not plainer.source_chose:
                    return plainer
        return found

    def _sampled(self) -> Replayed | None:
        """Corner values, on the interpreter alone, which no bound and no circuit holds up."""
        rng, params = random.Random(0), self._modules[0].functions[self._name].signature.params
        started = time.process_time()
        for _ in range(_SAMPLES if params else 1):
            variables = {
                f"argument!{at}!0": draw(type, rng) for at, type in enumerate(params) if not type.is_host
            }
            for at in range(len(params)):
                variables |= {f"object!{at}": 0, f"size!{at}": 64}
            if found := self._try(Model(variables)):
                return found
            if time.process_time() - started > self._seconds / 20:
                break
        return None

    def _possible(self, unroll: int, truth: Callable[[Behaviour, Behaviour], Expr]) -> Result[Model]:
        """Refuted if the truth can hold in a run that the source defines, with that run's model."""
        if truth(*self._exact[unroll]) is FALSE:
            return Result(Verdict.PROVED)

        def statement(a: Symbolic) -> Claim:
            source, target = self._behaviours(a, unroll)
            return Claim(
                a.unless(truth(source, target), source.state.undefined), source.state.environment.premise
            )

        return self._portfolio.solve(statement, lambda model: model)

    def _always(self, unroll: int, truth: Callable[[Behaviour], Expr]) -> bool:
        """For every input, by one of its open choices if need be. Failing to tell costs only a warning."""
        if truth(self._exact[unroll][0]) is FALSE:
            return False

        def statement(a: Symbolic) -> Claim:
            (environment, arguments), source = self._inputs(a, Domain.ALL), self._modules[0]
            run = execute(environment, source, source.functions[self._name], arguments, unroll, self._poll)
            choices = [each.name for each in run.state.choices]
            return Claim(a.negate(truth(run)), environment.premise, answerable=choices)

        with suppress(_TimeIsUp):
            return Portfolio(self._portfolio.solver).try_bit_vectors(statement, _SIDE_WORK) is Verdict.PROVED
        return False

    def _gave_up(self) -> str:
        late = self._portfolio.solver.seconds_left <= 0
        return f"the time limit of {self._seconds:g} s was reached" if late else "the solver gave up"

    def _find_by_samples(self, unroll: int) -> None:
        """Those that were proved within a smaller bound need not hold within this one."""
        self._by_samples = {}
        if not twins.has_division(self._modules[0].functions[self._name]):
            return
        for ours, theirs in twins.candidates(*self._behaviours(BitVectors(), unroll)):
            statement = partial(self._agree, unroll, ours, theirs)
            if (
                Portfolio(self._portfolio.solver, self._portfolio.queries)
                .solve(statement, lambda model: None, patient=False)
                .verdict
                is Verdict.PROVED
            ):
                self._by_samples[theirs] = ours
                self.steps.add("equal quotients")

    def _agree(self, unroll: int, ours: Instruction, theirs: Instruction, a: Symbolic) -> Claim:
        return twins.agree(*self._behaviours(a, unroll), ours, theirs)

    def _within(self, unroll: int) -> tuple[Verdict, str, Replayed | None]:
        self._find_by_samples(unroll)
        finding = decide(
            self._portfolio,
            lambda domain: partial(self._refines, unroll, domain),
            partial(self._confirm, unroll),
            doubted=lambda found: found.source_chose,
        )
        self.steps |= finding.steps
        if finding.verdict is Verdict.REFUTED:
            return Verdict.REFUTED, "", finding.witness
        if finding.verdict is Verdict.UNKNOWN:
            return Verdict.UNKNOWN, _UNCONFIRMED if finding.unconfirmed else self._gave_up(), None
        for reason in {reason: None for each in self._exact[unroll] for reason in each.state.outside}:
            if self._possible(unroll, partial(_leaves, reason)).verdict is not Verdict.PROVED:
                return Verdict.UNKNOWN, reason, None
        calls_out = any(isinstance(event.what, Call) for event in self._exact[unroll][0].state.events)
        if calls_out and (spaces := other_data(*self._modules)):
            reason = f"an external call could read @{spell_name(spaces[0])}, whose data differ"
            return Verdict.UNKNOWN, reason, None
        longer = self._possible(unroll, lambda x, y: x.state.algebra.either(x.state.cut, y.state.cut))
        if longer.verdict is Verdict.PROVED:
            if self._always(unroll, lambda run: run.state.undefined):
                self.warnings.append("the source always has undefined behaviour, so anything refines it")
            elif self._always(unroll, _gives_no_value) and not self._always(unroll, _never_returns):
                self.warnings.append("the source always returns poison, so any result refines it")
            return Verdict.PROVED, "", None
        if longer.witness and (found := self._try(longer.witness)):
            return Verdict.REFUTED, "", found
        return (
            Verdict.BOUNDED,
            f"no difference within {counted(unroll, 'iteration')}, but a run may be longer",
            None,
        )

    def run(self, unroll: int) -> tuple[Verdict, str, Replayed | None]:
        if found := self._sampled():
            self.steps.add("corner values")
            return Verdict.REFUTED, "", found
        so_far = ""
        for bound in (*(each for each in _FIRST_BOUNDS if each < unroll), unroll):
            try:
                verdict, reason, found = self._within(bound)
            except OutsideModel as error:
                verdict, reason = Verdict.UNKNOWN, str(error)
            except _TimeIsUp:
                verdict, reason = Verdict.UNKNOWN, self._gave_up()
            except RecursionError:
                verdict, reason = Verdict.UNKNOWN, "its terms are nested too deeply"
            if verdict is not Verdict.BOUNDED:
                return verdict, reason + so_far if verdict is Verdict.UNKNOWN else reason, found
            so_far = f"; there is no difference within {counted(bound, 'iteration')}"
        return verdict, reason, None


def _never_returns(run: Behaviour) -> Expr:
    return run.state.algebra.either(run.state.undefined, run.state.algebra.negate(run.returns))


def _gives_no_value(run: Behaviour) -> Expr:
    a = run.state.algebra
    return (
        a.either(_never_returns(run), a.all_of(each.poison for each in run.results)) if run.results else FALSE
    )


def _leaves(reason: str, source: Behaviour, target: Behaviour) -> Expr:
    return source.state.algebra.any_of(each.state.outside.get(reason, FALSE) for each in (source, target))


def _caveat(found: Replayed) -> str:
    """What a reader must know so as not to doubt the counterexample."""
    module = copy_module(found.target)
    module.runs = [found.run]
    fails = any(
        each.status is judge.Status.FAILED for each in judge.check_assertions(module, SpecEngine(FUEL))
    )
    return "; ".join((_NO_CHOICE,) * found.source_chose + (_UNASSERTED,) * (not fails))


def counterexample(found: Replayed) -> Counterexample:
    module, run = found.target, found.run
    function = module.functions[run.function]
    types = function.signature.params
    named = len(function.params) == len(types) and all(param.name for param in function.params)
    names = [f"%{spell_name(function.params[at].name) if named else at}" for at in range(len(types))]
    inputs = {
        name: format_datum(datum, type, exact=True)
        for name, datum, type in zip(names, run.args, types, strict=True)
    }
    module.runs = [run]
    return Counterexample(
        {**inputs, **found.fixed}, found.source_did, found.target_did, program=print_module(module)
    )


def compare(
    source: Module, target: Module, name: str, unroll: int, seconds: float, queries: list[Query] | None = None
) -> Report:
    """The modules must agree as `interface.check_interfaces` requires. They may be of either stage."""
    started, comparison = time.process_time(), _Comparison(source, target, name, seconds, queries)
    verdict, reason, found = comparison.run(unroll)
    return Report(
        name,
        Kind.FUNCTION,
        verdict,
        _caveat(found) if found else reason,
        tuple(sorted(comparison.steps)),
        counterexample=found and counterexample(found),
        warnings=tuple(comparison.warnings),
        seconds=time.process_time() - started,
    )
