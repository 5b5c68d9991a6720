"""The calls that name a file by a directory's descriptor and a path. None lets the host follow a link."""

from __future__ import annotations

import errno
import os
from functools import partial

from assay.runtime.wasi import abi
from assay.runtime.wasi.abi import Right, failure
from assay.runtime.wasi.descriptors import opened
from assay.runtime.wasi.metadata import filestat, set_times
from assay.runtime.wasi.paths import LONGEST_PATH, Last, Resolved, check_relative
from assay.runtime.wasi.process import U32, Process, system_call
from assay.spec.ir.types import I32, I64

_ACCESS = {Right.FD_WRITE: os.O_WRONLY, abi.TRANSFER_RIGHTS: os.O_RDWR}
_EXCLUSIVE = os.O_CREAT | os.O_EXCL


def _path(process: Process, address: int, size: int) -> bytes:
    text = process.span(address, size)
    if size > LONGEST_PATH:
        raise failure(errno.ENAMETOOLONG)
    return bytes(text)


def _resolve(
    process: Process, number: int, right: int, address: int, size: int, last: Last = Last.ENTRY
) -> Resolved:
    return Resolved(process.descriptor(number, right).host, _path(process, address, size), last)


def _last(lookup_flags: int) -> Last:
    if lookup_flags > 1:
        raise failure(errno.EINVAL)
    return Last.TARGET if lookup_flags else Last.LINK


@system_call(I32, I32, I32, I32, I32, I64, I64, I32, I32)
def path_open(
    process: Process,
    number: int,
    lookup: int,
    path: int,
    size: int,
    open_flags: int,
    rights: int,
    inheritable: int,
    flags: int,
    result: int,
) -> None:
    directory, new_number = process.descriptor(number, Right.PATH_OPEN), process.span(result, 4)
    mode = abi.host_flags(open_flags, abi.OPEN_FLAGS) | abi.host_flags(flags, abi.DESCRIPTOR_FLAGS)
    mode |= _ACCESS.get(rights & abi.TRANSFER_RIGHTS, os.O_RDONLY) | os.O_NOFOLLOW | os.O_NOCTTY
    if (rights | inheritable) & abi.ALL_RIGHTS & ~directory.inheritable:
        raise failure(abi.ENOTCAPABLE)
    if mode & os.O_CREAT:
        process.descriptor(number, Right.PATH_CREATE_FILE)
    if mode & os.O_TRUNC:
        process.descriptor(number, Right.PATH_FILESTAT_SET_SIZE)
    if mode & os.O_DIRECTORY and mode & (os.O_CREAT | os.O_TRUNC):
        raise failure(errno.EINVAL)  # some hosts would make a file and then fail
    last = Last.LINK if mode & _EXCLUSIVE == _EXCLUSIVE else _last(lookup)
    text = _path(process, path, size)
    if mode & os.O_CREAT and text.endswith(b"/"):
        last = Last.ENTRY
    with Resolved(directory.host, text, last) as at:
        if at.slash:
            raise failure(errno.EISDIR)
        file = opened(os.open(at.name, mode, 0o666, dir_fd=at.parent))
    # Programs that were tested on wasmtime ask only to read or write, and count on the other rights.
    file.rights &= directory.inheritable & (rights | ~abi.TRANSFER_RIGHTS)
    file.inheritable &= directory.inheritable
    file.flags = flags
    new_number[:] = U32.pack(process.add(file))


@system_call(I32, I32, I32, I32, I32)
def path_filestat_get(process: Process, number: int, lookup: int, path: int, size: int, result: int) -> None:
    with _resolve(process, number, Right.PATH_FILESTAT_GET, path, size, _last(lookup)) as at:
        process.put(result, filestat(at.status()))


@system_call(I32, I32, I32, I32, I64, I64, I32)
def path_filestat_set_times(
    process: Process, number: int, lookup: int, path: int, size: int, accessed: int, written: int, flags: int
) -> None:
    with _resolve(process, number, Right.PATH_FILESTAT_SET_TIMES, path, size, _last(lookup)) as at:
        utime = partial(os.utime, at.name, dir_fd=at.parent, follow_symlinks=False)
        set_times(utime, at.status(), accessed, written, flags)


@system_call(I32, I32, I32)
def path_create_directory(process: Process, number: int, path: int, size: int) -> None:
    with _resolve(process, number, Right.PATH_CREATE_DIRECTORY, path, size) as at:
        os.mkdir(at.name, dir_fd=at.parent)


@system_call(I32, I32, I32)
def path_remove_directory(process: Process, number: int, path: int, size: int) -> None:
    with _resolve(process, number, Right.PATH_REMOVE_DIRECTORY, path, size) as at:
        os.rmdir(at.name, dir_fd=at.parent)


@system_call(I32, I32, I32)
def path_unlink_file(process: Process, number: int, path: int, size: int) -> None:
    with _resolve(process, number, Right.PATH_UNLINK_FILE, path, size) as at:
        if at.slash:
            at.require_directory()
        os.unlink(at.name, dir_fd=at.parent)


@system_call(I32, I32, I32, I32, I32, I32)
def path_rename(
    process: Process, number: int, path: int, size: int, new_number: int, new_path: int, new_size: int
) -> None:
    with (
        _resolve(process, number, Right.PATH_RENAME_SOURCE, path, size) as old,
        _resolve(process, new_number, Right.PATH_RENAME_TARGET, new_path, new_size) as new,
    ):
        if old.slash or new.slash:
            old.require_directory()
        os.rename(old.name, new.name, src_dir_fd=old.parent, dst_dir_fd=new.parent)


def _refuse_slash(link: Resolved) -> None:
    """A new link cannot be a directory."""
    if link.slash:
        link.status()
        raise failure(errno.EEXIST)


@system_call(I32, I32, I32, I32, I32, I32, I32)
def path_link(
    process: Process,
    number: int,
    lookup: int,
    path: int,
    size: int,
    new_number: int,
    new_path: int,
    new_size: int,
) -> None:
    with (
        _resolve(process, number, Right.PATH_LINK_SOURCE, path, size, _last(lookup)) as old,
        _resolve(process, new_number, Right.PATH_LINK_TARGET, new_path, new_size) as new,
    ):
        _refuse_slash(new)
        os.link(old.name, new.name, src_dir_fd=old.parent, dst_dir_fd=new.parent, follow_symlinks=False)


@system_call(I32, I32, I32, I32, I32)
def path_symlink(process: Process, target: int, target_size: int, number: int, path: int, size: int) -> None:
    contents = _path(process, target, target_size)
    check_relative(contents)
    with _resolve(process, number, Right.PATH_SYMLINK, path, size) as at:
        _refuse_slash(at)
        os.symlink(contents, at.name, dir_fd=at.parent)


@system_call(I32, I32, I32, I32, I32, I32)
def path_readlink(
    process: Process, number: int, path: int, size: int, address: int, room_size: int, result: int
) -> None:
    room, used = process.span(address, room_size), process.span(result, 4)
    with _resolve(process, number, Right.PATH_READLINK, path, size, Last.LINK) as at:
        contents = os.readlink(at.name, dir_fd=at.parent)
    check_relative(contents)  # an absolute one would show where things are on the host
    count = min(len(contents), room_size)
    room[:count] = contents[:count]
    used[:] = U32.pack(count)
