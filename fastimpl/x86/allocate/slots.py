"""Spill slots.

A value's slot is its own from its definition to the last position where it is needed, and to the end
of any loop around that position that the definition is not in. Assembly runs backwards, so the last
position is known first, and the definition frees the slot for values that end before it.
"""

from assay.fastimpl.linear.flow import Loop
from assay.fastimpl.x86.convention import STACK


class Slots:
    """`bits` gives each spilled value a bit of its own, so that a set of them is one integer."""

    __slots__ = ("_freed", "_reuse", "bits", "end", "locations", "owners")

    def __init__(self, start: int, reuse: bool) -> None:
        self.end = start  # the frame's size so far
        self.locations: dict[int, int] = {}
        self.bits: dict[int, int] = {}
        self.owners: list[int] = []  # by the position of their bits
        self._reuse = reuse
        self._freed: dict[int, int] = {}  # each free slot with where it was freed, highest first

    def allocate(self, ref: int, position: int, loop: Loop | None, preferred: int = 0) -> int:
        while loop is not None and ref < loop.header.start:
            position, loop = loop.stop, loop.parent
        freed = self._freed
        location = preferred if freed.get(preferred, 0) > position else next(iter(freed), 0)
        if freed.get(location, 0) > position:
            del freed[location]
        else:
            location = STACK + self.end
            self.end += 8
        self.locations[ref] = location
        self.bits[ref] = 1 << len(self.owners)
        self.owners.append(ref)
        return location

    def free(self, ref: int, position: int) -> None:
        if self._reuse:
            self._freed[self.locations[ref]] = position
