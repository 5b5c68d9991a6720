"""Values, outcomes and bytes as assertions and the command line spell them.

A parser here raises `Fault`, which is a `ValueError`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from assay.spec.diagnostics import Fault, closest, shown
from assay.spec.ir.types import CODE, I1, I64, READ, TAG, VECTORS, WRITE, Type, spell_symbol
from assay.spec.run.data import AnyNaN, Buffer, Datum, Lanes, Marker, lanes_of, vector_of
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.semantics import ieee
from assay.spec.text.numbers import format_number, parse_integer, parse_number
from assay.spec.text.tokens import END, Tokens, scan

PERMISSIONS = {"none": 0, "r": READ, "w": WRITE, "rw": READ | WRITE}
_SPELLED_PERMISSIONS = {bits: text for text, bits in PERMISSIONS.items()}

FunctionIndex = Callable[[str], int]


def _lane_texts(text: str, type: Type) -> list[str]:
    """`<1, 2, 3, 4>`, or `<1>` for every lane."""
    lanes = [each.strip() for each in text[1:-1].split(",")]
    if text[:1] + text[-1:] != "<>" or len(lanes) not in (1, type.lanes):
        message = f"{shown(text)} is not a literal of type {type}: {type.lanes} lanes, or one, in `<>`"
        raise Fault("bad-literal", message, "<" if text[:1] == "<" else text)
    return lanes * (type.lanes // len(lanes))


def _format_lanes(lanes: Sequence[str]) -> str:
    return f"<{', '.join(lanes if len(set(lanes)) > 1 else lanes[:1])}>"


def parse_bits(text: str, type: Type) -> int:
    """A constant: a number, a vector, `null`, or the address of a thin pointer into a space or to code."""
    if type.is_vector:
        return type.join(parse_number(each, type.lane) for each in _lane_texts(text, type))
    if text == "null" and (type.is_host or type is CODE):
        return 0
    if type.is_host:
        message = f"{shown(text)} is not a literal of type {type}; the only one is `null`"
        raise Fault("bad-literal", message, text)
    bits = parse_number(text, type)
    if bits and type.is_fat:
        raise Fault("bad-literal", f"the only literal of type {type} is 0", text)
    return bits


def format_bits(bits: int, type: Type) -> str:
    if type.is_vector:
        return _format_lanes([format_number(each, type.lane) for each in type.split(bits)])
    return "null" if not bits and (type.is_host or type is CODE) else format_number(bits, type)


def _hexadecimal(digits: str) -> bytes:
    try:
        return bytes.fromhex(digits)
    except ValueError:
        message = f"{shown(digits)} is not pairs of hexadecimal digits, such as 01ff"
        raise Fault("bad-literal", message, digits) from None


def _fat_pointer(text: str, type: Type) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(":")]
    tag = 0 if type.cap and parts[-1] == "untagged" else TAG
    parts = parts if tag else parts[:-1]
    if (
        len(parts) != 1 + type.bounds + type.cap
        or (type.bounds and parts[1].count("..") != 1)
        or (type.cap and parts[-1] not in PERMISSIONS)
    ):
        shape = "ADDRESS" + ":START..END" * type.bounds + ":r|w|rw|none[:untagged]" * type.cap
        raise Fault("bad-literal", f"{shown(text)} is not a {type}, which is written {shape}", text)
    numbers = [parts[0], *(parts[1].split("..") if type.bounds else ())]
    words = tuple(parse_integer(number.strip(), I64) for number in numbers)
    return (*words, PERMISSIONS[parts[-1]] | tag) if type.cap else words


def parse_datum(text: str, type: Type) -> Datum:
    """`nan` gives an `AnyNaN`. Whether `ptr` or `bytes` may stand here is the caller's to check."""
    text = text.strip()
    if text == "poison":
        return Marker.POISON
    if type.is_host:
        if text.startswith("bytes"):
            return Buffer(bytearray(_hexadecimal(text.removeprefix("bytes").strip())))
        if text in ("null", "ptr"):
            return 0 if text == "null" else Marker.POINTER
        message = f"{shown(text)} is not a host pointer; write `null`, `bytes 01ff`, or `ptr` for a result"
        raise Fault("bad-literal", message, text, closest(text, ("null", "ptr", "poison")))
    if type.is_fat:
        return _fat_pointer(text, type)
    if type.is_vector:
        vector: Datum = vector_of([parse_datum(each, type.lane) for each in _lane_texts(text, type)], type)
        return vector
    bits = parse_bits(text, type)
    return AnyNaN(bits) if text == "nan" else bits


