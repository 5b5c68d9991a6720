"""Translating one function. `control` has the branches; the operators on values and memory are here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import PAGE_BITS
from assay.bridges.wasm.refusal import Budget
from assay.bridges.wasm.translate.control import Control
from assay.bridges.wasm.translate.items import ENTRY_BITS, Cell, Locator, Memory, Scope, Segment, Table
from assay.spec.ir.graph import Constant, Function, Value
from assay.spec.ir.module import Space
from assay.spec.ir.types import CODE, I1, I8, I32, I64, VOID, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import OPS

_ADDR, _LOAD, _STORE, _TRUNC = table.ADDR.bare, table.LOAD.bare, table.STORE.bare, table.TRUNC.bare


class _Translator(Control):
    def symbol(self, own: Value) -> Value:
        return self.symbols.get(own, own)

    def widened(self, value: Value, shift: int = 0) -> Value:
        """An i32 count as an i64 number of bytes. Nothing can wrap at that width."""
        if type(value) is Constant:
            return Constant(I64, value.bits << shift)
        wide = self.emit(table.ZEXT.bare, I64, value)
        return self.emit(table.SHL.bare, I64, wide, Constant(I64, shift)) if shift else wide

    def pointer(self, space: Space, offset: Value) -> Value:
        return self.emit(_ADDR, pointer(space.name), self.symbol(space), offset)

    def cell(self, cell: Cell) -> Value:
        return self.pointer(cell.space, Constant(I64, cell.offset))

    # Numbers.

    def const(self, bits: int) -> None:
        self.stack.append(Constant(self.operator.results[0], bits))

    def unary(self, _: object) -> None:
        self.stack[-1] = self.emit(OPS[self.operator.ir], self.operator.results[0], self.stack[-1])

    def binary(self, _: object) -> None:
        right = self.stack.pop()
        self.stack[-1] = self.emit(OPS[self.operator.ir], right.type, self.stack[-1], right)

    def compare(self, _: object) -> None:
        self.push_flag(self.emit(OPS[self.operator.ir], I1, *self.take(2)))

    def eqz(self, _: object) -> None:
        value = self.stack.pop()
        self.push_flag(self.emit(OPS["icmp.eq"], I1, value, Constant(value.type, 0)))

    def extend(self, _: object) -> None:
        low = self.emit(_TRUNC, self.operator.narrow, self.stack[-1])
        self.stack[-1] = self.emit(table.SEXT.bare, self.operator.results[0], low)

    def nop(self, _: object) -> None:
        pass

    def drop(self, _: object) -> None:
        self.stack.pop()

    def select(self, _: object) -> None:
        flag, arms = self.pop_flag(), self.take(2)
        self.stack.append(self.emit(table.SELECT.bare, arms[0].type, flag, *arms))

    # Calls and variables.

    def call(self, index: int) -> None:
        callee = self.scope.functions[index]
        params, results = callee.signature
        args = self.take(len(params))
        self.stack += self.emit(table.CALL.bare, results, self.symbol(callee), *args).results

    def call_indirect(self, indices: tuple[int, int]) -> None:
        signature, space = self.scope.binary.types[indices[0]], self.scope.tables[indices[1]].space
        callee = self.emit(_LOAD, CODE, self.pointer(space, self.widened(self.stack.pop(), ENTRY_BITS)))
        args = self.take(len(signature.params))
        self.stack += self.emit(
            OPS["call.indirect"], signature.results, callee, *args, attr=signature
        ).results

    def local_get(self, index: int) -> None:
        self.stack.append(self.locals[index])

    def local_set(self, index: int) -> None:
        self.locals[index] = self.stack.pop()

    def local_tee(self, index: int) -> None:
        self.locals[index] = self.stack[-1]

    def global_get(self, index: int) -> None:
        type, bits, cell = self.scope.globals[index]
        self.stack.append(Constant(type, bits) if cell is None else self.emit(_LOAD, type, self.cell(cell)))

    def global_set(self, index: int) -> None:
        cell = self.scope.globals[index].cell
        assert cell is not None
        self.emit(_STORE, VOID, self.stack.pop(), self.cell(cell))

    # Memories.

    def pop_address(self, immediate: tuple[int, int, int]) -> Value:
        memory, _, offset = immediate
        space, address = self.scope.memories[memory].space, self.stack.pop()
        if type(address) is Constant:
            return self.cell(Cell(space, address.bits + offset))
        base = self.pointers.get((memory, address))
        if base is None:
            base = self.pointers[memory, address] = self.pointer(space, self.widened(address))
        return self.emit(table.OFFSET.bare, base.type, base, Constant(I64, offset)) if offset else base

    def load(self, immediate: tuple[int, int, int]) -> None:
        self.stack.append(self.emit(_LOAD, self.operator.narrow, self.pop_address(immediate)))
        if self.operator.ir:
            self.unary(None)

    def store(self, immediate: tuple[int, int, int]) -> None:
        value = self.stack.pop()
        if self.operator.ir:
            value = self.emit(_TRUNC, self.operator.narrow, value)
        self.emit(_STORE, VOID, value, self.pop_address(immediate))

    def push_pages(self, size: Value) -> None:
        """The shift is arithmetic, so that the -1 of a refused growth stays -1."""
        pages = self.emit(table.ASHR.bare, I64, size, Constant(I64, PAGE_BITS))
        self.stack.append(self.emit(_TRUNC, I32, pages))

    def memory_size(self, memory: int) -> None:
        self.push_pages(self.emit(table.SIZE.bare, I64, self.symbol(self.scope.memories[memory].space)))

    def memory_grow(self, memory: int) -> None:
        amount = self.widened(self.stack.pop(), PAGE_BITS)
        self.push_pages(
            self.emit(table.GROW.bare, I64, self.symbol(self.scope.memories[memory].space), amount)
        )

    def memory_fill(self, memory: int) -> None:
        start, value, count = self.take(3)
        target = self.pointer(self.scope.memories[memory].space, self.widened(start))
        self.emit(table.FILL.bare, VOID, target, self.emit(_TRUNC, I8, value), self.widened(count))

    # What memories and tables have in common. `shift` turns a count of entries into bytes.

    def copy(self, among: Sequence[Memory | Table], indices: tuple[int, int], shift: int) -> None:
        *starts, count = (self.widened(value, shift) for value in self.take(3))
        ends = [self.pointer(among[index].space, start) for index, start in zip(indices, starts, strict=True)]
        self.emit(table.COPY.bare, VOID, *ends, count)

    def initialise(self, space: Space, segment: Segment | None, shift: int) -> None:
        start, skipped, count = (self.widened(value, shift) for value in self.take(3))
        length = self.emit(_LOAD, I64, self.cell(segment.length)) if segment else Constant(I64, 0)
        end = self.emit(table.ADD.bare, I64, skipped, count)
        self.trap_unless(self.emit(OPS["icmp.ule"], I1, end, length), TrapKind.BOUNDS)
        source = target = self.pointer(space, start)  # an empty copy still checks its target
        if segment is not None:
            contents = self.cell(segment.contents)
            source = self.emit(table.OFFSET.bare, contents.type, contents, skipped)
        self.emit(table.COPY.bare, VOID, target, source, count)

    def discard(self, segment: Segment | None) -> None:
        if segment is not None:
            self.emit(_STORE, VOID, Constant(I64, 0), self.cell(segment.length))

    def memory_copy(self, memories: tuple[int, int]) -> None:
        self.copy(self.scope.memories, memories, 0)

    def memory_init(self, indices: tuple[int, int]) -> None:
        self.initialise(self.scope.memories[indices[1]].space, self.scope.data[indices[0]], 0)

    def data_drop(self, segment: int) -> None:
        self.discard(self.scope.data[segment])

    def table_copy(self, tables: tuple[int, int]) -> None:
        self.copy(self.scope.tables, tables, ENTRY_BITS)

    def table_init(self, indices: tuple[int, int]) -> None:
        self.initialise(self.scope.tables[indices[1]].space, self.scope.elements[indices[0]], ENTRY_BITS)

    def elem_drop(self, segment: int) -> None:
        self.discard(self.scope.elements[segment])

    def table_size(self, index: int) -> None:
        self.stack.append(
            Constant(I32, self.scope.tables[index].limits.min)
        )  # growth needs a reference value


_METHODS = {  # any other family has a method of its own name
    Family.BLOCK: "open_block",
    Family.LOOP: "open_loop",
    Family.IF: "open_if",
    Family.ELSE: "otherwise",
    Family.RETURN: "leave",
    Family.TYPED_SELECT: "select",
}
_RULES: dict[Family, Callable[[_Translator, Any], None]] = {
    family: getattr(_Translator, _METHODS.get(family, family.name.lower()))
    for family in Family
    if family not in (Family.REF_NULL, Family.REF_FUNC)
}
_DEPTH_CHANGE = {Family.BLOCK: 1, Family.LOOP: 1, Family.IF: 1, Family.END: -1}


def translate_body(
    scope: Scope,
    place: int,
    locator: Locator,
    budget: Budget | None,
    into: Function,
    symbols: Mapping[Value, Value],
) -> None:
    translator = _Translator(scope, place, locator, budget or Budget(), into, symbols)
    skipped = 0  # constructs opened in unreachable code
    for operator, immediate, at in translator.code:
        family = operator.family
        if translator.reachable or (not skipped and family in (Family.ELSE, Family.END)):
            translator.operator, translator.at = operator, at
            _RULES[family](translator, immediate)
        else:
            skipped += _DEPTH_CHANGE.get(family, 0)
    translator.finish()
