"""The linear buffer, after LuaJIT's.

An instruction is one 64-bit word, and its index is its *reference*:

    bits    0..15      16..31      32..39   40..47   48..63
            operand    operand     type     opcode   the previous instruction with that opcode

Instructions grow up from `BIAS` and constants down from just below it, so `ref < BIAS` tests for a
constant. Reference 0 is `NONE`. Every operand points backwards, nothing is ever inserted, and there
are no use lists. Longer operand lists are `CARG` chains.

The words lie in untouched pages, so a buffer costs only what it has held. `reset` readies it for
another function, and `keep` gives a compact copy.
"""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.ops import CARG, CONSTANT
from assay.spec.abi.image import TrapSite
from assay.spec.errors import Unsupported
from assay.spec.zeroed import zeroed_pages

NONE = 0
BIAS = 0x8000
END = 0x10000


class BufferOverflow(Unsupported):
    """A function has more instructions, or more constants, than 16-bit references can name."""


class Cases(NamedTuple):
    """What a `SWITCH` does. Its first edge is the default."""

    edges: int
    cases: tuple[tuple[int, int], ...]  # a bit pattern and its edge, in ascending order


class Kept(NamedTuple):
    """A buffer's contents in the least room. `words` and `bits` start at the reference `low`."""

    low: int
    words: array[int]
    bits: array[int]
    sites: dict[int, TrapSite]
    switches: tuple[Cases, ...]


def _column(whole: memoryview, code: str, byte: int) -> memoryview:
    """One field of every word."""
    column = whole.cast("H") if code == "H" else whole
    size = column.itemsize
    return column[(byte if sys.byteorder == "little" else 8 - size - byte) // size :: 8 // size]


class Buffer:
    """`first`, `second`, `types`, `opcodes` and `previous` are views of the words' fields."""

    __slots__ = (
        "_interned", "bits", "first", "heads", "low", "opcodes", "previous", "second", "sites", "switches",
        "top", "types", "words",
    )  # fmt: skip

    def __init__(self) -> None:
        whole = memoryview(zeroed_pages(8 * END))
        self.words = whole.cast("Q")
        self.first, self.second, self.previous = (_column(whole, "H", byte) for byte in (0, 2, 6))
        self.types, self.opcodes = (_column(whole, "B", byte) for byte in (4, 5))
        self.reset()

    def reset(self) -> None:
        self.low = self.top = BIAS  # the references in use are `low <= ref < top`
        self.heads = [NONE] * len(ops.NAMES)  # the last instruction with each opcode
        self.bits: dict[int, int] = {}  # each constant's value
        self.sites: dict[int, TrapSite] = {}  # for each instruction that can trap
        self.switches: list[Cases] = []
        self._interned: dict[int, int] = {}

    def constant(self, type: int, bits: int) -> int:
        """`bits` is within the type's mask."""
        key = bits << 4 | type
        ref = self._interned.get(key)
        if ref is None:
            ref = self.low - 1
            if ref == NONE:
                raise BufferOverflow(f"a function has more than {BIAS - 1} constants")
            self.low = self._interned[key] = ref
            self.bits[ref] = bits
            self.words[ref] = (CONSTANT << 8 | type) << 32
        return ref

    def append(self, opcode: int, type: int, first: int = NONE, second: int = NONE) -> int:
        ref = self.top
        if ref == END:
            raise BufferOverflow(f"a function has more than {END - BIAS} instructions")
        heads = self.heads
        self.words[ref] = (heads[opcode] << 16 | opcode << 8 | type) << 32 | second << 16 | first
        heads[opcode] = ref
        self.top = ref + 1
        return ref

    def chain(self, values: Iterable[int]) -> int:
        ref = NONE
        for value in values:
            ref = self.append(CARG, ops.VOID, ref, value) if ref else value
        return ref

    def unchain(self, ref: int) -> list[int]:
        first, second = self.first, self.second
        values = []
        while self.opcodes[ref] == CARG:
            values.append(second[ref])
            ref = first[ref]
        if ref:
            values.append(ref)
        values.reverse()
        return values

    def every(self, opcode: int) -> Iterator[int]:
        """The instructions with one opcode, last first."""
        ref = self.heads[opcode]
        while ref:
            yield ref
            ref = self.previous[ref]

    def take_constants(self, other: Buffer) -> None:
        """Start afresh with another buffer's constants, at the same references. It loses them."""
        self.reset()
        self.low, self.bits, self._interned = other.low, other.bits, other._interned
        self.words[self.low : BIAS] = other.words[self.low : BIAS]

    def extend(self, words: Sequence[int]) -> None:
        """Append finished words. The caller has linked them through `heads`."""
        self.words[self.top : self.top + len(words)] = array("Q", words)
        self.top += len(words)

    def keep(self) -> Kept:
        bits = array("Q", (self.bits[ref] for ref in range(self.low, BIAS)))
        words = array("Q", self.words[self.low : self.top].tobytes())
        return Kept(self.low, words, bits, dict(self.sites), tuple(self.switches))

    def restore(self, kept: Kept) -> None:
        self.reset()
        self.low, self.top = kept.low, kept.low + len(kept.words)
        self.words[self.low : self.top] = kept.words
        self.bits = dict(enumerate(kept.bits, kept.low))
        self._interned = {bits << 4 | self.types[ref]: ref for ref, bits in self.bits.items()}
        self.sites, self.switches = dict(kept.sites), list(kept.switches)
        for ref in range(BIAS, self.top):
            self.heads[self.opcodes[ref]] = ref
