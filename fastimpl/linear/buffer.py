"""The linear buffer, after LuaJIT's.

An instruction is an opcode, a type byte and two operands, each in a column of its own. Its index is its
*reference*. Instructions grow up from `BIAS`, and constants down from -1, so `ref < BIAS` tests for a
constant; Python's negative indices put those at the far end of the same columns. Reference 0 is `NONE`.

Every operand points backwards, nothing is ever inserted, and there are no use lists. Longer operand lists
are `CARG` chains. The columns grow in place, so a function may have any size.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final, NamedTuple

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.ops import CARG, CONSTANT
from assay.spec.abi.image import TrapSite

NONE: Final = 0
BIAS: Final = 1
BEFORE_ALL: Final = -(1 << 40)  # lower than every reference
_FIRST_CAPACITY: Final = 64


class Cases(NamedTuple):
    """What a `SWITCH` does. Its first edge is the default."""

    edges: int
    cases: tuple[tuple[int, int], ...]  # a bit pattern and its edge, in ascending order


class Buffer:
    """The references in use are `low <= ref < top`."""

    def __init__(self) -> None:
        self.low, self.top = NONE, BIAS
        self.opcodes = [CONSTANT] * _FIRST_CAPACITY
        self.types = [0] * _FIRST_CAPACITY
        self.first = [NONE] * _FIRST_CAPACITY
        self.second = [NONE] * _FIRST_CAPACITY
        self.previous = [NONE] * _FIRST_CAPACITY  # the instruction before with the same opcode
        self.heads = [NONE] * len(ops.NAMES)  # the last instruction with each opcode
        self.bits: dict[int, int] = {}  # each constant's value
        self.sites: dict[int, TrapSite] = {}  # for each instruction that can trap
        self.labels: dict[int, int] = {}  # the block's number that a `BLOCK`, an `EDGE` or a `JUMP` names
        self.runs: dict[int, int] = {}  # by `BLOCK`, how often it has been entered, if that was counted
        self.switches: dict[int, Cases] = {}
        self._interned: dict[int, int] = {}

    def _make_room(self) -> None:
        more = [0] * len(self.opcodes)
        for column in (self.opcodes, self.types, self.first, self.second, self.previous):
            column[self.top : self.top] = more

    def constant(self, type: int, bits: int) -> int:
        """`bits` is within the type's mask."""
        key = bits << 4 | type
        ref = self._interned.get(key, NONE)
        if not ref:
            if self.top - self.low + 1 == len(self.opcodes):
                self._make_room()
            self.low = self._interned[key] = ref = self.low - 1
            self.bits[ref] = bits
            self.types[ref] = type
        return ref

    def append(self, opcode: int, type: int, first: int = NONE, second: int = NONE) -> int:
        ref = self.top
        if ref - self.low + 1 == len(self.opcodes):  # one free place stays, for a look past the end
            self._make_room()
        self.opcodes[ref] = opcode
        self.types[ref] = type
        self.first[ref] = first
        self.second[ref] = second
        self.previous[ref] = self.heads[opcode]
        self.heads[opcode] = ref
        self.top = ref + 1
        return ref

    def append_labelled(self, opcode: int, label: int, first: int = NONE) -> int:
        ref = self.append(opcode, ops.VOID, first)
        self.labels[ref] = label
        return ref

    def chain(self, values: Iterable[int]) -> int:
        ref = NONE
        for value in values:
            ref = self.append(CARG, ops.VOID, ref, value) if ref else value
        return ref

    def unchain(self, ref: int) -> list[int]:
        values = []
        while self.opcodes[ref] == CARG:
            values.append(self.second[ref])
            ref = self.first[ref]
        if ref:
            values.append(ref)
        values.reverse()
        return values

    def every(self, opcode: int) -> list[int]:
        """The instructions with one opcode, last first."""
        found, ref = [], self.heads[opcode]
        while ref:
            found.append(ref)
            ref = self.previous[ref]
        return found

    def faulting(self) -> list[int]:
        """The accesses that are their own bounds checks. Each has the site at its address, just before it."""
        opcodes = self.opcodes
        return [
            ref + 1 for ref in self.sites if opcodes[ref] == ops.AT_CONTEXT and self.first[ref + 1] == ref
        ]

    def with_constants(self) -> Buffer:
        """An empty buffer that takes over this one's constants, at the same references."""
        other = Buffer()
        other.low, other.bits, other._interned = self.low, self.bits, self._interned
        free = len(self.types) + self.low
        other.types = [0] * free + self.types[free:]
        other.opcodes, other.first, other.second, other.previous = ([0] * len(self.types) for _ in range(4))
        return other
