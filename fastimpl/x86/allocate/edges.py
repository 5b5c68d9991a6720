"""Allocation across blocks.

Blocks are assembled last first, so the target of a forward edge has already said what it expects: its
`Entry`. A block adopts the entry of its hottest edge, adds what the others want where there is room,
and repairs the rest on the edges themselves. The entry of a backward edge's target is fixed
beforehand, and that block repairs at its top what its code did not keep to.

Two things keep spills out of hot code.

- A value that only a colder edge needs in its slot is stored on that edge, not at its definition.
- A value that merely outlives a loop *passes by* it. Its exits wait until the header is reached. If
  the loop has left some register untouched the value stays there, and otherwise the exit reloads it.

Both, and the reuse of slots, rely on every cycle having one entry. In a function where one has two,
a spilled value is stored at its definition and keeps its slot.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable
from typing import NamedTuple

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BEFORE_ALL, BIAS
from assay.fastimpl.linear.flow import Block, Edge, Loop
from assay.fastimpl.x86.allocate import loops
from assay.fastimpl.x86.allocate.moves import move
from assay.fastimpl.x86.allocate.registers import Allocator, Pairs
from assay.fastimpl.x86.convention import CLASSES, STACK, mask_of, members
from assay.fastimpl.x86.encode import NO_REGISTER
from assay.fastimpl.x86.fragments import Fragment, Renames

_COLDER = 1.5  # by this factor an edge counts as colder than something else
_SPARE = 2  # registers that a colder edge leaves free


class Entry(NamedTuple):
    """What a block expects."""

    registers: Pairs  # its phis too
    slots: Pairs  # the phis that arrive in memory
    needed: int  # the other values that must be in their slots


class _Exit(NamedTuple):
    """An edge out of a loop, waiting to learn which of its values pass by in their registers."""

    edge: Edge
    fragment: Fragment
    moves: dict[int, int]
    constants: Pairs
    passing: Pairs


class _OpenLoop:
    __slots__ = ("avoided", "exits", "homeless", "resident", "touched_outside")

    def __init__(self, resident: dict[int, int], homeless: set[int], touched_outside: int) -> None:
        self.homeless = homeless
        self.resident = resident
        self.avoided = mask_of(resident.values())
        self.touched_outside = touched_outside
        self.exits: list[_Exit] = []


class Edges:
    """For each block, last first: `adopt`, `repair`, the block's code, then `enter`."""

    def __init__(self, allocator: Allocator, clobbers: dict[int, int]) -> None:
        self._allocator = allocator
        self._blocks = blocks = allocator.placed.blocks
        self._reducible = allocator.placed.reducible
        self._starts = [block.start for block in blocks]
        self._demands = loops.survey(allocator, clobbers)
        self._entries: dict[Block, Entry] = {}
        self._fixed: dict[Block, Entry] = {}
        self._open: dict[Loop, _OpenLoop] = {}
        self._wants: list[tuple[Edge, Pairs, int]] = []  # the present block's, hottest first
        self._ever_needed = 0
        self.fragments = {block: Fragment() for block in blocks}

    # Loops.

    def _fix(self, block: Block) -> Entry:
        """Decide the entry of a block that a backward edge leads to."""
        allocator, loop = self._allocator, block.loop
        resident: dict[int, int] = {}
        if loop is not None and loop.header is block:
            resident = loops.choose(allocator, block, self._demands[loop], *self._surroundings(loop))
            allocator.position = loop.stop
        needed = allocator.needed
        slots = [
            (allocator.slot(phi), phi) for phi in range(block.start + 1, block.body) if phi not in resident
        ]
        allocator.needed = needed
        entry = self._fixed[block] = Entry([(register, ref) for ref, register in resident.items()], slots, 0)
        return entry

    def _surroundings(self, loop: Loop) -> tuple[dict[int, int], int]:
        """The registers that suit the code after a loop, and those that it uses."""
        known, header = self._allocator.hints, loop.header
        hints = {ref: known[ref] for ref in self._demands[loop].uses if ref in known}
        outer = self._open.get(loop.parent) if loop.parent else None
        taken = outer.avoided if outer else 0
        last = self._blocks[loop.end - 1]
        for edge in last.edges:
            if edge.target is not header and (edge.target in self._entries or edge.target in self._fixed):
                for location, ref in self._wanted_on(edge)[0]:
                    if location < STACK:
                        hints[ref] = location
                        taken |= 1 << location
        if loop.end < len(self._blocks) and (after := self._entries.get(self._blocks[loop.end])):
            taken |= mask_of(register for register, _ in after.registers)
        for edge in last.edges:
            if edge.target is header:
                for phi, ref in enumerate(edge.inputs, header.start + 1):
                    if ref > header.start and (hint := hints.get(ref, known.get(ref))) is not None:
                        hints[phi] = hint
        return hints, taken

    def _move_into(self, block: Block) -> None:
        """Make this the present block, opening the loops that end with it."""
        allocator, loop = self._allocator, block.loop
        if loop is not allocator.loop:
            closed = []
            while loop is not None and loop not in self._open:
                closed.append(loop)
                loop = loop.parent
            for each in reversed(closed):
                allocator.loop = each
                entry = self._fixed.get(each.header) or self._fix(each.header)
                resident = {ref: register for register, ref in entry.registers}
                homeless = {allocator.slots.webs.get(phi, phi) for _, phi in entry.slots}
                opened = self._open[each] = _OpenLoop(resident, homeless, allocator.touched)
                allocator.touched = opened.avoided
                allocator.hints.update(opened.resident)
            allocator.loop = loop = block.loop
            allocator.loop_start = BEFORE_ALL if loop is None else loop.header.start
            allocator.resident = {} if loop is None else self._open[loop].resident
            allocator.homeless = () if loop is None else self._open[loop].homeless
            allocator.hints.update(allocator.resident)
        allocator.avoided = 0 if loop is None else self._open[loop].avoided

    def _close(self, loop: Loop, held: Pairs) -> Pairs:
        """Finish the exits, and give the values that pass by in registers."""
        allocator, opened = self._allocator, self._open.pop(loop)
        exits = sorted(opened.exits, key=lambda each: -each.edge.frequency)
        resident = {ref for _, ref in held}
        passing = [pair for each in exits for pair in each.passing if pair[1] not in resident]
        untouched = allocator.allocatable & ~allocator.touched
        kept: dict[int, int] = {}
        for anywhere in (False, True):  # first those that can stay where an exit wants them
            for register, ref in passing:
                choices = untouched & (CLASSES[allocator.types[ref] & 15] if anywhere else 1 << register)
                if choices and ref not in kept:
                    kept[ref] = next(members(choices))
                    untouched ^= 1 << kept[ref]
        for edge, fragment, moves, constants, passing_here in exits:
            for register, ref in passing_here:
                source = kept[ref] if ref in kept else allocator.slot(ref)
                if source != register:
                    moves[register] = source
            self._write(edge, fragment, moves, constants)
        allocator.touched |= opened.touched_outside | mask_of(kept.values())
        return [(register, ref) for ref, register in kept.items()]

    # The end of a block.

    def _wanted_on(self, edge: Edge, backward: bool = False) -> tuple[Pairs, int]:
        """The target's entry, with each phi replaced by its input."""
        target, inputs = edge.target, edge.inputs
        entry = (
            (None if backward else self._entries.get(target)) or self._fixed.get(target) or self._fix(target)
        )
        if not inputs:
            return entry.registers, entry.needed
        first = target.start + 1
        pairs = (*entry.registers, *entry.slots)
        return [(at, inputs[ref - first] if ref >= first else ref) for at, ref in pairs], entry.needed

    def adopt(self, block: Block) -> None:
        """Choose the state at the end of the block. The registers are empty beforehand."""
        allocator = self._allocator
        self._move_into(block)
        edges = block.edges
        if len(edges) > 1:
            edges = sorted(edges, key=lambda edge: -edge.frequency)
        self._wants = [(edge, *self._wanted_on(edge, edge.target.number <= block.number)) for edge in edges]
        allocator.position = block.last
        allocator.needed = self._ever_needed
        where, assign, loop = allocator.where, allocator.assign, block.loop
        for edge, wants, needed in self._wants:
            colder = edge.frequency * _COLDER < edges[0].frequency or len(edges) > 2
            leaves = loop is not None and not loop.header.number <= edge.target.number < loop.end
            if edge is edges[0]:
                allocator.needed |= needed
                colder = False
            displaced = []
            for location, ref in wants:
                if where[ref] >= 0 or (leaves and ref < allocator.loop_start):
                    continue
                if location < STACK and allocator.free >> location & 1 and not colder:
                    assign(ref, location)
                elif ref >= BIAS:
                    displaced.append((location, ref))
            for location, ref in displaced:
                if where[ref] < 0:
                    self._find_room(location, ref, colder)
            if leaves and self._reducible:
                self._hold_for_exit(needed & ~allocator.needed)
        following = block.number + 1
        for sibling in self._blocks[following : following + 1]:
            # If it is the other arm of a branch, leaving its registers alone saves moves at that branch.
            if sibling.entries == 1 and sibling.loop is loop:
                allocator.avoided |= mask_of([register for register, _ in self._entries[sibling].registers])

    def _find_room(self, location: int, ref: int, colder: bool) -> None:
        """Give a value a register for the sake of one edge, if that beats reading its slot there."""
        allocator = self._allocator
        free = allocator.free & CLASSES[allocator.types[ref] & 15]
        in_memory = allocator.is_remote(ref) or allocator.needed & allocator.slots.bits.get(ref, 0)
        stays = in_memory or allocator.opcodes[ref] == ops.PHI
        if location >= STACK and (not free or (stays and ref not in allocator.resident)):
            allocator.slot(ref, location)
        elif free.bit_count() > (_SPARE if colder else 0) and not (in_memory and colder):
            hint = (
                location
                if location < STACK and free >> location & 1
                else allocator.hints.get(ref, NO_REGISTER)
            )
            allocator.assign(ref, allocator.pick(free, hint))

    def _hold_for_exit(self, needed: int) -> None:
        """Keep in registers what this loop defines for the slots, so that only its exit stores them."""
        allocator = self._allocator
        for _ in range(min(needed.bit_count(), STACK)):  # the last to be spilled are the nearest
            ref = allocator.slots.owners[needed.bit_length() - 1]
            needed ^= allocator.slots.bits[ref]
            free = allocator.free & CLASSES[allocator.types[ref] & 15]
            if ref > allocator.loop_start and allocator.where[ref] < 0 and free.bit_count() > 2 * _SPARE:
                allocator.assign(ref, allocator.pick(free))

    def repair(self, block: Block) -> list[Fragment]:
        """Where each edge must jump, in the block's order of edges. Nothing has been emitted yet."""
        allocator, loop = self._allocator, block.loop
        where, hottest = allocator.where, allocator.needed
        found = {}
        for edge, wants, needed in self._wants:
            target = edge.target
            passing: Pairs = ()
            if loop is not None and self._reducible and not loop.header.number <= target.number < loop.end:
                outside = allocator.loop_start
                passing = [
                    (at, ref) for at, ref in wants if at < STACK and BIAS <= ref < outside and where[ref] < 0
                ]
                wants = [pair for pair in wants if pair not in passing] if passing else wants
            moves, constants = allocator.sources(wants)
            if needed & ~hottest and self._reducible:
                needed = self._store_on(edge, needed & ~hottest, moves)
            allocator.needed |= needed
            fragment = self.fragments[target]
            if passing and loop is not None:
                fragment = Fragment(next=fragment)
                self._open[loop].exits.append(_Exit(edge, fragment, moves, constants, passing))
                self._open[loop].avoided |= mask_of([register for register, _ in passing])
                allocator.avoided |= self._open[loop].avoided
            elif moves or constants or (edge.inputs and allocator.claims is not None):
                fragment = Fragment(next=fragment)
                self._write(edge, fragment, moves, constants)
            found[edge] = fragment
        return [found[edge] for edge in block.edges]

    def _store_on(self, edge: Edge, needed: int, moves: dict[int, int]) -> int:
        """Store what is defined in hotter code than this edge, and give what is still needed."""
        slots, loop = self._allocator.slots, edge.target.loop
        if loop is not None and loop.header is edge.target and loop.header.start > self._allocator.position:
            loop = loop.parent
        outside = 0 if loop is None else loop.header.start  # these are stored once, before the loop
        for register, ref in enumerate(self._allocator.holders):
            wanted = ref > outside and needed & slots.bits.get(ref, 0)
            if wanted and self._frequency(ref) > _COLDER * edge.frequency:
                moves[slots.locations[ref]] = register
                needed ^= slots.bits[ref]
        return needed

    def _frequency(self, ref: int) -> float:
        return self._blocks[bisect(self._starts, ref) - 1].frequency

    def _write(self, edge: Edge, fragment: Fragment, moves: dict[int, int], constants: Pairs) -> None:
        allocator = self._allocator
        if allocator.claims is not None:
            allocator.link(Renames(tuple(enumerate(edge.inputs, edge.target.start + 1))))
        allocator.transfer(moves, constants)
        allocator.close(fragment)

    def reserve(self, ask: Callable[[], int], allowed: int) -> int:
        """Between `adopt` and `repair`: ask for a register. The edges reload any value that it displaces."""
        allocator = self._allocator
        if not allocator.free & allowed & ~allocator.locked:
            allocator.release(allocator.victim(allowed))
        register = ask()
        allocator.locked |= 1 << register
        allocator.touched |= 1 << register
        return register

    # The top of a block.

    def enter(self, block: Block) -> None:
        """Close the block's fragment, and note what it expects. The registers are empty afterwards."""
        allocator = self._allocator
        allocator.position = block.start
        fixed = self._fixed.get(block)
        held = allocator.release_all()
        entry = self._enter_freely(block, held) if fixed is None else self._enter_as(fixed, block, held)
        allocator.close(self.fragments[block])
        loop = block.loop
        if loop is not None and loop.header is block:
            passing = self._close(loop, entry.registers)
            entry = Entry([*entry.registers, *passing], entry.slots, allocator.needed)
        self._entries[block] = entry
        if not self._reducible:
            self._ever_needed = allocator.needed

    def entry(self, block: Block) -> Entry:
        """What a block expects, once it has been entered. The loops around it may need more slots."""
        return self._entries[block]

    def _enter_freely(self, block: Block, held: Pairs) -> Entry:
        allocator = self._allocator
        local, resident = max(allocator.loop_start, BIAS), allocator.resident
        registers = []
        for register, ref in held:
            if (ref >= local and not (allocator.homeless and allocator.is_remote(ref))) or ref in resident:
                registers.append((register, ref))
            elif ref < BIAS:
                allocator.materialise(register, ref, True)
            else:
                allocator.emit(move(register, allocator.slot(ref)))
        slots = []
        if block.body > block.start + 1:
            where = {ref: register for register, ref in registers}
            for phi in range(block.start + 1, block.body):
                location = allocator.define_slot(phi)
                if location and phi in where:
                    allocator.emit(move(location, where[phi]))
                elif location:
                    slots.append((location, phi))
        return Entry(registers, slots, allocator.needed)

    def _enter_as(self, fixed: Entry, block: Block, held: Pairs) -> Entry:
        allocator = self._allocator
        for register, ref in fixed.registers:
            allocator.assign(ref, register)
        moves, constants = allocator.sources(held)
        for phi in range(block.start + 1, block.body):
            location = allocator.define_slot(phi)
            if location and allocator.where[phi] >= 0:
                moves[location] = allocator.where[phi]
        allocator.release_all()
        allocator.transfer(moves, constants)
        return Entry(fixed.registers, fixed.slots, allocator.needed)
