"""A trace as machine code, by the JIT's own backward assembler.

At a guard, each value of the snapshot stays wherever the allocator has it, so a guard that holds costs
one comparison and one jump. The exit's stub makes one parallel move from there to where the baseline
wants each value, writes the return address of every inlined frame, and jumps into the baseline.

A parameter that arrives in a slot has its *home* there. No trace writes to a home before it exits, so
a value that the trace only carries along costs nothing. A side trace's parameters arrive where its
parent's guard left them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.flow import Block
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.trace.counters import Counter, label_at
from assay.fastimpl.trace.points import (
    FRAME_BYTES,
    SPILL_BYTES,
    Origin,
    Point,
    Snapshot,
    frame_bases,
    locations,
)
from assay.fastimpl.trace.report import GiveUp, Reason
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.allocate.slots import Slots
from assay.fastimpl.x86.assembler import Assembler
from assay.fastimpl.x86.convention import CLASSES, STACK, WIDE, mask_of
from assay.fastimpl.x86.encode import NO_REGISTER, RSP
from assay.fastimpl.x86.fragments import Fragment, Label
from assay.fastimpl.x86.linkage import Linkage
from assay.fastimpl.x86.select.operands import Selector
from assay.fastimpl.x86.stubs import move_stack

_SPARE = 1  # registers that a snapshot leaves free
LINK_BYTES = len(move_stack(x.ADD, FRAME_BYTES) + x.JUMP)  # that end an exit with no inlined frame


class Plan(NamedTuple):
    """What the assembler needs besides the placed code, in that code's references."""

    params: Mapping[int, Origin]
    guards: Mapping[int, Snapshot]
    end: int  # the guard that always exits, or `NONE`


class Exit:
    """Guards share one if they resume at the same points, and have every value in the same place."""

    def __init__(self, snapshot: Snapshot, origins: tuple[Origin, ...]) -> None:
        self.points, self.values = snapshot
        self.origins = origins
        self.guards: list[int] = []
        self.label = Label()  # where the guards jump
        self.target = label_at(self.points[-1].offset)
        self.counter: Counter | None = None

    @property
    def header(self) -> Point | None:
        """The loop that it leads straight into, in the frame that the trace began in."""
        return self.points[0] if len(self.points) == 1 and self.points[0].is_header else None


def _words(slot: int) -> list[int]:
    return [slot - WIDE, slot - WIDE + 8] if slot & WIDE else [slot]


class _SlotsBesideHomes(Slots):
    def __init__(self, placed: Placed, homes: Mapping[int, int]) -> None:
        super().__init__(placed, 0)
        self._taken = {word for home in homes.values() for word in _words(home)}
        self._webs = {}  # phis share no slot, since a snapshot may need one after its last use
        for ref, home in homes.items():
            self.locations[ref], self.bits[ref] = home, 1 << len(self.owners)
            self.owners.append(ref)

    def _fresh(self, wide: bool) -> int:
        while not self._taken.isdisjoint(_words(location := super()._fresh(wide))):
            pass
        if self.end > SPILL_BYTES:
            raise GiveUp(Reason.TOO_MANY_SPILLS)
        return location


