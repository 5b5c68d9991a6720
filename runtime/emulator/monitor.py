"""Watching code in unicorn: stray accesses, the stack's alignment at calls, and volatile accesses.

A hook on every access would cost a call into Python each. So memory hooks cover only addresses
that no correct code touches, and unicorn filters by range before it calls. A hook sees where an
access starts; a write that only ends in a gap is found afterwards, by the context's canaries.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from unicorn import unicorn_const as uc
from unicorn import x86_const as x86

from assay.runtime.context import gaps
from assay.runtime.machine import RawAccess, Stopped
from assay.spec.abi.image import Image
from assay.spec.ir.module import PAGE, Module
from assay.spec.run.outcome import Ending

_ONES = (1 << 64) - 1
_LONGEST_INSTRUCTION = 15
_MOST_ALIGNED = 32  # functions whose alignment is checked; unicorn walks all code hooks at each instruction
_WRITES = (uc.UC_MEM_WRITE, uc.UC_MEM_WRITE_UNMAPPED, uc.UC_MEM_WRITE_PROT)
_FETCHES = (uc.UC_MEM_FETCH_UNMAPPED, uc.UC_MEM_FETCH_PROT)
_NAMES = ("RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI", *(f"R{n}" for n in range(8, 16)))
_REGISTERS = [getattr(x86, f"UC_X86_REG_{name}") for name in _NAMES]


class _Access(NamedTuple):
    write: bool
    size: int
    displacement: int
    terms: list[tuple[int, int]]  # unicorn's number for a register, and its scale


@lru_cache(maxsize=256)
def _accesses(code: bytes) -> list[_Access]:
    """Those of the instruction that the bytes start with."""
    import iced_x86 as iced

    found = []
    directions = {iced.OpAccess.READ: (False,), iced.OpAccess.WRITE: (True,)}
    for memory in iced.InstructionInfoFactory().info(iced.Decoder(64, code).decode()).used_memory():
        size = iced.MemorySizeExt.size(memory.memory_size)
        terms = [
            (_REGISTERS[register - iced.Register.RAX], scale)
            for register, scale in ((memory.base, 1), (memory.index, memory.scale))
            if iced.Register.RAX <= register <= iced.Register.R15
        ]
        for write in directions.get(memory.access, (False, True)):
            found.append(_Access(write, size, memory.displacement, terms))
    return found


class Monitor:
    def __init__(self, emulator: Any, code: int, context: int, volatile: list[RawAccess]) -> None:
        self._uc = emulator
        self._code = code
        self._context = context
        self._volatile = volatile
        self._image: Image | None = None
        self._hooks: list[int] = []
        self._alignment_hooks: list[int] = []
        self._calls_seen = 0
        self._fault: str | None = None
        emulator.hook_add(uc.UC_HOOK_MEM_INVALID, self._stray)

    def watch(self, module: Module, image: Image, audited: bool) -> None:
        """Translations must be flushed afterwards."""
        self._remove(self._hooks)
        self._remove(self._alignment_hooks)
        self._image, self._calls_seen, self._fault = image, 0, None
        if not audited:
            return
        *between, last = gaps(image.layout)
        for gap in (*between, range(last.start, last.stop + PAGE)):
            self._forbid(uc.UC_HOOK_MEM_READ | uc.UC_HOOK_MEM_WRITE, gap.start, gap.stop)
        for name, place in image.layout.regions.items():
            if name in module.spaces and module.spaces[name].readonly and place.reserved:
                self._forbid(uc.UC_HOOK_MEM_WRITE, place.start, place.start + place.reserved)
        self._hooks += [self._at(site, self._volatile_access) for site in image.volatile_sites]
        bodies = [symbol.offset for symbol in image.symbols if symbol.function is not None]
        self._alignment_hooks += [self._at(offset, self._entered) for offset in bodies[:_MOST_ALIGNED]]

    def _forbid(self, kinds: int, start: int, end: int) -> None:
        self._hooks.append(
            self._uc.hook_add(kinds, self._stray, None, self._context + start, self._context + end - 1)
        )

    def _at(self, offset: int, callback: Callable[..., None]) -> int:
        handle: int = self._uc.hook_add(
            uc.UC_HOOK_CODE, callback, None, self._code + offset, self._code + offset
        )
        return handle

    def _remove(self, hooks: list[int]) -> None:
        while hooks:
            self._uc.hook_del(hooks.pop())

    def fault(self, what: str) -> None:
        """Note the first fault, with where the code is, and stop."""
        if self._fault is None:
            assert self._image is not None
            address = self._uc.reg_read(x86.UC_X86_REG_RIP)
            place = f"{address:#x}"
            for name, offset, size, *_ in self._image.symbols:
                if 0 <= (within := address - self._code - offset) < size:
                    place = f"{name}+{within:#x}"
            self._fault = f"{what}, at {place}"
        self._uc.emu_stop()

    def settle(self) -> None:
        """Between slices of a run: raise the fault, if there was one."""
        fault, self._fault = self._fault, None
        if fault is not None:
            raise Stopped(Ending.CRASH, fault)
        if self._calls_seen > PAGE and self._alignment_hooks:  # enough of them; let deep recursion be quick
            self._remove(self._alignment_hooks)
            self._uc.ctl_flush_tb()

    def _stray(self, _uc: object, access: int, address: int, size: int, *_: object) -> bool:
        assert self._image is not None
        within = 0 <= address - self._context < self._image.layout.size + PAGE
        place = f"offset {address - self._context} of the context" if within else f"{address:#x}"
        if access in _FETCHES:
            self.fault(f"a jump to {place}")
        else:
            self.fault(f"a stray {'write' if access in _WRITES else 'read'} of {size} bytes at {place}")
        return False

    def _entered(self, *_: object) -> None:
        self._calls_seen += 1
        if (self._uc.reg_read(x86.UC_X86_REG_RSP) + 8) % 16:
            self.fault("the stack was not aligned to 16 at a call")

    def _volatile_access(self, _uc: object, address: int, *_: object) -> None:
        assert self._image is not None
        offset = address - self._code
        accesses = _accesses(bytes(self._image.code[offset : offset + _LONGEST_INSTRUCTION]))
        if not accesses:
            self.fault("a volatile site makes no access")
        for write, size, displacement, terms in accesses:
            at = displacement + sum(self._uc.reg_read(register) * scale for register, scale in terms)
            self._volatile.append(RawAccess(write, size, at & _ONES))
