"""Whole WASI programs from the command line, start included, beside wasmtime. Linux only.

    python -m bench.startup PROGRAMS.json [--assay PATH] [--rounds N] [--skip-long]

The file lists programs as {"name", "wasm", "first", "long"}: the arguments for a trivial first answer, and
for a workload of some seconds. That is run with an empty cache and then warm, beside a module that wasmtime
has compiled beforehand. Runs take turns, times are CPU time, and each ratio is the median over the rounds.
Exits 1 if an output differs from wasmtime's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

# On one thread. It keeps the compiled module only if asked to.
_WASMTIME = """
import os, sys, wasmtime
config, wasi = wasmtime.Config(), wasmtime.WasiConfig()
config.parallel_compilation = False
_, kept, *words = sys.argv
wasi.argv = words
wasi.inherit_stdout()
store = wasmtime.Store(wasmtime.Engine(config))
store.set_wasi(wasi)
linker = wasmtime.Linker(store.engine)
linker.define_wasi()
if os.path.exists(kept):
    module = wasmtime.Module.deserialize_file(store.engine, kept)
else:
    module = wasmtime.Module.from_file(store.engine, words[0])
    if kept:
        with open(kept, "wb") as file:
            file.write(module.serialize())
instance = linker.instantiate(store, module)
try:
    instance.exports(store)["_start"](store)
except wasmtime.ExitTrap as ended:
    sys.exit(ended.code)
"""
WARM = "once warm"


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def _run(words: Sequence[str], cache: str) -> Run:
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(words, stdout=output, env={**os.environ, "XDG_CACHE_HOME": cache})
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            sys.exit(f"{words[0]} failed")
        output.seek(0)
        return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def _compare(name: str, assay: str, wasm: str, args: Sequence[str], rounds: int, runs: Sequence[str]) -> None:
    """The runs of one round share a cache, which starts empty."""
    pairs: dict[str, list[tuple[Run, Run]]] = {each: [] for each in runs}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            kept = os.path.join(cache, "wasmtime") if WARM in runs else ""
            wasmtime = [sys.executable, "-c", _WASMTIME, kept, wasm, *args]
            peer = _run(wasmtime, cache)
            for each in runs:
                peer = _run(wasmtime, cache) if each == WARM else peer
                pairs[each].append((_run([assay, "run", wasm, "--", *args], cache), peer))
    for each, found in pairs.items():
        if any(ours.output != peer.output for ours, peer in found):
            sys.exit(f"{name}, {each}: the output differs from wasmtime's")
        ours, peer = (median(run.seconds for run in side) for side in zip(*found, strict=True))
        ratio, peak = median(a.seconds / b.seconds for a, b in found), max(a.megabytes for a, _ in found)
        print(
            f"{name}, {each}: {ratio:.2f} times wasmtime ({ours:.2f} s, {peer:.2f} s), {peak:.0f} MB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__.splitlines()[0])
    parser.add_argument("programs", type=Path)
    parser.add_argument(
        "--assay", default=str(Path(sys.executable).with_name("assay")), help="the command to time"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip-long", action="store_true")
    options = parser.parse_args()
    for each in json.loads(options.programs.read_text()):
        common = each["name"], options.assay, str(options.programs.parent / each["wasm"])
        _compare(*common, each["first"], options.rounds, ("first answer", "second run"))
        if not options.skip_long:
            _compare(*common, each["long"], 1, ("long workload", WARM))


if __name__ == "__main__":
    main()
