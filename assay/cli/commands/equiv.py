"""`assay equiv`: does each function of one module refine its namesake in another?"""

from __future__ import annotations

import argparse
from functools import partial

from assay.cli.common import add_json_flag, note, print_json, progress, usage_error
from assay.cli.proving import verdicts
from assay.loading import load_module
from assay.proofs.equiv.compare import compare
from assay.proofs.equiv.interface import check_interfaces
from assay.proofs.jobs import run_jobs
from assay.proofs.report import Kind, Report, Verdict
from assay.proofs.smtlib import write_queries
from assay.proofs.solver import Query
from assay.proofs.suite import DIED
from assay.spec.diagnostics import closest, counted
from assay.spec.ir.module import Module


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the module that says what is meant")
    parser.add_argument("target", metavar="TARGET", help="the module that must refine it")
    parser.add_argument(
        "--only", action="append", metavar="@FUNC", help="compare just this function; may be repeated"
    )
    verdicts.add_function_flags(parser)
    verdicts.add_solver_flags(parser, "function", verdicts.FUNCTION_SECONDS)
    add_json_flag(parser)


def _job(source: Module, target: Module, name: str, options: argparse.Namespace) -> Report:
    queries = None if options.smt is None else list[Query]()
    report = compare(source, target, name, options.unroll, options.timeout, queries)
    if queries:
        write_queries(options.smt, name, queries)
    return report


def run(options: argparse.Namespace) -> int:
    if options.source == options.target == "-":
        raise usage_error("only one module can come from standard input")
    source, target = load_module(options.source), load_module(options.target)
    check_interfaces(source, target)
    names = [name for name, function in source.functions.items() if not function.external]
    wanted = [name.removeprefix("@") for name in options.only or ()]
    for name in wanted:
        if name not in names:
            raise usage_error(
                f"there is no function @{name} with a body", (near := closest(name, names)) and f"@{near}"
            )
    names = [name for name in names if not wanted or name in wanted]
    if options.smt is not None:
        options.smt.mkdir(parents=True, exist_ok=True)
    reports = [Report(name, Kind.FUNCTION, Verdict.UNKNOWN, DIED) for name in names]
    with progress("comparing", len(names)) as advance:
        for index, report in run_jobs(
            [partial(_job, source, target, name, options) for name in names], options.jobs
        ):
            reports[index] = report or reports[index]
            advance()
    results = []
    for report in reports:
        path = verdicts.save(report, options.save)
        results.append(verdicts.to_json(report, path))
        if not options.json:
            print(*verdicts.describe(report, path), sep="\n")
        for warning in report.warnings:
            note(f"warning: {verdicts.title(report)}: {warning}")
    if options.json:
        print_json({"results": results})
    elif reports:
        print(f"{counted(len(reports), 'function')}: {verdicts.summary(reports)}")
    if not reports:
        note("error: there is no function to compare")
    return verdicts.exit_code(reports)
