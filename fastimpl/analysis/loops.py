"""Dominators, natural loops and their nesting, and a block order that keeps each loop together.

A loop is a header with the edges back to it from blocks that it dominates. Headers are taken
innermost first, and a walk backwards from the latches claims the loop's blocks. It crosses an inner
loop in one step, to that loop's header, so the work is near linear however deep the nest.

A cycle with two entries is no loop. Its blocks belong to the natural loop around them, if any.
"""

from __future__ import annotations

from collections.abc import Iterator

from assay.fastimpl.analysis.cache import Analyses, Analysis
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Function


class Loop:
    """Its blocks, those of inner loops too, are `Loops.order[start:end]`. `depth` counts from 1."""

    __slots__ = ("depth", "end", "entries", "header", "is_innermost", "latches", "parent", "start")

    def __init__(self, header: Block, latches: list[Block], entries: list[Block]) -> None:
        self.header = header
        self.latches = latches
        self.entries = entries  # the header's other predecessors
        self.parent: Loop | None = None
        self.is_innermost = True  # a list of children would make cycles, for the collector to find
        self.depth = self.start = self.end = 0


class Loops:
    """`order` has the reachable blocks in a reverse postorder, and `all` has outer loops before inner."""

    def __init__(self, dominators: Dominators) -> None:
        self.order = dominators.order
        self.position = {block: index for index, block in enumerate(self.order)}
        self.innermost: dict[Block, Loop] = {}  # has only blocks that are in a loop
        self.all: list[Loop] = []
        self.irreducible = False
        self._find(dominators)
        if self.innermost:
            self._lay_out()

    def contains(self, loop: Loop, block: Block) -> bool:
        return loop.start <= self.position[block] < loop.end

    def blocks(self, loop: Loop) -> list[Block]:
        return self.order[loop.start : loop.end]

    def depth(self, block: Block) -> int:
        loop = self.innermost.get(block)
        return 0 if loop is None else loop.depth

    def _find(self, dominators: Dominators) -> None:
        position, innermost = self.position, self.innermost
        outermost: dict[Loop, Loop] = {}  # some loop around each: a union-find forest
        for header in reversed(self.order):
            if len(header.uses) < 2:
                continue
            here = position[header]
            latches, entries = [], []
            for source in header.predecessors:
                if source not in position:
                    continue
                retreats = position[source] >= here
                if retreats and dominators.dominates(header, source):
                    latches.append(source)
                else:
                    self.irreducible |= retreats
                    entries.append(source)
            if not latches:
                continue
            loop = innermost[header] = Loop(header, latches, entries)
            pending = list(latches)
            while pending:
                block = pending.pop()
                inner = innermost.get(block)
                if inner is None:
                    if block in position:
                        innermost[block] = loop
                        pending += block.predecessors
                    continue
                path = []
                while inner in outermost:
                    path.append(inner)
                    inner = outermost[inner]
                if inner is not loop:
                    inner.parent = outermost[inner] = loop
                    pending += inner.entries
                for each in path:
                    outermost[each] = loop

    def _lay_out(self) -> None:
        """Put each loop, whole, where its header was."""
        members: dict[Loop | None, list[Block | Loop]] = {None: []}
        for block in self.order:
            loop = self.innermost.get(block)
            if loop is not None and loop.header is block:
                members[loop.parent].append(loop)
                members[loop] = []
            members[loop].append(block)
        order: list[Block] = []
        pending = members[None][::-1]
        while pending:
            item = pending.pop()
            if isinstance(item, Block):
                order.append(item)
            elif item.depth:
                item.end = len(order)
            else:
                item.start = len(order)
                item.depth = 1
                if item.parent is not None:
                    item.depth += item.parent.depth
                    item.parent.is_innermost = False
                self.all.append(item)
                pending.append(item)
                pending += reversed(members[item])
        self.order = order
        self.position = {block: index for index, block in enumerate(order)}


def tree_walk(dominators: Dominators) -> Iterator[tuple[Block, bool]]:
    """Each block of the dominator tree with True before its children, and with False after them."""
    children = dominators.children
    pending = [(dominators.order[0], True)]
    while pending:
        block, entering = step = pending.pop()
        yield step
        if entering:
            pending.append((block, False))
            for child in reversed(children[block]):
                pending.append((child, True))


def _loops_digest(loops: Loops, _: Function) -> object:
    return (
        set(loops.order),
        loops.irreducible,
        {block: loop.header for block, loop in loops.innermost.items()},
        {
            loop.header: (loop.parent and loop.parent.header, set(loop.latches), set(loop.entries))
            for loop in loops.all
        },
    )


DOMINATORS: Analysis[Dominators] = Analysis(
    "dominators", lambda function, _: Dominators(function), lambda dominators, _: dominators.idom
)
LOOPS: Analysis[Loops] = Analysis(
    "loops", lambda function, analyses: Loops(analyses.get(DOMINATORS, function)), _loops_digest
)
CONTROL_FLOW = (DOMINATORS, LOOPS)  # what a pass preserves if it changes no edge


def remove_unreachable(function: Function, analyses: Analyses) -> bool:
    """Says whether there were any unreachable blocks. Neither analysis knows of them, so both stay true."""
    if len(function.blocks) == 1:
        return False
    dominators = analyses.get(DOMINATORS, function)
    if len(dominators.order) == len(function.blocks):
        return False
    function.remove_blocks([block for block in function.blocks if not dominators.reaches(block)])
    return True