class _TraceSelector(Selector):
    def prepare(self, plan: Plan) -> None:
        self.plan = plan
        self.slots_at = 0  # a trace's addresses in the stack count from `rsp`
        self.homes = {ref: each.slot for ref, each in plan.params.items() if each.slot >= 0}
        self.slots = _SlotsBesideHomes(self.placed, self.homes)
        self.exits: dict[tuple[tuple[Point, ...], tuple[Origin, ...]], Exit] = {}
        self.last_exit: Exit | None = None
        self.latch: Fragment | None = None  # the loop's, while none of its code has been emitted
        self.hop: Fragment | None = None

    def define_slot(self, ref: int) -> int:
        location = super().define_slot(ref)
        return 0 if ref in self.homes else location

    def _keep(self, ref: int) -> None:
        """Have a value somewhere: in a register if one is to spare, since a slot costs a store."""
        if ref < BIAS or self.wanted(ref):
            return
        free = self.free & CLASSES[self.types[ref] & 15]
        hint = self.hints.get(ref, NO_REGISTER)
        is_stored = ref in self.homes and ref not in self.resident
        if (
            is_stored
            or self.is_remote(ref)
            or not ((hint >= 0 and free >> hint & 1) or free.bit_count() > _SPARE)
        ):
            self.slot(ref)
        else:
            self.assign(ref, self.pick(free, hint))

    def _origin(self, ref: int) -> Origin:
        if ref < BIAS:
            return Origin(self.types[ref], bits=self.bits[ref])
        register, slot = self.where[ref], self.homes.get(ref, NO_REGISTER)
        return Origin(self.types[ref] & 15, register, slot if register >= 0 else self.slots.locations[ref])

    def _exit(self, guard: int) -> Exit:
        snapshot = self.plan.guards[guard]
        if guard == self.plan.end:  # what can be, is computed in its place
            for location, ref in zip(locations(snapshot.points), snapshot.values, strict=True):
                arrives_elsewhere = ref in self.plan.params and self.plan.params[ref].register != location
                if ref >= BIAS and location < STACK and self.where[ref] < 0 and not arrives_elsewhere:
                    self.assign(ref, location)
        for ref in snapshot.values:
            self._keep(ref)
        origins = tuple(map(self._origin, snapshot.values))
        found = self.exits.setdefault((snapshot.points, origins), Exit(snapshot, origins))
        found.guards.insert(0, guard)
        return found

    def exit_if(self, condition: int, ref: int) -> None:
        if ref not in self.plan.guards:
            super().exit_if(condition, ref)
        elif ref == self.plan.end:
            self.last_exit = self._exit(ref)
            self.exits.popitem()
            self.leave(self.last_exit)
        elif self.latch is not None and condition != x.ALWAYS and not self._pieces:
            # The loop's last guard is turned round, and becomes its backward jump.
            self.hop = Fragment().add(x.JUMP, self._exit(ref).label)
            self.latch.branch(condition, self.hop, self.latch)
        else:
            self.link(self._exit(ref).label)
            self.emit(x.JUMP if condition == x.ALWAYS else x.JUMP_IF[condition])

    def leave(self, exit: Exit) -> None:
        """Emit the way from the guard's state into the baseline.

        `rsp` rises last, since a signal's handler may write below it. Each return address is made by a
        real call, so that the processor predicts the return.
        """
        bases = frame_bases(exit.points)
        self.link(exit.target)
        self.emit(move_stack(x.ADD, bases[-1]) + x.JUMP)
        for point, base in zip(exit.points[-2::-1], bases[-2::-1], strict=True):
            self.emit(x.POP_INTO.of(0, x.at(RSP, base - 8)))
            self.link(label_at(point.offset))
            self.emit(x.CALL[:1] + x.int32(len(x.JUMP)) + x.JUMP)
        moves, constants = {}, []
        for location, ref, origin in zip(locations(exit.points), exit.values, exit.origins, strict=True):
            if ref < BIAS:
                constants.append((location, ref))
            elif location != origin.slot:
                moves[location] = origin.location
        self.transfer(moves, constants)


class TraceAssembler(Assembler):
    @property
    def guards(self) -> _TraceSelector:
        assert isinstance(self.selector, _TraceSelector)
        return self.selector

    def __init__(self, placed: Placed, linkage: Linkage, plan: Plan) -> None:
        for guard, snapshot in plan.guards.items():
            # A snapshot stops its values from being fused, but is no reason to keep them in registers.
            for value in set(snapshot.values):
                placed.use_counts[value] += 1
            buffer = placed.buffer
            listed, buffer.second[guard] = buffer.second[guard], NONE
            while buffer.opcodes[listed] == ops.CARG:
                rest = buffer.first[listed]
                buffer.first[listed] = buffer.second[listed] = NONE
                listed = rest
        super().__init__(placed, linkage, 0, _TraceSelector)
        s = self.guards
        s.prepare(plan)
        self.params = [(origin.location, ref) for ref, origin in plan.params.items()]
        s.hints.clear()
        s.hints.update((ref, location) for location, ref in self.params if location < STACK)
        if len(placed.blocks) > 1:  # a phi would like the register that its parameter arrives in
            (edge,) = placed.blocks[0].edges
            for phi, ref in enumerate(edge.inputs, edge.target.start + 1):
                if (hint := self._arrival(ref)) is not None:
                    s.hints[phi] = hint

    def _arrival(self, ref: int) -> int | None:
        s = self.guards
        while ref >= BIAS and s.opcodes[ref] not in (ops.PARAM, ops.LOAD):
            ref = s.first[ref]
        return s.hints.get(ref)

    def _terminator(self, block: Block, fragment: Fragment) -> None:
        super()._terminator(block, fragment)
        s = self.guards
        s.latch = fragment if fragment.next is fragment else None
        if block.loop is None:
            s.avoided |= mask_of(location for location, _ in self.params)

    def trace(self, entry: Fragment) -> list[Fragment]:
        """`entry` comes first, and leads into the trace."""
        for block in reversed(self.placed.blocks):
            self.block(block)
        entry.next = self.edges.fragments[self.placed.blocks[0]]
        return [entry, *self.layout(), *filter(None, [self.guards.hop])]

    @property
    def guard_exits(self) -> list[Exit]:
        """In the order of their guards. The way out at the trace's end is not among them."""
        return sorted(self.guards.exits.values(), key=lambda each: each.guards[0])

    def stub(self, exit: Exit, start: Fragment) -> Fragment:
        """Complete an exit's code."""
        s, rest = self.guards, Fragment()
        s.leave(exit)
        s.close(rest)
        start.links = (*start.links, *((len(start.code) + position, link) for position, link in rest.links))
        return start.add(rest.code)
