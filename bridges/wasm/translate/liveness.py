"""Which locals need a value on the edges to each label: those assigned inside it and live there.

Structured control makes three sweeps enough, with no iteration. The backward sweep ignores back
edges. What that misses at some point is live at the header of an enclosing loop, so the last sweep
adds those headers' sets. The result may be too large but never too small, and `phis.prune` removes
what the excess costs.

Sets are integers, with a bit for each local that is ever assigned.
"""

from __future__ import annotations

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import Body, Expression
from assay.bridges.wasm.refusal import Budget, check_limit

_OPENERS = (Family.BLOCK, Family.LOOP, Family.IF)
_WRITES = (Family.LOCAL_SET, Family.LOCAL_TEE)


class Construct:
    """A block, loop or `if`. `carried` goes to its label; `restored` is what an `else` arm may read."""

    __slots__ = ("assigned", "at", "at_else", "at_label", "carried", "family", "loop", "restored")

    def __init__(self, at: int, family: Family, loop: Construct | None) -> None:
        self.at = at
        self.family = family
        self.loop = loop  # the innermost one around it
        self.assigned = self.at_label = self.at_else = 0
        self.carried: list[int] = []
        self.restored: list[int] = []


def _find_constructs(code: Expression, bit_of: dict[int, int]) -> dict[int, Construct]:
    """By the offsets of both their first and their last instruction."""
    nesting = [Construct(-1, Family.BLOCK, None)]
    found: dict[int, Construct] = {}
    for operator, immediate, at in code:
        family = operator.family
        if family in _WRITES:
            nesting[-1].assigned |= 1 << bit_of[immediate]
        elif family in _OPENERS:
            outer = nesting[-1]
            found[at] = Construct(at, family, outer if outer.family is Family.LOOP else outer.loop)
            nesting.append(found[at])
        elif family is Family.END:
            found[at] = nesting.pop()
            if nesting:
                nesting[-1].assigned |= found[at].assigned
    return found


def _sweep_backward(code: Expression, bit_of: dict[int, int], constructs: dict[int, Construct]) -> None:
    nesting: list[Construct] = []
    live = 0
    for operator, immediate, at in reversed(code):
        match operator.family:
            case Family.LOCAL_GET:
                if immediate in bit_of:
                    live |= 1 << bit_of[immediate]
            case Family.LOCAL_SET | Family.LOCAL_TEE:
                live &= ~(1 << bit_of[immediate])
            case Family.END:
                nesting.append(construct := constructs[at])
                if construct.family is not Family.LOOP:
                    construct.at_label = construct.at_else = live
            case Family.BR_IF | Family.BR_ON_NULL | Family.BR_ON_NON_NULL:
                live |= nesting[-1 - immediate].at_label
            case Family.BLOCK:
                nesting.pop()
            case Family.LOOP:
                nesting.pop().at_label = live
            case Family.BR:
                live = nesting[-1 - immediate].at_label
            case Family.IF:
                live |= nesting.pop().at_else
            case Family.ELSE:
                nesting[-1].at_else, live = live, nesting[-1].at_label
            case Family.BR_TABLE:
                live = 0
                for depth in set(immediate):
                    live |= nesting[-1 - depth].at_label
            case Family.RETURN | Family.UNREACHABLE:
                live = 0


def _members(bits: int, local_of: list[int]) -> list[int]:
    found = []
    while bits:
        highest = bits.bit_length() - 1
        found.append(local_of[highest])
        bits ^= 1 << highest
    return found[::-1]


def analyse(body: Body, code: Expression, budget: Budget) -> dict[int, Construct]:
    """Each construct, by the offset of its first instruction."""
    local_of = sorted({immediate for operator, immediate, _ in code if operator.family in _WRITES})
    bit_of = {local: bit for bit, local in enumerate(local_of)}
    blocks = sum(operator.family in _OPENERS for operator, _, _ in code)
    check_limit(body.at, blocks * len(local_of), refusal.LOCALS_BY_BLOCKS, "locals times blocks")
    constructs = _find_constructs(code, bit_of)
    _sweep_backward(code, bit_of, constructs)
    by_start = {at: construct for at, construct in constructs.items() if at == construct.at}
    for at, construct in by_start.items():  # the outer ones come first
        around = construct.loop.at_label if construct.loop else 0
        construct.at_label |= around
        construct.carried = _members(construct.assigned & construct.at_label, local_of)
        if construct.family is Family.IF:
            construct.restored = _members(construct.assigned & (construct.at_else | around), local_of)
        budget.spend(at, len(construct.carried) + len(construct.restored))
    return by_start
