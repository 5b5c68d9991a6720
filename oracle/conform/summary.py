"""Grades set against the expected failures, as the data that every report is made from."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from assay.oracle.conform.grading import CaseResult, Grade, Problem
from assay.oracle.conform.missing import missing_operations
from assay.oracle.engine_spec import EngineSpec
from assay.spec.conformance.suite import VERSION, Case, rule_text
from assay.spec.run.judge import Status

Json = dict[str, Any]
EXPECTED_FAILURE, UNEXPECTED_PASS = "expected_failure", "unexpected_pass"
COUNTS = (*(status.value for status in Status), "expected_failures")  # of assertions
_BAD = (Status.FAILED, Status.INCONCLUSIVE)


def _problem(problem: Problem) -> Json:
    status, _, subject, expected, actual = problem.verdict
    texts = {"subject": subject, "expected": expected, "actual": actual}
    return {"line": problem.line, "status": status.value, **texts, "rules": list(problem.rules)}


def _case(result: CaseResult, expected: bool) -> Json:
    status = result.status.value
    counts = Counter({each.value: count for each, count in result.counts.items()})
    if expected and result.status in _BAD:
        status = EXPECTED_FAILURE
        counts["expected_failures"] = sum(counts.pop(each, 0) for each in _BAD)
    elif expected and result.status is Status.PASSED:
        status = UNEXPECTED_PASS
    return {
        "name": result.name,
        "topic": result.topic,
        "status": status,
        **{key: counts[key] for key in COUNTS},
        "reason": result.why_not or None,
        "failures": list(map(_problem, result.problems)),
        "seconds": round(result.seconds, 4),
    }


def totals(parts: Sequence[Json]) -> dict[str, int]:
    return {key: sum(part[key] for part in parts) for key in COUNTS}


def _implementation(grade: Grade, spec: EngineSpec, suite: Sequence[Case], expected: Collection[str]) -> Json:
    label, name, version, features = grade.implementation
    cases = [_case(result, result.name in expected) for result in grade.results]
    topics = dict.fromkeys(case["topic"] for case in cases)
    return {
        "engine": label,
        "name": name,
        "version": version,
        "features": sorted(features),
        **totals(cases),
        "unexpected_passes": [case["name"] for case in cases if case["status"] == UNEXPECTED_PASS],
        "missing": [each._asdict() for each in missing_operations(spec, grade.results, suite)],
        "topics": {topic: totals([case for case in cases if case["topic"] == topic]) for topic in topics},
        "cases": cases,
    }


def summarise(
    grades: Sequence[Grade], specs: Sequence[EngineSpec], cases: Sequence[Case], expected: Collection[str]
) -> Json:
    implementations = [
        _implementation(grade, spec, cases, expected)
        for grade, spec in zip(grades, dict.fromkeys(specs), strict=True)
    ]
    cited = {
        rule
        for grade in grades
        for result in grade.results
        for each in result.problems
        for rule in each.rules
    }
    return {
        "suite_version": VERSION,
        **totals(implementations),
        "implementations": implementations,
        "rules": {rule: rule_text(rule) for rule in sorted(cited)},
    }


def failures_to_save(summary: Json, expected: Collection[str]) -> set[str]:
    """The cases that failed, and the expected failures that this run left out."""
    cases = [case for each in summary["implementations"] for case in each["cases"]]
    left_out = set(expected).difference(case["name"] for case in cases)
    return left_out.union(case["name"] for case in cases if case["failures"])
