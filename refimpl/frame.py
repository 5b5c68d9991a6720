"""A function's stack frame: a home for every value, and nothing kept in a register.

`rbx` is the context and `rbp` the frame; templates may use any caller-saved register. A home has
one 8-byte word for each word of its type, in rising order, so a fat pointer is a tuple. **The bits
above a narrow value are always zero in its home.**

    rbp + 16   the caller's outgoing words: this call's arguments, then its results
    rbp + 8    the return address
    rbp        the caller's rbp
               homes; for each phi a second home, which its edges write; the objects of `slot`
    rsp        outgoing words, for the largest call that this function makes
"""

from collections.abc import Sequence

from assay.spec.ir.graph import Block, Function, Instruction, Value
from assay.spec.ir.types import Type, in_words
from assay.spec.ops import table

WORD = 8
INCOMING = 16  # from rbp


def word_count(types: Sequence[Type]) -> int:
    return len(in_words(types))


def aligned(size: int) -> int:
    return size + -size % 16


class Frame:
    """Offsets are from rbp."""

    def __init__(self, function: Function) -> None:
        self.homes: dict[Value, int] = {}
        self.arrivals: dict[Instruction, int] = {}  # by phi
        self.inputs: dict[tuple[Instruction, Block], Value] = {}  # by phi and predecessor
        self.objects: dict[Instruction, int] = {}  # by slot
        self._used = outgoing = 0

        for parameter in function.params:
            self.homes[parameter] = self._reserve(WORD * word_count([parameter.type]))
        for instruction in function.instructions():
            for result in instruction.results:
                self.homes[result] = self._reserve(WORD * word_count([result.type]))
            opcode = instruction.op.opcode
            if opcode is table.PHI:
                self.arrivals[instruction] = self._reserve(WORD * word_count([instruction.type]))
                self.inputs.update(((instruction, block), value) for value, block in instruction.incoming)
            elif opcode is table.SLOT:
                self.objects[instruction] = self._reserve(aligned(instruction.attr + 1))
            elif opcode is table.CALL:
                for values in (instruction.operands[1:], instruction.results):
                    outgoing = max(outgoing, word_count([value.type for value in values]))
        if any(each.is_by_lanes for each in function.instructions()):
            self.spare = self._reserve(3 * WORD)  # homes for one lane's operands and result
            self.scratch = self._reserve(6 * WORD)  # room for three vectors
        self.size = aligned(self._used + WORD * outgoing)

    def _reserve(self, size: int) -> int:
        self._used += size
        return -self._used
