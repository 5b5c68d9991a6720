"""Spill slots.

A value's slot is its own from its definition to the last position where it is needed, and to the end
of any loop around that position that the definition is not in. Assembly runs backwards, so the last
position is known first, and the definition frees the slot for values that end before it.

The phis of a web share one slot, which nothing else ever gets.
"""

from assay.fastimpl.linear.flow import Loop
from assay.fastimpl.linear.ops import PHI, V128
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86.allocate.webs import find_webs
from assay.fastimpl.x86.convention import STACK, WIDE


class Slots:
    """`bits` gives each spilled value a bit of its own, so that a set of them is one integer."""

    __slots__ = ("_freed", "_placed", "_shared", "_webs", "bits", "end", "locations", "owners")

    def __init__(self, placed: Placed, start: int) -> None:
        self.end = start  # the frame's size so far
        self.locations: dict[int, int] = {}
        self.bits: dict[int, int] = {}
        self.owners: list[int] = []  # by the position of their bits
        self._placed = placed
        # For words and for vectors: each free slot with where it was freed, highest first.
        self._freed: tuple[dict[int, int], dict[int, int]] = ({}, {})
        self._webs: dict[int, int] | None = None
        self._shared: dict[int, int] = {}  # by web

    @property
    def webs(self) -> dict[int, int]:
        if self._webs is None:
            self._webs = find_webs(self._placed)
        return self._webs

    def _fresh(self, wide: bool) -> int:
        start, self.end = self.end, self.end + (16 if wide else 8)
        return STACK + start + WIDE * wide

    def _reused(self, ref: int, position: int, loop: Loop | None, preferred: int, wide: bool) -> int:
        while loop is not None and ref < loop.header.start:
            position, loop = loop.stop, loop.parent
        freed = self._freed[wide]
        location = preferred if freed.get(preferred, 0) > position else next(iter(freed), 0)
        if freed.get(location, 0) <= position:
            return 0
        del freed[location]
        return location

    def allocate(self, ref: int, position: int, loop: Loop | None, preferred: int = 0) -> int:
        web = self.webs.get(ref) if self._placed.buffer.opcodes[ref] == PHI else None
        wide = self._placed.buffer.types[ref] & 15 == V128
        if web is None:
            location = self._reused(ref, position, loop, preferred, wide) or self._fresh(wide)
        else:
            location = self._shared[web] = self._shared.get(web) or self._fresh(wide)
        self.locations[ref] = location
        self.bits[ref] = 1 << len(self.owners)
        self.owners.append(ref)
        return location

    def free(self, ref: int, position: int) -> None:
        if self._placed.reducible and not (self._webs and ref in self._webs):
            location = self.locations[ref]
            self._freed[location & WIDE][location] = position
