"""If-conversion: a branch whose arms only compute a few cheap values becomes `select`s.

Both arms then always run, so they may hold only operations that cannot fail. Poison from the arm that is
not chosen goes nowhere. Floats and vectors are left to branches: x86-64 has no conditional move for them.

A checked sum, difference or product is allowed too. Its value is computed with wrapping, and its check is
made by a *disarmed* copy, whose operands are 0 where its arm is not chosen. That copy traps exactly when
the original did, and nothing waits for it.
"""

from assay.fastimpl.passes.control.cfg import simplify_cfg
from assay.fastimpl.passes.editing.edges import (
    BR,
    as_block,
    block_of,
    is_conditional,
    mark_unavailable,
    sole_predecessor,
)
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value, same_value
from assay.spec.ops import table
from assay.spec.semantics.concrete import evaluator

_MOST_IN_ARM = 3
_MOST_SELECTS = 3
_MOST_ADDED = 6  # operations of both arms, and selects
_MOST_DISARMED = 2  # operands
_DISARMABLE = frozenset(op for opcode in (table.ADD, table.SUB, table.MUL) for op in opcode.ops if op.traps)


def _in_vector_register(value: Value) -> bool:
    return value.type.is_float or value.type.is_vector


def _operands_to_disarm(work: list[Instruction]) -> int:
    """How many there are, or too many if a check would fail even on zeros."""
    idle: dict[Value, int] = {}  # what the copies compute where the arm is not chosen
    count = 0
    for each in work:
        if each.op.traps:
            count += sum(type(x) is not Constant and x not in idle for x in each.operands)
            result = evaluator(each.form)(
                *[x.bits if type(x) is Constant else idle.get(x, 0) for x in each.operands]
            )
            if type(result) is not int:
                return _MOST_DISARMED + 1
            idle[each] = result
    return count


def _speculate(work: list[Instruction], branch: Instruction, chosen_if_set: bool) -> None:
    copies: dict[Value, Value] = {}
    for each in work:
        each.debug = ()
        each.detach().insert_before(branch)
        if each.op.traps:
            emit, zero = Cursor(each).emit, Constant(each.type, 0)
            for x in each.operands:
                if type(x) is not Constant and x not in copies:
                    copies[x] = emit(
                        "select", branch.operands[0], *((x, zero) if chosen_if_set else (zero, x))
                    )
            copies[each] = emit(each.op, *(copies.get(x, x) for x in each.operands))
            each.op = each.op.opcode.bare


def _arm(block: Block, target: Block) -> tuple[Block, Block, list[Instruction]]:
    """Where one side of a branch leads, the block that it gets there from, and the work on the way."""
    jump = target.terminator
    if jump.op is BR and len(jump.operands) == 1:
        work: list[Instruction] = []
        at = target.first
        while at is not None and (at.op.speculatable or at.op in _DISARMABLE) and len(work) < _MOST_IN_ARM:
            if any(_in_vector_register(value) for value in (at, *at.operands)):
                break
            work.append(at)
            at = at.next
        if at is jump and sole_predecessor(target) is block:
            return as_block(jump.operands[0]), target, work
    return target, block, []


def _convert(branch: Instruction) -> bool:
    block = block_of(branch)
    condition, if_set, if_clear = branch.operands
    join, set_source, set_work = _arm(block, as_block(if_set))
    other, clear_source, clear_work = _arm(block, as_block(if_clear))
    if join is not other or set_source is clear_source or join is block:
        return False
    inputs = [(phi, phi.value_from(set_source), phi.value_from(clear_source)) for phi in join.phis]
    differing = [phi for phi, x, y in inputs if not same_value(x, y)]
    if len(differing) > min(_MOST_SELECTS, _MOST_ADDED - len(set_work) - len(clear_work)):
        return False
    if any(_in_vector_register(phi) for phi in differing):
        return False
    if _operands_to_disarm(set_work) + _operands_to_disarm(clear_work) > _MOST_DISARMED:
        return False
    arms = [arm for arm in (set_source, clear_source) if arm is not block]
    records = [record for arm in arms for each in arm for record in each.debug]
    _speculate(set_work, branch, True)
    _speculate(clear_work, branch, False)
    for phi, x, y in inputs:
        chosen: Value = (
            x if same_value(x, y) else Cursor(branch).emit("select", condition, x, y, name=phi.name)
        )
        phi.remove_incoming(set_source)
        phi.remove_incoming(clear_source)
        phi.add_incoming(chosen, block)
    branch.set_operands((join,))
    earlier = branch.debug
    mark_unavailable(records, branch)
    branch.debug = earlier + branch.debug[: len(branch.debug) - len(earlier)]  # the marks go last
    for arm in arms:
        arm.terminator.debug = ()
        arm.terminator.erase()
    return True


def convert_ifs(function: Function, context: Context) -> bool:
    total = 0
    for _ in range(2):  # an inner choice that is converted may leave an outer one convertible
        converted = 0
        for block in function.blocks:
            if block.last is not None and is_conditional(block.last):
                converted += _convert(block.last)
        if not converted:
            break
        function.blocks = [block for block in function.blocks if block.first is not None]
        simplify_cfg(function, context)
        total += converted
    context.count("select.branches", total)
    return total > 0


SELECT = Pass("select", convert_ifs)
