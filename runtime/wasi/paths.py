"""Resolving a guest's path without leaving the directory that it starts from.

The host is only ever asked about one name in one open directory. That name has no slash and is not `..`,
and the host is told not to follow it if it is a symbolic link. Links are read and expanded here, and `..`
goes back to a directory that this walk has already opened. So neither a link that appears meanwhile nor a
directory that was renamed can lead anywhere else.
"""

from __future__ import annotations

import errno
import os
from enum import Enum, auto

from assay.runtime.wasi.abi import FileType, failure, file_type

LONGEST_PATH = 4095
_MOST_LINKS = 40
_DESCEND = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Last(Enum):
    """What the last name of a path stands for."""

    TARGET = auto()  # what it leads to, if it is a link
    LINK = auto()  # the link itself, unless a slash follows
    ENTRY = auto()  # an entry to make, move or remove, even if a slash follows


def check_relative(path: bytes) -> None:
    if b"\0" in path:
        raise failure(errno.EINVAL)
    if not path:
        raise failure(errno.ENOENT)
    if path.startswith(b"/"):
        raise failure(errno.EPERM)


def _pending_names(path: bytes) -> list[bytes]:
    """In reverse. A final slash becomes `.`, so that the name before it must be a directory."""
    check_relative(path)
    names = [name for name in reversed(path.split(b"/")) if name]
    return [b".", *names] if path.endswith(b"/") else names


class Resolved:
    """Within `with`, the path is `name` in the host's open directory `parent`.

    `slash` says that an `ENTRY` was written with a final slash, which the caller must give its meaning.
    """

    def __init__(self, start: int, path: bytes, last: Last) -> None:
        self._directories = [start]
        self._path = path
        self._last = last
        self.slash = last is Last.ENTRY and path.endswith(b"/")

    @property
    def parent(self) -> int:
        return self._directories[-1]

    def __enter__(self) -> Resolved:
        try:
            self.name = self._walk()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        while len(self._directories) > 1:
            os.close(self._directories.pop())

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.parent, follow_symlinks=False)

    def require_directory(self) -> None:
        if file_type(self.status()) is not FileType.DIRECTORY:
            raise failure(errno.ENOTDIR)

    def _link_target(self, name: bytes) -> bytes | None:
        try:
            return os.readlink(name, dir_fd=self.parent)
        except OSError:
            return None

    def _descend(self, name: bytes) -> bytes | None:
        """Enter a directory, or give the target of the link that is there instead."""
        try:
            self._directories.append(os.open(name, _DESCEND, dir_fd=self.parent))
        except OSError:
            if target := self._link_target(name):
                return target
            raise
        return None

    def _walk(self) -> bytes:
        pending, links = _pending_names(self._path), 0
        if self.slash:
            del pending[0]
        while pending:
            name = pending.pop()
            if name == b"..":
                if len(self._directories) == 1:
                    raise failure(errno.EPERM)
                os.close(self._directories.pop())
            elif name != b".":
                if pending:
                    target = self._descend(name)
                elif self._last is not Last.TARGET or not (target := self._link_target(name)):
                    return name
                if target:
                    links += 1
                    if links > _MOST_LINKS:
                        raise failure(errno.ELOOP)
                    pending += _pending_names(target)
        return b"."
