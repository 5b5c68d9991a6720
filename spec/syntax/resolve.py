"""From a syntax tree to a verified module.

A fault does not stop the work. What depends on a faulty definition is skipped in silence, and the rest
is still checked, so that one run reports several faults and no echoes of them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from assay.spec import limits
from assay.spec.diagnostics import AlreadyReported, Fault, Reporter, counted, shown
from assay.spec.ir.graph import Function, Parameter
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Data, Global, Module, Record, Region, Space
from assay.spec.ir.types import Type, spell_symbol
from assay.spec.ops.opcode import Stage
from assay.spec.syntax.body import BodyResolver
from assay.spec.syntax.symbols import Symbols
from assay.spec.syntax.tree import ParsedData, ParsedFunction, ParsedModule, ParsedParameter, ParsedRecord
from assay.spec.text.literals import encode_payload
from assay.spec.verify.definitions import check_definitions
from assay.spec.verify.function import check_function


@contextmanager
def reporting(reporter: Reporter, locations: Locations) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        reporter.report(fault, locations[0])
    except AlreadyReported:
        pass


def _function(parsed: ParsedFunction, symbols: Symbols) -> Function:
    signature = parsed.signature
    for type in (*signature.params, *signature.results):
        symbols.check_type(type)
    function = Function(parsed.name, signature, external=parsed.external, pure=parsed.pure)
    function.locations = parsed.locations
    types = (signature if symbols.module.stage is Stage.SOURCE else signature.flattened).params
    params = parsed.params or [ParsedParameter("", None)] * len(types) * parsed.external
    if len(params) != len(types):
        message = f"the signature needs {counted(len(types), 'parameter')}, not {len(params)}"
        raise Fault("operand-count", message)
    function.params = [Parameter(function, type, *param) for type, param in zip(types, params, strict=True)]
    return function


def _record(parsed: ParsedRecord, symbols: Symbols) -> Record:
    fields: dict[str, Type | Record] = {}
    for name, type in parsed.fields:
        if name in fields:
            raise Fault("duplicate-name", f"the record has two fields named {shown(name)}", name)
        if isinstance(type, Type):
            symbols.check_type(type)
        fields[name] = type if isinstance(type, Type) else symbols.find(type, Record)
    record = Record(parsed.name, list(fields.items()))
    record.locations = parsed.locations
    return record


def _define_records(records: dict[str, ParsedRecord], symbols: Symbols, reporter: Reporter) -> None:
    """Inner records first. Until it is defined, a record counts as damaged."""
    symbols.damaged.update(records)
    pending = dict(records)
    while pending:
        root = pending.pop(next(reversed(pending)))
        path = {root.name: iter(root.fields)}
        while path:
            parsed = records[next(reversed(path))]
            with reporting(reporter, parsed.locations):
                inner = next(path[parsed.name], None)
                if inner is None:
                    del path[parsed.name]
                    symbols.defined[parsed.name] = _record(parsed, symbols)
                elif isinstance(name := inner[1], str) and name in path:
                    spelled = spell_symbol(name)
                    raise Fault("recursive-record", f"the record {shown(spelled)} contains itself", spelled)
                elif isinstance(name, str) and name in pending:
                    if len(path) >= limits.NESTING:
                        path.clear()
                        pending.clear()
                        raise Fault("nesting-too-deep", f"records may nest {limits.NESTING} deep")
                    path[name] = iter(pending.pop(name).fields)
    for name in records:
        if isinstance(record := symbols.defined.get(name), Record):
            symbols.module.records[name] = record


def _add_data(parsed: ParsedData, symbols: Symbols) -> None:
    region = symbols.find(parsed.region, Region)
    symbols.check_type(parsed.type)
    items = parsed.items
    payload = items if isinstance(items, bytes) else encode_payload(parsed.type, items, symbols.index_of)
    region.data.append(Data(parsed.offset, payload, parsed.type, parsed.locations))


def resolve(parsed: ParsedModule, reporter: Reporter) -> Symbols:
    """The module is the result's `module`. It is valid only if nothing was reported."""
    module = Module(parsed.stage)
    symbols = Symbols(module, parsed.damaged)
    distinct: dict[str, Region | ParsedRecord | ParsedFunction] = {}
    for definition in parsed.definitions:
        first = distinct.setdefault(definition.name, definition)
        if first is not definition:
            spelled = spell_symbol(definition.name)
            message = f"{shown(spelled)} is already defined on line {first.locations[0].line}"
            reporter.report(Fault("duplicate-name", message, spelled), definition.locations[0])
        elif isinstance(definition, Space):
            symbols.defined[definition.name] = module.spaces[definition.name] = definition
        elif isinstance(definition, Global):
            symbols.defined[definition.name] = module.globals[definition.name] = definition
    functions = [each for each in distinct.values() if isinstance(each, ParsedFunction)]
    symbols.damaged.update(each.name for each in functions)
    for each in functions:
        with reporting(reporter, each.locations):
            symbols.defined[each.name] = module.functions[each.name] = _function(each, symbols)
    records = {name: each for name, each in distinct.items() if isinstance(each, ParsedRecord)}
    _define_records(records, symbols, reporter)
    for data in parsed.data:
        with reporting(reporter, data.locations):
            _add_data(data, symbols)
    check_definitions(module, reporter)
    for each in functions:
        function = module.functions.get(each.name)
        if function and not each.external and BodyResolver(each, function, symbols, reporter).run():
            check_function(module, function, reporter)
    return symbols
