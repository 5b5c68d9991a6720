"""Operations on numbers in WebAssembly. An integer narrower than 32 bits lives zero-extended in an `i32`."""

from collections.abc import Callable

from assay.bridges.export.plan import CheckWriter, conversion_limits
from assay.spec.ir.types import I32, Type
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Form, Mode, Opcode, TrapKind
from assay.spec.semantics import ieee

_CONTAINERS = {1: "i32", 8: "i32", 16: "i32", 32: "i32", 64: "i64"}
_FLOAT_TESTS = {
    "oeq": "(F.eq X Y)", "one": "(i32.or (F.lt X Y) (F.gt X Y))", "olt": "(F.lt X Y)", "ole": "(F.le X Y)",
    "ogt": "(F.gt X Y)", "oge": "(F.ge X Y)", "ord": "(i32.and (F.eq X X) (F.eq Y Y))",
}  # fmt: skip
_NEGATIONS = {
    "ueq": "one",
    "une": "oeq",
    "ult": "oge",
    "ule": "ogt",
    "ugt": "ole",
    "uge": "olt",
    "uno": "ord",
}


def type_name(type: Type) -> str:
    return "v128" if type.is_vector else type.name if type.is_float else _CONTAINERS[type.bits]


def apply(type: Type, operator: str, *operands: str | int) -> str:
    """An `int` operand is a constant of that type."""
    texts = (constant(type, each) if isinstance(each, int) else each for each in operands)
    return f"({type_name(type)}.{operator} {' '.join(texts)})"


def constant(type: Type, bits: int) -> str:
    if type.is_vector:
        return f"(v128.const i64x2 {bits % (1 << 64)} {bits >> 64})"
    if not type.is_float:
        return f"({type_name(type)}.const {bits})"
    if ieee.is_nan(bits, type.bits):
        payload = bits & ~ieee.INFINITY[type.bits] & type.mask >> 1
        return f"({type}.const {'-' * (type.signed(bits) < 0)}nan:{payload:#x})"
    return f"({type}.const {ieee.hexadecimal(ieee.decode(bits, type.bits))})"


def narrowed(type: Type, x: str) -> str:
    return apply(type, "and", x, type.mask) if type.bits < 32 else x


def _read(type: Type, x: str, signed: bool) -> str:
    if not signed or type.bits >= 32:
        return x
    return apply(type, "sub", 0, x) if type.bits == 1 else apply(type, f"extend{type.bits}_s", x)


def widened(type: Type, x: str, signed: bool = False) -> str:
    return x if type.bits == 64 else f"(i64.extend_i32_{'us'[signed]} {_read(type, x, signed)})"


def shortened(type: Type, x: str) -> str:
    """From an `i64`."""
    return x if type.bits == 64 else narrowed(type, f"(i32.wrap_i64 {x})")


def _same(name: str = "") -> Callable[..., str]:
    return lambda w, form, *operands: apply(form.type, name or form.op.opcode.name, *operands)


def _arithmetic(w: CheckWriter, form: Form, x: str, y: str) -> str:
    type, op, name = form.type, form.op, form.op.opcode.name
    for signed in [True] * op.signed + [False] * op.unsigned if op.mode is Mode.CHECKED else ():
        if type.bits == 64:
            w.trap_if(f"(call ${'us'[signed]}{name}_overflows {x} {y})", TrapKind.OVERFLOW)
        else:
            exact = f"(i64.{name} {widened(type, x, signed)} {widened(type, y, signed)})"
            shifted = f"(i64.add {exact} (i64.const {signed << (type.bits - 1)}))"
            w.trap_if(f"(i64.gt_u {shifted} (i64.const {type.mask}))", TrapKind.OVERFLOW)
    return narrowed(type, apply(type, name, x, y))


