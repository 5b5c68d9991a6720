"""Hold the tracing tier to the interpreter on generated programs that a hot loop drives.

Run it as `python -m tests.campaigns.tracing [PROGRAMS [SEED]]`.
"""

import sys

from assay.oracle.engines.compiled import best_machine
from tests.fastimpl.trace.driven import check_driven


def main(programs=1000, seed=0):
    machines = ("unicorn", best_machine())
    reports = [check_driven(seed, index, machines[index % 2]) for index in range(programs)]
    ran, grew = sum(bool(each.runs) for each in reports), sum(bool(each.side_traces) for each in reports)
    traces = sum(each.root_traces + each.side_traces for each in reports)
    print(f"{programs} programs agree: {ran} ran a trace, {grew} grew a side trace, {traces} traces in all")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
