"""A WebAssembly instance among others, and its references as Python's objects."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from assay.api.function import Function
from assay.api.host import Hosted, Signature, absent, call_python
from assay.api.values import ReferenceType
from assay.bridges.wasm.binary.syntax import Sort
from assay.bridges.wasm.binary.types import EXTERN, FUNC, FunctionType, Reference, ValueType
from assay.bridges.wasm.load import Linkable
from assay.bridges.wasm.translate.instance import Translated
from assay.runtime.linking.instance import Item, LinkedInstance, WasmFunction, function_of
from assay.runtime.linking.store import Store
from assay.spec.errors import ToolError
from assay.spec.ir import graph
from assay.spec.ir.types import I64, Type
from assay.spec.run.data import Datum, bits_of
from assay.spec.run.outcome import Ending, Outcome


class _References(NamedTuple):
    """The values of one type. Their store must be held while they are converted and used."""

    store: Store
    type: Reference

    def __str__(self) -> str:
        return str(self.type)

    def datum(self, value: Any) -> int:
        if value is None:
            if not self.type.nullable:
                raise TypeError("it cannot be None")
            return 0
        if self.type.heap == EXTERN:
            return self.store.refer(value)
        if not callable(value):
            raise TypeError(f"{type(value).__name__!r} is not callable")
        if (function := wasm_function(value)) is None:
            return self.store.refer(value)
        if self.type.heap not in (FUNC, function.type.name):
            raise TypeError(f"{value.name!r} is a {function.type.name}")
        self.store.join(function.store)
        return function.reference()

    def value(self, datum: Datum) -> Any:
        if not (reference := bits_of(datum, I64)):
            return None
        if reference in (objects := self.store.root.objects):
            return objects[reference]
        if (found := function_of(self.store, reference)) is None:
            raise ToolError(f"{reference:#x} is no reference: something wrote over the bytes of a table")
        link, function = found.instance, found.function
        assert isinstance(link, Linked)
        if function.external and function.name in link.host.imports:
            return link.host.imports[function.name]
        return Function(Hosted(link.host, link.engine, link), function)


def converted(store: Store, type: ValueType) -> Type | ReferenceType:
    return type if isinstance(type, Type) else _References(store, type)


class Linked(LinkedInstance):
    """It becomes the link of `instance`, but does not keep that alive."""

    def __init__(self, instance: Hosted, translated: Translated) -> None:
        super().__init__(translated, instance._engine)
        self.host = instance._host
        self._signatures: dict[graph.Function, Signature] = {}
        self.host.link, instance._link = weakref.ref(self), self

    @cached_property
    def called(self) -> dict[graph.Function, tuple[Sort, int]]:
        """The function that each of the IR's runs, or the global that it reads."""
        found = {each: (Sort.FUNCTION, index) for index, each in enumerate(self.scope.functions)}
        exports = (each for each in self.scope.binary.exports if each.name in self.translated.entries)
        return found | {self.translated.entries[each.name]: each[2:] for each in exports}

    def _converted(self, type: FunctionType) -> Signature:
        params, results = ([converted(self.store, each) for each in types] for types in type[:2])
        return params, results

    def signature(self, function: graph.Function) -> Signature:
        if function not in self._signatures and function in self.called:
            self._signatures[function] = self._converted(self.scope.binary.entry_type(*self.called[function]))
        return self._signatures.get(function, function.signature)

    def share(self, sort: Sort, index: int) -> Item:
        self.host.enter_store(self.store)
        with self.store:
            return self.item(sort, index)

    def run(self, function: graph.Function, args: Sequence[Datum]) -> Outcome:
        outcome = self.host.run(self.engine, function.name, lambda _: args)
        if outcome.ending is Ending.NO_FUEL:
            raise self.host.overdue()
        return outcome

    def call_object(self, target: object, type: FunctionType, args: Sequence[Datum]) -> Sequence[Datum]:
        if not callable(target):
            return super().call_object(target, type, args)
        name = getattr(target, "__name__", "")
        return call_python(self.host.begin_exchange(), target, name, self._converted(type), args)

    def check_time(self) -> None:
        engine: Any = self.engine
        if engine.interrupted:
            raise self.host.overdue()


def source_of(instance: Hosted) -> Linkable | None:
    """None unless it is of WebAssembly."""
    source = instance._engine.module.front_end
    return source if isinstance(source, Linkable) else None


def link_of(instance: Hosted) -> Linked:
    """A module that stands alone gets one only when something of it is first shared."""
    source = source_of(instance)
    assert source is not None
    with instance._host.lock:
        return instance._link if isinstance(instance._link, Linked) else Linked(instance, source.alone)


def exported(instance: Hosted, sort: Sort, name: str) -> Item:
    source = source_of(instance)
    known = (
        {name: index for name, (found, index) in source.exports.items() if found is sort} if source else {}
    )
    if name not in known:
        raise KeyError(absent(f"exported {sort}", name, known))
    return link_of(instance).share(sort, known[name])


def wasm_function(value: object) -> WasmFunction | None:
    """None for any other callable."""
    if not isinstance(value, Function) or source_of(value._instance) is None:
        return None
    link = link_of(value._instance)
    sort, index = link.called.get(value._function, (None, 0))
    item = link.share(sort, index) if sort is Sort.FUNCTION else None
    return item if isinstance(item, WasmFunction) else None
