"""Guards around code that may hang or kill its process."""

from __future__ import annotations

import os
import pickle
import select
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class TooSlow(BaseException):
    """Not an `Exception`, so that the code which is being stopped cannot swallow it."""


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Processor time, so a busy host causes no false alarm. Only the main thread can be limited."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise TooSlow(f"took more than {seconds:.0f} seconds")

    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


class Death(NamedTuple):
    reason: str
    hung: bool = False


def death_of(code: int) -> Death:
    """From an exit code, which is negative for a signal."""
    return Death(f"died: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}")


def hang(seconds: float) -> Death:
    return Death(f"gave no answer in {seconds:.0f} seconds", True)


def fork() -> int:
    """The child leaves no core file, and an interrupt from the terminal does not reach it."""
    import faulthandler
    import resource

    with warnings.catch_warnings():  # about other threads; the child takes none of their locks
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    with suppress(OSError):  # on both sides, so that it holds whichever runs first
        os.setpgid(child, child)
    if child == 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return child


def kill_group(leader: int) -> None:
    """A child that has not been waited for, with whatever it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def isolated(work: Callable[[], Result], seconds: float) -> Result | Death:
    """Do the work in a child process. Its exceptions are raised here."""
    reader, writer = os.pipe()
    child = fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(int(seconds) + 2)  # in case the parent is gone by then
            try:
                answer: Result | Exception = work()
            except Exception as error:
                answer = error
            with open(writer, "wb") as sink:
                pickle.dump(answer, sink)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    try:
        with open(reader, "rb") as source:
            if not select.select([source], [], [], seconds)[0]:
                return hang(seconds)
            with suppress(EOFError, pickle.UnpicklingError):
                result: Result | Exception = pickle.load(source)
                if isinstance(result, Exception):
                    raise result
                return result
    finally:
        kill_group(child)
        _, status = os.waitpid(child, 0)
    return death_of(os.waitstatus_to_exitcode(status))
