"""Child processes, none of which outlives its parent.

Every child leads a process group, so what it starts ends with it. The parent holds both ends of a pipe for
each, its *lifeline*, and Linux is asked to kill the group when either end closes. That happens however the
parent ends, SIGKILL included. Elsewhere a child is left to notice that its input has closed.

`Worker` runs a Python function on tasks, and `Command` runs a program.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import subprocess
import sys
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class Death(NamedTuple):
    """Why a worker gave no answer. `code` is its exit code, which is negative for a signal."""

    reason: str
    hung: bool = False
    code: int = 0


def hang(seconds: float) -> Death:
    return Death(f"gave no answer in {seconds:.0f} seconds", True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Lifeline:
    def __init__(self) -> None:
        self._ends: Sequence[Connection] = Pipe(duplex=False)
        self._leader = 0
        _lifelines.add(self)

    def attach(self, leader: int) -> None:
        self._leader = leader
        if sys.platform == "linux":
            import fcntl

            for end in self._ends:
                fcntl.fcntl(end, fcntl.F_SETOWN, -leader)
                fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def cut(self) -> None:
        """Kill the group now."""
        if self in _lifelines and self._leader:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader, signal.SIGKILL)
        self.close()

    def close(self) -> None:
        _lifelines.discard(self)
        for end in self._ends:
            end.close()


_lifelines: set[_Lifeline] = set()


def _disown_children() -> None:
    """A forked copy of the parent must neither keep its children alive nor kill them."""
    for each in list(_lifelines):
        each.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_children)


class Command(subprocess.Popen[bytes]):
    """Leaving it as a context manager ends it."""

    def __init__(self, args: str | Sequence[str], **options: Any) -> None:
        super().__init__(args, start_new_session=True, **options)
        self._lifeline = _Lifeline()
        self._lifeline.attach(self.pid)

    def end(self) -> int:
        self._lifeline.cut()
        return self.wait()

    def __exit__(self, *error: Any) -> None:
        self.end()
        super().__exit__(*error)


def run_command(
    args: str | Sequence[str],
    seconds: float,
    *,
    shell: bool = False,
    environment: dict[str, str] | None = None,
    most: int = 1 << 16,
) -> tuple[int | None, str]:
    """Its exit code, or None if it took too long, and the first `most` bytes of all that it wrote."""
    import tempfile

    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        code, env = None, environment and os.environ | environment
        with Command(args, shell=shell, env=env, **streams) as command, suppress(subprocess.TimeoutExpired):
            code = command.wait(seconds)
        output.seek(0)
        return code, output.read(most).decode(errors="replace").strip()


def _serve(function: Callable[[Any], object], connection: Connection) -> NoReturn:
    """A worker that crashes leaves no core file."""
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if faulthandler.is_enabled():  # silenced, since disabling it would remove wasmtime's later handlers
            faulthandler.enable(os.open(os.devnull, os.O_WRONLY))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        while True:
            task = connection.recv()
            try:
                connection.send((function(task), None))
            except Exception as error:
                error.add_note("".join(traceback.format_tb(error.__traceback__)))
                connection.send((None, error))
    finally:
        os._exit(1)


class Worker(Generic[Task, Result]):
    """A process that applies a function to each task that it is sent, in order.

    It is forked, so that it starts at once and the function need not be picklable. Where this process
    has threads that a fork would cut in two, `forked=False` starts a new interpreter instead.
    """

    def __init__(self, function: Callable[[Task], Result], *, forked: bool = True) -> None:
        self.tasks: deque[Task] = deque()  # those without an answer
        self._since = time.monotonic()
        self._connection, theirs = Pipe()
        self._command = None
        with theirs:
            if forked:
                self._fork(function, theirs)
            else:
                words = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
                self._command = Command(words, pass_fds=[theirs.fileno()])
                self._connection.send(function)

    def _fork(self, function: Callable[[Task], Result], theirs: Connection) -> None:
        with warnings.catch_warnings():  # about other threads; the child takes none of their locks
            warnings.simplefilter("ignore", DeprecationWarning)
            self._pid = os.fork()
        with suppress(OSError):  # on both sides, so that it holds whichever runs first
            os.setpgid(self._pid, self._pid)
        if self._pid == 0:  # it starts no task until the parent has attached the lifeline
            self._connection.close()
            _serve(function, theirs)
        self._lifeline = _Lifeline()
        self._lifeline.attach(self._pid)

    def fileno(self) -> int:
        return self._connection.fileno()

    @property
    def silence(self) -> float:
        """The seconds that it has spent on its present task."""
        return time.monotonic() - self._since

    def send(self, task: Task) -> None:
        if not self.tasks:
            self._since = time.monotonic()
        self.tasks.append(task)
        with suppress(OSError):  # then it is dead, as `receive` will see
            self._connection.send(task)

    def receive(self, seconds: float | None = None) -> Result | Death:
        """The answer to its oldest task, whose exception is raised here. After a `Death` it has ended."""
        self.tasks.popleft()
        if seconds is not None and not self._connection.poll(max(seconds - self.silence, 0)):
            self.end()
            return hang(seconds)
        try:
            answer: tuple[Result, Exception | None] = self._connection.recv()
        except (EOFError, OSError):
            code = self.end()
            reason = f"died: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}"
            return Death(reason, code=code)
        self._since = time.monotonic()
        if answer[1] is not None:
            raise answer[1]
        return answer[0]

    @property
    def ended(self) -> bool:
        return self._connection.closed

    def end(self) -> int:
        """Kill it, with all that it started, and give its exit code."""
        if self.ended:
            return 0
        try:
            if self._command is not None:
                return self._command.end()
            self._lifeline.cut()
            return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        finally:
            self._connection.close()


def answered(workers: Sequence[Worker[Task, Result]], seconds: float | None) -> list[Worker[Task, Result]]:
    """Those that have an answer or have died, after waiting up to so long for any to."""
    ready = wait([each.fileno() for each in workers], seconds)
    return [each for each in workers if each.fileno() in ready]


def isolated(work: Callable[[], Result], seconds: float) -> Result | Death:
    """Do the work in a child process."""
    worker: Worker[None, Result] = Worker(lambda _: work())
    try:
        worker.send(None)
        return worker.receive(seconds)
    finally:
        worker.end()


def run_jobs(jobs: Sequence[Callable[[], Result]], most: int) -> Iterator[tuple[int, Result | None]]:
    """Each job's index and result as it finishes, in so many workers. It is None if its worker died."""
    if not hasattr(os, "fork"):
        yield from ((index, job()) for index, job in enumerate(jobs))
        return
    pending = deque(range(len(jobs)))
    workers: list[Worker[int, Result]] = []
    try:
        while pending or workers:
            while pending and len(workers) < most:
                workers.append(Worker(lambda index: jobs[index]()))
                workers[-1].send(pending.popleft())
            for worker in answered(workers, None):
                index, result = worker.tasks[0], worker.receive()
                if pending and not worker.ended:
                    worker.send(pending.popleft())
                else:
                    worker.end()
                    workers.remove(worker)
                yield index, None if isinstance(result, Death) else result
    finally:
        for worker in workers:
            worker.end()


if __name__ == "__main__":
    _parent = Connection(int(sys.argv[1]))
    _serve(_parent.recv(), _parent)
