"""Operations on vectors in WebAssembly, where every vector is a `v128`."""

from collections.abc import Callable

from assay.bridges.export.unroll import constant_index
from assay.bridges.wasm.export.idioms import idiom
from assay.bridges.wasm.export.numbers import shortened, widened
from assay.bridges.wasm.simd import FORMS, SHAPE_OF, SHIFTS
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import I32
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Form, Mode

_NAMES = {form: name for name, form in FORMS.items()}
_SHIFTS = {t.OPCODES[op]: name for name, op in SHIFTS.items()}
_ON_BITS = (t.AND, t.OR, t.XOR, t.BITCAST, t.FREEZE, t.BLEND)


def _name(instruction: Instruction) -> str | None:
    """An unchecked operation is the one that cannot fail."""
    op, type, target = instruction.form
    if op.mode is Mode.UNCHECKED:
        op = next(each for each in op.opcode.ops if each.mode in (Mode.WRAP, Mode.SAT))
    return _NAMES.get(Form(op, type, target))


def _one_count(counts: Value) -> Value | None:
    type = counts.type
    if isinstance(counts, Constant) and counts.bits == type.repeated(counts.bits):
        return Constant(type.lane, counts.bits)
    return counts.operands[0] if isinstance(counts, Instruction) and counts.op.opcode is t.SPLAT else None


def _byte_indices(instruction: Instruction) -> list[int]:
    """Of a shuffle. There are none unless they are constant."""
    indices, type = instruction.operands[2], instruction.type
    lanes = type.split(indices.bits) if isinstance(indices, Constant) else []
    return [lane * type.lane.size + byte for lane in lanes for byte in range(type.lane.size)]


def _shuffle(indices: list[int], x: str, y: str) -> str:
    moved = f"(i8x16.shuffle {' '.join(str(each % 32) for each in indices)} {x} {y})"
    kept = [at if each < 32 else 16 for at, each in enumerate(indices)]
    return moved if max(indices) < 32 else _shuffle(kept, moved, "(v128.const i64x2 0 0)")


def has_form(instruction: Instruction) -> bool:
    opcode = instruction.op.opcode
    if idiom(instruction):
        return True
    if opcode in _SHIFTS:
        return _one_count(instruction.operands[1]) is not None
    return (
        bool(_byte_indices(instruction))
        if opcode is t.SHUFFLE
        else opcode in _ON_BITS or bool(_name(instruction))
    )


def expression(instruction: Instruction, spell: Callable[[Value], str]) -> str:
    opcode, type, place = instruction.op.opcode, instruction.form.type, constant_index(instruction)
    shape, values = SHAPE_OF[type], [spell(each) for each in instruction.operands]
    x, y, z = (*values, "", "")[:3]
    match opcode:
        case t.EXTRACT:
            return f"({shape}.extract_lane{'_u' * (type.lane.bits < 32)} {place} {x})"
        case t.INSERT:
            return f"({shape}.replace_lane {place} {x} {y})"
        case t.BITCAST | t.FREEZE:
            return x
        case t.AND | t.OR | t.XOR:
            return f"(v128.{opcode.name} {x} {y})"
        case t.BLEND:
            return f"(v128.bitselect {y} {z} ({SHAPE_OF[type.integers]}.shr_s {x} (i32.const -1)))"
        case t.SHUFFLE:
            return _shuffle(_byte_indices(instruction), x, y)
    if opcode in _SHIFTS and (count := _one_count(instruction.operands[1])):
        return f"({shape}.{_SHIFTS[opcode]} {x} {shortened(I32, widened(count.type, spell(count)))})"
    return f"({_name(instruction)} {' '.join(values)})"
