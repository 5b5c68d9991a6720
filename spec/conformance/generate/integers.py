"""The reference's section on integers, as exact arithmetic, and the operands that probe each rule's edges."""

import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import product
from math import trunc

from assay.spec.conformance.generate.answers import Answer, Family, Row, failed, fits, signed
from assay.spec.ops.opcode import Form

_MIXED = 0x9E37_79B9_7F4A_7C15  # no two bytes alike, and no symmetry
_OTHER = 0x1234_5678_9ABC_DEF1
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le, "gt": operator.gt,
    "ge": operator.ge,
}  # fmt: skip


def _overflows(form: Form, on_signed: int, on_unsigned: int) -> bool:
    reading, width = form.op.name.rpartition(".")[2], form.type.bits
    return (reading in ("s", "su") and not fits(on_signed, width, True)) or (
        reading in ("u", "su") and not fits(on_unsigned, width, False)
    )


def _read(form: Form, letter: str, *operands: int) -> list[int]:
    return [signed(each, form.type.bits) if letter == "s" else each for each in operands]


def _arithmetic(form: Form, a: int, b: int) -> Answer:
    exact = _OPERATORS[form.op.opcode.name]
    overflows = _overflows(form, exact(*_read(form, "s", a, b)), exact(a, b))
    return failed(form, "overflow") if overflows else exact(a, b)


def _high(form: Form, a: int, b: int) -> Answer:
    a, b = _read(form, form.op.name[0], a, b)
    return a * b >> form.type.bits


def _divide(form: Form, a: int, b: int) -> Answer:
    letter, wanted = form.op.name[0], form.op.opcode.name[1:]
    a, b = _read(form, letter, a, b)
    if b == 0:
        return failed(form, "div_zero", "ub")
    quotient = trunc(Fraction(a, b))
    remainder = a - quotient * b
    if wanted == "rem":
        return remainder
    if not fits(quotient, form.type.bits, letter == "s"):
        return failed(form, "overflow", "ub")
    return quotient if wanted == "div" else (quotient, remainder)


