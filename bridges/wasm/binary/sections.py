"""Decoding a module, section by section. Any fault is a `Refusal` with its byte offset."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.code import read_constant
from assay.bridges.wasm.binary.operators import OPERATORS
from assay.bridges.wasm.binary.reader import Reader
from assay.bridges.wasm.binary.syntax import (
    Binary,
    Body,
    Data,
    Elements,
    Export,
    Expression,
    Global,
    Import,
    Index,
    Limits,
    Placement,
    Sort,
    Table,
)
from assay.bridges.wasm.binary.types import FUNC, FUNCREF, Reference, function_type
from assay.bridges.wasm.refusal import Feature, Refusal, check_limit, in_function, malformed, unsupported
from assay.spec.ir.types import I32, I64

MAGIC = b"\0asm"
_VERSION = b"\1\0\0\0"
_COMPONENT_LAYER = b"\1\0"
_CUSTOM_SECTION = 0
_FUNCTION_TYPE, _GC_TYPES = 0x60, (0x4E, 0x4F, 0x50, 0x5E, 0x5F)
_TABLE_WITH_INITIALISER = 0x40
_FUNCTION_NAMES = 1
_HAS_MAX, _SHARED, _WIDE, _PAGE_SIZE = 1, 2, 4, 8
_NOT_ACTIVE, _EXPLICIT, _EXPRESSIONS = 1, 2, 4  # the flags of a segment
_END, _REF_FUNC = OPERATORS[0x0B], OPERATORS[0xD2]


def _index(reader: Reader) -> Index:
    return Index(reader.at, reader.unsigned())


def _define_type(reader: Reader) -> None:
    at, form = reader.at, reader.byte()
    if form in _GC_TYPES:
        raise unsupported(at, Feature.GC)
    if form != _FUNCTION_TYPE:
        raise malformed(at, f"malformed function type {form:#04x}")
    params = reader.vector(Reader.value_type, refusal.PARAMS, "parameters")
    results = reader.vector(Reader.value_type, refusal.RESULTS, "results")
    reader.types.append(function_type(params, results))


def _limits(reader: Reader, extensions: dict[int, Feature]) -> Limits:
    at, flags = reader.at, reader.byte()
    if flags & ~(_HAS_MAX | _WIDE | sum(extensions)):
        raise malformed(at, f"malformed limits flags {flags:#04x}")
    least, most = reader.unsigned(64), reader.unsigned(64) if flags & _HAS_MAX else None
    if flags & _PAGE_SIZE:
        reader.unsigned()
    for flag, feature in extensions.items():
        if flags & flag:
            raise unsupported(at, feature)
    return Limits(at, least, most, I64 if flags & _WIDE else I32)


def _memory(reader: Reader) -> Limits:
    return _limits(reader, {_SHARED: Feature.THREADS, _PAGE_SIZE: Feature.PAGE_SIZES})


def _table_type(reader: Reader) -> Table:
    type = reader.reference_type()
    return Table(_limits(reader, {}), type, [])


def _reserved(reader: Reader, what: str) -> None:
    if reader.byte():
        raise malformed(reader.at - 1, f"malformed {what}")


def _table(reader: Reader) -> Table:
    if reader.peek() != _TABLE_WITH_INITIALISER:
        return _table_type(reader)
    reader.byte()
    _reserved(reader, "table")
    return _table_type(reader)._replace(initial=read_constant(reader))


def _tag(reader: Reader) -> Index:
    _reserved(reader, "tag attribute")
    return _index(reader)


def _global_type(reader: Reader) -> Global:
    type, mutability = reader.value_type(), reader.byte()
    if mutability > 1:
        raise malformed(reader.at - 1, "malformed mutability")
    return Global(type, bool(mutability), [])


def _global(reader: Reader) -> Global:
    return _global_type(reader)._replace(initial=read_constant(reader))


def _sort(reader: Reader, what: str) -> Sort:
    at, code = reader.at, reader.byte()
    if code >= len(Sort):
        raise malformed(at, f"malformed {what} kind {code:#04x}")
    return Sort(code)


def _export(reader: Reader) -> Export:
    return Export(reader.at, reader.short_name(), _sort(reader, "export"), reader.unsigned())


def _placement(reader: Reader, flags: int) -> Placement | None:
    if flags & _NOT_ACTIVE:
        return None
    return Placement(_index(reader) if flags & _EXPLICIT else Index(reader.at, 0), read_constant(reader))


def _function_item(reader: Reader) -> Expression:
    at, index = _index(reader)
    return [(_REF_FUNC, index, at), (_END, None, at)]


def _elements(reader: Reader) -> Elements:
    at, flags = _index(reader)
    if flags > _NOT_ACTIVE | _EXPLICIT | _EXPRESSIONS:
        raise malformed(at, f"malformed element segment kind {flags}")
    placement = _placement(reader, flags)
    mode = flags & ~_EXPRESSIONS
    type = FUNCREF if flags & _EXPRESSIONS else Reference(FUNC, False)
    if mode and flags & _EXPRESSIONS:
        type = reader.reference_type()
    elif mode:
        _reserved(reader, "element kind")
    item = read_constant if flags & _EXPRESSIONS else _function_item
    items = reader.vector(item, refusal.TABLE_ENTRIES, "elements")
    return Elements(at, type, placement, mode == _NOT_ACTIVE, items)


def _data(reader: Reader) -> Data:
    at, flags = _index(reader)
    if flags > _EXPLICIT:
        raise malformed(at, f"malformed data segment kind {flags}")
    return Data(_placement(reader, flags), reader.take(reader.length()))


def _finish(reader: Reader, what: str) -> None:
    if reader.at != reader.end:
        raise malformed(reader.at, f"section size mismatch: the {what} ends before its stated size")


def _body(section: Reader) -> Body:
    at, reader = section.at, section.part()
    runs = reader.vector(lambda each: (each.unsigned(), each.value_type()), refusal.LOCALS, "runs of locals")
    count = sum(count for count, _ in runs)
    if count >> 32:
        raise malformed(at, "too many locals")
    check_limit(at, count, refusal.LOCALS, "locals")
    return Body(at, runs, reader.at, reader.end)


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self.binary = Binary(data)
        self.declared_bodies = 0

    def custom(self, reader: Reader) -> None:
        if reader.name() == "name":
            with suppress(Refusal):  # a fault in a custom section does not spoil the module
                self._names(reader)
        reader.at = reader.end

    def _names(self, reader: Reader) -> None:
        while reader.at < reader.end:
            kind, part = reader.byte(), reader.part()
            if kind == _FUNCTION_NAMES:
                names = part.vector(lambda each: (each.unsigned(), each.name()), refusal.FUNCTIONS, "names")
                self.binary.function_names = {index: name[: refusal.NAME_BYTES] for index, name in names}

    def types(self, reader: Reader) -> None:
        reader.defining = True
        reader.vector(_define_type, refusal.TYPES, "types")

    def _import(self, reader: Reader) -> Import:
        at, module, name, sort = reader.at, reader.short_name(), reader.short_name(), _sort(reader, "import")
        others = self.binary.of_sort(sort)
        others.append((_index, _table_type, _memory, _global_type, _tag)[sort](reader))
        return Import(at, module, name, sort, len(others) - 1)

    def imports(self, reader: Reader) -> None:
        self.binary.imports = reader.vector(self._import, refusal.IMPORTS, "imports")

    def functions(self, reader: Reader) -> None:
        declared = reader.vector(_index, refusal.FUNCTIONS, "functions")
        self.binary.functions += declared
        self.declared_bodies = len(declared)

    def tables(self, reader: Reader) -> None:
        self.binary.tables += reader.vector(_table, refusal.TABLES, "tables")

    def memories(self, reader: Reader) -> None:
        self.binary.memories += reader.vector(_memory, refusal.MEMORIES, "memories")

    def tags(self, reader: Reader) -> None:
        self.binary.tags += reader.vector(_tag, refusal.TAGS, "tags")

    def globals(self, reader: Reader) -> None:
        check_limit(reader.at, reader.end - reader.at, refusal.INITIALISER_BYTES, "bytes of globals")
        self.binary.globals += reader.vector(_global, refusal.GLOBALS, "globals")

    def exports(self, reader: Reader) -> None:
        self.binary.exports = reader.vector(_export, refusal.EXPORTS, "exports")

    def start(self, reader: Reader) -> None:
        self.binary.start = _index(reader)

    def elements(self, reader: Reader) -> None:
        check_limit(reader.at, reader.end - reader.at, refusal.INITIALISER_BYTES, "bytes of elements")
        self.binary.elements = reader.vector(_elements, refusal.SEGMENTS, "element segments")

    def data_count(self, reader: Reader) -> None:
        self.binary.data_count = reader.unsigned()

    def _code(self, reader: Reader) -> None:
        with in_function(len(self.binary.bodies)):
            self.binary.bodies.append(_body(reader))

    def code(self, reader: Reader) -> None:
        check_limit(reader.at, reader.end - reader.at, refusal.CODE_BYTES, "bytes of code")
        reader.vector(self._code, refusal.FUNCTIONS, "functions")

    def data(self, reader: Reader) -> None:
        self.binary.data = reader.vector(_data, refusal.SEGMENTS, "data segments")

    def check_counts(self, end: int) -> None:
        binary = self.binary
        if self.declared_bodies != len(binary.bodies):
            raise malformed(end, "function and code section have inconsistent lengths")
        if binary.data_count not in (None, len(binary.data)):
            raise malformed(end, "data count and data section have inconsistent lengths")


_SECTIONS: dict[int, Callable[[_Decoder, Reader], None]] = {  # in the order that a file must have
    _CUSTOM_SECTION: _Decoder.custom,
    1: _Decoder.types,
    2: _Decoder.imports,
    3: _Decoder.functions,
    4: _Decoder.tables,
    5: _Decoder.memories,
    13: _Decoder.tags,
    6: _Decoder.globals,
    7: _Decoder.exports,
    8: _Decoder.start,
    9: _Decoder.elements,
    12: _Decoder.data_count,
    10: _Decoder.code,
    11: _Decoder.data,
}
_RANK = {section: rank for rank, section in enumerate(_SECTIONS)}


def decode(data: bytes) -> Binary:
    decoder, rank = _Decoder(data), 0
    reader = Reader(data, 0, len(data), decoder.binary.types)
    if reader.take(len(MAGIC)) != MAGIC:
        raise malformed(0, "magic header not detected: this is not a WebAssembly binary")
    if (version := reader.take(len(_VERSION))) != _VERSION:
        if version.endswith(_COMPONENT_LAYER) and version[0]:
            raise unsupported(len(MAGIC), Feature.COMPONENTS)
        raise malformed(len(MAGIC), f"unknown binary version {int.from_bytes(version, 'little')}")
    while reader.at < reader.end:
        at, section = reader.at, reader.byte()
        if section not in _SECTIONS:
            raise malformed(at, f"malformed section id {section}")
        if section != _CUSTOM_SECTION:
            if _RANK[section] <= rank:
                raise malformed(at, f"section {section} is repeated or out of order")
            rank = _RANK[section]
        part = reader.part()
        _SECTIONS[section](decoder, part)
        _finish(part, "section")
    decoder.check_counts(reader.end)
    return decoder.binary
