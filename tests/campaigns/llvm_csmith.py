"""Csmith's programs, as LLVM IR from clang at -O0 and -O2, must print what they do natively.

    python -m tests.campaigns.llvm_csmith [--count 200] [--seed 1] [--seconds N] [-- CSMITH FLAGS]

A program is left out only if its native build does not finish in a second, and then the next seed takes
its place. Each file runs on the interpreter, with all checks, and on the JIT.
"""

import argparse
import io
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from assay.bridges.llvm.read.load import read_module
from assay.bridges.llvm.translate.program import translate_program
from assay.fastimpl.config import Config
from assay.fastimpl.tiers import thresholds
from assay.runtime.compiled import best_machine
from assay.runtime.engines import load_program
from assay.runtime.libc import Libc
from assay.runtime.undef_uses import first_undef_use
from assay.spec.collector import collector_paused
from assay.spec.errors import AssayError
from assay.spec.run.assertions import Run


def printed(module, engine):
    """The output of `main`, and how it ended."""
    program, output = translate_program(module, "main", [b"a.out"], checks=engine == "spec"), io.BytesIO()
    config = Config(tiers=thresholds.MODES["tiered"])
    instance = load_program(engine, program.module, config, best_machine(), None, None)
    count = len(program.module.functions["main"].signature.params)
    instance, run = (
        instance.instantiate(Libc({"stdout": output})),
        Run("main", (1, program.arguments)[:count]),
    )
    outcome = instance.call(run.function, run.args)
    if engine == "spec" and instance.observed_choice:
        translate = partial(translate_program, module, "main", [b"a.out"])
        if use := first_undef_use(lambda bits: translate(undef_bits=bits).module, run, ["stdout"]):
            return None, f"{use.reason} at {use.explanation.outcome.location}"
    return output.getvalue(), f"{outcome.ending} at {outcome.location}"


def native_output(seed, folder, flags):
    """None if it takes too long."""
    subprocess.run(["csmith", "--seed", str(seed), *flags, "--output", "test.c"], check=True, cwd=folder)
    headers = Path(shutil.which("csmith")).resolve().parent.parent / "include" / "csmith"
    clang = ["clang", "-w", f"-I{headers}", "test.c"]
    for level in ("-O0", "-O2"):
        subprocess.run([*clang, level, "-S", "-emit-llvm", "-o", f"test{level}.ll"], check=True, cwd=folder)
    subprocess.run(["clang", "-w", "test-O0.ll", "-o", "native"], check=True, cwd=folder)
    try:
        return subprocess.run([folder / "native"], capture_output=True, timeout=1, check=True).stdout
    except subprocess.TimeoutExpired:
        return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no program after this")
    parser.add_argument("flags", nargs="*")
    options = parser.parse_args()
    counts, end = Counter(), time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory() as name:
        for seed in itertools.count(options.seed):
            if counts["programs"] == options.count or time.monotonic() > end:
                break
            if (expected := native_output(seed, Path(name), options.flags)) is None:
                continue
            counts["programs"] += 1
            for level in ("-O0", "-O2"):
                for engine in ("spec", "jit"):
                    try:
                        with collector_paused():
                            module = read_module(Path(name, f"test{level}.ll").read_bytes(), "test.ll")
                            output, ending = printed(module, engine)
                    except AssayError as error:
                        output, ending = None, str(error)
                    counts["right" if output == expected else "failed"] += 1
                    if output != expected:
                        print(f"seed {seed} {level} {engine}: {output}, {ending}", flush=True)
    print(dict(counts), f"next seed: {seed}")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
