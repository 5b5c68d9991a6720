"""Operations on numbers in LLVM IR: `nsw` and `nuw` if unchecked, intrinsics and tests if checked."""

from collections.abc import Callable

from assay.bridges.export.plan import conversion_limits
from assay.bridges.llvm.export.builder import Builder
from assay.spec.ir.types import I1, Kind, Type
from assay.spec.ops import table as t
from assay.spec.ops.opcode import Form, Mode, Opcode, TrapKind
from assay.spec.semantics import ieee


def type_name(type: Type) -> str:
    if type.is_vector:
        return f"<{type.lanes} x {type_name(type.lane)}>"
    if type.kind is Kind.FLOAT:
        return {32: "float", 64: "double"}[type.bits]
    return "ptr" if type.is_host else f"i{type.bits}"


def mangled(type: Type) -> str:
    """As an intrinsic's name has it."""
    return f"v{type.lanes}{type.lane}" if type.is_vector else type.name


def constant(type: Type, bits: int) -> str:
    if type.is_vector:
        return f"<{', '.join(f'{type_name(type.lane)} {constant(type.lane, x)}' for x in type.split(bits))}>"
    if type.is_float:
        return f"bitcast (i{type.bits} {type.signed(bits)} to {type_name(type)})"
    return "null" if type.is_host else str(type.signed(bits))


def _no_wrap(form: Form) -> str:
    if form.op.mode is not Mode.UNCHECKED:
        return ""
    return " nuw" * form.op.unsigned + " nsw" * form.op.signed


def _plain(w: Builder, form: Form, *operands: str) -> str:
    return w.let(f"{form.op.opcode.name}{_no_wrap(form)} {type_name(form.type)} {', '.join(operands)}")


def _arithmetic(w: Builder, form: Form, x: str, y: str) -> str:
    if form.op.mode is not Mode.CHECKED:
        return _plain(w, form, x, y)
    name, result = type_name(form.type), ""
    for sign in "s" * form.op.signed + "u" * form.op.unsigned:
        pair_type = f"{{{name}, i1}}"
        intrinsic = f"llvm.{sign}{form.op.opcode.name}.with.overflow.{name}"
        pair = w.intrinsic(pair_type, intrinsic, f"{name} {x}", f"{name} {y}")
        w.trap_if(w.let(f"extractvalue {pair_type} {pair}, 1"), TrapKind.OVERFLOW)
        result = w.let(f"extractvalue {pair_type} {pair}, 0")
    return result


def _high_half(w: Builder, form: Form, x: str, y: str) -> str:
    bits, extend = form.type.bits, "sext" if form.op.opcode is t.SMULH else "zext"
    x, y = (w.let(f"{extend} i{bits} {each} to i{2 * bits}") for each in (x, y))
    product = w.let(f"mul i{2 * bits} {x}, {y}")
    return w.let(f"trunc i{2 * bits} {w.let(f'lshr i{2 * bits} {product}, {bits}')} to i{bits}")


def _division(w: Builder, form: Form, x: str, y: str) -> tuple[str, ...]:
    name, opcode, sign = type_name(form.type), form.op.opcode, form.op.name[0]
    if TrapKind.DIV_ZERO in form.op.traps:
        w.trap_if(w.let(f"icmp eq {name} {y}, 0"), TrapKind.DIV_ZERO)
    if TrapKind.OVERFLOW in form.op.traps:
        least = w.let(f"icmp eq {name} {x}, {-(1 << (form.type.bits - 1))}")
        w.trap_if(w.let(f"and i1 {least}, {w.let(f'icmp eq {name} {y}, -1')}"), TrapKind.OVERFLOW)
    if opcode is t.SREM:  # MIN % -1 is 0 here, and undefined in LLVM
        if form.type is I1:
            return ("0",)
        y = w.let(f"select i1 {w.let(f'icmp eq {name} {y}, -1')}, {name} 1, {name} {y}")
    return tuple(w.let(f"{sign}{part} {name} {x}, {y}") for part in ("div", "rem") if part in opcode.name)


def _shift(w: Builder, form: Form, x: str, count: str) -> str:
    name, op = type_name(form.type), form.op
    most = constant(form.type, form.type.repeated(form.type.lane.bits - 1))
    if op.mode is Mode.WRAP:
        count = w.let(f"and {name} {count}, {most}")
    elif op.mode is Mode.CHECKED:
        w.trap_if(w.let(f"icmp ugt {name} {count}, {most}"), TrapKind.OVERFLOW)
    result = _plain(w, form, x, count)
    if op.mode is Mode.CHECKED:
        for back in ["ashr"] * op.signed + ["lshr"] * op.unsigned:
            w.trap_if(
                w.let(f"icmp ne {name} {w.let(f'{back} {name} {result}, {count}')}, {x}"), TrapKind.OVERFLOW
            )
    return result


def _calling(intrinsic: str, *extra: str) -> Callable[..., str]:
    def call(w: Builder, form: Form, *operands: str) -> str:
        name = type_name(form.type)
        return w.intrinsic(
            name, f"llvm.{intrinsic}.{mangled(form.type)}", *(f"{name} {each}" for each in operands), *extra
        )

    return call


