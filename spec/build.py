"""One digest of all of Assay's source. Every cache is keyed by it, so none can outlive a change."""

import hashlib
import os
from functools import cache
from pathlib import Path

_SUFFIXES = (".py", ".rules", ".jinja")
_WITHOUT_SOURCE = ("__pycache__", "cases")


@cache
def _file_digest(path: str, _changed: int) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _present_digest() -> str:
    root, files = os.path.dirname(os.path.dirname(__file__)), []
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if name not in _WITHOUT_SOURCE)
        files += [os.path.join(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)]
    assert os.path.join(root, "__main__.py") in files, f"{root} is not the package `assay`"
    return hashlib.sha256(
        b"".join(_file_digest(path, os.stat(path).st_mtime_ns) for path in files)
    ).hexdigest()


@cache
def build_digest() -> str:
    return _present_digest()


def is_current() -> bool:
    """False once a file has been edited under this process, which then must write no cache."""
    return build_digest() == _present_digest()


def is_compiled() -> bool:
    """Whether this is the build whose hot modules mypyc has compiled."""
    from assay.spec.ir import graph

    return not str(graph.__file__).endswith(".py")
