"""Playing runs in a child process, so that a crash or a hang of native code is only an outcome.

The child is forked, so it already has the program. Its own timer ends it after so many seconds of
processor time on one run: a busy host causes no false hang.
"""

from __future__ import annotations

import signal
from collections.abc import Sequence

from assay.fastimpl.trace.report import Report
from assay.runtime.processes import Death, Worker
from assay.spec.run.assertions import Run
from assay.spec.run.engine import Program
from assay.spec.run.outcome import Ending, Observation, Outcome
from assay.spec.run.script import ScriptRunner, UnscriptedAnswers

_EARLIER = "in an earlier run on this memory, "


def limit_processor_time(seconds: float | None) -> None:
    """This process dies after so much more of it; 0 or None is no limit."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds or 0)


def outcome_of(death: Death, seconds: float | None) -> Outcome:
    if death.code == -signal.SIGPROF:
        return Outcome(Ending.NO_FUEL, reason=f"the code ran for more than {seconds:g} seconds")
    cause = signal.strsignal(-death.code) if death.code < 0 else f"exit status {death.code}"
    return Outcome(Ending.CRASH, reason=f"the code killed its process: {cause}")


def observe_in_worker(
    program: Program,
    runs: Sequence[Run],
    *,
    memory: bool,
    seconds: float | None,
    answer_unscripted: UnscriptedAnswers | None = None,
    report: Report | None = None,
) -> list[Observation]:
    """`seconds` is the processor time for each run; 0 or None is no limit.

    What the tracing tier adds to `report` in the child is added to it here too.
    """
    runner, totals = ScriptRunner(program, answer_unscripted), report or Report()

    def play(index: int) -> tuple[Observation, Report]:
        totals.take()  # the parent has that already
        limit_processor_time(seconds)
        return runner.play(runs[index], memory=memory), totals.take()

    seen: list[Observation] = []
    worker = None
    try:
        for index, run in enumerate(runs):
            if worker is not None and worker.ended and not run.fresh:
                lost = seen[-1].outcome
                seen.append(Observation(lost._replace(reason=_EARLIER + lost.reason.removeprefix(_EARLIER))))
                continue
            worker = Worker(play) if worker is None or worker.ended else worker
            worker.send(index)
            answer = worker.receive()
            if isinstance(answer, Death):
                answer = Observation(outcome_of(answer, seconds)), Report(killed_runs=1)
            seen.append(answer[0])
            totals.add(answer[1])
    finally:
        if worker is not None:
            worker.end()
    return seen
