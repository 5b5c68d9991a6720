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
    if type(value) is Instruction and len(value.operands) == 2:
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

    def _test_in(self, block: Block) -> Test | None:
        branch = block.terminator
        if branch.op.opcode is not table.BR or len(branch.operands) != 3:
            return None
        comparison = branch.operands[0]
        if any(target.terminator.op.opcode is table.TRAP for target in block.successors):
            return None  # a check, not the count
        stays = [self._has(target) for target in block.successors]
        if (
            type(comparison) is not Instruction
            or comparison.op.opcode is not table.ICMP
            or len(set(stays)) < 2
        ):
            return None
        predicate = comparison.op.suffix if stays[0] else NEGATED[comparison.op.suffix]
        x, y = comparison.operands
        for tested, relation, bound in ((x, predicate, y), (y, SWAPPED[predicate], x)):
            phi, ahead = (tested, 0) if tested in self.variables else plus_constant(tested)
            if type(phi) is Instruction and phi in self.variables and self.is_invariant(bound):
                step = self.variables[phi].step
                if isinstance(step, int) and (relation == "ne" or relation[1] == "lg"[step < 0]):
                    return Test(phi, step, ahead, relation, bound, block)
        return None
