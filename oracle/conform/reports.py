"""A summary as JUnit XML, and as a page with the implementations side by side."""

from collections.abc import Sequence
from pathlib import Path

from assay.oracle.adapter.messages import DECLARABLE
from assay.oracle.conform.summary import EXPECTED_FAILURE, UNEXPECTED_PASS, Json
from assay.oracle.report.junit import Result, Suite, Test, junit_xml
from assay.oracle.report.pages import render
from assay.spec.conformance.suite import Case
from assay.spec.run.judge import Status

_RESULTS: dict[str, Result] = {
    Status.PASSED: Result.PASSED,
    Status.FAILED: Result.FAILED,
    Status.INCONCLUSIVE: Result.ERROR,
    Status.UNSUPPORTED: Result.SKIPPED,
    Status.NOT_RUN: Result.SKIPPED,
    EXPECTED_FAILURE: Result.SKIPPED,
    UNEXPECTED_PASS: Result.FAILED,
}


def _test(case: Json, rules: dict[str, str]) -> Test:
    failures = case["failures"]
    lines = [
        f"line {each['line']}: {each['subject']}: expected {each['expected']}, got {each['actual']}"
        for each in failures
    ]
    why = lines[0] if lines else case["reason"]
    cited = dict.fromkeys(rule for each in failures for rule in each["rules"])
    detail = "\n".join((*lines, *(f"rule {rule}: {rules[rule]}" for rule in cited)))
    message = ": ".join(filter(None, (case["status"].replace("_", " "), why)))
    return Test(case["name"], case["topic"], _RESULTS[case["status"]], message, detail, case["seconds"])


def junit(summary: Json) -> str:
    title = f"conformance suite {summary['suite_version']}"
    suites = [
        Suite(f"{each['engine']}, {title}", [_test(case, summary["rules"]) for case in each["cases"]])
        for each in summary["implementations"]
    ]
    return junit_xml(title, suites)


def page(summary: Json, cases: Sequence[Case]) -> str:
    implementations = summary["implementations"]
    topics: dict[str, list[tuple[Json, ...]]] = {}
    for row in zip(*(each["cases"] for each in implementations), strict=True):
        topics.setdefault(row[0]["topic"], []).append(row)
    return render(
        Path(__file__).with_name("conformance.html.jinja"),
        summary=summary,
        implementations=implementations,
        topics=topics,
        features=DECLARABLE,
        texts={case.name: case.text for case in cases},
    )
