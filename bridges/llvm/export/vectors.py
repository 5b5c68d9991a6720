"""Operations on vectors in LLVM IR. Most lane-wise ones are spelled as they are for numbers."""

from collections.abc import Iterable, Sequence

from assay.bridges.export.unroll import constant_index
from assay.bridges.llvm.export.builder import Builder
from assay.bridges.llvm.export.numbers import NUMBERS, mangled, type_name
from assay.spec.ir.graph import Constant, Instruction
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Form, Mode
from assay.spec.semantics.algebra import value_range

_UNROLLED = frozenset((t.FMIN, t.FMAX))
_WIDENED = frozenset((t.UMULH, t.SMULH, t.AVERAGE, t.MULQ, t.DOT))


def has_form(instruction: Instruction) -> bool:
    opcode = instruction.op.opcode
    return isinstance(instruction.operands[2], Constant) if opcode is t.SHUFFLE else opcode not in _UNROLLED


def _shuffle(w: Builder, type: str, x: str, y: str, lanes: Iterable[int]) -> str:
    indices = [f"i32 {each}" for each in lanes]
    return w.let(f"shufflevector {type} {x}, {type} {y}, <{len(indices)} x i32> <{', '.join(indices)}>")


def _cast(w: Builder, form: Form, x: str) -> str:
    """Of the lanes that both types have."""
    source, (target,), name = form.type, form.result_types, form.op.opcode.name
    count = min(source.lanes, target.lanes)
    before, after = (f"<{count} x {type_name(each.lane)}>" for each in (source, target))
    x = _shuffle(w, type_name(source), x, "zeroinitializer", range(count))
    if form.op.mode is Mode.SAT:
        x = w.intrinsic(
            after, f"llvm.{name}.sat.v{count}{target.lane}.v{count}{source.lane}", f"{before} {x}"
        )
    else:
        x = w.let(f"{name} {before} {x} to {after}")
    return _shuffle(w, after, x, "zeroinitializer", (min(each, count) for each in range(target.lanes)))


def _integers(count: int, bits: int) -> str:
    return f"<{count} x i{bits}>"


def _uniform(count: int, bits: int, lane: int) -> str:
    return f"<{', '.join([f'i{bits} {lane}'] * count)}>"


def _saturated(w: Builder, x: str, count: int, bits: int, signed: bool) -> str:
    """From signed lanes of twice so many bits."""
    wide = _integers(count, 2 * bits)
    for name, limit in zip(("smax", "smin"), value_range(bits, signed), strict=True):
        limits = f"{wide} {_uniform(count, 2 * bits, limit)}"
        x = w.intrinsic(wide, f"llvm.{name}.v{count}i{2 * bits}", f"{wide} {x}", limits)
    return w.let(f"trunc {wide} {x} to {_integers(count, bits)}")


def _widened(w: Builder, form: Form, x: str, y: str) -> str:
    """In lanes of twice the width, which is how a back end knows these operations."""
    opcode, name, count, bits = form.op.opcode, type_name(form.type), form.type.lanes, form.type.lane.bits
    wide, extend = _integers(count, 2 * bits), "zext" if opcode in (t.UMULH, t.AVERAGE) else "sext"
    x, y = (w.let(f"{extend} {name} {each} to {wide}") for each in (x, y))
    exact = w.let(f"{'add' if opcode is t.AVERAGE else 'mul'} {wide} {x}, {y}")
    if opcode is t.DOT:
        even, odd = (_shuffle(w, wide, exact, "poison", range(start, count, 2)) for start in (0, 1))
        return w.let(f"add {type_name(form.result_types[0])} {even}, {odd}")
    places = {t.AVERAGE: 1, t.MULQ: bits - 1}.get(opcode, bits)
    if places < bits:
        exact = w.let(f"add {wide} {exact}, {_uniform(count, 2 * bits, 1 << places - 1)}")
    shift = f"{wide} {exact}, {_uniform(count, 2 * bits, places)}"
    if opcode is t.MULQ:
        return _saturated(w, w.let(f"ashr {shift}"), count, bits, True)
    return w.let(f"trunc {wide} {w.let(f'lshr {shift}')} to {name}")


def expression(w: Builder, instruction: Instruction, values: Sequence[str]) -> str:
    form, op, place = instruction.form, instruction.op, constant_index(instruction)
    type, count = form.type, form.type.lanes
    name, truths, (x, y, z) = type_name(type), f"<{count} x i1>", (*values, "", "")[:3]
    if op.opcode is t.BLEND or op.opcode is t.BITMASK:
        x = w.let(f"icmp slt {type_name(type.integers)} {x}, zeroinitializer")
    if op.opcode in _WIDENED:
        return _widened(w, form, x, y)
    if op.opcode in (t.EXTRACT, t.INSERT):
        index = f"i8 {w.let(f'and i8 {values[-1]}, {count - 1}') if place is None else place}"
    match op.opcode:
        case t.NARROW:
            both = _shuffle(w, name, x, y, range(2 * count))
            return _saturated(w, both, 2 * count, type.lane.bits // 2, op.signed)
        case t.EXTRACT:
            return w.let(f"extractelement {name} {x}, {index}")
        case t.INSERT:
            return w.let(f"insertelement {name} {x}, {type_name(type.lane)} {y}, {index}")
        case t.SPLAT:
            first = w.let(f"insertelement {name} poison, {type_name(type.lane)} {x}, i32 0")
            return _shuffle(w, name, first, "poison", [0] * count)
        case t.SHUFFLE if isinstance(indices := instruction.operands[2], Constant):
            lanes = type.split(indices.bits)
            moved = _shuffle(w, name, x, y, (each % (2 * count) for each in lanes))
            kept = (at if each < 2 * count else count for at, each in enumerate(lanes))
            return _shuffle(w, name, moved, "zeroinitializer", kept)
        case t.BLEND:
            return w.let(f"select {truths} {x}, {name} {y}, {name} {z}")
        case t.BITMASK:
            return w.let(f"zext i{count} {w.let(f'bitcast {truths} {x} to i{count}')} to i32")
        case t.ADDSAT | t.SUBSAT:
            intrinsic = f"llvm.{op.suffix}{op.opcode.name[:3]}.sat.{mangled(type)}"
            return w.intrinsic(name, intrinsic, f"{name} {x}", f"{name} {y}")
    if form.target is not None and op.opcode is not t.BITCAST:
        return _cast(w, form, x)
    result = NUMBERS[op.opcode](w, form, *values)
    assert isinstance(result, str)
    return w.let(f"sext {truths} {result} to {instruction.type}") if op.opcode in (t.ICMP, t.FCMP) else result
