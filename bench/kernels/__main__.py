"""Time the JIT's code against the same algorithms under gcc, and time the JIT itself.

The IR keeps every bounds check that the JIT cannot remove, and the C has none. Exits 1 if the two
disagree or a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from rich import box
from rich.console import Console
from rich.table import Table

from assay.cli.common import Exit, guarded, note, positive
from assay.fastimpl.compiler import compile_module, optimise
from assay.fastimpl.config import Config
from assay.fastimpl.native.loader import runs_natively
from assay.oracle.engines.compiled import options_for
from assay.spec.errors import ToolError
from assay.spec.ir.module import Module
from assay.spec.text.parser import parse_module
from bench.programs.contestants import compiled_entry, native_entry
from bench.programs.measure import Ratio, WrongResult, summarise, take_turns

REPETITIONS = {"sieve": 30, "matrix": 200, "hash": 400, "sort": 150}  # for about 20 ms
GCC = ("gcc", "-O2", "-fno-tree-vectorize", "-shared", "-fPIC", "-fvisibility=protected")
MOST_RATIO, MOST_MICROSECONDS = 2.0, 60.0
_COMPILATIONS = 9


def _run_ratios(source: Path, module: Module, scratch: Path, rounds: int) -> list[float]:
    library = scratch / f"{source.stem}.so"
    built = subprocess.run([*GCC, source.with_suffix(".c"), "-o", library], capture_output=True, text=True)
    if built.returncode:
        raise ToolError(f"gcc failed:\n{built.stderr}")
    entries = {"jit": compiled_entry("jit", module), "gcc": native_entry(library)}
    argument = REPETITIONS[source.stem]
    times = take_turns(source.stem, entries, argument, entries["gcc"](argument), rounds)
    return [ours / theirs for ours, theirs in zip(times["jit"], times["gcc"], strict=True)]


def _compile_seconds(module: Module) -> float:
    config, times = Config(options_for("native")), []
    for _ in range(_COMPILATIONS):
        started = time.process_time()
        compile_module(module, config)
        times.append(time.process_time() - started)
    return median(times)


def _row(name: str, ratio: Ratio, size: int, grown: int, seconds: float) -> tuple[str, ...]:
    spread = f"{ratio.median:.2f} [dim]{ratio.low:.2f}-{ratio.high:.2f}[/]"
    return name, spread, str(size), f"{1e6 * seconds / size:.0f}", str(grown), f"{1e6 * seconds / grown:.0f}"


def _run(options: argparse.Namespace) -> int:
    if not runs_natively() or not shutil.which(GCC[0]):
        raise ToolError("the benchmark needs an x86-64 Linux host with gcc")
    headers = "kernel", "JIT ÷ gcc", "IR size", "compile, µs each", "once optimised", "µs each"
    table = Table(*headers, box=box.SIMPLE_HEAD)
    ratios, size, grown, seconds = [], 0, 0, 0.0
    with TemporaryDirectory() as scratch:
        for name in REPETITIONS:
            source = Path(__file__).with_name(f"{name}.air")
            module = parse_module(source.read_text(), source.name)
            try:
                ratios.append(_run_ratios(source, module, Path(scratch), options.rounds))
            except WrongResult as error:
                note(f"wrong result: {error}")
                return Exit.FAILED
            own_size, own_seconds = module.instruction_count(), _compile_seconds(module)
            own_grown = optimise(module).instruction_count()
            size, grown, seconds = size + own_size, grown + own_grown, seconds + own_seconds
            table.add_row(*_row(name, Ratio.of(ratios[-1]), own_size, own_grown, own_seconds))
    mean = summarise(ratios)
    assert mean is not None
    table.add_row(*_row("all", mean, size, grown, seconds), style="bold")
    console = Console(highlight=False)
    console.print(table)
    console.print(
        f"Targets: a mean of at most {MOST_RATIO:.0f}, and under {MOST_MICROSECONDS:.0f} µs as written."
    )
    return Exit.OK if mean.median <= MOST_RATIO and 1e6 * seconds / size < MOST_MICROSECONDS else Exit.FAILED


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.kernels", description=__doc__)
    parser.add_argument(
        "--rounds", type=positive, default=15, help="timed runs of each (default: %(default)s)"
    )
    sys.exit(guarded(_run, parser.parse_args()))
