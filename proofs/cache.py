"""Proofs that are kept on disk, under a digest of all that they depend on.

That is the claim's own text, the solver's version, and the source of the semantics, the rule language
and the prover. Only "proved" is kept. A cache that cannot be read or written is just no cache.
"""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from assay import fastimpl, proofs, spec
from assay.spec.files import write_atomically

_SOURCES = (
    (
        spec,
        (
            "semantics/*.py",
            "ops/*.py",
            "ir/types.py",
            "interpreter/access.py",
            "text/numbers.py",
            "limits.py",
        ),
    ),
    (fastimpl, ("rewrite/model.py", "rewrite/helpers.py", "rewrite/language/*.py", "analysis/transfer.py")),
    (proofs, ("**/*.py",)),
)


@cache
def _foundations() -> bytes:
    digest = hashlib.sha256()
    for package, patterns in _SOURCES:
        root = Path(str(package.__file__)).parent
        for path in sorted(path for pattern in patterns for path in root.glob(pattern)):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    for tool in ("z3-solver", "crosshair-tool"):
        with suppress(metadata.PackageNotFoundError):
            digest.update(f"{tool} {metadata.version(tool)}".encode())
    return digest.digest()


def default_directory() -> Path | None:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "assay", "proofs") if os.path.isabs(root) else None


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
        if self._directory is not None:
            payload = json.dumps(value)
            with suppress(OSError):
                self._directory.mkdir(parents=True, exist_ok=True)
                write_atomically(self._directory / self._key(text), f"{self._key(text + payload)}\n{payload}")
