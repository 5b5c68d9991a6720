"""Result context: what an instruction can take in place of a register.

An operand is *fused* when its user does its work: a constant as an immediate, a load as a memory
operand, arithmetic as an addressing mode. Nobody then asks for its value, so it gets no code.
Only instructions of the same block are fused, so no work moves into a loop.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.ops import ADD, AT_CONTEXT, AT_POINTER, HAS_EFFECT, I32, I64, LOAD, SHL, WRITES
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.allocate.registers import Allocator
from assay.fastimpl.x86.convention import CONTEXT
from assay.fastimpl.x86.encode import RSP, Operand
from assay.fastimpl.x86.fragments import MayFault
from assay.fastimpl.x86.linkage import Linkage

WIDTHS = (0, 32, 8, 16, 32, 64, 32, 64, 128, 64, 64, 256)  # of the instructions that work on each type
_FURTHEST = 24  # instructions that a fused load may move down
_MOST_SCALED = 3


class Selector(Allocator):
    __slots__ = ("_address_uses", "awaited", "block_start", "flags_from", "immediates", "sites", "use_counts")

    def __init__(self, placed: Placed, linkage: Linkage, passed_bytes: int, slot_bytes: int) -> None:
        super().__init__(placed, linkage, passed_bytes, slot_bytes)
        self.use_counts = placed.use_counts
        self.sites = placed.buffer.sites
        self.awaited = set(placed.buffer.faulting())  # accesses that must be made, and have not been yet
        self.block_start = 0
        self._address_uses: Counter[int] = Counter()
        self.flags_from = NONE  # an instruction whose zero and sign flags are awaited
        self.immediates: dict[int, int] = {}
        for ref, bits in self.bits.items():
            type = self.types[ref]
            if ops.VOID < type <= I64:
                value = bits if type == ops.I1 else ops.signed(bits, type)
                if -(1 << 31) <= value < 1 << 31:
                    self.immediates[ref] = value

    def exit_if(self, condition: int, ref: int) -> None:
        """Leave by the trap of an instruction."""
        self.link(self.sites[ref])
        self.emit(x.JUMP if condition == x.ALWAYS else x.JUMP_IF[condition])

    def fusable(self, ref: int, opcode: int, type: int) -> bool:
        """Whether this is such an instruction, and its one user may do its work."""
        return (
            self.opcodes[ref] == opcode
            and self.types[ref] == type
            and ref > self.block_start
            and self.use_counts[ref] == 1
            and self.where[ref] < 0
        )

    def is_load(self, ref: int, type: int) -> bool:
        """Whether the present instruction may read this value from memory itself."""
        return (
            self.opcodes[ref] == LOAD
            and self.fusable(ref, LOAD, type)
            and self.position - ref < _FURTHEST
            and WRITES.isdisjoint(self.opcodes[ref : self.position])
            and (ref - 1 not in self.sites or self._traps_next(ref))
        )

    def _traps_next(self, ref: int) -> bool:
        """Whether nothing else can end the run between an instruction and the present one."""
        between = range(ref + 1, self.position)
        return not any(HAS_EFFECT[self.opcodes[each]] or each in self.sites for each in between)

    def low_bits(self, ref: int, type: int) -> Operand:
        """For an instruction that reads only some of a value's bytes. A load that may fault must read all."""
        return self.use_anywhere(ref) if ref - 1 in self.sites else self.operand(ref, type)

    def operand(self, ref: int, type: int) -> Operand:
        if self.where[ref] >= 0:
            return x.DIRECT[self.use(ref)]
        return self.address(self.first[ref]) if self.is_load(ref, type) else self.use_anywhere(ref)

    def float_operand(self, ref: int, type: int) -> Operand:
        """This may link the next piece to the pool, so that piece must end with the operand."""
        if ref < BIAS and self.where[ref] < 0 and ref not in self.resident:
            self.link_to_pool(ref)
            return x.RELATIVE
        return self.operand(ref, type)

    def dies_here(self, ref: int) -> bool:
        return self.where[ref] < 0 and ref >= BIAS and not self.is_remote(ref)

    def commuted(self, left: int, right: int, type: int, register: int) -> tuple[int, int]:
        """The order of two operands that needs no move into the result's register."""
        if not self.dies_here(right):
            return left, right
        if self.is_load(left, type) or not self.dies_here(left):
            return right, left
        if (
            not self.is_load(right, type)
            and self._leads_to(right, register)
            and not self._leads_to(left, register)
        ):
            return right, left
        return left, right

    def _leads_to(self, ref: int, register: int, depth: int = 4) -> bool:
        """Whether a value is, or is computed in place from, one that would like this register."""
        if ref in self.hints:
            return self.hints[ref] == register
        if not depth or ref < self.block_start or self.opcodes[ref] == LOAD or self.use_counts[ref] != 1:
            return False
        return self._leads_to(self.first[ref], register, depth - 1) or self._leads_to(
            self.second[ref], register, depth - 1
        )

    # Addresses.

    def scale_of(self, ref: int, type: int) -> int:
        """The count of a left shift that an addressing mode can do, or 0."""
        if (
            self.opcodes[ref] == SHL
            and self.types[ref] == type
            and ref > self.block_start
            and self.where[ref] < 0
        ):
            count = self.immediates.get(self.second[ref], 0)
            if 0 < count <= _MOST_SCALED:
                return count
        return 0

    def sum_of(self, base: int, index: int, type: int, displacement: int) -> Operand:
        """Two values added by an addressing mode."""
        shift = self.scale_of(index, type)
        if not shift and (shift := self.scale_of(base, type)):
            base, index = index, base
        return x.at(self.use(base), displacement, self.use(self.first[index] if shift else index), shift)

    def _only_addresses(self, ref: int) -> bool:
        if self.use_counts[ref] == 1:
            return True
        if not self._address_uses:
            every = self.placed.buffer.every
            self._address_uses.update(self.first[each] for opcode in ops.ADDRESSES for each in every(opcode))
        return self.use_counts[ref] == self._address_uses[ref]

    def _is_sum(self, ref: int, type: int) -> bool:
        """Whether this is an `add` that the addresses which use it may do."""
        return (
            self.opcodes[ref] == ADD
            and self.types[ref] == type
            and ref > self.block_start
            and self.where[ref] < 0
            and self._only_addresses(ref)
        )

    def _wrapping_sum(self, ref: int) -> Operand:
        """An `add` of 32 bits, with as much of its operands' work as an addressing mode can do."""
        first, second, immediates = self.first, self.second, self.immediates
        left, right = first[ref], second[ref]
        if right not in immediates:
            for inner, other in ((left, right), (right, left)):
                if self.fusable(inner, ADD, I32) and second[inner] in immediates:
                    return self.sum_of(first[inner], other, I32, immediates[second[inner]])
            return self.sum_of(left, right, I32, 0)
        if self.fusable(left, ADD, I32) and second[left] >= BIAS:
            return self.sum_of(first[left], second[left], I32, immediates[right])
        if self.use_counts[left] == 1 and (shift := self.scale_of(left, I32)):
            return x.scaled(self.use(first[left]), shift, immediates[right])
        return x.at(self.use(left), immediates[right])

    def address(self, ref: int) -> Operand:
        opcode, variable = self.opcodes[ref], self.first[ref]
        displacement = self.immediates[self.second[ref]]
        if ref in self.sites:
            self.link(MayFault(self.sites[ref]))
            self.awaited.discard(ref + 1)
        if opcode == AT_POINTER:
            if self._is_sum(variable, I64):
                return self.sum_of(self.first[variable], self.second[variable], I64, displacement)
            return x.at(self.use(variable), displacement)
        if opcode != AT_CONTEXT:
            base, displacement = RSP, displacement + self.slots_at
        elif displacement == self.linkage.pinned.segment and self._is_sum(variable, I32):
            return x.in_segment(self._wrapping_sum(variable))
        else:
            base, displacement = CONTEXT, displacement - self.linkage.pinned.origin
        if not variable:
            return x.at(base, displacement)
        if (
            self.opcodes[variable] == SHL
            and (shift := self.scale_of(variable, I64))
            and (self.where[self.first[variable]] >= 0 or self._only_addresses(variable))
        ):
            return x.at(base, displacement, self.use(self.first[variable]), shift)
        return x.at(base, displacement, self.use(variable))


Handler = Callable[[Selector, int], None]
