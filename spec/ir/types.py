"""Types. Each exists once, so compare them with `is`."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    INT = "int"
    FLOAT = "float"
    VECTOR = "vector"  # 128 bits of lanes, each a number
    HOST = "host"  # a pointer to an object: a slot, a global or a caller's buffer
    SPACE = "space"  # a pointer into a declared space
    CODE = "code"  # a function index
    FLOW = "flow"  # a comparison that only steers control; lowered stage only
    OTHER = "other"  # not a run-time value: void, several results, a label, a space's name


class Type:
    """`bits` and `mask` describe a number, or a pointer's address. `size` is its bytes in memory.

    A vector has `lanes` numbers of the type `lane`. Any other type is its own one lane.
    """

    __slots__ = (
        "bits", "bounds", "cap", "is_fat", "is_float", "is_host", "is_int", "is_number",
        "is_pointer", "is_vector", "kind", "lane", "lanes", "mask", "name", "size", "space",
    )  # fmt: skip

    def __init__(
        self, name: str, kind: Kind, bits: int, space: str = "", bounds: bool = False, cap: bool = False
    ) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits
        self.mask = (1 << bits) - 1
        self.space = space
        self.bounds = bounds
        self.cap = cap
        self.size = bits // 8 + 16 * bounds + 8 * cap
        self.is_int = kind is Kind.INT
        self.is_float = kind is Kind.FLOAT
        self.is_number = self.is_int or self.is_float
        self.is_host = kind is Kind.HOST
        self.is_pointer = kind is Kind.HOST or kind is Kind.SPACE  # a data pointer: not `ptr<code>`
        self.is_fat = bounds or cap
        self.is_vector = kind is Kind.VECTOR
        self.lane: Type = self
        self.lanes = 1

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        if self.is_pointer:
            return pointer, (None if self.is_host else self.space, self.bounds, self.cap)
        return _named, (self.name,)

    def signed(self, bits: int) -> int:
        """Read a bit pattern of this type as two's complement."""
        return bits - (1 << self.bits) if bits >> (self.bits - 1) else bits

    def split(self, bits: int) -> list[int]:
        """The lanes of a bit pattern, the least significant first."""
        return [bits >> place & self.lane.mask for place in range(0, self.bits, self.lane.bits)]

    def join(self, lanes: Iterable[int]) -> int:
        return sum((lane & self.lane.mask) << place * self.lane.bits for place, lane in enumerate(lanes))

    def repeated(self, lane: int) -> int:
        """The bit pattern that has this in every lane."""
        return (lane & self.lane.mask) * (self.mask // self.lane.mask)

    @property
    def integers(self) -> Type:
        """For a vector, the one that has as many lanes, of integers."""
        return VECTOR_OF[NUMBER_NAMED[f"i{self.lane.bits}"]]

    def having(self, *, bounds: bool, cap: bool) -> Type:
        """The pointer type into the same space that carries exactly these."""
        return pointer(None if self.is_host else self.space, bounds, cap)

    @property
    def thin(self) -> Type:
        return self.having(bounds=False, cap=False) if self.is_fat else self

    @property
    def words(self) -> tuple[Type, ...]:
        """What a value is once lowered: the address, start and end if `bounds`, rights if `cap`."""
        if not self.is_fat:
            return (self,)
        edge = self.thin if self.is_host else I64
        return (self.thin, *(edge, edge) * self.bounds, *(I64,) * self.cap)


I1, I8, I16, I32, I64 = (Type(f"i{bits}", Kind.INT, bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = (Type(f"f{bits}", Kind.FLOAT, bits) for bits in (32, 64))
CODE = Type("ptr<code>", Kind.CODE, 64)
FLOW = Type("flow", Kind.FLOW, 1)
VOID, SEVERAL, LABEL, SYMBOL = (Type(name, Kind.OTHER, 0) for name in ("void", "several", "label", "symbol"))

INTEGERS = (I1, I8, I16, I32, I64)
FLOATS = (F32, F64)
NUMBERS = INTEGERS + FLOATS
NUMBER_NAMED = {number.name: number for number in NUMBERS}


def _vector(lane: Type) -> Type:
    type = Type(f"<{128 // lane.bits} x {lane}>", Kind.VECTOR, 128)
    type.lane, type.lanes = lane, 128 // lane.bits
    return type


VECTOR_OF = {lane: _vector(lane) for lane in NUMBERS if lane is not I1}
VECTORS = tuple(VECTOR_OF.values())
I8X16, I16X8, I32X4, I64X2, F32X4, F64X2 = VECTORS
VECTOR_NAMED = {vector.name: vector for vector in VECTORS}

# The rights word of a capability. Memory holds only the first two; the tag is kept beside it.
READ, WRITE, TAG = 1, 2, 4

_FIXED = {fixed.name: fixed for fixed in (*NUMBERS, *VECTORS, CODE, FLOW, VOID, SEVERAL, LABEL, SYMBOL)}
_POINTERS: dict[tuple[str | None, bool, bool], Type] = {}
_PLAIN_NAME = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$")


def _named(name: str) -> Type:
    return _FIXED[name]


def quote(text: str) -> str:
    """A string literal of the text form: `\\"`, `\\\\` and `\\u{hex}` are its escapes."""
    escaped = (
        "\\" + char if char in '"\\' else char if char.isprintable() else f"\\u{{{ord(char):x}}}"
        for char in text
    )
    return '"' + "".join(escaped) + '"'


def spell_name(name: str) -> str:
    """A name as the text form writes it after `@` or `%`."""
    return name if name and _PLAIN_NAME.issuperset(name) else quote(name)


def spell_symbol(name: str) -> str:
    return "@" + spell_name(name)


def pointer(space: str | None = None, bounds: bool = False, cap: bool = False) -> Type:
    """The type of a pointer into the named declared space, or into the host space for None."""
    key = (space, bounds, cap)
    if key not in _POINTERS:
        parts = ([] if space is None else ["@" + spell_name(space)]) + ["bounds"] * bounds + ["cap"] * cap
        name = f"ptr<{', '.join(parts)}>" if parts else "ptr"
        kind = Kind.HOST if space is None else Kind.SPACE
        _POINTERS.setdefault(key, Type(name, kind, 64, space or "", bounds, cap))
    return _POINTERS[key]


PTR = pointer()


def flatten(types: Iterable[Type]) -> tuple[Type, ...]:
    """The types with each fat pointer replaced by its words."""
    return tuple(word for each in types for word in each.words)


def in_words(types: Iterable[Type]) -> tuple[Type, ...]:
    """The 8-byte words that values cross the ABI in. A vector takes two, its low half first."""
    return tuple(half for word in flatten(types) for half in ((I64, I64) if word.is_vector else (word,)))


class Signature(NamedTuple):
    """What an indirect call checks. Directions and `pure` are promises, and no part of it."""

    params: tuple[Type, ...]
    results: tuple[Type, ...]

    @property
    def flattened(self) -> Signature:
        return Signature(flatten(self.params), flatten(self.results))
