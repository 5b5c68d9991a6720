"""A module's memories, tables, globals and segments, with their initial values.

The IR has no step of instantiation, only initial data. Whatever needs one (a start function, a value that
depends on an import, or a segment that may trap or lies in another instance's space) goes into `wasm.start`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary import syntax
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import PAGE_BITS, Elements, Expression, Limits, Placement, Sort
from assay.bridges.wasm.binary.types import ValueType, in_ir, is_function_reference
from assay.bridges.wasm.translate.control import BEYOND
from assay.bridges.wasm.translate.declarations import Declarations
from assay.bridges.wasm.translate.helpers import FILL, address, define_fill, word
from assay.bridges.wasm.translate.items import ENTRY_BITS, Array, Cell, Global, Locator, Scope, Segment
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Value
from assay.spec.ir.module import Data, Space
from assay.spec.ir.types import I64, Signature
from assay.spec.ops.opcode import Form
from assay.spec.ops.table import OPS
from assay.spec.semantics.concrete import evaluator

# For an import of the very memory, table or global that an earlier one has, the earlier one's index.
Aliases = Mapping[tuple[Sort, int], int]


class State:
    """What cannot be initial data is appended to `start`. `aliases` is None if the module stands alone."""

    def __init__(
        self,
        scope: Scope,
        declarations: Declarations,
        locator: Locator,
        start: Block,
        aliases: Aliases | None,
    ) -> None:
        self._scope = scope
        self._binary = scope.binary
        self._declarations = declarations
        self._locator = locator
        self._cursor = Cursor(start)
        self._aliases = aliases or {}
        self._linked = aliases is not None
        self._imported = {(each.sort, each.number): each for each in scope.binary.imports}
        self._written_at_start: set[Space] = set()
        self._may_have_trapped = False

    def define(self) -> None:
        binary, scope = self._binary, self._scope
        for index, limits in enumerate(binary.memories):
            scope.memories.append(self._array(Sort.MEMORY, index, limits, PAGE_BITS, refusal.MEMORY_BYTES))
        for index, table in enumerate(binary.tables):
            most = refusal.TABLE_ENTRIES << ENTRY_BITS
            scope.tables.append(self._array(Sort.TABLE, index, table.limits, ENTRY_BITS, most))
        for index, each in enumerate(binary.globals):
            scope.globals.append(self._global(index, each))
        for index, table in enumerate(binary.tables):
            self._fill(index, table)
        for elements in binary.elements:
            self._elements(elements)
        for placement, payload in binary.data:
            scope.data.append(
                None if placement else self._passive(self._declarations.constant(payload), payload)
            )
            if placement is not None:
                self._place(placement, scope.memories, 0, payload, None)
        self._seal()

    def _value(self, expression: Expression) -> Value:
        """Of a constant expression. If that is a `Constant`, a function in it lacks the base."""
        stack: list[Value] = []
        for operator, immediate, _ in expression[:-1]:
            match operator.family:
                case Family.CONST:
                    stack.append(Constant(operator.results[0], immediate))
                case Family.REF_NULL:
                    stack.append(word(0))
                case Family.REF_FUNC:
                    stack.append(word(self._scope.indices[self._scope.functions[immediate]]))
                case Family.GLOBAL_GET:
                    type, bits, cell = self._scope.globals[immediate]
                    stack.append(Constant(in_ir(type), bits) if cell is None else self._load(cell, type))
                case _:
                    stack[-2:] = [self._compute(operator.ir, stack[-2], stack[-1])]
        return stack[0]

    def _load(self, cell: Cell, type: ValueType) -> Value:
        return self._cursor.emit("load", address(self._cursor, cell), type=in_ir(type))

    def _store(self, value: Value, cell: Cell) -> None:
        self._cursor.emit("store", value, address(self._cursor, cell))

    def _compute(self, op: str, left: Value, right: Value) -> Value:
        if isinstance(left, Constant) and isinstance(right, Constant):
            return Constant(left.type, evaluator(Form(OPS[op], left.type))(left.bits, right.bits))
        return self._cursor.emit(op, left, right)

    def _needs_base(self, type: ValueType) -> bool:
        return self._scope.opening is not None and is_function_reference(type)

    def _array(self, sort: Sort, index: int, limits: Limits, shift: int, most: int) -> Array:
        if (sort, index) in self._aliases:
            earlier: Array = self._scope.of_sort(sort)[self._aliases[sort, index]]
            return earlier
        declarations, imported = self._declarations, (sort, index) in self._imported
        most = most if limits.max is None else min(most, limits.max << shift)
        space = declarations.space(declarations.name(sort, index, str(sort)), limits.min << shift, most)
        exported = (sort, index) in declarations.exported
        space.paged = sort is Sort.MEMORY
        space.shared = imported or (exported and (self._linked or sort is Sort.MEMORY))
        return Array(
            space, limits.address, declarations.variable(most) if imported and self._linked else None
        )

    def _global(self, index: int, declared: syntax.Global) -> Global:
        type, mutable, initial = declared
        if (Sort.GLOBAL, index) in self._aliases:
            return self._scope.globals[self._aliases[Sort.GLOBAL, index]]
        if not initial:
            return self._imported_global(self._imported[Sort.GLOBAL, index], type)
        value = self._value(initial)
        bits = value.bits if isinstance(value, Constant) else 0
        if isinstance(value, Constant) and not mutable:
            return Global(type, bits, None)
        cell = self._declarations.variable(bits, value.type.size)
        if not isinstance(value, Constant):
            self._store(value, cell)
        elif self._needs_base(type):
            self._scope.relocations.append((cell, 1))
        return Global(type, bits, cell)

    def _imported_global(self, wanted: syntax.Import, type: ValueType) -> Global:
        cell = self._declarations.variable(0, in_ir(type).size)
        if not self._linked:
            source = self._declarations.extern(wanted, Signature((), (in_ir(type),)))
            self._store(self._cursor.emit("call", source), cell)
        return Global(type, 0, cell)

    def _fill(self, index: int, table: syntax.Table) -> None:
        scope, space = self._scope, self._scope.tables[index].space
        value = self._value(table.initial) if table.initial else word(0)
        is_null = isinstance(value, Constant) and not value.bits
        if index in self._binary.filled_tables or not is_null:
            scope.fills[space] = self._declarations.function("wasm.fill", FILL)
            define_fill(scope.fills[space], space)
        if not is_null:
            if isinstance(value, Constant) and scope.opening is not None:
                value = self._compute("add", self._load(scope.opening.base, I64), value)
            self._cursor.emit("call", scope.fills[space], word(0), value, word(space.size))
            self._written_at_start.add(space)

    def _passive(self, contents: Cell, payload: bytes) -> Segment:
        return Segment(contents, self._declarations.variable(len(payload)))

    def _elements(self, elements: Elements) -> None:
        _, type, placement, passive, items = elements
        values = [self._value(item) for item in items] if placement or passive else []
        words = [each.bits if isinstance(each, Constant) else 0 for each in values]
        payload = b"".join(each.to_bytes(1 << ENTRY_BITS, "little") for each in words)
        computed = [(place, each) for place, each in enumerate(values) if not isinstance(each, Constant)]
        contents = None
        if computed or (self._needs_base(type) and (placement is None or self._waits(placement, len(words)))):
            contents = self._declarations.variables(payload)
            if self._needs_base(type):
                self._scope.relocations.append((contents, len(words)))
            for place, value in computed:
                self._store(value, contents.moved(place << ENTRY_BITS))
        if placement is not None:
            self._place(placement, self._scope.tables, ENTRY_BITS, payload, contents)
        self._scope.elements.append(
            self._passive(contents or self._declarations.constant(payload), payload) if passive else None
        )

    def _waits(self, placement: Placement, entries: int) -> bool:
        table = self._scope.tables[placement.target.value]
        return not self._is_initial(table, self._offset(placement, ENTRY_BITS), entries << ENTRY_BITS)

    def _offset(self, placement: Placement, shift: int) -> Value:
        value = self._value(placement.offset)
        if value.type is not I64:
            value = (
                word(value.bits)
                if isinstance(value, Constant)
                else self._cursor.emit("zext", value, type=I64)
            )
        return self._compute("shl", self._compute("umin", value, word(BEYOND)), word(shift))

    def _fits(self, array: Array, offset: Value, size: int) -> bool:
        return isinstance(offset, Constant) and offset.bits + size <= array.space.size

    def _is_initial(self, array: Array, offset: Value, size: int) -> bool:
        """No segment may overtake one that traps, or one in the same space."""
        too_early = self._may_have_trapped or array.space in self._written_at_start
        return array.most is None and self._fits(array, offset, size) and not too_early

    def _place(
        self, placement: Placement, arrays: Sequence[Array], shift: int, payload: bytes, contents: Cell | None
    ) -> None:
        """`contents` has the payload, if some of that is known only at the start."""
        array, offset, cursor = arrays[placement.target.value], self._offset(placement, shift), self._cursor
        if (
            contents is None
            and isinstance(offset, Constant)
            and self._is_initial(array, offset, len(payload))
        ):
            if payload:
                array.space.data.append(Data(offset.bits, payload))
            return
        cursor.locations = self._locator(None, placement.target.at)
        source = address(cursor, contents or self._declarations.constant(payload))
        cursor.emit("copy", cursor.emit("addr", array.space, offset), source, word(len(payload)))
        cursor.locations = ()
        self._written_at_start.add(array.space)
        self._may_have_trapped |= not self._fits(array, offset, len(payload))

    def _seal(self) -> None:
        """Declare what cannot change, since a compiler gains by it."""
        binary, scope = self._binary, self._scope
        for index, (space, _, _) in enumerate(scope.tables):
            relocated = self._needs_base(binary.tables[index].type) and bool(space.data)
            if relocated:
                end = max(each.offset + len(each.payload) for each in space.data)
                scope.relocations.append((Cell(space, 0), end >> ENTRY_BITS))
            if not space.shared:
                space.readonly = not (
                    relocated or index in binary.written_tables or space in self._written_at_start
                )
                space.max = space.max if index in binary.grown_tables else space.size
        for index, (space, _, _) in enumerate(scope.memories):
            if index not in binary.grown_memories and not space.shared:
                space.max = space.size
