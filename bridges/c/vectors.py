"""Operations on vectors in GNU C, whose vector types have C's operators. Integer lanes are unsigned."""

from collections.abc import Sequence

from assay.bridges.c.numbers import RELATIONS, SYMBOLS, type_name
from assay.bridges.export.unroll import constant_index
from assay.spec.ir.graph import Instruction
from assay.spec.ops import table as t

_FLOAT_RELATIONS = {"oeq": "==", "une": "!=", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">="}
_SHIFTS = {t.SHL: "<<", t.LSHR: ">>", t.ASHR: ">>"}
_OPCODES = frozenset((*SYMBOLS, *_SHIFTS, t.ICMP, t.BITCAST, t.FREEZE, t.FNEG, t.BLEND))


def has_form(instruction: Instruction) -> bool:
    op = instruction.op
    return op.opcode in _OPCODES or (op.opcode is t.FCMP and op.suffix in _FLOAT_RELATIONS)


def expression(instruction: Instruction, values: Sequence[str]) -> str:
    op, type, place = instruction.op, instruction.form.type, constant_index(instruction)
    result, integers = f"({type_name(instruction.type)})", f"({type_name(type.integers)})"
    signed = f"(signed_{type_name(type.integers)})"
    x, y, z = (*values, "", "")[:3]
    match op.opcode:
        case t.EXTRACT:
            return f"({x})[{place}]"
        case t.INSERT:
            return f"insert_{type_name(type)}({x}, {y}, {place})"
        case t.BITCAST | t.FREEZE:
            return result + x
        case t.FNEG:
            return f"-{x}"
        case t.FCMP:
            return f"{result}({x} {_FLOAT_RELATIONS[op.suffix]} {y})"
        case t.ICMP:
            reading = signed * (op.suffix[0] == "s")
            return f"{result}({reading}{x} {RELATIONS[op.suffix[-2:]]} {reading}{y})"
        case t.BLEND:
            mask = f"{integers}({signed}{x} < 0)"
            return f"{result}(({mask} & {integers}{y}) | (~{mask} & {integers}{z}))"
        case t.SHL | t.LSHR | t.ASHR:
            reading = signed * (op.opcode is t.ASHR)
            return f"{result}({reading}{x} {_SHIFTS[op.opcode]} {reading}({y} & {type.lane.bits - 1}))"
    return f"{x} {SYMBOLS[op.opcode]} {y}"
