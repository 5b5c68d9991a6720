"""Running cases on engines, in parallel. What an engine leaves out is unsupported, never passed."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

from assay.oracle.adapter.engine import AdapterEngine
from assay.oracle.adapter.messages import UNDEFINED, VALIDATION
from assay.oracle.adapter.process import Misbehaved
from assay.oracle.assertions import rejection_codes
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.engines import engine_for
from assay.runtime.engine_names import BUILT_IN
from assay.runtime.processes import run_jobs
from assay.spec.conformance.suite import Case
from assay.spec.errors import ToolError, Unsupported
from assay.spec.features import supported_by
from assay.spec.run.engine import Engine
from assay.spec.run.judge import Status, Verdict, check_assertions, judge_rejections
from assay.spec.text.parser import parse_module
from assay.spec.text.source import expected_rejections

_BATCHES_PER_JOB = 6  # each starts its own engine
# A case has the first of these that any of its assertions has.
_PRECEDENCE = (Status.FAILED, Status.INCONCLUSIVE, Status.UNSUPPORTED, Status.PASSED, Status.NOT_RUN)


class Problem(NamedTuple):
    """An assertion that failed or was inconclusive, and the rules that it tests."""

    verdict: Verdict
    rules: tuple[str, ...]

    @property
    def line(self) -> int:
        return self.verdict.location.line if self.verdict.location else 0


class CaseResult(NamedTuple):
    name: str
    topic: str
    counts: Counter[Status]
    problems: tuple[Problem, ...]
    why_not: str  # for the assertions that were not judged
    seconds: float

    @property
    def status(self) -> Status:
        return next(status for status in _PRECEDENCE if self.counts[status])


class Implementation(NamedTuple):
    label: str
    name: str
    version: str
    features: frozenset[str]


class Grade(NamedTuple):
    implementation: Implementation
    results: list[CaseResult]


def select_cases(
    cases: Sequence[Case], topics: set[str], wanted: set[str], unwanted: set[str], patterns: Sequence[str]
) -> list[Case]:
    """`wanted` and `unwanted` are features. What is empty leaves no case out."""

    def needs(case: Case) -> frozenset[str]:
        undefined = "=> ub" in case.text or "=> poison" in case.text
        return case.features.union([VALIDATION] * bool(case.rejections), [UNDEFINED] * undefined)

    return [
        case
        for case in cases
        if (not topics or case.topic in topics)
        and (not wanted or wanted & needs(case))
        and not unwanted & needs(case)
        and (not patterns or any(fnmatchcase(case.name, pattern) for pattern in patterns))
    ]


def _identify(spec: EngineSpec) -> Implementation:
    engine = engine_for(spec)
    if isinstance(engine, AdapterEngine):
        return Implementation(spec.label, engine.profile.name, engine.profile.version, engine.features)
    ours = spec.name in BUILT_IN
    features = supported_by([engine]).union([UNDEFINED] * engine.detects_undefined, [VALIDATION] * ours)
    return Implementation(spec.label, spec.label, version("assay-ir") if ours else "", features)


def _diagnose(text: str, engine: Engine) -> Sequence[str] | None:
    if isinstance(engine, AdapterEngine):
        return engine.diagnose(text)
    if engine.name.partition(":")[0] not in BUILT_IN:  # our own engines all stand behind our verifier
        raise Unsupported("it sees only our export of a valid module")
    return rejection_codes(lambda: parse_module(text)) or None


def _verdicts(case: Case, engine: Engine) -> list[Verdict]:
    file = f"{case.name}.air"
    rejections = expected_rejections(case.text, file)
    if not rejections:
        return check_assertions(parse_module(case.text, file), engine)
    try:
        codes = _diagnose(case.text, engine)
    except (Unsupported, Misbehaved) as error:
        declined = isinstance(error, Unsupported)
        status, why = (
            (Status.UNSUPPORTED, str(error)) if declined else (Status.FAILED, f"the adapter {error}")
        )
        return [Verdict(status, where, "the module", f"reject {code}", why) for code, where in rejections]
    return judge_rejections(rejections, () if codes is None else codes or ["(with no code)"], file)


def grade_case(case: Case, engine: Engine) -> CaseResult:
    started = time.perf_counter()
    verdicts = _verdicts(case, engine)
    problems = tuple(
        Problem(each, case.rules_at(each.location.line) if each.location else case.rules)
        for each in verdicts
        if each.status in (Status.FAILED, Status.INCONCLUSIVE)
    )
    unjudged = (
        each.actual for why in (Status.UNSUPPORTED, Status.NOT_RUN) for each in verdicts if each.status is why
    )
    counts = Counter(each.status for each in verdicts)
    return CaseResult(
        case.name, case.topic, counts, problems, next(unjudged, ""), time.perf_counter() - started
    )


def _grade_batch(spec: EngineSpec, cases: Sequence[Case]) -> list[CaseResult]:
    engine = engine_for(spec)
    return [grade_case(case, engine) for case in cases]


def grade(
    specs: Sequence[EngineSpec], cases: Sequence[Case], jobs: int, advance: Callable[[], None]
) -> list[Grade]:
    grades = {spec: Grade(_identify(spec), []) for spec in specs}
    count = min(len(cases), jobs * _BATCHES_PER_JOB)
    batches = [(spec, cases[at::count]) for spec in specs for at in range(count)]
    for index, results in run_jobs([partial(_grade_batch, *batch) for batch in batches], jobs):
        if results is None:
            raise ToolError("a worker process died, so the grading is incomplete")
        for result in results:
            grades[batches[index][0]].results.append(result)
            advance()
    for each in grades.values():
        each.results.sort(key=lambda result: result.name)
    return list(grades.values())
