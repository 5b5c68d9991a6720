"""A campaign on a Dask cluster.

Each Dask thread hands its tasks to a worker process of our own, so a program that kills its process
costs one program here too. If a Dask worker itself dies, the scheduler runs its batches elsewhere.
"""

from __future__ import annotations

import logging
import queue
import threading
from contextlib import suppress
from typing import Any

from assay.oracle.campaign.pool import LocalPool
from assay.oracle.campaign.work import Answer, Examine, Plan, Task
from assay.oracle.triage.watchdog import Death
from assay.spec.errors import ToolError

_BATCH = 8  # programs in one Dask task, which costs some milliseconds
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 30  # after which a Dask worker ends a process that its campaign has stopped using

_lock = threading.Lock()
_idle: dict[tuple[str, int], tuple[LocalPool, threading.Timer]] = {}


def _retire(key: tuple[str, int]) -> None:
    with _lock:
        kept = _idle.pop(key, None)
    if kept is not None:
        kept[0].close()


def run_batch(campaign: str, plan: Plan, tasks: list[Task]) -> list[tuple[Task, Answer]]:
    """This runs on a Dask worker."""
    key = campaign, threading.get_ident()
    with _lock:
        pool, timer = _idle.pop(key, None) or (LocalPool(plan, 1, forked=False), None)
    if timer is not None:
        timer.cancel()
    done: list[tuple[Task, Answer]] = []
    for task in tasks:
        pool.submit(task)
    while len(done) < len(tasks):
        done += pool.collect(1.0)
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
        self._threads = 1

    @property
    def room(self) -> int:
        return (2 * self._threads - len(self._running)) * _BATCH - len(self._batch)

    def _send(self, tasks: list[Task]) -> None:
        future = self._client.submit(run_batch, self._client.id, self._plan, _Opaque(tasks), pure=False)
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
            self._threads = max(1, sum(self._client.nthreads().values()))
        done = []
        with suppress(queue.Empty):
            done += self._answers(self._finished.get(timeout=seconds))
            while True:
                done += self._answers(self._finished.get_nowait())
        return done

    def stalled(self, seconds: float) -> list[tuple[int, Death]]:
        """From here, a batch that hangs looks like one that waits for its turn."""
        return []

    def close(self) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=2)


def _same(plan: Plan) -> Plan:
    return plan


class _Opaque(list[Task]):
    """Dask searches plain lists and tuples for tasks of its own."""
