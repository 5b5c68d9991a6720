"""The real processor as a `Machine`. A fault in the code kills the process."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable, Sequence
from functools import cache

from assay.fastimpl.native.loader import Executable, protect, runs_natively
from assay.spec.abi import bridge
from assay.spec.abi.image import Image
from assay.spec.abi.machine import PAGE, RawAccess, address_of, pages
from assay.spec.errors import ToolError
from assay.spec.ir.module import Module

_RESERVE = 1 << 17  # below the limit: a guard page, the ABI's slack, and room for a signal's handler
_MOST_IDLE = 4


@cache
def _bridge() -> tuple[Executable, Callable[[int, int], None]]:
    """A call through ctypes releases the interpreter's lock, so other threads run meanwhile."""
    code = Executable(bridge.CODE)
    return code, ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(code.address)


class NativeProcessor:
    def __init__(self, stack_bytes: int) -> None:
        whole = memoryview(pages(_RESERVE + stack_bytes))
        protect(address_of(whole), PAGE, 0)
        self.stack_bytes = stack_bytes
        self.stack = whole[PAGE:]
        self.stack_address = address_of(self.stack)
        self.stack_limit = address_of(whole) + _RESERVE
        code, self._cross = _bridge()
        self.bridge_address = code.address
        self.code_address = self.context_address = 0
        self.volatile: list[RawAccess] = []

    def expose(self, data: memoryview) -> int:
        return address_of(data)

    def cross(self, link: int, frame: int) -> None:
        self._cross(link, frame)

    def release(self) -> None:
        _idle.append(self)
        del _idle[:-_MOST_IDLE]


_idle: list[NativeProcessor] = []  # each use of it is one atomic list operation


class NativeCode:
    def __init__(self, image: Image, room: int) -> None:
        self._executable = Executable(image.code, room)

    def patch(self, image: Image, changes: Sequence[tuple[int, bytes]]) -> None:
        self._executable.patch(changes)

    def borrow(self, context: mmap.mmap, stack_bytes: int) -> NativeProcessor:
        try:
            processor = _idle.pop()
        except IndexError:
            processor = NativeProcessor(stack_bytes)
        if processor.stack_bytes != stack_bytes:
            processor = NativeProcessor(stack_bytes)
        processor.code_address = self._executable.address
        processor.context_address = address_of(context)
        return processor


class NativeMachine:
    sees_volatile = False

    def __init__(self) -> None:
        if not runs_natively():
            raise ToolError("native code needs x86-64 Linux, SSE4.1 and executable memory; run it on unicorn")

    def load(self, module: Module, image: Image, room: int = 0) -> NativeCode:
        return NativeCode(image, room)
