"""A .wasm or .wat file as a module of the IR, or as a diagnostic that says where it is at fault.

A place in a binary is line 1, with the byte offset as its column. The converter keeps no places,
so one in a text is where its function begins.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from assay.bridges.wasm.binary.sections import decode
from assay.bridges.wasm.binary.syntax import Binary, Import
from assay.bridges.wasm.binary.validate import validate
from assay.bridges.wasm.refusal import Cause, Refusal
from assay.bridges.wasm.text import SYNTAX, BadText, Text, function_starts, to_binary
from assay.bridges.wasm.translate.instance import instantiate
from assay.bridges.wasm.translate.store import Store
from assay.spec.collector import collector_paused
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location, Locations
from assay.spec.ir.module import Module


class Origin:
    """Where a binary came from. `functions` are positions in `text`, one for each body."""

    def __init__(
        self, name: str, text: Text | None = None, start: int = 0, functions: list[int] | None = None
    ) -> None:
        self.name = name
        self._text = text
        self._whole = text.location(start) if text else None
        self._functions = [text.location(each) for each in functions or ()] if text else []

    def locate(self, function: int | None, offset: int) -> Locations:
        if function is not None and function < len(self._functions):
            return (self._functions[function],)
        return (self._whole or Location(self.name, 1, offset),)

    def diagnostic(self, fault: Refusal) -> Diagnostic:
        (where,) = self.locate(fault.function, fault.offset)
        what = f"not supported: {fault}" if fault.cause is Cause.UNSUPPORTED else str(fault)
        message = f"{what}, at byte offset {fault.offset} ({fault.offset:#x})"
        if self._text is None:
            return Diagnostic(fault.cause.value, message, where)
        return self._text.diagnostic(fault.cause.value, f"{message} of the binary form", where)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except Refusal as fault:
            raise InvalidInput([self.diagnostic(fault)]) from None


class Translation(NamedTuple):
    module: Module
    imports: dict[str, Import]  # by the names of their external functions
    entries: frozenset[str]  # the exports that can be called
    origin: Origin


def checked(data: bytes) -> Binary:
    binary = decode(data)
    validate(binary)
    return binary


def _translate(data: bytes, origin: Origin) -> Translation:
    with origin.reporting(), collector_paused():
        store = Store()
        instance = instantiate(store, checked(data), origin.locate)
        return Translation(store.finish(), instance.externs, frozenset(instance.entries), origin)


def translate_binary(data: bytes, name: str) -> Translation:
    return _translate(data, Origin(name))


def translate_text(source: str, name: str) -> Translation:
    text = Text(source, name)
    nodes = text.nodes()
    try:
        data = to_binary(text.source)
    except BadText as error:
        raise InvalidInput(
            [text.diagnostic(SYNTAX, str(error), Location(name, error.line, error.column))]
        ) from None
    fields = nodes[0].items if nodes and nodes[0].head == "module" else nodes
    return _translate(data, Origin(name, text, nodes[0].start if nodes else 0, function_starts(fields)))
