"""What a register holds while the interpreter runs.

A plain `int` is a bit pattern that is certain: a number, a function index, or a thin pointer into
a space, or a whole vector. Everything else is a class here, `Lanes` or a `Pointer`, so `type(value) is int`
selects the fast path.
"""

from __future__ import annotations

from typing import Any

from assay.spec.ir.graph import Direction, Instruction
from assay.spec.ops.opcode import TrapKind

Registers = list[Any]  # a frame's values; the first is its `Thread`


class Poison:
    """Remembers where it arose, for the explanation. `origin` is None for an argument or a literal."""

    __slots__ = ("operands", "origin", "reason")

    def __init__(self, origin: Instruction | None, reason: str, operands: tuple[Any, ...] = ()) -> None:
        self.origin = origin
        self.reason = reason
        self.operands = operands


class Chosen(int):
    """A bit pattern that may depend on an open choice. If it is ever observed, the run is marked."""

    __slots__ = ()


class Promise:
    """The promise of one `in` or `out` parameter, which lasts as long as the call.

    `outer` is the promise that the argument was already under, which outlasts this one.
    """

    __slots__ = ("active", "forbids_writes", "out", "outer", "written")

    def __init__(self, direction: Direction, outer: Promise | None) -> None:
        self.active = True
        self.outer = outer
        self.written: set[int] = set()
        self.forbids_writes: bool = direction is Direction.IN or (outer is not None and outer.forbids_writes)
        self.out: Promise | None = (
            self if direction is Direction.OUT else outer and outer.out
        )  # the innermost


def in_force(promise: Promise | None) -> Promise | None:
    while promise is not None and not promise.active:
        promise = promise.outer
    return promise


class Stop(BaseException):
    """Ends the run: in `trap`, or in undefined behaviour where that is None.

    It may pass through an external call's Python code, which must not swallow it.
    """

    def __init__(self, trap: TrapKind | None, reason: str, poison: Poison | None = None) -> None:
        self.trap = trap
        self.reason = reason
        self.poison = poison


class OutOfFuel(Stop):
    pass
