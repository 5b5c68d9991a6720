"""IEEE 754 on Python floats, for the cases where Python raises or rounds differently.

An f32 is computed as a double and then rounded. For + - * / and square root that equals rounding
once, because a double has more than twice the precision.
"""

import math
from collections.abc import Callable
from struct import Struct

_FLOAT = {32: Struct("<f"), 64: Struct("<d")}
_BITS = {32: Struct("<I"), 64: Struct("<Q")}
QUIET_NAN = {32: 0x7FC0_0000, 64: 0x7FF8_0000_0000_0000}  # the NaN that the interpreter chooses
INFINITY = {32: 0x7F80_0000, 64: 0x7FF0_0000_0000_0000}


def is_nan(bits: int, width: int) -> bool:
    return bits & ((1 << (width - 1)) - 1) > INFINITY[width]


def is_quiet_nan(bits: int, width: int) -> bool:
    return bits & QUIET_NAN[width] == QUIET_NAN[width]


def decode(bits: int, width: int) -> float:
    value: float = _FLOAT[width].unpack(_BITS[width].pack(bits))[0]
    return value


def encode(value: float, width: int) -> int:
    if value != value:
        return QUIET_NAN[width]
    try:
        bits: int = _BITS[width].unpack(_FLOAT[width].pack(value))[0]
    except OverflowError:
        return INFINITY[width] | (value < 0) << (width - 1)
    return bits


def nearest_float(value: int, width: int) -> int:
    """The float nearest to an integer."""
    magnitude = abs(value)
    excess = magnitude.bit_length() - 53
    if width == 32 and excess > 0:
        # Round to odd on the way through a double, so that the second rounding sees what was lost.
        sticky = magnitude % (1 << excess) != 0
        magnitude = (magnitude >> excess | sticky) << excess
    return encode(float(magnitude if value >= 0 else -magnitude), width)


def divide(x: float, y: float) -> float:
    if y != 0:
        return x / y
    return x * math.copysign(math.inf, y)


def root(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


def whole(x: float, rounding: Callable[[float], int]) -> float:
    return math.copysign(rounding(x), x) if math.isfinite(x) else x


def to_integer(x: float) -> int:
    return int(x) if math.isfinite(x) else 0
