"""Conversion between the data of `run/data.py` and the interpreter's own values."""

from collections.abc import Sequence
from typing import Any

from assay.spec.interpreter.access import change, permit
from assay.spec.interpreter.storage import NULL, Pointer, Storage, null
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Chosen, Poison
from assay.spec.ir.types import READ, TAG, WRITE, Type
from assay.spec.ops.opcode import Stage
from assay.spec.run.data import Buffer, Datum, Lanes, Marker, Reference, bounded_length, vector_of


class HostReference(Reference):
    def __init__(self, thread: Thread, pointer: Pointer, type: Type) -> None:
        self._thread = thread
        self.pointer = pointer
        self.type = type
        self.lasting = pointer.object in thread.instance.region_names
        if type.bounds:
            self.length = bounded_length(*map(type.signed, pointer.words[:3]))

    def _reach(self, offset: int, size: int, write: bool) -> tuple[Storage, int]:
        storage, words, promise = self.pointer
        at = self.type.signed(words[0]) + offset
        assert storage is not None
        start, end = map(self.type.signed, words[1:3]) if self.type.bounds else (0, storage.size)
        if not (storage.live and max(start, 0) <= at <= at + size <= min(end, storage.size)):
            raise IndexError(f"{size} bytes at offset {offset} are outside what the pointer may reach")
        permit(self._thread, storage, at, promise, size, write)
        return storage, at

    def read(self, offset: int, size: int) -> bytes:
        storage, at = self._reach(offset, size, False)
        self._thread.marked |= storage.shows_choice(at, size)
        return bytes(storage.data[at : at + size])

    def write(self, offset: int, data: bytes) -> None:
        storage, at = self._reach(offset, len(data), True)
        change(self._thread, storage, at, len(data), lambda: storage.write(at, data))


def _host_pointer(thread: Thread, datum: Datum, type: Type) -> Pointer:
    if isinstance(datum, Reference):
        if not isinstance(datum, HostReference) or datum._thread is not thread:
            raise ValueError("the pointer belongs to another instance")
        storage, words, promise = datum.pointer
        known = datum.type
    elif isinstance(datum, Buffer):
        if datum not in thread.buffers:
            thread.buffers[datum] = Storage("the caller's buffer", datum.data, len(datum.data))
        storage, words, promise, known = thread.buffers[datum], (0,), None, type.thin
    else:
        return null(type)
    assert storage is not None
    bounds = words[1:3] if known.bounds else (0, storage.size)
    rights = words[-1] if known.cap else TAG | READ | WRITE
    return Pointer(storage, (words[0], *bounds * type.bounds, *(rights,) * type.cap), promise)


def _split(value: Any, type: Type) -> list[Any]:
    if not type.is_fat or isinstance(value, Poison):
        return [value] * len(type.words)
    return [
        Pointer(value.object, (word,), value.promise) if each.is_host else word
        for word, each in zip(value.words, type.words, strict=True)
    ]


def _joined(thread: Thread, words: Sequence[Any], type: Type) -> Any:
    if poison := next((word for word in words if isinstance(word, Poison)), None):
        return poison
    if not type.is_fat:
        return words[0]
    bits = tuple(
        word.words[0] if isinstance(word, Pointer) else thread.settled(word, "a word") for word in words
    )
    return Pointer(words[0].object, bits, words[0].promise) if type.is_host else Pointer(None, bits)


def inward(thread: Thread, data: Sequence[Datum], types: Sequence[Type], source: str) -> list[Any]:
    values: list[Any] = []
    lowered = thread.instance.module.stage is Stage.LOWERED
    for datum, type in zip(data, types, strict=True):
        value: Any
        if datum is Marker.POISON:
            value = Poison(None, f"it was {source}")
        elif isinstance(datum, Lanes):
            value = vector_of(inward(thread, datum.lanes, [type.lane] * type.lanes, source), type)
        elif type.is_host:
            value = _host_pointer(thread, datum, type)
        else:
            assert isinstance(datum, int | tuple)
            value = Pointer(None, datum) if isinstance(datum, tuple) else int(datum)
        values += _split(value, type) if lowered else (value,)
    return values


def regrouped(thread: Thread, values: Sequence[Any], types: Sequence[Type]) -> Sequence[Any]:
    """One value for each source type, in either stage."""
    if thread.instance.module.stage is Stage.SOURCE:
        return values
    words = iter(values)
    return [_joined(thread, [next(words) for _ in type.words], type) for type in types]


def as_embedded_result(thread: Thread, value: Any, type: Type) -> Datum:
    """The promises of the call that returned a pointer are over."""
    if type.is_host and isinstance(value, Pointer) and value.object in thread.instance.region_names:
        return HostReference(thread, Pointer(value.object, value.words), type)
    return as_datum(value, type)


def as_datum(value: Any, type: Type) -> Datum:
    if isinstance(value, Poison):
        return Marker.POISON
    if isinstance(value, Lanes):
        vector: Datum = vector_of([as_datum(each, type.lane) for each in value.lanes], type)
        return vector
    if not isinstance(value, Pointer):
        bits: int = int(value) if isinstance(value, Chosen) else value
        return bits
    if type.is_host:
        return 0 if value.object is NULL and value.words[0] == 0 else Marker.POINTER
    return value.words if type.is_fat else value.words[0]
