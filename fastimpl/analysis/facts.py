"""Known bits and ranges of integer values, worked out on demand.

A fact means "poison, or this holds", wherever the value is defined: branches teach it nothing. All
the arithmetic is in `transfer.py`, where it is proved; this module only walks the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from assay.fastimpl.analysis.transfer import TRANSFERS, Facts, Words, exactly, join, tighten, transfer
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import FLOW, I1, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Op
from assay.spec.semantics.concrete import CONCRETE, Code, function_of, parameters, tuple_of

DEPTH = 8  # of the operands that one question looks through
WIDEST_PHI = 8

Known = Sequence[int]  # the fields of `Facts`, in a plain tuple, which is quicker to make
Compiled = Callable[..., Known]


def _fields(param: Code) -> Facts[Code]:
    return Facts(*(Code(f"{{0}}[{index}]", param) for index in range(len(Facts._fields))))


def _compiled(count: int, body: Callable[..., Facts[Code]]) -> Compiled:
    params = parameters(count)
    return function_of(params, (), tuple_of(body(*params)))


@cache
def transfer_function(op: Op, operand: Type, result: Type) -> Compiled:
    """From the facts of the operands, the last of which has the type `operand`, to the result's."""
    form = Form(op, operand, result if op.opcode.target else None)

    def body(*params: Code) -> Facts[Code]:
        return tighten(CONCRETE, result.bits, transfer(CONCRETE, form, *map(_fields, params)))

    return _compiled(len(op.opcode.operands), body)


@cache
def join_function(type: Type) -> Compiled:
    return _compiled(2, lambda x, y: join(CONCRETE, type.bits, _fields(x), _fields(y)))


@cache
def tighten_function(type: Type) -> Compiled:
    return _compiled(1, lambda x: tighten(CONCRETE, type.bits, _fields(x)))


@cache
def exact_function(type: Type) -> Compiled:
    return _compiled(1, lambda x: exactly(CONCRETE, type.bits, x))


@cache
def unknown(type: Type) -> Known:
    return _compiled(0, lambda: Words(CONCRETE, type.bits).unknown)()


class KnownFacts:
    """Whoever replaces a value or edits an instruction while this is in use must call `forget`."""

    __slots__ = ("_known",)

    def __init__(self) -> None:
        self._known: dict[Value, Known] = {}

    def of(self, value: Value) -> Facts[int]:
        return Facts(*self.fields(value))

    def fields(self, value: Value, depth: int = DEPTH) -> Known:
        known = self._known.get(value)
        if known is not None:
            return known
        result = value.type
        if type(value) is Constant:
            return exact_function(result)(value.bits)
        if type(value) is not Instruction or not depth:
            return unknown(I1 if result is FLOW else result)
        opcode, operands = value.op.opcode, value.operands
        if opcode in TRANSFERS:
            function = transfer_function(value.op, operands[-1].type, result)
            known = function(*[self.fields(each, depth - 1) for each in operands])
        elif opcode in table.EXTENSION_OF:
            known = transfer_function(table.EXTENSION_OF[opcode].bare, value.attr, result)(
                unknown(value.attr)
            )
        elif opcode is table.PHI and 0 < len(operands) <= 2 * WIDEST_PHI:
            nothing = self._known[value] = unknown(result)  # what a cycle sees
            known = self.fields(operands[0], depth - 1)
            for each in operands[2::2]:
                if known != nothing:
                    known = join_function(result)(known, self.fields(each, depth - 1))
        else:
            known = unknown(result)
        self._known[value] = known
        return known

    def forget(self, value: Value) -> None:
        """Call it before the change. Poison may become a value, of which the old facts need not hold."""
        known = self._known
        known.pop(value, None)
        pending = [value]
        while pending:
            for user, _ in pending.pop().uses:
                if known.pop(user, None) is not None:
                    pending.append(user)
