"""Enough of WASI (preview 1) for a program that computes and prints.

The guest gets its arguments, an empty environment, the three standard streams, clocks, random bytes
and exit: no files and no network. Every other call answers "not supported". Each pointer is checked
before the call has any effect, and a bad one answers "bad address".
"""

from __future__ import annotations

import errno
import os
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from itertools import accumulate

from assay.bridges.wasm.binary.syntax import Import
from assay.bridges.wasm.refusal import Cause, Refusal
from assay.spec.diagnostics import shown
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import I32, I64, Signature
from assay.spec.run.data import Datum
from assay.spec.run.engine import Instance

MODULE = "wasi_snapshot_preview1"
_MEMORY = "memory"
_MOST_VECTORS = 1024
_CHUNK = 1 << 20
_CLOCKS = ("time", "monotonic", "process_time", "thread_time")
_CHARACTER_DEVICE, _UNKNOWN_FILE = 2, 0
_RIGHT_TO_READ, _RIGHT_TO_WRITE = 1 << 1, 1 << 6


class Errno(IntEnum):
    """Each is named as the host's, less the E."""

    SUCCESS = 0
    ACCES = 2
    AGAIN = 6
    BADF = 8
    CONNREFUSED = 14
    CONNRESET = 15
    DESTADDRREQ = 17
    DQUOT = 19
    FAULT = 21
    FBIG = 22
    INVAL = 28
    IO = 29
    ISDIR = 31
    MSGSIZE = 35
    NOBUFS = 42
    NOMEM = 48
    NOSPC = 51
    NOTCONN = 53
    NOTSUP = 58
    NXIO = 60
    PERM = 63
    PIPE = 64
    SPIPE = 70
    TIMEDOUT = 73


_HOST_ERRORS = {getattr(errno, f"E{each.name}"): each for each in Errno if each}


