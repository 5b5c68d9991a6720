"""Translating one function. `control`, `calls` and `vectors` have their operators, and the rest are here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import PAGE_BITS
from assay.bridges.wasm.binary.types import in_ir, is_function_reference
from assay.bridges.wasm.refusal import Budget
from assay.bridges.wasm.translate.control import BEYOND
from assay.bridges.wasm.translate.items import ENTRY_BITS, Array, Locator, Scope, Segment
from assay.bridges.wasm.translate.vectors import Vectors
from assay.spec.ir.graph import Constant, Function, Value
from assay.spec.ir.module import Space
from assay.spec.ir.types import I1, I8, I64, VOID
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import OPS

_LOAD, _STORE, _TRUNC = table.LOAD.bare, table.STORE.bare, table.TRUNC.bare


class _Translator(Vectors):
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

    # References and variables.

    def ref_null(self, _: object) -> None:
        self.stack.append(Constant(I64, 0))

    def ref_as_non_null(self, _: object) -> None:
        self.trap_unless(self.emit(OPS["icmp.ne"], I1, self.stack[-1], Constant(I64, 0)), TrapKind.TAG)

    def local_get(self, index: int) -> None:
        self.stack.append(self.locals[index])

    def local_set(self, index: int) -> None:
        self.locals[index] = self.stack.pop()

    def local_tee(self, index: int) -> None:
        self.locals[index] = self.stack[-1]

    def global_get(self, index: int) -> None:
        type, bits, cell = self.scope.globals[index]
        if cell is not None:
            self.stack.append(self.read(cell, in_ir(type)))
        else:
            self.stack.append(
                self.reference(bits) if is_function_reference(type) else Constant(in_ir(type), bits)
            )

    def global_set(self, index: int) -> None:
        cell = self.scope.globals[index].cell
        assert cell is not None
        self.emit(_STORE, VOID, self.stack.pop(), self.cell(cell))

    # Memories.

    def load(self, immediate: tuple[int, int, int]) -> None:
        self.stack.append(self.emit(_LOAD, self.operator.narrow, self.pop_address(immediate)))
        if self.operator.ir:
            self.unary(None)

    def store(self, immediate: tuple[int, int, int]) -> None:
        value = self.stack.pop()
        if self.operator.ir:
            value = self.emit(_TRUNC, self.operator.narrow, value)
        self.emit(_STORE, VOID, value, self.pop_address(immediate))

    def memory_size(self, memory: int) -> None:
        self.push_size(self.scope.memories[memory], PAGE_BITS)

    def memory_grow(self, memory: int) -> None:
        array = self.scope.memories[memory]
        self.push_units(array, self.grow(array, self.widened(self.stack.pop(), PAGE_BITS)), PAGE_BITS)

    def memory_fill(self, memory: int) -> None:
        start, value, count = self.take(3)
        target = self.pointer(self.scope.memories[memory].space, self.widened(start))
        self.emit(table.FILL.bare, VOID, target, self.emit(_TRUNC, I8, value), self.widened(count))

    # What memories and tables have in common. `shift` turns a count of entries into bytes.

    def size(self, array: Array) -> Value:
        return self.emit(table.SIZE.bare, I64, self.symbol(array.space))

    def push_units(self, array: Array, size: Value, shift: int) -> None:
        """The shift is arithmetic, so that the -1 of a refused growth stays -1."""
        units = self.emit(table.ASHR.bare, I64, size, Constant(I64, shift))
        self.stack.append(units if array.address is I64 else self.emit(_TRUNC, array.address, units))

    def push_size(self, array: Array, shift: int) -> None:
        self.push_units(array, self.size(array), shift)

    def ends_within(self, start: Value, count: Value, size: Value) -> Value:
        return self.emit(OPS["icmp.ule"], I1, self.emit(table.ADD.bare, I64, start, count), size)

    def grow(self, array: Array, amount: Value) -> Value:
        if array.most is not None:
            allowed = self.ends_within(self.size(array), amount, self.read(array.most))
            amount = self.emit(table.SELECT.bare, I64, allowed, amount, Constant(I64, BEYOND))
        return self.emit(table.GROW.bare, I64, self.symbol(array.space), amount)

    def copy(self, among: Sequence[Array], indices: tuple[int, int], shift: int) -> None:
        *starts, count = (self.widened(value, shift) for value in self.take(3))
        ends = [self.pointer(among[index].space, start) for index, start in zip(indices, starts, strict=True)]
        self.emit(table.COPY.bare, VOID, *ends, count)

    def initialise(self, space: Space, segment: Segment | None, shift: int) -> None:
        start, skipped, count = (self.widened(value, shift) for value in self.take(3))
        length = self.read(segment.length) if segment else Constant(I64, 0)
        self.trap_unless(self.ends_within(skipped, count, length), TrapKind.BOUNDS)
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

    # Tables.

    def table_size(self, index: int) -> None:
        array = self.scope.tables[index]
        if array.space.max > array.space.size:
            self.push_size(array, ENTRY_BITS)
        else:
            self.stack.append(Constant(array.address, array.space.size >> ENTRY_BITS))

    def table_get(self, index: int) -> None:
        self.stack.append(self.emit(_LOAD, I64, self.pop_entry(index)))

    def table_set(self, index: int) -> None:
        reference = self.stack.pop()
        self.emit(_STORE, VOID, reference, self.pop_entry(index))

    def fill(self, array: Array, start: Value, reference: Value, size: Value) -> None:
        self.emit(table.CALL.bare, (), self.symbol(self.scope.fills[array.space]), start, reference, size)

    def table_fill(self, index: int) -> None:
        array, (first, reference, count) = self.scope.tables[index], self.take(3)
        start, size = self.widened(first, ENTRY_BITS), self.widened(count, ENTRY_BITS)
        self.trap_unless(self.ends_within(start, size, self.size(array)), TrapKind.BOUNDS)
        self.fill(array, start, reference, size)

    def table_grow(self, index: int) -> None:
        array, (reference, count) = self.scope.tables[index], self.take(2)
        amount = self.widened(count, ENTRY_BITS)
        old = self.grow(array, amount)
        granted = self.emit(OPS["icmp.sge"], I1, old, Constant(I64, 0))
        self.fill(array, old, reference, self.emit(table.SELECT.bare, I64, granted, amount, Constant(I64, 0)))
        self.push_units(array, old, ENTRY_BITS)


_METHODS = {  # any other family has a method of its own name
    Family.BLOCK: "open_block",
    Family.LOOP: "open_loop",
    Family.IF: "open_if",
    Family.ELSE: "otherwise",
    Family.RETURN: "leave",
    Family.TYPED_SELECT: "select",
    Family.REF_IS_NULL: "eqz",
}
_RULES: dict[Family, Callable[[_Translator, Any], None]] = {
    family: getattr(_Translator, _METHODS.get(family, family.name.lower())) for family in Family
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
    translator.enter()
    skipped = 0  # constructs opened in unreachable code
    for operator, immediate, at in translator.code:
        family = operator.family
        if translator.reachable or (not skipped and family in (Family.ELSE, Family.END)):
            translator.operator, translator.at = operator, at
            _RULES[family](translator, immediate)
        else:
            skipped += _DEPTH_CHANGE.get(family, 0)
    translator.finish()
