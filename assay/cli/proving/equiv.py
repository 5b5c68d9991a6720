"""`assay equiv`: does each function of one module refine its namesake in another?"""

from __future__ import annotations

import argparse

from assay.bridges.loading import load_module
from assay.cli.common import usage_error
from assay.cli.proving import functions
from assay.proofs.core.solving.solver import Query
from assay.proofs.equiv.compare import compare
from assay.proofs.equiv.interface import check_interfaces
from assay.proofs.report import Kind, Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the module that says what is meant")
    parser.add_argument("target", metavar="TARGET", help="the module that must refine it")
    functions.add_flags(parser, "compare")


def run(options: argparse.Namespace) -> int:
    if options.source == options.target == "-":
        raise usage_error("only one module can come from standard input")
    source, target = load_module(options.source), load_module(options.target)
    check_interfaces(source, target)

    def judge(name: str, queries: list[Query] | None) -> Report:
        return compare(source, target, name, options.unroll, options.timeout, queries)

    return functions.judge_each(functions.chosen(source, options), judge, Kind.FUNCTION, "compare", options)