def _high_half(w: CheckWriter, form: Form, x: str, y: str) -> str:
    type, signed = form.type, form.op.opcode is t.SMULH
    if type.bits == 64:
        return f"(call ${form.op.name} {x} {y})"
    product = f"(i64.mul {widened(type, x, signed)} {widened(type, y, signed)})"
    return shortened(type, f"(i64.shr_u {product} (i64.const {type.bits}))")


def _division(w: CheckWriter, form: Form, x: str, y: str) -> tuple[str, ...]:
    op, type, sign = form.op, form.type, form.op.name[0]
    if TrapKind.DIV_ZERO in op.traps:
        w.trap_if(apply(type, "eqz", y), TrapKind.DIV_ZERO)
    if TrapKind.OVERFLOW in op.traps:
        worst = apply(type, "eq", x, 1 << (type.bits - 1)), apply(type, "eq", y, type.mask)
        w.trap_if(apply(I32, "and", *worst), TrapKind.OVERFLOW)
    operands = _read(type, x, sign == "s"), _read(type, y, sign == "s")
    parts = (part for part in ("div", "rem") if part in op.opcode.name)
    return tuple(narrowed(type, apply(type, f"{part}_{sign}", *operands)) for part in parts)


def _shift(w: CheckWriter, form: Form, x: str, count: str) -> str:
    op, type = form.op, form.type
    if op.mode is Mode.CHECKED:
        w.trap_if(apply(type, "ge_u", count, type.bits), TrapKind.OVERFLOW)
    count = apply(type, "and", count, type.bits - 1) if type.bits < 32 else count

    def right(value: str, signed: bool) -> str:
        return narrowed(type, apply(type, f"shr_{'us'[signed]}", _read(type, value, signed), count))

    if op.opcode is not t.SHL:
        return right(x, op.opcode is t.ASHR)
    result = narrowed(type, apply(type, "shl", x, count))
    for signed in [True] * op.signed + [False] * op.unsigned if op.mode is Mode.CHECKED else ():
        w.trap_if(apply(type, "ne", right(result, signed), x), TrapKind.OVERFLOW)
    return result


