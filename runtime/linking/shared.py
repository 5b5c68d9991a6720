"""Memories, tables and globals that several instances have.

Each instance has a copy of its own, where its code expects one. Only one instance runs at a time, so one
copy is `current`, and an instance *takes* the item whenever its code starts or goes on. Taking a global
copies its value. The copies of a space are mappings of the same pages, so taking one copies only its size.
Where pages cannot be mapped, as in another compiler's memory, it copies the bytes too.
"""

from __future__ import annotations

from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.syntax import PAGE_BITS
from assay.bridges.wasm.binary.types import Reference, ValueType, in_ir
from assay.bridges.wasm.translate.items import ENTRY_BITS, SLOT_BYTES
from assay.runtime.linking.store import Store
from assay.spec.ir.module import Space
from assay.spec.ir.types import I32, I64, NUMBER_NAMED, Type
from assay.spec.run.memory import Memory
from assay.spec.zeroed import CAN_SHARE, commit, shareable_copy, zeroed


class HostSpace(Memory):
    """One that belongs to no instance."""

    def __init__(self, name: str, size: int, most: int) -> None:
        super().__init__(Space(name, size, max=most))
        self._all = self.pages = memoryview(zeroed(size, most, paged=True))
        self._size = size

    def _present(self) -> memoryview:
        return self._all[: self._size]

    def _store(self, span: slice, data: bytes) -> None:
        self._all[span] = data

    def _extend(self, amount: int) -> bool:
        granted = commit(self._all, self._size, self._size + amount)
        self._size += amount * granted
        return granted


class SharedSpace:
    """A table, if it has an `element` type, or a memory. `max` is as declared, in entries or pages."""

    def __init__(
        self, store: Store, owner: Memory, address: Type, max: int | None, element: Reference | None
    ) -> None:
        self.store = store
        self.owner = self.current = owner
        self.address = address
        self.max = max
        self.element = element
        self.shift = PAGE_BITS if element is None else ENTRY_BITS
        self._pages: mmap | None = None
        store.root.holders.add(self)

    @property
    def count(self) -> int:
        return self.current.size >> self.shift

    def held(self) -> Iterator[bytes]:
        if self.element is not None:
            yield self.current.read(0, self.count << ENTRY_BITS)

    def attach(self, copy: Memory) -> None:
        """The copy must have room for as much as the owner."""
        if CAN_SHARE and self.owner.region.max and self.owner.pages and copy.pages:
            if self._pages is None:
                pages = shareable_copy(self.owner.view(), self.owner.region.max)
                self.owner.map_pages(pages)
                self._pages, self.store.root.maps_pages = pages, True
            copy.map_pages(self._pages)

    def take(self, copy: Memory) -> None:
        if self.current is not copy:
            copy.catch_up(self.current.size)
            if self._pages is None:
                copy.write(0, self.current.read(0, self.current.size))
            self.current = copy

    def grow(self, amount: int) -> int:
        """For the host, under the owner's limits."""
        self.take(self.owner)
        return self.owner.grow(amount)


def host_space(count: int, max: int | None, address: str, element: Reference | None) -> SharedSpace:
    """A new memory or table. The counts are of pages or entries."""
    if address not in (str(I32), str(I64)):
        raise ValueError(f"`address` is 'i32' or 'i64', not {address!r}")
    name, unit, shift, limit = (
        ("table", "entries", ENTRY_BITS, refusal.TABLE_ENTRIES)
        if element
        else ("memory", "pages", PAGE_BITS, refusal.MEMORY_BYTES >> PAGE_BITS)
    )
    most = limit if max is None else min(max, limit)
    if not 0 <= count <= most:
        raise ValueError(f"the {name} cannot start with {count} {unit}, where the most is {most}")
    space = HostSpace(name, count << shift, most << shift)
    return SharedSpace(Store(), space, NUMBER_NAMED[address], max, element)


class Slot(NamedTuple):
    """Where a value lies."""

    memory: Memory
    offset: int

    def load(self, type: Type) -> int:
        return int.from_bytes(self.memory.read(self.offset, type.size), "little")

    def store(self, bits: int, type: Type) -> None:
        self.memory.write(self.offset, bits.to_bytes(type.size, "little"))


class SharedGlobal:
    """Without a slot it gets one of its own."""

    def __init__(self, store: Store, type: ValueType, mutable: bool, slot: Slot | None = None) -> None:
        self.store = store
        self.type = type
        self.mutable = mutable
        self.current = slot or Slot(HostSpace("global", SLOT_BYTES, SLOT_BYTES), 0)
        store.root.holders.add(self)

    @property
    def bits(self) -> int:
        return self.current.load(in_ir(self.type))

    @bits.setter
    def bits(self, bits: int) -> None:
        self.current.store(bits, in_ir(self.type))

    def held(self) -> Iterator[bytes]:
        if isinstance(self.type, Reference):
            yield self.bits.to_bytes(1 << ENTRY_BITS, "little")

    def take(self, copy: Slot) -> None:
        if self.current is not copy:
            copy.store(self.bits, in_ir(self.type))
            self.current = copy
