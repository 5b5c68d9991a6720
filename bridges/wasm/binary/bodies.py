"""Validating one function body, by the algorithm in the specification's appendix."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence, Sized
from itertools import accumulate
from typing import Any

from assay.bridges.wasm.binary.code import read_body
from assay.bridges.wasm.binary.operators import TAIL_CALLS, Family
from assay.bridges.wasm.binary.syntax import UNKNOWN_CALLEE, Binary, Body, Step, Summary, Table
from assay.bridges.wasm.binary.types import (
    BOTTOM,
    FUNCREF,
    V128,
    FunctionType,
    Reference,
    ValueType,
    are_subtypes,
    has_default,
    is_subtype,
    spelt,
)
from assay.bridges.wasm.refusal import Budget, Refusal, invalid, malformed
from assay.spec.ir.types import I32, Type


def check_index(at: int, index: int, among: Sized, what: object) -> None:
    if index >= len(among):
        raise invalid(at, f"unknown {what} {index}")


class LocalTypes(dict[int, ValueType]):
    """The type of each local that is asked for. One that is only declared costs nothing."""

    def __init__(self, params: Sequence[ValueType], body: Body) -> None:
        self._params = params
        self._runs = body.locals
        self._starts = list(accumulate((count for count, _ in body.locals), initial=len(params)))
        self.count = self._starts[-1]

    def __missing__(self, index: int) -> ValueType:
        run = bisect_right(self._starts, index) - 1
        type = self[index] = self._params[index] if run < 0 else self._runs[run][1]
        return type


class _Frame:
    __slots__ = ("family", "height", "initialised", "label", "type", "unreachable")

    def __init__(self, family: Family, type: FunctionType, height: int) -> None:
        self.family = family
        self.initialised: list[int] = []  # the locals without a default that are first set here
        self.type = type
        self.label = type.params if family is Family.LOOP else type.results
        self.height = height
        self.unreachable = False


class _Checker:
    """None on the stack is a value of any type, as unreachable code may make."""

    def __init__(self, binary: Binary, type: FunctionType, body: Body, first: Step, budget: Budget) -> None:
        self.binary = binary
        self.budget = budget
        self.locals = LocalTypes(type.params, body)
        self.stack: list[ValueType | None] = []
        self.frames = [_Frame(Family.BLOCK, type, 0)]
        self.needy: set[int] = set()  # the locals seen so far that have no default
        self.initialised = set(range(len(type.params)))
        self.tail_callees: set[int] = set()
        self.operator, _, self.at = first
        self.edges = 0  # to labels, at the most
        self.widest = 0  # of the labels
        self.assigned: set[int] = set()

    def mismatch(self, problem: str) -> Refusal:
        return invalid(self.at, f"type mismatch: `{self.operator.name}` {problem}")

    def pop(self, wanted: ValueType | None) -> ValueType | None:
        frame = self.frames[-1]
        if len(self.stack) == frame.height:
            if frame.unreachable:
                return None
            raise self.mismatch(f"needs {spelt(wanted)}, and the stack is empty")
        found = self.stack.pop()
        if found is not wanted and found and wanted and not is_subtype(found, wanted):
            raise self.mismatch(f"needs {spelt(wanted)}, not {spelt(found)}")
        return found

    def pop_reference(self) -> Reference:
        """Gives its type, less null."""
        found = self.pop(None)
        if isinstance(found, Type):
            raise self.mismatch(f"needs a reference, not {spelt(found)}")
        return Reference(BOTTOM if found is None else found.heap, False)

    def pop_all(self, types: Sequence[ValueType]) -> list[ValueType | None]:
        self.budget.spend(self.at, len(types))
        return [self.pop(type) for type in reversed(types)][::-1]

    def push_all(self, types: Sequence[ValueType]) -> None:
        self.budget.spend(self.at, len(types))
        self.stack += types

    def label(self, depth: int) -> Sequence[ValueType]:
        check_index(self.at, depth, self.frames, "label")
        self.edges += 1
        return self.frames[-1 - depth].label

    def fixed(self, _: object) -> None:
        for type in reversed(self.operator.params):
            self.pop(type)
        self.stack += self.operator.results

    # Control.

    def unreachable(self, _: object = None) -> None:
        frame = self.frames[-1]
        del self.stack[frame.height :]
        frame.unreachable = True

    def open(self, family: Family, type: FunctionType) -> None:
        self.frames.append(_Frame(family, type, len(self.stack)))
        self.push_all(type.params)
        self.edges += 4
        self.widest = max(self.widest, len(type.params), len(type.results))

    def close(self) -> _Frame:
        frame = self.frames[-1]
        self.pop_all(frame.type.results)
        if len(self.stack) > frame.height:
            raise self.mismatch(f"leaves an extra {spelt(self.stack[-1]).removeprefix('a ')} on the stack")
        self.initialised.difference_update(frame.initialised)
        return self.frames.pop()

    def block(self, immediate: FunctionType | int) -> None:
        if isinstance(immediate, int):
            check_index(self.at, immediate, self.binary.types, "type")
        if self.operator.family is Family.IF:
            self.pop(I32)
        type = self.binary.block_type(immediate)
        self.pop_all(type.params)
        self.open(self.operator.family, type)

    def otherwise(self, _: object) -> None:
        self.open(Family.ELSE, self.close().type)

    def end(self, _: object) -> None:
        frame = self.close()
        if frame.family is Family.IF and not are_subtypes(frame.type.params, frame.type.results):
            raise self.mismatch("closes an `if` that has no `else` to give its results")
        self.push_all(frame.type.results)

    def br(self, depth: int) -> None:
        self.pop_all(self.label(depth))
        self.unreachable()

    def may_branch(self, types: Sequence[ValueType]) -> None:
        self.pop_all(types)
        self.stack += types

    def br_if(self, depth: int) -> None:
        types = self.label(depth)
        self.pop(I32)
        self.may_branch(types)

    def br_on_null(self, depth: int) -> None:
        types, reference = self.label(depth), self.pop_reference()
        self.may_branch(types)
        self.stack.append(reference)

    def br_on_non_null(self, depth: int) -> None:
        if not (types := self.label(depth)):
            raise self.mismatch("needs a label that takes a reference")
        self.stack.append(self.pop_reference())
        self.may_branch(types)
        self.stack.pop()

    def br_table(self, depths: list[int]) -> None:
        arity = len(self.label(depths[-1]))
        self.pop(I32)
        for depth in dict.fromkeys(depths):
            if len(types := self.label(depth)) != arity:
                raise self.mismatch("has targets that take different numbers of values")
            self.stack.extend(self.pop_all(types))
        self.unreachable()

    def leave(self, _: object) -> None:
        self.br(len(self.frames) - 1)

    def call(self, index: int) -> None:
        check_index(self.at, index, self.binary.functions, "function")
        self.apply(self.binary.type_of(index), index)

    def call_indirect(self, indices: tuple[int, int]) -> None:
        table = self.table(indices[1])
        check_index(self.at, indices[0], self.binary.types, "type")
        self.check_entries(table.type, FUNCREF)
        self.pop(table.limits.address)
        self.apply(self.binary.types[indices[0]], UNKNOWN_CALLEE)

    def call_ref(self, index: int) -> None:
        check_index(self.at, index, self.binary.types, "type")
        self.pop(Reference(self.binary.types[index].name, True))
        self.apply(self.binary.types[index], UNKNOWN_CALLEE)

    def apply(self, type: FunctionType, callee: int) -> None:
        self.pop_all(type.params)
        self.push_all(type.results)
        if self.operator.family in TAIL_CALLS:
            if not are_subtypes(type.results, self.frames[0].type.results):
                raise self.mismatch("calls a function whose results are not those of its caller")
            self.tail_callees.add(callee)
            self.unreachable()

    # Values and variables.

    def drop(self, _: object) -> None:
        self.pop(None)

    def select(self, types: list[ValueType] | None) -> None:
        if types is not None and len(types) != 1:
            raise invalid(self.at, "invalid result arity: `select` gives one value")
        self.pop(I32)
        if types:
            self.pop_all(types * 2)
            self.stack += types
            return
        type = self.pop(None)
        type = self.pop(type) or type
        if isinstance(type, Reference):
            raise self.mismatch("needs a stated type to choose between references")
        self.stack.append(type)

    def new_local(self, index: int) -> ValueType:
        if index >= self.locals.count:
            raise invalid(self.at, f"unknown local {index}")
        if not has_default(self.locals[index]):
            self.needy.add(index)
        return self.locals[index]

    def local_get(self, index: int) -> None:
        type = self.locals.get(index) or self.new_local(index)
        if index in self.needy and index not in self.initialised:
            raise invalid(self.at, f"uninitialized local {index}")
        self.stack.append(type)

    def local_set(self, index: int) -> None:
        self.pop(self.locals.get(index) or self.new_local(index))
        if index in self.needy and index not in self.initialised:
            self.initialised.add(index)
            self.frames[-1].initialised.append(index)
        self.assigned.add(index)

    def local_tee(self, index: int) -> None:
        self.local_set(index)
        self.local_get(index)

    def global_get(self, index: int) -> None:
        check_index(self.at, index, self.binary.globals, "global")
        self.stack.append(self.binary.globals[index].type)

    def global_set(self, index: int) -> None:
        check_index(self.at, index, self.binary.globals, "global")
        if not self.binary.globals[index].mutable:
            raise invalid(self.at, f"global {index} is immutable")
        self.pop(self.binary.globals[index].type)

    # References.

    def ref_null(self, heap: str) -> None:
        self.stack.append(Reference(heap, True))

    def ref_func(self, index: int) -> None:
        check_index(self.at, index, self.binary.functions, "function")
        if index not in self.binary.declared_functions:
            raise invalid(self.at, f"undeclared function reference {index}")
        self.stack.append(Reference(self.binary.type_of(index).name, False))

    def ref_is_null(self, _: object) -> None:
        self.pop_reference()
        self.stack.append(I32)

    def ref_as_non_null(self, _: object) -> None:
        self.stack.append(self.pop_reference())

    # Memories.

    def address(self, memory: int) -> Type:
        check_index(self.at, memory, self.binary.memories, "memory")
        return self.binary.memories[memory].address

    def access(self, immediate: tuple[int, int, int]) -> None:
        memory, alignment, offset = immediate
        address = self.address(memory)
        if 1 << alignment > self.operator.narrow.size:
            raise invalid(self.at, "alignment must not be larger than natural")
        if offset > address.mask:
            raise invalid(self.at, "offset out of range")
        for type in self.operator.params:
            self.pop(type)
        self.pop(address)
        self.stack += self.operator.results

    def memory_size(self, memory: int) -> None:
        self.stack.append(self.address(memory))

    def memory_grow(self, memory: int) -> None:
        self.pop(self.address(memory))
        self.memory_size(memory)
        self.binary.grown_memories.add(memory)

    def memory_fill(self, memory: int) -> None:
        self.pop_all((self.address(memory), I32, self.address(memory)))

    def copy(self, target: Type, source: Type) -> None:
        self.pop_all((target, source, target if target is source else I32))

    def memory_copy(self, memories: tuple[int, int]) -> None:
        self.copy(self.address(memories[0]), self.address(memories[1]))

    def memory_init(self, indices: tuple[int, int]) -> None:
        self.require_data_count()
        address = self.address(indices[1])
        self.data_drop(indices[0])
        self.copy(address, I32)

    def require_data_count(self) -> None:
        if self.binary.data_count is None:
            raise malformed(self.at, "data count section required")

    def data_drop(self, segment: int) -> None:
        self.require_data_count()
        check_index(self.at, segment, self.binary.data, "data segment")

    # Vectors.

    def check_lane(self, lane: int, count: int) -> None:
        if lane >= count:
            raise invalid(self.at, f"invalid lane index {lane}: `{self.operator.name}` has {count} lanes")

    def shuffle(self, lanes: bytes) -> None:
        self.check_lane(max(lanes), 2 * len(lanes))
        self.fixed(None)

    def lane(self, lane: int) -> None:
        self.check_lane(lane, self.operator.narrow.lanes)
        self.fixed(None)

    def lane_access(self, immediate: tuple[tuple[int, int, int], int]) -> None:
        self.check_lane(immediate[1], V128.size // self.operator.narrow.size)
        self.access(immediate[0])

    # Tables.

    def table(self, index: int) -> Table:
        check_index(self.at, index, self.binary.tables, "table")
        return self.binary.tables[index]

    def written_table(self, index: int) -> Table:
        self.binary.written_tables.add(index)
        return self.table(index)

    def check_entries(self, found: Reference, wanted: Reference) -> None:
        if not is_subtype(found, wanted):
            raise self.mismatch(f"needs entries of {wanted}, not {found}")

    def table_get(self, index: int) -> None:
        table = self.table(index)
        self.pop(table.limits.address)
        self.stack.append(table.type)

    def table_set(self, index: int) -> None:
        table = self.written_table(index)
        self.pop_all((table.limits.address, table.type))

    def table_size(self, index: int) -> None:
        self.stack.append(self.table(index).limits.address)

    def table_grow(self, index: int) -> None:
        table = self.written_table(index)
        self.pop_all((table.type, table.limits.address))
        self.table_size(index)
        self.binary.grown_tables.add(index)
        self.binary.filled_tables.add(index)

    def table_fill(self, index: int) -> None:
        table = self.written_table(index)
        self.pop_all((table.limits.address, table.type, table.limits.address))
        self.binary.filled_tables.add(index)

    def table_copy(self, indices: tuple[int, int]) -> None:
        target, source = self.written_table(indices[0]), self.table(indices[1])
        self.check_entries(source.type, target.type)
        self.copy(target.limits.address, source.limits.address)

    def table_init(self, indices: tuple[int, int]) -> None:
        table = self.written_table(indices[1])
        self.elem_drop(indices[0])
        self.check_entries(self.binary.elements[indices[0]].type, table.type)
        self.copy(table.limits.address, I32)

    def elem_drop(self, segment: int) -> None:
        check_index(self.at, segment, self.binary.elements, "element segment")


_FIXED = (Family.NOP, Family.CONST, Family.UNARY, Family.BINARY, Family.COMPARE, Family.EQZ, Family.EXTEND)
_METHODS = {  # any other family has a method of its own name
    **dict.fromkeys((*_FIXED, Family.VECTOR), "fixed"),
    **dict.fromkeys((Family.LOOP, Family.IF), "block"),
    **dict.fromkeys((Family.LOAD, Family.STORE, Family.LOAD_PART), "access"),
    **dict.fromkeys((Family.EXTRACT_LANE, Family.REPLACE_LANE), "lane"),
    **dict.fromkeys((Family.LOAD_LANE, Family.STORE_LANE), "lane_access"),
    **{tail: plain.name.lower() for tail, plain in TAIL_CALLS.items()},
    Family.TYPED_SELECT: "select",
    Family.ELSE: "otherwise",
    Family.RETURN: "leave",
}
_RULES: dict[Family, Callable[[_Checker, Any], None]] = {
    family: getattr(_Checker, _METHODS.get(family, family.name.lower())) for family in Family
}


def check_body(binary: Binary, type: FunctionType, body: Body, budget: Budget) -> Summary:
    code = read_body(binary, body)
    checker = _Checker(binary, type, body, code[0], budget)
    for operator, immediate, at in code:
        checker.operator, checker.at = operator, at
        _RULES[operator.family](checker, immediate)
    widest = max(checker.widest, len(type.results))
    return Summary(len(code), checker.edges * (widest + len(checker.assigned)), checker.tail_callees)
