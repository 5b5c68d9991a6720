"""Instantiating a validated module into a store: its items, segments, start function and exports.

The IR has no step of instantiation, only initial data. Whatever needs one (a start function, or a
segment that traps or lies in another instance's space) goes into the function `wasm.start`. It does
its work once, and each export calls it first, so no caller can see the module uninitialised.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import (
    MOST_PAGES,
    PAGE_BITS,
    Binary,
    Expression,
    Import,
    Placement,
    Sort,
)
from assay.bridges.wasm.refusal import Budget, Feature, in_function, unsupported
from assay.bridges.wasm.translate.body import translate_body
from assay.bridges.wasm.translate.items import (
    ENTRY_BITS,
    Cell,
    Global,
    Item,
    Locator,
    Memory,
    Scope,
    Segment,
    Table,
)
from assay.bridges.wasm.translate.store import Store
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, DeferredBody, Function, Value
from assay.spec.ir.module import Data, Space
from assay.spec.ir.types import I32, I64, Signature
from assay.spec.ops.opcode import Form, TrapKind
from assay.spec.ops.table import OPS
from assay.spec.semantics.concrete import evaluator

START = "wasm.start"
_FRESH, _BEGUN, _STARTED = range(3)
_CARRIED_BY_INSTRUCTION = 200  # the most for a deferred body, so that work stays in proportion to the file


class Instance(NamedTuple):
    """`entries` has what the host calls for each export: a function, or one that reads a global."""

    exports: dict[str, Item]
    entries: dict[str, Function]
    start: Function | None
    externs: dict[str, Import]  # by their names in the IR


class _Write(NamedTuple):
    """An active segment."""

    at: int
    space: Space
    offset: int
    payload: bytes


def _address(cursor: Cursor, cell: Cell) -> Value:
    return cursor.emit("addr", cell.space, Constant(I64, cell.offset))


class _Instantiation:
    def __init__(self, store: Store, binary: Binary, locator: Locator) -> None:
        self.store = store
        self.binary = binary
        self.locator = locator
        self.scope = Scope(binary)
        self.items: Sequence[list[Any]] = (
            self.scope.functions,
            self.scope.tables,
            self.scope.memories,
            self.scope.globals,
        )
        self.externs: dict[str, Import] = {}
        self.own_spaces: set[Space] = set()
        self.writes: list[_Write] = []
        self.written_at_start: set[Space] = set()
        # Exports choose their names first.
        self.export_names = {
            name: store.claim(name) for name in sorted((e.name for e in binary.exports), reverse=True)
        }
        self.start_name = store.claim(START)
        self.exported = {
            (each.sort, each.number): self.export_names[each.name] for each in binary.exports[::-1]
        }

    def name(self, sort: Sort, index: int, default: str) -> str:
        return self.exported.get((sort, index)) or self.store.claim(default)

    def value(self, expression: Expression) -> int:
        """Of a constant expression. A function reference is its index in the IR."""
        stack: list[int] = []
        for operator, immediate, _ in expression[:-1]:
            match operator.family:
                case Family.CONST:
                    stack.append(immediate)
                case Family.REF_NULL:
                    stack.append(0)
                case Family.REF_FUNC:
                    stack.append(self.store.index(self.scope.functions[immediate]))
                case Family.GLOBAL_GET:
                    stack.append(self.scope.globals[immediate].bits)
                case _:
                    stack[-2:] = [evaluator(Form(OPS[operator.ir], operator.results[0]))(*stack[-2:])]
        return stack[0]

    def import_from_host(self, wanted: Import) -> Function:
        if wanted.sort is not Sort.FUNCTION:
            raise unsupported(wanted.at, Feature.HOST_STATE)
        name, signature = f"{wanted.module}.{wanted.name}", self.binary.signature(wanted.number)
        repeated = name in self.externs and self.externs[name].module == wanted.module
        if repeated and (earlier := self.store.module.functions[name]).signature == signature:
            return earlier
        function = self.store.function(self.store.claim(name), signature, external=True)
        self.externs[function.name] = wanted
        return function

    def define_state(self) -> None:
        binary, scope, store = self.binary, self.scope, self.store
        for index, limits in list(enumerate(binary.memories))[len(scope.memories) :]:
            most = MOST_PAGES if limits.max is None else limits.max
            space = store.space(
                self.name(Sort.MEMORY, index, "memory"), limits.min << PAGE_BITS, most << PAGE_BITS
            )
            scope.memories.append(Memory(space, limits))
            self.own_spaces.add(space)
        for index, limits in list(enumerate(binary.tables))[len(scope.tables) :]:
            space = store.space(self.name(Sort.TABLE, index, "table"), limits.min << ENTRY_BITS)
            scope.tables.append(Table(space, limits))
            self.own_spaces.add(space)
        for type, mutable, initial in binary.globals[len(scope.globals) :]:
            bits = self.value(initial)
            scope.globals.append(Global(type, bits, store.variable(bits) if mutable else None))

    def needs_start(self) -> bool:
        """Known before any function is declared, since it decides what bears the exports' names."""
        binary, scope = self.binary, self.scope
        placed: list[tuple[Placement | None, Sequence[Memory | Table], int, int]] = [
            *((each.placement, scope.tables, len(each.items), ENTRY_BITS) for each in binary.elements),
            *((each.placement, scope.memories, len(each.payload), 0) for each in binary.data),
        ]
        for placement, targets, count, shift in placed:
            if placement is not None:
                space = targets[placement.target.value].space
                if space not in self.own_spaces or self.value(placement.offset) + count << shift > space.size:
                    return True
        return binary.start is not None

    def declare_functions(self, *, named_by_exports: bool) -> None:
        for place, body in enumerate(self.binary.bodies):
            index = self.binary.first_body + place
            default = self.binary.function_names.get(index) or f"func.{index}"
            name = self.name(Sort.FUNCTION, index, default) if named_by_exports else self.store.claim(default)
            self.scope.functions.append(self.store.function(name, self.binary.signature(index)))
            self.scope.functions[-1].locations = self.locator(place, body.at)

    def passive(self, payload: bytes) -> Segment:
        return Segment(self.store.constant(payload), self.store.variable(len(payload)))

    def place(
        self, placement: Placement, targets: Sequence[Memory | Table], shift: int, payload: bytes
    ) -> None:
        at, index = placement.target
        self.writes.append(_Write(at, targets[index].space, self.value(placement.offset) << shift, payload))

    def define_segments(self) -> None:
        scope = self.scope
        for placement, passive, items in self.binary.elements:
            payload = b"".join(self.value(item).to_bytes(1 << ENTRY_BITS, "little") for item in items)
            scope.elements.append(self.passive(payload) if passive else None)
            if placement is not None:
                self.place(placement, scope.tables, ENTRY_BITS, payload)
        for placement, payload in self.binary.data:
            scope.data.append(None if placement else self.passive(payload))
            if placement is not None:
                self.place(placement, scope.memories, 0, payload)

    def write_initial_data(self) -> None:
        """Leaves the segments that must wait for the start. None may overtake one that traps."""
        waiting: list[_Write] = []
        for write in self.writes:
            _, space, offset, payload = write
            if waiting or space not in self.own_spaces or offset + len(payload) > space.size:
                waiting.append(write)
                self.written_at_start.add(space)
            elif payload:
                space.data.append(Data(offset, payload))
        self.writes = waiting

    def define_bodies(self) -> None:
        """A body is translated when it is needed, unless it might pass a limit."""
        binary, budget = self.binary, Budget()
        for place, (instructions, most_carried) in enumerate(binary.summaries):
            function = self.scope.functions[binary.first_body + place]
            if most_carried <= min(_CARRIED_BY_INSTRUCTION * instructions, refusal.CARRIED_VALUES):
                build = partial(translate_body, self.scope, place, self.locator, None)
                function.deferred = DeferredBody((instructions + 1) // 2, build)
            else:
                with in_function(place):
                    translate_body(self.scope, place, self.locator, budget, function, {})

    def seal(self) -> None:
        """Declare what cannot change in a module that stands alone, since a compiler gains by it."""
        for index, (space, _) in enumerate(self.scope.tables):
            space.readonly = index not in self.binary.written_tables and space not in self.written_at_start
        for index, (space, _) in enumerate(self.scope.memories):
            if index not in self.binary.grown_memories and (Sort.MEMORY, index) not in self.exported:
                space.max = space.size

    def define_start(self) -> Function:
        function = self.store.function(self.start_name, Signature((), ()))
        entry, fresh, started, failed = map(function.add_block, ("entry", "fresh", "started", "failed"))
        cursor = Cursor(entry)
        progress = _address(cursor, self.store.variable(_FRESH))
        cursor.emit(
            "switch", cursor.emit("load", progress, type=I32), failed, fresh, started, attr=(_FRESH, _STARTED)
        )
        Cursor(failed).emit("trap", attr=TrapKind.USER)
        Cursor(started).emit("ret")
        cursor.at = fresh
        cursor.emit("store", Constant(I32, _BEGUN), progress)
        for at, space, offset, payload in self.writes:
            cursor.locations = self.locator(None, at)
            ends = _address(cursor, Cell(space, offset)), _address(cursor, self.store.constant(payload))
            cursor.emit("copy", *ends, Constant(I64, len(payload)))
        if self.binary.start is not None:
            cursor.emit("call", self.scope.functions[self.binary.start.value])
        cursor.emit("store", Constant(I32, _STARTED), progress)
        cursor.emit("ret")
        return function

    def entry(self, name: str, item: Function | Global, start: Function | None) -> Function:
        if isinstance(item, Function) and item.name == name:
            return item
        signature = item.signature if isinstance(item, Function) else Signature((), (item.type,))
        function = self.store.function(name, signature)
        cursor = Cursor(function.add_block())
        if start is not None:
            cursor.emit("call", start)
        if isinstance(item, Function):
            cursor.emit("ret", *cursor.emit("call", item, *function.params).results)
        elif item.cell is None:
            cursor.emit("ret", Constant(item.type, item.bits))
        else:
            cursor.emit("ret", cursor.emit("load", _address(cursor, item.cell), type=item.type))
        return function


def instantiate(
    store: Store, binary: Binary, locator: Locator, links: Sequence[Item] | None = None
) -> Instance:
    """`links` has an item for each import. Without it the module stands alone, and imports from the host."""
    work = _Instantiation(store, binary, locator)
    for place, wanted in enumerate(binary.imports):
        work.items[wanted.sort].append(work.import_from_host(wanted) if links is None else links[place])
    work.define_state()
    needs_start = work.needs_start()
    work.declare_functions(named_by_exports=not needs_start)
    work.define_segments()
    work.write_initial_data()
    work.define_bodies()
    if links is None:
        work.seal()
    start = work.define_start() if needs_start else None
    exports: dict[str, Item] = {each.name: work.items[each.sort][each.number] for each in binary.exports}
    entries = {
        name: work.entry(work.export_names[name], item, start)
        for name, item in exports.items()
        if isinstance(item, Function | Global)
    }
    return Instance(exports, entries, start, work.externs)
