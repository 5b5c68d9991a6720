"""What an instruction of the linear IR computes, by the specification's own evaluators.

Most opcodes are an operation of the table. The few that exist only for the machine are spelled here
as one.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.numbers import MEANINGS
from assay.fastimpl.linear.ops import BITS, F32, I32, I64, SOURCE_TYPES
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics.concrete import evaluator

_ON_BITS = {ops.FAND: "and", ops.FOR: "or", ops.FXOR: "xor"}
_STAND_INS = {ops.LOWEST_BIT: "ctz", ops.HIGHEST_BIT: "clz", ops.TO_INTEGER: "fptosi.sat"}


def types_of(type: int) -> tuple[int, int]:
    """From a type byte, the operands' type and the result's."""
    return type >> 4 or type, type & 15


@cache
def meaning(opcode: int, type: int) -> Callable[..., Any]:
    """A function of the operands' bits. It gives the result's, or a `Failure`."""
    source, target = types_of(type)
    if opcode in _ON_BITS:
        return evaluator(Form(table.OPS[_ON_BITS[opcode]], SOURCE_TYPES[I32 if source == F32 else I64], None))
    op = MEANINGS[opcode] or table.OPS[_STAND_INS[opcode]]
    evaluate = evaluator(Form(op, SOURCE_TYPES[source], SOURCE_TYPES[target] if op.opcode.target else None))
    if opcode == ops.HIGHEST_BIT:
        return lambda bits: evaluate(bits) ^ BITS[source] - 1
    return evaluate
