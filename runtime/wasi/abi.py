"""The numbers of the interface. Flags are plain integers, since `IntFlag` would slow every call."""

from __future__ import annotations

import errno
import os
import stat
from enum import IntEnum

MODULE = "wasi_snapshot_preview1"

_ERROR_NAMES = """
    2BIG ACCES ADDRINUSE ADDRNOTAVAIL AFNOSUPPORT AGAIN ALREADY BADF BADMSG BUSY CANCELED CHILD CONNABORTED
    CONNREFUSED CONNRESET DEADLK DESTADDRREQ DOM DQUOT EXIST FAULT FBIG HOSTUNREACH IDRM ILSEQ INPROGRESS
    INTR INVAL IO ISCONN ISDIR LOOP MFILE MLINK MSGSIZE MULTIHOP NAMETOOLONG NETDOWN NETRESET NETUNREACH
    NFILE NOBUFS NODEV NOENT NOEXEC NOLCK NOLINK NOMEM NOMSG NOPROTOOPT NOSPC NOSYS NOTCONN NOTDIR NOTEMPTY
    NOTRECOVERABLE NOTSOCK NOTSUP NOTTY NXIO OVERFLOW OWNERDEAD PERM PIPE PROTO PROTONOSUPPORT PROTOTYPE
    RANGE ROFS SPIPE SRCH STALE TIMEDOUT TXTBSY XDEV
"""
ENOTCAPABLE = -1  # the one error that the host has no number for
_ERRORS: dict[int | None, int] = {
    host: guest
    for guest, host in enumerate(
        [*(getattr(errno, f"E{name}") for name in _ERROR_NAMES.split()), ENOTCAPABLE], start=1
    )
}


def failure(code: int) -> OSError:
    """A call fails as the host's do, with one of the host's numbers."""
    return OSError(code, "refused by WASI")


def guest_error(code: int | None) -> int:
    return _ERRORS.get(code, _ERRORS[errno.EIO])


class Right:
    FD_DATASYNC = 1 << 0
    FD_READ = 1 << 1
    FD_SEEK = 1 << 2
    FD_FDSTAT_SET_FLAGS = 1 << 3
    FD_SYNC = 1 << 4
    FD_TELL = 1 << 5
    FD_WRITE = 1 << 6
    FD_ADVISE = 1 << 7
    FD_ALLOCATE = 1 << 8
    PATH_CREATE_DIRECTORY = 1 << 9
    PATH_CREATE_FILE = 1 << 10
    PATH_LINK_SOURCE = 1 << 11
    PATH_LINK_TARGET = 1 << 12
    PATH_OPEN = 1 << 13
    FD_READDIR = 1 << 14
    PATH_READLINK = 1 << 15
    PATH_RENAME_SOURCE = 1 << 16
    PATH_RENAME_TARGET = 1 << 17
    PATH_FILESTAT_GET = 1 << 18
    PATH_FILESTAT_SET_SIZE = 1 << 19
    PATH_FILESTAT_SET_TIMES = 1 << 20
    FD_FILESTAT_GET = 1 << 21
    FD_FILESTAT_SET_SIZE = 1 << 22
    FD_FILESTAT_SET_TIMES = 1 << 23
    PATH_SYMLINK = 1 << 24
    PATH_REMOVE_DIRECTORY = 1 << 25
    PATH_UNLINK_FILE = 1 << 26
    POLL_FD_READWRITE = 1 << 27


ALL_RIGHTS = (1 << 28) - 1
TRANSFER_RIGHTS = Right.FD_READ | Right.FD_WRITE
POSITION_RIGHTS = Right.FD_SEEK | Right.FD_TELL
LOOKUP_RIGHTS = Right.FD_READDIR | sum(bit for name, bit in vars(Right).items() if name.startswith("PATH_"))
STREAM_RIGHTS = Right.FD_FILESTAT_GET | Right.POLL_FD_READWRITE
FILE_RIGHTS = ALL_RIGHTS & ~LOOKUP_RIGHTS
DIRECTORY_RIGHTS = (
    LOOKUP_RIGHTS | Right.FD_DATASYNC | Right.FD_SYNC | Right.FD_FILESTAT_GET | Right.FD_FILESTAT_SET_TIMES
)

# The host's flag for each bit of the guest's, from the lowest.
OPEN_FLAGS = (os.O_CREAT, os.O_DIRECTORY, os.O_EXCL, os.O_TRUNC)
DESCRIPTOR_FLAGS = (os.O_APPEND, os.O_DSYNC, os.O_NONBLOCK, os.O_SYNC, os.O_SYNC)


def host_flags(flags: int, meanings: tuple[int, ...]) -> int:
    if flags >> len(meanings):
        raise failure(errno.EINVAL)
    host = 0
    for bit, meaning in enumerate(meanings):
        if flags >> bit & 1:
            host |= meaning
    return host


class FileType(IntEnum):
    UNKNOWN = 0
    BLOCK_DEVICE = 1
    CHARACTER_DEVICE = 2
    DIRECTORY = 3
    REGULAR_FILE = 4
    SOCKET_STREAM = 6
    SYMBOLIC_LINK = 7


_FILE_TYPES = {
    stat.S_IFBLK: FileType.BLOCK_DEVICE,
    stat.S_IFCHR: FileType.CHARACTER_DEVICE,
    stat.S_IFDIR: FileType.DIRECTORY,
    stat.S_IFREG: FileType.REGULAR_FILE,
    stat.S_IFSOCK: FileType.SOCKET_STREAM,
    stat.S_IFLNK: FileType.SYMBOLIC_LINK,
}


def file_type(status: os.stat_result) -> FileType:
    return _FILE_TYPES.get(stat.S_IFMT(status.st_mode), FileType.UNKNOWN)
