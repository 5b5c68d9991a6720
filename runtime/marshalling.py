"""Conversion between the data of `run/data.py` and 64-bit words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from assay.runtime.context import Context
from assay.runtime.machine import Processor
from assay.spec.ir.module import Global
from assay.spec.ir.types import I64X2, READ, TAG, WRITE, Type
from assay.spec.run.data import Buffer, Datum, Marker, Reference, bounded_length, vector_words

ONES = (1 << 64) - 1


def junk(index: int) -> int:
    """An odd word that looks random and is no usable address. It is the same on every run."""
    return (0x9E37_79B9_7F4A_7C15 * (2 * index + 1) | 1 << 62) & ONES & ~(1 << 55)


def data_of(
    words: Sequence[int],
    types: Sequence[Type],
    refer: Callable[[Sequence[int], Type], Datum] | None = None,
) -> tuple[Datum, ...]:
    """Results, or with `refer`, which wraps each host pointer, the arguments of an external call."""
    data: list[Datum] = []
    at = 0
    for type in types:
        own = tuple(words[at : at + type.size // 8]) if type.size > 8 else (words[at],)
        at += len(own)
        if type.is_vector:
            data.append(I64X2.join(own))
        elif not type.is_host:
            data.append(own if type.is_fat else own[0] & type.mask)
        elif own[0] == 0:
            data.append(0)
        else:
            data.append(refer(own, type) if refer else Marker.POINTER)
    return tuple(data)


class Window:
    """Host memory that compiled code can point into. It is emptied when that memory goes."""

    __slots__ = ("address", "data", "lasting", "owner")

    def __init__(self, address: int, data: memoryview, owner: object, lasting: bool = False) -> None:
        self.lasting = lasting
        self.address = address
        self.data = data
        self.owner = owner  # the context in which the address means something

    def close(self) -> None:
        self.data = memoryview(b"")
        self.owner = None


class MachineReference(Reference):
    def __init__(self, window: Window, words: Sequence[int], type: Type) -> None:
        self.window = window
        self.words = words
        self.type = type
        self.lasting = window.lasting
        if type.bounds:
            self.length = bounded_length(*words[:3])

    def _span(self, offset: int, size: int) -> slice:
        low, high = self.window.address, self.window.address + len(self.window.data)
        start, end = self.words[1:3] if self.type.bounds else (low, high)
        at = self.words[0] + offset
        if not max(start, low) <= at <= at + size <= min(end, high):
            raise IndexError(f"{size} bytes at offset {offset} are outside what the pointer may reach")
        return slice(at - low, at - low + size)

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self.window.data[self._span(offset, size)])

    def write(self, offset: int, data: bytes) -> None:
        self.window.data[self._span(offset, len(data))] = data


class Marshaller:
    """Converts the data of one outermost call, and keeps the caller's buffers in reach meanwhile."""

    __slots__ = ("_buffers", "_context", "_stack", "processor")

    def __init__(self, processor: Processor, context: Context) -> None:
        self.processor = processor
        self._context = context
        self._buffers: dict[Buffer, Window] = {}
        self._stack: Window | None = None

    @property
    def buffers(self) -> Iterable[Window]:
        return self._buffers.values()

    def close(self) -> None:
        for window in self._buffers.values():
            window.close()
        if self._stack is not None:
            self._stack.close()

    def _host_words(self, datum: Datum, type: Type) -> Sequence[int]:
        if isinstance(datum, Buffer):
            if datum not in self._buffers:
                data = memoryview(datum.data)
                self._buffers[datum] = Window(self.processor.expose(data), data, self._context)
            window = self._buffers[datum]
            datum = MachineReference(window, (window.address,), type.thin)
        elif not isinstance(datum, Reference):
            return (0,) * len(type.words)
        if not isinstance(datum, MachineReference) or datum.window.owner is not self._context:
            raise ValueError("the pointer belongs to another instance, or to a call that is over")
        window, words = datum.window, datum.words
        bounds = words[1:3] if datum.type.bounds else (window.address, window.address + len(window.data))
        rights = words[-1] if datum.type.cap else TAG | READ | WRITE
        return (words[0], *(bounds if type.bounds else ()), *(rights,) * type.cap)

    def words(self, data: Sequence[Datum], types: Sequence[Type]) -> list[int]:
        """Poison, and the bits above a narrow value, become junk: a different word at each place."""
        words: list[int] = []
        for datum, type in zip(data, types, strict=True):
            if type.is_host:
                words += self._host_words(datum, type)
            elif type.is_vector:
                words += vector_words(datum, type, junk(len(words)))
            elif isinstance(datum, int):
                words.append(datum if type.bits == 64 else (datum | junk(len(words)) << type.bits) & ONES)
            elif isinstance(datum, tuple):
                words += datum
            else:
                words += [junk(len(words))] * len(type.words)
        return words

    def _window(self, address: int) -> Window:
        """The object that holds an address, or else one that ends there."""
        processor, context = self.processor, self._context
        if self._stack is None:
            self._stack = Window(processor.stack_address, processor.stack, context)
        windows = [self._stack, *self._buffers.values()]
        for memory in context.regions.values():
            if isinstance(memory.region, Global):
                start = processor.context_address + memory.start
                windows.append(Window(start, memory.room, context, lasting=True))
        for slack in (0, 1):
            for window in windows:
                if 0 <= address - window.address < len(window.data) + slack:
                    return window
        return Window(address, memoryview(b""), context)

    def reference(self, words: Sequence[int], type: Type) -> MachineReference:
        return MachineReference(self._window(words[type.bounds]), words, type)

    def embedded_result(self, words: Sequence[int], type: Type) -> Datum:
        reference = self.reference(words, type)
        return reference if reference.lasting else Marker.POINTER
