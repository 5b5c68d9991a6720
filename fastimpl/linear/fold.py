"""The folder: what stands between an instruction and the buffer.

An instruction is simplified and then looked up, and is stored only if both fail. The lookup is a
dictionary by the instruction's fields, so it takes constant time however long the opcode's chain is.
An earlier instruction is shared only if its block dominates the present one.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE, Buffer
from assay.fastimpl.linear.ops import BLOCK, CARG, CHECK, FIRST_COMPARISON, I1, MASKS, SELECT, VOID
from assay.spec.abi.image import TrapSite
from assay.spec.ir.location import Locations, best_location
from assay.spec.ops.opcode import TrapKind

_REFERENCE_BITS = 32  # in a key; no file is large enough to fill them
_COMMUTATIVE = frozenset(
    (ops.ADD, ops.MUL, ops.AND, ops.OR, ops.XOR, ops.UMULH, ops.SMULH, ops.EQ, ops.NE)
) | {ops.ADD_S, ops.ADD_U, ops.ADD_SU, ops.MUL_S}
_MIRRORS = ((ops.SLT, ops.SGT), (ops.SLE, ops.SGE), (ops.ULT, ops.UGT), (ops.ULE, ops.UGE))
_MIRRORED = {one: other for pair in _MIRRORS for one, other in (pair, pair[::-1])}


class Folder:
    """Fills one buffer. `locations` is where the instructions now being emitted came from.

    `dominates` takes the numbers of an earlier block and the present one.
    """

    def __init__(
        self, buffer: Buffer, dominates: Callable[[int, int], bool] = lambda _above, _below: True
    ) -> None:
        self.buffer = buffer
        self.locations: Locations = ()
        self.block = NONE  # the present block's `BLOCK`
        self._dominates = dominates
        self._blocks: list[int] = []
        self._shared: dict[int, int] = {}
        self._selects: dict[tuple[int, int, int], int] = {}
        self._vectors: dict[tuple[int, int, int], int] = {}

    def open_block(self, loop_end: int = 0) -> int:
        """Blocks are numbered from 0. For a loop's header, give the first block past the loop."""
        self.block = self.buffer.append_labelled(BLOCK, loop_end)
        self._blocks.append(self.block)
        return self.block

    def visible(self, ref: int) -> bool:
        """Whether an instruction has always run by now."""
        blocks = self._blocks
        return ref > self.block or self._dominates(bisect(blocks, ref) - 1, len(blocks) - 1)

    def number(self, type: int, value: int) -> int:
        return self.buffer.constant(type, value & MASKS[type])

    def type_of(self, ref: int) -> int:
        return self.buffer.types[ref] & 15

    def share(self, opcode: int, type: int, first: int, second: int = NONE) -> int:
        """An instruction that depends on its operands alone."""
        if first < BIAS <= second and opcode in _COMMUTATIVE:
            first, second = second, first
        key = ((second << _REFERENCE_BITS) + first << 16) + (opcode << 8 | type)
        ref = self._shared.get(key)
        # The flags do not outlive a block, and comparing again is cheaper than keeping a value.
        if ref is None or not (ref > self.block or (opcode < FIRST_COMPARISON and self.visible(ref))):
            ref = self._shared[key] = self.buffer.append(opcode, type, first, second)
        return ref

    def compare(self, opcode: int, type: int, first: int, second: int) -> int:
        if first < BIAS and opcode in _MIRRORED:
            opcode, first, second = _MIRRORED[opcode], second, first
        return self.share(opcode, type << 4 | I1, first, second)

    def cast(self, opcode: int, value: int, target: int) -> int:
        return self.share(opcode, self.type_of(value) << 4 | target, value)

    def select(self, type: int, condition: int, if_set: int, if_clear: int) -> int:
        if condition < BIAS:
            return if_set if self.buffer.bits[condition] else if_clear
        if if_set == if_clear:
            return if_set
        key = condition, if_set, if_clear
        ref = self._selects.get(key)
        if ref is None or not self.visible(ref):
            arms = self.buffer.append(CARG, VOID, if_set, if_clear)
            ref = self._selects[key] = self.buffer.append(SELECT, type, condition, arms)
        return ref

    def vector(self, type: int, first: int, second: int) -> int:
        """`type` also names the instruction."""
        key = type, first, second
        ref = self._vectors.get(key)
        if ref is None or not self.visible(ref):
            ref = self._vectors[key] = self.buffer.append(ops.VECTOR, type, first, second)
        return ref

    def may_trap(self, ref: int, kind: TrapKind) -> int:
        """Give an instruction its site. One that was shared keeps the site where it traps first."""
        if ref not in self.buffer.sites:
            self.buffer.sites[ref] = TrapSite(kind, best_location(self.locations))
        return ref

    def check(self, condition: int, kind: TrapKind) -> None:
        if condition >= BIAS or not self.buffer.bits[condition]:
            self.may_trap(self.share(CHECK, VOID, condition), kind)
