"""Test `equiv` on LLVM IR as a compiler is tested: on mutants that a run shows to be wrong.

    python -m tests.campaigns.llvm_mutants [--count N] [--first N] [--seconds N] [--timeout SECONDS]

Each pair is a generated function and a mutant of it, in either order. It is kept if the screen, which shares
no logic with the prover, finds an input on which the second does not refine the first. The prover is not told
which. None may be proved, and 80% must be refuted.
"""

import argparse
import sys
import time
from collections import Counter
from itertools import count, islice

from assay.bridges.llvm.read.lines import Context
from assay.bridges.llvm.read.load import read_module
from assay.oracle.generate.program import rng_for
from assay.oracle.validation.generate.functions import NAME, generated, module_of
from assay.oracle.validation.generate.idioms import THEMES
from assay.oracle.validation.generate.mutate import mutant
from assay.oracle.validation.screen.sampling import Screened, screen, tables_in
from assay.proofs.llvm.compare import Settings
from assay.proofs.llvm.passes import compared
from assay.proofs.llvm.pipeline import Pipeline
from assay.proofs.report import Verdict


def interface(body):
    return body.header.result, [each.type for each in body.header.uses]


def wrong_pairs(first, themes):
    """The number, the two modules, and the input."""
    release = Pipeline("").release
    for number in count(first):
        rng = rng_for(0, number, "llvm mutants")
        original = generated(rng, release, rng.choice(themes)).renamed()
        for changed in (mutant(original, rng, release) for _ in range(6)):
            pair = rng.shuffled([original, changed])
            texts = [module_of(Context(), [each]) for each in pair]
            found = interface(original) == interface(changed) and screen(*pair, tables_in("".join(texts)))
            if found and found.verdict is Screened.DIFFERS:
                yield number, texts, found.arguments
                break


def main(*words):
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--timeout", type=float, default=1)
    parser.add_argument("--themes", nargs="+", choices=THEMES, default=list(THEMES))
    for flag, default in {"count": 5000, "first": 0, "seconds": sys.maxsize}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    options = parser.parse_args(words)
    verdicts, settings, end = (
        Counter(),
        Settings(options.timeout, undef_inputs=False),
        time.process_time() + options.seconds,
    )
    for number, texts, arguments in islice(wrong_pairs(options.first, options.themes), options.count):
        report = compared(*(read_module(each.encode(), "<mutant>") for each in texts), NAME, settings)
        verdicts[report.verdict] += 1
        if report.verdict is Verdict.PROVED:
            print(f"pair {number} is proved, but differs at {arguments}:", *texts, sep="\n")
        if time.process_time() > end:
            break
    print(
        f"{verdicts.total()} wrong pairs up to number {number}:",
        *(f"{n} {x}" for x, n in verdicts.items()),
        sep="\n  ",
    )
    return int(verdicts[Verdict.PROVED] > 0 or verdicts[Verdict.REFUTED] < 0.8 * verdicts.total())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
