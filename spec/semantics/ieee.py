"""IEEE 754 on bit patterns, in integer arithmetic.

The host's floats take no part, since any library in the process may have changed their rounding mode
or set flush-to-zero. An operation finds its exact result as `units * 2**exponent`, and rounds it once.
"""

from math import isqrt
from struct import Struct

from assay.spec.semantics.algebra import Rounding

FRACTION_BITS = {32: 23, 64: 52}
QUIET_NAN = {32: 0x7FC0_0000, 64: 0x7FF8_0000_0000_0000}  # the NaN that the interpreter chooses
INFINITY = {32: 0x7F80_0000, 64: 0x7FF0_0000_0000_0000}
_SIGN = {32: 1 << 31, 64: 1 << 63}
_LEAST_EXPONENT = {32: -149, 64: -1074}  # of the last place of a subnormal
_GUARD_BITS = 112  # an inexact quotient or root is worked out to more places than a float has
_DOUBLE, _WORD = Struct("<d"), Struct("<Q")


def is_nan(bits: int, width: int) -> bool:
    return bits & _SIGN[width] - 1 > INFINITY[width]


def is_quiet_nan(bits: int, width: int) -> bool:
    return bits & QUIET_NAN[width] == QUIET_NAN[width]


def is_finite(bits: int, width: int) -> bool:
    return bits & INFINITY[width] != INFINITY[width]


def exact(bits: int, width: int) -> tuple[int, int]:
    """A finite float as signed units and their exponent."""
    fraction, size = FRACTION_BITS[width], bits & _SIGN[width] - 1
    scale = (size >> fraction or 1) - 1
    units = size - (scale << fraction)
    return units if size == bits else -units, scale + _LEAST_EXPONENT[width]


def rounded(units: int, exponent: int, width: int) -> int:
    """The float nearest to `units * 2**exponent`, ties to even."""
    if not units:
        return 0
    fraction, least, size = FRACTION_BITS[width], _LEAST_EXPONENT[width], abs(units)
    last = max(exponent + size.bit_length() - 1 - fraction, least)
    dropped = last - exponent
    if dropped > 0:
        size = size + (1 << dropped - 1) - 1 + (size >> dropped & 1) >> dropped
    else:
        size <<= -dropped
    size = min((last - least << fraction) + size, INFINITY[width])  # the hidden bit carries into the exponent
    return size | _SIGN[width] if units < 0 else size


def nearest_float(value: int, width: int) -> int:
    return rounded(value, 0, width)


def nearest_ratio(numerator: int, denominator: int, width: int, exponent: int = 0) -> int:
    """Of `numerator / denominator * 2**exponent`, whose denominator is positive."""
    places = max(_GUARD_BITS + denominator.bit_length() - numerator.bit_length(), 0)
    units, rest = divmod(numerator << places, denominator)
    return rounded(units | (rest != 0), exponent - places, width)  # the odd bit stands for the rest


def add(x: int, y: int, width: int) -> int:
    if not (is_finite(x, width) and is_finite(y, width)):
        invalid = is_nan(x, width) or is_nan(y, width) or x ^ y == _SIGN[width]
        return QUIET_NAN[width] if invalid else y if is_finite(x, width) else x
    (left, up), (right, down) = exact(x, width), exact(y, width)
    total = (left << up - down) + right if up > down else left + (right << down - up)
    return rounded(total, min(up, down), width) if total else x & y & _SIGN[width]


def subtract(x: int, y: int, width: int) -> int:
    return add(x, y ^ _SIGN[width], width)


def multiply(x: int, y: int, width: int) -> int:
    sign = (x ^ y) & _SIGN[width]
    (left, up), (right, down) = exact(x, width), exact(y, width)
    if is_finite(x, width) and is_finite(y, width):
        return sign | rounded(left * right, up + down, width)
    invalid = is_nan(x, width) or is_nan(y, width) or not left or not right
    return QUIET_NAN[width] if invalid else sign | INFINITY[width]


def divide(x: int, y: int, width: int) -> int:
    sign = (x ^ y) & _SIGN[width]
    (left, up), (right, down) = exact(x, width), exact(y, width)
    if is_finite(x, width) and is_finite(y, width) and right:
        return sign | nearest_ratio(abs(left), abs(right), width, up - down)
    if is_nan(x, width) or is_nan(y, width) or (x ^ y) == sign:  # two zeros, or two infinities
        return QUIET_NAN[width]
    return sign | INFINITY[width] if is_finite(y, width) else sign


def square_root(x: int, width: int) -> int:
    if x in (INFINITY[width], _SIGN[width]):
        return x
    if x > INFINITY[width]:  # a NaN, or below zero
        return QUIET_NAN[width]
    units, exponent = exact(x, width)
    places = 2 * _GUARD_BITS + exponent % 2
    root = isqrt(units << places)
    return rounded(root | (root * root != units << places), (exponent - places) // 2, width)


def whole_part(x: int, width: int, rounding: Rounding = Rounding.TOWARD_ZERO) -> int:
    """The integer that a finite float rounds to."""
    units, exponent = exact(x, width)
    if exponent >= 0:
        return units << exponent
    if rounding is Rounding.NEAREST_EVEN:
        return units + (1 << -exponent - 1) - 1 + (units >> -exponent & 1) >> -exponent
    up = rounding is Rounding.UP or (rounding is Rounding.TOWARD_ZERO and units < 0)
    return -(-units >> -exponent) if up else units >> -exponent


def round_to_whole(x: int, width: int, rounding: Rounding) -> int:
    if not is_finite(x, width):
        return QUIET_NAN[width] if is_nan(x, width) else x
    return x & _SIGN[width] | nearest_float(whole_part(x, width, rounding), width)


def convert(x: int, source: int, width: int) -> int:
    """From one format to another."""
    if is_nan(x, source):
        return QUIET_NAN[width]
    size = rounded(*exact(x, source), width) if is_finite(x, source) else INFINITY[width]
    return size | _SIGN[width] if x & _SIGN[source] else size


def _rank(x: int, width: int) -> int:
    return _SIGN[width] - x if x & _SIGN[width] else x


def less(x: int, y: int, width: int) -> bool:
    return -INFINITY[width] <= _rank(x, width) < _rank(y, width) <= INFINITY[width]


def equal(x: int, y: int, width: int) -> bool:
    return -INFINITY[width] <= _rank(x, width) == _rank(y, width) <= INFINITY[width]


def decode(bits: int, width: int) -> float:
    """As a Python float. A NaN keeps its sign and payload."""
    if width == 32:
        nan = bits >> 31 << 63 | QUIET_NAN[64] | (bits & (1 << 23) - 1) << 29
        bits = nan if is_nan(bits, 32) else convert(bits, 32, 64)
    value: float = _DOUBLE.unpack(_WORD.pack(bits))[0]
    return value


def hexadecimal(value: float) -> str:
    """As `float.hex`, which takes a subnormal for zero if the host's mode does."""
    bits = encode(value, 64)
    if not 0 < bits & ~_SIGN[64] < 1 << FRACTION_BITS[64]:
        return value.hex()
    return f"{'-' * (bits >> 63)}0x0.{bits & ~_SIGN[64]:013x}p-1022"


def encode(value: float, width: int) -> int:
    """The float nearest to a Python float. A NaN keeps its sign, and as much of its payload as fits."""
    bits: int = _WORD.unpack(_DOUBLE.pack(value))[0]
    if width == 64:
        return bits
    nan = bits >> 63 << 31 | QUIET_NAN[32] | bits >> 29 & (1 << 23) - 1
    return nan if is_nan(bits, 64) else convert(bits, 64, 32)
