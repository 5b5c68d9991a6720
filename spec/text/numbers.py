"""Integer and float literals, as bit patterns. A float is rounded once, in exact arithmetic."""

import re

from assay.spec import limits
from assay.spec.diagnostics import Fault, closest, shown
from assay.spec.ir.types import Type
from assay.spec.semantics import ieee

_INTEGER = re.compile(r"[-+]?(?:([0-9]+)|0[xX][0-9a-fA-F]+)")
_DECIMAL = re.compile(r"(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:[eE]([-+]?[0-9]+))?")
_HEXADECIMAL = re.compile(r"0[xX](?=\.?[0-9a-fA-F])([0-9a-fA-F]*)(?:\.([0-9a-fA-F]*))?(?:[pP]([-+]?[0-9]+))?")
_PAYLOAD = re.compile(r"nan:(0x[0-9a-fA-F]+)")
_FARTHEST = 8 * limits.LITERAL_CHARS  # past this exponent, every literal is zero or too large


def _check_length(text: str) -> None:
    if len(text) > limits.LITERAL_CHARS:
        message = f"a literal may have {limits.LITERAL_CHARS} characters, and this has {len(text)}"
        raise Fault("literal-too-long", message, text)


def parse_whole(text: str, what: str) -> int:
    """An integer of any size and sign."""
    _check_length(text)
    match = _INTEGER.fullmatch(text)
    if match is None:
        raise Fault("bad-literal", f"{shown(text)} is not {what}", text)
    return int(text, 10 if match[1] else 16)


def parse_integer(text: str, type: Type) -> int:
    value = parse_whole(text, f"a literal of type {type}")
    least = -1 << (type.bits - 1)
    if not least <= value <= type.mask:
        message = f"{shown(text)} does not fit {type}, which takes {least} to {type.mask}"
        raise Fault("literal-range", message, text)
    return value & type.mask


def _finite(text: str, width: int) -> int | None:
    for pattern, radix, base, places in ((_DECIMAL, 10, 10, 1), (_HEXADECIMAL, 16, 2, 4)):
        if match := pattern.fullmatch(text):
            whole, fraction, written = match.groups("")
            exponent = max(-_FARTHEST, min(int(written or 0), _FARTHEST)) - places * len(fraction)
            digits = int(whole + fraction, radix)
            return ieee.nearest_ratio(digits * base ** max(exponent, 0), base ** max(-exponent, 0), width)
    return None


def parse_float(text: str, type: Type) -> int:
    _check_length(text)
    width = type.bits
    sign = (text[:1] == "-") << (width - 1)
    body = text[1:] if text[:1] in ("-", "+") else text
    infinity = ieee.INFINITY[width]
    if body in ("inf", "nan"):
        return sign | (infinity if body == "inf" else ieee.QUIET_NAN[width])
    if match := _PAYLOAD.fullmatch(body):
        payload, most = int(match[1], 16), (1 << ieee.FRACTION_BITS[width]) - 1
        if not 1 <= payload <= most:
            raise Fault("literal-range", f"the payload of an {type} NaN is from 0x1 to {most:#x}", text)
        return sign | infinity | payload
    bits = _finite(body, width)
    if bits is None:
        suggestion = closest(body[:4], ("inf", "nan")) or {"inf": "inf", "nan": "nan"}.get(body[:3].lower())
        raise Fault("bad-literal", f"{shown(text)} is not a literal of type {type}", text, suggestion)
    if bits >= infinity:
        raise Fault("literal-range", f"{shown(text)} is too large for {type}; infinity is `inf`", text)
    return sign | bits


def format_float(bits: int, type: Type) -> str:
    """A short decimal that reads back as the same bits."""
    width = type.bits
    magnitude = bits & type.mask >> 1
    sign = "-" * (magnitude != bits)
    if magnitude > ieee.INFINITY[width]:
        payload = "" if magnitude == ieee.QUIET_NAN[width] else f":{magnitude ^ ieee.INFINITY[width]:#x}"
        return f"{sign}nan{payload}"
    subnormal = 0 < magnitude < 1 << ieee.FRACTION_BITS[width]
    if magnitude in (0, ieee.INFINITY[width]) or (width == 64 and not subnormal):
        return sign + repr(ieee.decode(magnitude, width))
    # Python's own conversions of the rest depend on the host's float mode.
    from decimal import ROUND_HALF_EVEN, Context

    units, exponent = ieee.exact(magnitude, width)
    ratio = units << max(exponent, 0), 1 << max(-exponent, 0)
    contexts = (Context(digits, ROUND_HALF_EVEN) for digits in range(1 if subnormal else 6, 18))
    spellings = (f"{each.divide(*ratio).normalize(each):e}" for each in contexts)
    text = next(text for text in spellings if _finite(text, width) == magnitude)
    return sign + (text if width == 64 else repr(ieee.decode(_finite(text, 64) or 0, 64)))


def parse_number(text: str, type: Type) -> int:
    return parse_float(text, type) if type.is_float else parse_integer(text, type)


def format_number(bits: int, type: Type) -> str:
    if type.is_float:
        return format_float(bits, type)
    return str(bits if type.bits == 1 else type.signed(bits))
