"""The shipped rules' matchers, as bytecode. A wheel has them all; otherwise each is made on first use."""

import marshal
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import CodeType

from assay.spec.build import build_digest
from assay.spec.cache import DiskCache, user_folder

RULES = Path(__file__).parent.parent.parent / "rules"


@cache
def disk() -> DiskCache:
    return DiskCache(user_folder("matchers"))


def _bundle() -> Path:
    return RULES / f"matchers.{sys.implementation.cache_tag}.{build_digest()[:16]}"


@cache
def _bundled() -> dict[str, bytes]:
    found: dict[str, bytes] = marshal.loads(_bundle().read_bytes()) if _bundle().exists() else {}
    return found


def write_bundle(matchers: Mapping[str, CodeType]) -> None:
    _bundle().write_bytes(marshal.dumps({name: marshal.dumps(code) for name, code in matchers.items()}))


def cached(name: str, build: Callable[[], CodeType]) -> CodeType:
    key = f"{name} {sys.implementation.cache_tag}"
    if payload := _bundled().get(name) or disk().get(key):
        found: CodeType = marshal.loads(payload)
        return found
    code = build()
    disk().put(key, marshal.dumps(code))
    return code
