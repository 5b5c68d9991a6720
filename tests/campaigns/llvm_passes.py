"""The verdicts of `equiv --passes` on the functions of some files of LLVM IR, and why some are unknown.

    python -m tests.campaigns.llvm_passes FILE.ll... [--passes O2] [--count 500] [--timeout 10]

It takes functions at even steps through the files.
"""

import argparse
import re
import sys
import time
from collections import Counter
from functools import lru_cache
from pathlib import Path

from assay.bridges.llvm.read.parser import NAME
from assay.proofs.llvm.compare import Settings
from assay.proofs.llvm.passes import Validation
from assay.proofs.llvm.pipeline import Pipeline
from assay.proofs.report import Verdict

DEFINED = re.compile(rf"^define [^@]*@({NAME})", re.MULTILINE)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--passes", default="O2")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--timeout", type=float, default=10)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no function after this")
    parser.add_argument("--first", type=int, default=0, help="leave out so many of the chosen functions")
    options = parser.parse_args()
    settings, pipeline = Settings(options.timeout), Pipeline(options.passes)
    functions = [(file, name) for file in options.files for name in DEFINED.findall(file.read_text())]
    count, end = min(options.count, len(functions)), time.monotonic() + options.seconds
    verdicts, causes = Counter(), Counter()

    @lru_cache(1)
    def validation(file):
        return Validation(file.read_bytes(), file.name, pipeline, settings)

    for at in range(options.first, count):
        if time.monotonic() > end:
            break
        file, name = functions[at * len(functions) // count]
        report = validation(file).judge(name)
        verdicts[str(report.verdict)] += 1
        print(f"{at} {report.verdict} {file.name} @{name} {report.reason}", flush=True)
        if report.verdict is Verdict.UNKNOWN:
            causes[re.sub(r" \([^()]*:\d+\)|; (?!still open)[^;]*|(?<=@)[\w.]+", "", report.reason)] += 1
        elif report.counterexample:
            print(report.counterexample.program, flush=True)
    print(f"{verdicts.total()} functions: {dict(verdicts)}")
    print(*(f"{times:5} {cause}" for cause, times in causes.most_common(10)), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
