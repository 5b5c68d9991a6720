"""Reading a module by the Language Reference of another release, where that differs from today's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from assay.bridges.llvm.read.syntax import (
    ALWAYS_IN_BOUNDS,
    ON_BOTH_ARMS,
    ONLY_OPERANDS,
    Instruction,
    Local,
    Module,
    Operand,
    Special,
)
from assay.bridges.llvm.read.types import Int, Vector

# The first release in which each of these gives poison.
_COUNT_OF_ZERO = 14  # before, `undef`
_BROKEN_METADATA = 16  # before, undefined behaviour
_OPEN_MASK_LANE = 17  # before, `undef`
_ZERO_OFFSET = 17  # the first in which `inbounds` holds of any pointer that does not move
_CHOSEN_ARM = 21  # the first in which `nnan` and `ninf` on a `select` speak only of the arm that it takes
LAST_CHANGE = _CHOSEN_ARM
NEXT_CHANGE = 23  # from then on, `nsz` frees the sign of a zero operand, but not that of a zero result
_BIT = Int(1)


def _undef_where(x: Instruction, condition: Operand) -> Iterator[Instruction]:
    inner = Operand(x.subject, Local(f"{x.name} as it is today"))
    yield replace(x, name=f"{x.name} as it is today")
    yield Instruction(
        "select", x.name, x.line, operands=[condition, Operand(x.subject, Special.UNDEF), inner]
    )


def _shuffle(x: Instruction) -> Iterator[Instruction]:
    vector, mask = x.operands[0].type, x.operands[2]
    if not (isinstance(vector, Vector) and isinstance(mask.type, Vector)):
        yield x
        return
    lanes = (
        [each.value for each in mask.value]
        if isinstance(mask.value, tuple)
        else [mask.value] * mask.type.count
    )
    is_open = tuple(Operand(_BIT, int(each in (Special.UNDEF, Special.POISON))) for each in lanes)
    if any(each.value for each in is_open):
        typed = replace(x, subject=Vector(len(lanes), vector.element))
        yield from _undef_where(typed, Operand(Vector(len(lanes), _BIT), is_open))
    else:
        yield x


def _count(x: Instruction) -> Iterator[Instruction]:
    callee, value, _ = x.operands
    name, operands = f"{x.name} is of zero", [value, Operand(value.type, Special.ZERO)]
    yield Instruction("icmp", name, x.line, frozenset(("eq",)), operands=operands)
    type = Vector(value.type.count, _BIT) if isinstance(value.type, Vector) else _BIT
    yield from _undef_where(
        replace(x, operands=[callee, value, Operand(_BIT, 0)]), Operand(type, Local(name))
    )


def _ignores_signs(x: Instruction) -> bool:
    return not x.flags.isdisjoint(("nsz", "fast"))


def is_changed_next(module: Module) -> bool:
    """Whether it may mean something else from `NEXT_CHANGE` on."""
    blocks = (block for function in module.functions.values() for block in function.blocks.values())
    return any(_ignores_signs(x) for block in blocks for x in block)


def _as_of(x: Instruction, release: int) -> Iterator[Instruction]:
    if x.problem:
        yield x
        return
    if release < _BROKEN_METADATA and x.metadata.keys() & {"range", "nonnull", "align"}:
        x = replace(x, metadata=x.metadata | {"noundef": "!{}"})
    if release < _ZERO_OFFSET and "inbounds" in x.flags:
        x = replace(x, flags=x.flags | {ALWAYS_IN_BOUNDS})
    if release < _CHOSEN_ARM and x.opcode == "select" and x.flags:
        x = replace(x, flags=x.flags | {ON_BOTH_ARMS})
    if release >= NEXT_CHANGE and _ignores_signs(x):
        x = replace(x, flags=x.flags | {ONLY_OPERANDS})
    if release < _OPEN_MASK_LANE and x.opcode == "shufflevector":
        yield from _shuffle(x)
    elif (
        release < _COUNT_OF_ZERO and x.callee.startswith(("llvm.ctlz.", "llvm.cttz.")) and x.operands[2].value
    ):
        yield from _count(x)
    else:
        yield x


def as_of(module: Module, release: int) -> Module:
    """One that means today what this means in that release."""
    functions = {
        name: replace(
            function,
            blocks={
                label: [new for old in block for new in _as_of(old, release)]
                for label, block in function.blocks.items()
            },
        )
        for name, function in module.functions.items()
    }
    return replace(module, functions=functions)
