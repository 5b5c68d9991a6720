"""Validate every pass of the JIT on generated programs, and count the verdicts.

A refuted pass is a miscompile, or else a fault in the prover that the interpreter shares.
Run it as `python -m tests.campaigns.validate_passes [COUNT [FIRST [SIZE]]]`.
"""

import sys
from collections import Counter
from contextlib import suppress

from assay.cli.proving.verdicts import describe
from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.equiv.validate import PassRefuted, Validator
from assay.proofs.report import Verdict

UNROLL = 3
SECONDS = 3


def main(count=100, first=0, size=25):
    verdicts = Counter()
    for number in range(first, first + count):
        module = generate(0, number, Settings(size)).module
        validator = Validator(module, UNROLL, SECONDS)
        with suppress(PassRefuted):
            optimise(module, Config(after_pass=validator))
        for name, report in validator.reports:
            verdicts[report.verdict.value] += 1
            if report.verdict in (Verdict.REFUTED, Verdict.UNKNOWN):
                print(*describe(report, when=f" of program {number} after {name}"), sep="\n", flush=True)
    print(f"{count} programs: {dict(verdicts)}")
    return bool(verdicts[Verdict.REFUTED])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
