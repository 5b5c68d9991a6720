"""Whether one function of LLVM IR refines another.

A proof is tried first with arguments that are not `undef`, since most differences show without. Where it
fails, the search for a counterexample starts again, where only what surely can happen is allowed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.types import Unmodelled
from assay.bridges.llvm.translate.attributes import ON_VALUES
from assay.bridges.llvm.translate.pair import Pair, Side, translate_pair
from assay.bridges.llvm.translate.primitives import Primitive
from assay.proofs.core.solving.solver import Query, Solver, Status, TimeIsUp
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.node import FALSE, Truth
from assay.proofs.llvm.algebra import Algebra
from assay.proofs.llvm.case_by_case import Case, CaseByCase
from assay.proofs.llvm.environment import Environment
from assay.proofs.llvm.induction.late import late_difference
from assay.proofs.llvm.induction.plans import Induction, repeats
from assay.proofs.llvm.opaque import indirect_obstacle, may_stay_opaque
from assay.proofs.llvm.quantifiers import Found, Quantified
from assay.proofs.llvm.refinement import Refinement
from assay.proofs.llvm.replay import replay
from assay.proofs.llvm.run import Run, model_of_arguments
from assay.proofs.loops.attempts import Attempts
from assay.proofs.report import DEFAULT_UNROLL, Counterexample, Kind, Report, Verdict
from assay.spec.collector import collector_paused
from assay.spec.diagnostics import counted

_FIRST_BOUND = 2
_INDUCTION_SHARE = 0.6  # of the time that is left
_ONLY_WITH_UNDEF = "it needs `noundef` on the arguments, or --no-undef-inputs"
_ON_MEMORY = (Primitive.READ, Primitive.WRITE, Primitive.CALL)
_ON_ENDING = {"willreturn", "mustprogress", "norecurse"}
_UNCONFIRMED = "the solver found a difference that depends on more than the model can confirm"


class Settings(NamedTuple):
    """`suspect` is an input to try first: for each parameter the bits of its lanes, or None for poison."""

    seconds: float
    unroll: int = DEFAULT_UNROLL
    undef_inputs: bool = True
    suspect: Sequence[Sequence[int | None]] = ()


class _Outcome(NamedTuple):
    verdict: Verdict
    reason: str = ""
    counterexample: Counterexample | None = None


class _Claim:
    """For one bound on loops, and one kind of environment."""

    def __init__(
        self,
        pair: Pair,
        solver: Solver,
        unroll: int,
        undef: bool,
        refutes: bool,
        steps: set[str],
        by_words: bool = False,
        suspect: Sequence[Sequence[int | None]] = (),
    ) -> None:
        self._solver, self._steps, self._suspect = solver, steps, model_of_arguments(suspect)
        self.environment = e = Environment(Algebra(solver.poll), pair, refutes, undef, by_words)
        self.source, self.target = (Run(e, each, unroll) for each in (pair.source, pair.target))
        self.refinement = Refinement(self.source, self.target)
        self.differs = e.a.unless(
            e.a.any_of(x.truth for x in self.refinement.differences), self.source.state.unfinished
        )
        self._undefined = self.source.undefined
        if not refutes:
            self._undefined = e.a.either(self._undefined, self.source.aliasing.breaks_types(not by_words))
        e.finish()

    def question(self, truth: Truth) -> Quantified:
        """Whether it can hold in a run that the source defines."""
        defined = self.environment.a.unless(truth, self._undefined)
        return Quantified(self.source, self.target, self._solver, defined, self._suspect)

    def find(self, truth: Truth) -> Found:
        found = (question := self.question(truth)).solve()
        self._steps |= question.steps
        return found

    def first_open(self, cases: Sequence[Case]) -> str:
        a = self.environment.a
        question = self.question(a.any_of(truth for truth, _ in cases))
        return CaseByCase(a, self._solver, self._steps).first_open(question, a.negate(self._undefined), cases)


def _bounded(unroll: int) -> _Outcome:
    return _Outcome(
        Verdict.BOUNDED, f"no difference within {counted(unroll, 'iteration')}, but a run may be longer"
    )


def _is_circular(source: Side, target: Side, callee: str) -> bool:
    """Two functions that call each other may not lean on each other's new promise to end, or new demand."""
    before, after = (each.module.functions[callee] for each in (source, target))
    gained = (after.attributes.keys() - before.attributes.keys()) & _ON_ENDING
    for ours, theirs in zip(before.parameters, after.parameters, strict=False):
        gained |= {name for name, _ in theirs.attributes.items() - ours.attributes.items()} & ON_VALUES
    return bool(gained) and target.function.name in target.module.reachable([callee])