def concrete(data: Sequence[Datum]) -> tuple[Datum, ...]:
    """Going into a run, `nan` is one particular NaN."""
    return tuple(map(_concrete, data))


def _concrete(datum: Datum) -> Datum:
    if isinstance(datum, Lanes):
        lanes = concrete(datum.lanes)
        vector: Datum = vector_of(lanes, next(each for each in VECTORS if each.lanes == len(lanes)))
        return vector
    return int(datum) if isinstance(datum, AnyNaN) else datum


def format_datum(datum: Datum, type: Type, *, exact: bool = False) -> str:
    """With `exact`, the NaN that `nan` stands for shows its payload, as an expectation of those bits must."""
    if isinstance(datum, Marker):
        return datum.value
    if type.is_vector:
        return _format_lanes([format_datum(each, type.lane, exact=exact) for each in lanes_of(datum, type)])
    if isinstance(datum, Buffer):
        return format_payload(bytes(datum.data), None)
    if isinstance(datum, tuple):
        address, *rest = (format_number(word, I64) for word in datum)
        text = f"{address}:{rest[0]}..{rest[1]}" if type.bounds else address
        if type.cap:
            text += f":{_SPELLED_PERMISSIONS[datum[-1] & (READ | WRITE)]}"
            text += "" if datum[-1] & TAG else ":untagged"
        return text
    if not isinstance(datum, int) or (type.is_host and datum):
        return Marker.POINTER.value
    if type.is_float and isinstance(datum, AnyNaN):
        return "nan"
    if exact and type.is_float and datum == ieee.QUIET_NAN[type.bits]:
        return f"nan:{datum ^ ieee.INFINITY[type.bits]:#x}"
    return format_bits(datum, type)


def format_outcome(outcome: Outcome, result_types: Sequence[Type], *, exact: bool = False) -> str:
    if outcome.ending is Ending.TRAP:
        return f"trap {outcome.trap}"
    if outcome.ending is not Ending.VALUES:
        return outcome.ending.value
    pairs = zip(outcome.values, result_types, strict=False)
    return ", ".join(format_datum(datum, type, exact=exact) for datum, type in pairs) or "void"


def format_place(target: str | int, offset: int) -> str:
    return (spell_symbol(target) if isinstance(target, str) else f"%{target}") + f" at {offset}"


def spells_payloads(type: Type) -> bool:
    """Whether a type's values are plain bytes, of one word at most."""
    return 0 < type.size <= 8 and type is not I1 and not type.is_host


def read_payload(tokens: Tokens) -> tuple[Type | None, list[str]]:
    """The type, None for `bytes`, and the items, which may still name functions."""
    if tokens.take("bytes"):
        groups = []
        while tokens.peek() not in (END, "!"):
            groups.append(tokens.literal("hexadecimal digits"))
            tokens.take(",")
        return None, groups
    type = tokens.type()
    if not spells_payloads(type):
        raise Fault("illegal-type", f"bytes cannot be given as {type}", type.name)

    def item() -> str:
        names_function = type is CODE and tokens.peek()[:1] == "@"
        return "@" + tokens.name("@") if names_function else tokens.literal(f"a literal of type {type}")

    return type, tokens.separated(item)


def encode_payload(type: Type | None, items: Sequence[str], index_of: FunctionIndex | None = None) -> bytes:
    if type is None:
        return b"".join(map(_hexadecimal, items))
    words = (index_of(item[1:]) if index_of and item[0] == "@" else parse_bits(item, type) for item in items)
    return b"".join(word.to_bytes(type.size, "little") for word in words)


def parse_payload(text: str) -> tuple[bytes, Type | None]:
    """`bytes 01ff`, or `TYPE VALUE, ...`."""
    tokens = Tokens(scan(text))
    type, items = read_payload(tokens)
    tokens.finish()
    return encode_payload(type, items), type


def format_payload(payload: bytes, type: Type | None, functions: Sequence[str] = ()) -> str:
    """`functions` spells those that a `ptr<code>` may name, from index 1."""
    if type is None or not payload or len(payload) % type.size:
        return f"bytes {payload.hex()}".rstrip()
    names = functions if type is CODE else ()
    words = (
        int.from_bytes(payload[at : at + type.size], "little") for at in range(0, len(payload), type.size)
    )
    items = (names[word - 1] if 1 <= word <= len(names) else format_bits(word, type) for word in words)
    return f"{type} {', '.join(items)}"
