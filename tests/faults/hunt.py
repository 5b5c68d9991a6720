"""A campaign against one fault, up to its first finding.

It is the work that `assay fuzz` gives a worker, with the default size and features and no corpus. A
finding counts only if the same program gives none once the fault is off.
"""

import gc
import time
from itertools import count
from typing import NamedTuple

from assay.oracle.campaign.work import Examine, Examined, Plan, TaskRunner
from assay.oracle.generate.settings import Settings
from assay.oracle.generate.source import Source
from assay.oracle.triage.finding import Finding

_HANG_TIMEOUT = 60.0


class Hunt(NamedTuple):
    """`finding` is None for a miss. `unrelated` are the programs that fail without the fault too."""

    finding: Finding | None
    seconds: float
    programs: int
    unrelated: list[int]


def workshop_for(spec, seed, **settings):
    return TaskRunner(Plan(Source(seed, Settings(**settings)), (spec,), _HANG_TIMEOUT))


def examine(runner, program):
    """The program's first finding, if it has one."""
    gc.disable()  # as a worker does
    try:
        answer = runner.do(Examine(program))
    finally:
        gc.collect(0)
        gc.enable()
    if not isinstance(answer, Examined):
        raise answer
    for finding in answer.findings:
        if finding.engine.name == "spec":  # which no fault is in, so none may take the credit
            raise RuntimeError(f"program {program} could not be made: {finding.failure.detail}")
    return next(iter(answer.findings), None)


def hunt(fault, seed, limit):
    """`limit` is in seconds of this process's CPU time. Switching the fault on is not counted."""
    settings = {"vector_percent": 100} if fault.area == "vectors" else {}  # as with `--vectors 100`
    runner, programs, spent, unrelated = workshop_for(fault.spec, seed, **settings), count(), 0.0, []
    while True:
        with fault.on():
            started = time.process_time() - spent
            for program in programs:
                finding = examine(runner, program)
                spent = time.process_time() - started
                if spent > limit:
                    return Hunt(None, limit, program, unrelated)
                if finding:
                    break
        if examine(runner, program) is None:
            return Hunt(finding, spent, program + 1, unrelated)
        unrelated.append(program)
