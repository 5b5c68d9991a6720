"""Identities of thin pointers, which lowering and inlining leave behind.

Rules speak of numbers, so these are not rules. Each only undoes or adds up wrapping offsets.
"""

from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import I64
from assay.spec.ops import table

_OFFSET, _ADDR = table.OFFSET.bare, table.ADDR.bare
_PTRTOINT, _PTRDIFF = table.PTRTOINT.bare, table.PTRDIFF.bare
ADDRESS_OPS = frozenset((_OFFSET, _PTRTOINT, _PTRDIFF))
_MOST_STEPS = 3


def _steps(pointer: Value) -> tuple[list[Value], list[Value]]:
    """The pointers that this one is an offset of, itself first, and the step from each to the one before."""
    bases, steps = [pointer], list[Value]()
    while type(pointer) is Instruction and pointer.op is _OFFSET and len(steps) < _MOST_STEPS:
        pointer, step = pointer.operands
        bases.append(pointer)
        steps.append(step)
    return bases, steps


def _apply(op: str, x: Value, y: Value, at: Instruction) -> Value:
    if type(y) is Constant:
        if type(x) is Constant:
            return Constant(I64, x.bits + y.bits if op == "add" else x.bits - y.bits)
        if not y.bits:
            return x
    if type(x) is Constant and op == "add":
        return _apply(op, y, x, at)
    return Cursor(at).emit(op, x, y)


def _total(steps: list[Value], at: Instruction) -> Value:
    total: Value = Constant(I64, 0)
    for step in reversed(steps):
        total = _apply("add", total, step, at)
    return total


def simpler_address(instruction: Instruction) -> Value | None:
    """A value to use instead, the instruction itself if it was changed in place, or None."""
    source = instruction.operands[0]
    if instruction.op is _OFFSET:
        step = instruction.operands[1]
        if type(step) is not Constant:
            return None
        if not step.bits:
            return source
        if type(source) is Instruction and source.op is _OFFSET:
            base, first = source.operands
            if type(first) is Constant:
                instruction.set_operands((base, Constant(I64, first.bits + step.bits)))
                return instruction
        return None
    bases, steps = _steps(source)
    if instruction.op is _PTRTOINT:
        root = bases[-1]
        if type(root) is Instruction and root.op is _ADDR:
            return _total([*steps, root.operands[1]], instruction)
        return None
    other_bases, other_steps = _steps(instruction.operands[1])
    for depth, base in enumerate(bases):
        if base in other_bases:
            behind = _total(other_steps[: other_bases.index(base)], instruction)
            return _apply("sub", _total(steps[:depth], instruction), behind, instruction)
    return None
