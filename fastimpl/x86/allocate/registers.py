"""Register allocation, backwards and on the fly.

At each point the allocator knows what the code *after* it expects: which value each register must
hold, and which values must be in their slots (`needed`). The first use that it meets gives a value a
register. Taking a register back emits a reload, which runs after the present instruction. The
definition frees the register, and stores the value if it is needed. A value that nothing expects is
dead and gets no code, so no liveness analysis is made, and fusing an operand cannot invalidate one.

A selector asks for all its registers first, then emits its instruction, and calls `left` last.
Whatever the allocator emits in between keeps the flags.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BEFORE_ALL, BIAS, NONE
from assay.fastimpl.linear.flow import Loop
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.allocate.moves import move, operand_of, parallel_move
from assay.fastimpl.x86.allocate.slots import Slots
from assay.fastimpl.x86.convention import CLASSES, FLOATS, INTEGERS, SCRATCH, STACK, members
from assay.fastimpl.x86.encode import NO_REGISTER, RSP, XMM0
from assay.fastimpl.x86.fragments import Defines, Holds, Writer
from assay.fastimpl.x86.linkage import Linkage

Pairs = Sequence[tuple[int, int]]  # locations, each with a value
_CHEAP = 1 << 20  # added to the distance of a constant's use, so that constants are evicted first


class Allocator(Writer):
    """`passed_bytes` is the room for the words that calls pass, and `slot_bytes` for the function's slots."""

    __slots__ = (
        "_uses", "allocatable", "avoided", "bits", "claims", "first", "free", "hints", "holders", "homeless",
        "linkage", "locked", "loop", "loop_start", "needed", "opcodes", "placed", "position", "resident",
        "second", "slots", "slots_at", "touched", "types", "where",
    )  # fmt: skip

    def __init__(self, placed: Placed, linkage: Linkage, passed_bytes: int, slot_bytes: int) -> None:
        super().__init__()
        buffer = placed.buffer
        self.placed = placed
        self.linkage = linkage
        self.opcodes, self.types = buffer.opcodes, buffer.types
        self.first, self.second = buffer.first, buffer.second
        self.bits = placed.buffer.bits
        self.slots_at = passed_bytes
        self.slots = Slots(placed, passed_bytes + slot_bytes)
        self.needed = 0  # a set of `Slots.bits`

        self.where = [NO_REGISTER] * len(buffer.opcodes)  # by value
        self.holders = [NONE] * STACK
        self.hints: dict[int, int] = {}
        self.allocatable = self.free = linkage.allocatable
        self.locked = 0  # the present instruction's
        self.avoided = 0  # taken only when no other is free
        self.touched = 0

        self.position = 0
        self.loop: Loop | None = None
        self.loop_start = BEFORE_ALL  # lower references are defined outside the innermost loop
        self.resident: dict[int, int] = {}  # the values that the loop keeps in registers
        self.homeless: Container[int] = ()  # the webs of the phis that it does not
        self.claims: list[tuple[int, int]] | None = [] if linkage.recording else None
        self._uses: list[list[int]] = []  # by value

    # The state.

    def assign(self, ref: int, register: int) -> None:
        self.where[ref] = register
        self.holders[register] = ref
        self.free ^= 1 << register
        self.touched |= 1 << register
        if ref not in self.resident:
            self.hints[ref] = register

    def release(self, register: int) -> None:
        self.where[self.holders[register]] = NO_REGISTER
        self.holders[register] = NONE
        self.free |= 1 << register

    def release_all(self) -> list[tuple[int, int]]:
        """Empty the registers, and give what each held."""
        where = self.where
        held = [(register, ref) for register, ref in enumerate(self.holders) if ref]
        for _, ref in held:
            where[ref] = NO_REGISTER
        self.holders = [NONE] * STACK
        self.free = self.allocatable
        return held

    def wanted(self, ref: int) -> bool:
        return self.where[ref] >= 0 or bool(self.needed & self.slots.bits.get(ref, 0))

    def is_remote(self, ref: int) -> bool:
        """Whether the loop leaves this value in memory, or makes this constant anew."""
        if ref < self.loop_start:
            return ref not in self.resident
        return bool(self.homeless) and self.slots.webs.get(ref, ref) in self.homeless

    def slot(self, ref: int, preferred: int = 0) -> int:
        """Expect the value in its slot."""
        slots = self.slots
        location = slots.locations.get(ref) or slots.allocate(ref, self.position, self.loop, preferred)
        self.needed |= slots.bits[ref]
        return location

    def define_slot(self, ref: int) -> int:
        """At a value's definition: the slot to store it in, or 0."""
        slots = self.slots
        bit = slots.bits.get(ref)
        if bit is None:
            return 0
        slots.free(ref, self.position)
        if not self.needed & bit:
            return 0
        self.needed ^= bit
        return slots.locations[ref]

    # Choosing registers.

    def pick(self, allowed: int, hint: int = NO_REGISTER) -> int:
        """A free register, evicting a value if need be."""
        free = self.free & allowed & ~self.locked
        if not free:
            register = self.victim(allowed)
            self.evict(register)
            return register
        if hint >= 0 and free >> hint & 1:
            return hint
        free = free & ~self.avoided or free
        return (free & -free).bit_length() - 1

    def victim(self, allowed: int) -> int:
        """Belady's choice, in reverse: the value whose previous use is furthest away."""
        uses, position, bits = self._uses or self._find_uses(), self.position, self.slots.bits
        best, furthest = NO_REGISTER, -1
        for register in members(allowed & self.allocatable & ~self.locked):
            ref = self.holders[register]
            own = uses[ref]
            index = bisect_left(own, position)
            distance = position - (own[index - 1] if index else max(ref, BIAS))
            if ref < BIAS:
                distance += _CHEAP
            elif ref < self.loop_start or ref in bits:  # evicting it adds no store to this loop
                distance *= 2
            if distance > furthest and self.types[ref] & 15 != ops.V256:
                best, furthest = register, distance
        return best

    def _find_uses(self) -> list[list[int]]:
        uses = self._uses = [[] for _ in self.where]
        for ref in range(BIAS, self.placed.buffer.top):
            uses[self.first[ref]].append(ref)
            uses[self.second[ref]].append(ref)
        return uses

    def evict(self, register: int) -> None:
        ref = self.holders[register]
        self.release(register)
        if ref < BIAS:
            self.materialise(register, ref)
        else:
            self.emit(move(register, self.slot(ref)))

    def materialise(self, location: int, ref: int, flags_dead: bool = False) -> None:
        """Make a constant."""
        bits, type = self.bits[ref], self.types[ref]
        if self.claims is not None:
            self.link(Defines(location, ref))
        if type >= ops.IN_FRAME:
            address = (
                x.at(RSP, self.slots_at + bits) if type == ops.IN_FRAME else self.linkage.pinned.at(bits)
            )
            if location < STACK:
                self.emit(x.LEA[64].of(location, address))
            else:
                self.emit(
                    move(SCRATCH, x.RAX)
                    + x.LEA[64].of(x.RAX, address)
                    + move(location, x.RAX)
                    + move(x.RAX, SCRATCH)
                )
        elif location >= STACK:
            value = ops.signed(bits, ops.I64)
            if type != ops.V128 and -(1 << 31) <= value < 1 << 31:
                self.emit(x.store_immediate(64, operand_of(location), value))
            else:
                self.emit(move(location, SCRATCH))
                self._load_pooled(SCRATCH, ref)
        elif location < XMM0:
            cleared = flags_dead and not bits
            self.emit(
                x.INTO_REGISTER[x.XOR][32].between(location, location)
                if cleared
                else x.move_immediate(location, bits)
            )
        elif bits:
            self._load_pooled(location, ref)
        else:
            self.emit(x.XORPS.between(location, location))

    def link_to_pool(self, constant: int) -> int:
        """Gives its width there."""
        width = 128 if self.types[constant] == ops.V128 else 64
        self.link(self.linkage.pooled(self.bits[constant].to_bytes(width // 8, "little")))
        return width

    def _load_pooled(self, register: int, constant: int) -> None:
        self.emit(x.LOAD_FLOAT[self.link_to_pool(constant)].of(register, x.RELATIVE))

    # What selectors ask for.

    def use(self, ref: int) -> int:
        """A register that holds the value."""
        register = self.where[ref]
        if register < 0:
            register = self.pick(CLASSES[self.types[ref] & 15], self.hints.get(ref, NO_REGISTER))
            self.assign(ref, register)
        self.locked |= 1 << register
        if self.claims is not None:
            self.claims.append((register, ref))
        return register

    def use_anywhere(self, ref: int) -> x.Operand:
        """A register or the value's slot, for an instruction that can read either."""
        if self.where[ref] < 0 and ref >= BIAS:
            full = not self.free & CLASSES[self.types[ref] & 15] & ~self.locked
            if self.is_remote(ref) or (full and (ref < self.loop_start or ref in self.slots.bits)):
                location = self.slot(ref)
                if self.claims is not None:
                    self.claims.append((location, ref))
                return operand_of(location)
        return x.DIRECT[self.use(ref)]

    def result(self, ref: int) -> int:
        """The register to compute the value in. An operand may get it too, unless it is then locked."""
        register = self.where[ref]
        if register < 0:
            register = self.pick(CLASSES[self.types[ref] & 15])
            self.touched |= 1 << register
        else:
            self.where[ref] = NO_REGISTER
            self.holders[register] = NONE
            self.free |= 1 << register
        if ref in self.slots.bits and (location := self.define_slot(ref)):
            self.emit(move(location, register))
        if self.claims is not None:
            self.link(Defines(register, ref))
        return register

    def early_result(self, ref: int) -> int:
        """The same, for a register that is written before every operand has been read."""
        register = self.result(ref)
        self.locked |= 1 << register
        return register

    def left(self, ref: int, register: int, flags_dead: bool = True) -> None:
        """Put the left operand of a two-address instruction in its `early_result`."""
        source = self.where[ref]
        if source >= 0:
            self.emit(move(register, source))
        elif ref < BIAS:
            self.materialise(register, ref, flags_dead)
            return
        elif self.is_remote(ref):
            source = self.slot(ref)
            self.emit(move(register, source))
        else:
            source = self.resident.get(ref, register)
            if source != register and (self.free & ~self.locked) >> source & 1:
                self.emit(move(register, source))
            else:
                source = register
            self.assign(ref, source)
        if self.claims is not None:
            self.claims.append((source, ref))

    def finish(self) -> None:
        """The present instruction is complete."""
        self.locked = 0
        if self.claims is not None:
            self.link(Holds(tuple(self.claims)))
            self.claims.clear()

    # Instructions with fixed registers, calls above all.

    def take_results(self, results: Pairs, clobbered: int) -> None:
        """Emit what follows the instruction: its results go to their places, and other values return."""
        moves = {}
        for source, ref in results:
            register = self.where[ref]
            if register >= 0:
                self.release(register)
                moves[register] = source
            if location := self.define_slot(ref):
                moves[location] = source
        for register in members(clobbered & self.allocatable & ~self.free):
            ref = self.holders[register]
            safe = self.free & (INTEGERS if register < XMM0 else FLOATS) & ~clobbered
            if safe and ref >= BIAS and not self.is_remote(ref):
                self.release(register)
                moves[register] = (safe & ~self.avoided or safe).bit_length() - 1
                self.assign(ref, moves[register])
            else:
                self.evict(register)
        self.touched |= clobbered
        self.locked = clobbered
        if moves:
            self.emit(parallel_move(moves))
        if self.claims is not None:
            for source, ref in results:
                self.link(Defines(source, ref))

    def give_arguments(self, arguments: Pairs) -> None:
        """Emit what precedes the instruction. Each register among the locations is one that it clobbers."""
        if self.claims is not None:
            self.claims += arguments
        self.finish()
        where = self.where
        for location, ref in arguments:
            direct = location < STACK and where[ref] < 0 and ref >= BIAS and not self.is_remote(ref)
            if direct and self.free >> location & 1:
                self.assign(ref, location)
        self.transfer(*self.sources(arguments))

    def sources(self, wanted: Iterable[tuple[int, int]]) -> tuple[dict[int, int], Pairs]:
        """How to bring values to locations from where they are now: the moves, and the constants."""
        moves, constants, where = {}, [], self.where
        for location, ref in wanted:
            source = where[ref]
            if source < 0 and ref < BIAS:
                constants.append((location, ref))
            elif (source := source if source >= 0 else self.slot(ref)) != location:
                moves[location] = source
        return moves, constants

    def transfer(self, moves: dict[int, int], constants: Pairs) -> None:
        """Emit those, where the flags are dead."""
        for location, ref in constants:
            self.materialise(location, ref, True)
        if moves:
            self.emit(parallel_move(moves))
