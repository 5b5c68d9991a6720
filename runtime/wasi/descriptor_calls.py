"""The calls on an open descriptor."""

from __future__ import annotations

import errno
import fcntl
import os
from functools import partial
from struct import Struct

from assay.runtime.wasi import abi
from assay.runtime.wasi.abi import Right, failure
from assay.runtime.wasi.metadata import directory_entries, set_times
from assay.runtime.wasi.process import U32, U64, Process, system_call
from assay.spec.ir.types import I32, I64

_VECTOR = Struct("<2I")  # address, size
_FDSTAT = Struct("<BxH4x2Q")  # type, flags, rights, inheritable rights
_PRESTAT = Struct("<4xI")  # a directory, and the length of its name
_MOST_VECTORS = 1024
_WHENCE = (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END)
_KINDS_OF_ADVICE = 6


class ReaderGone(BrokenPipeError):
    """In place of SIGPIPE, without which a guest that ignores errors might never end."""


def _vectors(process: Process, address: int, count: int) -> list[memoryview]:
    table = process.span(address, _VECTOR.size * count)
    if count > _MOST_VECTORS:
        raise failure(errno.EINVAL)
    vectors = [process.span(start, size) for start, size in _VECTOR.iter_unpack(table)]
    if sum(map(len, vectors)) > I32.mask:
        raise failure(errno.EINVAL)
    return vectors


@system_call(I32, I32, I32, I32)
def fd_read(process: Process, number: int, vectors: int, count: int, result: int) -> None:
    file, done = process.descriptor(number, Right.FD_READ), process.span(result, 4)
    done[:] = U32.pack(file.read(_vectors(process, vectors, count)))


@system_call(I32, I32, I32, I32)
def fd_write(process: Process, number: int, vectors: int, count: int, result: int) -> None:
    file, done = process.descriptor(number, Right.FD_WRITE), process.span(result, 4)
    try:
        done[:] = U32.pack(file.write(_vectors(process, vectors, count)))
    except BrokenPipeError as error:
        if file.broken:
            raise ReaderGone(*error.args) from None
        file.broken = True
        raise


def _seekable(process: Process, number: int, right: int) -> int:
    process.descriptor(number, Right.FD_SEEK)
    return process.descriptor(number, right).host


@system_call(I32, I32, I32, I64, I32)
def fd_pread(process: Process, number: int, vectors: int, count: int, offset: int, result: int) -> None:
    host, done = _seekable(process, number, Right.FD_READ), process.span(result, 4)
    done[:] = U32.pack(os.preadv(host, _vectors(process, vectors, count), _offset(offset)))


@system_call(I32, I32, I32, I64, I32)
def fd_pwrite(process: Process, number: int, vectors: int, count: int, offset: int, result: int) -> None:
    host, done = _seekable(process, number, Right.FD_WRITE), process.span(result, 4)
    done[:] = U32.pack(os.pwritev(host, _vectors(process, vectors, count), _offset(offset)))


def _offset(bits: int) -> int:
    if I64.signed(bits) < 0:
        raise failure(errno.EINVAL)
    return bits


@system_call(I32, I64, I32, I32)
def fd_seek(process: Process, number: int, offset: int, whence: int, result: int) -> None:
    only_tells = offset == 0 and whence == _WHENCE.index(os.SEEK_CUR)
    file = process.descriptor(number, abi.POSITION_RIGHTS if only_tells else Right.FD_SEEK)
    position = process.span(result, 8)
    if whence >= len(_WHENCE):
        raise failure(errno.EINVAL)
    position[:] = U64.pack(os.lseek(file.host, I64.signed(offset), _WHENCE[whence]) & I64.mask)


@system_call(I32, I32)
def fd_tell(process: Process, number: int, result: int) -> None:
    fd_seek(process, number, 0, _WHENCE.index(os.SEEK_CUR), result)


@system_call(I32)
def fd_close(process: Process, number: int) -> None:
    process.descriptor(number)
    process.descriptors.pop(number).close()


@system_call(I32, I32)
def fd_renumber(process: Process, number: int, new_number: int) -> None:
    moved, replaced = process.descriptor(number), process.descriptor(new_number)
    if moved is not replaced:
        process.descriptors[new_number] = process.descriptors.pop(number)
        replaced.close()


