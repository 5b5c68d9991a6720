"""The binary format's values: bytes, LEB128 integers, names, vectors and value types."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from assay.bridges.wasm.refusal import NAME_BYTES, Feature, Refusal, check_limit, malformed, unsupported
from assay.spec.ir.types import F32, F64, I32, I64, Type

T = TypeVar("T")

VALUE_TYPES = {0x7F: I32, 0x7E: I64, 0x7D: F32, 0x7C: F64}
FUNCREF = 0x70
_OTHER_TYPES = {
    0x7B: Feature.SIMD,
    **dict.fromkeys((0x63, 0x64, 0x6F, FUNCREF), Feature.REFERENCES),
    **dict.fromkeys((0x6A, 0x6B, 0x6C, 0x6D, 0x6E, 0x71, 0x72, 0x73), Feature.GC),
    **dict.fromkeys((0x69, 0x74), Feature.EXCEPTIONS),
}


class Reader:
    """Reads `data[at:end]`. Offsets always count from the start of the file."""

    __slots__ = ("at", "data", "end")

    def __init__(self, data: bytes, at: int, end: int) -> None:
        self.data = data
        self.at = at
        self.end = end

    def _ended(self) -> Refusal:
        where = "the file" if self.end == len(self.data) else "a section or function"
        return malformed(self.end, f"unexpected end of {where}")

    def peek(self) -> int:
        if self.at >= self.end:
            raise self._ended()
        return self.data[self.at]

    def byte(self) -> int:
        at = self.at
        if at >= self.end:
            raise self._ended()
        self.at = at + 1
        return self.data[at]

    def take(self, count: int) -> bytes:
        if count > self.end - self.at:
            raise self._ended()
        self.at += count
        return self.data[self.at - count : self.at]

    def _leb(self, bits: int, signed: bool) -> int:
        start, value = self.at, 0
        for shift in range(0, bits, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                if signed and byte & 0x40:
                    value -= 1 << shift + 7
                if value >> bits - signed not in (0, -1):
                    raise malformed(start, f"integer too large for {bits} bits")
                return value
        raise malformed(start, "integer representation too long")

    def unsigned(self, bits: int = 32) -> int:
        at = self.at
        if at < self.end and (byte := self.data[at]) < 0x80:
            self.at = at + 1
            return byte
        return self._leb(bits, False)

    def signed(self, bits: int) -> int:
        return self._leb(bits, True)

    def length(self) -> int:
        """A number of bytes, or of items that each take at least one."""
        start, length = self.at, self.unsigned()
        if length > self.end - self.at:
            raise malformed(start, f"length out of bounds: {length}, with {self.end - self.at} bytes left")
        return length

    def part(self) -> Reader:
        """A reader for the sized part that comes next, which this one skips."""
        length = self.length()
        self.at += length
        return Reader(self.data, self.at - length, self.at)

    def vector(self, item: Callable[[Reader], T], limit: int, what: str) -> list[T]:
        return [item(self) for _ in range(check_limit(self.at, self.length(), limit, what))]

    def name(self) -> str:
        length = self.length()
        try:
            return self.take(length).decode()
        except UnicodeDecodeError as error:
            raise malformed(self.at - length + error.start, "malformed UTF-8 encoding") from None

    def short_name(self) -> str:
        start, name = self.at, self.name()
        check_limit(start, len(name.encode()), NAME_BYTES, "bytes in a name")
        return name

    def bad_type(self, code: int, what: str) -> Refusal:
        """For the byte just read."""
        if code in _OTHER_TYPES:
            return unsupported(self.at - 1, _OTHER_TYPES[code])
        return malformed(self.at - 1, f"malformed {what} type {code:#04x}")

    def value_type(self) -> Type:
        code = self.byte()
        if code not in VALUE_TYPES:
            raise self.bad_type(code, "value")
        return VALUE_TYPES[code]

    def function_reference_type(self) -> None:
        if (code := self.byte()) != FUNCREF:
            raise self.bad_type(code, "reference")
