"""The sanitiser: each unchecked operation becomes its checked form, so compiled code traps at the fault.

`unreachable` becomes `trap user`. An access through a thin host pointer stays as it is: it carries
nothing to check against.
"""

from assay.spec.ir.clone import copy_module
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import Mode, TrapKind
from assay.spec.ops.table import OPS, TRAP, UNREACHABLE


def sanitize(module: Module) -> Module:
    """A sanitised copy. No function stays `pure`, since a new check may trap in it."""
    copy = copy_module(module)
    for function in copy.functions.values():
        function.pure = False
        for instruction in function.instructions():
            if instruction.op.mode is Mode.UNCHECKED:
                instruction.op = OPS[instruction.op.name.replace(".unchecked", ".checked")]
            elif instruction.op.opcode is UNREACHABLE:
                instruction.op, instruction.attr = TRAP.bare, TrapKind.USER
    return copy
