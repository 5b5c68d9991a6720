"""The state that one instance's calls share, and the table that the calls are entered in."""

from __future__ import annotations

import errno
import io
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from struct import Struct
from typing import NamedTuple, TypeAlias

from assay.runtime.wasi.abi import Right, failure
from assay.runtime.wasi.descriptors import Descriptor, ObjectStream, Stream, opened
from assay.runtime.wasi.settings import Wasi
from assay.spec.ir.types import I32, Signature, Type

U32, U64 = Struct("<I"), Struct("<Q")
NO_MEMORY = memoryview(bytearray())

Handler: TypeAlias = Callable[..., None]  # it takes the process and the arguments, and fails by `OSError`


class SystemCall(NamedTuple):
    signature: Signature
    handler: Handler


CALLS: dict[str, SystemCall] = {}


def system_call(*params: Type, results: tuple[Type, ...] = (I32,)) -> Callable[[Handler], Handler]:
    def enter(handler: Handler) -> Handler:
        CALLS[handler.__name__] = SystemCall(Signature(params, results), handler)
        return handler

    return enter


def _close_all(descriptors: dict[int, Descriptor]) -> None:
    for descriptor in descriptors.values():
        with suppress(OSError):
            descriptor.close()


class Process:
    """`memory` and `caller` are those of the call in progress. Files are closed with the last reference."""

    def __init__(self, wasi: Wasi) -> None:
        self.args = wasi._args
        self.environment = wasi._environment
        self.memory = NO_MEMORY
        self.caller: object = None
        self.descriptors: dict[int, Descriptor] = {}
        weakref.finalize(self, _close_all, self.descriptors)
        for number, stream in enumerate(wasi._streams):
            right = Right.FD_WRITE if number else Right.FD_READ
            if isinstance(stream, int):
                self.descriptors[number] = Stream(stream, right)
            elif stream is not None:
                file = io.BytesIO(stream) if isinstance(stream, bytes) else stream
                self.descriptors[number] = ObjectStream(file, right)
        for number, (name, path) in enumerate(wasi._directories, start=len(wasi._streams)):
            self.descriptors[number] = opened(os.open(path, os.O_RDONLY | os.O_DIRECTORY))
            self.descriptors[number].granted_as = name

    def span(self, address: int, size: int) -> memoryview:
        if address + size > len(self.memory):
            raise failure(errno.EFAULT)
        return self.memory[address : address + size]

    def put(self, address: int, data: bytes) -> None:
        self.span(address, len(data))[:] = data

    def descriptor(self, number: int, right: int = 0) -> Descriptor:
        """It must have the right, or one of them if there are several."""
        descriptor = self.descriptors.get(number)
        if descriptor is None:
            raise failure(errno.EBADF)
        if right and not descriptor.rights & right:
            raise descriptor.refusal(right)
        return descriptor

    def add(self, descriptor: Descriptor) -> int:
        number = next(each for each in count() if each not in self.descriptors)
        self.descriptors[number] = descriptor
        return number
