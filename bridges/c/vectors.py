"""Operations on vectors in GNU C, whose vector types have C's operators. Integer lanes are unsigned."""

from collections.abc import Sequence

from assay.bridges.c.numbers import RELATIONS, SYMBOLS, type_name
from assay.bridges.export.unroll import constant_index
from assay.spec.ir.graph import Constant, Instruction
from assay.spec.ops import table as t

_FLOAT_RELATIONS = {"oeq": "==", "une": "!=", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">="}
_SHIFTS = {t.SHL: "<<", t.LSHR: ">>", t.ASHR: ">>"}
_OPCODES = frozenset((*SYMBOLS, *_SHIFTS, t.ICMP, t.BITCAST, t.FREEZE, t.FNEG, t.BLEND, t.SPLAT))


def has_form(instruction: Instruction) -> bool:
    op = instruction.op
    if op.opcode is t.SHUFFLE:
        return isinstance(instruction.operands[2], Constant)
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
        case t.SPLAT:
            return f"{result}{{{', '.join([x] * type.lanes)}}}"
        case t.SHUFFLE if isinstance(indices := instruction.operands[2], Constant):
            count, lanes = type.lanes, type.split(indices.bits)
            wrapped = ", ".join(str(each % (2 * count)) for each in lanes)
            moved = f"SHUFFLE({type_name(type.integers)}, {x}, {y}, {wrapped})"
            kept = ", ".join(str(-(each < 2 * count)) for each in lanes)
            return moved if max(lanes) < 2 * count else f"{result}({signed}{moved} & {signed}{{{kept}}})"
        case t.BLEND:
            mask = f"{integers}({signed}{x} < 0)"
            return f"{result}(({mask} & {integers}{y}) | (~{mask} & {integers}{z}))"
        case t.SHL | t.LSHR | t.ASHR:
            reading = signed * (op.opcode is t.ASHR)
            return f"{result}({reading}{x} {_SHIFTS[op.opcode]} {reading}({y} & {type.lane.bits - 1}))"
    return f"{x} {SYMBOLS[op.opcode]} {y}"
