"""`assay conform`: grade implementations with the conformance suite."""

import argparse
import os
import textwrap
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from assay.cli.arguments import add_jobs_flag
from assay.cli.common import Exit, add_json_flag, note, print_json, progress, usage_error
from assay.cli.engine_flags import add_engine_flags, engine_specs
from assay.cli.running.verdict_report import counts_text, exit_for
from assay.oracle.adapter.messages import DECLARABLE
from assay.oracle.conform import expectations
from assay.oracle.conform.grading import grade, select_cases
from assay.oracle.conform.summary import Json, failures_to_save, summarise
from assay.runtime.processes import cores
from assay.spec.conformance import suite
from assay.spec.diagnostics import closest, counted
from assay.spec.files import check_writable, write_atomically
from assay.spec.run.judge import Status

_SHOWN_CASES, _SHOWN_FAILURES, _SHOWN_CAUSES, _SHOWN_MISSING = 20, 3, 5, 10  # the reports have them all


def configure(parser: argparse.ArgumentParser) -> None:
    add_engine_flags(parser, repeatable=True)
    add = parser.add_argument_group("which cases; each flag is repeatable").add_argument
    add("--topic", action="append", default=[], metavar="T", help="only those of this topic")
    add("--feature", action="append", default=[], metavar="F", help="only those that need this feature")
    add("--without", action="append", default=[], metavar="F", help="none that needs this feature")
    add("--only", action="append", default=[], metavar="NAME", help="only this one; * and ? match anything")
    add = parser.add_argument
    add_jobs_flag(parser, cores())
    add("--expected-failures", metavar="FILE", help="cases that must fail, one name to a line")
    add("--save-failures", metavar="FILE", help="write such a file from this run")
    add("--junit", metavar="FILE", help="write a JUnit XML report")
    add("--html", metavar="FILE", help="write a page that sets the implementations side by side")
    add("--list", action="store_true", help="name the cases, and run nothing")
    add("--export", metavar="DIR", help="write the cases as text and JSON files, and run nothing")
    add_json_flag(parser)


def _names(given: Sequence[str], known: Collection[str], what: str) -> set[str]:
    names = {name for word in given for name in word.split(",")}
    for name in sorted(names.difference(known)):
        raise usage_error(f"{name!r} is no {what}; there are {', '.join(known)}", closest(name, known))
    return names


def _chosen(cases: Sequence[suite.Case], options: argparse.Namespace) -> list[suite.Case]:
    topics = _names(options.topic, suite.topics(), "topic")
    wanted, unwanted = (_names(each, DECLARABLE, "feature") for each in (options.feature, options.without))
    for pattern in options.only:
        if not any(fnmatchcase(case.name, pattern) for case in cases):
            raise usage_error(
                f"no case is named {pattern!r}", closest(pattern, [case.name for case in cases])
            )
    return select_cases(cases, topics, wanted, unwanted, options.only)


def _counts(part: Json) -> Counter[Status]:
    return Counter({status: part[status] for status in Status})


def _show_failures(implementation: Json) -> None:
    failing = [case for case in implementation["cases"] if case["failed"] or case["inconclusive"]]
    explained = set()
    for case in failing[:_SHOWN_CASES]:
        note(f"{case['status']} on {implementation['engine']}: {case['name']}")
        shown = case["failures"][:_SHOWN_FAILURES]
        for failure in shown:
            note(f"  {case['name']}.air:{failure['line']}: {failure['subject']}")
            note(f"    expected {failure['expected']}\n    got      {failure['actual']}")
        if more := len(case["failures"]) - len(shown):
            note(f"  and {counted(more, 'more assertion')}")
        for rule in dict.fromkeys(rule for failure in shown for rule in failure["rules"]):
            text = "see above" if rule in explained else suite.rule_text(rule)
            note(textwrap.fill(f"rule {rule}: {text}", 100, initial_indent="  ", subsequent_indent="    "))
            explained.add(rule)
    if rest := failing[_SHOWN_CASES:]:
        note(f"and {counted(len(rest), 'more case')}: {', '.join(case['name'] for case in rest)}")
    for name in implementation["unexpected_passes"]:
        note(f"unexpected pass on {implementation['engine']}: {name}; take it out of the expected failures")


