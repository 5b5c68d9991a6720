"""What an instruction of the linear IR computes, by the specification's own evaluators.

Most opcodes are an operation of the table. The few that exist only for the machine are spelled here
as one.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from assay.fastimpl.linear import ops, sse
from assay.fastimpl.linear.numbers import MEANINGS
from assay.fastimpl.linear.ops import BITS, F32, I32, I64, SOURCE_TYPES
from assay.spec.ir.types import I8X16, I64X2
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics.concrete import evaluator
from assay.spec.semantics.vectors import fold

_ON_BITS = {ops.FAND: "and", ops.FOR: "or", ops.FXOR: "xor"}
_STAND_INS = {ops.LOWEST_BIT: "ctz", ops.HIGHEST_BIT: "clz", ops.TO_INTEGER: "fptosi.sat"}


_VECTOR_STAND_INS = {
    "min": "fmin",
    "max": "fmax",
    "pmulhrs": "mulq",
    "psll": "shl",
    "psrl": "lshr",
    "psra": "ashr",
}
_FORMS = {direct: form for form, direct in sse.DIRECT.items()}


def types_of(type: int) -> tuple[int, int]:
    """From a type byte, the operands' type and the result's."""
    return type >> 4 or type, type & 15


def _on_vectors(instruction: sse.Instruction, immediate: int) -> Callable[..., int]:
    name = instruction.name.removesuffix(".i")
    if (instruction, immediate) in _FORMS:
        return partial(fold, _FORMS[instruction, immediate])
    type = next((type for type, suffix in reversed(sse.SUFFIXES.items()) if name.endswith(suffix)), I8X16)

    def perform(op: str, *operands: int) -> int:
        return fold(Form(table.OPS[op], type), *operands)

    def permuted(x: int, y: int, indices: int) -> int:
        return fold(Form(table.SHUFFLE.bare, I8X16), x, y, indices)

    if name in sse.PERMUTATIONS:
        return lambda x, y=0: permuted(x, y, I8X16.join(sse.PERMUTATIONS[name](immediate)))
    stem, low = name.removesuffix(sse.SUFFIXES[type]), I64X2.repeated(ops.MASKS[I32])
    if stem in ("psll", "psrl", "psra"):
        return lambda x, count=immediate: perform(_VECTOR_STAND_INS[stem], x, type.repeated(count))
    if stem in _VECTOR_STAND_INS:
        return partial(perform, _VECTOR_STAND_INS[stem])
    others: dict[str, Callable[..., int]] = {
        "pandn": lambda x, y: ~x & y,
        "pshuf": lambda x, indices: permuted(x, 0, indices & I8X16.repeated(0x8F)),
        "pabs": lambda x: perform("smax", x, perform("sub", 0, x)),
        "pmulud": lambda x, y: perform("mul", x & low, y & low),
        "pmuld": partial(perform, "mul"),
        "pinsr": lambda x, y: perform("insert", x, y, immediate),
        "insert": lambda x, y: perform("insert", x, y, immediate >> 4),
        "pextr": lambda x: perform("extract", x, immediate),
        "mov": lambda x: x,
    }
    return others[stem]


@cache
def meaning(opcode: int, type: int) -> Callable[..., Any]:
    """A function of the operands' bits. It gives the result's, or a `Failure`."""
    if opcode == ops.VECTOR:
        on_vectors, mask = _on_vectors(*sse.unpacked(type)), ops.MASKS[type & 15]
        return lambda *operands: on_vectors(*operands) & mask
    source, target = types_of(type)
    if opcode in _ON_BITS:
        return evaluator(Form(table.OPS[_ON_BITS[opcode]], SOURCE_TYPES[I32 if source == F32 else I64], None))
    op = MEANINGS[opcode] or table.OPS[_STAND_INS[opcode]]
    evaluate = evaluator(Form(op, SOURCE_TYPES[source], SOURCE_TYPES[target] if op.opcode.target else None))
    if opcode == ops.HIGHEST_BIT:
        return lambda bits: evaluate(bits) ^ BITS[source] - 1
    return evaluate
