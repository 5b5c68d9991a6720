"""The memory of a run: objects at addresses far apart, whose bytes may be poison."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any
from zlib import crc32

from assay.bridges.llvm.read.lines import Shape, shape_of
from assay.bridges.llvm.read.types import power_of_two_above
from assay.oracle.validation.screen.operations import Undefined, Unscreened

SPACING = 0x1_3579_BD00  # between objects, so that no round offset leads from one into another
_FIRST_LOCAL = 1 << 10  # the number of an object
_ARRAY = re.compile(r"\[(\d+) x (.*)\]")


def size_of(type: str) -> int:
    if array := _ARRAY.fullmatch(type):
        return int(array[1]) * size_of(array[2])
    lanes, _, bits, _ = shape_of(type)
    if not 0 < bits <= 64:
        raise Unscreened
    return power_of_two_above(((lanes or 1) * bits + 7) // 8)


def offset_of(type: str, indices: int) -> list[int]:
    """For a step of each index of a `getelementptr`."""
    if indices <= 1:
        return [size_of(type)] * indices
    array = _ARRAY.fullmatch(type)
    return [size_of(type), *offset_of(array[2] if array else shape_of(type).element, indices - 1)]


class Memory:
    """`objects` are the first contents by number. Those from `constants` on cannot be written."""

    __slots__ = ("_constants", "_objects", "is_open", "written")

    def __init__(self, objects: Mapping[int, bytes], constants: int) -> None:
        self._objects, self._constants = objects, constants
        self.written: dict[int, int | None] = {}
        self.is_open = False

    def allocate(self, name: str, size: int) -> int:
        """The same name has the same address in both functions."""
        number = _FIRST_LOCAL + crc32(name.encode()) % _FIRST_LOCAL
        self._objects = {**self._objects, number: bytes(size)}
        return number * SPACING

    def spans(self, address: int, size: int) -> bool:
        number, offset = divmod(address, SPACING)
        return number in self._objects and 0 <= min(offset, offset + size) <= max(
            offset, offset + size
        ) <= len(self._objects[number])

    def check(self, address: int | None, size: int, alignment: int) -> int:
        if address is None or address % alignment or not self.spans(address, size):
            raise Undefined
        return address

    def byte(self, address: int) -> int | None:
        if address in self.written:
            return self.written[address]
        self.is_open |= address >= _FIRST_LOCAL * SPACING
        return self._objects[address // SPACING][address % SPACING]

    def shared(self) -> list[int]:
        """The addresses that were written, and that the caller can read."""
        return [each for each in self.written if each < _FIRST_LOCAL * SPACING]

    def _write(self, address: int | None, data: Sequence[int | None], alignment: int) -> None:
        address = self.check(address, len(data), alignment)
        if self._constants <= address // SPACING < _FIRST_LOCAL:
            raise Undefined
        self.written.update(enumerate(data, address))

    def load(self, address: int | None, shape: Shape, alignment: int) -> Any:
        """Poison in some bytes is not spread to all. LLVM copies bytes as wide integers, and is known to."""
        size, lanes = shape.bits // 8, list[int | None]()
        start = self.check(address, size * (shape.lanes or 1), alignment)
        for at in range(start, start + size * (shape.lanes or 1), size):
            data: list[Any] = [self.byte(each) for each in range(at, at + size)]
            self.is_open |= None in data and set(data) != {None}
            lanes.append(None if set(data) == {None} else int.from_bytes([x or 0 for x in data], "little"))
        return tuple(lanes) if shape.lanes else lanes[0]

    def store(self, address: int | None, lanes: Sequence[int | None], bits: int, alignment: int) -> None:
        data = [None if x is None else x >> low & 255 for x in lanes for low in range(0, bits, 8)]
        self._write(address, data, alignment)

    def fill(self, address: int | None, byte: int | None, size: int) -> None:
        if size:
            self._write(self.check(address, size, 1), [byte] * size, 1)

    def copy(self, to: int | None, source: int | None, size: int, may_overlap: bool) -> None:
        if size:
            to, source = self.check(to, size, 1), self.check(source, size, 1)
            if not may_overlap and 0 < abs(to - source) < size:
                raise Undefined
            self._write(to, [self.byte(each) for each in range(source, source + size)], 1)
