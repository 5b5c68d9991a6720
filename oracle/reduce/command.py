"""A user's shell command as the test of whether a candidate is of interest."""

import shlex
from pathlib import Path

from assay.runtime.processes import run_command


def run_on(command: str, text: str, folder: str, seconds: float) -> tuple[bool, str]:
    """Whether it accepts the text in time, and its output. The path replaces `{}`, or else is added last."""
    path = Path(folder, "candidate.air")
    path.write_text(text, encoding="utf-8")
    quoted = shlex.quote(str(path))
    line = command.replace("{}", quoted) if "{}" in command else f"{command} {quoted}"
    code, output = run_command(line, seconds, shell=True)
    return code == 0, output
