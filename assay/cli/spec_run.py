"""The `spec-run` command: what the specification says that a program does."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from assay.bridges.loading import Format, load_module, read_source
from assay.cli.arguments import Parser
from assay.cli.common import add_json_flag, guarded, note, positive
from assay.cli.running import call
from assay.cli.running.verdict_report import VerdictReport
from assay.spec.interpreter.explain import Tracer
from assay.spec.interpreter.program import DEFAULT_FUEL, Interpreter, SpecEngine


def build_parser() -> Parser:
    parser = Parser(prog="spec-run", description="interpret one call, or check a file's assertions")
    call.add_call_arguments(parser)
    parser.add_argument("--record", action="store_true", help="print the call as assertions")
    parser.add_argument("--trace", action="store_true", help="print each step")
    parser.add_argument(
        "--fuel",
        type=positive,
        default=DEFAULT_FUEL,
        metavar="N",
        help="the most IR instructions that one run may take (default: %(default)s)",
    )
    add_json_flag(parser)
    parser.add_version_flag()
    return parser


def _run(options: argparse.Namespace) -> int:
    if options.file.lower().endswith((Format.LL.value, Format.BC.value)) and not call.has_call_flags(options):
        from assay.cli.running.llvm_run import run_llvm

        interpreter = partial(Interpreter, fuel=options.fuel, watcher=Tracer(note) if options.trace else None)
        return run_llvm(
            read_source(options.file), options, lambda module: nullcontext(interpreter(module)), checks=True
        )
    if options.function is not None:
        return call.interpret_call(load_module(options.file), options, options.fuel, options.trace)
    call.refuse_call_flags(options)
    report = VerdictReport(options.json)
    report.check_file(options.file, [SpecEngine(options.fuel, Tracer(note) if options.trace else None)])
    return report.finish()


def main(argv: Sequence[str] | None = None) -> int:
    return guarded(_run, build_parser().parse(sys.argv[1:] if argv is None else argv))
