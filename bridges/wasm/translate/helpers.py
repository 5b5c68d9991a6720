"""The small functions that a translation adds to those of the module."""

from __future__ import annotations

from assay.bridges.wasm.translate.items import ENTRY_BITS, INSTANCE_SPAN, Cell, Scope
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Function, Value
from assay.spec.ir.module import Space
from assay.spec.ir.types import I64, Signature

STEP = Signature((), (I64,))
RUN_STEPS = Signature((I64,), (I64,))
FILL = Signature((I64, I64, I64), ())


def word(bits: int) -> Constant:
    return Constant(I64, bits & I64.mask)


def address(cursor: Cursor, cell: Cell) -> Value:
    return cursor.emit("addr", cell.space, word(cell.offset))


def define_fill(function: Function, table: Space) -> None:
    """It takes an offset, a reference and a size, all in bounds, and keeps doubling what it has filled."""
    start, reference, size = function.params
    entry, first, loop, done = map(function.add_block, ("entry", "first", "loop", "done"))
    cursor = Cursor(entry)
    target = cursor.emit("addr", table, start)
    cursor.emit("br", cursor.emit("icmp.ne", size, word(0)), first, done)
    cursor.at = first
    cursor.emit("store", reference, target)
    cursor.emit("br", loop)
    cursor.at = loop
    filled = cursor.emit("phi", word(1 << ENTRY_BITS), first, type=I64)
    more = cursor.emit("umin", filled, cursor.emit("sub", size, filled))
    cursor.emit("copy", cursor.emit("offset", target, filled), target, more)
    reached = cursor.emit("add", filled, more)
    filled.add_incoming(reached, loop)
    cursor.emit("br", cursor.emit("icmp.ult", reached, size), loop, done)
    Cursor(done).emit("ret")


def define_run_steps(function: Function) -> None:
    """It runs steps from the one given, and gives the first result that is no step: 0, or a reference."""
    entry, loop, again, done = map(function.add_block, ("entry", "loop", "again", "done"))
    Cursor(entry).emit("br", loop)
    cursor = Cursor(loop)
    step = cursor.emit("phi", function.params[0], entry, type=I64)
    is_step = cursor.emit("icmp.ult", cursor.emit("sub", step, word(1)), word(INSTANCE_SPAN - 1))
    cursor.emit("br", is_step, again, done)
    cursor.at = again
    step.add_incoming(cursor.emit("call.indirect", cursor.emit("funcaddr", step), attr=STEP), again)
    cursor.emit("br", loop)
    Cursor(done).emit("ret", step)


def define_stepping(scope: Scope, function: Function, step: Function) -> None:
    """The function whose body is in `step`, for any caller but a tail call."""
    assert scope.transfer is not None and scope.run_steps is not None
    cursor = Cursor(function.add_block())
    for index, param in enumerate(function.params):
        cursor.emit("store", param, address(cursor, scope.transfer.slot(index)))
    rest = cursor.emit("call", scope.run_steps, cursor.emit("call", step))
    if scope.opening is not None:
        foreign, done = function.add_block(), function.add_block()
        cursor.emit("br", cursor.emit("icmp.ne", rest, word(0)), foreign, done)
        cursor.at = foreign
        cursor.emit("call", scope.opening.call, rest)
        cursor.emit("br", done)
        cursor.at = done
    results = [
        cursor.emit("load", address(cursor, scope.transfer.slot(index)), type=type)
        for index, type in enumerate(function.signature.results)
    ]
    cursor.emit("ret", *results)
