"""Time limits. One thread sleeps until the earliest deadline, and interrupts the instance that passed it.

An instance is interrupted only while it is armed, and disarming clears the interruption, both under
one lock. So a limit can never end a later call. The interruption repeats until then, in case the
first came just before the code started.
"""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

_LONGEST_SLEEP, _REPEAT = 3600.0, 0.05  # seconds


class Interruptible(Protocol):
    interrupted: bool


class _Watchdog:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.deadlines: dict[Interruptible, float] = {}
        self.wakes_at = math.inf
        self.thread: threading.Thread | None = None

    def _expire(self, now: float) -> None:
        for instance in [each for each, deadline in self.deadlines.items() if deadline <= now]:
            instance.interrupted = True
            self.deadlines[instance] = now + _REPEAT

    def watch(self) -> None:
        with self.changed:
            while True:
                now = time.monotonic()
                self._expire(now)
                self.wakes_at = min([now + _LONGEST_SLEEP, *self.deadlines.values()])
                self.changed.wait(self.wakes_at - now)


_watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):  # a child has neither the thread nor a usable lock
    os.register_at_fork(after_in_child=lambda: _Watchdog.__init__(_watchdog))


def arm(instance: Interruptible, seconds: float) -> None:
    with _watchdog.changed:
        _watchdog.deadlines[instance] = deadline = time.monotonic() + seconds
        if _watchdog.thread is None:
            _watchdog.thread = threading.Thread(target=_watchdog.watch, name="assay-watchdog", daemon=True)
            _watchdog.thread.start()
        elif deadline < _watchdog.wakes_at:
            _watchdog.changed.notify()


@contextmanager
def paused(instance: Interruptible) -> Iterator[None]:
    """The time spent within does not count against the instance's limit, if it has one."""
    with _watchdog.changed:
        deadline, now = _watchdog.deadlines.pop(instance, None), time.monotonic()
    try:
        yield
    finally:
        if deadline is not None:
            arm(instance, deadline - now)


def disarm(instance: Interruptible) -> None:
    with _watchdog.changed:
        _watchdog.deadlines.pop(instance, None)
        instance.interrupted = False