def _rotate(w: CheckWriter, form: Form, x: str, count: str) -> str:
    type = form.type
    repeated = apply(type, "mul", x, I32.mask // type.mask) if type.bits < 32 else x  # fills the container
    return narrowed(type, apply(type, form.op.name, repeated, count))


def _compare(type: Type, predicate: str, x: str, y: str) -> str:
    signed = predicate[0] == "s"
    name = predicate if len(predicate) == 2 else f"{predicate[1:]}_{predicate[0]}"
    return apply(type, name, _read(type, x, signed), _read(type, y, signed))


def _extreme(w: CheckWriter, form: Form, x: str, y: str) -> str:
    predicate = form.op.name[0] + ("lt" if form.op.name.endswith("min") else "gt")
    return f"(select {x} {y} {_compare(form.type, predicate, x, y)})"


def _fcmp(w: CheckWriter, form: Form, x: str, y: str) -> str:
    predicate = form.op.suffix
    test = _FLOAT_TESTS[_NEGATIONS.get(predicate, predicate)]
    test = test.translate(str.maketrans({"F": form.type.name, "X": x, "Y": y}))
    return f"(i32.eqz {test})" if predicate in _NEGATIONS else test


def _resize(w: CheckWriter, form: Form, x: str) -> str:
    (target,), signed = form.result_types, form.op.opcode is t.SEXT
    if 64 in (form.type.bits, target.bits):
        return shortened(target, widened(form.type, x, signed))
    return narrowed(target, _read(form.type, x, signed))


def _to_float(w: CheckWriter, form: Form, x: str) -> str:
    sign = form.op.name[0]
    return apply(
        form.result_types[0], f"convert_{type_name(form.type)}_{sign}", _read(form.type, x, sign == "s")
    )


def _to_integer(w: CheckWriter, form: Form, x: str) -> str:
    source, (target,), signed = form.type, form.result_types, form.op.opcode is t.FPTOSI
    low, inclusive, high = conversion_limits(source, target.bits, signed)
    too_low = apply(source, "lt" if inclusive else "le", x, ieee.encode(low, source.bits))
    too_high = apply(source, "ge", x, ieee.encode(high, source.bits))
    if form.op.mode is Mode.CHECKED:
        w.trap_if(apply(source, "ne", x, x), TrapKind.INVALID_CONVERSION)
        w.trap_if(apply(I32, "or", too_low, too_high), TrapKind.OVERFLOW)
    result = narrowed(target, apply(target, f"trunc_sat_{source}_{'us'[signed]}", x))
    if form.op.mode is Mode.SAT and target.bits < 32:
        least, greatest = (1 << (target.bits - 1), target.mask >> 1) if signed else (0, target.mask)
        clamped = f"(select {constant(target, greatest)} {result} {too_high})"
        return f"(select {constant(target, least)} {clamped} {too_low})"
    return result


def _clz(w: CheckWriter, form: Form, x: str) -> str:
    return apply(form.type, "sub", apply(form.type, "clz", x), max(32 - form.type.bits, 0))


def _ctz(w: CheckWriter, form: Form, x: str) -> str:
    type = form.type
    return apply(type, "ctz", apply(type, "or", x, type.mask + 1) if type.bits < 32 else x)


def _bswap(w: CheckWriter, form: Form, x: str) -> str:
    type = form.type
    return shortened(type, f"(i64.shr_u (call $reversed {widened(type, x)}) (i64.const {64 - type.bits}))")


def _icmp(w: CheckWriter, form: Form, x: str, y: str) -> str:
    return _compare(form.type, form.op.suffix, x, y)


def _select(w: CheckWriter, form: Form, condition: str, x: str, y: str) -> str:
    return f"(select {x} {y} {condition})"


def _freeze(w: CheckWriter, form: Form, x: str) -> str:
    return x


def _bitcast(w: CheckWriter, form: Form, x: str) -> str:
    return apply(form.result_types[0], f"reinterpret_{form.type}", x)


_FLOAT_OPCODES = (
    t.FADD, t.FSUB, t.FMUL, t.FDIV, t.FSQRT, t.FNEG, t.FABS, t.FCOPYSIGN, t.FMIN, t.FMAX, t.FCEIL, t.FFLOOR,
    t.FTRUNC, t.FNEAREST,
)  # fmt: skip

NUMBERS: dict[Opcode, Callable[..., str | tuple[str, ...]]] = {
    **dict.fromkeys((t.ADD, t.SUB, t.MUL), _arithmetic),
    **dict.fromkeys((t.UMULH, t.SMULH), _high_half),
    **dict.fromkeys((t.SDIV, t.UDIV, t.SREM, t.UREM, t.SDIVREM, t.UDIVREM), _division),
    **dict.fromkeys((t.SHL, t.LSHR, t.ASHR), _shift),
    **dict.fromkeys((t.ROTL, t.ROTR), _rotate),
    **dict.fromkeys((t.AND, t.OR, t.XOR, t.POPCNT), _same()),
    **dict.fromkeys((t.SMIN, t.SMAX, t.UMIN, t.UMAX), _extreme),
    **dict.fromkeys((t.ZEXT, t.SEXT, t.TRUNC), _resize),
    **dict.fromkeys((t.SITOFP, t.UITOFP), _to_float),
    **dict.fromkeys((t.FPTOSI, t.FPTOUI), _to_integer),
    **{opcode: _same(opcode.name[1:]) for opcode in _FLOAT_OPCODES},
    t.CLZ: _clz,
    t.CTZ: _ctz,
    t.BSWAP: _bswap,
    t.ICMP: _icmp,
    t.FCMP: _fcmp,
    t.SELECT: _select,
    t.FREEZE: _freeze,
    t.BITCAST: _bitcast,
    t.FPEXT: lambda w, form, x: f"(f64.promote_f32 {x})",
    t.FPTRUNC: lambda w, form, x: f"(f32.demote_f64 {x})",
}
