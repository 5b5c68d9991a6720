"""Gathering evidence on whether a failure has the cause of an earlier finding.

A finding's *construct* is the forms that its reduced program needs in order to fail. A later failure is
first rewritten without the earlier constructs. If it still fails, it has another cause, and the rewritten
program is reduced. If it passes, that only makes the earlier cause likely: the construct must also fail
alone on the operands that it had there, or else the failure must reduce to the same construct.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from assay.oracle.generate.expect import Case, Generated
from assay.oracle.reduce.observed import computes
from assay.oracle.triage.experiments import at_type, in_mode, in_shape, on_own_inputs, without_forms
from assay.oracle.triage.finding import Finding
from assay.oracle.triage.forms import (
    EVERY_INTEGER,
    EVERY_MODE,
    EVERY_VECTOR,
    LITERAL,
    NO_LITERAL,
    all_match,
    all_occur,
    form_in,
    form_of,
    shapes_of,
)
from assay.oracle.triage.localisation import FATAL, check_isolated, describe, reduce_failure
from assay.oracle.triage.oracles import ALLOCATOR, INTERNAL, Failure, Subject, every_pass, no_pass
from assay.spec.errors import Unsupported
from assay.spec.ir.types import I8, I16, I32, I64, NUMBERS, VECTORS

_FEWEST_SIBLINGS = 2  # two forms that both fail may well be two faults


def _words(form: str) -> list[str]:
    """A vector's type is one."""
    return re.findall(r"<\d+ x \w+>|\S+", form)


class Diagnosis(NamedTuple):
    """`same_as` is an earlier finding that explains it. `remainder` is a second failure in its program."""

    finding: Finding
    same_as: Finding | None = None
    remainder: Finding | None = None


