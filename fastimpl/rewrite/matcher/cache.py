"""The shipped rules' matchers, each compiled on first use and kept as bytecode."""

import marshal
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import CodeType

from assay.spec.cache import DiskCache, user_folder

RULES = Path(__file__).parent.parent.parent / "rules"


@cache
def disk() -> DiskCache:
    return DiskCache(user_folder("matchers"))


def cached(name: str, build: Callable[[], CodeType]) -> CodeType:
    key = f"{name} {sys.implementation.cache_tag}"
    if payload := disk().get(key):
        found: CodeType = marshal.loads(payload)
        return found
    code = build()
    disk().put(key, marshal.dumps(code))
    return code
