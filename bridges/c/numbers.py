"""Operations on numbers in C.

Arithmetic is unsigned throughout. An unchecked overflow only gives poison, which a defined run may
compute and never use, so it must not become C's undefined behaviour.
"""

from collections.abc import Callable

from assay.bridges.export.plan import CheckWriter, conversion_limits
from assay.spec.ir.types import Type
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Form, Mode, Opcode, TrapKind

_FLOAT_NAMES = {32: "float", 64: "double"}
_INTEGER_NAMES = {1: "uint8_t", 8: "uint8_t", 16: "uint16_t", 32: "uint32_t", 64: "uint64_t"}
SYMBOLS = {
    t.ADD: "+", t.SUB: "-", t.MUL: "*", t.AND: "&", t.OR: "|", t.XOR: "^",
    t.FADD: "+", t.FSUB: "-", t.FMUL: "*", t.FDIV: "/",
}  # fmt: skip
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FLOAT_TESTS = {
    "oeq": "{0} == {1}", "one": "{0} < {1} || {0} > {1}", "olt": "{0} < {1}", "ole": "{0} <= {1}",
    "ogt": "{0} > {1}", "oge": "{0} >= {1}", "ord": "{0} == {0} && {1} == {1}",
    "ueq": "!({0} < {1} || {0} > {1})", "une": "{0} != {1}", "ult": "!({0} >= {1})", "ule": "!({0} > {1})",
    "ugt": "!({0} <= {1})", "uge": "!({0} < {1})", "uno": "{0} != {0} || {1} != {1}",
}  # fmt: skip


def type_name(type: Type) -> str:
    """Host pointers are integers too, since their arithmetic wraps."""
    if type.is_vector:
        return f"{type.lane}x{type.lanes}"
    return (_FLOAT_NAMES if type.is_float else _INTEGER_NAMES)[type.bits]


def from_bits(type: Type, bits: str) -> str:
    if type.is_float:
        return f"as_{type}((uint{type.bits}_t){bits})"
    return f"(uint8_t)({bits} & 1)" if type.bits == 1 else f"({type_name(type)}){bits}"


def to_bits(type: Type, x: str) -> str:
    return f"bits_of_{type}({x})" if type.is_float else x


def _unsigned(type: Type, x: str) -> str:
    """Wide enough that C does not promote it to a signed type."""
    return f"(uint32_t){x}" if type.bits < 32 else x


def _signed(type: Type, x: str) -> str:
    return f"(-(int32_t){x})" if type.bits == 1 else f"(int{type.bits}_t){x}"


def _read(form: Form, x: str, signed: bool) -> str:
    return _signed(form.type, x) if signed else _unsigned(form.type, x)


def _operator(w: CheckWriter, form: Form, x: str, y: str) -> str:
    type, op, symbol = form.type, form.op, SYMBOLS[form.op.opcode]
    if op.mode is Mode.CHECKED:
        for signed in [True] * op.signed + [False] * op.unsigned:
            if type.bits == 64:
                w.trap_if(f"{'us'[signed]}{op.opcode.name}_overflows({x}, {y})", TrapKind.OVERFLOW)
            else:
                wide = "int64_t" if signed else "uint64_t"
                exact = f"({wide}){_read(form, x, signed)} {symbol} {_read(form, y, signed)}"
                w.trap_if(
                    f"(uint64_t)({exact}) + {signed << (type.bits - 1)}u > {type.mask}u", TrapKind.OVERFLOW
                )
    return f"{x if type.is_float else _unsigned(type, x)} {symbol} {y}"


def _high_half(w: CheckWriter, form: Form, x: str, y: str) -> str:
    if form.type.bits == 64:
        return f"{form.op.name}({x}, {y})"
    signed = form.op.opcode is t.SMULH
    return f"(uint64_t){_read(form, x, signed)} * (uint64_t){_read(form, y, signed)} >> {form.type.bits}"


def _division(w: CheckWriter, form: Form, x: str, y: str) -> tuple[str, ...]:
    op, type, signed = form.op, form.type, form.op.name[0] == "s"
    if TrapKind.DIV_ZERO in op.traps:
        w.trap_if(f"{y} == 0", TrapKind.DIV_ZERO)
    if TrapKind.OVERFLOW in op.traps:
        w.trap_if(f"{x} == {1 << (type.bits - 1)}u && {y} == {type.mask}u", TrapKind.OVERFLOW)
    left, right = _read(form, x, signed), _read(form, y, signed)
    parts = {"div": f"{left} / {right}", "rem": f"{right} == -1 ? 0 : " * signed + f"{left} % {right}"}
    return tuple(text for part, text in parts.items() if part in op.opcode.name)


