"""Value numbering, with load forwarding in the same walk. Needs the lowered stage. Changes no edge.

An instruction is replaced by an equal one that dominates it. That holds for checked operations and
for calls of `pure` functions too, since the first did not fail. Arithmetic is numbered without its
mode: a checked result serves any later mode that it implies, and an unchecked one that comes to stand
for a wrapping one stops being unchecked. A comparison that a branch on the way has made becomes a constant.

The walk is a preorder of the dominator tree, so an entry that no longer dominates never will again,
and is simply overwritten.
"""

from assay.fastimpl.analysis.loops import CONTROL_FLOW, DOMINATORS, tree_walk
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.editing.edges import BR, PHI, as_block, sole_predecessor
from assay.fastimpl.passes.manager import Context, Pass
from assay.fastimpl.passes.memory.forward import LOADS, STORES, KnownMemory
from assay.fastimpl.passes.scalar.addresses import ADDRESS_OPS, simpler_address
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.ir.location import merge_locations
from assay.spec.ir.types import I1
from assay.spec.ops import table
from assay.spec.ops.opcode import Mode, Op

_CALL, _CHECK, _SIZE = table.CALL.bare, table.CHECK.bare, table.SIZE.bare

_MOST_USES = 8  # of a condition whose branches are looked for

# Operations that give the same bits wherever neither fails have the same class.
_CLASS: dict[Op, Op] = {
    op: op if op.mode is Mode.PLAIN else opcode.bare
    for opcode in table.OPCODES.values()
    for op in opcode.ops
    if op.pure or opcode.meaning is not None
}


def _implies(first: Op, second: Op) -> bool:
    """Whether `second` cannot fail where `first` did not."""
    return first.signed >= second.signed and first.unsigned >= second.unsigned


def _serves(earlier: Instruction, later: Op) -> bool:
    """Whether an instruction of the same class and operands can stand for a later one. May weaken it."""
    op = earlier.op
    if op is later:
        return True
    if op.mode is Mode.CHECKED:
        return later.mode is not Mode.CHECKED or _implies(op, later)
    if later.mode is Mode.CHECKED:
        return False
    if op.mode is not Mode.UNCHECKED:
        return True
    if later.mode is Mode.UNCHECKED and _implies(later, op):
        return True
    earlier.op = later if later.mode is not Mode.UNCHECKED else op.opcode.bare
    return True


def _key(instruction: Instruction, kind: object) -> tuple[object, ...]:
    operands = instruction.operands
    return (
        kind,
        instruction.type,
        *[(each.type, each.bits) if type(each) is Constant else each for each in operands],
    )


class _Numbering:
    def __init__(self, function: Function, context: Context) -> None:
        self._context = context
        self._dominating: set[Block] = set()
        self._memory = KnownMemory(function, context, self._dominating)
        self._table: dict[tuple[object, ...], Instruction] = {}
        self.replaced = 0
        for block, entering in tree_walk(context.get(DOMINATORS, function)):
            if entering:
                self._dominating.add(block)
                self._memory.enter(block)
                self._visit(block)
            else:
                self._dominating.remove(block)

    def _visit(self, block: Block) -> None:
        numbered, dominating = self._table, self._dominating
        following = block.first
        while following is not None:
            at, following = following, following.next
            op = at.op
            kind = _CLASS.get(op)
            if kind is None:
                if not op.terminator:
                    self._visit_effect(at, block)
                continue
            if op in ADDRESS_OPS and (simpler := simpler_address(at)) is not None:
                if simpler is not at:
                    self._replace(at, simpler)
                    continue
                self.replaced += 1
            operands = at.operands
            key: tuple[object, ...]
            if len(operands) == 2:
                x, y = operands
                if type(x) is Constant:
                    key = _key(at, kind)
                elif type(y) is Constant:
                    key = (kind, x, y.bits)
                else:
                    key = (kind, y, x) if op.commutative and id(y) < id(x) else (kind, x, y)
            elif len(operands) == 1 and type(operands[0]) is not Constant:
                key = (kind, at.type, operands[0])
            else:
                key = _key(at, kind)
            earlier = numbered.get(key)
            if earlier is not None and earlier.block in dominating and _serves(earlier, op):
                self._share(at, earlier)
            else:
                numbered[key] = at

    def _visit_effect(self, at: Instruction, block: Block) -> None:
        op, memory = at.op, self._memory
        if op in LOADS:
            if (value := memory.load(at)) is not None:
                self._context.count("number.loads")
                self._replace(at, value, "the value in memory is known")
        elif op in STORES:
            if memory.store(at):
                self._context.count("number.stores")
                self._replace(at, None, "memory holds the value already")
        elif op is _SIZE:
            if (value := memory.size(at)) is not None:
                self._replace(at, value)
        elif op is PHI or op is _CHECK or (op is _CALL and at.operands[0].pure):  # type: ignore[attr-defined]
            key = _key(at, block if op is PHI else op)
            earlier = self._table.get(key)
            if earlier is not None and earlier.block in self._dominating:
                self._share(at, earlier)
            else:
                self._table[key] = at
        elif op.writes:
            memory.other_write(at)

    def _share(self, later: Instruction, earlier: Instruction) -> None:
        if not earlier.op.traps:  # a trap must report its own line
            earlier.locations = merge_locations((earlier.locations, later.locations))
        for old, new in zip(later.several, earlier.several, strict=True):
            old.replace_all_uses_with(new)
        truth = self._truth(earlier) if earlier.type is I1 else None
        self._replace(later, truth or earlier, "an equal check comes before it")

    def _truth(self, condition: Value) -> Constant | None:
        """What a branch on the way here found it to be."""
        for user, _ in condition.uses if len(condition.uses) <= _MOST_USES else ():
            if user.op is BR and user.block in self._dominating:
                for side, target in enumerate(user.operands[1:]):
                    if target in self._dominating and sole_predecessor(as_block(target)) is user.block:
                        return Constant(I1, 1 - side)
        return None

    def _replace(self, instruction: Instruction, value: Value | None, reason: str = "") -> None:
        if instruction.op.traps and instruction.op is not _CALL:
            self._context.remark(instruction, Fate.REMOVED, reason)
        if value is not None:
            instruction.replace_all_uses_with(value)
        instruction.erase()
        self.replaced += 1


def number_values(function: Function, context: Context) -> bool:
    replaced = _Numbering(function, context).replaced
    context.count("number.values", replaced)
    return replaced > 0


NUMBER = Pass("number", number_values, CONTROL_FLOW, needs_lowered=True)
