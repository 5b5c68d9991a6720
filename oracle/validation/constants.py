"""Constants of LLVM IR: their bits, their spelling, and those at the corners of a type."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from functools import lru_cache

from assay.bridges.llvm.read.lines import shape_of

Lane = int | str  # bits, or `undef` or `poison`
_FORMATS = {16: struct.Struct("<e"), 32: struct.Struct("<f"), 64: struct.Struct("<d")}
FRACTION_BITS = {16: 10, 32: 23, 64: 52}
_WORDS: dict[str, Lane] = {
    "true": 1,
    "false": 0,
    "null": 0,
    "zeroinitializer": 0,
    "undef": "undef",
    "poison": "poison",
}
_PRINTS_SPLATS = 20
_REALS = (0.0, 1.0, math.inf, 2.0, 0.5, 3.0, 1.5, 127.0, 128.0, 255.0, 256.0, 0.1)


def signed(x: int, bits: int) -> int:
    return x - (x >> bits - 1 << bits)


def real_of(x: int, bits: int) -> float:
    found: float = _FORMATS[bits].unpack(x.to_bytes(bits // 8, "little"))[0]
    return found


def bits_of_real(real: float, bits: int) -> int:
    try:
        data = _FORMATS[bits].pack(real)
    except OverflowError:
        data = _FORMATS[bits].pack(math.copysign(math.inf, real))
    return int.from_bytes(data, "little")


def infinity(bits: int) -> int:
    return (1 << bits - 1) - (1 << FRACTION_BITS[bits])


@lru_cache(256)
def corners(element: str) -> tuple[int, ...]:
    _, _, bits, is_float = shape_of(element)
    sign = 1 << bits - 1
    if not is_float:
        numbers = (
            0,
            0,
            1,
            1,
            2,
            3,
            -1,
            -1,
            -2,
            sign,
            sign,
            sign - 1,
            sign - 1,
            sign + 1,
            bits - 1,
            bits,
            sign >> 1,
        )
        return tuple(each % (2 * sign) for each in numbers)
    normal, top = 1 << FRACTION_BITS[bits], infinity(bits)
    sizes = (*(bits_of_real(each, bits) for each in _REALS), 0, 0, top, top | normal >> 1, top - 1, normal, 1)
    return (*sizes, *(each | sign for each in sizes))


def _lane(element: str, text: str) -> Lane:
    _, _, bits, is_float = shape_of(element)
    if text in _WORDS:
        return _WORDS[text]
    if not is_float:
        return int(text) % (1 << bits)
    if not text.startswith("0x"):
        return bits_of_real(float(text), bits)
    if text[2] == "H":
        return int(text[3:], 16)
    wide = int(text, 16)
    if math.isnan(real := real_of(wide, 64)):
        return wide >> 63 << bits - 1 | infinity(bits) | wide % (1 << 52) >> 52 - FRACTION_BITS[bits]
    return bits_of_real(real, bits)


@lru_cache(1 << 14)
def lanes_of(type: str, text: str) -> tuple[Lane, ...]:
    """Of a number or a vector. Raises `ValueError` for anything else."""
    lanes, element, _, _ = shape_of(type)
    if element == "bfloat" or element[0] in "{[%":
        raise ValueError(type)
    if text[0] == "<":
        return tuple(_lane(element, each.rpartition(" ")[2]) for each in text[1:-1].split(", "))
    return (_lane(element, re.sub(r"splat \(\S+ (.*)\)", r"\1", text)),) * (lanes or 1)


def _spelt(element: str, lane: Lane) -> str:
    _, _, bits, is_float = shape_of(element)
    if isinstance(lane, str):
        return lane
    if not is_float:
        return str(signed(lane, bits)) if bits > 1 else ("false", "true")[lane]
    if bits == 16:
        return f"0xH{lane:04X}"
    real = real_of(lane, bits)
    if math.isfinite(real) and float(f"{real:e}") == real:
        return f"{real:e}"
    fraction = FRACTION_BITS[bits]
    nan = lane >> bits - 1 << 63 | infinity(64) | lane % (1 << fraction) << 52 - fraction
    return f"0x{nan if math.isnan(real) else bits_of_real(real, 64):X}"


def spelt(type: str, lanes: Sequence[Lane], release: int) -> str:
    """As that release prints it."""
    count, element, _, _ = shape_of(type)
    if not count:
        return _spelt(element, lanes[0])
    if len(set(lanes)) == 1:
        if isinstance(lanes[0], str) or not lanes[0]:
            return str(lanes[0] or "zeroinitializer")
        if release >= _PRINTS_SPLATS:
            return f"splat ({element} {_spelt(element, lanes[0])})"
    return f"<{', '.join(f'{element} {_spelt(element, each)}' for each in lanes)}>"
