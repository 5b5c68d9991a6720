"""Validating one function body, by the algorithm in the specification's appendix."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence, Sized
from itertools import accumulate
from typing import Any

from assay.bridges.wasm.binary.code import read_body
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import Binary, Body, Step, Summary
from assay.bridges.wasm.refusal import Budget, Feature, Refusal, invalid, malformed, unsupported
from assay.spec.ir.types import I32, Signature, Type


def check_index(at: int, index: int, among: Sized, what: object) -> None:
    if index >= len(among):
        raise invalid(at, f"unknown {what} {index}")


class LocalTypes(dict[int, Type]):
    """The type of each local that is asked for. One that is only declared costs nothing."""

    def __init__(self, params: Sequence[Type], body: Body) -> None:
        self._params = params
        self._runs = body.locals
        self._starts = list(accumulate((count for count, _ in body.locals), initial=len(params)))
        self.count = self._starts[-1]

    def __missing__(self, index: int) -> Type:
        run = bisect_right(self._starts, index) - 1
        type = self[index] = self._params[index] if run < 0 else self._runs[run][1]
        return type


class _Frame:
    __slots__ = ("family", "height", "label", "type", "unreachable")

    def __init__(self, family: Family, type: Signature, height: int) -> None:
        self.family = family
        self.type = type
        self.label = type.params if family is Family.LOOP else type.results
        self.height = height
        self.unreachable = False


class _Checker:
    """None on the stack is a value of any type, as unreachable code may make."""

    def __init__(self, binary: Binary, signature: Signature, body: Body, first: Step, budget: Budget) -> None:
        self.binary = binary
        self.budget = budget
        self.locals = LocalTypes(signature.params, body)
        self.stack: list[Type | None] = []
        self.frames = [_Frame(Family.BLOCK, Signature((), signature.results), 0)]
        self.operator, _, self.at = first
        self.edges = 0  # to labels, at the most
        self.widest = 0  # of the labels
        self.assigned: set[int] = set()

    def mismatch(self, problem: str) -> Refusal:
        return invalid(self.at, f"type mismatch: `{self.operator.name}` {problem}")

    def pop(self, wanted: Type | None) -> Type | None:
        frame = self.frames[-1]
        if len(self.stack) == frame.height:
            if frame.unreachable:
                return None
            raise self.mismatch(f"needs {wanted or 'a value'}, and the stack is empty")
        found = self.stack.pop()
        if found is not wanted and found and wanted:
            raise self.mismatch(f"needs {wanted}, not {found}")
        return found

    def pop_all(self, types: Sequence[Type]) -> list[Type | None]:
        self.budget.spend(self.at, len(types))
        return [self.pop(type) for type in reversed(types)][::-1]

    def push_all(self, types: Sequence[Type]) -> None:
        self.budget.spend(self.at, len(types))
        self.stack += types

    def label(self, depth: int) -> Sequence[Type]:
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

    def open(self, family: Family, type: Signature) -> None:
        self.frames.append(_Frame(family, type, len(self.stack)))
        self.push_all(type.params)
        self.edges += 4
        self.widest = max(self.widest, len(type.params), len(type.results))

    def close(self) -> _Frame:
        frame = self.frames[-1]
        self.pop_all(frame.type.results)
        if len(self.stack) > frame.height:
            raise self.mismatch(f"leaves an extra {self.stack[-1] or 'value'} on the stack")
        return self.frames.pop()

    def block(self, immediate: Signature | int) -> None:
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
        if frame.family is Family.IF and frame.type.params != frame.type.results:
            raise self.mismatch("closes an `if` that has no `else` to give its results")
        self.push_all(frame.type.results)

    def br(self, depth: int) -> None:
        self.pop_all(self.label(depth))
        self.unreachable()

    def br_if(self, depth: int) -> None:
        types = self.label(depth)
        self.pop(I32)
        self.pop_all(types)
        self.stack += types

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
        self.apply(self.binary.signature(index))

    def call_indirect(self, indices: tuple[int, int]) -> None:
        check_index(self.at, indices[1], self.binary.tables, "table")
        check_index(self.at, indices[0], self.binary.types, "type")
        self.pop(I32)
        self.apply(self.binary.types[indices[0]])

    def apply(self, signature: Signature) -> None:
        self.pop_all(signature.params)
        self.push_all(signature.results)

    # Values and variables.

    def drop(self, _: object) -> None:
        self.pop(None)

    def select(self, types: list[Type] | None) -> None:
        if types is not None and len(types) != 1:
            raise invalid(self.at, "invalid result arity: `select` gives one value")
        self.pop(I32)
        stated = types[0] if types else None
        type = self.pop(stated) or stated
        self.stack.append(self.pop(type) or type)

    def local(self, index: int) -> Type:
        if index >= self.locals.count:
            raise invalid(self.at, f"unknown local {index}")
        return self.locals[index]

    def local_get(self, index: int) -> None:
        self.stack.append(self.local(index))

    def local_set(self, index: int) -> None:
        self.pop(self.local(index))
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

    def reference(self, _: object) -> None:
        raise unsupported(self.at, Feature.REFERENCES)

    # Memories and tables.

    def access(self, immediate: tuple[int, int, int]) -> None:
        memory, alignment, offset = immediate
        check_index(self.at, memory, self.binary.memories, "memory")
        if 1 << alignment > self.operator.narrow.size:
            raise invalid(self.at, "alignment must not be larger than natural")
        if offset >> 32:
            raise invalid(self.at, "offset out of range")
        self.fixed(None)


_NOUNS = {"memories": "memory", "tables": "table", "data": "data segment", "elements": "element segment"}


def _indexing(*fields: str) -> Callable[[_Checker, Any], None]:
    """The rule for an operator whose immediates index these fields of the module."""

    def rule(checker: _Checker, immediate: int | tuple[int, int]) -> None:
        if "data" in fields and checker.binary.data_count is None:
            raise malformed(checker.at, "data count section required")
        indices = (immediate,) if isinstance(immediate, int) else immediate
        for index, field in reversed(list(zip(indices, fields, strict=True))):
            check_index(checker.at, index, getattr(checker.binary, field), _NOUNS[field])
        family, binary = checker.operator.family, checker.binary
        if family is Family.MEMORY_GROW:
            binary.grown_memories.add(indices[0])
        elif family in (Family.TABLE_INIT, Family.TABLE_COPY):
            binary.written_tables.add(indices[fields.index("tables")])
        checker.fixed(None)

    return rule


_FIXED = (Family.NOP, Family.CONST, Family.UNARY, Family.BINARY, Family.COMPARE, Family.EQZ, Family.EXTEND)
_RULES: dict[Family, Callable[[_Checker, Any], None]] = {
    **dict.fromkeys(_FIXED, _Checker.fixed),
    **dict.fromkeys((Family.BLOCK, Family.LOOP, Family.IF), _Checker.block),
    **dict.fromkeys((Family.SELECT, Family.TYPED_SELECT), _Checker.select),
    **dict.fromkeys((Family.LOAD, Family.STORE), _Checker.access),
    **dict.fromkeys((Family.MEMORY_SIZE, Family.MEMORY_GROW, Family.MEMORY_FILL), _indexing("memories")),
    **dict.fromkeys((Family.REF_NULL, Family.REF_FUNC), _Checker.reference),
    Family.UNREACHABLE: _Checker.unreachable,
    Family.ELSE: _Checker.otherwise,
    Family.END: _Checker.end,
    Family.BR: _Checker.br,
    Family.BR_IF: _Checker.br_if,
    Family.BR_TABLE: _Checker.br_table,
    Family.RETURN: _Checker.leave,
    Family.CALL: _Checker.call,
    Family.CALL_INDIRECT: _Checker.call_indirect,
    Family.DROP: _Checker.drop,
    Family.LOCAL_GET: _Checker.local_get,
    Family.LOCAL_SET: _Checker.local_set,
    Family.LOCAL_TEE: _Checker.local_tee,
    Family.GLOBAL_GET: _Checker.global_get,
    Family.GLOBAL_SET: _Checker.global_set,
    Family.MEMORY_INIT: _indexing("data", "memories"),
    Family.MEMORY_COPY: _indexing("memories", "memories"),
    Family.DATA_DROP: _indexing("data"),
    Family.TABLE_INIT: _indexing("elements", "tables"),
    Family.TABLE_COPY: _indexing("tables", "tables"),
    Family.TABLE_SIZE: _indexing("tables"),
    Family.ELEM_DROP: _indexing("elements"),
}


def check_body(binary: Binary, signature: Signature, body: Body, budget: Budget) -> Summary:
    code = read_body(binary, body)
    checker = _Checker(binary, signature, body, code[0], budget)
    for operator, immediate, at in code:
        checker.operator, checker.at = operator, at
        _RULES[operator.family](checker, immediate)
    widest = max(checker.widest, len(signature.results))
    return Summary(len(code), checker.edges * (widest + len(checker.assigned)))
