"""Running proofs in worker processes. A worker that dies costs its own job a verdict, and no other."""

from __future__ import annotations

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _serve(jobs: Sequence[Callable[[], object]], pipe: Connection, inherited: Sequence[Connection]) -> None:
    for other in inherited:  # so that the parent's death ends this worker too
        other.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    try:
        while True:
            index = pipe.recv()
            try:
                pipe.send((jobs[index](), None))
            except Exception as error:
                error.add_note("".join(traceback.format_tb(error.__traceback__)))
                pipe.send((None, error))
    except (EOFError, BrokenPipeError):
        pass


def run_jobs(jobs: Sequence[Callable[[], Result]], workers: int) -> Iterator[tuple[int, Result | None]]:
    """Each job's index and result, as it finishes; None if its process died. Its exception is raised here.

    Workers are forked, so a job need not be picklable. Where there is no `fork`, jobs run in this process.
    """
    if "fork" not in multiprocessing.get_all_start_methods():
        yield from ((index, job()) for index, job in enumerate(jobs))
        return
    context, pending = multiprocessing.get_context("fork"), list(reversed(range(len(jobs))))
    processes: dict[Any, Any] = {}
    busy: dict[Any, int] = {}

    def start() -> Connection:
        ours, theirs = context.Pipe()
        processes[ours] = context.Process(target=_serve, args=(jobs, theirs, [*processes, ours]), daemon=True)
        processes[ours].start()
        theirs.close()
        return ours

    def assign(pipe: Connection) -> None:
        busy[pipe] = pending.pop()
        pipe.send(busy[pipe])

    try:
        while pending or busy:
            while pending and len(busy) < workers:
                assign(start())
            for pipe in wait(list(busy)):
                assert isinstance(pipe, Connection)
                index = busy.pop(pipe)
                try:
                    result, error = pipe.recv()
                except (EOFError, OSError):
                    yield index, None
                    continue
                if error is not None:
                    raise error
                if pending:
                    assign(pipe)
                yield index, result
    finally:
        for pipe, process in processes.items():
            process.kill()
            process.join()
            pipe.close()