def _shift(w: CheckWriter, form: Form, x: str, count: str) -> str:
    op, type = form.op, form.type
    if op.mode is Mode.CHECKED:
        w.trap_if(f"{count} >= {type.bits}", TrapKind.OVERFLOW)
    count = f"({count} & {type.bits - 1})"
    if op.opcode is not t.SHL:
        return f"{_read(form, x, op.opcode is t.ASHR)} >> {count}"
    result = from_bits(type, f"({_unsigned(type, x)} << {count})")
    if op.mode is Mode.CHECKED:
        for signed in [True] * op.signed + [False] * op.unsigned:
            w.trap_if(
                f"{_read(form, result, signed)} >> {count} != {_read(form, x, signed)}", TrapKind.OVERFLOW
            )
    return result


def _rotate(w: CheckWriter, form: Form, x: str, count: str) -> str:
    first, second = ("<<", ">>") if form.op.opcode is t.ROTL else (">>", "<<")
    x, most = _unsigned(form.type, x), form.type.bits - 1
    return f"{x} {first} ({count} & {most}) | {x} {second} ((0u - {count}) & {most})"


def _extreme(w: CheckWriter, form: Form, x: str, y: str) -> str:
    signed, relation = form.op.name[0] == "s", "<" if form.op.name.endswith("min") else ">"
    return f"{_read(form, x, signed)} {relation} {_read(form, y, signed)} ? {x} : {y}"


def _icmp(w: CheckWriter, form: Form, x: str, y: str) -> str:
    signed = form.op.suffix[0] == "s"
    return f"{_read(form, x, signed)} {RELATIONS[form.op.suffix[-2:]]} {_read(form, y, signed)}"


def _to_integer(w: CheckWriter, form: Form, x: str) -> str:
    """Unchecked, it saturates too: C has no conversion that is harmless out of range."""
    (target,), signed = form.result_types, form.op.opcode is t.FPTOSI
    low, inclusive, high = conversion_limits(form.type, target.bits, signed)
    too_low, too_high = f"{x} {'<' if inclusive else '<='} {low.hex()}", f"{x} >= {high.hex()}"
    converted = f"(uint64_t)({'int64_t' if signed else 'uint64_t'}){x}"
    if form.op.mode is Mode.CHECKED:
        w.trap_if(f"{x} != {x}", TrapKind.INVALID_CONVERSION)
        w.trap_if(f"{too_low} || {too_high}", TrapKind.OVERFLOW)
        return converted
    least, greatest = (1 << (target.bits - 1), target.mask >> 1) if signed else (0, target.mask)
    return f"{x} != {x} ? 0 : {too_low} ? {least}u : {too_high} ? {greatest}u : {converted}"


def _library(name: str) -> Callable[..., str]:
    return lambda w, form, *operands: f"{name}{'f' * (form.type.bits == 32)}({', '.join(operands)})"


def _convert(signed: bool) -> Callable[..., str]:
    return lambda w, form, x: f"({type_name(form.result_types[0])}){_signed(form.type, x) if signed else x}"


_LIBRARY = {
    t.FSQRT: "sqrt", t.FABS: "fabs", t.FCOPYSIGN: "copysign", t.FCEIL: "ceil", t.FFLOOR: "floor",
    t.FTRUNC: "trunc", t.FNEAREST: "rint", t.FMIN: "least", t.FMAX: "greatest",
}  # fmt: skip

NUMBERS: dict[Opcode, Callable[..., str | tuple[str, ...]]] = {
    **dict.fromkeys(SYMBOLS, _operator),
    **dict.fromkeys((t.UMULH, t.SMULH), _high_half),
    **dict.fromkeys((t.SDIV, t.UDIV, t.SREM, t.UREM, t.SDIVREM, t.UDIVREM), _division),
    **dict.fromkeys((t.SHL, t.LSHR, t.ASHR), _shift),
    **dict.fromkeys((t.ROTL, t.ROTR), _rotate),
    **dict.fromkeys((t.SMIN, t.SMAX, t.UMIN, t.UMAX), _extreme),
    **dict.fromkeys((t.ZEXT, t.TRUNC, t.FREEZE, t.UITOFP, t.FPEXT, t.FPTRUNC), _convert(False)),
    **dict.fromkeys((t.SEXT, t.SITOFP), _convert(True)),
    **dict.fromkeys((t.FPTOSI, t.FPTOUI), _to_integer),
    **{opcode: _library(name) for opcode, name in _LIBRARY.items()},
    t.CLZ: lambda w, form, x: f"{x} ? leading_zeros({x}) - {64 - form.type.bits} : {form.type.bits}",
    t.CTZ: lambda w, form, x: f"{x} ? trailing_zeros({x}) : {form.type.bits}",
    t.POPCNT: lambda w, form, x: f"count_ones({x})",
    t.BSWAP: lambda w, form, x: f"reversed({x}) >> {64 - form.type.bits}",
    t.ICMP: _icmp,
    t.FCMP: lambda w, form, x, y: _FLOAT_TESTS[form.op.suffix].format(x, y),
    t.SELECT: lambda w, form, condition, x, y: f"{condition} ? {x} : {y}",
    t.FNEG: lambda w, form, x: f"-{x}",
    t.BITCAST: lambda w, form, x: from_bits(form.result_types[0], to_bits(form.type, x)),
}
