"""If-conversion: a branch whose arms only compute a few cheap values becomes `select`s.

Both arms then always run, so they may hold only operations that cannot fail. Poison from the arm that is
not chosen goes nowhere. Floats are left to branches: x86-64 has no conditional move for them.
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
from assay.spec.ir.graph import Block, Function, Instruction, Value, same_value

_MOST_IN_ARM = 3
_MOST_SELECTS = 3
_MOST_ADDED = 6  # operations of both arms, and selects


def _arm(block: Block, target: Block) -> tuple[Block, Block, list[Instruction]]:
    """Where one side of a branch leads, the block that it gets there from, and the work on the way."""
    jump = target.terminator
    if jump.op is BR and len(jump.operands) == 1:
        work: list[Instruction] = []
        at = target.first
        while at is not None and at.op.speculatable and len(work) < _MOST_IN_ARM:
            if any(value.type.is_float for value in (at, *at.operands)):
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
    if any(phi.type.is_float for phi in differing):
        return False
    arms = [arm for arm in (set_source, clear_source) if arm is not block]
    records = [record for arm in arms for each in arm for record in each.debug]
    for each in (*set_work, *clear_work):
        each.debug = ()
        each.detach().insert_before(branch)
    for phi, x, y in inputs:
        chosen: Value = (
            x if same_value(x, y) else Cursor(branch).emit("select", condition, x, y, name=phi.name)
        )
        phi.remove_incoming(set_source)
        phi.remove_incoming(clear_source)
        phi.add_incoming(chosen, block)
    branch.set_operands((join,))
    earlier, branch.debug = branch.debug, ()
    mark_unavailable(records, branch)
    branch.debug = earlier + branch.debug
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
