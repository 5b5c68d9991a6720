"""A program that has stopped at a hot counter, as the recorder sees it.

Writes go to an overlay and never reach the program. It therefore resumes exactly where it stopped,
however the recording ends, and no volatile access or trap can happen twice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from assay.fastimpl.trace.report import GiveUp, Reason
from assay.fastimpl.x86.convention import STACK, WIDE
from assay.fastimpl.x86.encode import XMM0


class Span(NamedTuple):
    address: int
    data: memoryview


class StoppedProgram:
    """`rsp` is the trace's: if it stopped in baseline code, what that would be."""

    def __init__(self, spans: Sequence[Span], registers: Sequence[int], rsp: int, context: int) -> None:
        self.rsp = rsp
        self.context = context
        self._spans = spans
        self._registers = registers
        self._written: dict[int, int] = {}

    def at(self, location: int) -> int:
        """All the bits of a register or a spill slot."""
        if location >= STACK:
            return self.load(self.rsp + (location - STACK & ~WIDE), 16 if location & WIDE else 8)
        high = self._registers[STACK + location - XMM0] if location >= XMM0 else 0
        return high << 64 | self._registers[location]

    def read(self, address: int, size: int) -> bytes:
        for start, data in self._spans:
            if 0 <= address - start <= len(data) - size:
                found = data[address - start : address - start + size]
                return bytes(map(self._written.get, range(address, address + size), found))
        raise GiveUp(Reason.STRAY_ACCESS)

    def load(self, address: int, size: int) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def write(self, address: int, data: bytes) -> None:
        self._written.update(enumerate(data, address))
