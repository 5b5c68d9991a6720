"""From a draft to a verified module.

A fault does not stop the work. What depends on a faulty definition is skipped in silence, and the rest
is still checked, so that one run reports several faults and no echoes of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from assay.spec import limits
from assay.spec.diagnostics import AlreadyReported, Fault, Reporter, counted, shown
from assay.spec.draft.body import BodyAssembler
from assay.spec.draft.symbols import Symbols, spell_symbol
from assay.spec.draft.tree import DataDraft, FunctionDraft, ModuleDraft, ParameterDraft, RecordDraft
from assay.spec.ir.graph import Function, Parameter
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Data, Global, Module, Record, Region, Space
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Stage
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


def _function(draft: FunctionDraft, symbols: Symbols) -> Function:
    signature = draft.signature
    for type in (*signature.params, *signature.results):
        symbols.check_type(type)
    function = Function(draft.name, signature, external=draft.external, pure=draft.pure)
    function.locations = draft.locations
    types = (signature if symbols.module.stage is Stage.SOURCE else signature.flattened).params
    params = draft.params or [ParameterDraft("", None)] * len(types) * draft.external
    if len(params) != len(types):
        message = f"the signature needs {counted(len(types), 'parameter')}, not {len(params)}"
        raise Fault("operand-count", message)
    function.params = [Parameter(function, type, *param) for type, param in zip(types, params, strict=True)]
    return function


def _record(draft: RecordDraft, symbols: Symbols) -> Record:
    fields: dict[str, Type | Record] = {}
    for name, type in draft.fields:
        if name in fields:
            raise Fault("duplicate-name", f"the record has two fields named {shown(name)}", name)
        if isinstance(type, Type):
            symbols.check_type(type)
        fields[name] = type if isinstance(type, Type) else symbols.find(type, Record)
    record = Record(draft.name, list(fields.items()))
    record.locations = draft.locations
    return record


def _define_records(drafts: dict[str, RecordDraft], symbols: Symbols, reporter: Reporter) -> None:
    """Inner records first. Until it is defined, a record counts as damaged."""
    symbols.damaged.update(drafts)
    pending = dict(drafts)
    while pending:
        root = pending.pop(next(reversed(pending)))
        path = {root.name: iter(root.fields)}
        while path:
            draft = drafts[next(reversed(path))]
            with reporting(reporter, draft.locations):
                inner = next(path[draft.name], None)
                if inner is None:
                    del path[draft.name]
                    symbols.defined[draft.name] = _record(draft, symbols)
                elif isinstance(name := inner[1], str) and name in path:
                    spelled = spell_symbol(name)
                    raise Fault("recursive-record", f"the record {shown(spelled)} contains itself", spelled)
                elif isinstance(name, str) and name in pending:
                    if len(path) >= limits.NESTING:
                        path.clear()
                        pending.clear()
                        raise Fault("nesting-too-deep", f"records may nest {limits.NESTING} deep")
                    path[name] = iter(pending.pop(name).fields)
    for name in drafts:
        if isinstance(record := symbols.defined.get(name), Record):
            symbols.module.records[name] = record


def _add_data(draft: DataDraft, symbols: Symbols) -> None:
    region = symbols.find(draft.region, Region)
    symbols.check_type(draft.type)
    items = draft.items
    payload = items if isinstance(items, bytes) else encode_payload(draft.type, items, symbols.index_of)
    region.data.append(Data(draft.offset, payload, draft.type, draft.locations))


def assemble(draft: ModuleDraft, reporter: Reporter) -> Symbols:
    """The module is the result's `module`. It is valid only if nothing was reported."""
    module = Module(draft.stage)
    symbols = Symbols(module, draft.damaged)
    distinct: dict[str, Region | RecordDraft | FunctionDraft] = {}
    for definition in draft.definitions:
        first = distinct.setdefault(definition.name, definition)
        if first is not definition:
            spelled = spell_symbol(definition.name)
            message = f"{shown(spelled)} is already defined on line {first.locations[0].line}"
            reporter.report(Fault("duplicate-name", message, spelled), definition.locations[0])
        elif isinstance(definition, Space):
            symbols.defined[definition.name] = module.spaces[definition.name] = definition
        elif isinstance(definition, Global):
            symbols.defined[definition.name] = module.globals[definition.name] = definition
    functions = [each for each in distinct.values() if isinstance(each, FunctionDraft)]
    symbols.damaged.update(each.name for each in functions)
    for each in functions:
        with reporting(reporter, each.locations):
            symbols.defined[each.name] = module.functions[each.name] = _function(each, symbols)
    records = {name: each for name, each in distinct.items() if isinstance(each, RecordDraft)}
    _define_records(records, symbols, reporter)
    for data in draft.data:
        with reporting(reporter, data.locations):
            _add_data(data, symbols)
    check_definitions(module, reporter)
    for each in functions:
        function = module.functions.get(each.name)
        if function and not each.external and BodyAssembler(each, function, symbols, reporter).run():
            check_function(module, function, reporter)
    return symbols
