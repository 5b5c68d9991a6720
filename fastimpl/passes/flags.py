"""Result context: a comparison that only steers control gets the type `flow`, and lives in the flags.

Runs last: no other pass knows the type. Changes no edge.
"""

from assay.fastimpl.analysis.loops import CONTROL_FLOW
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.graph import Function, salvage
from assay.spec.ir.types import FLOW, I1
from assay.spec.ops import table
from assay.spec.ops.opcode import Role

_COMPARISONS = frozenset(opcode for opcode in table.OPCODES.values() if Role.COND in opcode.results)
_STEERED = frozenset((table.BR, *(each for each in table.OPCODES.values() if Role.COND in each.operands)))


def mark_flow(function: Function, context: Context) -> bool:
    changed = False
    for block in function.blocks:
        at = block.first
        while at is not None:
            if at.type is I1 and at.op.opcode in _COMPARISONS:
                for user, index in at.uses:
                    if index or user.op.opcode not in _STEERED:
                        break
                else:
                    if at.debug_uses:
                        salvage(at)
                    at.type = FLOW
                    changed = True
            at = at.next
    return changed


def unmark_flow(function: Function) -> None:
    """For input that is lowered already."""
    for instruction in function.instructions():
        if instruction.type is FLOW:
            instruction.type = I1


MARK_FLOW = Pass("flow", mark_flow, CONTROL_FLOW, needs_lowered=True)
