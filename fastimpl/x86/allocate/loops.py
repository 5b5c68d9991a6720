"""Which values a loop keeps in registers, and in which.

The choice is made afresh before the loop's last block is assembled, and every edge to the header is
held to it. Values are ranked by how often the loop uses them. One that it does not use gets no
register here: `edges.py` lets it keep one that the loop turns out not to touch.
"""

from __future__ import annotations

from collections.abc import Iterable
from heapq import nlargest

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.flow import Block, Loop
from assay.fastimpl.x86.allocate.registers import Allocator
from assay.fastimpl.x86.convention import CLASSES, FLOATS, INTEGERS
from assay.fastimpl.x86.encode import RAX, RCX, RDX

_SPARE, _SPARE_IF_RARE = 2, 5  # registers that a value must leave for the loop's own
_CROWDED = 7  # phis, from which a use of any phi in their webs counts as theirs
_RARE = 0.4  # uses in an iteration
_MOST_PASSED_UP = 24  # values from an inner loop to the one around it
_FIRST_CHOICES = 1 << RAX | 1 << RCX | 1 << RDX  # left to short-lived values and fixed operands


class Demand:
    """What one loop asks of the registers."""

    __slots__ = ("calls", "clobbered", "uses", "variables")

    def __init__(self) -> None:
        self.uses: dict[int, float] = {}  # of its phis, and of values from outside
        self.variables: dict[int, int] = {}  # in a crowded loop, the header's phi in each web
        self.clobbered = 0  # by calls and other instructions with fixed registers
        self.calls = 0.0  # how often those run


def survey(allocator: Allocator, clobbers: dict[int, int]) -> dict[Loop, Demand]:
    """`clobbers` has the registers that each instruction destroys, where it destroys any."""
    demands: dict[Loop, Demand] = {}
    clobbering = sorted(clobbers)
    for block in reversed(allocator.placed.blocks):
        loop = block.loop
        if loop is None:
            continue
        demand, frequency = demands.get(loop) or demands.setdefault(loop, Demand()), block.frequency
        if loop.header.body - loop.header.start > _CROWDED and not demand.variables:
            webs = allocator.slots.webs
            demand.variables = {
                webs.get(phi, phi): phi for phi in range(loop.header.start + 1, loop.header.body)
            }
        _count_uses(allocator, block, loop, demand)
        while clobbering and clobbering[-1] >= block.start:
            ref = clobbering.pop()
            if ref <= block.last and not block.cold:
                demand.clobbered |= clobbers[ref]
                demand.calls += frequency if allocator.opcodes[ref] in ops.CALLS else 0.0
        if block is loop.header:
            demand.uses = {
                ref: count for ref, count in demand.uses.items() if ref >= BIAS or _is_costly(allocator, ref)
            }
            if loop.parent is not None:
                _pass_up(loop, demand, demands.setdefault(loop.parent, Demand()), loop.parent.header.body)
    return demands


def _count_uses(allocator: Allocator, block: Block, loop: Loop, demand: Demand) -> None:
    uses, variables, header = demand.uses, demand.variables, loop.header
    webs = allocator.slots.webs if variables else {}

    def as_variables(refs: Iterable[int]) -> Iterable[int]:
        return [variables.get(webs.get(ref, NONE), ref) for ref in refs] if variables else refs

    first, second, body = allocator.first, allocator.second, slice(block.body, block.tail)
    outside, frequency = header.body, block.frequency
    steering = first[block.last] if len(block.edges) > 1 else NONE
    for ref in as_variables((*first[body], *second[body], steering)):
        if ref < outside:
            uses[ref] = uses.get(ref, 0.0) + frequency
    for edge in block.edges:
        target = edge.target
        if edge.inputs:
            phis = as_variables(range(target.start + 1, target.body))
            for phi, ref in zip(phis, as_variables(edge.inputs), strict=True):
                if ref != phi and header.start < phi < outside:  # in memory, a change costs a store
                    uses[phi] = uses.get(phi, 0.0) + edge.frequency
                if BIAS <= ref < outside and (ref != phi or target.loop is not loop):
                    uses[ref] = uses.get(ref, 0.0) + edge.frequency / 2


def _is_costly(allocator: Allocator, constant: int) -> bool:
    """Whether a constant is no immediate. `NONE` and what is not a value have no type."""
    type = allocator.types[constant] if constant in allocator.bits else ops.VOID
    if type == ops.I64:
        return not -(1 << 31) <= ops.signed(allocator.bits[constant], type) < 1 << 32
    return type > ops.I64


def _pass_up(loop: Loop, inner: Demand, outer: Demand, outside: int) -> None:
    for ref in nlargest(_MOST_PASSED_UP, inner.uses, key=inner.uses.__getitem__):
        if ref < outside:
            outer.uses[ref] = outer.uses.get(ref, 0.0) + loop.entered
    outer.clobbered |= inner.clobbered
    outer.calls += inner.calls


def choose(
    allocator: Allocator, header: Block, demand: Demand, hints: dict[int, int], taken: int
) -> dict[int, int]:
    """Each resident value's register. `taken` are those that the code around the loop would like to keep."""
    uses, types, clobbered = demand.uses, allocator.types, demand.clobbered
    ranked = sorted(uses, key=uses.__getitem__, reverse=True)
    room = {kind: (kind & allocator.allocatable).bit_count() for kind in (INTEGERS, FLOATS)}
    safe = {kind: (kind & allocator.allocatable & ~clobbered).bit_count() for kind in room}
    chosen = []
    for ref in ranked:
        kind = CLASSES[types[ref] & 15]
        rare = uses[ref] < _RARE * header.frequency
        # A call that evicts a value costs a reload, so keeping it must save more than that.
        gains = safe[kind] > 0 or uses[ref] > demand.calls or ref > header.start
        if gains and room[kind] > (_SPARE_IF_RARE if rare or ref < BIAS else _SPARE):
            chosen.append(ref)
            room[kind] -= 1
            safe[kind] -= 1

    resident: dict[int, int] = {}
    free = allocator.allocatable
    for ref in chosen:
        hint = hints.get(ref)
        kind = CLASSES[types[ref] & 15] & allocator.allocatable
        if hint is not None and free & (kind & ~clobbered or kind) & 1 << hint:
            resident[ref] = hint
            free ^= 1 << hint
    for ref in chosen:
        if ref not in resident:
            choices = free & CLASSES[types[ref] & 15]
            for unwelcome in (clobbered, taken, _FIRST_CHOICES):
                choices = choices & ~unwelcome or choices
            resident[ref] = (choices if demand.calls else choices & -choices).bit_length() - 1
            free ^= 1 << resident[ref]
    return resident
