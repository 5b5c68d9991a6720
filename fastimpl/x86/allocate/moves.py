"""Moves between locations, one or several at once. None of them changes the flags."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.convention import SCRATCH, SECOND_SCRATCH, STACK, WIDE
from assay.fastimpl.x86.encode import RSP, XMM0, Operand


def operand_of(location: int) -> Operand:
    return x.DIRECT[location] if location < STACK else x.at(RSP, location - STACK & ~WIDE)


@lru_cache(maxsize=8192)
def move(target: int, source: int) -> bytes:
    """All 64 bits, or all of a vector. Between two slots it goes through `SCRATCH`."""
    if target >= STACK and source >= STACK:
        return move(SCRATCH, source) + move(target, SCRATCH)
    if target >= STACK:
        return (x.STORE if source < XMM0 else x.STORE_FLOAT)[128 if target & WIDE else 64].of(
            source, operand_of(target)
        )
    if source >= STACK:
        return (x.LOAD if target < XMM0 else x.LOAD_FLOAT)[128 if source & WIDE else 64].of(
            target, operand_of(source)
        )
    if target < XMM0:
        return (
            x.LOAD[64].between(target, source) if source < XMM0 else x.FROM_VECTOR[64].between(source, target)
        )
    return (x.TO_VECTOR[64] if source < XMM0 else x.MOVAPS).between(target, source)


def parallel_move(moves: Mapping[int, int]) -> bytes:
    """Give each target, a key, what its source held before any of the moves.

    A move is made once nothing still reads its target. What then remains are disjoint cycles: one of
    integer registers is turned by exchanges, and any other through `SECOND_SCRATCH`.
    """
    pending = {target: source for target, source in moves.items() if target != source}
    if len(pending) < 2 or pending.keys().isdisjoint(pending.values()):
        return b"".join(map(move, pending, pending.values()))
    readers = dict.fromkeys(pending, 0)
    for source in pending.values():
        if source in readers:
            readers[source] += 1
    code = []
    for target in [target for target, count in readers.items() if not count]:
        while readers.get(target) == 0 and target in pending:
            source = pending.pop(target)
            code.append(move(target, source))
            if source in readers:
                readers[source] -= 1
            target = source
    while pending:
        cycle = [next(iter(pending))]
        while (source := pending.pop(cycle[-1])) != cycle[0]:
            cycle.append(source)
        steps = list(pairwise(cycle))
        if max(cycle) < XMM0:
            code += [x.EXCHANGE[64].between(target, source) for target, source in steps]
        else:
            code.append(move(SECOND_SCRATCH, cycle[0]))
            code += [move(target, source) for target, source in (*steps, (cycle[-1], SECOND_SCRATCH))]
    return b"".join(code)
