"""Dead code: whatever no effect, check or branch depends on, cycles of phis included.

Branches always stay, so an endless loop does. Changes no edge.
"""

from assay.fastimpl.analysis.loops import CONTROL_FLOW
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.graph import Function, Instruction, Result, Value
from assay.spec.ops import table

_CALL = table.CALL.bare


def remove_dead_code(function: Function, context: Context) -> bool:
    removable = []
    pending: list[Value] = []
    for block in function.blocks:
        at = block.first
        while at is not None:
            op = at.op
            if op.removable or (op is _CALL and at.operands[0].pure):  # type: ignore[attr-defined]
                removable.append(at)
            else:
                pending += at.operands
            at = at.next
    dead: set[Value] = set(removable)
    for value in pending:
        if value in dead:
            dead.remove(value)
            pending += value.operands  # type: ignore[attr-defined]
        elif type(value) is Result:
            pending.append(value.instruction)
    if not dead:
        return False
    # Users go first, so that a debug value is rewritten down to what remains.
    doomed: list[Instruction] = [each for each in reversed(removable) if each in dead]
    for instruction in doomed:
        instruction.erase()
    for instruction in doomed:
        for record in list(instruction.debug_uses or ()):
            record.set(None)
    context.count("dead.instructions", len(doomed))
    return True


DEAD = Pass("dead", remove_dead_code, CONTROL_FLOW)