class CauseAnalysis:
    """Of one finding. `hang_timeout` is the seconds after which a check has hung."""

    def __init__(self, subject: Subject, finding: Finding, hang_timeout: float) -> None:
        self._subject = subject
        self._finding = finding
        self._hang_timeout = hang_timeout
        self._case = Generated(finding.module, finding.module.runs).case()

    def _check(self, case: Case) -> Failure | None:
        kind = self._finding.failure.kind
        if kind in FATAL:
            return check_isolated(self._subject, case, self._hang_timeout)
        return self._subject.check(case, every_pass if kind in INTERNAL else no_pass).failure

    def _failure(self, case: Case | None) -> Failure | None:
        with suppress(Unsupported):
            return self._check(case) if case else None
        return None

    def _described(self, case: Case | None, *, reduced: bool = False) -> Finding | None:
        failure, origin = self._failure(case), self._finding.origin
        return describe(self._subject, case, failure, origin, reduced=reduced) if case and failure else None

    def _all_fail(self, siblings: Iterable[Case | None]) -> bool:
        cases = list(filter(None, siblings))
        return len(cases) >= _FEWEST_SIBLINGS and all(map(self._failure, cases))

    def _needed_shape(self, case: Case, forms: set[str]) -> str:
        """The end of the pattern, if the operation fails only with a literal or only with none."""
        shapes = {
            LITERAL: in_shape(case, forms, literal=True),
            NO_LITERAL: in_shape(case, forms, literal=False),
        }
        failing = [name for name, alone in shapes.items() if self._failure(alone)]
        if len(failing) == 1 and all_occur({min(forms) + failing[0]}, shapes_of(case.module)):
            return failing[0]
        return ""

    def _construct(self, case: Case) -> frozenset[str]:
        """A form is left out if another does as well, and widened if every mode or every width fails."""
        needed = set(map(form_in, shapes_of(case.module)))
        for form in sorted({form_of(each) for each in case.module.instructions() if computes(each)}):
            if len(needed) > 1 and self._failure(without_forms(case, {form})):
                needed.remove(form)
        words, wider = {word for form in needed for word in _words(form)}, {}
        for op in {each.op for each in case.module.instructions() if each.op.name in words}:
            if self._all_fail(in_mode(case, op, other) for other in op.opcode.ops if other is not op):
                wider[op.name] = op.opcode.name + EVERY_MODE
        # A literal that is at the edge of one type is not at the edge of another, so try inputs too.
        alone = in_shape(case, needed, literal=False) if len(needed) == 1 else None
        programs = [case, alone] if alone else [case]
        for type in (each for each in NUMBERS if each.is_int and each.name in words):
            others = [other for other in (I8, I16, I32, I64) if other is not type]
            if any(self._all_fail(at_type(each, type, other) for other in others) for each in programs):
                wider[type.name] = EVERY_INTEGER
        for type in (each for each in VECTORS if each.name in words):
            others = [other for other in VECTORS if other is not type]
            if any(self._all_fail(at_type(each, type, other) for other in others) for each in programs):
                wider[type.name] = EVERY_VECTOR
        shape = self._needed_shape(case, needed) if len(needed) == 1 else ""
        return frozenset(" ".join(wider.get(word, word) for word in _words(form)) + shape for form in needed)

    def replayed(self) -> Finding | None:
        """The finding as it fails today, or None if it passes. Its construct may shrink, but never grows.

        Raises `Unsupported` if the engine cannot say.
        """
        old, case = self._finding, self._case
        if not case.runs:
            raise Unsupported("it has no defined run")
        if (failure := self._check(case)) is None:
            return None
        new = describe(self._subject, case, failure, old.origin, reduced=old.reduced)
        forms = self._construct(case) if new.has_construct else frozenset()
        if old.forms and not all_match(old.forms, forms):
            forms = old.forms if all_match(forms, old.forms) else shapes_of(case.module)
        return replace(new, body=old.body, forms=forms)

    def _failing_alone(self, case: Case, candidates: Sequence[Finding]) -> Finding | None:
        """One whose operation fails on the operands that it has in this program."""
        for candidate in (each for each in candidates if each.is_one_operation):
            blames = bool(self._subject.spec.opt)  # LLVM's pass is looked for only in a reduced program
            alone = self._described(on_own_inputs(case, candidate.forms), reduced=blames)
            if alone and alone.place == candidate.place:
                return candidate
        return None

    def diagnose(self, earlier: Sequence[Finding], deadline: float) -> Diagnosis:
        """`earlier` are findings of the same engine that still fail. `deadline` is a `time.monotonic()`."""
        case, failure = self._case, self._finding.failure
        earlier = [each for each in earlier if each.forms]
        candidates = [each for each in earlier if all_occur(each.forms, shapes_of(case.module))]
        single = {form for each in earlier if len(each.forms) == 1 for form in each.forms}
        gone = bool(candidates)
        for turn in range(max((len(each.forms) for each in candidates), default=0)):
            avoided = single | {sorted(each.forms)[turn % len(each.forms)] for each in candidates}
            rewritten = without_forms(case, avoided)
            if rewritten and (other := self._failure(rewritten)):
                case, failure, gone = rewritten, other, False
                break
            gone &= rewritten is not None and not rewritten.discarded
        if gone and (candidate := self._failing_alone(case, candidates)):
            return Diagnosis(self._finding, candidate)
        absent = [each.forms for each in earlier if not all_occur(each.forms, shapes_of(case.module))]
        finding = reduce_failure(
            self._subject, case, failure, self._finding.origin, deadline, self._hang_timeout,
            allowed=lambda smaller: not any(all_occur(forms, shapes_of(smaller.module)) for forms in absent),
        )  # fmt: skip
        if finding.has_construct:
            reduced = Generated(finding.module, finding.module.runs).case()
            finding = replace(finding, forms=self._construct(reduced))
            # A hang, for one, reduces to the wrong operation and the loop that it steers.
            if len(finding.forms) > 1 and (candidate := self._failing_alone(reduced, candidates)):
                return Diagnosis(self._finding, candidate)
        # An allocator goes wrong whatever the operation, so the remainder would be its next symptom.
        specific = finding.is_one_operation and finding.pass_name != ALLOCATOR
        if not (specific and all_occur(finding.forms, shapes_of(case.module))):
            return Diagnosis(finding)
        return Diagnosis(finding, remainder=self._described(without_forms(case, single | finding.forms)))
