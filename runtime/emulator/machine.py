"""unicorn as a `Machine`. Emulators are costly to make, so idle ones are kept and reused.

Code, context, stack and each buffer lie far apart at fixed addresses above 4 GiB, so a run repeats
exactly and a truncated pointer faults. The code is not writable. A buffer ends at the end of its
mapping, and the stack's slack at the start of its own, so one byte too far faults as well.
"""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import unicorn
from unicorn import unicorn_const as uc
from unicorn import x86_const as x86

from assay.runtime import trampoline, watchdog
from assay.runtime.context import CANARY
from assay.runtime.emulator.monitor import Monitor
from assay.runtime.machine import RawAccess, Stopped, pages
from assay.spec.abi.image import STACK_SLACK, Image
from assay.spec.ir.module import PAGE, Module
from assay.spec.run.outcome import Ending
from assay.spec.zeroed import address_of, commit

TRAMPOLINE, CALLER_STACK, CODE, CONTEXT, STACK, BUFFERS = (
    n << 40 for n in (0x11, 0x22, 0x33, 0x44, 0x55, 0x66)
)
SHARED = 0x77 << 40
_BUFFER_STRIDE = 1 << 36
_DONE = TRAMPOLINE + len(trampoline.CODE)  # a `hlt`, which the trampoline returns to
_HALT, _BREAKPOINT = b"\xf4", b"\xcc"
_HALTED = _DONE + len(_HALT)
_READ_WRITE, _READ_EXECUTE = uc.UC_PROT_READ | uc.UC_PROT_WRITE, uc.UC_PROT_READ | uc.UC_PROT_EXEC

# Code runs in slices, between which Python sees Ctrl-C. A count is ignored by code that was first
# translated without one, so one loaded image is either always counted or never.
FIRST_SLICE, LONGEST_SLICE = 1 << 14, 1 << 22
_CROSSING_COST = 64  # so that an endless series of external calls spends the budget too
_TRANSLATION_BYTES = 1 << 26  # unicorn would reserve 1 GiB
_MOST_IDLE = 4
_MOST_RETAINED = 1 << 24  # an idle emulator lets go of a larger buffer
_SMALLEST_CHUNK, _MOST_CHUNKS = 1 << 22, 1024


class UncountedTimeout(Exception):
    """Uncounted code outlasted its machine's limit. It stopped anywhere, and cannot go on."""


