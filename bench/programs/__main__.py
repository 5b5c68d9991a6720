"""Measure the JIT against its peers on whole programs, and check every result."""

import argparse
import json
import sys
from pathlib import Path

from assay.cli.common import Exit, guarded, note, positive, progress, usage_error
from assay.runtime.native.loader import runs_natively
from assay.spec.diagnostics import closest
from assay.spec.errors import ToolError
from assay.spec.files import write_atomically
from bench.programs import report, tracing
from bench.programs.catalogue import Benchmark, benchmarks, indirect_benchmarks
from bench.programs.contestants import CONTESTANTS, SUBJECT, rule_firings
from bench.programs.measure import WrongResult, measure
from bench.programs.tracing import TRACE


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.programs", description=__doc__)
    add = parser.add_argument
    add("names", metavar="PROGRAM", nargs="*", help="a name, or the path of a C file; by default, all")
    add("--tuning", action="store_true", help="leave out the held-out programs")
    add("--engine", action="append", choices=[*CONTESTANTS, TRACE], help="repeatable; by default, all")
    add("--rounds", type=positive, default=15, help="timed runs on each engine (default: %(default)s)")
    add("--compilations", type=positive, default=3, help="timed compilations (default: %(default)s)")
    add("--json", dest="json_file", metavar="FILE", help="write every sample, and the rules that fired")
    add("--chart", metavar="FILE", help="write an SVG chart")
    return parser


def _chosen(options: argparse.Namespace) -> list[Benchmark]:
    known = {each.name: each for each in (*benchmarks(), *indirect_benchmarks())}
    known |= {name: Benchmark(Path(name).resolve()) for name in options.names if Path(name).is_file()}
    for name in options.names:
        if name not in known:
            raise usage_error(
                f"no program is named {name}; there are {', '.join(known)}", closest(name, known)
            )
    return [
        known[name]
        for name in dict.fromkeys(options.names or known)
        if not (options.tuning and known[name].held_out)
    ]


def _run(options: argparse.Namespace) -> int:
    if not runs_natively():
        raise ToolError("the benchmark needs an x86-64 Linux host")
    asked, named, indirect = options.engine or [*CONTESTANTS, TRACE], _chosen(options), indirect_benchmarks()
    engines = [name for name in dict.fromkeys(asked) if name != TRACE]
    chosen = [
        each
        for each in named
        if each not in indirect and any(CONTESTANTS[name].runs(each) for name in engines)
    ]
    to_trace = named if TRACE in asked else []
    if not chosen and not to_trace:
        raise ToolError("none of these programs runs on these engines")
    measurements, traced = [], {}
    with progress("measuring", len(named)) as advance:
        for benchmark in named:
            try:
                if benchmark in chosen:
                    measurements.append(measure(benchmark, engines, options.rounds, options.compilations))
                if to_trace:
                    traced[benchmark] = tracing.measure_tracing(benchmark, options.rounds)
            except WrongResult as error:
                note(f"wrong result: {error}")
            advance()
    if measurements:
        report.print_table(measurements)
    if traced:
        general = [row for each, row in traced.items() if each not in indirect]
        tracing.print_tracing(
            {"general": general, "indirect": [traced[each] for each in indirect if each in traced]}
        )
    if len(measurements) < len(chosen) or len(traced) < len(to_trace):
        return Exit.FAILED
    if options.json_file:
        data = report.as_json(measurements)
        data["tracing"] = tracing.as_json(list(traced.values()))
        for benchmark in chosen if SUBJECT in engines else ():
            data["programs"][benchmark.name]["rules"] = rule_firings(benchmark)
        write_atomically(options.json_file, json.dumps(data, indent=2) + "\n")
    if options.chart and measurements:
        write_atomically(options.chart, report.chart(measurements))
    return Exit.OK


if __name__ == "__main__":
    sys.exit(guarded(_run, _parser().parse_args()))
