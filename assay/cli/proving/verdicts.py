"""The flags of the commands that prove, how a verdict is shown, and the exit code."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from assay.cli.arguments import Flags, add_jobs_flag, add_timeout_flag
from assay.cli.common import Exit, note, positive
from assay.proofs.report import DEFAULT_UNROLL, Kind, Report, Verdict, count_verdicts, save_counterexample
from assay.runtime.processes import cores
from assay.spec.diagnostics import counted
from assay.spec.ir.types import spell_name

FUNCTION_SECONDS = 30
_SIDES = {
    Kind.RULE: ("the left side gives", "the right side gives"),
    Kind.TRANSFER: ("the operation gives", "its facts say"),
    Kind.FUNCTION: ("the source gives", "the target gives"),
    Kind.CODE: ("the IR gives", "the code gives"),
}
_ZEROS, _ROW_OF_ZEROS = re.compile(r"(?:00){10,}"), re.compile(r";! bytes .* => bytes 0+")  # the file has all
_MOST_LINES, _LONGEST_LINE = 12, 200


def rounds(text: str) -> int:
    """An argument type."""
    try:
        return 0 if text == "0" else positive(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more") from None


def add_solver_flags(parser: Flags, subject: str, default: float) -> None:
    add_timeout_flag(parser, f"the CPU time for each {subject}", default)
    add_jobs_flag(parser, cores())
    parser.add_argument(
        "--smt", type=Path, metavar="DIR", help="write the solver's queries there, as SMT-LIB"
    )


def add_function_flags(parser: Flags) -> None:
    parser.add_argument(
        "--unroll",
        type=rounds,
        default=DEFAULT_UNROLL,
        metavar="N",
        help=f"how many iterations of a loop or a recursion are followed (default: {DEFAULT_UNROLL})",
    )
    parser.add_argument(
        "--save",
        type=Path,
        default=Path("counterexamples"),
        metavar="DIR",
        help="where counterexamples are saved (default: counterexamples)",
    )


def save(report: Report, directory: Path) -> Path | None:
    """A failure is only a warning."""
    try:
        return save_counterexample(report, directory)
    except OSError as error:
        note(f"warning: the counterexample was not saved: {error}")
        return None


def title(report: Report) -> str:
    return f"@{spell_name(report.name)}" if report.kind in (Kind.FUNCTION, Kind.CODE) else report.name


def warnings(report: Report) -> list[str]:
    return [f"warning: {title(report)}: {warning}" for warning in report.warnings]


def describe(report: Report, path: Path | None = None, when: str = "") -> Iterator[str]:
    """Its lines, without its warnings."""
    detail = report.reason or (
        counted(report.typings, "typing") if report.typings and report.verdict is Verdict.PROVED else ""
    )
    yield f"{report.verdict:8} {title(report)}{when}" + (f": {detail}" if detail else "")
    if (example := report.counterexample) is None:
        return
    if example.typing:
        yield f"  with {example.typing}"
    if example.inputs:
        yield "  at " + ", ".join(f"{name} = {value}" for name, value in example.inputs.items())
    left, right = _SIDES[report.kind]
    yield f"  {left} {example.source}"
    yield f"  {right} {example.target}"
    lines = [
        line for line in example.program.splitlines() if report.kind is Kind.RULE or line.startswith(";!")
    ]
    lines = [_ZEROS.sub("00...00", line) for line in lines if not _ROW_OF_ZEROS.fullmatch(line)]
    for line in lines[:_MOST_LINES]:
        yield f"    {line}" if len(line) <= _LONGEST_LINE else f"    {line[:_LONGEST_LINE]}..."
    if len(lines) > _MOST_LINES:
        yield "    ..."
    if path is not None:
        yield f"  saved as {path}"


def to_json(report: Report, path: Path | None = None) -> dict[str, Any]:
    return {**report.to_json(), "path": None if path is None else str(path)}


def summary(reports: Sequence[Report]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in count_verdicts(reports).items())


def exit_code(reports: Sequence[Report]) -> Exit:
    verdicts = count_verdicts(reports)
    if not verdicts:
        return Exit.CANNOT
    if Verdict.REFUTED in verdicts:
        return Exit.FAILED
    return Exit.OK if set(verdicts) == {Verdict.PROVED} else Exit.INCONCLUSIVE
