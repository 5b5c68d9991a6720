"""A child that answers one line with one line. Whatever it does instead costs bounded time and memory."""

from __future__ import annotations

import os
import selectors
import shlex
import subprocess
import time
import weakref
from contextlib import suppress

from assay.runtime.processes import Command
from assay.spec.diagnostics import printable
from assay.spec.errors import ToolError

_TAIL_BYTES = 2000  # of standard error
_SHOWN_CHARS = 200
_GRACE_SECONDS = 0.5


class Misbehaved(Exception):
    """The child broke the protocol. The message says how, as in "the adapter …"."""


class TimedOut(Misbehaved):
    pass


def excerpt(data: bytes) -> str:
    text = data[: 4 * _SHOWN_CHARS].decode(errors="replace")
    return repr(text[:_SHOWN_CHARS]) + "…" * (len(text) > _SHOWN_CHARS)


def _end(child: Command, owner: int, grace: float) -> None:
    """Closing its input asks it to go. Whatever it started goes with it."""
    if os.getpid() == owner and child.stdin:  # a fork inherits the object, and not the child
        with child, suppress(subprocess.TimeoutExpired):
            child.stdin.close()
            child.wait(grace)


class LineProcess:
    def __init__(self, command: str) -> None:
        pipe = subprocess.PIPE
        try:
            self._child = Command(shlex.split(command), bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe)
        except OSError as error:
            raise ToolError(f"the adapter {command!r} cannot be started: {error.strerror}") from None
        streams = self._child.stdin, self._child.stdout, self._child.stderr
        self._input, self._output, self._errors = (stream.fileno() for stream in streams if stream)
        for descriptor in (self._input, self._output, self._errors):
            os.set_blocking(descriptor, False)
        self._tail = b""
        self.close = weakref.finalize(self, _end, self._child, os.getpid(), _GRACE_SECONDS)

    def kill(self) -> None:
        if self.close.detach():
            _end(self._child, os.getpid(), 0)

    def _read_errors(self) -> bool:
        """Whether there may be more."""
        try:
            data = os.read(self._errors, 1 << 16)
        except BlockingIOError:
            return True
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        return bool(data)

    @property
    def recent_errors(self) -> str:
        """The end of what it wrote to standard error since the last request."""
        self._read_errors()
        lines = self._tail.decode(errors="replace").strip().splitlines()[-12:]
        return "\n".join(map(printable, lines))

    def _ending(self) -> str:
        try:
            status = self._child.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its output"
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def exchange(self, request: bytes, seconds: float, most_bytes: int) -> bytes:
        deadline = time.monotonic() + seconds
        unsent, heard, self._tail = memoryview(request + b"\n"), bytearray(), b""

        def failure(what: str) -> Misbehaved:
            return Misbehaved(f"{what}, having said {excerpt(bytes(heard)) if heard else 'nothing'}")

        with selectors.DefaultSelector() as selector:
            selector.register(self._input, selectors.EVENT_WRITE)
            selector.register(self._output, selectors.EVENT_READ)
            selector.register(self._errors, selectors.EVENT_READ)
            while (left := deadline - time.monotonic()) > 0:
                for key, _ in selector.select(left):
                    if key.fd == self._input:
                        try:
                            unsent = unsent[os.write(key.fd, unsent[: 1 << 16]) :]
                        except BrokenPipeError:
                            unsent = unsent[:0]
                        if not unsent:
                            selector.unregister(key.fd)
                    elif key.fd == self._errors:
                        if not self._read_errors():
                            selector.unregister(key.fd)
                    elif not (data := os.read(key.fd, 1 << 20)):
                        raise failure(self._ending())
                    else:
                        heard += data
                        if b"\n" in data:
                            line, _, rest = bytes(heard).partition(b"\n")
                            if rest or unsent:
                                raise failure(
                                    "wrote more than one line for a request" if rest else "spoke too soon"
                                )
                            return line
                        if len(heard) > most_bytes:
                            raise failure(f"wrote more than {most_bytes} bytes without ending the line")
        raise TimedOut(f"{failure(f'gave no answer within {seconds:g} seconds')} (does it flush each line?)")
