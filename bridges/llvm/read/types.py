"""LLVM's types, and their sizes and alignments under a data layout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

_MOST_LANES = 1024


class Unmodelled(Exception):
    """A construct that has no sound model. The text names it."""


@dataclass(frozen=True)
class Int:
    bits: int


@dataclass(frozen=True)
class Float:
    name: str
    bits: int
    fraction: int

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction)

    @property
    def quiet(self) -> int:
        return 1 << self.fraction - 1


@dataclass(frozen=True)
class Ptr:
    """A pointer in the default address space."""


@dataclass(frozen=True)
class Vector:
    count: int
    element: Type


@dataclass(frozen=True)
class Array:
    count: int
    element: Type


@dataclass(frozen=True)
class Struct:
    fields: tuple[Type, ...]
    packed: bool = False


@dataclass(frozen=True)
class Other:
    """A type that has no model, by its spelling."""

    name: str


Scalar: TypeAlias = Int | Float | Ptr
Type: TypeAlias = Scalar | Vector | Array | Struct | Other

PTR, VOID, METADATA = Ptr(), Struct(()), Other("metadata")
FLOATS = {
    each.name: each
    for each in (
        Float("half", 16, 10),
        Float("bfloat", 16, 7),
        Float("float", 32, 23),
        Float("double", 64, 52),
    )
}
_OTHER_FLOAT_BITS = {"x86_fp80": 80, "fp128": 128, "ppc_fp128": 128}


def lane_types(type: Type) -> list[Scalar]:
    """A value is the list of its scalars, its *lanes*, each with its own poison."""
    match type:
        case Other(name):
            raise Unmodelled(f"the type `{name}`")
        case Vector(count, element) | Array(count, element):
            inner = lane_types(element)
            if count * len(inner) > _MOST_LANES:
                raise Unmodelled(f"a value of more than {_MOST_LANES} elements")
            return inner * count
        case Struct(fields):
            return [lane for field in fields for lane in lane_types(field)]
    return [type]


def element_of(type: Type) -> Scalar:
    """That of a vector, or a scalar itself."""
    return lane_types(type.element if isinstance(type, Vector) else type)[0]


def member(type: Type, index: int) -> Type:
    assert isinstance(type, Struct | Array | Vector)
    return type.fields[index] if isinstance(type, Struct) else type.element


def power_of_two_above(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


class DataLayout:
    """Sizes and alignments are in bytes."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.big_endian = False
        self.pointer_bits = self.index_bits = 64
        self._pointer_alignment, self._aggregate_alignment = 8, 1
        self._alignments = {"i": {1: 1, 8: 1, 16: 2, 32: 4, 64: 4}, "f": {}, "v": dict[int, int]()}
        self._preferred = {"i64": 8, "a": 8}
        self._structs: dict[Struct, list[int]] = {}
        for head, *numbers in (part.split(":") for part in text.split("-") if part):
            if head[0] in "aifv" and numbers:
                self._preferred["a" if head == "a0" else head] = max(int(numbers[-1]) // 8, 1)
            if head in ("e", "E"):
                self.big_endian = head == "E"
            elif head in ("p", "p0"):
                self.pointer_bits, self._pointer_alignment = int(numbers[0]), int(numbers[1]) // 8
                self.index_bits = int(numbers[3] if len(numbers) > 3 else numbers[0])
            elif head in ("a", "a0"):
                self._aggregate_alignment = max(int(numbers[0]) // 8, 1)
            elif head[0] in self._alignments and head[1:].isdigit():
                self._alignments[head[0]][int(head[1:])] = int(numbers[0]) // 8

    def bits(self, type: Type) -> int:
        """Of a scalar or a vector."""
        match type:
            case Int(bits) | Float(bits=bits):
                return bits
            case Vector(count, element):
                return count * self.bits(element)
            case Other(name) if name not in _OTHER_FLOAT_BITS:
                raise Unmodelled(f"the type `{name}`")
        return _OTHER_FLOAT_BITS[type.name] if isinstance(type, Other) else self.pointer_bits

    def alignment(self, type: Type) -> int:
        match type:
            case Int(bits):
                known = self._alignments["i"]
                return known[min((each for each in known if each >= bits), default=max(known))]
            case Ptr():
                return self._pointer_alignment
            case Array(_, element):
                return self.alignment(element)
            case Struct(fields, packed):
                return 1 if packed else max((self._aggregate_alignment, *map(self.alignment, fields)))
        known = self._alignments["v" if isinstance(type, Vector) else "f"]
        return known.get(self.bits(type)) or power_of_two_above(self.store_size(type))

    def _preferred_alignment(self, type: Type) -> int:
        match type:
            case Array(_, element):
                return self._preferred_alignment(element)
            case Int(bits):
                known = self._alignments["i"]
                key = f"i{min((each for each in known if each >= bits), default=max(known))}"
            case Struct():
                key = "a"
            case _:
                key = f"{'p' if type == PTR else 'v' if isinstance(type, Vector) else 'f'}{self.bits(type)}"
        return max(self.alignment(type), self._preferred.get(key, 1))

    def global_alignment(self, type: Type) -> int:
        """What LLVM gives a definition that states none. Its passes count on that."""
        return max(self._preferred_alignment(type), 16 if self.size(type) > 16 else 1)

    def _offsets(self, type: Struct) -> list[int]:
        """Of each field, and last of the end."""
        if type not in self._structs:
            offsets, end = [], 0
            for field in type.fields:
                offsets.append(end if type.packed else end + -end % self.alignment(field))
                end = offsets[-1] + self.size(field)
            alignment = 1 if type.packed else max(map(self.alignment, type.fields), default=1)
            self._structs[type] = [*offsets, end + -end % alignment]
        return self._structs[type]

    def store_size(self, type: Type) -> int:
        if isinstance(type, Struct):
            return self._offsets(type)[-1]
        return type.count * self.size(type.element) if isinstance(type, Array) else (self.bits(type) + 7) // 8

    def size(self, type: Type) -> int:
        """With the padding that it has in an array."""
        size = self.store_size(type)
        return size + -size % self.alignment(type)

    def stride(self, type: Array | Vector) -> int:
        if isinstance(type, Array):
            return self.size(type.element)
        if self.bits(type.element) % 8:
            raise Unmodelled("the address of a vector's element that is no whole number of bytes")
        return self.store_size(type.element)

    def offset(self, type: Struct | Array | Vector, index: int) -> int:
        return self._offsets(type)[index] if isinstance(type, Struct) else index * self.stride(type)
