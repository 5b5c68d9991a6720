"""The verdicts of `equiv --passes` on the functions of some files of LLVM IR, and why some are unknown.

    python -m tests.campaigns.llvm_passes FILE.ll... [--passes O2] [--count 500] [--timeout 10]

It takes functions at even steps through the files.
"""

import argparse
import re
import sys
import time
from collections import Counter
from pathlib import Path

from assay.proofs.llvm.compare import Settings
from assay.proofs.llvm.passes import Pipeline, Validation
from assay.proofs.report import Verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--passes", default="O2")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--timeout", type=float, default=10)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no function after this")
    options = parser.parse_args()
    settings, pipeline = Settings(options.timeout), Pipeline(options.passes)
    validations = [Validation(each.read_bytes(), each.name, pipeline, settings) for each in options.files]
    functions = [(x, name) for x in validations for name, each in x.source.functions.items() if each.blocks]
    count, end = min(options.count, len(functions)), time.monotonic() + options.seconds
    verdicts, causes = Counter(), Counter()
    for validation, name in (functions[at * len(functions) // count] for at in range(count)):
        if time.monotonic() > end:
            break
        report = validation.judge(name)
        verdicts[str(report.verdict)] += 1
        if report.verdict is Verdict.UNKNOWN:
            causes[re.sub(r" \(.*:\d+\)|;.*|(?<=@)[\w.]+", "", report.reason)] += 1
        elif report.counterexample:
            print(f"refuted @{name}\n{report.counterexample.program}", flush=True)
    print(f"{verdicts.total()} functions: {dict(verdicts)}")
    print(*(f"{times:5} {cause}" for cause, times in causes.most_common(10)), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
