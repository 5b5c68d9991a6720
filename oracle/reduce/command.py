"""A user's shell command as the test of whether a candidate is of interest."""

from __future__ import annotations

import os
import shlex
import tempfile

from assay.runtime.processes import run_command


class CommandTest:
    """The candidate's path replaces `{}`, or else is added last. A command that hangs rejects it."""

    def __init__(self, command: str, seconds: float) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="assay-reduce-")
        self._path = os.path.join(self._folder.name, "candidate.air")
        quoted = shlex.quote(self._path)
        self._command = command.replace("{}", quoted) if "{}" in command else f"{command} {quoted}"
        self._seconds = seconds
        self.output = ""  # the start of what the last run wrote

    def __enter__(self) -> CommandTest:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def accepts(self, text: str) -> bool:
        with open(self._path, "w", encoding="utf-8") as file:
            file.write(text)
        code, self.output = run_command(self._command, self._seconds, shell=True)
        return code == 0
