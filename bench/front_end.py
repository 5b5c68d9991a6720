"""The WebAssembly front end: how its time grows with a function's size, and how soon a C program starts."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from assay.bridges.wasm.load import translate_binary
from assay.bridges.wasm.text import to_binary
from tests.support import ROOT, command
from tests.wasm.modules import from_c

SMALL, LARGE, REPEATS = 1000, 10_000, 5


def _step(index: int) -> str:
    return f"local.get 0 i32.load local.tee {index + 1} local.get {index + 1} i32.mul local.set 0 "


SHAPES: dict[str, Callable[[int], str]] = {  # each step has a local of its own, as unoptimised C does
    "straight line": lambda count: "".join(map(_step, range(count))),
    "branches in a row": lambda count: "".join(f"local.get 0 if {_step(i)} end " for i in range(count)),
    "nested loops": lambda count: (
        "".join(f"loop {_step(i)}" for i in range(count)) + "local.get 0 br_if 0 end " * count
    ),
    "one wide switch": lambda count: (
        "block " * count
        + f"local.get 0 br_table {' '.join(map(str, range(count)))} "
        + "".join(f"end {_step(i)}" for i in range(count))
    ),
}


def _seconds(shape: Callable[[int], str], count: int) -> float:
    data = to_binary(
        f"(memory 1) (func (param i32) (result i32) (local{' i32' * count}) {shape(count)} local.get 0)"
    )
    started = time.process_time()
    translate_binary(data, "shape.wasm")
    return time.process_time() - started


def _start_seconds(program: Path) -> float:
    before = os.times()
    done = command("assay", "run", program, "--", 3, 1, 2)
    after = os.times()
    assert done.stdout == "1 2 3 mean 2.000\n", done.stderr
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    print(f"CPU time to decode, validate and translate {LARGE} steps, over that for {SMALL}:")
    for name, shape in SHAPES.items():
        print(
            f"  {name}: {median(_seconds(shape, LARGE) / _seconds(shape, SMALL) for _ in range(REPEATS)):.1f}"
        )
    with tempfile.TemporaryDirectory(prefix="assay-") as folder:
        program = from_c(ROOT / "tests" / "wasm" / "sorting.c", Path(folder) / "sorting.wasm")
        seconds = median(_start_seconds(program) for _ in range(REPEATS))
    print(f"`assay run` of a C program with printf, malloc and qsort: {seconds:.2f} s of CPU time")


if __name__ == "__main__":
    main()
