"""What generated matchers see: a view of the program, and the few functions that they call.

One matcher serves the linear buffer and the value graph. It knows a value only as a reference,
which must be truthy, and it changes nothing until `fires` has said yes.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Op, TrapKind
from assay.spec.semantics.concrete import Failure, evaluator

Ref = Any
Matcher = Callable[..., Any]  # (view, *operands) -> the replacement, a tuple of them, or None


class View(Protocol):
    """All that folding at emit needs."""

    def shape(self, value: Ref) -> int | Op | None:
        """A constant's bits, the operation of an instruction with one result, or else None."""

    def operands(self, value: Ref) -> Sequence[Ref]: ...
    def type(self, value: Ref) -> Type: ...
    def same(self, first: Ref, second: Ref) -> bool: ...
    def constant(self, type: Type, bits: int) -> Ref: ...
    def emit(self, op: Op, type: Type, *operands: Ref) -> Ref: ...

    def fires(self, rule: str) -> bool:
        """The rule has matched and its guard holds. May it be applied?"""


class Trapping(View, Protocol):
    lowered: bool

    def trap(self, kind: TrapKind, type: Type) -> Ref: ...


def nothing(view: View, *operands: Ref) -> None:
    return None


def both_ways(pair: Sequence[Ref]) -> tuple[Sequence[Ref], Sequence[Ref]]:
    return pair, pair[::-1]


def alike(view: View, first: Ref, second: Ref, depth: int) -> bool:
    """Whether two values are one, or are the same deterministic expression of the same values."""
    if view.same(first, second):
        return True
    op = view.shape(first)
    if not depth or not isinstance(op, Op) or view.shape(second) is not op:
        return False
    if not op.deterministic or (op.opcode.meaning is None and op.opcode is not table.OFFSET):
        return False
    theirs = view.operands(second)
    return view.type(first) is view.type(second) and any(
        all(alike(view, x, y, depth - 1) for x, y in zip(view.operands(first), order, strict=True))
        for order in (both_ways(theirs) if op.commutative else (theirs,))
    )


def _evaluate(view: View, op: Op, type: Type, operands: Sequence[Ref]) -> tuple[Any, Type] | None:
    bits = [view.shape(each) for each in operands]
    if not all(isinstance(each, int) for each in bits):
        return None
    form = Form(op, view.type(operands[0]), type) if op.opcode.target else Form(op, type)
    return evaluator(form)(*bits), form.result_types[0]


def fold_constants(view: View, op: Op, type: Type, *operands: Ref) -> Ref:
    """Constant folding is the semantics itself. Poison may be any value, and becomes 0."""
    found = _evaluate(view, op, type, operands)
    if found is None or isinstance(found[0], Failure):
        return None
    value, result = found
    if isinstance(value, tuple):
        return tuple(view.constant(result, bits) for bits in value)
    return view.constant(result, value or 0)


def fold_failure(view: Trapping, op: Op, type: Type, *operands: Ref) -> Ref:
    found = _evaluate(view, op, type, operands) if view.lowered else None
    if found is None or not isinstance(found[0], Failure) or found[0].trap is None:
        return None
    return (view.trap(found[0].trap, found[1]), *(view.constant(type, 0) for _ in op.opcode.results[1:]))
