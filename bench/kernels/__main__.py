"""Time the JIT's code against the same algorithms under gcc, and time the JIT itself.

The IR keeps every bounds check that the JIT cannot remove, and the C has none. Exits 1 if the two
disagree or a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from assay.cli.common import Exit, guarded, note, positive
from assay.fastimpl.compiler import compile_module, optimise
from assay.fastimpl.config import Config
from assay.runtime.compiled import options_for
from assay.runtime.native.loader import runs_natively
from assay.spec.errors import ToolError
from assay.spec.ir.module import Module
from assay.spec.text.parser import parse_module
from bench.programs.contestants import compiled_entry, native_entry
from bench.programs.measure import Ratio, WrongResult, summarise, take_turns

REPETITIONS = {"sieve": 30, "matrix": 200, "hash": 400, "sort": 150}  # for about 20 ms
GCC = ("gcc", "-O2", "-fno-tree-vectorize", "-shared", "-fPIC", "-fvisibility=protected")
MOST_RATIO, MOST_MICROSECONDS = 2.0, 60.0
PIPELINES = {"every pass": None, "no graph pass": ()}  # the second still folds and shares at emit
_COMPILATIONS = 9


class _Sample(NamedTuple):
    ratios: list[float]  # one for each round
    size: int
    grown: int
    seconds: float  # to compile


def _compile_seconds(module: Module, config: Config) -> float:
    times = []
    for _ in range(_COMPILATIONS):
        started = time.process_time()
        compile_module(module, config)
        times.append(time.process_time() - started)
    return median(times)


def _measure(name: str, configs: dict[str, Config], scratch: Path, rounds: int) -> dict[str, _Sample]:
    source, library = Path(__file__).with_name(f"{name}.air"), scratch / f"{name}.so"
    module = parse_module(source.read_text(), source.name)
    built = subprocess.run([*GCC, source.with_suffix(".c"), "-o", library], capture_output=True, text=True)
    if built.returncode:
        raise ToolError(f"gcc failed:\n{built.stderr}")
    entries = {label: compiled_entry("jit", module, config) for label, config in configs.items()}
    entries["gcc"] = native_entry(library)
    times = take_turns(name, entries, REPETITIONS[name], entries["gcc"](REPETITIONS[name]), rounds)
    return {
        label: _Sample(
            [ours / theirs for ours, theirs in zip(times[label], times["gcc"], strict=True)],
            module.instruction_count(),
            optimise(module, config).instruction_count(),
            _compile_seconds(module, config),
        )
        for label, config in configs.items()
    }


def _totals(samples: Sequence[_Sample]) -> tuple[Ratio, int, int, float]:
    """The mean ratio, both sizes, and the µs that an instruction as written takes to compile."""
    mean = summarise([each.ratios for each in samples])
    assert mean is not None
    size = sum(each.size for each in samples)
    return mean, size, sum(each.grown for each in samples), 1e6 * sum(each.seconds for each in samples) / size


def _cells(samples: Sequence[_Sample]) -> tuple[str, ...]:
    ratio, size, grown, each = _totals(samples)
    return (
        f"{ratio.median:.2f} [dim]{ratio.low:.2f}-{ratio.high:.2f}[/]",
        str(size),
        str(grown),
        f"{each:.0f}",
    )


def _run(options: argparse.Namespace) -> int:
    if not runs_natively() or not shutil.which(GCC[0]):
        raise ToolError("the benchmark needs an x86-64 Linux host with gcc")
    configs = {label: Config(options_for("native"), passes=passes) for label, passes in PIPELINES.items()}
    with TemporaryDirectory() as scratch:
        try:
            rows = {name: _measure(name, configs, Path(scratch), options.rounds) for name in REPETITIONS}
        except WrongResult as error:
            note(f"wrong result: {error}")
            return Exit.FAILED
    console, missed = Console(highlight=False), False
    for label in configs:
        headers = label, "JIT ÷ gcc", "IR size", "once optimised", "compile, µs each as written"
        table, samples = Table(*headers, box=box.SIMPLE_HEAD), [row[label] for row in rows.values()]
        for name, sample in zip(rows, samples, strict=True):
            table.add_row(name, *_cells([sample]))
        table.add_row("all", *_cells(samples), style="bold")
        console.print(table)
        mean, _, _, microseconds = _totals(samples)
        missed |= mean.median > MOST_RATIO or microseconds >= MOST_MICROSECONDS
    console.print(f"Targets: a mean of at most {MOST_RATIO:.0f}, and under {MOST_MICROSECONDS:.0f} µs.")
    return Exit.FAILED if missed else Exit.OK


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.kernels", description=__doc__)
    parser.add_argument(
        "--rounds", type=positive, default=15, help="timed runs of each (default: %(default)s)"
    )
    sys.exit(guarded(_run, parser.parse_args()))
