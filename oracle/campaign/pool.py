"""Worker processes. One that dies or hangs is replaced, and only the task in its hands is lost."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection, Pipe, wait
from typing import Protocol

from assay.oracle.campaign.work import Answer, Examine, Plan, Task, Workshop, allowance
from assay.oracle.triage.oracles import of_exception
from assay.oracle.triage.watchdog import Death, death_of, fork, hang, kill_group

_FULL_COLLECTION_EVERY = 256  # tasks


class Pool(Protocol):
    @property
    def room(self) -> int:
        """How many more tasks it wants now."""

    def submit(self, task: Task) -> None: ...

    def collect(self, seconds: float) -> list[tuple[Task, Answer]]:
        """What has finished, after waiting up to so long for anything to."""

    def last_answers(self, seconds: float) -> list[tuple[Task, Answer]]:
        """At the end: those not yet collected, and a hang for each program that has had longer than this."""

    def close(self) -> None:
        """Abandon the rest."""


def serve(connection: Connection, plan: Plan) -> None:
    """A program's graphs are cyclic and die with its task, so they are collected then, and only then."""
    gc.freeze()
    workshop = Workshop(plan)
    with suppress(EOFError, ConnectionError):
        for done in count(1):
            task = connection.recv()
            if isinstance(task, Examine):
                gc.disable()
            try:
                answer = workshop.do(task)
            except Exception as error:
                answer = Death(f"raised {of_exception(error).detail}")
            connection.send(answer)
            gc.collect(0 if done % _FULL_COLLECTION_EVERY else 2)
            gc.enable()


class _Worker:
    """Forked, so that it starts at once, unless this process has threads that a fork would cut in two."""

    def __init__(self, plan: Plan, others: list[_Worker], forked: bool) -> None:
        self.connection, theirs = Pipe()
        self.tasks: deque[Task] = deque()
        self.since = time.monotonic()
        self._process = None
        if forked:
            self.pid = fork()
            if self.pid == 0:
                try:
                    for each in (self, *others):
                        each.connection.close()
                    serve(theirs, plan)
                finally:
                    os._exit(1)
        else:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], process_group=0)
            self.pid = self._process.pid
            self.connection.send(plan)
        theirs.close()

    def end(self) -> int:
        kill_group(self.pid)
        self.connection.close()
        return (
            self._process.wait() if self._process else os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        )


class LocalPool:
    """A worker holds its next program too, so it never waits. Other tasks are large, and wait here."""

    def __init__(self, plan: Plan, jobs: int, *, forked: bool = True) -> None:
        self._plan = plan
        self._jobs = jobs
        self._forked = forked
        self._workers: list[_Worker] = []
        self._waiting: deque[Task] = deque()

    @property
    def room(self) -> int:
        return 2 * self._jobs - len(self._waiting) - sum(len(each.tasks) for each in self._workers)

    def submit(self, task: Task) -> None:
        self._waiting.append(task)
        self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting:
            if len(self._workers) < self._jobs and all(each.tasks for each in self._workers):
                self._workers.append(_Worker(self._plan, self._workers, self._forked))
            free = [each for each in self._workers if all(isinstance(task, Examine) for task in each.tasks)]
            worker = min(free, key=lambda each: len(each.tasks), default=None)
            if worker is None or len(worker.tasks) > isinstance(self._waiting[0], Examine):
                return
            if not worker.tasks:
                worker.since = time.monotonic()
            worker.tasks.append(self._waiting.popleft())
            with suppress(OSError):  # then it is dead, as `collect` will see
                worker.connection.send(worker.tasks[-1])

    def _bury(self, worker: _Worker, death: Death | None = None) -> tuple[Task, Answer]:
        self._workers.remove(worker)
        code, task = worker.end(), worker.tasks.popleft()
        self._waiting.extendleft(reversed(worker.tasks))
        return task, death or death_of(code)

    def collect(self, seconds: float) -> list[tuple[Task, Answer]]:
        busy = [each for each in self._workers if each.tasks]
        ready = wait([each.connection for each in busy], seconds)
        done, now = [], time.monotonic()
        for worker in busy:
            if worker.connection in ready:
                try:
                    answer = worker.connection.recv()
                except (EOFError, OSError):
                    done.append(self._bury(worker))
                else:
                    done.append((worker.tasks.popleft(), answer))
                    worker.since = now
            elif now - worker.since > (limit := allowance(self._plan, worker.tasks[0])):
                done.append(self._bury(worker, hang(limit)))
        self._hand_out()
        return done

    def last_answers(self, seconds: float) -> list[tuple[Task, Answer]]:
        done = self.collect(0)
        silences = [(each.tasks[0], time.monotonic() - each.since) for each in self._workers if each.tasks]
        return done + [(task, hang(s)) for task, s in silences if isinstance(task, Examine) and s > seconds]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().end()


if __name__ == "__main__":
    _parent = Connection(int(sys.argv[1]))
    serve(_parent, _parent.recv())
