"""A campaign on a Dask cluster.

Each Dask thread hands its tasks to a worker process of our own, so a program that kills its process
costs one program here too. If a Dask worker itself dies, the scheduler runs its batches elsewhere.
When the campaign ends, its batches are called back, and answer with what they have.
"""

from __future__ import annotations

import logging
import queue
import threading
import time
from contextlib import closing, suppress
from typing import Any

from assay.oracle.campaign.fingerprint import generator_fingerprint
from assay.oracle.campaign.pool import LocalPool
from assay.oracle.campaign.work import Answer, Examine, Plan, Task
from assay.runtime.processes import Death
from assay.spec.errors import ToolError

_BATCH = 8  # programs in one Dask task, which costs some milliseconds
_CONNECT_SECONDS = 10
_RECALL_SECONDS = 5  # that batches have to answer, once they are called back
_IDLE_SECONDS = 30  # after which a Dask worker ends a process that its campaign has stopped using

_lock = threading.Lock()
_idle: dict[tuple[str, int], tuple[LocalPool, threading.Timer]] = {}
_recalled: dict[str, float] = {}  # by campaign: the seconds of silence that are then a hang


def _retire(key: tuple[str, int]) -> None:
    with _lock:
        kept = _idle.pop(key, None)
    if kept is not None:
        kept[0].close()


def _recall(campaign: str, seconds: float) -> None:
    """This runs on each Dask worker."""
    _recalled[campaign] = seconds


def run_batch(campaign: str, generator: str, plan: Plan, tasks: list[Task]) -> list[tuple[Task, Answer]]:
    """This runs on a Dask worker."""
    if generator != generator_fingerprint():
        raise ToolError("a worker has another version of Assay, whose generator makes other programs")
    if campaign in _recalled:
        return []
    key = campaign, threading.get_ident()
    with _lock:
        pool, timer = _idle.pop(key, None) or (LocalPool(plan, 1, forked=False), None)
    if timer is not None:
        timer.cancel()
    done: list[tuple[Task, Answer]] = []
    for task in tasks:
        pool.submit(task)
    while len(done) < len(tasks):
        if campaign in _recalled:
            with closing(pool):
                return done + pool.last_answers(_recalled[campaign])
        done += pool.collect(0.1)
    timer = threading.Timer(_IDLE_SECONDS, _retire, (key,))
    timer.daemon = True
    with _lock:
        _idle[key] = pool, timer
    timer.start()
    return done


class ClusterPool:
    def __init__(self, plan: Plan, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise ToolError(
                "--scheduler needs Dask; install it with: pip install 'assay-ir[cluster]'"
            ) from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ToolError(f"no Dask scheduler answers at {address}: {error}") from None
        self._killed = distributed.KilledWorker
        self._address = address
        self._plan = self._client.submit(_same, plan, pure=False)  # sent once, and made again if it is lost
        self._batch: list[Task] = []
        self._running: dict[Any, list[Task]] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads = 0

    @property
    def room(self) -> int:
        return (2 * max(1, self._threads) - len(self._running)) * _BATCH - len(self._batch)

    def _send(self, tasks: list[Task]) -> None:
        words = self._client.id, generator_fingerprint(), self._plan, _Opaque(tasks)
        future = self._client.submit(run_batch, *words, pure=False)
        self._running[future] = tasks
        future.add_done_callback(self._finished.put)

    def submit(self, task: Task) -> None:
        if isinstance(task, Examine):
            self._batch.append(task)
        else:
            self._send([task])

    def _answers(self, future: Any) -> list[tuple[Task, Answer]]:
        tasks = self._running.pop(future)
        try:
            answers: list[tuple[Task, Answer]] = future.result()
        except self._killed:
            if len(tasks) == 1:
                return [(tasks[0], Death("died, on each Dask worker that tried"))]
            for task in tasks:
                self._send([task])
            return []
        except Exception as error:
            raise ToolError(
                f"the cluster at {self._address} failed: {type(error).__name__}: {error}"
            ) from None
        return answers

    def collect(self, seconds: float) -> list[tuple[Task, Answer]]:
        while self._batch:
            self._send(self._batch[:_BATCH])
            del self._batch[:_BATCH]
        if self._client.status != "running":
            raise ToolError(f"the scheduler at {self._address} went away")
        with suppress(OSError):
            self._threads = sum(self._client.nthreads().values())
        done = []
        with suppress(queue.Empty):
            done += self._answers(self._finished.get(timeout=seconds))
            while True:
                done += self._answers(self._finished.get_nowait())
        return done

    def last_answers(self, seconds: float) -> list[tuple[Task, Answer]]:
        """Only its worker can tell a batch that hangs from one that waits for its turn."""

        def recall() -> None:
            with suppress(Exception):  # then the batches give no answer, and count as unfinished
                self._client.run(_recall, self._client.id, seconds, on_error="ignore")

        threading.Thread(target=recall, daemon=True).start()  # a worker that is stuck must not hold us
        done, deadline = [], time.monotonic() + _RECALL_SECONDS
        with suppress(queue.Empty):
            while self._running and self._threads:
                done += self._answers(self._finished.get(timeout=max(0.0, deadline - time.monotonic())))
        return done

    def close(self) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=2)


def _same(plan: Plan) -> Plan:
    return plan


class _Opaque(list[Task]):
    """Dask searches plain lists and tuples for tasks of its own."""
