"""Sinking: an operation that only one side of a branch needs is computed on that side.

Only operations without effect move, and never into a loop. One that would keep more values alive than it
frees stays, unless it is slow. Changes no edge.
"""

from assay.fastimpl.analysis.loops import CONTROL_FLOW
from assay.fastimpl.passes.editing.edges import PHI, as_block, first_after_phis, sole_predecessor
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.graph import Block, Constant, Function, Instruction, salvage


def _only_block_of_uses(instruction: Instruction) -> Block | None:
    found = None
    for user, index in instruction.uses:
        block = as_block(user.operands[index + 1]) if user.op is PHI else user.block
        if block is instruction.block or (found is not None and block is not found):
            return None
        found = block
    return found


def _pays(instruction: Instruction, target: Block) -> bool:
    if instruction.op.may_be_undefined or not instruction.op.deterministic:  # divisions, float arithmetic
        return True
    kept_alive = [
        operand
        for operand in instruction.operands
        if type(operand) is not Constant
        and not (type(operand) is Instruction and operand.op.pure and len(operand.uses) == 1)
        and (len(operand.uses) > 8 or all(user.block is not target for user, _ in operand.uses))
    ]
    # Past the end of a loop, the old value of a phi would live on beside the new one.
    return len(kept_alive) <= 1 and not any(
        type(each) is Instruction and each.op is PHI and each.block is instruction.block
        for each in kept_alive
    )


def sink(function: Function, context: Context) -> bool:
    sunk = 0
    for block in function.blocks:
        last = block.terminator
        if len(last.operands) < 3 or type(last.operands[1]) is not Block:
            continue
        before = last.prev
        while before is not None:
            at, before = before, before.prev
            target = _only_block_of_uses(at) if at.op.pure else None
            if target is not None and sole_predecessor(target) is block and _pays(at, target):
                if at.debug_uses:
                    salvage(at)
                at.detach().insert_before(first_after_phis(target))
                sunk += 1
    context.count("sink.instructions", sunk)
    return sunk > 0


SINK = Pass("sink", sink, CONTROL_FLOW)
