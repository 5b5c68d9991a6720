"""The binary format's values: bytes, LEB128 integers, names, vectors and value types."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from assay.bridges.wasm.binary.types import EXTERN, FUNC, V128, FunctionType, Reference, ValueType
from assay.bridges.wasm.refusal import (
    NAME_BYTES,
    Feature,
    Refusal,
    check_limit,
    invalid,
    malformed,
    unsupported,
)
from assay.spec.ir.types import F32, F64, I32, I64

T = TypeVar("T")

VALUE_TYPES = {0x7F: I32, 0x7E: I64, 0x7D: F32, 0x7C: F64, 0x7B: V128}
_HEAP_TYPES = {0x70: FUNC, 0x6F: EXTERN}
_NULLABLE, _NOT_NULLABLE = 0x63, 0x64
_OTHER_TYPES = {
    **dict.fromkeys((0x6A, 0x6B, 0x6C, 0x6D, 0x6E, 0x71, 0x72, 0x73), Feature.GC),
    **dict.fromkeys((0x69, 0x74), Feature.EXCEPTIONS),
    0x65: Feature.THREADS,
}


class Reader:
    """Reads `data[at:end]`. Offsets always count from the start of the file.

    `types` are the module's so far. While `defining`, the one being read is to follow them.
    """

    __slots__ = ("at", "data", "defining", "end", "types")

    def __init__(self, data: bytes, at: int, end: int, types: list[FunctionType]) -> None:
        self.types = types
        self.defining = False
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
        return Reader(self.data, self.at - length, self.at, self.types)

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

    def has_type_code(self) -> bool:
        """Whether a type comes next, where the index of a type could come instead."""
        return 0x40 <= self.peek() < 0x80

    def heap_type(self) -> str:
        if self.has_type_code():
            if (code := self.byte()) not in _HEAP_TYPES:
                raise self.bad_type(code, "heap")
            return _HEAP_TYPES[code]
        start, index = self.at, self.signed(33)
        if index < 0:
            raise malformed(start, "malformed heap type")
        if self.defining and index == len(self.types):  # a type that refers to itself
            raise unsupported(start, Feature.GC)
        if index >= len(self.types):
            raise invalid(start, f"unknown type {index}")
        return self.types[index].name

    def reference_type(self, what: str = "reference") -> Reference:
        code = self.byte()
        if code in (_NULLABLE, _NOT_NULLABLE):
            return Reference(self.heap_type(), code == _NULLABLE)
        if code not in _HEAP_TYPES:
            raise self.bad_type(code, what)
        return Reference(_HEAP_TYPES[code], True)

    def value_type(self) -> ValueType:
        return VALUE_TYPES[self.byte()] if self.peek() in VALUE_TYPES else self.reference_type("value")
