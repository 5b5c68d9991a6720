"""A loop's accesses whose addresses move by a fixed stride, and tests of them for a guard.

A *stream* is the accesses that stay at constant distances from one moving pointer.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from assay.fastimpl.analysis.aliasing import locate
from assay.fastimpl.analysis.calls import may_speculate_reads
from assay.fastimpl.analysis.induction import Induction
from assay.fastimpl.passes.checks.accesses import narrow_index
from assay.fastimpl.passes.editing.builder import Builder
from assay.fastimpl.passes.loops.spans import SMALL, Need, Span, Spans
from assay.fastimpl.passes.manager import Context
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Constant, Function, Instruction, Value
from assay.spec.ir.types import I64
from assay.spec.ops import table

_PLAIN_ACCESSES = (table.LOAD, table.ZLOAD, table.SLOAD, table.STORE)
_NEAR = 1 << 20  # how far apart the accesses of a stream may be


def bounds_need(
    pointer: Value, size: int, spans: Spans, build: Builder, function: Function, context: Context
) -> Need | None:
    """What keeps an access to a space in bounds. It is at the span, plus `size` less its own size."""
    space = context.module.spaces[pointer.type.space]
    limit: Value = build.constant(I64, space.size)
    if space.max > space.size:
        if not may_speculate_reads(function, context):
            return None
        limit = build("size", space, type=I64)
    place = locate(pointer)
    narrow = narrow_index(place)
    if narrow is not None and place.offset >= 0:  # no space is so large that this could wrap inside it
        span, size = spans.of(narrow), place.offset + size
    else:
        span = spans.of_pointer(pointer, None)
    return span and Need(span, size, limit)


class Stream:
    """`first` is its pointer in the first iteration. Its accesses reach from `low` to `high` past that."""

    def __init__(self, first: Value, stride: int) -> None:
        self.first = first
        self.stride = stride
        self.low = self.high = 0
        self.writes = False


class Member(NamedTuple):
    """An access of a stream. That is where it goes, and it cannot fail, if the needs are met."""

    stream: Stream
    distance: int
    size: int
    needs: tuple[Need, ...]

    def at(self, iteration: int) -> int:
        return self.distance + iteration * self.stream.stride


class Streams:
    def __init__(
        self, induction: Induction, spans: Spans, build: Builder, function: Function, context: Context
    ) -> None:
        self._induction = induction
        self._spans = spans
        self._build = build
        self._function = function
        self._context = context
        self._anchors: dict[tuple[Value, Value, int], tuple[Stream, int, int]] = {}
        self.members: dict[Instruction, Member] = {}

    def gather(self, instructions: Iterable[Instruction]) -> None:
        for each in instructions:
            if each.op.opcode in _PLAIN_ACCESSES and not each.op.volatile:
                ((pointer, size, write),) = accesses(each)
                assert isinstance(size, int)
                if member := (self._in_host if pointer.type.is_host else self._in_space)(
                    pointer, size, write
                ):
                    stream = member.stream
                    stream.low = min(stream.low, member.distance)
                    stream.high = max(stream.high, member.distance + size)
                    stream.writes |= write
                    self.members[each] = member

    def _in_space(self, pointer: Value, size: int, write: bool) -> Member | None:
        space = self._context.module.spaces[pointer.type.space]
        if space.tagged or (write and space.readonly):
            return None
        need = bounds_need(pointer, size, self._spans, self._build, self._function, self._context)
        return need and self._member(pointer, space, need.span, need.size - size, size, (need,))

    def _in_host(self, pointer: Value, size: int, write: bool) -> Member | None:
        induction, origin = self._induction, pointer
        while not induction.is_invariant(origin):
            if origin in induction.variables:
                origin = induction.variables[origin].start
            elif type(origin) is Instruction and origin.op.opcode is table.OFFSET:
                origin = origin.operands[0]
            else:
                return None
        span = self._spans.of_pointer(pointer, origin)
        return span and self._member(pointer, origin, span, 0, size, span.needs)

    def _member(
        self, pointer: Value, origin: Value, span: Span, offset: int, size: int, needs: tuple[Need, ...]
    ) -> Member | None:
        build, kind = self._build, span.start.type
        if span.spread or not isinstance(span.stride, Constant):
            return None
        stride, constant = kind.signed(span.stride.bits), kind.signed(span.constant & kind.mask)
        if abs(stride) >= _NEAR or offset >= SMALL:
            return None
        key = (origin, span.start, stride)
        if key not in self._anchors:
            place = build("add", build.widen(build("add", span.start, constant)), offset)
            first = build("offset" if pointer.type.is_host else "addr", origin, place, type=pointer.type)
            self._anchors[key] = Stream(first, stride), constant, offset
        stream, own_constant, own_offset = self._anchors[key]
        distance = constant - own_constant + offset - own_offset
        return Member(stream, distance, size, needs) if abs(distance) < SMALL else None

    def _reach(self, stream: Stream, more: Value) -> tuple[Value, Value]:
        """The start and the length of what it touches in one iteration and so many more."""
        build = self._build
        travel = build("mul", more, abs(stream.stride))
        start: Value = build.constant(I64, stream.low)
        if stream.stride < 0:
            start = build("sub", start, travel)
        return start, build("add", travel, stream.high - stream.low)

    def apart(self, factor: int, count: Value) -> list[Value]:
        """Conditions under which no stream touches what another writes within any `factor` iterations.

        The loop goes round `count` times. Host pointers into different objects have no distance, and then
        any answer is right.
        """
        build, conditions = self._build, []
        for x, y in combinations(dict.fromkeys(each.stream for each in self.members.values()), 2):
            if (x.writes or y.writes) and x.first.type is y.first.type:
                more = build.constant(I64, factor - 1) if x.stride == y.stride else count
                (x_start, x_length), (y_start, y_length) = self._reach(x, more), self._reach(y, more)
                gap = build("freeze", build("ptrdiff", y.first, x.first, type=I64))
                end = build(
                    "add", gap, build("sub", build("add", y_start, y_length), build("add", x_start, 1))
                )
                conditions.append(build("icmp.uge", end, build("sub", build("add", x_length, y_length), 1)))
        return conditions
