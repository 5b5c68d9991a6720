"""Which commands a finding may run.

A finding names its adapter or C compiler, and findings get passed around. So a command from a file
is run only if this user has given it to a campaign before.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path


def _marker(command: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "assay", "commands", sha256(command.encode(errors="replace")).hexdigest())


def trust(command: str) -> None:
    with suppress(OSError):  # then a replay must spell the command out, as the finding's own does
        _marker(command).parent.mkdir(parents=True, exist_ok=True)
        _marker(command).touch()


def is_trusted(command: str) -> bool:
    """A relative cache would lie among the files that came with the finding."""
    return _marker(command).is_absolute() and os.path.exists(_marker(command))
