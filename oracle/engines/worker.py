"""Playing runs in a child process, so that a crash or a hang of native code is only an outcome.

The child is forked, so it already has the program. Its own timer ends it after so many seconds of
processor time on one run: a busy host causes no false hang. It dies with its parent.
"""

from __future__ import annotations

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from assay.fastimpl.trace.report import Report
from assay.spec.ir.graph import Function
from assay.spec.run.assertions import Run
from assay.spec.run.data import Datum
from assay.spec.run.engine import Program
from assay.spec.run.outcome import Ending, Observation, Outcome
from assay.spec.run.script import Player

_SET_PARENT_DEATH_SIGNAL = 1

Improviser = Callable[[Function], Sequence[Datum]]


def _child(
    player: Player, runs: Sequence[Run], memory: bool, seconds: float, pipe: int, parent: int, report: Report
) -> NoReturn:
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on, and is no crash
        for number in (signal.SIGTERM, signal.SIGPROF):
            signal.signal(number, signal.SIG_DFL)
        report.take()  # the parent has that already
        with open(pipe, "wb") as stream:
            for run in runs:
                signal.setitimer(signal.ITIMER_PROF, seconds)
                try:
                    message: Observation | Exception = player.play(run, memory=memory)
                except Exception as error:
                    message = error
                pickle.dump((message, report.take()), stream)
                stream.flush()
        os._exit(0)
    finally:
        os._exit(1)


def _death(status: int, seconds: float) -> Outcome:
    code = os.waitstatus_to_exitcode(status)
    if code == -signal.SIGPROF:
        return Outcome(Ending.NO_FUEL, reason=f"the code ran for more than {seconds:g} seconds")
    cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return Outcome(Ending.CRASH, reason=f"the code killed its process: {cause}")


def _until_death(
    player: Player, runs: Sequence[Run], memory: bool, seconds: float, report: Report
) -> Iterator[Observation]:
    """The runs that one child finishes, then the one that killed it and all that share its memory."""
    (reader, writer), parent = os.pipe(), os.getpid()
    with warnings.catch_warnings():  # about other threads; the child takes none of their locks
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        os.close(reader)
        _child(player, runs, memory, seconds, writer, parent, report)
    os.close(writer)
    seen: list[Observation] = []
    try:
        with open(reader, "rb") as stream:
            while len(seen) < len(runs):
                message, news = pickle.load(stream)
                report.add(news)
                if isinstance(message, Exception):
                    raise message
                seen.append(message)
    except (EOFError, pickle.UnpicklingError):
        pass
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        _, status = os.waitpid(child, 0)
    yield from seen
    if len(seen) < len(runs):
        death = _death(status, seconds)
        report.killed_runs += 1
        yield Observation(death)
        for run in runs[len(seen) + 1 :]:
            if run.fresh:
                break
            yield Observation(death._replace(reason=f"in an earlier run on this memory, {death.reason}"))


def observe_in_worker(
    program: Program,
    runs: Sequence[Run],
    *,
    memory: bool,
    seconds: float | None,
    improvise: Improviser | None = None,
    report: Report | None = None,
) -> list[Observation]:
    """`seconds` is the processor time for each run; 0 or None is no limit. `improvise` is the `Player`'s.

    What the tracing tier adds to `report` in the child is added to it here too.
    """
    player = Player(program, improvise)
    seen: list[Observation] = []
    while len(seen) < len(runs):
        seen += _until_death(player, runs[len(seen) :], memory, seconds or 0, report or Report())
    return seen
