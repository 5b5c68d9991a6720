"""Ctrl-C for a command whose main thread may be in native code, where Python cannot raise anything.

The signal's own handler writes to a socket, which wakes a second thread. That one gives
`KeyboardInterrupt` a moment to arrive in the usual way, and otherwise ends the process. The compiled
code needs no checks for this.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_GRACE_SECONDS = 0.25


def exit_interrupted() -> NoReturn:
    """Without waiting for a thread that is in native code."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(128 + signal.SIGINT)


def _watch(signals: socket.socket, left: threading.Event) -> None:
    while numbers := signals.recv(64):
        if signal.SIGINT in numbers and not left.wait(_GRACE_SECONDS):
            exit_interrupted()


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Within this, Ctrl-C raises `KeyboardInterrupt` if it can, and otherwise exits with status 130."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    left = threading.Event()
    watcher = threading.Thread(target=_watch, args=(reader, left), daemon=True)
    watcher.start()
    previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    try:
        yield
    finally:
        left.set()
        signal.set_wakeup_fd(previous)
        writer.shutdown(socket.SHUT_WR)
        watcher.join()
        reader.close()
        writer.close()
