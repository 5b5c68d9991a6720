"""The reference's section on floats, in exact fractions. The host's float arithmetic takes no part."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import product
from math import ceil, floor, isqrt, trunc
from typing import NamedTuple

from assay.spec.conformance.generate import integers
from assay.spec.conformance.generate.answers import Answer, Family, Row, failed, fits, limits_of, signed
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Form

NAN = "nan"
_TWO = Fraction(2)
_BEYOND = _TWO**5000  # stands for infinity: no result of finite operands comes near it
_WHOLE: dict[str, Callable[[Fraction], int]] = {
    "fceil": ceil,
    "ffloor": floor,
    "ftrunc": trunc,
    "fnearest": round,
}


class Format(NamedTuple):
    fraction: int  # the number of its bits
    bias: int
    sign: int
    infinity: int

    @staticmethod
    def of(type: Type | None) -> Format:
        assert type is not None
        fraction, bias = {32: (23, 127), 64: (52, 1023)}[type.bits]
        return Format(fraction, bias, 1 << (type.bits - 1), (2 * bias + 1) << fraction)

    def is_nan(self, bits: int) -> bool:
        return bits & ~self.sign > self.infinity

    def value(self, bits: int) -> Fraction:
        exponent, units = divmod(bits & ~self.sign, 1 << self.fraction)
        size = (units + (bool(exponent) << self.fraction)) * _TWO ** (
            max(exponent, 1) - self.bias - self.fraction
        )
        size = _BEYOND if bits & ~self.sign >= self.infinity else size
        return -size if bits & self.sign else size

    def rounded(self, exact: Fraction | int, zero_sign: int = 0) -> int:
        """`zero_sign` has the sign bit that an exact zero takes."""
        if exact == 0:
            return zero_sign & self.sign
        size = abs(Fraction(exact))
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent = max(exponent - (size < _TWO**exponent), 1 - self.bias)
        units = round(size / _TWO ** (exponent - self.fraction))
        bits = ((exponent + self.bias - 1) << self.fraction) + units
        return min(bits, self.infinity) | (self.sign if exact < 0 else 0)


def _arithmetic(form: Form, a: int, b: int) -> Answer:
    format, name = Format.of(form.type), form.op.name
    if format.is_nan(a) or format.is_nan(b):
        return NAN
    b ^= format.sign * (name == "fsub")
    x, y = format.value(a), format.value(b)
    if name in ("fadd", "fsub"):
        return NAN if abs(x) == _BEYOND and x == -y else format.rounded(x + y, a & b)
    if name == "fdiv":  # multiply by the reciprocal
        y = _BEYOND if y == 0 else Fraction(0) if abs(y) == _BEYOND else 1 / y
    if {abs(x), abs(y)} == {0, _BEYOND}:
        return NAN
    return format.rounded(abs(x * y)) | ((a ^ b) & format.sign)


def _root(form: Form, a: int) -> Answer:
    format = Format.of(form.type)
    if format.is_nan(a) or format.value(a) < 0:
        return NAN
    scaled = int(format.value(a) * 4**700)
    whole = isqrt(scaled)  # so many places that half of one more cannot cross a tie
    return format.rounded((whole + Fraction(whole * whole != scaled, 2)) / 2**700, a)


def _sign(form: Form, a: int, b: int = 0) -> Answer:
    sign = Format.of(form.type).sign
    return a ^ sign if form.op.name == "fneg" else a & ~sign | b & sign


def _extreme(form: Form, a: int, b: int) -> Answer:
    format = Format.of(form.type)
    if format.is_nan(a) or format.is_nan(b):
        return NAN
    ordered = sorted((a, b), key=lambda bits: (format.value(bits), -(bits & format.sign)))
    return ordered[form.op.name == "fmax"]


def _whole(form: Form, a: int) -> Answer:
    format = Format.of(form.type)
    return NAN if format.is_nan(a) else format.rounded(_WHOLE[form.op.name](format.value(a)), a)


def _compare(form: Form, a: int, b: int) -> Answer:
    format, predicate = Format.of(form.type), form.op.suffix
    if format.is_nan(a) or format.is_nan(b):
        return int(predicate[0] == "u")
    x, y = format.value(a), format.value(b)
    holds = {"eq": x == y, "ne": x != y, "lt": x < y, "le": x <= y, "gt": x > y, "ge": x >= y}
    return int(holds.get(predicate[1:], predicate == "ord"))


def _from_integer(form: Form, a: int) -> Answer:
    return Format.of(form.target).rounded(signed(a, form.type.bits) if form.op.name == "sitofp" else a)


def _to_integer(form: Form, a: int) -> Answer:
    assert form.target is not None
    format, width, is_signed = Format.of(form.type), form.target.bits, form.op.opcode.name == "fptosi"
    whole = trunc(format.value(a))
    if "sat" in form.op.flags:
        least, greatest = limits_of(width, is_signed)
        return 0 if format.is_nan(a) else max(least, min(whole, greatest))
    if format.is_nan(a):
        return failed(form, "invalid_conversion")
    return whole if fits(whole, width, is_signed) else failed(form, "overflow")


def _reformat(form: Form, a: int) -> Answer:
    source, target = Format.of(form.type), Format.of(form.target)
    return NAN if source.is_nan(a) else target.rounded(source.value(a), target.sign * bool(a & source.sign))


def _nans(format: Format) -> tuple[int, int]:
    """A quiet one, and a negative one that is not quiet."""
    return format.infinity | 1 << (format.fraction - 1) | 5, format.sign | format.infinity | 1


def _both_signs(format: Format, patterns: Iterable[int]) -> list[int]:
    return [bits | sign for bits in patterns for sign in (0, format.sign)]


def _singles(form: Form) -> list[Row]:
    if form.type.is_int:
        return integers.singles(form)
    format = Format.of(form.type)
    half, last = (
        format.rounded(Fraction(1, 2)),
        format.rounded(1 << format.fraction),
    )  # no fractions from here
    numbers = (format.rounded(Fraction(quarters, 4)) for quarters in (4, 6, 8, 10, 15, 36))
    edges = (0, 1, 1 << format.fraction, half - 1, half, half + 1, last - 1, last + 1)
    patterns = _both_signs(format, (*edges, *numbers, format.infinity - 1, format.infinity))
    return list(zip((*patterns, *_nans(format))))


def _pairs(form: Form) -> list[Row]:
    format = Format.of(form.type)
    one, infinity, sign = format.rounded(1), format.infinity, format.sign
    quiet, signalling = _nans(format)
    unordered = ((quiet, one), (one, quiet), (quiet, quiet), (signalling, infinity), (0, signalling))
    near = ((one, one + 1), (sign | one + 1, sign | one), (1, 0), (infinity, infinity - 1))
    return [*product((0, sign, one, sign | infinity), repeat=2), *unordered, *near]


def _arithmetic_pairs(form: Form) -> list[Row]:
    """Also ties, cancellation, and the edges of overflow and underflow."""
    format = Format.of(form.type)
    one, half, two, three, tenth = (format.rounded(Fraction(n, 10)) for n in (10, 5, 20, 30, 1))
    tie, greatest, normal = (
        format.rounded(_TWO ** (-format.fraction - 1)),
        format.infinity - 1,
        1 << format.fraction,
    )
    last_tie = format.rounded(_TWO ** (format.bias - format.fraction - 1))
    pairs = (
        (one, tie), (one + 1, tie), (one, tie + 1), (one + 1, one + 1), (one + 1, format.rounded(Fraction(3, 2))),
        (greatest, greatest), (greatest, last_tie), (greatest, last_tie - 1), (greatest, half), (greatest, two),
        (1, half), (3, half), (1, two), (3, two), (1, 1), (normal, 1), (normal, two), (one, 1), (one, three),
        (tenth, three), (three, three), (format.infinity, format.infinity), (format.infinity, two),
    )  # fmt: skip
    return [*_pairs(form), *((a, b) for a, size in pairs for b in _both_signs(format, (size,)))]


def _integer_rows(form: Form) -> list[Row]:
    """Also ties and their neighbours, where rounding through a wider format goes wrong."""
    precision, width = Format.of(form.target).fraction + 1, form.type.bits
    tops = (top for top in (precision, 53, width - 2, width - 1) if precision <= top < width)
    ties = ((1 << top) + (odd << (top - precision)) for top in tops for odd in (1, 3))
    near = [
        sign * (tie + step) & form.type.mask
        for tie in ties
        for step, sign in ((0, 1), (1, 1), (-1, 1), (1, -1))
    ]
    return list(dict.fromkeys((*integers.singles(form), *zip(near))))


def _range_rows(form: Form) -> list[Row]:
    """The floats on each side of the first whole numbers that do not fit."""
    assert form.target is not None
    format = Format.of(form.type)
    least, greatest = limits_of(form.target.bits, form.op.opcode.name == "fptosi")
    edges = (format.rounded(edge) + step for edge in (least - 1, greatest + 1) for step in (-1, 0, 1))
    numbers = map(format.rounded, (Fraction(1, 2), Fraction(11, 4), format.value(format.infinity)))
    patterns = (*_both_signs(format, (0, *numbers)), format.rounded(least), *edges, *_nans(format))
    return list(zip(dict.fromkeys(patterns)))


def _format_rows(form: Form) -> list[Row]:
    format, narrow = Format.of(form.type), Format.of(form.target)
    if narrow.fraction > format.fraction:
        return _singles(form)
    one, greatest = narrow.rounded(1), narrow.infinity - 1
    ties = [(narrow.value(bits) + narrow.value(bits + 1)) / 2 for bits in (0, 1, one, one + 1)]
    ties.append((narrow.value(greatest) + _TWO ** (narrow.bias + 1)) / 2)
    near = (format.rounded(tie) + step for tie in ties for step in (-1, 0, 1))
    return [*_singles(form), *zip(_both_signs(format, near))]


# fmt: off
FAMILIES = (
    Family("floats", "arithmetic", "fadd fsub fmul fdiv", "float.arithmetic float.nan", _arithmetic, _arithmetic_pairs),
    Family("floats", "root", "fsqrt", "float.arithmetic float.nan", _root, _singles),
    Family("floats", "sign", "fneg fabs", "float.sign", _sign, _singles),
    Family("floats", "copysign", "fcopysign", "float.sign", _sign, _pairs),
    Family("floats", "extreme", "fmin fmax", "float.extreme float.nan", _extreme, _pairs),
    Family("floats", "whole", "fceil ffloor ftrunc fnearest", "float.whole float.nan", _whole, _singles),
    Family("floats", "fcmp", "fcmp", "float.compare", _compare, _pairs),
    Family("conversions", "from-integer", "sitofp uitofp", "convert.from-integer", _from_integer, _integer_rows),
    Family("conversions", "to-integer", "fptosi fptoui", "convert.to-integer", _to_integer, _range_rows, "convert.saturate"),
    Family("conversions", "format", "fpext fptrunc", "convert.format float.nan", _reformat, _format_rows),
    Family("conversions", "bitcast", "bitcast", "convert.bitcast", lambda _, a: a, _singles),
)
# fmt: on
# ruff: noqa: E501