class _Comparison:
    def __init__(
        self, sides: tuple[Side, Side], settings: Settings, solver: Solver, queries: list[Query] | None
    ) -> None:
        self._sides, self._settings, self._solver, self._queries = sides, settings, solver, queries
        self._undef = settings.undef_inputs and any(
            "noundef" not in x.attributes for x in sides[0].function.parameters
        )
        self.steps: set[str] = set()
        self.so_far = self.left_open = self.no_induction = ""

    def _refute(self, pair: Pair, unroll: int, undef: bool) -> Counterexample | None:
        claim = _Claim(pair, self._solver, unroll, undef, True, self.steps, suspect=self._settings.suspect)
        a = claim.environment.a
        question = claim.question(
            a.unless(claim.differs, a.any_of(truth for truth, _ in claim.refinement.doubts))
        )
        if (world := question.solve().world) is None:
            return None
        if (
            not self._settings.suspect
            and not world.where(plain := a.all_of(claim.environment.plain))
            and self._solver.seconds_spent < self._solver.seconds / 4
        ):
            with suppress(TimeIsUp):
                world = question.solve(plain).world or world
        self.steps |= question.steps
        return replay(claim.refinement, world)

    def _prove_by_words(self, pair: Pair, unroll: int, undef: bool) -> _Outcome | None:
        """With a coarser memory and less arithmetic, which is enough for most code and far quicker."""
        if pair.layout.big_endian or not any(map(pair.source.details, _ON_MEMORY)):
            return None
        claim = _Claim(pair, self._solver, unroll, undef, False, self.steps, by_words=True)
        cases = list(claim.refinement.cases())
        self.left_open = claim.first_open(cases)
        if self.left_open:
            return None
        cut = claim.environment.a.either(claim.source.state.cut, claim.target.state.cut)
        again = cases if claim.source.choices.made else []
        if cut is FALSE or not claim.first_open([(cut, "a run may be longer"), *again]):
            return _Outcome(Verdict.PROVED)
        return _bounded(unroll)

    def _prove(self, pair: Pair, unroll: int, undef: bool, may_refute: bool) -> _Outcome:
        if outcome := self._prove_by_words(pair, unroll, undef):
            return outcome
        claim = _Claim(pair, self._solver, unroll, undef, False, self.steps)
        a, obstacles = claim.environment.a, list(claim.refinement.obstacles())
        fails = a.either(claim.differs, a.any_of(truth for truth, _ in obstacles))
        status, world = claim.find(fails)
        if status is Status.UNSAT:
            cut = a.either(claim.source.state.cut, claim.target.state.cut)
            if (
                cut is FALSE
                or claim.find(a.either(fails, cut) if claim.source.choices.made else cut).status
                is Status.UNSAT
            ):
                return _Outcome(Verdict.PROVED)
            return _bounded(unroll)
        reasons = [
            *obstacles,
            *(
                (truth, f"a proof may need {what}, which is not modelled")
                for truth, what in claim.refinement.doubts
            ),
        ]
        reason = next((what for truth, what in reasons if world and world.where(truth)), "")
        with suppress(TimeIsUp):
            if may_refute and (found := self._refute(pair, unroll, undef)):
                return _Outcome(Verdict.REFUTED, "", found)
        return _Outcome(
            Verdict.UNKNOWN,
            reason
            or (_UNCONFIRMED if status is Status.SAT and not self._solver.is_late else self._solver.gave_up),
        )

    def _by_induction(self, opaque: Mapping[str, syntax.Function], undef: bool) -> bool:
        attempts = Attempts(self._solver.seconds_left * _INDUCTION_SHARE, self._queries)
        try:
            induction = Induction(*self._sides, opaque)
            if induction.proves(False, attempts):
                attempts.reason = _ONLY_WITH_UNDEF
                if not undef or induction.proves(True, attempts):
                    self.steps |= attempts.steps
                    return True
        except (OutsideModel, TimeIsUp, RecursionError) as error:
            attempts.give_up(error)
        self.no_induction = f"; induction failed: {attempts.reason}"
        return False

    def _with(self, opaque: Mapping[str, syntax.Function]) -> _Outcome:
        outcome = self._search(opaque)
        if outcome.verdict in (Verdict.PROVED, Verdict.BOUNDED) and (
            obstacle := indirect_obstacle(*self._sides, opaque, self._undef)
        ):
            self.so_far = ""
            return _Outcome(Verdict.UNKNOWN, obstacle)
        return outcome

    def _search(self, opaque: Mapping[str, syntax.Function]) -> _Outcome:
        pair, settings, undef = translate_pair(*self._sides, opaque), self._settings, self._undef
        if settings.suspect and not opaque and (found := self._refute(pair, settings.unroll, False)):
            return _Outcome(Verdict.REFUTED, "", found)
        if repeats(pair) and self._by_induction(opaque, undef):
            return _Outcome(Verdict.PROVED)
        for bound in dict.fromkeys((min(_FIRST_BOUND, settings.unroll), settings.unroll)):
            outcome = self._prove(pair, bound, False, not opaque)
            if undef and outcome.verdict in (Verdict.PROVED, Verdict.BOUNDED):
                self.so_far = self.so_far or "; there is no difference without `undef` arguments" * (
                    outcome.verdict is Verdict.PROVED
                )
                outcome = self._prove(pair, bound, True, not opaque)
            if outcome.verdict is not Verdict.BOUNDED:
                break
            self.so_far = f"; there is no difference within {counted(bound, 'iteration')}"
        if outcome.verdict is Verdict.BOUNDED and (found := late_difference(pair, self._solver.seconds_left)):
            self.steps.add("induction")
            return _Outcome(Verdict.REFUTED, "", found)
        return outcome

    def decide(self) -> _Outcome:
        """A function that both sides still call is judged on its own, so at first it is not followed."""
        source, target = self._sides
        called = (
            target.module.functions.get(name)
            for name in target.function.references
            if name in source.module.functions
        )
        opaque = {
            x.name: x
            for x in called
            if x and x.is_final and x.name not in (source.function.name, target.function.name)
        }
        opaque = {
            name: x
            for name, x in opaque.items()
            if source.module.functions[name].is_final
            and "internal" not in x.attributes
            and "private" not in x.attributes
            and not _is_circular(source, target, name)
        }
        if (
            opaque
            and may_stay_opaque(source, target, opaque, self._undef)
            and (outcome := self._with(opaque)).verdict is not Verdict.UNKNOWN
        ):
            return outcome
        return self._with({})


