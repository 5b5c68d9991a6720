"""The shipped rules' matchers, each compiled on first use and kept as Python keeps its own bytecode.

A file starts with the digest of the build, and one of the contents, so a
stale or damaged file is never used. Where nothing can be written, each process compiles its own.
"""

from __future__ import annotations

import marshal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import source_hash
from pathlib import Path
from types import CodeType

from assay.spec.build import build_digest, cache_folder, is_current
from assay.spec.files import write_atomically

RULES = Path(__file__).parent.parent.parent / "rules"


def folders() -> Iterator[Path]:
    name = f"matchers.{sys.implementation.cache_tag}"
    yield RULES / "__pycache__" / name
    if folder := cache_folder(f"{name}.{build_digest()[:16]}"):
        yield folder


def cached(name: str, build: Callable[[], CodeType]) -> CodeType:
    digest = source_hash(build_digest().encode())
    size = len(digest)
    for folder in folders():
        with suppress(OSError):
            data = (folder / name).read_bytes()
            if data[:size] == digest and data[size : 2 * size] == source_hash(data[2 * size :]):
                found: CodeType = marshal.loads(data[2 * size :])
                return found
    code = build()
    payload = marshal.dumps(code)
    if is_current():
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / name, digest + source_hash(payload) + payload)
                break
    return code
