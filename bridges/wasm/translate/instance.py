"""Translating a validated module: its functions, its start and its exports.

A module that *stands alone* owns the memories, tables and globals that it imports. The first two start as
small and as empty as their types allow, and an external function gives a global its first value. One that
is translated for linking leaves them to the host, which may also change its exported tables, and it may be
open (see `items.py`).

`wasm.start` does its work once, and each export calls it first, so no caller can see the module
uninitialised.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from struct import pack
from typing import NamedTuple

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.syntax import UNKNOWN_CALLEE, Binary, Import, Sort
from assay.bridges.wasm.binary.types import NOTHING, ValueType, in_ir, is_function_reference
from assay.bridges.wasm.refusal import Budget, in_function
from assay.bridges.wasm.translate import helpers
from assay.bridges.wasm.translate.body import translate_body
from assay.bridges.wasm.translate.calls import needs_step
from assay.bridges.wasm.translate.declarations import START, Declarations
from assay.bridges.wasm.translate.helpers import address
from assay.bridges.wasm.translate.items import SLOT_BYTES, Global, Locator, Opening, Scope, Transfer
from assay.bridges.wasm.translate.state import Aliases, State
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, DeferredBody, Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import I32, I64, Signature
from assay.spec.ops.opcode import TrapKind

_FRESH, _BEGUN, _STARTED = range(3)
_CARRIED_BY_INSTRUCTION = 200  # the most for a deferred body, so that work stays in proportion to the file


class Translated(NamedTuple):
    """`entries` has what the host calls for each export: a function, or one that reads a global."""

    module: Module
    scope: Scope
    entries: dict[str, Function]
    start: Function | None
    externs: dict[str, Import]  # by their names in the IR


def boundary_types(binary: Binary, through: Sequence[Sort] = tuple(Sort)) -> list[ValueType]:
    """Those of the values that can enter or leave an instance."""
    found: list[ValueType] = []
    items = [(each.sort, each.number) for each in binary.imports]
    for sort, index in items + [(each.sort, each.number) for each in binary.exports]:
        if sort not in through:
            continue
        if sort is Sort.FUNCTION:
            found += binary.type_of(index).params + binary.type_of(index).results
        elif sort in (Sort.TABLE, Sort.GLOBAL):
            found.append(binary.of_sort(sort)[index].type)
    return found


def is_open(binary: Binary) -> bool:
    """A tail call of an import needs a reference to it."""
    callees = [callee for each in binary.summaries for callee in each.tail_callees]
    leaves = binary.first_body > 0 and any(callee < binary.first_body for callee in callees)
    return leaves or any(map(is_function_reference, boundary_types(binary)))


class _Translation:
    def __init__(self, binary: Binary, locator: Locator) -> None:
        self.binary = binary
        self.locator = locator
        self.scope = Scope(binary)
        self.declarations = Declarations(binary, self.scope.indices)

    def declare_functions(self) -> None:
        binary, declarations = self.binary, self.declarations
        known: dict[tuple[str, str, str], Function] = {}
        for wanted in (each for each in binary.imports if each.sort is Sort.FUNCTION):
            type = binary.type_of(wanted.number)
            key = wanted.module, wanted.name, type.name
            if key not in known:
                known[key] = declarations.extern(wanted, type.signature)
            self.scope.functions.append(known[key])
        for place, body in enumerate(binary.bodies):  # they are named once it is known what the exports call
            function = declarations.add(Function("", binary.type_of(binary.first_body + place).signature))
            function.locations = self.locator(place, body.at)
            self.scope.functions.append(function)

    def name_functions(self, *, by_exports: bool) -> None:
        for index in range(self.binary.first_body, len(self.binary.functions)):
            default, declarations = (
                self.binary.function_names.get(index) or f"func.{index}",
                self.declarations,
            )
            name = (
                declarations.name(Sort.FUNCTION, index, default)
                if by_exports
                else declarations.claim(default)
            )
            self.scope.functions[index].name = name

    def open(self) -> None:
        call = self.declarations.function("wasm.call", Signature((I64,), ()))
        call.external = True
        self.scope.opening = Opening(self.declarations.variable(0), call)

    def declare_steps(self) -> None:
        binary, scope, declarations = self.binary, self.scope, self.declarations
        for index in range(binary.first_body, len(binary.functions)):
            if needs_step(binary, index, scope.opening is not None):
                scope.steps[index] = declarations.function(
                    f"{scope.functions[index].name}.step", helpers.STEP
                )
                scope.steps[index].locations = scope.functions[index].locations
        if scope.steps or scope.opening:
            widest = max((len(types) for each in binary.types for types in each.signature), default=0)
            scope.transfer = Transfer(declarations.variables(bytes(SLOT_BYTES * (1 + widest))))
        if scope.steps:
            scope.run_steps = declarations.function("wasm.steps", helpers.RUN_STEPS)
            helpers.define_run_steps(scope.run_steps)
        for index, step in scope.steps.items():
            helpers.define_stepping(scope, scope.functions[index], step)

    def define_rows(self) -> None:
        binary, scope = self.binary, self.scope
        names: dict[Signature, str] = {}
        for type in binary.types:
            scope.type_numbers.setdefault(type.name, len(scope.type_numbers) + 1)
            if names.setdefault(type.signature, type.name) != type.name:
                scope.ambiguous.add(type.signature)
        if scope.ambiguous or any(UNKNOWN_CALLEE in each.tail_callees for each in binary.summaries):
            rows = {0: bytes(8)}
            for index, function in enumerate(scope.functions):
                step = scope.indices[scope.steps[index]] if index in scope.steps else 0
                rows[scope.indices[function]] = pack(
                    "<2I", scope.type_numbers[binary.type_of(index).name], step
                )
            scope.rows = self.declarations.constant(b"".join(rows.values()))

    def define_bodies(self) -> None:
        """A body is translated when it is needed, unless it might pass a limit."""
        binary, budget = self.binary, Budget()
        for place, (instructions, most_carried, _) in enumerate(binary.summaries):
            index = binary.first_body + place
            function = self.scope.steps.get(index) or self.scope.functions[index]
            if most_carried <= min(_CARRIED_BY_INSTRUCTION * instructions, refusal.CARRIED_VALUES):
                build = partial(translate_body, self.scope, place, self.locator, None)
                function.deferred = DeferredBody((instructions + 1) // 2, build)
            else:
                with in_function(place):
                    translate_body(self.scope, place, self.locator, budget, function, {})

    def define_start(self, work: Block) -> Function:
        """`work` has all that comes before the start function."""
        function = self.declarations.add(work.function)
        function.name = self.declarations.start_name
        entry, fresh, started, failed = map(function.add_block, ("entry", "fresh", "started", "failed"))
        function.blocks.append(work)
        cursor = Cursor(entry)
        progress = address(cursor, self.declarations.variable(_FRESH))
        cursor.emit(
            "switch", cursor.emit("load", progress, type=I32), failed, fresh, started, attr=(_FRESH, _STARTED)
        )
        Cursor(failed).emit("trap", attr=TrapKind.USER)
        Cursor(started).emit("ret")
        cursor.at = fresh
        cursor.emit("store", Constant(I32, _BEGUN), progress)
        cursor.emit("br", work)
        cursor.at = work
        if self.binary.start is not None:
            cursor.emit("call", self.scope.functions[self.binary.start.value])
        cursor.emit("store", Constant(I32, _STARTED), progress)
        cursor.emit("ret")
        return function

    def entry(self, name: str, item: Function | Global, start: Function | None) -> Function:
        if isinstance(item, Function) and item.name == name:
            return item
        signature = item.signature if isinstance(item, Function) else Signature((), (in_ir(item.type),))
        function = self.declarations.add(Function(name, signature))
        cursor = Cursor(function.add_block())
        if start is not None:
            cursor.emit("call", start)
        if isinstance(item, Function):
            cursor.emit("ret", *cursor.emit("call", item, *function.params).results)
        elif item.cell is None:
            cursor.emit("ret", Constant(in_ir(item.type), item.bits))
        else:
            cursor.emit("ret", cursor.emit("load", address(cursor, item.cell), type=in_ir(item.type)))
        return function


def translate(binary: Binary, locator: Locator, aliases: Aliases | None = None) -> Translated:
    """Without `aliases`, the module stands alone."""
    work = _Translation(binary, locator)
    scope, declarations = work.scope, work.declarations
    work.declare_functions()
    if aliases is not None and is_open(binary):
        work.open()
    initialising = Block(Function(START, NOTHING.signature), "initialise")
    State(scope, declarations, locator, initialising, aliases).define()
    needs_start = binary.start is not None or initialising.first is not None
    work.name_functions(by_exports=not needs_start)
    work.declare_steps()
    work.define_rows()
    work.define_bodies()
    start = work.define_start(initialising) if needs_start else None
    entries = {
        name: work.entry(declarations.export_names[name], scope.of_sort(sort)[index], start)
        for _, name, sort, index in binary.exports
        if sort in (Sort.FUNCTION, Sort.GLOBAL)
    }
    return Translated(declarations.finish(), scope, entries, start, declarations.externs)
