"""Results that are kept on disk between runs: proofs, matchers and machine code.

An entry is named by a digest of the build and of its key, and starts with a checksum of that name and its
contents. So one that is stale, damaged or renamed is never used, and neither is one that another user could
have written. A cache that cannot be read or written is just no cache.
"""

import os
import re
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from assay.spec.build import build_digest, is_current
from assay.spec.files import write_atomically

MOST_BYTES, MOST_ENTRIES = 256 << 20, 4000  # of each cache; the entries that were used longest ago go first
_CHECKSUM_BYTES = 32
_WRITABLE_BY_OTHERS = 0o022
_OUR_FILE = re.compile(r"[0-9a-f]{64}|\.assay-\w+\.tmp")  # an entry, or what a killed writer left


def user_folder(name: str) -> Path | None:
    """None for a relative root, which would lie among whatever files the user has been sent."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "assay", name) if os.path.isabs(root) else None


def _is_private(status: os.stat_result) -> bool:
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & _WRITABLE_BY_OTHERS)


class DiskCache:
    """With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._build = build_digest()  # now, in case a file is edited later
        self._untrimmed = MOST_BYTES  # written since the folder was last measured

    def _name(self, key: str) -> str:
        return sha256(f"{self._build} {key}".encode(errors="surrogatepass")).hexdigest()

    def get(self, key: str) -> bytes | None:
        if self._folder is None:
            return None
        name = self._name(key)
        if not os.path.isfile(self._folder / name):  # opening a pipe would wait
            return None
        with suppress(OSError), open(self._folder / name, "rb") as file:
            if _is_private(os.fstat(file.fileno())):
                checksum, payload = file.read(_CHECKSUM_BYTES), file.read(MOST_BYTES)
                if checksum == sha256(name.encode() + payload).digest():
                    with suppress(OSError):
                        os.utime(self._folder / name, ns=(time.time_ns(),) * 2)
                    return payload
        return None

    def put(self, key: str, payload: bytes) -> None:
        if self._folder is None or not is_current():
            return
        name = self._name(key)
        with suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            (self._folder / name).unlink(missing_ok=True)  # or the new entry would take its permissions
            write_atomically(self._folder / name, sha256(name.encode() + payload).digest() + payload, 0o600)
            self._untrimmed += len(payload) + MOST_BYTES // MOST_ENTRIES
            if self._untrimmed >= MOST_BYTES // 16:
                self._trim(self._folder)

    def _trim(self, folder: Path) -> None:
        self._untrimmed = total = 0
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if _OUR_FILE.fullmatch(entry.name) and entry.is_file()]
        entries.sort(key=lambda entry: -entry.stat().st_mtime_ns)
        for count, entry in enumerate(entries):
            total += entry.stat().st_size
            if count >= MOST_ENTRIES or total > MOST_BYTES:
                os.unlink(entry)
