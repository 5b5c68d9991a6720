"""Where baseline code can be left and resumed, and the snapshots that say with what.

A *point* is a place in a function's machine code, with the value that each register and spill slot
must hold there. The register allocator supplies these, so a point names no dead value.

Every trace runs in one frame of `FRAME_BYTES`, just below that of the function with the loop:

    rsp    the trace's spills    ...    an inlined frame    its return address    the loop's own frame
           < SPILL_BYTES                                                          >= FRAME_BYTES

An inlined frame lies exactly where the call would have put it, so the addresses of its slots stay
true after an exit, and rebuilding it only takes writing its spills and its return address.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from assay.fastimpl.linear.buffer import BIAS, Buffer
from assay.fastimpl.linear.flow import Block
from assay.fastimpl.linear.memory import Region
from assay.fastimpl.x86.allocate.registers import Pairs
from assay.fastimpl.x86.allocate.slots import Slots
from assay.fastimpl.x86.convention import STACK, members
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Location

SPILL_BYTES, FRAME_BYTES = 768, 2816
NOWHERE = -1


class Routine:
    """One function of the baseline: its placed code and its points."""

    def __init__(self, function: Function, code: Buffer, blocks: list[Block], slots: Slots) -> None:
        self.function = function
        self.code = code
        self.blocks = blocks
        self.slots = slots
        self.headers = {  # the targets of backward edges, so every cycle has one
            edge.target for block in blocks for edge in block.edges if edge.target.number <= block.number
        }
        self.traced = self.headers  # those that get a counter
        self.frame_size = self.slots_at = 0
        self.sources: list[Location | None] = []  # of each block
        self.regions: dict[int, Region] = {}  # of each load and store
        self.entries: dict[Block, Point] = {}
        self.returns: dict[int, Point] = {}  # by call: its return address
        self.dispatches: dict[int, Point] = {}  # before each `switch` and each indirect call, by position

    def decode(self, ref: int) -> tuple[int, int, int, int]:
        """The opcode, the type byte and both operands."""
        code = self.code
        return code.opcodes[ref], code.types[ref], code.first[ref], code.second[ref]

    def bits(self, constant: int) -> int:
        return self.code.bits[constant]

    def unchain(self, ref: int) -> list[int]:
        return self.code.unchain(ref)


class Point:
    """The code goes on with the instruction at `position`. `offset` is known once the image is linked."""

    def __init__(self, routine: Routine, block: Block, position: int, held: Pairs, needed: int) -> None:
        self.routine = routine
        self.block = block
        self.position = position
        self.needed = needed
        self.offset = NOWHERE
        self._held = held

    @cached_property
    def held(self) -> Pairs:
        """Locations with their values. A slot that a loop reads anywhere is live throughout that loop."""
        routine, needed, loop = self.routine, self.needed, self.block.loop
        while loop is not None:
            needed |= routine.entries[loop.header].needed
            loop = loop.parent
        spilled = (routine.slots.owners[index] for index in members(needed))
        held = [*self._held, *((routine.slots.locations[ref], ref) for ref in spilled)]
        assert len(dict(held)) == len(set(held)), "two live values share a location"
        return held

    @property
    def source(self) -> Location | None:
        return self.routine.sources[self.block.number]

    @property
    def is_header(self) -> bool:
        return self.block in self.routine.headers and self.routine.entries[self.block] is self


class Snapshot(NamedTuple):
    """A point for each frame, the outermost first, and a value of the trace for all that they hold."""

    points: tuple[Point, ...]
    values: tuple[int, ...]


def frame_bases(points: Sequence[Point]) -> list[int]:
    """Where each frame starts, from the trace's `rsp`."""
    bases = [FRAME_BYTES]
    for point in points[1:]:
        bases.append(bases[-1] - 8 - point.routine.frame_size)
    return bases


def locations(points: Sequence[Point]) -> Iterator[int]:
    """Where each of a snapshot's values belongs, as a trace names locations."""
    for point, base in zip(points, frame_bases(points), strict=True):
        for location, _ in point.held:
            yield location if location < STACK else location + base


class Origin(NamedTuple):
    """Where a trace finds a value as it starts. With neither register nor slot, it is the constant `bits`."""

    type: int
    register: int = NOWHERE
    slot: int = NOWHERE
    bits: int = 0

    @property
    def location(self) -> int:
        return self.slot if self.register == NOWHERE else self.register


def origins_at(header: Point) -> tuple[Origin, ...]:
    """For a trace that starts from baseline code. The recorder makes the routine's constants itself."""
    found: dict[int, Origin] = {}
    for location, (_, ref) in zip(locations([header]), header.held, strict=True):
        origin = found.get(ref) or Origin(header.routine.decode(ref)[1] & 15)
        if ref >= BIAS:
            origin = (
                origin._replace(register=location) if location < STACK else origin._replace(slot=location)
            )
        found[ref] = origin
    return tuple(found[ref] for _, ref in header.held)