def _shift(form: Form, a: int, b: int) -> Answer:
    width, name = form.type.bits, form.op.opcode.name
    scale: int = 2 ** (b % width)
    if (form.op.flags and b >= width) or _overflows(form, signed(a, width) * scale, a * scale):
        return failed(form, "overflow")
    return {"shl": a * scale, "lshr": a // scale, "ashr": signed(a, width) // scale}[name]


def _digits(form: Form, bits: int) -> str:
    return f"{bits:0{form.type.bits}b}"


def _rotate(form: Form, a: int, b: int) -> Answer:
    digits, cut = _digits(form, a), (b if form.op.name == "rotl" else -b) % form.type.bits
    return int(digits[cut:] + digits[:cut], 2)


def _count(form: Form, a: int) -> Answer:
    digits = _digits(form, a)
    rest = {"clz": digits.lstrip("0"), "ctz": digits.rstrip("0"), "popcnt": digits.replace("1", "")}
    return len(digits) - len(rest[form.op.name])


def _bswap(form: Form, a: int) -> Answer:
    return int.from_bytes(a.to_bytes(form.type.size, "little"), "big")


def _extreme(form: Form, a: int, b: int) -> Answer:
    return (min if form.op.name.endswith("min") else max)(_read(form, form.op.name[0], a, b))


def compare(form: Form, a: int, b: int) -> Answer:
    return int(_OPERATORS[form.op.suffix[-2:]](*_read(form, form.op.suffix[0], a, b)))


def _resize(form: Form, a: int) -> Answer:
    return _read(form, form.op.name[0], a)[0]


def _rows(form: Form, rows: Iterable[Iterable[int]]) -> list[Row]:
    return list(dict.fromkeys(tuple(each & form.type.mask for each in row) for row in rows))


def _edges(form: Form) -> tuple[int, int, int, int]:
    """The least and the greatest signed value, and two with mixed bits: a negative and a positive one."""
    width = form.type.bits
    return -(1 << (width - 1)), (1 << (width - 1)) - 1, _MIXED >> (64 - width), _OTHER >> (64 - width)


def singles(form: Form) -> list[Row]:
    least, greatest, mixed, other = _edges(form)
    steps = ((1 << bit) - less for bit in (7, 8, 15, 16, 31, 32) if bit < form.type.bits for less in (1, 0))
    values = (0, 1, 2, -1, -2, least, least + 1, greatest, greatest // 2 + 1, mixed, other, *steps)
    return _rows(form, zip(values))


def _pairs(form: Form) -> list[Row]:
    least, greatest, mixed, other = _edges(form)
    half = 1 << form.type.bits // 2
    more = ((mixed, other), (other, mixed), (mixed, mixed), (half, 0), (half - 1, half))
    return _rows(form, (*product((0, 1, -1, least, greatest), repeat=2), *more))


def _arithmetic_pairs(form: Form) -> list[Row]:
    """Also results that only just fit, and only just do not, under each reading."""
    least, greatest, _, _ = _edges(form)
    half = 1 << form.type.bits // 2
    near = {
        "add": ((greatest - 1, 1), (least + 1, -1), (-2, 1), (-2, 2)),
        "sub": ((greatest - 1, -1), (least + 1, 1), (-2, greatest), (5, 6)),
        "mul": (
            (half, half), (half + 1, half - 1), (half, half // 2), (half, -half // 2), (-half, -half // 2),
            (half + 1, -half // 2), (greatest, 2), (least, 2), (greatest // 2, 2),
        ),
    }  # fmt: skip
    return _rows(form, (*_pairs(form), *near[form.op.opcode.name]))


def _division_pairs(form: Form) -> list[Row]:
    least, greatest, mixed, other = _edges(form)
    edges = product((0, -1, least, greatest), (0, 1, -1, least))
    more = ((least + 1, -1), (least, -2), (least, 2), (mixed, other), (mixed, 10), (6, -3), (-6, 3), (3, 7))
    return _rows(form, (*edges, *product((7, -7), (2, -2)), *more))


def _shift_pairs(form: Form) -> list[Row]:
    least, greatest, mixed, _ = _edges(form)
    width = form.type.bits
    edges = product((1, -1, mixed), (0, 1, width - 1, width, width + 1, -1))
    quarter = greatest // 2 + 1
    near = ((value, 1) for value in (quarter - 1, quarter, -quarter, -quarter - 1, greatest, least))
    more = ((0, width - 1), (0, width), (1, width - 2), (2, width - 1), (mixed, least), (mixed, width // 2))
    return _rows(form, (*edges, *near, *more))


def _choices(form: Form) -> list[Row]:
    least, greatest, mixed, other = _edges(form)
    arms = _rows(form, ((mixed, other), (0, -1), (least, greatest), (1, 0)))
    return [(condition, *pair) for pair in arms for condition in (0, 1)]


# fmt: off
FAMILIES = (
    Family("arithmetic", "add", "add", "int.arithmetic", _arithmetic, _arithmetic_pairs, "int.overflow"),
    Family("arithmetic", "sub", "sub", "int.arithmetic", _arithmetic, _arithmetic_pairs, "int.overflow"),
    Family("arithmetic", "mul", "mul", "int.arithmetic", _arithmetic, _arithmetic_pairs, "int.overflow"),
    Family("arithmetic", "high", "umulh smulh", "int.high", _high, _pairs),
    Family("division", "signed", "sdiv srem sdivrem", "int.divide int.divide-failure", _divide, _division_pairs),
    Family("division", "unsigned", "udiv urem udivrem", "int.divide int.divide-failure", _divide, _division_pairs),
    Family("shifts", "left", "shl", "int.shift", _shift, _shift_pairs, "int.shift-failure"),
    Family("shifts", "right", "lshr ashr", "int.shift", _shift, _shift_pairs, "int.shift-failure"),
    Family("shifts", "rotate", "rotl rotr", "int.rotate", _rotate, _shift_pairs),
    Family("bits", "bitwise", "and or xor", "int.bitwise", _arithmetic, _pairs),
    Family("bits", "count", "clz ctz popcnt", "int.count", _count, singles),
    Family("bits", "bswap", "bswap", "int.bswap", _bswap, singles),
    Family("bits", "resize", "zext sext trunc", "int.resize", _resize, singles),
    Family("comparison", "icmp", "icmp", "int.compare", compare, _pairs),
    Family("comparison", "extreme", "smin smax umin umax", "int.extreme", _extreme, _pairs),
    Family("comparison", "select", "select", "value.select", lambda _, c, a, b: a if c else b, _choices),
    Family("poison", "freeze", "freeze", "poison.freeze", lambda _, a: a, singles),
)
# fmt: on
# ruff: noqa: E501
