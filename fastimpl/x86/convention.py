"""How code within one image uses the registers and the stack.

A *location* is a register, or `STACK` plus a byte offset from `rsp`, with `WIDE` added where it holds the
16 bytes of a vector. A set of registers is a mask.

The first eight integers and the first eight floats or vectors of a call's arguments, and of its results,
travel in registers. The rest lie at the bottom of the caller's frame. A function saves no register:
callees are compiled first, and a caller keeps its values in the registers that the callee does not
touch.

A frame, from `rsp` up: the words that calls pass, the function's slots, and the spilled values.
"""

from collections.abc import Iterable, Iterator

from assay.fastimpl.linear.ops import F32, F64, V128, V256
from assay.fastimpl.x86.encode import R8, R9, R10, R14, R15, RAX, RBX, RCX, RDI, RDX, RSI, RSP, XMM0

CONTEXT = R15  # points to a fixed place in the context, which `Pinned` gives
LIMIT = R14  # the guarded space's size less the margin, in a module that has such a space
CALLEE = R10  # the function's index, at an indirect call
SCRATCH, SECOND_SCRATCH = XMM0 + 15, XMM0 + 14  # never allocated: they serve moves between slots

STACK = 32
WIDE = 1
INTEGERS = 0xFFFF & ~(1 << RSP | 1 << CONTEXT)
FLOATS = (1 << SECOND_SCRATCH) - (1 << XMM0)
EVERY_REGISTER = INTEGERS | FLOATS
CLASSES = [FLOATS if type in (F32, F64, V128, V256) else INTEGERS for type in range(16)]  # by type

IN_REGISTERS = 8
_INTEGER_ORDER = (RAX, RCX, RDX, RBX, RSI, RDI, R8, R9)


def positions(types: Iterable[int]) -> list[int]:
    """The location of each argument, or of each result."""
    found = []
    integers = floats = words = 0
    for type in types:
        if CLASSES[type & 15] == INTEGERS and integers < IN_REGISTERS:
            found.append(_INTEGER_ORDER[integers])
            integers += 1
        elif CLASSES[type & 15] == FLOATS and floats < IN_REGISTERS:
            found.append(XMM0 + floats)
            floats += 1
        else:
            wide = type & 15 == V128
            found.append(STACK + 8 * words + WIDE * wide)
            words += 1 + wide
    return found


def stack_bytes(locations: Iterable[int]) -> int:
    return 8 * sum(1 + (location & WIDE) for location in locations if location >= STACK)


def mask_of(locations: Iterable[int]) -> int:
    mask = 0
    for location in locations:
        if location < STACK:
            mask |= 1 << location
    return mask


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
