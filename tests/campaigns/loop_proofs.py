"""Prove functions that loop, and count the verdicts and the causes of those that are not `proved`.

    python -m tests.campaigns.loop_proofs CLAIM [--real] [--count N] [--first N] [--timeout SECONDS]

A CLAIM is `equiv`, against the optimised IR, or the code to certify: `jit`, `ref`, `interruptible` or
`tiered`. The functions are generated ones of up to 60 instructions, or with `--real` those of the benchmark's
C programs. None may be refuted. Of the generated ones, 90% must be proved and 80% certified; of the real
ones, half. Those are not unrolled, which would only use up their time.
"""

import argparse
import re
import sys
import time
from collections import Counter
from functools import cache
from itertools import count, islice

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import TieredCode
from assay.fastimpl.tiers.thresholds import NORMAL
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.certify.image import Certifier
from assay.proofs.equiv.compare import compare
from assay.proofs.loops.control_flow import headers
from assay.proofs.report import DEFAULT_UNROLL, Verdict
from assay.runtime.compiled import compile_image
from assay.spec.abi.image import Options

MOST_INSTRUCTIONS = 60
CONFIGS = {"interruptible": Config(Options(interruptible=True))}
TARGETS = {
    "equiv": optimise,
    "jit": lambda module: compile_image("jit", module),
    "ref": lambda module: compile_image("ref", module),
    "interruptible": lambda module: compile_image("jit", module, CONFIGS["interruptible"]),
    "tiered": lambda module: TieredCode(module, Config(), NORMAL).whole_image(),
}


def _with_loops(module):
    return [each for each in module.functions.values() if not each.external and headers(each)]


def generated_functions():
    """Each with the name of its program, and its module."""
    for number in count():
        module = generate(0, number, Settings(30)).module
        small = (each for each in _with_loops(module) if each.size <= MOST_INSTRUCTIONS)
        yield from ((f"program {number}", module, each.name) for each in small)


def real_functions():
    """A function of the C library counts once, though several programs have it."""
    from bench.programs.catalogue import benchmarks

    seen = set()
    for program in (each for each in benchmarks() if each.is_c):
        for each in (x for x in _with_loops(program.module) if (x.name, x.size) not in seen):
            seen.add((each.name, each.size))
            yield program.name, program.module, each.name


def main(*words):
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("claim", choices=TARGETS)
    parser.add_argument("--real", action="store_true")
    for flag, default in {"count": 100, "first": 0, "timeout": 30}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    options, verdicts, causes = parser.parse_args(words), Counter(), Counter()
    functions, target = (
        real_functions() if options.real else generated_functions(),
        cache(TARGETS[options.claim]),
    )
    certifier = cache(lambda module: Certifier(module, target(module), config=CONFIGS.get(options.claim)))
    unroll = 0 if options.real else DEFAULT_UNROLL
    for label, module, name in islice(functions, options.first, options.first + options.count):
        if options.claim == "equiv":
            report = compare(module, target(module), name, unroll, options.timeout)
        else:
            report = certifier(module).certify(name, options.timeout, unroll=unroll)
        verdicts[report.verdict.value] += 1
        print(f"@{name} of {label}: {report.verdict} in {report.seconds:.1f} s {report.reason}", flush=True)
        if report.verdict is not Verdict.PROVED:
            causes[
                re.sub(r"`[^`]*`|@\S+|the entry", "_", report.reason.partition("induction failed: ")[2])
            ] += 1
    for cause, times in causes.most_common():
        print(f"{times:6} not proved: {cause}")
    print(f"{verdicts.total()} functions in {time.process_time():.0f} CPU-seconds: {dict(verdicts)}")
    floor = 0.5 if options.real else 0.9 if options.claim == "equiv" else 0.8
    return bool(verdicts[Verdict.REFUTED]) or verdicts[Verdict.PROVED] < floor * verdicts.total()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
