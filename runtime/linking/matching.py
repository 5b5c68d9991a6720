"""Whether what is given for a module's imports has the types that it asks for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from assay.bridges.wasm.binary.syntax import Binary, Import, Sort
from assay.bridges.wasm.binary.types import ValueType, is_subtype, spelt
from assay.bridges.wasm.load import Linkable
from assay.bridges.wasm.refusal import Cause, Refusal
from assay.bridges.wasm.translate.instance import Translated
from assay.runtime.linking.instance import Item, Tag, WasmFunction
from assay.runtime.linking.shared import SharedGlobal, SharedSpace
from assay.spec.diagnostics import shown
from assay.spec.ir.types import I64, Type


class _Sized(NamedTuple):
    """The type of a memory or a table."""

    address: Type
    min: int
    max: int | None
    element: ValueType | None

    def __str__(self) -> str:
        words = ("table" if self.element else "memory", I64 if self.address is I64 else None, *self[1:])
        return f"({' '.join(str(word) for word in words if word is not None)})"

    def satisfies(self, wanted: _Sized) -> bool:
        bounded = wanted.max is None or (self.max is not None and self.max <= wanted.max)
        alike = (self.address, self.element) == (wanted.address, wanted.element)
        return alike and bounded and self.min >= wanted.min


class _Variable(NamedTuple):
    type: ValueType
    mutable: bool

    def __str__(self) -> str:
        return f"(global (mut {spelt(self.type)}))" if self.mutable else f"(global {spelt(self.type)})"

    def satisfies(self, wanted: _Variable) -> bool:
        return self == wanted if self.mutable or wanted.mutable else is_subtype(self.type, wanted.type)


def _given_type(item: Item) -> _Sized | _Variable | str:
    match item:
        case SharedSpace():
            return _Sized(item.address, item.count, item.max, item.element)
        case SharedGlobal():
            return _Variable(item.type, item.mutable)
        case WasmFunction():
            return item.type.name
        case Tag():
            return f"(tag {item.type.name})"


def _wanted_type(binary: Binary, wanted: Import) -> _Sized | _Variable | str:
    declared = binary.of_sort(wanted.sort)[wanted.number]
    match wanted.sort:
        case Sort.MEMORY | Sort.TABLE:
            limits, element = (declared, None) if wanted.sort is Sort.MEMORY else declared[:2]
            return _Sized(limits.address, limits.min, limits.max, element)
        case Sort.GLOBAL:
            return _Variable(declared.type, declared.mutable)
        case Sort.FUNCTION:
            return binary.type_of(wanted.number).name
        case Sort.TAG:
            return f"(tag {binary.types[declared.value].name})"


def _spelled(wanted: Import) -> str:
    return f"{shown(wanted.module)} {shown(wanted.name)}"


def unknown(binary: Binary, wanted: Import) -> Refusal:
    message = f"unknown import {_spelled(wanted)}: nothing supplies this {_wanted_type(binary, wanted)}"
    return Refusal(Cause.UNLINKABLE, wanted.at, message)


def incompatible(binary: Binary, wanted: Import, given: object) -> Refusal:
    problem = f"the module needs {_wanted_type(binary, wanted)}, not {given}"
    return Refusal(Cause.UNLINKABLE, wanted.at, f"incompatible import type of {_spelled(wanted)}: {problem}")


def check_import(binary: Binary, wanted: Import, item: Item) -> None:
    match _given_type(item), _wanted_type(binary, wanted):
        case _Sized() as given, _Sized() as needed:
            fits = given.satisfies(needed)
        case _Variable() as given, _Variable() as needed:
            fits = given.satisfies(needed)
        case given, needed:
            fits = given == needed
    if not fits:
        raise incompatible(binary, wanted, given)


def translated_for(module: Linkable, items: Sequence[Item | None]) -> Translated:
    """`items` has one for each import, and they have been checked. What is given twice becomes one thing."""
    first: dict[Item, int] = {}
    aliases: dict[tuple[Sort, int], int] = {}
    for wanted, item in zip(module.binary.imports, items, strict=True):
        changes = isinstance(item, SharedSpace) or (isinstance(item, SharedGlobal) and item.mutable)
        if item and changes and first.setdefault(item, wanted.number) != wanted.number:
            aliases[wanted.sort, wanted.number] = first[item]
    translated = module.linked(aliases)
    for wanted, item in zip(module.binary.imports, items, strict=True):
        if isinstance(item, SharedSpace):
            room, most = translated.scope.of_sort(wanted.sort)[wanted.number].space.max, item.owner.region.max
            if room < most:
                problem = f"may grow to {most} bytes, and the module's other memories leave room for {room}"
                raise Refusal(Cause.LIMIT, wanted.at, f"the import {_spelled(wanted)} {problem}")
    return translated
