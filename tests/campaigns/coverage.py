"""Whether a long campaign finds nothing, and together executes every opcode in every mode at every type.

    python -m tests.campaigns.coverage [FLAG...]

The flags go to `assay fuzz`. By default it runs 20,000 programs on both compilers.
"""

import json
import sys

from assay.oracle.report.campaign import plain_lines
from tests.support import command


def shortfalls(report):
    wanted = {
        "no finding": not report["findings"],
        "at least 50 instructions on average": report["average_instructions"] >= 50,
        "a third of the programs execute a loop": report["loop_share"] >= 1 / 3,
        "under 5% of runs are discarded": report["discarded_share"] < 0.05,
        "no run has undefined behaviour": "ub" not in report["discards"],
        "5% to 30% of runs trap": 0.05 <= report["trap_share"] <= 0.3,
        **{f"`{form}` is executed": False for form in report["coverage"]["missing"]},
    }
    return [claim for claim, holds in wanted.items() if not holds]


def main():
    result = command("assay", "fuzz", "--count", 20_000, "--seed", 1, "--json", *sys.argv[1:], timeout=None)
    if result.returncode > 1:
        sys.exit(result.stderr)
    report = json.loads(result.stdout)
    print(*plain_lines(report), *(f"FAILED: {each}" for each in shortfalls(report)), sep="\n")
    return 1 if shortfalls(report) else 0


if __name__ == "__main__":
    sys.exit(main())
