"""What is known of a file, as the guest reads and sets it: its status, its times, a directory's entries."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from struct import Struct

from assay.runtime.wasi.abi import FileType, failure, file_type
from assay.spec.ir.types import I64

FILESTAT = Struct("<8Q")  # device, inode, type, links, size, and the times of access, writing and change
_DIRENT = Struct("<2Q2I")  # the next cookie, inode, length of the name, type
_GIVEN, _NOW = 1, 2  # two bits for the time of access, then two for that of writing


def filestat(status: os.stat_result) -> bytes:
    times = (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)
    return FILESTAT.pack(
        status.st_dev & I64.mask,
        status.st_ino,
        file_type(status),
        status.st_nlink,
        status.st_size,
        *(min(max(each, 0), I64.mask) for each in times),
    )


def set_times(
    utime: Callable[..., None], status: os.stat_result, accessed: int, written: int, flags: int
) -> None:
    """`utime` is `os.utime` for the file, and `status` has the times that stay."""

    def chosen(choice: int, given: int, present: int) -> int:
        if choice > _NOW:
            raise failure(errno.EINVAL)
        return time.time_ns() if choice == _NOW else given if choice == _GIVEN else present

    times = chosen(flags & 3, accessed, status.st_atime_ns), chosen(flags >> 2, written, status.st_mtime_ns)
    if flags == _NOW | _NOW << 2:
        utime()  # which does not need the file's owner
    elif flags:
        utime(ns=times)


def _entry_type(entry: os.DirEntry[str]) -> FileType:
    if entry.is_file(follow_symlinks=False):  # the listing says so, without a system call
        return FileType.REGULAR_FILE
    try:
        return file_type(entry.stat(follow_symlinks=False))
    except OSError:
        return FileType.UNKNOWN


def directory_entries(directory: int) -> list[bytes]:
    """A cookie is an index into these. `..` has the directory's own inode, as nothing above is visible."""
    own = os.fstat(directory).st_ino
    entries = [(name, own, FileType.DIRECTORY) for name in (b".", b"..")]
    with os.scandir(directory) as found:
        entries += [(os.fsencode(each.name), each.inode(), _entry_type(each)) for each in found]
    return [
        _DIRENT.pack(following, inode, len(name), type) + name
        for following, (name, inode, type) in enumerate(entries, start=1)
    ]
