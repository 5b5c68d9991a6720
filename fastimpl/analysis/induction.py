"""A loop's induction variables, and the test that counts its iterations.

Only a loop with one entry and one latch has any.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.fastimpl.analysis.loops import Loop, Loops
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Constant, Instruction, Value, definition
from assay.spec.ops import table

_ORDERS = (("lt", "gt"), ("le", "ge"))
SWAPPED = {"eq": "eq", "ne": "ne"} | {
    sign + x: sign + y for sign in "su" for pair in _ORDERS for x, y in (pair, pair[::-1])
}
NEGATED = {"eq": "ne", "ne": "eq"} | {
    sign + x: sign + y
    for sign in "su"
    for pair in (("lt", "ge"), ("le", "gt"))
    for x, y in (pair, pair[::-1])
}
_MOST_CLIMBED = 6  # blocks above the latch that are searched for a test


class Variable(NamedTuple):
    """A phi that starts at `start`, and moves by the same amount each time round, wrapping."""

    start: Value
    step: int | Value  # a signed constant, or an invariant that is added
    next: Instruction


class Test(NamedTuple):
    """The loop goes round again only if `(phi + ahead) predicate bound` held in `block`."""

    phi: Instruction
    step: int
    ahead: int
    predicate: str
    bound: Value
    block: Block


def plus_constant(value: Value) -> tuple[Value, int]:
    """A value as another one and a signed constant that was added to it, in any mode."""
    if type(value) is Instruction and len(value.operands) == 2 and not value.type.is_vector:
        (source, amount), opcode = value.operands, value.op.opcode
        if type(amount) is Constant and (opcode is table.ADD or opcode is table.OFFSET):
            return source, amount.type.signed(amount.bits)
        if type(amount) is Constant and opcode is table.SUB:
            return source, -amount.type.signed(amount.bits)
    return value, 0


class Induction:
    def __init__(self, loop: Loop, loops: Loops, dominators: Dominators) -> None:
        self._loop = loop
        self._loops = loops
        self.variables: dict[Value, Variable] = {}
        self.test: Test | None = None
        if len(loop.entries) != 1 or len(loop.latches) != 1:
            return
        block = loop.latches[0]
        for phi in loop.header.phis:
            following = phi.value_from(block)
            if type(following) is Instruction and (step := self._step(phi, following)):
                self.variables[phi] = Variable(phi.value_from(loop.entries[0]), step, following)
        for _ in range(_MOST_CLIMBED if self.variables else 0):
            self.test = self._test_in(block)
            if self.test is not None or block is loop.header:
                break
            block = dominators.idom[block]

    def is_invariant(self, value: Value) -> bool:
        source = definition(value)
        return source is None or source.block is None or not self._has(source.block)

    def _has(self, block: Block) -> bool:
        """A block that is newer than the analysis is in no loop."""
        return self._loop.start <= self._loops.position.get(block, -1) < self._loop.end

    def _step(self, phi: Instruction, following: Instruction) -> int | Value:
        """0 if the phi is no induction variable."""
        source, amount = plus_constant(following)
        if source is phi:
            return amount
        if following.op.opcode is table.ADD or following.op.opcode is table.OFFSET:
            for one, other in (following.operands, following.operands[::-1]):
                if one is phi and other.type.is_int and self.is_invariant(other):
                    return other
        return 0

    def _staying(self, block: Block) -> list[tuple[Value, str, Value]]:
        """If the block leaves the loop on a comparison with an invariant: what holds if it stays."""
        branch = block.terminator
        if branch.op.opcode is not table.BR or len(branch.operands) != 3:
            return []
        comparison, targets = branch.operands[0], block.successors
        if any(target.terminator.op.opcode is table.TRAP for target in targets):
            return []  # a check, not the count
        stays = [self._has(target) for target in targets]
        if type(comparison) is not Instruction or comparison.op.opcode is not table.ICMP or all(stays):
            return []
        predicate = comparison.op.suffix if stays[0] else NEGATED[comparison.op.suffix]
        x, y = comparison.operands
        return [
            each for each in ((x, predicate, y), (y, SWAPPED[predicate], x)) if self.is_invariant(each[2])
        ]

    def _test_in(self, block: Block) -> Test | None:
        for tested, relation, bound in self._staying(block):
            phi, ahead = (tested, 0) if tested in self.variables else plus_constant(tested)
            if type(phi) is Instruction and phi in self.variables:
                step = self.variables[phi].step
                if isinstance(step, int) and (relation == "ne" or relation[1] == "lg"[step < 0]):
                    return Test(phi, step, ahead, relation, bound, block)
        return None

    def retested(self) -> list[tuple[Instruction, Value, str, Value]]:
        """Each phi whose next value the latch tests, with its start, the predicate and the bound."""
        loop = self._loop
        if len(loop.entries) != 1 or len(loop.latches) != 1:
            return []
        return [
            (phi, phi.value_from(loop.entries[0]), predicate, bound)
            for tested, predicate, bound in self._staying(loop.latches[0])
            for phi in loop.header.phis
            if phi.type.is_int and phi.value_from(loop.latches[0]) is tested
        ]
