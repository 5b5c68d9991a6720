"""The tracing tier beside the JIT: its steady state, and what it costs to get there."""

import time
from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from assay.fastimpl.config import Config, Stats
from assay.runtime.compiled import options_for
from bench.programs.catalogue import Benchmark
from bench.programs.contestants import SUBJECT, compiled_entry
from bench.programs.measure import Ratio, WrongResult, take_turns

TRACE = "trace"
_QUIET_RUNS, _MOST_RUNS = 3, 40  # warming up ends after so many runs in a row without a recording


class Traced(NamedTuple):
    """All times are CPU seconds. `recording` covers the timed runs too."""

    name: str
    jit: float
    ratio: Ratio  # the tier's time over the JIT's, in steady state
    first_run: float
    recording: float
    warm_up_runs: int
    traces: int
    compiling: float
    jit_compiling: float


def measure_tracing(benchmark: Benchmark, rounds: int) -> Traced:
    module, (argument, expected), stats = benchmark.module, benchmark.call, Stats()
    entries, compiling = {}, {}
    for name in (SUBJECT, TRACE):
        config = Config(options_for("native"), stats=stats if name == TRACE else Stats())
        started = time.process_time()
        entries[name] = compiled_entry(name, module, config)
        compiling[name] = time.process_time() - started
    report, times, quiet = stats.tracing, [], 0
    while quiet < _QUIET_RUNS and len(times) < _MOST_RUNS:
        before, started = report.seconds, time.thread_time()
        if (result := entries[TRACE](argument)) != expected:
            raise WrongResult(f"{benchmark.name} on {TRACE} gave {result}, not {expected}")
        times.append(time.thread_time() - started)
        quiet = quiet + 1 if report.seconds == before else 0
    samples = take_turns(benchmark.name, entries, argument, expected, rounds)
    return Traced(
        benchmark.name,
        median(samples[SUBJECT]),
        Ratio.of([ours / theirs for ours, theirs in zip(samples[TRACE], samples[SUBJECT], strict=True)]),
        times[0],
        report.seconds,
        len(times) - quiet,
        report.root_traces + report.side_traces,
        compiling[TRACE],
        compiling[SUBJECT],
    )


def print_tracing(groups: dict[str, Sequence[Traced]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("program")
    headers = ("jit ms", "trace ÷ jit", "first run ms", "recording ms", "runs to settle", "traces")
    for header in (*headers, "compile ms", "jit compile ms"):
        table.add_column(header, justify="right")
    for title, group in groups.items():
        for each in group:
            table.add_row(
                each.name,
                f"{1000 * each.jit:.1f}",
                f"{each.ratio.median:.2f} [dim]{each.ratio.low:.2f}-{each.ratio.high:.2f}[/]",
                *(f"{1000 * seconds:.0f}" for seconds in (each.first_run, each.recording)),
                *map(str, (each.warm_up_runs, each.traces)),
                *(f"{1000 * seconds:.0f}" for seconds in (each.compiling, each.jit_compiling)),
            )
        if group:
            mean = geometric_mean(each.ratio.median for each in group)
            table.add_row(f"mean, {title}", "", f"{mean:.2f}", style="bold", end_section=True)
    console = Console(width=160, highlight=False)
    console.print(table)
    console.print("trace ÷ jit: the tracing tier's time over the JIT's once it has settled; lower is better.")


def as_json(traced: Sequence[Traced]) -> dict[str, dict[str, object]]:
    return {each.name: each._asdict() | {"ratio": each.ratio._asdict()} for each in traced}
