"""Proofs that are kept on disk, under a digest of all that they depend on.

That is the claim's own text, the solver's version, and the digest of the build. Only "proved" is kept.
"""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from assay.spec.cache import DiskCache, user_folder


@cache
def _tools() -> str:
    versions = []
    for tool in ("z3-solver", "crosshair-tool"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{tool} {metadata.version(tool)}\n")
    return "".join(versions)


def default_directory() -> Path | None:
    return user_folder("proofs")


class Cache:
    """With no directory, it keeps nothing."""

    def __init__(self, directory: Path | None) -> None:
        self._disk = DiskCache(directory)

    def get(self, text: str) -> Any:
        """None if it is absent or damaged."""
        return json.loads(self._disk.get(_tools() + text) or "null")

    def put(self, text: str, value: object) -> None:
        self._disk.put(_tools() + text, json.dumps(value).encode())
