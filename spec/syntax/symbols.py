"""The one namespace of a module's spaces, globals, records and functions."""

from typing import TypeVar

from assay.spec.diagnostics import AlreadyReported, Fault, closest, shown
from assay.spec.ir.graph import Function, Value
from assay.spec.ir.module import Global, Module, Record, Region, Space
from assay.spec.ir.types import Kind, Type, spell_symbol

Symbol = TypeVar("Symbol", bound=Value | Record)

_NOUNS: dict[type, str] = {
    Space: "space",
    Global: "global",
    Region: "space or global",
    Record: "record",
    Function: "function",
    Value: "space, global or function",
}


class Symbols:
    def __init__(self, module: Module, damaged: set[str]) -> None:
        self.module = module
        self.damaged = damaged
        self.defined: dict[str, Value | Record] = {}
        self._indices: dict[Function, int] = {}

    def find(self, name: str, kind: type[Symbol]) -> Symbol:
        found = self.defined.get(name)
        if isinstance(found, kind):
            return found
        spelled, noun = spell_symbol(name), _NOUNS[kind]
        if found is not None:
            raise Fault("wrong-kind", f"{shown(spelled)} is a {_NOUNS[type(found)]}, not a {noun}", spelled)
        if name in self.damaged:
            raise AlreadyReported
        others = (spell_symbol(other) for other, each in self.defined.items() if isinstance(each, kind))
        raise Fault(
            "undefined-symbol", f"there is no {noun} {shown(spelled)}", spelled, closest(spelled, others)
        )

    def index_of(self, name: str) -> int:
        """Only once every function has been defined."""
        self._indices = self._indices or self.module.function_indices()
        return self._indices[self.find(name, Function)]

    def check_type(self, type: Type | None) -> None:
        if type is not None and type.kind is Kind.SPACE:
            self.find(type.space, Space)
