"""`--rules FILE`: a user's rewrite rules, which the JIT gets only once they are proved."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from assay.cli.common import note, progress, usage_error
from assay.fastimpl.config import Config
from assay.spec.errors import Diagnostic, InvalidInput

if TYPE_CHECKING:
    from assay.fastimpl.rewrite.model import Rule
    from assay.oracle.engine_spec import EngineSpec
    from assay.proofs.report import Report


def add_rule_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rules",
        action="append",
        metavar="FILE",
        help="prove this file's rules, and have the JIT apply them; repeatable",
    )
    parser.add_argument("--unproved", action="store_true", help="apply those rules without proving them")


def never_fires(rule: Rule, report: Report) -> Diagnostic:
    return Diagnostic("vacuous-rule", f"rule `{rule.name}`: {report.reason}", rule.location)


def load_user_rules(options: argparse.Namespace) -> tuple[Rule, ...]:
    """Raises `InvalidInput` if one is not proved, unless `--unproved` was given."""
    if not options.rules:
        if options.unproved:
            raise usage_error("--unproved needs --rules")
        return ()
    from assay.fastimpl.rewrite.library import load_rule_files

    rules = load_rule_files(options.rules)
    if not options.unproved:
        _require_proofs(rules)
    return rules


def _require_proofs(rules: tuple[Rule, ...]) -> None:
    from assay.cli.proving.verdicts import describe
    from assay.proofs.cache import Cache, default_directory
    from assay.proofs.report import Verdict
    from assay.proofs.rules.folding import folding_problem
    from assay.proofs.suite import overlap_warnings, prove_all, rule_goals
    from assay.runtime.processes import cores

    cache, faults = Cache(default_directory()), []
    with progress("proving the rules", len(rules)) as advance:
        reports = prove_all(rule_goals(rules), cache, cores(), advance=advance)
    overlaps = overlap_warnings(rules, cache)
    for rule, report in zip(rules, reports, strict=True):
        for warning in filter(None, (*report.warnings, folding_problem(rule), *overlaps.get(rule.name, ()))):
            note(f"{rule.location}: warning: rule `{rule.name}`: {warning}")
        if report.vacuous:
            faults.append(never_fires(rule, report))
        elif report.verdict is not Verdict.PROVED:
            note("\n".join(describe(report)))
            state = "refuted" if report.verdict is Verdict.REFUTED else "not proved"
            message = (
                f"rule `{rule.name}` is {state}, so it is refused; --unproved would apply it all the same"
            )
            faults.append(Diagnostic("unproved-rule", message, rule.location))
    if faults:
        raise InvalidInput(faults)


def jit_config(options: argparse.Namespace, specs: Sequence[EngineSpec]) -> Config:
    if options.rules and all(spec.name not in ("jit", "trace") for spec in specs):
        raise usage_error("--rules concerns only the engines jit and trace")
    return Config(rules=load_user_rules(options))
