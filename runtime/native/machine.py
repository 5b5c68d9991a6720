"""The real processor as a `Machine`. A fault in the code kills the process, unless it is on a guard page."""

from __future__ import annotations

import ctypes
import mmap
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from struct import unpack_from
from threading import get_ident

from assay.fastimpl.x86 import encode as x
from assay.runtime import trampoline
from assay.runtime.machine import RawAccess, pages
from assay.runtime.native.guard_pages import FaultCatcher
from assay.runtime.native.loader import Executable, host_features, runs_natively
from assay.runtime.native.preemption import (
    CODE_ADDRESS,
    CODE_SIZE,
    CROSSING,
    LINK,
    PREEMPTED,
    RECORD_BYTES,
    TICKING,
    Preemption,
)
from assay.spec.abi.image import Image
from assay.spec.errors import ToolError
from assay.spec.ir.module import PAGE, Module
from assay.spec.zeroed import address_of, protect

_RESERVE = 1 << 17  # below the limit: a guard page, the ABI's slack, and room for a signal's handler
_MOST_IDLE = 4

# void cross(uint64_t base, uint64_t link[2], uint64_t *frame), which the trampoline follows.
_WITH_SEGMENT = bytes.fromhex(
    "f3480faec8 50 f3480faedf"  # rdgsbase rax; push rax; wrgsbase rdi
    "4889f7 4889d6 e807000000"  # mov rdi, rsi; mov rsi, rdx; call trampoline
    "58 f3480faed8 c3"  # pop rax; wrgsbase rax; ret
)


@cache
def _trampoline() -> tuple[Executable, Callable[[int, int], None], Preemption]:
    """A call through ctypes releases the interpreter's lock, so other threads run meanwhile."""
    code = Executable(trampoline.CODE)
    cross = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(code.address)
    return code, cross, Preemption(code.address + trampoline.HOST_CALL)


@cache
def _trampoline_with_segment() -> tuple[Executable, Callable[[int, int, int], None]]:
    """The base of `gs` is the code's only during a crossing, so instances can call each other."""
    jump = x.move_immediate(x.RAX, _trampoline()[0].address) + x.INDIRECT.between(x.JUMP_TO, x.RAX)
    code = Executable(_WITH_SEGMENT + jump)
    return code, ctypes.CFUNCTYPE(None, *(ctypes.c_void_p,) * 3)(code.address)


def host_call_address() -> int:
    return _trampoline()[0].address + trampoline.HOST_CALL


class NativeProcessor:
    def __init__(self, stack_bytes: int) -> None:
        whole = memoryview(pages(_RESERVE + stack_bytes))
        protect(whole, 0, PAGE, 0)
        self.stack_bytes = stack_bytes
        self.stack = whole[PAGE:-RECORD_BYTES]
        self.stack_address = address_of(self.stack)
        self.stack_limit = address_of(whole) + _RESERVE
        self._record = whole[-RECORD_BYTES:].cast("Q")
        self._record_address = address_of(self._record)
        self._trampoline, self._cross, self._preemption = _trampoline()
        self.trampoline_address = self._trampoline.address
        self.code_address = self.context_address = 0
        self._context: Callable[[], mmap.mmap | None] = lambda: None
        self.volatile: list[RawAccess] = []
        self._catcher: FaultCatcher | None = None
        self._catching: FaultCatcher | None = None  # while the code has guard pages

    def prepare(self, code: Executable, context: mmap.mmap) -> None:
        self.code_address = self._record[CODE_ADDRESS] = code.address
        self._record[CODE_SIZE] = code.size
        if self._context() is not context:
            self._context, self.context_address = weakref.ref(context), address_of(context)

    def use_guard_pages(self, code: Executable, space: int, exit: int) -> None:
        """Until `release`. `space` is an offset in the context."""
        self._catching = self._catcher = self._catcher or FaultCatcher()
        self._catching.watch(code, self.context_address + space, exit)
        if "gsbase" in host_features():
            self._cross = partial(_trampoline_with_segment()[1], self.context_address + space)

    def expose(self, data: memoryview) -> int:
        return address_of(data)

    def cross(self, link: int, frame: int) -> None:
        preemption, record, catcher = self._preemption, self._record, self._catching
        if catcher:
            catcher.come_first()
        if get_ident() != preemption.thread:  # Python runs signal handlers only in the main thread
            self._cross(link, frame)
            return
        state = preemption.state
        record[LINK], outer = link, state[CROSSING]
        try:
            state[CROSSING] = self._record_address
            if not state[TICKING]:
                preemption.start_timer()
            while True:
                record[PREEMPTED] = 0
                self._cross(link, frame)
                if not record[PREEMPTED]:
                    return
                (frame,) = unpack_from("<Q", self.stack, link + 8 - self.stack_address)
                if catcher:
                    catcher.come_first()
        finally:
            state[CROSSING] = outer

    def release(self) -> None:
        if self._catching:
            self._catching.stop()
            self._catching, self._cross = None, _trampoline()[1]
        _idle.append(self)


_idle: deque[NativeProcessor] = deque(maxlen=_MOST_IDLE)  # each use of it is one atomic operation


class NativeCode:
    def __init__(self, image: Image, room: int) -> None:
        self._executable = Executable(image.code, room)
        self._paged = image.layout.paged and image.layout.regions[image.layout.paged]
        self._fault_exit = image.fault_exit

    def patch(self, image: Image, changes: Sequence[tuple[int, bytes]]) -> None:
        self._executable.patch(changes)

    def borrow(self, context: mmap.mmap, stack_bytes: int) -> NativeProcessor:
        try:
            processor = _idle.pop()
        except IndexError:
            processor = NativeProcessor(stack_bytes)
        if processor.stack_bytes != stack_bytes:
            processor = NativeProcessor(stack_bytes)
        processor.prepare(self._executable, context)
        if self._paged:
            processor.use_guard_pages(self._executable, self._paged.start, self._fault_exit)
        return processor


class NativeMachine:
    sees_volatile = False

    def __init__(self) -> None:
        if not runs_natively():
            raise ToolError("native code needs x86-64 Linux, SSE4.1 and executable memory; run it on unicorn")

    def load(self, module: Module, image: Image, room: int = 0) -> NativeCode:
        return NativeCode(image, room)
