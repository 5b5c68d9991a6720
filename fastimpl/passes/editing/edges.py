"""Edits to the control-flow graph that keep phis and debug records right."""

from collections.abc import Iterable, Sequence

from assay.spec.ir.graph import Block, DebugRecord, Function, Instruction, Value, same_value
from assay.spec.ir.types import VOID
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind

BR, PHI = table.BR.bare, table.PHI.bare


def block_of(instruction: Instruction) -> Block:
    assert instruction.block is not None
    return instruction.block


def as_block(value: Value) -> Block:
    assert type(value) is Block
    return value


def first_after_phis(block: Block) -> Instruction:
    at = block.first
    while at is not None and at.op is PHI:
        at = at.next
    assert at is not None
    return at


def sole_predecessor(block: Block) -> Block | None:
    """The source of the only edge into a block, if there is just one edge."""
    found = None
    for user, _ in block.uses:
        if user.op.terminator:
            if found is not None:
                return None
            found = user.block
    return found


def is_conditional(terminator: Instruction) -> bool:
    return terminator.op is BR and len(terminator.operands) == 3


def ends_in_trap(block: Value) -> bool:
    return as_block(block).terminator.op.opcode is table.TRAP


def branches_to_trap(instruction: Instruction) -> bool:
    """Whether it is a check that is written as a branch."""
    return is_conditional(instruction) and any(map(ends_in_trap, instruction.operands[1:]))


def new_jump(target: Block) -> Instruction:
    return Instruction(BR, VOID, (target,))


def jump_to(block: Block, target: Block) -> None:
    """Make a block go only to one of its successors."""
    for successor in block.successors:
        if successor is not target:
            for phi in successor.phis:
                phi.remove_incoming(block)
    last = block.terminator
    last.op, last.attr = BR, None
    last.set_operands((target,))


def redirect(source: Block, old: Block, new: Block) -> None:
    """Only the terminator changes: phis are the caller's business."""
    last = source.terminator
    if len(last.operands) <= len(old.uses):
        places = [index for index, operand in enumerate(last.operands) if operand is old]
    else:
        places = [index for user, index in old.uses if user is last]
    for index in places:
        last.set_operand(index, new)


def gather_edges(sources: Sequence[Block], target: Block) -> Block:
    """A new block that the edges from `sources` pass through on their way to `target`."""
    middle = target.function.add_block(target.name and f"{target.name}.in")
    for phi in target.phis:
        values = [phi.value_from(source) for source in sources]
        value = values[0]
        if not all(same_value(value, each) for each in values):
            operands = [part for pair in zip(values, sources, strict=True) for part in pair]
            value = middle.append(Instruction(PHI, phi.type, operands, None, phi.locations, phi.name))
        for source in sources:
            phi.remove_incoming(source)
        phi.add_incoming(value, middle)
    for source in sources:
        redirect(source, target, middle)
    middle.append(new_jump(target))
    return middle


def move_tail(first: Instruction, into: Block) -> None:
    """Move an instruction and all after it to the end of another block, whose successors they become."""
    block = block_of(first)
    for user, index in [use for use in block.uses if use[0].op is PHI]:
        user.set_operand(index, into)
    last, block.last = block.last, first.prev
    if first.prev is None:
        block.first = None
    else:
        first.prev.next = None
    into.append(first)
    into.last = last
    at = first.next
    while at is not None:
        at.block = into
        at = at.next


def split_before(instruction: Instruction) -> Block:
    """A new block that starts with the instruction. The old one is left with no terminator."""
    block = block_of(instruction)
    rest = block.function.add_block(block.name and f"{block.name}.rest")
    rest.runs = block.runs
    move_tail(instruction, rest)
    return rest


def slots_of(function: Function) -> list[Instruction]:
    return [each for each in function.entry.instructions if each.op.opcode is table.SLOT]


def put_slots_first(function: Function) -> None:
    """Slots must stay in the entry, so do this before it may be split."""
    for slot in reversed(slots_of(function)):
        function.entry.prepend(slot.detach())


def end_in_trap(instruction: Instruction, kind: TrapKind) -> None:
    """Trap in place of an instruction. It and what follows it are left in an unreachable block."""
    block = block_of(instruction)
    records, instruction.debug = instruction.debug, ()
    split_before(instruction)
    block.append(Instruction(table.TRAP.bare, VOID, (), kind, instruction.locations)).debug = records


def mark_unavailable(records: Sequence[DebugRecord], anchor: Instruction) -> None:
    """For records whose place is gone: from `anchor` on, their variables' old values must not show."""
    if records:
        for record in records:
            record.set(None)
        anchor.debug = (*{record.name: record for record in records}.values(), *anchor.debug)


def remove_trivial_phis(phis: Iterable[Instruction]) -> int:
    """Replace each phi that merges only one value, and those that this makes trivial in turn.

    Every block must be reachable. Give dominators first, or the uses along a chain move at each link.
    """
    pending = list(phis)
    removed = 0
    for phi in pending:
        if phi.block is None:
            continue
        only = None
        operands = phi.operands
        for index in range(0, len(operands), 2):
            value = operands[index]
            if value is phi or value is only:
                continue
            if only is not None and not same_value(only, value):
                break
            only = value
        else:
            if only is not None:
                pending += [user for user, _ in phi.uses if user.op is PHI]
                phi.replace_all_uses_with(only)
                phi.erase()
                removed += 1
    return removed
