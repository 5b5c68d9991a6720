"""The control flow of placed code: blocks, edges, loops, and a guess at how often each runs.

Blocks are in reverse postorder and a loop is a range of them, so positions answer every question
about nesting: a value is defined outside a loop that uses it exactly if its reference is lower.
"""

from __future__ import annotations

from assay.fastimpl.linear import ops

_TRIPS = 8.0  # of a loop
_DEEPEST = 12  # loops nested further count as no hotter
_COLD = 1 / 1024
_CALLING = 0.6  # how likely an arm is that makes a call, beside one that does not
_LEAVING = 1 / (_TRIPS - 1)


class Loop:
    """The blocks `header.number <= n < end`, and the references `header.start <= ref < stop`."""

    __slots__ = ("depth", "end", "entered", "header", "innermost", "parent", "stop")

    def __init__(self, header: Block, end: int, parent: Loop | None) -> None:
        self.header = header
        self.end = end
        self.stop = 0
        self.parent = parent
        self.depth: int = 1 if parent is None else parent.depth + 1
        self.innermost = True
        self.entered = 0.0  # how often


class Edge:
    __slots__ = ("frequency", "inputs", "target")

    def __init__(self, target: Block, inputs: list[int]) -> None:
        self.target = target
        self.inputs = inputs  # one for each of the target's phis
        self.frequency = 0.0


class Block:
    """The phis are `start < ref < body`, and the rest `body <= ref < tail`. Then come the edges."""

    __slots__ = (
        "body", "calls", "cold", "edges", "entries", "frequency", "last", "loop", "loop_end", "number",
        "start", "tail",
    )  # fmt: skip

    def __init__(self, number: int, loop_end: int) -> None:
        self.number = number
        self.loop_end = loop_end  # 0 unless it is a loop's header
        self.start = self.body = self.tail = self.last = 0
        self.edges: list[Edge] = []
        self.entries = 0  # the edges that lead here
        self.loop: Loop | None = None  # the innermost
        self.calls = self.cold = False
        self.frequency = 0.0


def find_loops(blocks: list[Block]) -> bool:
    """Set each block's `loop`. Says whether every cycle is a loop with one entry."""
    loop: Loop | None = None
    reducible = True
    for block in blocks:
        while loop is not None and loop.end <= block.number:
            loop = loop.parent
        if block.loop_end:
            if loop is not None:
                loop.innermost = False
            loop = Loop(block, block.loop_end, loop)
            loop.stop = blocks[loop.end - 1].last + 1
        block.loop = loop
        for edge in block.edges:
            if edge.target.number <= block.number >= edge.target.loop_end:
                reducible = False
    return reducible


def estimate_frequencies(blocks: list[Block], opcodes: list[int]) -> None:
    """A block is `cold` if every path from it ends in a trap."""
    for block in reversed(blocks):
        if block.edges:
            block.cold = all(edge.target.cold for edge in block.edges)
        else:
            block.cold = opcodes[block.last] != ops.RET
    blocks[0].frequency = 1.0
    for block in blocks:
        loop = block.loop
        if loop is None:
            block.frequency = min(block.frequency, 1.0)
        elif loop.header is block:
            loop.entered = min(block.frequency, loop.parent.header.frequency if loop.parent else 1.0)
            block.frequency = loop.entered * (_TRIPS if loop.depth <= _DEEPEST else 1.0)
        else:
            block.frequency = min(block.frequency, loop.header.frequency)
        total = 0.0
        for edge in block.edges:
            target = edge.target
            if target.cold:
                edge.frequency = _COLD
            elif loop is not None and not loop.header.number <= target.number < loop.end:
                edge.frequency = _LEAVING
            else:
                edge.frequency = _CALLING if target.calls and target.entries == 1 else 1.0
            total += edge.frequency
        for edge in block.edges:
            edge.frequency *= block.frequency / total
            if edge.target.number > block.number:
                edge.target.frequency += edge.frequency
