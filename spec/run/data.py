"""The values that cross the edge of a run: arguments, results, and those of external calls.

| type | datum |
|---|---|
| a number, `ptr<code>`, a thin pointer into a space | its bit pattern, never negative |
| a fat pointer into a space | the tuple of its words; the rights hold the tag |
| a host pointer, thin or fat | 0 for `null`; going in, a `Buffer` or `Reference`; to an external call, a
  `Reference`; as a result or in an assertion, `Marker.POINTER`, but see `Instance.embedded` |
| a vector | its bit pattern, or `Lanes` if some lane is poison or an open NaN |
| any | `Marker.POISON` |
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

from assay.spec.ir.types import I64X2, Type
from assay.spec.semantics.ieee import is_quiet_nan


class Marker(Enum):
    POISON = "poison"
    POINTER = "ptr"  # some host pointer other than `null`; addresses are never observable


class AnyNaN(int):
    """A NaN that was an open choice, or an expected `nan`. Its value is the one picked."""

    __slots__ = ()


@dataclass(frozen=True)
class Lanes:
    """A vector that is more than a bit pattern. The interpreter keeps its own values in one too."""

    lanes: tuple[Any, ...]


def lanes_of(value: Any, type: Type) -> Sequence[Any]:
    """A scalar is its own one lane."""
    if value.__class__ is Lanes:
        lanes: Sequence[Any] = value.lanes
        return lanes
    return type.split(value) if type.is_vector and value.__class__ is int else [value] * type.lanes


def every_lane(values: Sequence[Any]) -> list[Any]:
    """The values, with each `Lanes` taken apart."""
    return [lane for value in values for lane in (value.lanes if value.__class__ is Lanes else (value,))]


def vector_of(lanes: Sequence[Any], type: Type) -> Any:
    """In its simplest form: a bit pattern, poison, or else `Lanes`."""
    if all(each.__class__ is int for each in lanes):
        return type.join(lanes)
    return Lanes(tuple(lanes)) if any(isinstance(each, int) for each in lanes) else lanes[0]


class Buffer:
    """A caller's buffer, which a run reads and writes in place.

    As a fat pointer it is bounded to the whole, and may read and write. The interpreter leaves in
    `unknown` the offsets that hold poison or part of a pointer.
    """

    __slots__ = ("data", "unknown")

    def __init__(self, data: bytearray | memoryview) -> None:
        self.data = data
        self.unknown: frozenset[int] = frozenset()

    def __repr__(self) -> str:
        return f"Buffer({bytes(self.data).hex()})"


class Reference(ABC):
    """A host pointer in the hands of an external call. Offsets count from its address."""

    lasting = False  # it points into a global, so it outlives the call
    length: int | None = None  # of a bounded one: the bytes from its address to its end

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes: ...

    @abstractmethod
    def write(self, offset: int, data: bytes) -> None: ...


def bounded_length(address: int, start: int, end: int) -> int:
    return end - address if start <= address <= end else 0


Datum: TypeAlias = int | tuple[int, ...] | Marker | Lanes | Buffer | Reference


def has_poison(datum: Datum) -> bool:
    return Marker.POISON in every_lane([datum])


def bits_of(datum: Datum, type: Type) -> int:
    """Of a number or a vector without poison. An open NaN counts as the one that was picked."""
    return int(datum) if isinstance(datum, int) else type.join(lanes_of(datum, type))


def vector_words(datum: Datum, type: Type, poison: int = 0) -> list[int]:
    """The two halves of a vector, with the low bits of `poison` in each lane that is."""
    bits = type.join(each if isinstance(each, int) else poison for each in lanes_of(datum, type))
    return I64X2.split(bits)


def allows(expected: Datum, actual: Datum, type: Type, *, exact_poison: bool) -> bool:
    """Whether `actual` may stand where `expected` was. Compiled code may turn poison into anything."""
    if isinstance(expected, Lanes) or isinstance(actual, Lanes):
        pairs = zip(lanes_of(expected, type), lanes_of(actual, type), strict=True)
        return all(allows(wanted, got, type.lane, exact_poison=exact_poison) for wanted, got in pairs)
    if expected is Marker.POISON:
        return actual is Marker.POISON or not exact_poison
    if actual is Marker.POISON:
        return False
    if expected is Marker.POINTER:
        return actual != 0
    if isinstance(expected, AnyNaN):
        return isinstance(actual, int) and is_quiet_nan(actual, type.bits)
    return expected == actual
