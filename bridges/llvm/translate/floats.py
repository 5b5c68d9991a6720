"""Floats, with their fast-math flags. `half` and `bfloat` compute as doubles, which rounds them alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import reduce

from assay.bridges.llvm.read.syntax import ONLY_OPERANDS
from assay.bridges.llvm.read.types import FLOATS, Float, Unmodelled
from assay.bridges.llvm.translate import integers
from assay.bridges.llvm.translate.machine import Gap, Machine, number, word_type
from assay.bridges.llvm.translate.wide_integers import Word, container
from assay.spec.ir.types import F64, I1, I64

_DOUBLE = FLOATS["double"]
_REWRITING = ("reassoc", "arcp", "contract", "afn", "fast")
_OPERATIONS = {
    **{name: name for name in ("fadd", "fsub", "fmul", "fdiv")},
    **dict.fromkeys(("rint", "nearbyint", "roundeven"), "fnearest"),
    **{name: f"f{name}" for name in ("sqrt", "ceil", "floor", "trunc")},
    "minimum": "fmin",
    "maximum": "fmax",
}
CLASSES = {
    "snan": 1, "qnan": 2, "ninf": 4, "nnorm": 8, "nsub": 16, "nzero": 32, "pzero": 64, "psub": 128,
    "pnorm": 256, "pinf": 512, "nan": 3, "inf": 516, "norm": 264, "sub": 144, "zero": 96, "all": 1023,
}  # fmt: skip


def as_bits(m: Machine, x: Word) -> Word:
    return m.op("bitcast", x, to=container(x.type.bits)) if x.type.is_float else x


def from_bits(m: Machine, bits: Word, type: Float) -> Word:
    return m.op("bitcast", bits, to=word_type(type)) if type.bits > 16 else bits


def in_classes(m: Machine, x: Word, type: Float, classes: int) -> Word:
    bits = as_bits(m, x)
    normal, infinity = 1 << type.fraction, type.infinity
    size, tests = m.op("and", bits, type.sign - 1), [m.op("icmp.ne", bits, bits)]
    spans = [(1, size, infinity + 1, infinity + type.quiet), (2, size, infinity + type.quiet, type.sign)]
    for at, (low, high) in enumerate(((0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1))):
        spans += [(64 << at, bits, low, high), (32 >> at, bits, type.sign + low, type.sign + high)]
    tests += [
        m.op("icmp.ult", m.op("sub", y, low), high - low) for bit, y, low, high in spans if classes & bit
    ]
    return reduce(lambda p, q: m.op("or", p, q), tests)


def _rebias(type: Float) -> int:
    return 1023 - (type.infinity >> type.fraction + 1)


def _real(m: Machine, x: Word, type: Float) -> Word:
    """As a float that the IR has."""
    if type.bits > 16:
        return x
    bits = m.resize(x, I64)
    size = m.op("and", bits, type.sign - 1)
    lacking = m.op("smax", m.op("sub", m.op("clz", size), 63 - type.fraction), 0)  # of a subnormal
    moved = m.op("shl", m.op("shl", size, lacking), 52 - type.fraction)
    finite = m.op("add", moved, m.op("shl", m.op("sub", _rebias(type), lacking), 52))
    wide = m.op("select", m.op("icmp.uge", size, type.infinity), m.op("or", moved, _DOUBLE.infinity), finite)
    sign = m.op("shl", m.op("and", bits, type.sign), 48)
    return m.op("bitcast", m.op("or", m.op("select", m.op("icmp.eq", size, 0), size, wide), sign), to=F64)


def _rounded(m: Machine, real: Word, type: Float) -> Word:
    """The bits of the nearest float of this type."""
    wanted = word_type(type) if type.bits > 16 else F64
    if real.type is not wanted:
        real = m.op("fpext" if wanted is F64 else "fptrunc", real, to=wanted)
    bits = as_bits(m, real)
    if type.bits > 16:
        return bits
    size = m.op("and", bits, _DOUBLE.sign - 1)
    exponent = m.op("sub", m.op("lshr", size, 52), _rebias(type) + 1)
    units = m.op("or", m.op("and", size, (1 << 52) - 1), 1 << 52)
    dropped = m.op("smin", m.op("sub", 52 - type.fraction, m.op("smin", exponent, 0)), 63)
    half = m.op(
        "add",
        m.op("lshr", (1 << 63) - 1, m.op("sub", 64, dropped)),
        m.op("and", m.op("lshr", units, dropped), 1),
    )
    kept = m.op("lshr", m.op("add", units, half), dropped)
    finite = m.op(
        "umin", m.op("add", m.op("shl", m.op("smax", exponent, 0), type.fraction), kept), type.infinity
    )
    narrow = m.op("select", m.op("icmp.ugt", size, _DOUBLE.infinity), type.infinity | type.quiet, finite)
    return m.resize(m.op("or", narrow, m.op("and", m.op("lshr", bits, 48), type.sign)), container(16))


def flagged(m: Machine, x: Word, type: Float, flags: Collection[str], is_result: bool = False) -> Word:
    """An operand or a computed result, under the flags that speak of values."""
    for flag, classes in (("nnan", CLASSES["nan"]), ("ninf", CLASSES["inf"])):
        if m.checks and (flag in flags or "fast" in flags):
            x = integers.poison_if(m, in_classes(m, x, type, classes), x, f"`{flag}` does not hold")
    if ("nsz" in flags or "fast" in flags) and not (is_result and ONLY_OPERANDS in flags):
        flips = m.both(m.choice(I1), in_classes(m, x, type, CLASSES["zero"]))
        x = m.op("select", flips, from_bits(m, m.op("xor", as_bits(m, x), type.sign), type), x)
    return x


def _extreme(m: Machine, name: str, x: Word, y: Word, type: Float) -> Word:
    """It ignores a NaN. Releases of LLVM disagree on `minnum` of a signalling one, and of two zeros."""
    p, q = _real(m, x, type), _real(m, y, type)
    if name in ("minnum", "maxnum"):
        signals = m.op("or", in_classes(m, x, type, 1), in_classes(m, y, type, 1))
        m.gap(Gap.PROMISE, f"`{name}` of a signalling NaN", name, [as_bits(m, x), as_bits(m, y)], signals)
        opposite = m.both(m.op("fcmp.oeq", p, q), m.op("icmp.ne", as_bits(m, x), as_bits(m, y)))
        m.gap(Gap.UNSPECIFIC, f"which of two zeros `{name}` gives", None, when=opposite)
    real = m.op(f"f{name[:3]}", p, q)
    return m.op("select", m.op("fcmp.uno", p, p), q, m.op("select", m.op("fcmp.uno", q, q), p, real))


def _operation(name: str) -> Callable[[Machine, Sequence[Word], Float], Word] | None:
    def signs(m: Machine, operands: Sequence[Word], type: Float) -> Word:
        bits = as_bits(m, operands[0])
        if name == "fneg":
            return m.op("xor", bits, type.sign)
        sign = m.op("and", as_bits(m, operands[-1]), type.sign * (name == "copysign"))
        return m.op("or", m.op("and", bits, type.sign - 1), sign)

    def rounds(m: Machine, operands: Sequence[Word], type: Float) -> Word:
        payloads = [as_bits(m, each) for each in operands]
        if name == "canonicalize":
            quieted = m.op("or", payloads[0], type.quiet)
            payloads = [m.op("select", in_classes(m, operands[0], type, 1), quieted, payloads[0])]
            return m.chosen_nan(type, payloads[0], payloads)
        if name in _OPERATIONS:
            real = m.op(_OPERATIONS[name], *(_real(m, each, type) for each in operands))
        else:
            real = _extreme(m, name, operands[0], operands[1], type)
        return m.chosen_nan(type, _rounded(m, real, type), payloads)

    if name in ("fneg", "fabs", "copysign"):
        return signs
    known = (*_OPERATIONS, "canonicalize", "minnum", "maxnum", "minimumnum", "maximumnum")
    return rounds if name in known else None


def is_operation(name: str) -> bool:
    return _operation(name) is not None


def arithmetic(m: Machine, name: str, flags: Collection[str], operands: Sequence[Word], type: Float) -> Word:
    if (operation := _operation(name)) is None:
        raise Unmodelled(f"`{name}`")
    limited = [flagged(m, each, type, flags) for each in operands]
    result = flagged(m, from_bits(m, operation(m, limited, type), type), type, flags, is_result=True)
    for flag in (each for each in _REWRITING if each in flags):
        words = [as_bits(m, each) for each in operands]
        m.gap(Gap.PROMISE, f"the flag `{flag}`", (name, flag), words)
        result = number(m.tainted(result, (name, flag), words))
    return result


def compare(m: Machine, flags: Collection[str], x: Word, y: Word, type: Float) -> Word:
    p, q = (_real(m, flagged(m, each, type, flags), type) for each in (x, y))
    if "true" in flags or "false" in flags:
        return m.op("or" if "true" in flags else "and", m.op("fcmp.uno", p, q), int("true" in flags))
    return m.op(f"fcmp.{next(each for each in flags if each[0] in 'ou')}", p, q)


def reformat(m: Machine, flags: Collection[str], x: Word, type: Float, to: Float) -> Word:
    """A NaN keeps the top of its payload."""
    x = flagged(m, x, type, flags)
    bits, wider = m.resize(as_bits(m, x), I64), to.fraction - type.fraction
    payload = m.op("shl" if wider > 0 else "lshr", m.op("and", bits, 2 * type.quiet - 1), abs(wider))
    sign = m.op("shl", m.op("lshr", bits, type.bits - 1), to.bits - 1)
    nan = m.resize(m.op("or", m.op("or", payload, to.infinity), sign), container(to.bits))
    kept = m.op("select", in_classes(m, x, type, CLASSES["nan"]), nan, 0)
    result = from_bits(m, m.chosen_nan(to, _rounded(m, _real(m, x, type), to), [kept]), to)
    return flagged(m, result, to, flags, is_result=True)


def from_integer(m: Machine, x: Word, bits: int, signed: bool, to: Float) -> Word:
    if to.name == "bfloat" and bits > 53:
        raise Unmodelled("a conversion to `bfloat` from more than 53 bits")
    x = integers.sign_extended(m, x, bits) if signed else x
    real = m.op("sitofp" if signed else "uitofp", x, to=word_type(to) if to.bits > 16 else F64)
    return real if to.bits > 16 else _rounded(m, real, to)


def to_integer(m: Machine, x: Word, type: Float, bits: int, signed: bool, saturates: bool = False) -> Word:
    name = f"{'fptosi' if signed else 'fptoui'}.{'sat' if saturates else 'unchecked'}"
    whole = m.op(name, _real(m, x, type), to=container(bits))
    if whole.type.bits == bits:
        return whole
    if signed:
        fitted = m.op("smax", m.op("smin", whole, (1 << bits - 1) - 1), -(1 << bits - 1))
    else:
        fitted = m.op("umin", whole, (1 << bits) - 1)
    if not saturates:
        fitted = integers.poison_if(m, m.op("icmp.ne", fitted, whole), fitted, "the float does not fit")
    return integers.masked(m, fitted, bits)
