"""The control flow of placed code: blocks, edges and loops.

Blocks are in reverse postorder and a loop is a range of them, so positions answer every question
about nesting: a value is defined outside a loop that uses it exactly if its reference is lower.
"""

from __future__ import annotations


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
        "arrivals", "body", "calls", "cold", "edges", "entries", "frequency", "last", "loop",
        "loop_end", "number", "runs", "start", "tail",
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
        self.runs = -1  # as counted
        self.arrivals = 0.0  # by forward edges, as far as counts tell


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
