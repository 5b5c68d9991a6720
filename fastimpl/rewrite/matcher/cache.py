"""The shipped rules' matchers, each compiled on first use and kept as Python keeps its own bytecode.

A file starts with a digest of everything that its contents depend on, and one of the contents, so a
stale or damaged file is never used. Where nothing can be written, each process compiles its own.
"""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import source_hash
from pathlib import Path
from types import CodeType

from assay import spec
from assay.spec.files import write_atomically

_REWRITE = Path(__file__).parent.parent
RULES = _REWRITE.parent / "rules"


@cache
def fingerprint() -> bytes:
    root = Path(spec.__file__).parent
    folders = (_REWRITE / "language", _REWRITE / "matcher", root / "ops", root / "semantics")
    paths = (
        *sorted(RULES.glob("*.rules")),
        *(path for folder in folders for path in sorted(folder.glob("*.py"))),
        *(_REWRITE / name for name in ("model.py", "helpers.py", "library.py")),
        root / "text" / "numbers.py",
        root / "ir" / "types.py",
    )
    return source_hash(b"\0".join(path.read_bytes() for path in paths))


def folders() -> Iterator[Path]:
    name = f"matchers.{sys.implementation.cache_tag}"
    yield RULES / "__pycache__" / name
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(user):
        yield Path(user, "assay", f"{name}.{fingerprint().hex()}")


def cached(name: str, build: Callable[[], CodeType]) -> CodeType:
    digest = fingerprint()
    size = len(digest)
    for folder in folders():
        with suppress(OSError):
            data = (folder / name).read_bytes()
            if data[:size] == digest and data[size : 2 * size] == source_hash(data[2 * size :]):
                found: CodeType = marshal.loads(data[2 * size :])
                return found
    code = build()
    payload = marshal.dumps(code)
    if fingerprint.__wrapped__() == digest:  # or else a file has been edited since this process began
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / name, digest + source_hash(payload) + payload)
                break
    return code