def _cast(w: Builder, form: Form, x: str) -> str:
    return w.let(f"{form.op.opcode.name} {type_name(form.type)} {x} to {type_name(form.result_types[0])}")


def _to_integer(w: Builder, form: Form, x: str) -> str:
    source, (target,) = form.type, form.result_types
    name = type_name(source)
    if form.op.mode is Mode.SAT:
        return w.intrinsic(target.name, f"llvm.{form.op.opcode.name}.sat.{target}.{source}", f"{name} {x}")
    if form.op.mode is Mode.CHECKED:
        low, inclusive, high = conversion_limits(source, target.bits, form.op.opcode is t.FPTOSI)
        w.trap_if(w.let(f"fcmp uno {name} {x}, {x}"), TrapKind.INVALID_CONVERSION)
        for predicate, limit in (("olt" if inclusive else "ole", low), ("oge", high)):
            outside = w.let(
                f"fcmp {predicate} {name} {x}, {constant(source, ieee.encode(limit, source.bits))}"
            )
            w.trap_if(outside, TrapKind.OVERFLOW)
    return _cast(w, form, x)


def _compare(w: Builder, form: Form, x: str, y: str) -> str:
    return w.let(f"{form.op.opcode.name} {form.op.suffix} {type_name(form.type)} {x}, {y}")


def _select(w: Builder, form: Form, condition: str, x: str, y: str) -> str:
    return w.let(f"select i1 {condition}, {type_name(form.type)} {x}, {type_name(form.type)} {y}")


def _float_extreme(w: Builder, form: Form, x: str, y: str) -> str:
    """LLVM 14 cannot compile `llvm.minimum` for x86. Equal operands differ at most in the sign of zero."""
    name, bits = type_name(form.type), f"i{form.type.bits}"
    beats, merge = ("olt", "or") if form.op.opcode is t.FMIN else ("ogt", "and")
    x_bits, y_bits = (w.let(f"bitcast {name} {each} to {bits}") for each in (x, y))
    tie = w.let(f"bitcast {bits} {w.let(f'{merge} {bits} {x_bits}, {y_bits}')} to {name}")
    result, nan = y, constant(form.type, ieee.QUIET_NAN[form.type.bits])
    for predicate, value in ((beats, x), ("oeq", tie), ("uno", nan)):
        result = _select(w, form, w.let(f"fcmp {predicate} {name} {x}, {y}"), value, result)
    return result


def quieted(w: Builder, type: Type, x: str) -> str:
    name, nan = type_name(type), constant(type, type.repeated(ieee.QUIET_NAN[type.lane.bits]))
    truths = f"<{type.lanes} x i1>" if type.is_vector else "i1"
    return w.let(f"select {truths} {w.let(f'fcmp uno {name} {x}, {x}')}, {name} {nan}, {name} {x}")


_INTRINSICS = {
    t.POPCNT: "ctpop", t.SMIN: "smin", t.SMAX: "smax", t.UMIN: "umin", t.UMAX: "umax", t.FSQRT: "sqrt",
    t.FABS: "fabs", t.FCOPYSIGN: "copysign", t.FCEIL: "ceil", t.FFLOOR: "floor", t.FTRUNC: "trunc",
    t.FNEAREST: "roundeven",
}  # fmt: skip

NUMBERS: dict[Opcode, Callable[..., str | tuple[str, ...]]] = {
    **dict.fromkeys((t.ADD, t.SUB, t.MUL), _arithmetic),
    **dict.fromkeys((t.UMULH, t.SMULH), _high_half),
    **dict.fromkeys((t.SDIV, t.UDIV, t.SREM, t.UREM, t.SDIVREM, t.UDIVREM), _division),
    **dict.fromkeys((t.SHL, t.LSHR, t.ASHR), _shift),
    **dict.fromkeys((t.AND, t.OR, t.XOR, t.FREEZE, t.FADD, t.FSUB, t.FMUL, t.FDIV, t.FNEG), _plain),
    **dict.fromkeys((t.ZEXT, t.SEXT, t.TRUNC, t.BITCAST, t.SITOFP, t.UITOFP, t.FPEXT, t.FPTRUNC), _cast),
    **dict.fromkeys((t.FPTOSI, t.FPTOUI), _to_integer),
    **dict.fromkeys((t.FMIN, t.FMAX), _float_extreme),
    **dict.fromkeys((t.ICMP, t.FCMP), _compare),
    **{opcode: _calling(intrinsic) for opcode, intrinsic in _INTRINSICS.items()},
    t.CLZ: _calling("ctlz", "i1 false"),
    t.CTZ: _calling("cttz", "i1 false"),
    t.ROTL: lambda w, form, x, count: _calling("fshl")(w, form, x, x, count),
    t.ROTR: lambda w, form, x, count: _calling("fshr")(w, form, x, x, count),
    t.BSWAP: lambda w, form, x: x if form.type.lane.bits == 8 else _calling("bswap")(w, form, x),
    t.SELECT: _select,
}
