"""`assay prove`: prove a user's rules, or everything that ships."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from assay.cli.common import Exit, add_json_flag, note, print_json, progress, show_diagnostic, usage_error
from assay.cli.proving import verdicts
from assay.cli.rule_flags import never_fires
from assay.fastimpl.rewrite.library import load_rules, shipped_rules
from assay.fastimpl.rewrite.model import Rule
from assay.proofs import suite
from assay.proofs.cache import Cache, default_directory
from assay.proofs.report import Kind, Report, Verdict
from assay.proofs.suite import Goal
from assay.spec.diagnostics import closest, counted

_NOUNS = {Kind.RULE: "rule", Kind.TRANSFER: "transfer function", Kind.CONTRACT: "contract"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="RULES",
        nargs="*",
        help="a rule file, or - for standard input (default: everything that ships)",
    )
    parser.add_argument("--only", action="append", metavar="NAME", help="prove just this; repeatable")
    parser.add_argument("--quick", action="store_true", help="prove only a part that takes seconds")
    parser.add_argument("--no-cache", action="store_true", help="neither use nor keep earlier proofs")
    parser.add_argument("-v", "--verbose", action="store_true", help="list what ships even when it is proved")
    verdicts.add_solver_flags(parser, "rule", suite.DEFAULT_SECONDS)
    add_json_flag(parser)


def _chosen(goals: list[Goal], options: argparse.Namespace) -> list[Goal]:
    names = [goal.name for goal in goals]
    for name in options.only or ():
        if name not in names:
            raise usage_error(f"nothing to prove is named `{name}`", closest(name, names))
    goals = [goal for goal in goals if not options.only or goal.name in options.only]
    return [goal for goal in goals if not goal.hard] if options.quick else goals


def _counts(goals: Sequence[Goal]) -> str:
    kinds = [goal.kind for goal in goals]
    return ", ".join(counted(kinds.count(kind), noun) for kind, noun in _NOUNS.items() if kind in kinds)


def _show(goal: Goal, report: Report, options: argparse.Namespace) -> None:
    if goal.rule and report.vacuous:
        show_diagnostic(never_fires(goal.rule, report))
    elif not options.json and (
        options.files or options.only or options.verbose or report.verdict is not Verdict.PROVED
    ):
        print(*verdicts.describe(report), sep="\n")
    for warning in report.warnings if goal.rule else ():
        note(f"{goal.rule and goal.rule.location}: warning: rule `{goal.name}`: {warning}")


def run(options: argparse.Namespace) -> int:
    for path in options.files:
        if path.lower().endswith((".air", ".json", ".wasm", ".wat")):
            raise usage_error(
                f"{path} is a module, not a file of rules; see `assay equiv` and `assay certify`"
            )
    files: list[Sequence[Rule]] = [load_rules(path) for path in options.files] or [shipped_rules()]
    everything = [goal for rules in files for goal in suite.rule_goals(rules)]
    if not options.files:
        everything += suite.foundation_goals()
        if not any(goal.kind is Kind.CONTRACT for goal in everything):
            note("note: the contracts are left out; they need CrossHair (pip install crosshair-tool)")
    goals = _chosen(everything, options)
    cache = Cache(None if options.no_cache else default_directory())
    with progress("proving", len(goals)) as advance:
        reports = suite.prove_all(goals, cache, options.jobs, options.timeout, options.smt, advance)
    overlaps: dict[Rule | None, list[str]] = {}
    for rules in () if options.quick or options.only else files:
        found = suite.overlap_warnings(rules, cache)
        overlaps |= {rule: found.get(rule.name, []) for rule in rules}
    reports = [
        suite.unless_folded(goal, report)._replace(warnings=(*report.warnings, *overlaps.get(goal.rule, ())))
        for goal, report in zip(goals, reports, strict=True)
    ]
    for goal, report in zip(goals, reports, strict=True):
        _show(goal, report, options)
    if options.json:
        print_json(
            {"results": [report.to_json() for report in reports], "left_out": len(everything) - len(goals)}
        )
    elif reports:
        cached = sum(report.cached for report in reports)
        print(
            f"{_counts(goals)}: {verdicts.summary(reports)}"
            + (f" ({cached} from the cache)" if cached else "")
        )
    if not reports:
        note("error: there was nothing to prove")
    elif options.quick:
        note(f"note: that was only {len(goals)} of {len(everything)}; leave out --quick to try them all")
    return Exit.INVALID if any(report.vacuous for report in reports) else verdicts.exit_code(reports)