@system_call(I32)
def fd_sync(process: Process, number: int) -> None:
    os.fsync(process.descriptor(number, Right.FD_SYNC).host)


@system_call(I32)
def fd_datasync(process: Process, number: int) -> None:
    getattr(os, "fdatasync", os.fsync)(process.descriptor(number, Right.FD_DATASYNC | Right.FD_SYNC).host)


@system_call(I32, I64, I64, I32)
def fd_advise(process: Process, number: int, _offset: int, _size: int, advice: int) -> None:
    """Advice changes no result, so it is checked and not passed on."""
    process.descriptor(number, Right.FD_ADVISE)
    if advice >= _KINDS_OF_ADVICE:
        raise failure(errno.EINVAL)


@system_call(I32, I64, I64)
def fd_allocate(process: Process, number: int, offset: int, size: int) -> None:
    file = process.descriptor(number, Right.FD_ALLOCATE)
    if not hasattr(os, "posix_fallocate"):
        raise failure(errno.ENOTSUP)
    os.posix_fallocate(file.host, _offset(offset), _offset(size))


@system_call(I32, I32)
def fd_fdstat_get(process: Process, number: int, result: int) -> None:
    file = process.descriptor(number)
    process.put(result, _FDSTAT.pack(file.type, file.flags, file.rights, file.inheritable))


@system_call(I32, I32)
def fd_fdstat_set_flags(process: Process, number: int, flags: int) -> None:
    file = process.descriptor(number, Right.FD_FDSTAT_SET_FLAGS)
    if abi.host_flags(flags ^ file.flags, abi.DESCRIPTOR_FLAGS) & ~(os.O_APPEND | os.O_NONBLOCK):
        raise failure(errno.EINVAL)  # the host would ignore it
    fcntl.fcntl(file.host, fcntl.F_SETFL, abi.host_flags(flags, abi.DESCRIPTOR_FLAGS))
    file.flags = flags


@system_call(I32, I64, I64)
def fd_fdstat_set_rights(process: Process, number: int, rights: int, inheritable: int) -> None:
    file = process.descriptor(number)
    if rights & ~file.rights or inheritable & ~file.inheritable:
        raise failure(abi.ENOTCAPABLE)
    file.rights, file.inheritable = rights, inheritable


@system_call(I32, I32)
def fd_filestat_get(process: Process, number: int, result: int) -> None:
    process.put(result, process.descriptor(number, Right.FD_FILESTAT_GET).filestat())


@system_call(I32, I64)
def fd_filestat_set_size(process: Process, number: int, size: int) -> None:
    os.ftruncate(process.descriptor(number, Right.FD_FILESTAT_SET_SIZE).host, _offset(size))


@system_call(I32, I64, I64, I32)
def fd_filestat_set_times(process: Process, number: int, accessed: int, written: int, flags: int) -> None:
    host = process.descriptor(number, Right.FD_FILESTAT_SET_TIMES).host
    set_times(partial(os.utime, host), os.fstat(host), accessed, written, flags)


def _granted_name(process: Process, number: int) -> bytes:
    """A C library lists its directories until it hears `badf`, and gives up at any other error."""
    name = process.descriptor(number).granted_as
    if name is None:
        raise failure(errno.EBADF)
    return name


@system_call(I32, I32)
def fd_prestat_get(process: Process, number: int, result: int) -> None:
    process.put(result, _PRESTAT.pack(len(_granted_name(process, number))))


@system_call(I32, I32, I32)
def fd_prestat_dir_name(process: Process, number: int, address: int, size: int) -> None:
    name, room = _granted_name(process, number), process.span(address, size)
    if len(name) > size:
        raise failure(errno.ENAMETOOLONG)
    room[: len(name)] = name


@system_call(I32, I32, I32, I64, I32)
def fd_readdir(process: Process, number: int, address: int, size: int, cookie: int, result: int) -> None:
    """The last entry is cut where the room ends: a full buffer tells the guest that there may be more."""
    directory = process.descriptor(number, Right.FD_READDIR)
    room, used = process.span(address, size), process.span(result, 4)
    if cookie == 0 or not directory.entries:
        directory.entries = directory_entries(directory.host)
    listing = bytearray()
    while cookie < len(directory.entries) and len(listing) < size:
        listing += directory.entries[cookie][: size - len(listing)]
        cookie += 1
    room[: len(listing)] = listing
    used[:] = U32.pack(len(listing))
