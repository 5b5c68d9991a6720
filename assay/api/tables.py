"""WebAssembly's tables and globals: those that an instance exports, and those that Python makes."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from assay.api.host import Hosted, Importable, require_idle
from assay.api.linking import converted, exported
from assay.api.values import Exchange
from assay.bridges.wasm.binary.reader import VALUE_TYPES
from assay.bridges.wasm.binary.syntax import Sort
from assay.bridges.wasm.binary.types import EXTERNREF, FUNCREF, ValueType, in_ir, spelt
from assay.bridges.wasm.translate.items import ENTRY_BITS
from assay.runtime.linking.shared import SharedGlobal, SharedSpace, Slot, host_space
from assay.runtime.linking.store import Store
from assay.spec.ir.types import I64
from assay.spec.run.data import Marker, bits_of, every_lane

T = TypeVar("T")

_REFERENCES = {str(each): each for each in (FUNCREF, EXTERNREF)}
_VALUES: dict[str, ValueType] = {**{spelt(each): each for each in VALUE_TYPES.values()}, **_REFERENCES}


def _named(name: str, among: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in among:
        raise ValueError(f"the type is one of {', '.join(among)}, not {name!r}")
    return among[name]


def _bits(store: Store, type: ValueType, value: Any, what: str) -> int:
    datum = Exchange().datum(value, converted(store, type), what)
    if Marker.POISON in every_lane([datum]):
        raise TypeError(f"{what} cannot be poison")
    return bits_of(datum, in_ir(type))


def new_global(type: ValueType, value: Any, mutable: bool, what: str) -> SharedGlobal:
    item = SharedGlobal(Store(), type, mutable)
    with item.store:
        item.bits = _bits(item.store, type, value, what)
    return item


class Table(Importable):
    """A sequence of references. None is null, a `funcref` is a callable, and an `externref` is any object."""

    _instance: Hosted | None = None  # whose functions it may hold

    def __init__(
        self,
        type: Literal["funcref", "externref"],
        size: int,
        max: int | None = None,
        *,
        address: Literal["i32", "i64"] = "i32",
    ) -> None:
        most = None if max is None else operator.index(max)
        self._item = host_space(operator.index(size), most, address, _named(type, _REFERENCES))

    @classmethod
    def _exported(cls, instance: Hosted, name: str) -> Table:
        table, item = cls.__new__(cls), exported(instance, Sort.TABLE, name)
        assert isinstance(item, SharedSpace)
        table._instance, table._item = instance, item
        return table

    @property
    def _type(self) -> ValueType:
        assert self._item.element is not None
        return self._item.element

    def __repr__(self) -> str:
        return f"<assay.Table of {len(self)} {self._type}>"

    def __len__(self) -> int:
        return self._item.count

    def _slot(self, index: int) -> Slot:
        if not 0 <= operator.index(index) < len(self):
            raise IndexError(f"{index} is outside a table of size {len(self)}")
        return Slot(self._item.current, operator.index(index) << ENTRY_BITS)

    def __getitem__(self, index: int) -> Any:
        with self._item.store as store:
            return Exchange().value(self._slot(index).load(I64), converted(store, self._type))

    def __setitem__(self, index: int, value: Any) -> None:
        with self._item.store as store:
            require_idle(store.running)
            self._slot(index).store(_bits(store, self._type, value, "an entry"), I64)

    def grow(self, count: int, value: Any = None) -> int:
        """Add entries of `value` and give the old length, or give -1 past `max` or the memory limit."""
        with self._item.store as store:
            require_idle(store.running)
            entry = _bits(store, self._type, value, "an entry").to_bytes(1 << ENTRY_BITS, "little")
            if (old := self._item.grow(operator.index(count) << ENTRY_BITS)) >= 0:
                self._item.current.write(old, entry * count)
            return old >> ENTRY_BITS


class Global(Importable):
    """One value, of a type such as `"i32"`, `"v128"`, `"funcref"` or `"externref"`."""

    _instance: Hosted | None = None  # whose function it may hold

    def __init__(self, type: str, value: Any, *, mutable: bool = False) -> None:
        if not isinstance(mutable, bool):
            raise TypeError(f"`mutable` is True or False, not {mutable!r}")
        self._item = new_global(_named(type, _VALUES), value, mutable, "the value")

    @classmethod
    def _exported(cls, instance: Hosted, name: str) -> Global:
        variable, item = cls.__new__(cls), exported(instance, Sort.GLOBAL, name)
        assert isinstance(item, SharedGlobal)
        variable._instance, variable._item = instance, item
        return variable

    def __repr__(self) -> str:
        return f"<assay.Global of {'mutable ' * self._item.mutable}{spelt(self._item.type)}>"

    @property
    def value(self) -> Any:
        """Assigning to that of an immutable global raises `AttributeError`."""
        with self._item.store as store:
            return Exchange().value(self._item.bits, converted(store, self._item.type))

    @value.setter
    def value(self, value: Any) -> None:
        if not self._item.mutable:
            raise AttributeError("the global is immutable")
        with self._item.store as store:
            require_idle(store.running)
            self._item.bits = _bits(store, self._item.type, value, "the value")
