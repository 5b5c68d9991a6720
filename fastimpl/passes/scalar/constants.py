"""Constant propagation through branches, after Wegman and Zadeck.

It is optimistic: a block counts only once an edge into it can be taken, and a phi merges only such
edges. A block is visited after its dominators, so its operands have been seen, and a value is either
in `known` or varies. When a phi turns out to vary, only the users that relied on it are visited again.

Values come from the specification's evaluator. A scalar operation that fails or gives poison counts as
varying, and is left for the classification of checks. An indirect call of a known function of the right
signature becomes direct.
"""

from assay.fastimpl.config import Fate
from assay.fastimpl.passes.control.cfg import simplify_cfg, target_for
from assay.fastimpl.passes.editing.edges import BR, PHI, as_block, block_of
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ops import table
from assay.spec.ops.opcode import OnPoison
from assay.spec.semantics.concrete import evaluator
from assay.spec.semantics.vectors import fold

_SWITCH, _SELECT, _INDIRECT = table.SWITCH.bare, table.SELECT.bare, table.OPS["call.indirect"]


class _Propagation:
    def __init__(self, function: Function) -> None:
        self.known: dict[Value, int] = {}
        self.indirect_calls: list[Instruction] = []
        self._taken: dict[Block, set[Block]] = {function.entry: set()}  # the live edges, by target
        self._visited: set[Block] = set()
        self._blocks = [function.entry]
        self._lost: list[Value] = []  # values that were taken for constants, and are not
        while self._blocks or self._lost:
            if self._lost:
                self._withdraw(self._lost.pop())
            else:
                self._visit(self._blocks.pop())

    def _bits(self, value: Value) -> int | None:
        return value.bits if type(value) is Constant else self.known.get(value)

    def _evaluate(self, instruction: Instruction) -> int | None:
        operands = [self._bits(operand) for operand in instruction.operands]
        if instruction.op is _SELECT:
            return None if operands[0] is None else operands[2 - operands[0]]
        kind = instruction.operands[0].type
        if None in operands or not kind.lane.is_number:
            return None
        if instruction.is_by_lanes:
            return fold(instruction.form, *[each or 0 for each in operands])
        result = evaluator(instruction.form)(*operands)
        return result if type(result) is int else None

    def _visit(self, block: Block) -> None:
        known = self.known
        self._visited.add(block)
        at = block.first
        while at is not None:
            op = at.op
            if op.opcode.meaning is not None or op.on_poison is OnPoison.BY_LANE:
                first = at.operands[0]
                if (type(first) is Constant or first in known) and (bits := self._evaluate(at)) is not None:
                    known[at] = bits
            elif op is PHI:
                self._first_merge(at, block)
            elif op is _INDIRECT:
                self.indirect_calls.append(at)
            at = at.next
        self._leave(block)

    def _first_merge(self, phi: Instruction, block: Block) -> None:
        found = None
        for source in self._taken[block]:
            value = phi.value_from(source)
            if type(value) is not PoisonConstant:
                bits = self._bits(value)
                if bits is None or (found is not None and bits != found):
                    return
                found = bits
        if found is not None:
            self.known[phi] = found

    def _leave(self, block: Block) -> None:
        last = block.terminator
        operands = last.operands
        if last.op is not BR and last.op is not _SWITCH:
            return
        if len(operands) > 1:
            bits = self._bits(operands[0])
            operands = operands[1:] if bits is None else (target_for(last, bits),)
        known, taken = self.known, self._taken
        for operand in operands:
            target = as_block(operand)
            if target not in taken:
                taken[target] = {block}
                self._blocks.append(target)
            elif block not in taken[target]:
                taken[target].add(block)
                at = target.first
                while at is not None and at.op is PHI:
                    if at in known:
                        value = at.value_from(block)
                        if type(value) is not PoisonConstant and self._bits(value) != known[at]:
                            self._lose(at)
                    at = at.next

    def _lose(self, value: Value) -> None:
        del self.known[value]
        self._lost.append(value)

    def _withdraw(self, value: Value) -> None:
        for user, index in value.uses:
            if user.op.terminator:
                if user.block in self._visited:
                    self._leave(block_of(user))
            elif user in self.known:
                if user.op is PHI:
                    if user.operands[index + 1] in self._taken[block_of(user)]:
                        self._lose(user)
                elif self._evaluate(user) is None:
                    self._lose(user)


def _known_callee(call: Instruction, context: Context) -> Function | None:
    target: Value | None = call.operands[0]
    if type(target) is Instruction and target.op.opcode is table.FUNCADDR:
        target = target.operands[0]
    if type(target) is Constant:
        functions = context.by_index
        target = functions[target.bits - 1] if 0 < target.bits <= len(functions) else None
    return target if type(target) is Function and target.signature == call.attr else None


def propagate_constants(function: Function, context: Context) -> bool:
    found = _Propagation(function)
    for value, bits in found.known.items():
        assert type(value) is Instruction
        if value.op.traps:
            context.remark(value, Fate.REMOVED, "its operands are constants")
        value.replace_all_uses_with(Constant(value.type, bits))
        value.erase()
    context.count("constants.values", len(found.known))
    changed = bool(found.known)
    for call in found.indirect_calls:
        if (callee := _known_callee(call, context)) is not None:
            call.op, call.attr = table.CALL.bare, None
            call.set_operand(0, callee)
            context.count("constants.callees")
            changed = True
    return simplify_cfg(function, context) or changed


CONSTANTS = Pass("constants", propagate_constants)