class GuestExit(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


class _Failure(Exception):
    def __init__(self, code: Errno) -> None:
        super().__init__(code)
        self.code = code


class Wasi:
    """The external functions of one run.

    `streams` are the host's descriptors for input, output and error; None is a closed one. Nothing is
    buffered, so counts and errors are the host's own.
    """

    def __init__(
        self,
        module: Module,
        imports: Mapping[str, Import],
        args: Sequence[bytes],
        streams: Sequence[int | None],
    ) -> None:
        self._args = [each + b"\0" for each in args]
        self._streams = {number: stream for number, stream in enumerate(streams) if stream is not None}
        self._broken_pipes: set[int] = set()
        self._calls = {
            name: _bind(wanted, module.functions[name].signature) for name, wanted in imports.items()
        }
        self._has_memory = _MEMORY in module.spaces
        self._memory = memoryview(bytearray())

    def __call__(self, instance: Instance, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
        if self._has_memory:
            self._memory = instance.memory(_MEMORY).view()
        try:
            self._calls[function.name](self, *args)
        except _Failure as failure:
            return [failure.code.value]
        except BrokenPipeError:
            raise
        except OSError as error:
            return [_HOST_ERRORS.get(error.errno or 0, Errno.IO).value]
        return [Errno.SUCCESS.value]

    def _span(self, address: int, size: int) -> memoryview:
        if address + size > len(self._memory):
            raise _Failure(Errno.FAULT)
        return self._memory[address : address + size]

    def _put(self, *pieces: tuple[int, bytes]) -> None:
        spans = [self._span(address, len(data)) for address, data in pieces]
        for span, (_, data) in zip(spans, pieces, strict=True):
            span[:] = data

    def _stream(self, descriptor: int, usable: Sequence[int] = (0, 1, 2)) -> int:
        if descriptor not in self._streams or descriptor not in usable:
            raise _Failure(Errno.BADF)
        return self._streams[descriptor]

    def _vectors(self, address: int, count: int, result: int) -> list[memoryview]:
        self._span(result, 4)
        spans = self._span(address, 8 * count)
        if count > _MOST_VECTORS:
            raise _Failure(Errno.INVAL)
        vectors = [self._span(*each) for each in struct.iter_unpack("<2I", spans)]
        if sum(map(len, vectors)) > I32.mask:
            raise _Failure(Errno.INVAL)
        return vectors

    def args_sizes_get(self, count: int, size: int) -> None:
        self._put((count, _u32(len(self._args))), (size, _u32(sum(map(len, self._args)))))

    def args_get(self, pointers: int, strings: int) -> None:
        text = b"".join(self._args)
        self._span(strings, len(text))
        starts = list(accumulate(map(len, self._args), initial=strings))[:-1]
        self._put((pointers, b"".join(map(_u32, starts))), (strings, text))

    def environ_sizes_get(self, count: int, size: int) -> None:
        self._put((count, _u32(0)), (size, _u32(0)))

    def environ_get(self, pointers: int, strings: int) -> None:
        self._put((pointers, b""), (strings, b""))

    def clock_res_get(self, clock: int, result: int) -> None:
        resolution = time.get_clock_info(_clock(clock)).resolution  # type: ignore[arg-type]
        self._put((result, struct.pack("<Q", max(1, round(resolution * 1e9)))))

    def clock_time_get(self, clock: int, _precision: int, result: int) -> None:
        self._put((result, struct.pack("<Q", getattr(time, f"{_clock(clock)}_ns")())))

    def random_get(self, address: int, size: int) -> None:
        span = self._span(address, size)
        for start in range(0, size, _CHUNK):
            span[start : start + _CHUNK] = os.urandom(min(_CHUNK, size - start))

    def fd_write(self, descriptor: int, address: int, count: int, result: int) -> None:
        stream, vectors = self._stream(descriptor, (1, 2)), self._vectors(address, count, result)
        try:
            self._put((result, _u32(os.writev(stream, vectors))))
        except BrokenPipeError:
            if stream in self._broken_pipes:
                raise  # in place of SIGPIPE, without which a guest that ignores errors might never end
            self._broken_pipes.add(stream)
            raise _Failure(Errno.PIPE) from None

    def fd_read(self, descriptor: int, address: int, count: int, result: int) -> None:
        stream, vectors = self._stream(descriptor, (0,)), self._vectors(address, count, result)
        self._put((result, _u32(os.readv(stream, vectors))))

    def fd_fdstat_get(self, descriptor: int, result: int) -> None:
        kind = _CHARACTER_DEVICE if os.isatty(self._stream(descriptor)) else _UNKNOWN_FILE
        rights = _RIGHT_TO_WRITE if descriptor else _RIGHT_TO_READ
        self._put((result, struct.pack("<B7x2Q", kind, rights, 0)))

    def fd_close(self, descriptor: int) -> None:
        self._stream(descriptor)
        del self._streams[descriptor]

    def fd_seek(self, descriptor: int, *_: int) -> None:
        self._stream(descriptor)
        raise _Failure(Errno.SPIPE)

    def fd_prestat_get(self, *_: int) -> None:
        """A C library lists its directories until it hears this, and gives up at any other error."""
        raise _Failure(Errno.BADF)

    def proc_exit(self, status: int) -> None:
        raise GuestExit(status)

    def not_supported(self, *_: int) -> None:
        raise _Failure(Errno.NOTSUP)


def _u32(value: int) -> bytes:
    return struct.pack("<I", value)


def _clock(number: int) -> str:
    if number >= len(_CLOCKS):
        raise _Failure(Errno.INVAL)
    return _CLOCKS[number]


_TWO, _FOUR = (I32, I32), (I32, I32, I32, I32)
_CALLS: dict[str, Signature] = {
    **dict.fromkeys(
        ("args_get", "args_sizes_get", "environ_get", "environ_sizes_get"), Signature(_TWO, (I32,))
    ),
    **dict.fromkeys(
        ("clock_res_get", "random_get", "fd_fdstat_get", "fd_prestat_get"), Signature(_TWO, (I32,))
    ),
    **dict.fromkeys(("fd_read", "fd_write"), Signature(_FOUR, (I32,))),
    "clock_time_get": Signature((I32, I64, I32), (I32,)),
    "fd_close": Signature((I32,), (I32,)),
    "fd_seek": Signature((I32, I64, I32, I32), (I32,)),
    "proc_exit": Signature((I32,), ()),
}


def _bind(wanted: Import, signature: Signature) -> Callable[..., None]:
    name = f"{shown(wanted.module)} {shown(wanted.name)}"
    if wanted.module != MODULE:
        raise Refusal(
            Cause.UNLINKABLE, wanted.at, f"unknown import {name}: a program may import only from {MODULE}"
        )
    if signature != _CALLS.get(wanted.name, Signature(signature.params, (I32,))):
        raise Refusal(Cause.UNLINKABLE, wanted.at, f"incompatible import type of {name}")
    call: Callable[..., None] = getattr(Wasi, wanted.name) if wanted.name in _CALLS else Wasi.not_supported
    return call
