"""How often each block of placed code runs, and the layout that follows from that.

Code that is optimised after its baseline has run has the counts of its blocks. Passes copy and join blocks
without adjusting those, so only their ratios at a branch are used. Without counts, all is guessed.
"""

from __future__ import annotations

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.flow import Block, Edge

_TRIPS, _MOST_TRIPS = 8.0, 64.0  # of a loop that has no count, and of one that has
_DEEPEST = 12  # loops nested further count as no hotter
_COLD = 1 / 1024
_CALLING = 0.6  # how likely an arm is that makes a call, beside one that does not
_LEAVING = 1 / (_TRIPS - 1)
_RARE = 0.02  # of the rounds of the loop around a block, below which it goes out of line
_MAIN = 0.6  # of a block's entries, for an edge to fall through to it
_DOUBT, _DOUBTED_RUNS = 0.02, 4.0  # how much the guesses still weigh beside counts


def _follow_counts(block: Block) -> None:
    """Weigh the edges by their targets' counts. Those into joins share what the others leave."""
    alone = [edge for edge in block.edges if edge.target.entries == 1 and edge.target.runs >= 0]
    rest = [edge for edge in block.edges if edge.target.entries > 1 or edge.target.runs < 0]
    left = max(block.runs - sum([edge.target.runs for edge in alone]), 0)
    shares = [min(left, edge.target.runs) if edge.target.runs >= 0 else left for edge in rest]
    if len(rest) > 1 and min(shares) == left > 0:
        return
    doubt = max(block.runs * _DOUBT, _DOUBTED_RUNS) / len(block.edges)
    for edge in alone:
        edge.frequency = edge.target.runs + edge.frequency * doubt
    for edge, share in zip(rest, shares, strict=True):
        if share == left:
            share = max(left - (sum(shares) - left), 0)
        edge.frequency = share + edge.frequency * doubt


def _trips(header: Block) -> float:
    if header.runs <= 0 or not header.arrivals:
        return _TRIPS
    return min(max(header.runs / header.arrivals, 1.0), _MOST_TRIPS)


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
            block.frequency = loop.entered * (_trips(block) if loop.depth <= _DEEPEST else 1.0)
        else:
            block.frequency = min(block.frequency, loop.header.frequency)
        for edge in block.edges:
            target = edge.target
            if target.cold:
                edge.frequency = _COLD
            elif loop is not None and not loop.header.number <= target.number < loop.end:
                edge.frequency = _LEAVING
            else:
                edge.frequency = _CALLING if target.calls and target.entries == 1 else 1.0
        if block.runs > 0 and len(block.edges) > 1:
            _follow_counts(block)
        total = 0.0
        for edge in block.edges:
            total += edge.frequency
        for edge in block.edges:
            chance = edge.frequency / total
            edge.frequency = chance * block.frequency
            if edge.target.number > block.number:
                edge.target.frequency += edge.frequency
                edge.target.arrivals += chance * (block.arrivals if block.runs < 0 else block.runs)


def block_order(blocks: list[Block]) -> list[Block]:
    """Cold blocks go last. With counts, rare ones go before those, and a likely edge falls through."""
    entry = blocks[0]
    if entry.cold or all(block.runs < 0 for block in blocks):
        return sorted(blocks, key=lambda block: block.cold and not entry.cold)

    def rank(block: Block) -> int:
        around = block.loop.header if block.loop else entry
        rare = block.runs == 0 or around.runs == 0 or block.frequency < _RARE * around.frequency
        return 2 if block.cold else int(rare)

    order: dict[Block, None] = {}
    for block in (entry, *sorted(blocks, key=rank)):
        while block not in order:
            order[block] = None
            ways = [edge for edge in block.edges if edge.target not in order]
            if ways and _is_main_way(likeliest := max(ways, key=lambda edge: edge.frequency)):
                block = likeliest.target
    return list(order)


def _is_main_way(edge: Edge) -> bool:
    target = edge.target
    entered = target.loop.entered if target.loop and target.loop.header is target else target.frequency
    return not target.cold and edge.frequency > _MAIN * entered
