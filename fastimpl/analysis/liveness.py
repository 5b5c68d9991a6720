"""The values that are live at the header of each loop, in a function whose cycles are all loops.

One backward sweep ignores the back edges. What it misses at a header is live at the header of a loop around
it, and is added afterwards (Boissinot et al., 2011). Sets are integers, with a bit for each value that is
used outside its block.
"""

from collections.abc import Callable

from assay.fastimpl.analysis.loops import Loops
from assay.spec.ir.graph import Block, Instruction, Parameter, Result, Value
from assay.spec.ops.table import PHI


def _home(value: Value) -> Block | None:
    if isinstance(value, Instruction):
        return value.block
    return value.instruction.block if isinstance(value, Result) else None


def live_at_headers(loops: Loops) -> Callable[[Block], list[Value]]:
    """For a header: its phis, and then the values from before the loop that are still to be used."""
    numbers: dict[Value, int] = {}
    used = dict.fromkeys(loops.order, 0)
    defined: dict[Block | None, int] = {}
    for block in loops.order:
        for instruction in block.instructions:
            operands, is_phi = instruction.operands, instruction.op.opcode is PHI
            for index, value in enumerate(operands):
                home, place = _home(value), operands[index + 1] if is_phi and not index & 1 else block
                if home is not place and (home is not None or isinstance(value, Parameter)):
                    assert isinstance(place, Block)
                    bit = 1 << numbers.setdefault(value, len(numbers))
                    used[place] |= bit
                    defined[home] = defined.get(home, 0) | bit
    live: dict[Block, int] = {}
    for block in reversed(loops.order):
        after = used[block]
        for successor in block.successors:
            after |= live.get(successor, 0)
        live[block] = after & ~defined.get(block, 0)
    for loop in loops.all:
        if loop.parent is not None:
            live[loop.header] |= live[loop.parent.header]
    values = list(numbers)

    def at(header: Block) -> list[Value]:
        found: list[Value] = list(header.phis)
        bits = live[header]
        while bits:
            number = bits.bit_length() - 1
            found.append(values[number])
            bits ^= 1 << number
        return found

    return at
