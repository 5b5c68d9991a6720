"""Spill slots.

A value's slot is its own from its definition to the last position where it is needed, and to the end
of any loop around that position that the definition is not in. Assembly runs backwards, so the last
position is known first, and the definition frees the slot for values that end before it.

The phis of a web share one slot, which nothing else ever gets.
"""

from assay.fastimpl.linear.flow import Loop
from assay.fastimpl.linear.ops import PHI
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86.allocate.webs import find_webs
from assay.fastimpl.x86.convention import STACK


class Slots:
    """`bits` gives each spilled value a bit of its own, so that a set of them is one integer."""

    __slots__ = ("_freed", "_placed", "_shared", "_webs", "bits", "end", "locations", "owners")

    def __init__(self, placed: Placed, start: int) -> None:
        self.end = start  # the frame's size so far
        self.locations: dict[int, int] = {}
        self.bits: dict[int, int] = {}
        self.owners: list[int] = []  # by the position of their bits
        self._placed = placed
        self._freed: dict[int, int] = {}  # each free slot with where it was freed, highest first
        self._webs: dict[int, int] | None = None
        self._shared: dict[int, int] = {}  # by web

    @property
    def webs(self) -> dict[int, int]:
        if self._webs is None:
            self._webs = find_webs(self._placed)
        return self._webs

    def _fresh(self) -> int:
        self.end += 8
        return STACK + self.end - 8

    def _reused(self, ref: int, position: int, loop: Loop | None, preferred: int) -> int:
        while loop is not None and ref < loop.header.start:
            position, loop = loop.stop, loop.parent
        freed = self._freed
        location = preferred if freed.get(preferred, 0) > position else next(iter(freed), 0)
        if freed.get(location, 0) <= position:
            return 0
        del freed[location]
        return location

    def allocate(self, ref: int, position: int, loop: Loop | None, preferred: int = 0) -> int:
        web = self.webs.get(ref) if self._placed.buffer.opcodes[ref] == PHI else None
        if web is None:
            location = self._reused(ref, position, loop, preferred) or self._fresh()
        else:
            location = self._shared[web] = self._shared.get(web) or self._fresh()
        self.locations[ref] = location
        self.bits[ref] = 1 << len(self.owners)
        self.owners.append(ref)
        return location

    def free(self, ref: int, position: int) -> None:
        if self._placed.reducible and not (self._webs and ref in self._webs):
            self._freed[self.locations[ref]] = position
