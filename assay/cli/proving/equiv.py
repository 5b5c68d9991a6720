"""`assay equiv`: does each function of one module refine its namesake in another?"""

from __future__ import annotations

import argparse

from assay.bridges.loading import module_from, read_source
from assay.cli.arguments import command_line
from assay.cli.common import usage_error
from assay.cli.proving import functions
from assay.proofs.core.solving.solver import Query
from assay.proofs.equiv.compare import compare
from assay.proofs.equiv.interface import check_interfaces
from assay.proofs.report import Kind, Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the module that says what is meant")
    parser.add_argument("target", metavar="TARGET", nargs="?", help="the module that must refine it")
    functions.add_flags(parser, "compare")
    add = parser.add_argument_group("for LLVM IR, where one file may hold @src and @tgt").add_argument
    add(
        "--passes",
        metavar="LIST",
        help="make the target with LLVM's passes, as in 'instcombine,gvn' or O2",
    )
    add("--opt", type=command_line, metavar="CMD", help="the `opt` that runs them (default: llvmlite)")
    add("--no-undef-inputs", action="store_true", help="assume that no argument is undef")


def run(options: argparse.Namespace) -> int:
    if options.source == options.target == "-":
        raise usage_error("only one module can come from standard input")
    if options.opt is not None and options.passes is None:
        raise usage_error("--opt needs --passes")
    sources = [read_source(each) for each in (options.source, options.target) if each is not None]
    if all(each.is_llvm for each in sources):
        from assay.cli.proving import equiv_llvm

        if options.assume:
            raise usage_error("in LLVM IR, state a precondition with `noundef` or `llvm.assume`")
        return equiv_llvm.run(sources, options)
    if any(each.is_llvm for each in sources):
        raise usage_error("LLVM IR can be compared only with LLVM IR")
    if options.passes is not None or options.no_undef_inputs:
        raise usage_error("--passes and --no-undef-inputs are for LLVM IR")
    if options.target is None:
        raise usage_error("TARGET is missing; only a file of LLVM IR can do without")
    source, target = map(module_from, sources)
    check_interfaces(source, target)
    names = functions.chosen(source, options)
    assumed, guarded = functions.assumptions(source, names, options)

    def judge(name: str, queries: list[Query] | None) -> Report:
        return compare(guarded(name), target, name, options.unroll, options.timeout, queries, assumed=assumed)

    return functions.judge_each(names, judge, Kind.FUNCTION, "compare", options)
