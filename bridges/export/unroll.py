"""Writing out, one lane at a time, the operations on vectors that a target has no form for.

What is left for it are `extract` and `insert` at a constant index.
"""

from collections.abc import Callable

from assay.spec.ir.clone import copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import I8, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics.vectors import by_lanes

HasForm = Callable[[Instruction], bool]


class _Emitted:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor

    def constant(self, type: Type, bits: int) -> Value:
        return Constant(type, bits)

    def operate(self, form: Form, *operands: Value) -> Value:
        return self._cursor.emit(form.op, *operands, type=form.target)

    def known(self, value: Value) -> int | None:
        return value.bits if isinstance(value, Constant) else None


def constant_index(instruction: Instruction) -> int | None:
    """The lane of an `extract` or an `insert`, if it is known."""
    index, names_lane = instruction.operands[-1], instruction.op.opcode in (table.EXTRACT, table.INSERT)
    return index.bits % instruction.form.type.lanes if names_lane and isinstance(index, Constant) else None


def _unroll(instruction: Instruction) -> None:
    cursor, type = Cursor(instruction), instruction.type

    def lanes(value: Value) -> list[Value]:
        if isinstance(value, Constant):
            return [Constant(value.type.lane, bits) for bits in value.type.split(value.bits)]
        if not value.type.is_vector:
            return [value]
        return [cursor.emit("extract", value, Constant(I8, place)) for place in range(value.type.lanes)]

    results = by_lanes(_Emitted(cursor), instruction.form, [lanes(each) for each in instruction.operands])
    result = Constant(type, 0) if type.is_vector else results[0]
    for place, lane in enumerate(results if type.is_vector else ()):
        result = cursor.emit("insert", result, lane, Constant(I8, place))
    instruction.replace_all_uses_with(result)
    instruction.erase()


def unrolled(module: Module, has_form: HasForm) -> Module:
    """A copy, unless there is nothing to unroll."""

    def lacking(where: Module) -> list[Instruction]:
        found = (each for each in where.instructions() if each.is_by_lanes)
        return [each for each in found if constant_index(each) is None and not has_form(each)]

    if lacking(module):
        module = copy_module(module)
    while found := lacking(module):  # a form may span several operations, and be lost with one of them
        for instruction in found:
            _unroll(instruction)
    return module
