"""What the generator is sure of about a value, whatever the inputs. Defined behaviour rests on this."""

from __future__ import annotations

from typing import NamedTuple

from assay.spec.ir.types import I64, READ, WRITE


class Reach(NamedTuple):
    """Where a data pointer may go. All the bytes that it reaches hold numbers."""

    room: int  # bytes from the address that can be accessed
    back: int = 0  # and before it
    fenced: bool = False  # a checked access anywhere else is defined too, though it may trap
    rights: int = READ | WRITE
    promised: bool = False  # an access beyond the rights would break a promise, and not trap
    invariant: bool = False
    local: bool = False  # it may point into a slot of this function

    def moved(self, least: int, most: int) -> Reach:
        return self._replace(room=self.room - most, back=self.back + least)

    def meet(self, other: Reach) -> Reach:
        return Reach(
            min(self.room, other.room),
            min(self.back, other.back),
            self.fenced and other.fenced,
            self.rights & other.rights,
            self.promised or other.promised,
            self.invariant and other.invariant,
            self.local or other.local,
        )


class Traits(NamedTuple):
    poison: bool = False  # it may be poison, or frozen poison
    nan: bool = False  # it may be a NaN whose bits are an open choice
    most: int = I64.mask  # as an unsigned integer
    reach: Reach | None = None

    def meet(self, other: Traits) -> Traits:
        """What holds of a value that is one or the other."""
        if self is other:
            return self
        reach = self.reach and other.reach and self.reach.meet(other.reach)
        return Traits(self.poison or other.poison, self.nan or other.nan, max(self.most, other.most), reach)

    def admits(self, other: Traits) -> bool:
        if other.poison > self.poison or other.nan > self.nan or other.most > self.most:
            return False
        return self.reach is None or (other.reach is not None and self.reach.meet(other.reach) == self.reach)


PLAIN = Traits()
OPEN_NAN = Traits(nan=True)
ANYTHING = Traits(poison=True, nan=True)
