"""Accesses at constant distances from one bounded pointer, such as a record's fields, share a check.

Bounds are one run of bytes, so the accesses of a block all pass exactly if the bytes from the first to
the last do. One branch tests that. Its other side is a copy of those instructions with their own checks,
which is sure to trap: at the same line, and after the same stores, as the original would have.

An access whose bytes lie within those that a dominating one checked needs no check either. Rights are
still checked for each access.
"""

from assay.fastimpl.analysis.loops import DOMINATORS
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.editing.edges import BR, block_of, put_slots_first, split_before
from assay.fastimpl.passes.manager import Context
from assay.lowering.fat_pointers import Bytes, Sharing
from assay.spec.ir.clone import copy_blocks
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.types import I1, I64, VOID
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind

_NEAR = 1 << 20
_MOST_STEPS = 4  # of constant offsets from the base
_MOST_COPIED, _MOST_GROUPS = 32, 48  # for one group; in one function
_MOST_REMEMBERED = 4


def _bytes_of(instruction: Instruction, context: Context) -> Bytes | None:
    if not instruction.op.traps or instruction.op.opcode not in (table.LOAD, table.STORE):
        return None
    ((pointer, size, write),) = accesses(instruction)
    space = context.module.spaces.get(pointer.type.space)
    if not pointer.type.bounds or (write and space is not None and space.readonly):
        return None
    start = 0
    for _ in range(_MOST_STEPS):
        if type(pointer) is not Instruction:
            break
        if pointer.op.opcode is table.FIELD:
            start += pointer.attr.offset
        elif pointer.op.opcode is table.OFFSET and type(pointer.operands[1]) is Constant:
            start += I64.signed(pointer.operands[1].bits)
        else:
            break
        pointer = pointer.operands[0]
    assert isinstance(size, int)
    return Bytes(pointer, start, start + size) if abs(start) < _NEAR else None


def _group_from(first: Instruction, placed: dict[Instruction, Bytes]) -> list[Instruction]:
    """Nothing between them may grow the space."""
    group = [first]
    at = first.next
    for _ in range(_MOST_COPIED):
        if at is None or at.op.opcode in (table.CALL, table.GROW):
            break
        if at in placed and placed[at].base is placed[first].base:
            group.append(at)
        at = at.next
    return group


def _branch_around(group: list[Instruction]) -> Instruction:
    first, last = group[0], group[-1]
    block = block_of(first)
    assert last.next is not None
    fast = split_before(first)
    rest = split_before(last.next)
    (slow,) = copy_blocks([fast], block.function, {})
    slow.name = block.name and f"{block.name}.fails"
    if not last.operands[-1].type.cap:  # only its bounds are left to fail
        slow.terminator.erase()
    slow.append(Instruction(table.TRAP.bare, VOID, (), TrapKind.BOUNDS, last.locations))
    fast.append(Instruction(BR, VOID, (rest,)))
    return block.append(Instruction(BR, VOID, (PoisonConstant(I1), fast, slow), None, first.locations))


def share_checks(function: Function, instructions: set[Instruction], context: Context) -> Sharing:
    """`instructions` are those that use fat pointers. Every block must be reachable."""
    dominators = context.get(DOMINATORS, function)
    sharing = Sharing(set(), {})
    put_slots_first(function)
    checked: dict[Value, list[tuple[Block, Bytes]]] = {}
    groups: list[tuple[list[Instruction], Bytes]] = []
    for block in dominators.order:
        placed = {at: found for at in block if at in instructions and (found := _bytes_of(at, context))}
        copied_until = None  # stretches that are copied must not overlap
        for at in block.instructions if placed else ():
            if at is copied_until:
                copied_until = None
            own = placed.get(at)
            if own is None or at in sharing.covered:
                continue
            earlier = checked.setdefault(own.base, [])
            if any(
                each.start <= own.start and own.end <= each.end and dominators.dominates(home, block)
                for home, each in earlier[-_MOST_REMEMBERED:]
            ):
                context.remark(at, Fate.REMOVED, "an earlier check covers its bytes", TrapKind.BOUNDS)
                sharing.covered.add(at)
                continue
            group = [at] if copied_until or len(groups) == _MOST_GROUPS else _group_from(at, placed)
            whole = Bytes(
                own.base, min(placed[each].start for each in group), max(placed[each].end for each in group)
            )
            earlier.append((block, whole))
            if whole != own:
                groups.append((group, whole))
                sharing.covered.update(group)
                copied_until = group[-1]
    for group, whole in reversed(groups):  # from the back, so that a long block is moved only once
        reason = f"one check of {whole.end - whole.start} bytes covers {len(group)} accesses"
        for access in group:
            context.remark(access, Fate.MERGED, reason, TrapKind.BOUNDS)
        sharing.tests[_branch_around(group)] = whole
    return sharing