class _ContextMap:
    """The context, mapped a chunk at a time as code touches it.

    Unmapping costs time for every page, and a context may reserve gigabytes. The map does not keep
    the context alive; it is emptied before any other is used.
    """

    def __init__(self, emulator: Any) -> None:
        self._uc = emulator
        self._context: Callable[[], mmap.mmap | None] = lambda: None
        self._host = self._size = self._chunk = 0
        self._chunks: list[tuple[int, int]] = []
        unmapped = uc.UC_HOOK_MEM_READ_UNMAPPED | uc.UC_HOOK_MEM_WRITE_UNMAPPED
        emulator.hook_add(unmapped, self._touched, None, CONTEXT, STACK - 1)

    def use(self, context: mmap.mmap) -> None:
        if self._context() is not context:
            while self._chunks:
                self._uc.mem_unmap(*self._chunks.pop())
            self._context, self._host, self._size = weakref.ref(context), address_of(context), len(context)
            self._chunk = _SMALLEST_CHUNK * (1 + self._size // (_SMALLEST_CHUNK * _MOST_CHUNKS))
            self._touched(None, None, CONTEXT)

    def _touched(self, _uc: object, _access: object, address: int, *_: object) -> bool:
        start = (address - CONTEXT) // self._chunk * self._chunk
        size, context = min(self._chunk, self._size - start), self._context()
        # The whole chunk is committed, or a stray write within it would kill this process.
        if address - CONTEXT >= self._size or context is None or not commit(context, start, start + size):
            return False
        self._uc.mem_map_ptr(CONTEXT + start, size, _READ_WRITE, self._host + start)
        self._chunks.append((CONTEXT + start, size))
        return True


class Emulator:
    """A `Processor`."""

    trampoline_address, code_address, context_address, stack_address = TRAMPOLINE, CODE, CONTEXT, STACK
    stack_limit = STACK + STACK_SLACK + 8 + trampoline.FRAME.size

    def __init__(self, stack_bytes: int) -> None:
        self._uc: Any = unicorn.Uc(uc.UC_ARCH_X86, uc.UC_MODE_64)
        self._uc.ctl_set_tcg_buffer_size(_TRANSLATION_BYTES)
        self._uc.ctl_set_tlb_mode(uc.UC_TLB_VIRTUAL)  # or high address bits are dropped
        self._mapped: dict[int, mmap.mmap] = {}
        self._map(TRAMPOLINE, _code_pages(trampoline.CODE + _HALT), _READ_EXECUTE)
        self._map(CALLER_STACK, pages(PAGE))[-8:] = _DONE.to_bytes(8, "little")
        self.stack = memoryview(self._map(STACK, pages(stack_bytes)))
        self._uc.reg_write(x86.UC_X86_REG_RSP, CALLER_STACK + PAGE - 8)
        self._clean = self._uc.context_save()  # without a restore, a third divide error goes unreported
        self.volatile: list[RawAccess] = []
        self._context = _ContextMap(self._uc)  # its hook must come before the monitor's
        self._monitor = Monitor(self._uc, CODE, CONTEXT, self.volatile)
        self._code: EmulatedCode | None = None
        self._patches = 0  # that the code had when it was loaded
        self._buffers: list[tuple[memoryview, memoryview]] = []  # the caller's bytes, and a guarded copy
        self._shared: list[tuple[int, int]] = []  # the address and size of each mapping of `_share`
        self._budget: int | None = None

    def _map(self, address: int, memory: mmap.mmap, protection: int = _READ_WRITE) -> mmap.mmap:
        if self._mapped.get(address) is not memory:
            self._unmap(address)
            self._uc.mem_map_ptr(address, len(memory), protection, address_of(memory))
            self._mapped[address] = memory
        return memory

    def _unmap(self, address: int) -> None:
        if address in self._mapped:
            self._uc.mem_unmap(address, len(self._mapped[address]))
            del self._mapped[address]

    def prepare(self, code: EmulatedCode, context: mmap.mmap) -> None:
        self._context.use(context)
        self._load(code)
        self._budget = code.machine.budget
        self.volatile.clear()

    def _load(self, code: EmulatedCode) -> None:
        if self._code is not code or self._patches != code.patches:
            self._code = None
            self._map(CODE, code.pages, _READ_EXECUTE)
            self._monitor.watch(code.module, code.image, code.machine.audited)
            self._uc.ctl_flush_tb()  # or stale translations would run
            self._code, self._patches = code, code.patches

    def expose(self, data: memoryview) -> int:
        """Audited code works on a copy, so that a stray write cannot reach Python's own heap."""
        assert self._code is not None
        if not self._code.machine.audited:
            return self._share(data)
        address, size = BUFFERS + _BUFFER_STRIDE * len(self._buffers), len(CANARY) + len(data)
        memory = self._mapped.get(address)
        if memory is None or len(memory) < size:
            memory = self._map(address, pages(size))
        guarded = memoryview(memory)[-size:]
        guarded[: len(CANARY)] = CANARY
        self._buffers.append((data, guarded))
        return address + len(memory) - len(data)

    def _share(self, data: memoryview) -> int:
        """Map the very pages that hold the bytes, so that buffers which overlap do so here too."""
        start = address_of(data)
        address, before = SHARED + _BUFFER_STRIDE * len(self._shared), start % PAGE
        if data:
            size = before + len(data) + -(before + len(data)) % PAGE
            self._uc.mem_map_ptr(address, size, _READ_WRITE, start - before)
            self._shared.append((address, size))
        return address + before

    def cross(self, link: int, frame: int) -> None:
        assert self._code is not None
        self._load(self._code)
        for data, guarded in self._buffers:
            guarded[len(CANARY) :] = data
        try:
            self._uc.context_restore(self._clean)
            self._uc.reg_write(x86.UC_X86_REG_RDI, link)
            self._uc.reg_write(x86.UC_X86_REG_RSI, frame)
            self._run()
        finally:
            for data, guarded in self._buffers:
                data[:] = guarded[len(CANARY) :]
        if any(guarded[: len(CANARY)] != CANARY for _, guarded in self._buffers):
            raise Stopped(Ending.CRASH, "the code wrote before the start of a buffer")

    def _run(self) -> None:
        """Running out of a count returns normally, so only the instruction pointer tells what happened."""
        assert self._code is not None
        self._spend(_CROSSING_COST)
        if (uncounted_seconds := self._code.machine.uncounted_seconds) is not None:
            try:
                watchdog.arm(self, uncounted_seconds)
                if self._resume(TRAMPOLINE, 0) != _HALTED:
                    raise UncountedTimeout
            finally:
                watchdog.disarm(self)
            return
        at, count = TRAMPOLINE, FIRST_SLICE
        while (at := self._resume(at, count)) != _HALTED:
            self._spend(count)
            count = min(2 * count, LONGEST_SLICE)

    def _resume(self, at: int, count: int) -> int:
        try:
            self._uc.emu_start(at, 0, count=count)
        except unicorn.UcError as error:
            self._monitor.fault(str(error))
        self._monitor.settle()
        return int(self._uc.reg_read(x86.UC_X86_REG_RIP))

    @property
    def interrupted(self) -> bool:
        """Setting it, from any thread, stops the code that is running. It does not stay set."""
        return False

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        if value:
            self._uc.emu_stop()

    def _spend(self, count: int) -> None:
        if self._budget is not None:
            self._budget -= count
            if self._budget < 0:
                raise Stopped(Ending.NO_FUEL, "the code ran past its budget of machine instructions")

    def release(self) -> None:
        self._buffers.clear()
        while self._shared:
            self._uc.mem_unmap(*self._shared.pop())
        for address, memory in list(self._mapped.items()):
            if address not in (STACK, CODE) and len(memory) > _MOST_RETAINED:
                self._unmap(address)
        _idle.append(self)
        del _idle[:-_MOST_IDLE]


_idle: list[Emulator] = []  # each use of it is one atomic list operation


def _code_pages(code: bytes | bytearray, room: int = 0) -> mmap.mmap:
    memory = pages(len(code) + room)
    memory.write(code + _BREAKPOINT * (-len(code) % PAGE))
    return memory


class EmulatedCode:
    def __init__(self, machine: UnicornMachine, module: Module, image: Image, room: int) -> None:
        self.machine = machine
        self.module = module
        self.image = image
        self.pages = _code_pages(image.code, room)
        self.patches = 0

    def patch(self, image: Image, changes: Sequence[tuple[int, bytes]]) -> None:
        self.image = image
        self.patches += 1
        for offset, code in changes:
            self.pages[offset : offset + len(code)] = code

    def borrow(self, context: mmap.mmap, stack_bytes: int) -> Emulator:
        try:
            emulator = _idle.pop()
        except IndexError:
            emulator = Emulator(stack_bytes)
        if len(emulator.stack) != stack_bytes:
            emulator = Emulator(stack_bytes)
        emulator.prepare(self, context)
        return emulator


class UnicornMachine:
    """`budget` is about the most machine instructions for one call. `audited` turns the `Monitor` on.

    Counting instructions nearly doubles the cost of translating them. With `uncounted_seconds`, code runs
    uncounted instead, and raises `UncountedTimeout` after so many seconds.
    """

    def __init__(
        self, budget: int | None = None, *, audited: bool = True, uncounted_seconds: float | None = None
    ) -> None:
        self.budget = budget
        self.uncounted_seconds = uncounted_seconds
        self.audited = self.sees_volatile = audited

    def load(self, module: Module, image: Image, room: int = 0) -> EmulatedCode:
        return EmulatedCode(self, module, image, room)
