"""Csmith's programs, as LLVM IR from clang at -O0 and -O2, must print what they do natively.

    python -m tests.campaigns.llvm_csmith [--count 200] [--seed 1] [--seconds N] [-- CSMITH FLAGS]

Each file runs on the JIT, and on the interpreter with all checks. A program is left out only if its native
build takes over a second, or the interpreter over `FUEL` steps, and then the next seed takes its place.

Csmith takes the addresses of packed fields. Where the interpreter reports that as undefined behaviour,
gcc's sanitizer must agree, and the interpreter must print the checksum without its checks.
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

from assay.bridges.llvm.explain import reason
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
from assay.spec.interpreter.explain import Explanation
from assay.spec.run.assertions import Run
from assay.spec.run.outcome import Ending

FUEL = 5_000_000


def printed(module, engine, checks):
    """The output of `main`, and how it ended."""
    program, output = translate_program(module, "main", [b"a.out"], checks=checks), io.BytesIO()
    config = Config(tiers=thresholds.MODES["tiered"])
    instance = load_program(
        engine, program.module, config, best_machine(), FUEL if engine == "spec" else None, None
    )
    count = len(program.module.functions["main"].signature.params)
    instance, run = (
        instance.instantiate(Libc({"stdout": output})),
        Run("main", (1, program.arguments)[:count]),
    )
    outcome = instance.call(run.function, run.args)
    if checks and outcome.ending is Ending.VALUES and instance.observed_choice:
        translate = partial(translate_program, module, "main", [b"a.out"])
        if use := first_undef_use(lambda bits: translate(undef_bits=bits).module, run, ["stdout"]):
            return None, f"{use.reason} at {use.explanation.outcome.location}"
    why = reason(Explanation(instance, outcome)) if checks else outcome.reason
    return output.getvalue(), f"{outcome.ending} at {outcome.location}: {why}"


def build(folder, compiler, *words):
    headers = Path(shutil.which("csmith")).resolve().parent.parent / "include" / "csmith"
    subprocess.run([compiler, "-w", f"-I{headers}", *words], check=True, cwd=folder)


def is_misaligned(folder):
    """gcc aligns large objects as a run does. With clang, a packed field may be aligned by chance."""
    build(
        folder,
        "gcc",
        "test.c",
        "-fsanitize=alignment",
        "-fsanitize-undefined-trap-on-error",
        "-o",
        "sanitized",
    )
    return subprocess.run([folder / "sanitized"], capture_output=True, check=False).returncode < 0


def grades(seed, folder, expected):
    """One for each run."""
    for level in ("-O0", "-O2"):
        try:
            with collector_paused():
                module = read_module((folder / f"test{level}.ll").read_bytes(), "test.ll")
                runs = {"jit": printed(module, "jit", False), "spec": printed(module, "spec", True)}
                if "is not aligned" in runs["spec"][1] and is_misaligned(folder):
                    runs["misaligned spec"] = printed(module, "spec", False)
                    del runs["spec"]
        except AssayError as error:
            runs = {"reader": (None, str(error))}
        for engine, (output, ending) in runs.items():
            if ending.startswith(Ending.NO_FUEL):
                yield "too long"
                return
            if output != expected:
                print(f"seed {seed} {level} {engine}: {output}, {ending}", flush=True)
            yield f"right on {engine}" if output == expected else "failed"


def native_output(seed, folder, flags):
    """None if it takes too long."""
    subprocess.run(["csmith", "--seed", str(seed), *flags, "--output", "test.c"], check=True, cwd=folder)
    for level in ("-O0", "-O2"):
        build(folder, "clang", "test.c", level, "-S", "-emit-llvm", "-o", f"test{level}.ll")
    build(folder, "clang", "test-O0.ll", "-o", "native")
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
            found = list(grades(seed, Path(name), expected))
            counts.update(
                ["too long"] if "too long" in found and "failed" not in found else [*found, "programs"]
            )
    print(dict(counts), f"next seed: {seed}")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
