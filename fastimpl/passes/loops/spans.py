"""The values that an expression takes over a whole run of a loop, worked out in the preheader.

In iteration k a *span* is `start + constant + stride * k + r` modulo its width, for some r from 0 to
`spread`. Sums, differences and multiples of spans are spans, whatever their modes: an operation that
fails gives no value. Any other value that has a small range is a span with that spread.

Widening is not modular, so a widened span *needs* the narrow one not to wrap. `guard.py` turns needs into
one condition.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.fastimpl.analysis.conditions import Conditions, limits
from assay.fastimpl.analysis.induction import Induction, plus_constant
from assay.fastimpl.passes.editing.builder import Builder
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import I64
from assay.spec.ops import table

_DEPTH = 8
SMALL = 1 << 30  # counts, strides and spreads stay below this, so that no sum of them wraps


class Span(NamedTuple):
    start: Value
    constant: int
    stride: Value
    spread: int = 0
    needs: tuple[Need, ...] = ()
    exact: tuple[Instruction, ...] = ()  # checked operations that cannot fail if the needs are met


class Need(NamedTuple):
    """Each value of the span, read as unsigned, is at most `limit - size`. `size` is positive."""

    span: Span
    size: int
    limit: Value  # an i64


class Spans:
    def __init__(self, induction: Induction, build: Builder) -> None:
        self._induction = induction
        self._build = build
        self._ranges = Conditions(None)
        self._found: dict[Value, Span | None] = {}

    def _fixed(self, value: Value) -> Span:
        zero = self._build.constant(value.type, 0)
        if isinstance(value, Constant):
            return Span(zero, value.type.signed(value.bits), zero)
        return Span(*plus_constant(value), zero)

    def _stepped(self, start: Span, step: int | Value) -> Span:
        stride = self._build.constant(start.start.type, step) if isinstance(step, int) else step
        return start._replace(stride=stride)

    def _sum(self, x: Span | None, y: Span | None) -> Span | None:
        if x is None or y is None or x.spread + y.spread >= SMALL:
            return None
        start, stride = self._build("add", x.start, y.start), self._build("add", x.stride, y.stride)
        return Span(
            start, x.constant + y.constant, stride, x.spread + y.spread, x.needs + y.needs, x.exact + y.exact
        )

    def _times(self, x: Span | None, factor: int | Value) -> Span | None:
        build = self._build
        if x is None:
            return None
        stride = build("mul", x.stride, factor)
        if not isinstance(factor, int):
            start = build("mul", build("add", x.start, x.constant), factor)
            return None if x.spread else x._replace(start=start, constant=0, stride=stride)
        constant, spread = x.constant * factor + min(0, x.spread * factor), x.spread * abs(factor)
        start = build("mul", x.start, factor)
        return (
            None
            if spread >= SMALL
            else x._replace(start=start, constant=constant, stride=stride, spread=spread)
        )

    def _widened(self, x: Span | None, signed: bool) -> Span | None:
        if x is None:
            return None
        build = self._build
        need = Need(x, 1, build.constant(I64, limits(x.start.type, signed)[1] + 1))
        start = self._fixed(build.widen(build("add", x.start, x.constant)))
        stride = build.widen(x.stride, True)
        return start._replace(stride=stride, spread=x.spread, needs=(*x.needs, need), exact=x.exact)

    def _product(self, value: Instruction, depth: int) -> Span | None:
        x, y = value.operands
        if isinstance(y, Constant):
            factor = y.type.signed(y.bits) if value.op.opcode is table.MUL else 1 << y.bits % y.type.bits
            inner = self.of(x, depth)
            span = self._times(inner, factor)
            count_fits = value.op.opcode is table.MUL or y.bits < y.type.bits
            if inner and span and value.op.traps and 0 < factor < SMALL and count_fits:
                # An index that is scaled under a check is nearly sure to be small and not negative.
                limit = self._build.constant(I64, limits(y.type, True)[1] // factor + 1)
                return span._replace(needs=(*span.needs, Need(inner, 1, limit)), exact=(*span.exact, value))
            return span
        for one, other in ((x, y), (y, x)):
            if value.op.opcode is table.MUL and self._induction.is_invariant(other):
                return self._times(self.of(one, depth), other)
        return None

    def _derived(self, value: Instruction, depth: int) -> Span | None:
        opcode, operands = value.op.opcode, value.operands
        if opcode is table.ADD:
            return self._sum(self.of(operands[0], depth), self.of(operands[1], depth))
        if opcode is table.SUB:
            return self._sum(self.of(operands[0], depth), self._times(self.of(operands[1], depth), -1))
        if opcode is table.MUL or opcode is table.SHL:
            return self._product(value, depth)
        if (
            (opcode is table.ZEXT or opcode is table.SEXT)
            and value.type is I64
            and operands[0].type.bits > 16
        ):
            return self._widened(self.of(operands[0], depth), opcode is table.SEXT)
        if opcode is table.PTRTOINT and operands[0].type.is_pointer:
            return self.of_pointer(operands[0], None, depth)
        if opcode is table.PTRDIFF and self._induction.is_invariant(operands[1]):
            return self.of_pointer(operands[0], operands[1], depth)
        return None

    def of(self, value: Value, depth: int = _DEPTH) -> Span | None:
        """For an integer."""
        if self._induction.is_invariant(value):
            return self._fixed(value)
        if value in self._found or not depth:
            return self._found.get(value)
        span = None
        if variable := self._induction.variables.get(value):
            span = self._stepped(self._fixed(variable.start), variable.step)
        elif isinstance(value, Instruction):
            span = self._derived(value, depth - 1)
        if span is None:
            low, high = self._ranges.range(value, False)
            if high - low < min(SMALL >> 8, value.type.mask):
                span = self._fixed(self._build.constant(value.type, low))._replace(spread=high - low)
        self._found[value] = span
        return span

    def distance(self, pointer: Value, origin: Value | None) -> Value:
        """Of an invariant pointer from another, or from the start of its space."""
        if origin is not None:
            same = pointer is origin
            return self._build.constant(I64, 0) if same else self._build("ptrdiff", pointer, origin, type=I64)
        if isinstance(pointer, Instruction) and pointer.op.opcode is table.ADDR:
            return pointer.operands[1]
        return self._build("ptrtoint", pointer, type=I64)

    def of_pointer(self, pointer: Value, origin: Value | None, depth: int = _DEPTH) -> Span | None:
        """For a pointer's distance from an invariant one, or from the start of its space."""
        if self._induction.is_invariant(pointer):
            return self._fixed(self.distance(pointer, origin))
        if variable := self._induction.variables.get(pointer):
            return self._stepped(self._fixed(self.distance(variable.start, origin)), variable.step)
        if depth and isinstance(pointer, Instruction):
            if pointer.op.opcode is table.OFFSET:
                base = self.of_pointer(pointer.operands[0], origin, depth - 1)
                return self._sum(base, self.of(pointer.operands[1], depth - 1))
            if pointer.op.opcode is table.ADDR and origin is None:
                return self.of(pointer.operands[1], depth - 1)
        return None