def _show_causes(implementation: Json) -> None:
    """What the implementation should take up next."""
    missing = implementation["missing"]
    for each in missing[:_SHOWN_MISSING]:
        cost = counted(len(each["cases"]), "case")
        note(f"missing on {implementation['engine']}, in {cost}: {each['operation']}")
    if rest := missing[_SHOWN_MISSING:]:
        note(f"and {counted(len(rest), 'more operation')}; --json gives them all")
    explained = {name for each in missing for name in each["cases"]}
    others = (case for case in implementation["cases"] if case["name"] not in explained)
    causes = Counter(case["reason"] for case in others if case["unsupported"])
    for cause, count in causes.most_common(_SHOWN_CAUSES):
        note(f"unsupported on {implementation['engine']}, in {counted(count, 'case')}: {cause}")
    if len(causes) > _SHOWN_CAUSES:
        note(f"and {counted(len(causes) - _SHOWN_CAUSES, 'more cause')}; --json gives each case's")


def _show(report: Json) -> None:
    for each in report["implementations"]:
        _show_causes(each)
        _show_failures(each)
    print(f"conformance suite {report['suite_version']}")
    for each in report["implementations"]:
        known = each["expected_failures"]
        print(
            f"{each['engine']}: {counts_text(_counts(each))}"
            + f", {counted(known, 'expected failure')}" * bool(known)
        )


def _check_reports(options: argparse.Namespace) -> None:
    reports = [path for path in (options.junit, options.html) if path]
    lists = [path for path in (options.save_failures, options.expected_failures) if path]
    for path in filter(None, (*reports, options.save_failures)):
        check_writable(path)
    files = [os.path.realpath(path) for path in (*reports, *lists)]
    for path, file in zip(reports, files, strict=False):
        if files.count(file) > 1 and not Path(file).is_char_device():
            raise usage_error(f"{path} is named twice, so a report would overwrite it")


def _write_reports(
    report: Json, cases: Sequence[suite.Case], expected: Collection[str], options: argparse.Namespace
) -> None:
    if options.save_failures:
        failing = failures_to_save(report, expected)
        write_atomically(options.save_failures, expectations.format_expectations(failing))
    if options.junit or options.html:
        from assay.oracle.conform import reports

        if options.junit:
            write_atomically(options.junit, reports.junit(report))
        if options.html:
            write_atomically(options.html, reports.page(report, cases))


def _without_running(cases: Sequence[suite.Case], options: argparse.Namespace) -> Exit:
    if options.engines:
        raise usage_error("--list and --export run nothing, so they take no engine")
    if options.export:
        from assay.oracle.conform.export import export_suite

        export_suite(cases, Path(options.export))
    if options.json:
        print_json({"suite_version": suite.VERSION, "cases": [case.name for case in cases]})
    elif options.list:
        print("".join(f"{case.name}\n" for case in cases), end="")
    else:
        print(f"wrote {counted(len(cases), 'case')} of conformance suite {suite.VERSION} to {options.export}")
    return Exit.OK


def run(options: argparse.Namespace) -> int:
    everything = suite.cases()
    cases = _chosen(everything, options)
    if options.list or options.export:
        return _without_running(cases, options)
    specs = engine_specs(options, ())
    if not specs:
        raise usage_error("name what to grade, with --engine or --adapter")
    expected: Collection[str] = ()
    if options.expected_failures:
        expected = expectations.read_expectations(
            options.expected_failures, {case.name for case in everything}
        )
    _check_reports(options)
    with progress("grading", len(cases) * len(specs)) as advance:
        report = summarise(grade(specs, cases, options.jobs, advance), specs, cases, expected)
    try:
        (print_json if options.json else _show)(report)
    finally:  # even if nobody reads the output to its end
        _write_reports(report, cases, expected, options)
    if any(each["unexpected_passes"] for each in report["implementations"]):
        return Exit.FAILED
    counts = _counts(report)
    counts[Status.PASSED] += report["expected_failures"]  # they ran, and did as they should
    return exit_for(counts)