def compare(source: Side, target: Side, settings: Settings, queries: list[Query] | None = None) -> Report:
    solver = Solver(settings.seconds, queries)
    comparison = _Comparison((source, target), settings, solver, queries)
    try:
        with collector_paused():
            verdict, reason, counterexample = comparison.decide()
    except Unmodelled as error:
        where = f"{target.module.file}:{target.function.line}"
        verdict, reason, counterexample = _Outcome(Verdict.UNKNOWN, f"{error} is not modelled ({where})")
    except (OutsideModel, TimeIsUp) as error:
        verdict, reason, counterexample = _Outcome(Verdict.UNKNOWN, str(error))
    except RecursionError:
        verdict, reason, counterexample = _Outcome(Verdict.UNKNOWN, "its terms are nested too deeply")
    if reason == solver.gave_up and comparison.left_open:
        reason += f"; still open: {comparison.left_open}"
    reason += comparison.so_far * (verdict is Verdict.UNKNOWN)
    reason += comparison.no_induction * (verdict in (Verdict.UNKNOWN, Verdict.BOUNDED))
    name, steps = source.function.name.strip('"'), tuple(sorted(comparison.steps))
    return Report(
        name,
        Kind.FUNCTION,
        verdict,
        reason,
        steps,
        counterexample=counterexample,
        seconds=solver.seconds_spent,
    )


def paired(source: syntax.Module, target: syntax.Module | None) -> dict[str, tuple[Side, Side]]:
    """The functions that both define, by name. In one module, each `@srcX` goes with `@tgtX`."""
    found = {}
    for name, function in source.functions.items():
        other = name if target else f"tgt{name[3:]}" if name.startswith("src") else ""
        partner = (target or source).functions.get(other)
        if function.blocks and partner and partner.blocks:
            found[name.strip('"')] = Side(source, function), Side(target or source, partner)
    return found
