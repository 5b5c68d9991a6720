"""The values that are live at the header of each loop, in a function whose cycles are all loops.

One backward sweep ignores the back edges. What it misses at a header is live at the header of a loop around
it, and is added afterwards (Boissinot et al., 2011). Sets are integers, with a bit for each value that is
used outside its block. Once the sweep has passed a value's definition, another value may take its bit, so a
long function does not make the sets long.
"""

from bisect import bisect_right
from collections.abc import Iterator
from heapq import heappop, heappush

from assay.fastimpl.analysis.loops import Loop, Loops
from assay.spec.ir.graph import Block, Instruction, Parameter, Result, Value
from assay.spec.ops.table import PHI


def _home(value: Value) -> Block | None:
    if isinstance(value, Instruction):
        return value.block
    return value.instruction.block if isinstance(value, Result) else None


def _uses_from_other_blocks(loops: Loops) -> dict[Block, list[Value]]:
    """A phi uses each input at the end of the block that it comes from."""
    used: dict[Block, list[Value]] = {block: [] for block in loops.order}
    for block in loops.order:
        for instruction in block.instructions:
            operands, is_phi = instruction.operands, instruction.op.opcode is PHI
            for index, value in enumerate(operands):
                home, place = _home(value), operands[index + 1] if is_phi and not index & 1 else block
                if home is not place and (home is not None or isinstance(value, Parameter)):
                    assert isinstance(place, Block)
                    used[place].append(value)
    return used


def live_at_headers(loops: Loops) -> Iterator[tuple[Loop, list[Value]]]:
    """Each loop, by depth, with its phis and then the values from before it that are still to be used."""
    used = _uses_from_other_blocks(loops)
    numbers: dict[Value, int] = {}
    holders: list[list[Value]] = []  # of each bit, in the order of the sweep
    free: list[int] = []
    defined: dict[Block | None, list[int]] = {}
    live: dict[Block, int] = {}
    for block in reversed(loops.order):
        bits = 0
        for value in used[block]:
            if value not in numbers:
                if not free:
                    free.append(len(holders))
                    holders.append([])
                number = numbers[value] = heappop(free)
                holders[number].append(value)
                defined.setdefault(_home(value), []).append(number)
            bits |= 1 << numbers[value]
        for successor in block.successors:
            bits |= live.get(successor, 0)
        for number in defined.get(block, ()):
            bits &= ~(1 << number)
            heappush(free, number)
        live[block] = bits

    def earliness(value: Value) -> int:
        home = _home(value)
        return 1 if home is None else -loops.position[home]

    before: dict[Loop | None, dict[Value, None]] = {None: {}}
    for loop in sorted(loops.all, key=lambda each: each.depth):
        found = before[loop] = dict(before[loop.parent])
        bits = live[loop.header]
        while bits:
            number = bits.bit_length() - 1
            found[holders[number][bisect_right(holders[number], -loop.start, key=earliness)]] = None
            bits ^= 1 << number
        yield loop, [*loop.header.phis, *found]
