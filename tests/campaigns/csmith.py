"""Csmith's programs, built for WASI at -O0 to -O2 in turn, must print what they do under wasmtime.

    python -m tests.campaigns.csmith [--count 200] [--seed 1] [--engine ref --engine jit] [--keep FOLDER]

A program is left out only if wasmtime does not finish it in a second of CPU time, and then the next
seed takes its place. One that falls back to the reference compiler is counted apart from the JIT's
work, and fails the campaign if all its functions are small.
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import wasmtime

from assay.bridges.loading import load_module
from assay.cli.common import note, positive
from tests.support import command

LEVELS = ("-O0", "-O1", "-O2")
PEER_SECONDS = 1
OUR_SECONDS = 300
SMALL_FUNCTION = 8000  # IR instructions


def build(seed, level, folder):
    source, binary = folder / f"csmith-{seed}.c", folder / f"csmith-{seed}.wasm"
    subprocess.run(["csmith", "--seed", str(seed), "--output", source], check=True, cwd=folder)
    headers = Path(shutil.which("csmith")).resolve().parent.parent / "include" / "csmith"
    flags = ["--target=wasm32-wasi", level, "-w", f"-I{headers}", "-Wl,--strip-debug,-z,stack-size=1048576"]
    subprocess.run(["clang", *flags, source, "-o", binary], check=True)
    return binary


def under_wasmtime(binary):
    """The exit status, as Assay would give it, and the output. None if it takes too long."""
    config, system, output = wasmtime.Config(), wasmtime.WasiConfig(), binary.with_suffix(".out")
    config.epoch_interruption = True
    system.argv, system.stdout_file = [binary.name], str(output)
    engine = wasmtime.Engine(config)
    store, linker = wasmtime.Store(engine), wasmtime.Linker(engine)
    store.set_wasi(system)
    store.set_epoch_deadline(1)
    linker.define_wasi()
    start = linker.instantiate(store, wasmtime.Module.from_file(engine, binary)).exports(store)["_start"]
    finished, deadline = threading.Event(), time.process_time() + PEER_SECONDS

    def watch():
        while not finished.wait(0.02):
            if time.process_time() > deadline:
                engine.increment_epoch()

    threading.Thread(target=watch).start()
    status = 0
    try:
        start(store)
    except wasmtime.ExitTrap as ended:
        status = ended.code
    except wasmtime.Trap as trap:
        if trap.trap_code is wasmtime.TrapCode.INTERRUPT:
            return None
        status = 5
    finally:
        finished.set()
    return status, output.read_text()


def largest_function(binary):
    return max(len(function.instructions()) for function in load_module(binary).functions.values())


def judge(binary, engine, expected):
    """What became of it, and why that is a failure, if it is one."""
    try:
        done = command("assay", "run", binary, "--engine", engine, timeout=OUR_SECONDS)
    except subprocess.TimeoutExpired:
        return "differed", f"no end after {OUR_SECONDS} seconds"
    if (done.returncode, done.stdout) != expected:
        return "differed", f"{(done.returncode, done.stdout)}, not {expected}: {done.stderr[-400:]}"
    if "reference compiler" not in done.stderr:
        return "agreed", None
    size = largest_function(binary)
    return (
        "fell back",
        f"fell back, with no function above {size} instructions" if size < SMALL_FUNCTION else None,
    )


def campaign(count, first_seed, engines, keep=None):
    """The counts by engine, the number of programs left out, and the failures."""
    counts, compared, left_out, failures = {engine: Counter() for engine in engines}, 0, 0, []
    for seed in itertools.count(first_seed):
        if compared == count:
            break
        level = LEVELS[seed % len(LEVELS)]
        with tempfile.TemporaryDirectory(prefix="assay-csmith-") as folder:
            binary = build(seed, level, Path(folder))
            expected = under_wasmtime(binary)
            if expected is None:
                left_out += 1
                continue
            compared += 1
            for engine in engines:
                fate, failure = judge(binary, engine, expected)
                counts[engine][fate] += 1
                if failure:
                    failures.append(f"seed {seed} at {level} on {engine}: {failure}")
                    note(failures[-1])
                    if keep:
                        shutil.copytree(folder, keep, dirs_exist_ok=True)
    return counts, left_out, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=positive, default=200, help="programs to compare")
    parser.add_argument("--seed", type=positive, default=1, help="the first of Csmith's seeds")
    parser.add_argument("--engine", action="append", help="repeatable; by default ref and jit")
    parser.add_argument("--keep", metavar="FOLDER", help="where to keep the programs that fail")
    options = parser.parse_args()
    if not (shutil.which("csmith") and shutil.which("clang")):
        note(
            "error: needs apt-get install csmith libcsmith-dev clang lld wasi-libc libclang-rt-14-dev-wasm32"
        )
        return 3
    counts, left_out, failures = campaign(
        options.count, options.seed, options.engine or ["ref", "jit"], options.keep
    )
    print(f"{options.count} programs compared; {left_out} more left out, as too slow under wasmtime")
    for engine, fates in counts.items():
        print(
            f"{engine}: " + ", ".join(f"{fates[fate]} {fate}" for fate in ("agreed", "differed", "fell back"))
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
