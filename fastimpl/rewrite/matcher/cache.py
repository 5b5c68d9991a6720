"""The shipped rules' matchers, compiled once and kept on disk as Python keeps its own bytecode.

The file starts with a digest of everything that its contents depend on, and one of the contents, so
a stale or damaged file is never used. Where nothing can be written, each process compiles its own.
"""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import source_hash
from pathlib import Path

from assay import spec
from assay.spec.files import write_atomically

Compiled = dict[tuple[str, str], bytes]  # marshalled code, by the names of the operation and the type

_REWRITE = Path(__file__).parent.parent
RULES = _REWRITE.parent / "rules"


def _fingerprint() -> bytes:
    root = Path(spec.__file__).parent
    folders = (_REWRITE, _REWRITE / "language", _REWRITE / "matcher", root / "ops", root / "semantics")
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    paths = (*sorted(RULES.glob("*.rules")), *sources, root / "text" / "numbers.py", root / "ir" / "types.py")
    return source_hash(b"\0".join(path.read_bytes() for path in paths))


def _places(fingerprint: bytes) -> Iterator[Path]:
    tag = sys.implementation.cache_tag
    yield RULES / "__pycache__" / f"matchers.{tag}.bin"
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(user):
        yield Path(user, "assay", f"matchers.{tag}.{fingerprint.hex()}.bin")


def cached(build: Callable[[], Compiled]) -> Compiled:
    fingerprint = _fingerprint()
    size = len(fingerprint)
    for path in _places(fingerprint):
        with suppress(OSError):
            data = path.read_bytes()
            if data[:size] == fingerprint and data[size : 2 * size] == source_hash(data[2 * size :]):
                found: Compiled = marshal.loads(data[2 * size :])
                return found
    compiled = build()
    payload = marshal.dumps(compiled)
    if _fingerprint() == fingerprint:  # or else a file was edited meanwhile
        for path in _places(fingerprint):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, fingerprint + source_hash(payload) + payload)
                break
    return compiled
