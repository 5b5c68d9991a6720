"""A plain memory for a replay, which checks the bytes that the solver's model says are read.

It shares nothing with the symbolic memory. A byte is checked unless it may be `undef`, or a callee may have
written it since it was last seen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from assay.bridges.llvm.translate.primitives import FROM_NUMBER
from assay.spec.run.data import Datum, Marker

_MOST_BYTES = 4096  # of a copy or a fill; after a longer one its object is no longer checked
Place: TypeAlias = tuple[int, int]  # an object and an offset
Byte: TypeAlias = Datum | None  # None may be anything, each time that it is read


class ReplayedMemory:
    """`initial` has what either run has read of the caller's bytes."""

    def __init__(self, initial: dict[Place, Byte]) -> None:
        self._given = initial
        self._written: dict[Place, Byte] = {}
        self._unchecked: set[int] = set()

    def _byte(self, place: Place) -> Byte:
        return None if place[0] in self._unchecked else self._written.get(place, self._given.get(place))

    def can_read(self, start: Place, bytes: Sequence[Datum]) -> bool:
        """A value is poison if any of its bytes is."""
        places = [(start[0], start[1] + at) for at in range(len(bytes))]
        known = list(map(self._byte, places))
        if Marker.POISON in bytes:
            return None in known or Marker.POISON in known
        if start[0] < FROM_NUMBER and start[0] not in self._unchecked:
            for place, byte in zip(places, bytes, strict=True):
                if place not in self._written:
                    self._given.setdefault(place, byte)
        return all(old is None or old == new for old, new in zip(known, bytes, strict=True))

    def write(self, start: Place, size: int, byte: Callable[[int], Byte]) -> None:
        if size > _MOST_BYTES:
            self._unchecked.add(start[0])
        else:
            self._written |= {(start[0], start[1] + at): byte(at) for at in range(size)}

    def copy(self, target: Place, source: Place, size: int) -> None:
        self.write(target, size, lambda at: self._byte((source[0], source[1] + at)))

    def restart(self, object: int) -> None:
        self._written = {place: byte for place, byte in self._written.items() if place[0] != object}

    def after_call(self, is_reachable: Callable[[int], bool]) -> None:
        self._given = {}
        self._unchecked |= {x for (x, _), byte in self._written.items() if byte is None and x < FROM_NUMBER}
        self._written = {place: byte for place, byte in self._written.items() if not is_reachable(place[0])}
