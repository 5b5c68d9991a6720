"""Leaving baseline code for optimised code, as plain IR.

A *transfer point* is a function's entry or a loop's header. Baseline code counts there, and once the count
is high it ends in a call of the point's *continuation*: a function that takes the values live at the point,
and does the rest of the work. This is on-stack replacement with no knowledge of registers or frames. The
baseline's frame stays, so a pointer to one of its slots is simply an argument.

The continuation of an inner loop stops at the header of a loop around it, and calls its continuation in
turn. Entering a nest from the inside would otherwise merge its loops into one, and give some values two
definitions. It also stops at any other outermost loop, to spare compiling what follows twice. It stops
nowhere else, since each continuation costs a copy of the whole function.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from assay.fastimpl.analysis.liveness import live_at_headers
from assay.fastimpl.analysis.loops import Loop, Loops
from assay.fastimpl.passes.editing.edges import put_slots_first, split_before
from assay.fastimpl.tiers.thresholds import Thresholds
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Parameter, Value
from assay.spec.ir.module import Global
from assay.spec.ir.types import I64, Signature
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage

COUNTER_BYTES = 8
_FREE_ARGUMENTS = 200  # besides two for each instruction; loops past that get no transfer point


class Point(NamedTuple):
    """`loop` is None for the entry."""

    block: Block
    live: Sequence[Value]
    loop: Loop | None


class Transfers:
    """The transfer points of a function whose blocks are all reachable. The entry is number 0.

    `continuation` gives the function to call for a point's number.
    """

    def __init__(
        self, function: Function, loops: Loops, stage: Stage, continuation: Callable[[int], Function]
    ) -> None:
        self._function = function
        self._loops = loops
        self._stage = stage
        self._continuation = continuation
        self._sizes: dict[Loop | None, int] = {}  # without inner loops
        for block in loops.order:
            loop = loops.innermost.get(block)
            self._sizes[loop] = self._sizes.get(loop, 0) + len(block.instructions)
        self.size = sum(self._sizes.values())
        self.points = [Point(function.entry, list(function.params), None)]
        if loops.all and not loops.irreducible:
            room = _FREE_ARGUMENTS + 2 * self.size
            for loop, values in live_at_headers(loops):
                room -= len(values)
                if room < 0:
                    break
                self.points.append(Point(loop.header, values, loop))

    def _transfer(self, number: int, block: Block, live: Sequence[Value]) -> None:
        cursor = Cursor(block, self._stage)
        cursor.emit("ret", *cursor.emit("call", self._continuation(number), *live).results)

    def count(self, counters: Global, index: int, thresholds: Thresholds) -> None:
        """Make the function baseline code, with the counter of this index."""
        put_slots_first(self._function)
        for number, (block, live, loop) in enumerate(self.points):
            rest, hot = split_before(_first_work(block)), self._function.add_block()
            cursor, weight = Cursor(block, self._stage), thresholds.weight(self._sizes[loop])
            counter = cursor.emit("offset", counters, Constant(I64, COUNTER_BYTES * index))
            count = cursor.emit("add", cursor.emit("load", counter, type=I64), Constant(I64, weight))
            cursor.emit("store", count, counter)
            limit = thresholds.limit(self.size, 0 if loop is None else loop.depth)
            cursor.emit("br", cursor.emit("icmp.ule", count, Constant(I64, limit)), rest, hot)
            self._transfer(number, hot, live)

    def continue_from(self, number: int) -> None:
        """Make the function the continuation of a loop's header."""
        function, (header, live, loop) = self._function, self.points[number]
        assert loop is not None
        entry = Block(function)
        Cursor(entry).emit("br", header)
        function.blocks.insert(0, entry)
        function.params = [Parameter(function, value.type, value.name) for value in live]
        function.signature = Signature(tuple(value.type for value in live), function.signature.results)
        outer: dict[Value, Value] = {}
        for value, param in zip(live, function.params, strict=True):
            if isinstance(value, Instruction) and value.block is header:
                value.add_incoming(param, entry)
            else:
                value.replace_all_uses_with(outer.setdefault(value, param))
        for other, (block, values, stop) in enumerate(self.points if loop.parent else ()):
            if stop and stop is not loop and (stop.parent is None or self._loops.contains(stop, header)):
                split_before(_first_work(block))
                phis = block.phis  # they have their next values here, whatever they were at the entry
                self._transfer(
                    other, block, [*phis, *(outer.get(each, each) for each in values[len(phis) :])]
                )
        reached = set(reverse_postorder(function))
        function.remove_blocks([block for block in function.blocks if block not in reached])


def _first_work(block: Block) -> Instruction:
    at = block.first
    while at is not None and at.op.opcode in (table.PHI, table.SLOT):
        at = at.next
    assert at is not None
    return at
