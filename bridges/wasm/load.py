"""A .wasm or .wat file as a module of the IR, or as a diagnostic that says where it is at fault.

A place in a binary is line 1, with the byte offset as its column. The converter keeps no places,
so one in a text is where its function begins.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from assay.bridges.wasm.binary.sections import decode
from assay.bridges.wasm.binary.syntax import Binary, Sort
from assay.bridges.wasm.binary.types import Reference
from assay.bridges.wasm.binary.validate import validate
from assay.bridges.wasm.refusal import Cause, Feature, Refusal, unsupported
from assay.bridges.wasm.text import SYNTAX, BadText, Text, function_starts, to_binary
from assay.bridges.wasm.translate.instance import Translated, boundary_types, is_open, translate
from assay.bridges.wasm.translate.state import Aliases
from assay.spec.collector import collector_paused
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location, Locations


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


class Linkable:
    """A valid module, with its translations. Each keeps this as its `front_end`."""

    def __init__(self, binary: Binary, origin: Origin) -> None:
        self.binary = binary
        self.origin = origin
        self.exports: dict[str, tuple[Sort, int]] = {each.name: each[2:] for each in binary.exports}
        self.digest: str | None = None  # of its file
        self._linked: dict[str, Translated] = {}

    @cached_property
    def links(self) -> bool:
        """Whether more than numbers can enter or leave an instance, or a tail call can."""
        state = any(each.sort is not Sort.FUNCTION for each in self.binary.imports)
        references = any(isinstance(each, Reference) for each in boundary_types(self.binary))
        return state or references or is_open(self.binary)

    @cached_property
    def alone(self) -> Translated:
        with collector_paused():
            translated = translate(self.binary, self.origin.locate)
        translated.module.front_end = self
        return translated

    def linked(self, aliases: Aliases) -> Translated:
        if (key := repr(aliases)) not in self._linked:
            with collector_paused():
                translated = translate(self.binary, self.origin.locate, aliases)
            translated.module.digest = self.digest and f"{self.digest} linked {key}"
            translated.module.front_end = self
            self._linked[key] = translated
        return self._linked[key]


class Translation:
    """Of a module that stands alone."""

    def __init__(self, data: bytes, origin: Origin) -> None:
        with origin.reporting(), collector_paused():
            self.linkable = Linkable(checked(data), origin)
            for tag in self.linkable.binary.tags:
                raise unsupported(tag.at, Feature.EXCEPTIONS)
            self.module, _, entries, _, self.imports = self.linkable.alone
        self.entries = frozenset(entries)  # the exports that can be called
        self.origin = origin


def checked(data: bytes) -> Binary:
    binary = decode(data)
    validate(binary)
    return binary


def translate_binary(data: bytes, name: str) -> Translation:
    return Translation(data, Origin(name))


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
    return Translation(data, Origin(name, text, nodes[0].start if nodes else 0, function_starts(fields)))
