"""Proofs that are kept on disk, under a digest of all that they depend on.

That is the claim's own text, the solver's version, and the digest of the build. Only "proved" is kept.
A cache that cannot be read or written is just no cache.
"""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from assay.spec.build import build_digest, cache_folder, is_current
from assay.spec.files import write_atomically


@cache
def _foundations() -> bytes:
    digest = hashlib.sha256(build_digest().encode())
    for tool in ("z3-solver", "crosshair-tool"):
        with suppress(metadata.PackageNotFoundError):
            digest.update(f"{tool} {metadata.version(tool)}".encode())
    return digest.digest()


def default_directory() -> Path | None:
    return cache_folder("proofs")


class Cache:
    """With no directory, it keeps nothing."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._foundations = _foundations()  # now, in case a file is edited while proofs run

    def _key(self, text: str) -> str:
        return hashlib.sha256(self._foundations + text.encode(errors="surrogatepass")).hexdigest()

    def get(self, text: str) -> Any:
        """None if it is absent or damaged."""
        if self._directory is not None:
            with suppress(OSError, ValueError):
                check, payload = (
                    (self._directory / self._key(text)).read_text(encoding="utf-8").split("\n", 1)
                )
                if check == self._key(text + payload):
                    return json.loads(payload)
        return None

    def put(self, text: str, value: object) -> None:
        if self._directory is not None and is_current():
            payload = json.dumps(value)
            with suppress(OSError):
                self._directory.mkdir(parents=True, exist_ok=True)
                write_atomically(self._directory / self._key(text), f"{self._key(text + payload)}\n{payload}")
