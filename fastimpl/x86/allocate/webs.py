"""Webs: the phis that stand for one variable, and can therefore share one spill slot.

Without them, a variable that lives in memory would be copied from slot to slot at every join, even
on the paths that leave it alone. Two phis join a web if one is an input of the other, and no member
is live where another is defined.

This is the back end's only liveness analysis. It indexes just the phis, as bits of one integer for
each block, and is made only for a function that spills a phi or has a crowded loop.
"""

from assay.fastimpl.linear.flow import Block, Loop
from assay.fastimpl.linear.place import Placed


def _conflicts(placed: Placed, bits: dict[int, int]) -> dict[Block, int]:
    """The phis that are live at the top of each block, its own among them."""
    first, second = placed.buffer.first, placed.buffer.second
    own = {block: sum(bits[phi] for phi in range(block.start + 1, block.body)) for block in placed.blocks}
    entering: dict[Block, int] = {}
    for block in reversed(placed.blocks):
        live = 0
        for edge in block.edges:
            live |= entering.get(edge.target, 0)
        span = slice(block.body, block.last + 1)
        for phi in bits.keys() & (first[span] + second[span]):
            live |= bits[phi]
        entering[block] = live & ~own[block]
    # That ignored the back edges. What is live into a header is live in all of its loop.
    throughout: dict[Loop | None, int] = {None: 0}
    for block in placed.blocks:
        if block.loop is not None and block.loop.header is block:
            throughout[block.loop] = entering[block] | throughout[block.loop.parent]
    return {block: entering[block] | throughout[block.loop] | own[block] for block in placed.blocks}


def find_webs(placed: Placed) -> dict[int, int]:
    """Each phi that is in a web with others, with one member that names the web."""
    if not placed.reducible:
        return {}
    homes = {phi: block for block in placed.blocks for phi in range(block.start + 1, block.body)}
    members = {phi: 1 << index for index, phi in enumerate(homes)}
    live = _conflicts(placed, members)
    conflicts = {phi: live[block] & ~members[phi] for phi, block in homes.items()}
    parents: dict[int, int] = {}

    def find(phi: int) -> int:
        while phi in parents:
            parent = parents[phi]
            parents[phi] = parents.get(parent, parent)
            phi = parents[phi]
        return phi

    edges = [edge for block in placed.blocks for edge in block.edges if edge.inputs]
    for edge in sorted(edges, key=lambda each: -each.frequency):
        for phi, value in enumerate(edge.inputs, edge.target.start + 1):
            if value in homes:
                one, other = find(phi), find(value)
                if one != other and not (members[one] & conflicts[other] or members[other] & conflicts[one]):
                    parents[one] = other
                    members[other] |= members.pop(one)
                    conflicts[other] |= conflicts.pop(one)
    return {phi: find(phi) for phi in {*parents, *parents.values()}}
