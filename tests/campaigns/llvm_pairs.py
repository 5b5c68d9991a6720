"""`equiv` must give no wrong verdict on the pairs from Alive2's tests, and agree on 85% of them.

    python -m tests.campaigns.llvm_pairs FOLDER [--timeout 10] [--only REGEX] [--jobs 1]

`bounded` agrees with `right` only for a function with a loop.
"""

import argparse
import csv
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from assay.bridges.llvm.read.load import read_module
from assay.proofs.llvm.compare import Settings, compare, paired
from assay.proofs.report import Verdict
from assay.runtime.processes import run_jobs

# The guide gives the passage of the Language Reference that each of these listed verdicts goes against.
DISPUTED = {"bugs/pr23599.srctgt.ll", "calls/call-movestr2.src.ll"}


def has_loop(function):
    def reaches(label, path):
        return label in path or any(
            reaches(each, path | {label}) for each in function.blocks[label][-1].labels
        )

    return reaches(next(iter(function.blocks)), frozenset())


def judge(folder, row, seconds):
    """`agrees`, `undecided` or `WRONG`, and why."""
    files = dict.fromkeys((row["source"], row["target"]))
    source, target, *_ = [*(read_module((folder / name).read_bytes(), name) for name in files), None]
    settings = Settings(seconds, undef_inputs="-disable-undef-input" not in row["options"])
    undecided = []
    for sides in paired(source, target).values():
        report = compare(*sides, settings)
        if report.verdict is Verdict.REFUTED:
            return "agrees" if row[
                "expected"
            ] == "wrong" else "WRONG", f"@{report.name} {report.counterexample[:3]}"
        loops = report.verdict is Verdict.BOUNDED and any(has_loop(each.function) for each in sides)
        if report.verdict is not Verdict.PROVED and not (loops and row["expected"] == "right"):
            undecided.append(f"@{report.name} {report.verdict}: {report.reason}")
    if undecided:
        return "undecided", "; ".join(undecided)
    return "agrees" if row["expected"] == "right" else "WRONG", "proved"


def rows(folder):
    with open(folder / "expected.tsv", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--timeout", type=float, default=10)
    parser.add_argument("--only", default="")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    chosen = [row for row in rows(options.folder) if re.search(options.only, row["source"])]
    counts = Counter()
    for index, found in run_jobs(
        [partial(judge, options.folder, row, options.timeout) for row in chosen], options.jobs
    ):
        row, (grade, why) = chosen[index], found or ("undecided", "the worker died")
        grade = "disputed" if grade == "WRONG" and row["source"] in DISPUTED else grade
        counts[grade] += 1
        if grade != "agrees":
            print(f"{grade} {row['source']} ({row['expected']}): {why}", flush=True)
    print(f"{len(chosen)} pairs: {dict(counts)}")
    return int(counts["WRONG"] > 0 or counts["agrees"] < 0.85 * len(chosen))


if __name__ == "__main__":
    sys.exit(main())
