"""Whether an access through a thin pointer is within its space.

It is, if its whole range of addresses lies in the initial size, or if earlier accesses through the same
pointer passed on both sides of it: a space is one run of bytes, and never shrinks.

An address is often a 32-bit sum that is then widened. Such sums of one value are compared with each other
too, where it can be shown that they wrap together or not at all.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.fastimpl.analysis.aliasing import Place, locate
from assay.fastimpl.analysis.conditions import Conditions
from assay.fastimpl.analysis.induction import plus_constant
from assay.fastimpl.passes.checks.arithmetic import Verdict
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import I32
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind

_WRAP = 1 << 64
_NEAR = 1 << 31  # offsets below this cannot carry one address in a space round to another
_EARLIER = Verdict(None, "an earlier check covers its bytes")


class Extent(NamedTuple):
    """Bytes from `start` to `end`, counted from the pointer that `key` names.

    `floor` is where the space is known to start at the latest. It is above `start` if nothing is known.
    """

    key: tuple[object, ...]
    start: int
    end: int
    floor: int


def narrow_index(place: Place) -> Value | None:
    """The 32-bit value that the address is, apart from its offset."""
    index = place.index
    if place.base is None and type(index) is Instruction and index.op.opcode is table.ZEXT:
        return index.operands[0] if index.operands[0].type is I32 else None
    return None


def extent_of(place: Place, size: int) -> Extent | None:
    if not -_NEAR < place.offset < _NEAR:
        return None
    start, narrow = place.offset, narrow_index(place)
    if narrow is None:
        return Extent(place[:3], start, start + size, 0 if place[1:3] == (None, None) else _NEAR)
    return Extent((place.space, narrow), start, start + size, 0)


class Coverage:
    """The bytes that dominating accesses have shown to exist."""

    def __init__(self, module: Module, known: Conditions) -> None:
        self._spaces = module.spaces
        self._known = known
        self._covered: dict[tuple[object, ...], tuple[int, int] | None] = {}
        self._undo: list[tuple[tuple[object, ...], tuple[int, int] | None]] = []

    def mark(self) -> int:
        return len(self._undo)

    def forget_since(self, mark: int) -> None:
        while len(self._undo) > mark:
            key, before = self._undo.pop()
            self._covered[key] = before

    def _by_range(self, place: Place, size: int, space: Space) -> Verdict | None:
        if place.base is not None:
            return None
        low, high = (0, 0) if place.index is None else self._known.range(place.index, False)
        first = (low + place.offset) % _WRAP
        last = first + high - low
        passes = last + size <= space.size
        if not (passes or (first + size > space.max and last < _WRAP)):
            return None
        where = f"the address is {first}" if first == last else f"the address is from {first} to {last}"
        if passes:
            return Verdict(None, f"{where}, and the space has {space.size} bytes")
        return Verdict(TrapKind.BOUNDS, f"{where}, and the space has at most {space.max} bytes")

    def _is_covered(self, key: tuple[object, ...], start: int, end: int, floor: int) -> bool:
        """If not, they are from now on."""
        before = self._covered.get(key)
        if before is not None and before[0] <= start and end <= before[1]:
            return True
        self._undo.append((key, before))
        low, high = before or (start, end)
        self._covered[key] = (min(low, start, floor), max(high, end))
        return False

    def _sum_is_covered(self, place: Place, size: int, space: Space) -> bool:
        """For the address `zext(x + c) + offset`, whose bytes are counted from `x`.

        A sum that passed is `reach` bytes from the end of the space at least, so a larger constant cannot
        make it wrap before that. A smaller constant can, unless a yet smaller one passed too, and the space
        is too small to hold addresses on both sides of a wrap.
        """
        narrow = narrow_index(place)
        if narrow is None or not 0 <= place.offset < _NEAR:
            return False
        source, amount = plus_constant(narrow)
        key, reach = (place.space, source, I32), amount + place.offset + size
        before = self._covered.get(key)
        if before is not None and before[0] <= amount and reach <= before[1]:
            return True
        self._undo.append((key, before))
        if before is not None and space.max + max(before[1], reach) - min(before[0], amount) <= 1 << 32:
            self._covered[key] = (min(before[0], amount), max(before[1], reach))
        elif before is None or reach > before[1]:
            self._covered[key] = (amount, reach)
        return False

    def classify(self, instruction: Instruction) -> Verdict | None:
        """Call it for unchecked accesses too. From then on the access counts as passed."""
        verdict = None
        for pointer, size, write in accesses(instruction):
            if pointer.type.is_host:
                verdict = Verdict(None, "a thin host pointer has nothing to check against")
                continue
            space = self._spaces[pointer.type.space]
            if write and space.readonly:
                return Verdict(TrapKind.PERMISSION, "the space is readonly")
            if type(size) is Constant:
                size = size.bits
            if not isinstance(size, int):
                return None
            place = locate(pointer)
            verdict = self._by_range(place, size, space)
            if verdict is None and size < _NEAR:
                extent = extent_of(place, size)
                covered = extent is not None and self._is_covered(*extent)
                if self._sum_is_covered(place, size, space) or covered:
                    verdict = _EARLIER
            if verdict is None or verdict.trap is not None:
                return verdict
        return verdict
