"""Finding what a WebAssembly module imports, among what Python gives."""

from __future__ import annotations

from typing import Any, NamedTuple

from assay.api.host import Hosted, Importable, Imports
from assay.api.linking import Linked, link_of, source_of, wasm_function
from assay.api.memory import Memory
from assay.api.tables import Global, Table, new_global
from assay.bridges.wasm.binary.syntax import Binary, Import, Sort
from assay.bridges.wasm.binary.types import Reference
from assay.bridges.wasm.load import Linkable
from assay.bridges.wasm.translate.instance import Translated, boundary_types
from assay.runtime.linking.instance import Item
from assay.runtime.linking.matching import check_import, incompatible, translated_for, unknown
from assay.spec.ir.module import Module


def _memory(memory: Memory) -> Item | None:
    """None unless a WebAssembly module exports or imports it."""
    if memory._shared is None and memory._instance is not None and (source := source_of(memory._instance)):
        link = link_of(memory._instance)
        for sort, index in source.exports.values():
            if sort is Sort.MEMORY and link.scope.memories[index].space is memory._own.region:
                return link.share(sort, index)
    return memory._shared


def _export(binary: Binary, wanted: Import, exporter: Any) -> Item | None:
    """None leaves a function to the host."""
    if not isinstance(exporter, Hosted):
        if wanted.sort is Sort.FUNCTION:
            return None
        raise unknown(binary, wanted)
    if (source := source_of(exporter)) is None:
        raise TypeError(f"the import {wanted.module!r} is an instance, but not of a WebAssembly module")
    if wanted.name not in source.exports:
        raise unknown(binary, wanted)
    return link_of(exporter).share(*source.exports[wanted.name])


def _item(binary: Binary, wanted: Import, imports: Imports) -> Item | None:
    if (name := f"{wanted.module}.{wanted.name}") not in imports:
        return _export(binary, wanted, imports.get(wanted.module))
    given = imports[name]
    if isinstance(given, Table | Global):
        return given._item
    if isinstance(given, Memory):
        if (memory := _memory(given)) is None:
            raise incompatible(binary, wanted, "a space that no WebAssembly module exports as a memory")
        return memory
    if wanted.sort is Sort.FUNCTION:
        return wasm_function(given)
    if wanted.sort is Sort.GLOBAL and not (
        isinstance(given, Importable) or binary.globals[wanted.number].mutable
    ):
        return new_global(binary.globals[wanted.number].type, given, False, f"the import {name!r}")
    needed = f"`assay.{wanted.sort.name.title()}`"
    raise incompatible(binary, wanted, f"{type(given).__name__!r}; give an {needed}")


class Resolved(NamedTuple):
    translated: Translated
    items: list[Item | None]

    def link(self, instance: Hosted) -> None:
        """One that only exports a table stays apart, where calls are cheaper, until that is used."""
        link, binary = Linked(instance, self.translated), self.translated.scope.binary
        types = boundary_types(binary, (Sort.FUNCTION, Sort.GLOBAL))
        if any(self.items) or any(isinstance(each, Reference) for each in types):
            link.host.enter_store(link.store)
            link.link(self.items)


def resolve(module: Module, imports: Imports) -> Resolved:
    source = module.front_end
    assert isinstance(source, Linkable)
    with source.origin.reporting():
        items = [_item(source.binary, wanted, imports) for wanted in source.binary.imports]
        for wanted, item in zip(source.binary.imports, items, strict=True):
            if item is not None:
                check_import(source.binary, wanted, item)
        return Resolved(translated_for(source, items), items)
