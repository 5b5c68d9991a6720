"""`assay compile --validate`: proving, pass by pass, that each function refines what it was."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from assay.cli.arguments import add_timeout_flag
from assay.cli.common import Exit, note, progress
from assay.cli.proving import verdicts
from assay.fastimpl.config import Config
from assay.proofs.report import Verdict
from assay.spec.diagnostics import counted
from assay.spec.ir.module import Module


def add_validation_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("validation")
    group.add_argument(
        "--validate",
        action="store_true",
        help="prove each pass's work as `assay equiv` does, and name the first that is refuted",
    )
    verdicts.add_function_flags(group)
    add_timeout_flag(group, "the CPU time for each function and pass", verdicts.FUNCTION_SECONDS)


def validate(
    module: Module, config: Config, options: argparse.Namespace, tell: Callable[[str], None]
) -> tuple[Exit, dict[str, Any]]:
    """The exit code, and the members of the JSON report."""
    from assay.proofs.equiv.validate import validate_passes

    with progress("validating", None) as advance:
        compared = validate_passes(module, config, options.unroll, options.timeout, advance)
    results, refuted, lines = [], None, list[str]()
    for pass_name, report in compared:
        path = verdicts.save(report, options.save)
        results.append({**verdicts.to_json(report, path), "pass": pass_name})
        lines += verdicts.describe(report, path, f" after {pass_name}")
        refuted = pass_name if report.verdict is Verdict.REFUTED else refuted
    reports = [report for _, report in compared]
    for line in dict.fromkeys(line for report in reports for line in verdicts.warnings(report)):
        note(line)
    if refuted is not None:
        lines.append(f"the first pass that is refuted is `{refuted}`")
    else:
        lines.append(
            f"{counted(len(reports), 'change')}: {verdicts.summary(reports)}"
            if reports
            else "no pass changed any function"
        )
    if not options.json:
        tell("\n".join(lines))
    return verdicts.exit_code(reports) if reports else Exit.OK, {"results": results, "refuted_pass": refuted}
