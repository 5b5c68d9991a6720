"""Prove generated functions that loop against their optimised IR, and count the verdicts.

Each has at most 60 instructions. None may be refuted, and 90% must be proved.
Run it as `python -m tests.campaigns.loop_proofs [COUNT [FIRST [SECONDS]]]`.
"""

import sys
import time
from collections import Counter
from itertools import count as numbers_from
from itertools import islice

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.equiv.compare import compare
from assay.proofs.loops.control_flow import headers
from assay.proofs.report import DEFAULT_UNROLL, Verdict

MOST_INSTRUCTIONS = 60


def functions_with_loops(first):
    """Each with the number of its program, and its module."""
    for number in numbers_from(first):
        module = generate(0, number, Settings(30)).module
        for function in module.functions.values():
            if not function.external and function.size <= MOST_INSTRUCTIONS and headers(function):
                yield number, module, function.name


def main(count=100, first=0, seconds=30):
    verdicts = Counter()
    for number, module, name in islice(functions_with_loops(first), count):
        report = compare(module, optimise(module, Config()), name, DEFAULT_UNROLL, seconds)
        verdicts[report.verdict.value] += 1
        verdicts["by induction"] += "induction" in report.steps
        if report.verdict is not Verdict.PROVED:
            print(f"@{name} of program {number}: {report.verdict}: {report.reason}", flush=True)
    print(f"{count} functions in {time.process_time():.0f} CPU-seconds: {dict(verdicts)}")
    return bool(verdicts[Verdict.REFUTED]) or verdicts[Verdict.PROVED] < 0.9 * count


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
