"""Worker processes. One that dies or hangs is replaced, and only the task in its hands is lost."""

import gc
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from assay.oracle.campaign.work import Answer, Examine, Plan, Task, TaskRunner, time_limit
from assay.oracle.triage.oracles import of_exception
from assay.runtime.processes import Death, Worker, answered, hang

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


class _Service:
    """A program's graphs are cyclic and die with its task, so they are collected then, and only then."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._done = 0

    @cached_property
    def _do(self) -> Callable[[Task], Answer]:
        gc.freeze()
        if self._plan.validates:
            from assay.oracle.validation.runner import ValidationRunner

            return ValidationRunner(self._plan).do
        return TaskRunner(self._plan).do

    def __call__(self, task: Task) -> Answer:
        if isinstance(task, Examine):
            gc.disable()
        try:
            return self._do(task)
        except Exception as error:
            return Death(f"raised {of_exception(error).detail}")
        finally:
            self._done += 1
            gc.collect(0 if self._done % _FULL_COLLECTION_EVERY else 2)
            gc.enable()


class LocalPool:
    """A worker holds its next program too, so it never waits. Other tasks are large, and wait here."""

    def __init__(self, plan: Plan, jobs: int, *, forked: bool = True) -> None:
        self._plan = plan
        self._jobs = jobs
        self._forked = forked
        self._workers: list[Worker[Task, Answer]] = []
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
                self._workers.append(Worker(_Service(self._plan), forked=self._forked))
            free = [each for each in self._workers if all(isinstance(task, Examine) for task in each.tasks)]
            worker = min(free, key=lambda each: len(each.tasks), default=None)
            if worker is None or len(worker.tasks) > isinstance(self._waiting[0], Examine):
                return
            worker.send(self._waiting.popleft())

    def collect(self, seconds: float) -> list[tuple[Task, Answer]]:
        busy = [each for each in self._workers if each.tasks]
        ready, done = answered(busy, seconds), []
        for worker in busy:
            task = worker.tasks[0]
            limit = time_limit(self._plan, task)
            if worker in ready or worker.silence > limit:
                done.append((task, worker.receive(limit)))
            if worker.ended:
                self._workers.remove(worker)
                self._waiting.extendleft(reversed(worker.tasks))
        self._hand_out()
        return done

    def last_answers(self, seconds: float) -> list[tuple[Task, Answer]]:
        done = self.collect(0)
        silences = [(each.tasks[0], each.silence) for each in self._workers if each.tasks]
        return done + [(task, hang(s)) for task, s in silences if isinstance(task, Examine) and s > seconds]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().end()
