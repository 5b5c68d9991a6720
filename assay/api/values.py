"""Between Python's values and the IR's. Nothing is ever truncated: what does not fit is refused."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Mapping, Sequence, Set
from typing import Any, Final, Protocol, TypeAlias
from weakref import WeakSet

from assay.spec.ir.types import I1, I64, READ, TAG, WRITE, Type
from assay.spec.run.data import Buffer, Datum, Marker, Reference, lanes_of, vector_of
from assay.spec.semantics import ieee

POISON: Final = Marker.POISON


class ReferenceType(Protocol):
    """Of WebAssembly. It converts its own values."""

    def datum(self, value: Any) -> int: ...

    def value(self, datum: Datum) -> Any: ...


ValueTypes: TypeAlias = Sequence[Type | ReferenceType]


def raw_bytes(data: Any) -> memoryview:
    """The bytes of a `bytearray`, a NumPy array or any other buffer, without a copy."""
    with memoryview(data) as view:
        if "O" in "".join(view.format.split(":")[::2]):  # the odd parts are the names of fields
            raise TypeError("a buffer of Python objects has no bytes that a program may touch")
        if not view.c_contiguous:
            raise ValueError("the buffer is not contiguous")
        return view.cast("B") if view.nbytes else memoryview(bytearray())


class Pointer:
    """A host pointer that a program gave out. Unless it is into a global, it lasts only for the call.

    Offsets count from its address. A range outside its bounds is an `IndexError`. The `len` of a bounded
    one is the number of bytes from its address to its end.
    """

    __slots__ = ("__weakref__", "_reference")

    def __init__(self, reference: Reference | None) -> None:
        self._reference = reference

    def _live(self) -> Reference:
        if self._reference is None:
            raise ValueError("the pointer belongs to a call that is over")
        return self._reference

    def __bool__(self) -> bool:
        return True  # even with no length, since `null` is None

    def __len__(self) -> int:
        length = self._live().length
        if length is None:
            raise TypeError("only a pointer with bounds has a length")
        return length

    def read(self, offset: int, size: int) -> bytes:
        return self._live().read(operator.index(offset), operator.index(size))

    def write(self, offset: int, data: Any) -> None:
        self._live().write(operator.index(offset), bytes(raw_bytes(data)))


def integer_bits(value: Any, type: Type) -> int:
    number = operator.index(value)
    lowest = -(1 << type.bits - 1)
    if not lowest <= number <= type.mask:
        shown = number if number.bit_length() <= 128 else f"a number of {number.bit_length()} bits"
        raise OverflowError(f"{shown} is outside {lowest} to {type.mask}")
    return number & type.mask


def _float_bits(value: Any, type: Type) -> int:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{value.__class__.__name__!r} is not a real number")
    if isinstance(value, numbers.Rational):  # going through an f64 would round twice
        bits, finite = ieee.nearest_ratio(int(value.numerator), int(value.denominator), type.bits), True
    else:
        number = _double(value)
        bits, finite = ieee.encode(number, type.bits), math.isfinite(number)
    if finite and not ieee.is_finite(bits, type.bits):
        raise OverflowError("the number is too large")
    return bits


def _double(value: Any) -> float:
    """The host would widen a NumPy `float32` in its own float mode."""
    if getattr(value, "dtype", None) == "float32":
        return ieee.decode(int(value.view("uint32")), 32)
    return float(value)


def _fat_words(value: Any, type: Type) -> tuple[int, ...]:
    names = ("address", *("start", "end") * type.bounds, *("rights",) * type.cap)
    if not isinstance(value, tuple | list) or len(value) != len(names):
        raise TypeError(f"give a tuple ({', '.join(names)})")
    words = tuple(integer_bits(word, I64) for word in value)
    if type.cap and words[-1] > READ | WRITE | TAG:
        raise OverflowError(f"the rights {words[-1]} are outside 0 to {READ | WRITE | TAG}")
    return words


def _vector(value: Any, type: Type) -> Datum:
    if isinstance(value, bytes | bytearray | memoryview) and len(value) == type.size == len(bytes(value)):
        return int.from_bytes(value, "little")
    if (
        isinstance(value, str | bytes | bytearray | Set | Mapping)
        or not hasattr(value, "__len__")
        or len(value) != type.lanes
    ):
        raise TypeError(f"give a sequence of {type.lanes} numbers, or {type.size} bytes")
    convert = _float_bits if type.lane.is_float else integer_bits
    vector: Datum = vector_of([each if each is POISON else convert(each, type.lane) for each in value], type)
    return vector


class Exchange:
    """Converts the values of one outermost call, and holds the caller's buffers until it is over."""

    __slots__ = ("_buffers", "_pointers")

    def __init__(self) -> None:
        self._buffers: dict[int, tuple[object, Buffer]] = {}  # by identity, so one object is one buffer
        self._pointers: WeakSet[Pointer] | None = None  # weak, as one call may make any number

    def close(self) -> None:
        """A traceback may outlive the call, and must not keep a `bytearray` from being resized."""
        for _, buffer in self._buffers.values():
            buffer.data = bytearray()
        for pointer in self._pointers or ():
            pointer._reference = None

    def _host_pointer(self, value: Any, only_read: bool) -> Datum:
        if value is None:
            return 0
        if isinstance(value, Pointer):
            if value not in (self._pointers or ()) and not value._live().lasting:
                raise ValueError("the pointer belongs to another instance, or to a call that is over")
            return value._live()
        if id(value) not in self._buffers:
            data = raw_bytes(value)
            if data.readonly:
                if not only_read:
                    raise TypeError("the buffer is read-only, and this is not an `in` parameter")
                return Buffer(bytearray(data))
            self._buffers[id(value)] = value, Buffer(data)
        return self._buffers[id(value)][1]

    def datum(self, value: Any, type: Type | ReferenceType, what: str, *, only_read: bool = False) -> Datum:
        """`what` names the place, for an error."""
        try:
            if not isinstance(type, Type):
                return type.datum(value)
            if value is POISON:
                return Marker.POISON
            if type.is_float:
                return _float_bits(value, type)
            if type.is_vector:
                return _vector(value, type)
            if type.is_host:
                return self._host_pointer(value, only_read)
            return _fat_words(value, type) if type.is_fat else integer_bits(value, type)
        except (TypeError, ValueError, OverflowError) as error:
            kind = next(kind for kind in (TypeError, ValueError, OverflowError) if isinstance(error, kind))
            raise kind(f"{what} must be {type}: {error}") from None

    def value(self, datum: Datum, type: Type | ReferenceType) -> Any:
        if not isinstance(type, Type):
            return type.value(datum)
        if datum is POISON:
            return POISON
        if type.is_vector:
            return tuple(self.value(each, type.lane) for each in lanes_of(datum, type))
        if type.is_host:
            if not isinstance(datum, Reference):
                return Pointer(None) if datum else None
            pointer = Pointer(datum)
            if datum.lasting:
                return pointer
            if self._pointers is None:
                self._pointers = WeakSet()
            self._pointers.add(pointer)
            return pointer
        if isinstance(datum, int) and type.is_float:
            return ieee.decode(datum, type.bits)
        return type.signed(datum) if isinstance(datum, int) and type.is_int and type is not I1 else datum

    def results(self, data: Sequence[Datum], types: ValueTypes) -> Any:
        """None, one value, or a tuple of several."""
        if len(types) == 1:
            return self.value(data[0], types[0])
        return tuple(map(self.value, data, types)) or None
