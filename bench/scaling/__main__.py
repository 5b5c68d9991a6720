"""`python -m bench.scaling`: does each stage stay near linear? Exits 1 if a ratio is above the limit.

Time is the process's CPU time, the least of several rounds that alternate the two sizes, after a
warm-up. Memory is the peak that Python allocates during the stage. Each ratio is scaled to exactly ten
times the instructions.
"""

import argparse
import gc
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

from rich.console import Console
from rich.table import Table

from assay.fastimpl import compiler as jit
from assay.refimpl import compiler as ref
from assay.spec.abi.image import Options
from assay.spec.ir.module import Module
from assay.spec.text.parser import parse_module
from assay.spec.verify.module import verify
from bench.scaling.shapes import SHAPES, text_of

SIZES = (1_000, 10_000)
LIMIT = 13.0
STAGES: dict[str, Callable[[str, Module], object]] = {
    "parse": lambda text, _: parse_module(text, "scaling.air"),
    "verify": lambda _, module: verify(module),
    "ref": lambda _, module: ref.compile_module(module, Options()),
    "jit": lambda _, module: jit.compile_module(module),
}


def _seconds(work: Callable[[], object], times: int) -> float:
    gc.collect()
    started = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - started) / times


def _peak_bytes(work: Callable[[], object]) -> int:
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--shape", action="append", choices=SHAPES, help="only this one; repeatable")
    parser.add_argument("--stage", action="append", choices=STAGES, help="only this one; repeatable")
    parser.add_argument("--rounds", type=int, default=9, help="default: %(default)s")
    options = parser.parse_args()
    table = Table("shape", "stage", box=None)
    for title in ("µs per instruction, small", "large", "time ratio", "memory ratio"):
        table.add_column(title, justify="right")
    worst = 0.0
    for shape in options.shape or SHAPES:
        texts = [text_of(shape, size) for size in SIZES]
        modules = [parse_module(text, shape) for text in texts]
        few, many = (module.instruction_count() for module in modules)
        for stage in options.stage or STAGES:
            small, large = (partial(STAGES[stage], *each) for each in zip(texts, modules, strict=True))
            small(), large()
            rounds = [(_seconds(small, 3), _seconds(large, 1)) for _ in range(max(options.rounds, 1))]
            short, long = map(min, zip(*rounds, strict=True))
            ratios = [
                each * 10 * few / many for each in (long / short, _peak_bytes(large) / _peak_bytes(small))
            ]
            worst = max(worst, *ratios)
            cells = (f"{each:.1f}" for each in (1e6 * short / few, 1e6 * long / many, *ratios))
            table.add_row(shape, stage, *cells, style="red" if max(ratios) > LIMIT else None)
    console = Console(width=110)
    console.print(table, f"The worst ratio is {worst:.1f}; the limit is {LIMIT:.0f}.", highlight=False)
    return int(worst > LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
