"""Which commands a finding may run.

A finding names its adapter or C compiler, and findings get passed around. So a command from a file
is run only if this user has given it to a campaign before.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from assay.spec.cache import user_folder


def _marker(command: str) -> Path | None:
    folder = user_folder("commands")
    return folder and folder / sha256(command.encode(errors="replace")).hexdigest()


def trust(command: str) -> None:
    if marker := _marker(command):
        with suppress(OSError):  # then a replay must spell the command out, as the finding's own does
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def is_trusted(command: str) -> bool:
    marker = _marker(command)
    return marker is not None and os.path.exists(marker)
