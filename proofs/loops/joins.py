"""Cuts at joins, which keep segments small.

A segment's cost grows with the square of its accesses to memory, and two sides seldom merge their paths into
the same terms. So a large function is also cut where paths meet, and both sides go on from there with one
unknown memory. Any choice of such cuts is sound.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection

from assay.proofs.loops.control_flow import headers, origin, reachable
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Block, Function
from assay.spec.ops import table

LEAST_CUT = 40  # instructions, from which a function is cut at its joins
_WIDE = 5  # targets of a `switch`


def _is_join(block: Block) -> bool:
    """The cases of a wide `switch` count too, so that no segment has them all."""
    sources = set(block.predecessors)
    return len(sources) > 1 or any(len(set(each.successors)) >= _WIDE for each in sources)


def plain_joins(function: Function, cuts: Collection[Block], may_cut: Callable[[Block], bool]) -> list[Block]:
    if function.size < LEAST_CUT:
        return []
    loops = {*cuts, *headers(function)}
    joins = filter(_is_join, reverse_postorder(function))
    return [x for x in joins if x not in loops and x.terminator.op.opcode is not table.TRAP and may_cut(x)]


def _next_cuts(start: Block, cuts: Collection[Block]) -> set[str]:
    """By name. Returning counts as one."""
    between = {start, *reachable([start], cuts)}
    return {origin(x) for each in between for x in each.successors if x in cuts} | {
        "" for each in between if not each.successors
    }


def shared_joins(
    source: Function, target: Function, ours: Collection[Block], theirs: Collection[Block]
) -> tuple[list[Block], list[Block]]:
    """Those that both have under one name, and that the target has no new way round."""
    names = Counter(origin(block) for each in (source, target) for block in each.blocks)
    named = {origin(each): each for each in source.blocks if each not in {*ours, *headers(source)}}
    barred = {name for name, count in names.items() if count != 2 or name not in named}
    while True:
        joins = plain_joins(target, theirs, lambda block: origin(block) not in barred)
        counterparts = [named[origin(each)] for each in joins]
        source_cuts, target_cuts = {*ours, *counterparts}, {*theirs, *joins}
        starts = {origin(each): each for each in source_cuts}
        pairs = [(starts[origin(each)], each) for each in target_cuts if origin(each) in starts]
        bypassed = set[str]()
        for one, other in [(source.entry, target.entry), *pairs] if joins else ():
            expected = _next_cuts(one, source_cuts)
            if not _next_cuts(other, target_cuts) <= expected:
                bypassed |= expected.intersection(map(origin, joins))
        if not bypassed:
            return counterparts, joins
        barred.update(bypassed)
