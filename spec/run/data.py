"""The values that cross the edge of a run: arguments, results, and those of external calls.

| type | datum |
|---|---|
| a number, `ptr<code>`, a thin pointer into a space | its bit pattern, never negative |
| a fat pointer into a space | the tuple of its words; the rights hold the tag |
| a host pointer, thin or fat | 0 for `null`; going in, a `Buffer` or `Reference`; to an external call, a
  `Reference`; as a result or in an assertion, `Marker.POINTER`, but see `Instance.embedded` |
| any | `Marker.POISON` |
"""

from abc import ABC, abstractmethod
from enum import Enum
from typing import TypeAlias

from assay.spec.ir.types import Type
from assay.spec.semantics.ieee import is_quiet_nan


class Marker(Enum):
    POISON = "poison"
    POINTER = "ptr"  # some host pointer other than `null`; addresses are never observable


class AnyNaN(int):
    """A NaN that was an open choice, or an expected `nan`. Its value is the one picked."""

    __slots__ = ()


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


Datum: TypeAlias = int | tuple[int, ...] | Marker | Buffer | Reference


def allows(expected: Datum, actual: Datum, type: Type, *, exact_poison: bool) -> bool:
    """Whether `actual` may stand where `expected` was. Compiled code may turn poison into anything."""
    if expected is Marker.POISON:
        return actual is Marker.POISON or not exact_poison
    if actual is Marker.POISON:
        return False
    if expected is Marker.POINTER:
        return actual != 0
    if isinstance(expected, AnyNaN):
        return isinstance(actual, int) and is_quiet_nan(actual, type.bits)
    return expected == actual
