"""Giving each function of a module a verdict, alike for `equiv` and `certify`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial

from assay.cli.common import add_json_flag, note, print_json, progress, usage_error
from assay.cli.proving import verdicts
from assay.proofs.core.solving.smtlib import with_queries_written
from assay.proofs.core.solving.solver import Query
from assay.proofs.core.state.environment import Assumed
from assay.proofs.preconditions import with_preconditions
from assay.proofs.report import Kind, Report
from assay.proofs.suite import Goal, run_proofs
from assay.spec.diagnostics import closest, counted
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name

Judge = Callable[[str, list[Query] | None], Report]  # of a function's name; it collects its queries


_KINDS = {
    "no-poison": Assumed(no_poison=True),
    "honest-bounds": Assumed(honest_bounds=True),
    "ordinary": Assumed(no_poison=True, honest_bounds=True),
}


def add_flags(parser: argparse.ArgumentParser, verb: str) -> None:
    parser.add_argument(
        "--only", action="append", metavar="@FUNC", help=f"{verb} just this function; repeatable"
    )
    parser.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="CONDITION",
        help=f"a precondition, such as '%%lo <= %%hi', or one of {', '.join(_KINDS)}; repeatable",
    )
    verdicts.add_function_flags(parser)
    verdicts.add_solver_flags(parser, "function", verdicts.FUNCTION_SECONDS)
    add_json_flag(parser)


def chosen(module: Module, options: argparse.Namespace) -> list[str]:
    return among([name for name, function in module.functions.items() if not function.external], options)


def assumptions(
    module: Module, names: list[str], options: argparse.Namespace
) -> tuple[Assumed, Callable[[str], Module]]:
    """What `--assume` says of all inputs, and for each function a module with its preconditions."""
    kinds = [_KINDS[each] for each in options.assume if each in _KINDS]
    guarded = partial(with_preconditions, module, [each for each in options.assume if each not in _KINDS])
    for name in names:  # a mistake must show before any proof starts
        guarded(name)
    return Assumed(*map(any, zip(*kinds, strict=True))), guarded


def among(names: list[str], options: argparse.Namespace) -> list[str]:
    """Those that `--only` asks for."""
    spelt = {spell_name(name): name for name in names}
    wanted = [spelt.get(name, name) for name in (each.removeprefix("@") for each in options.only or ())]
    for name in wanted:
        if name not in names:
            raise usage_error(
                f"there is no function @{name} with a body", (near := closest(name, names)) and f"@{near}"
            )
    return [name for name in names if not wanted or name in wanted]


def judge_each(names: list[str], judge: Judge, kind: Kind, verb: str, options: argparse.Namespace) -> int:
    """Print the verdicts, and give the exit code."""
    proofs = [
        (Goal(name, kind), partial(with_queries_written, partial(judge, name), options.smt)) for name in names
    ]
    finished = {}
    with progress(f"{verb.removesuffix('e')}ing", len(names)) as advance:
        for index, report in run_proofs(proofs, options.jobs, options.smt):
            finished[index] = report
            advance()
    reports = [finished[index] for index in range(len(names))]
    results = []
    for report in reports:
        path = verdicts.save(report, options.save)
        results.append(verdicts.to_json(report, path))
        if not options.json:
            print(*verdicts.describe(report, path), sep="\n")
        for line in verdicts.warnings(report):
            note(line)
    if options.json:
        print_json({"results": results})
    elif reports:
        print(f"{counted(len(reports), 'function')}: {verdicts.summary(reports)}")
    if not reports:
        note(f"error: there is no function to {verb}")
    return verdicts.exit_code(reports)
