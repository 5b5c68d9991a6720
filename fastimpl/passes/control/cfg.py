"""Clean-up of the control-flow graph.

Folds branches whose target is known, and removes unreachable blocks, phis of one value, empty blocks
and jumps between blocks that can be one. No cycle is ever removed, so an endless loop stays endless.

Afterwards every block is reachable.
"""

from assay.fastimpl.passes.editing.edges import (
    BR,
    PHI,
    as_block,
    first_after_phis,
    jump_to,
    mark_unavailable,
    move_tail,
    redirect,
    remove_trivial_phis,
)
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Function, Instruction, same_value
from assay.spec.ops import table

_SWITCH, _UNREACHABLE = table.SWITCH.bare, table.UNREACHABLE.bare
Sources = dict[Block, dict[Block, None]]  # each reachable block's predecessors, in a preorder


def target_for(terminator: Instruction, bits: int) -> Block:
    """Where a conditional branch or a switch goes on this value."""
    if terminator.op is BR:
        return as_block(terminator.operands[2 - bits])
    cases = terminator.attr
    return as_block(terminator.operands[2 + cases.index(bits) if bits in cases else 1])


def _fold_branch(block: Block, last: Instruction) -> bool:
    operands = last.operands
    chooser = operands[0]
    if type(chooser) is Constant:
        jump_to(block, target_for(last, chooser.bits))
        return True
    live = None
    for target in operands[1:]:
        if target is not live and target.first.op is not _UNREACHABLE:  # type: ignore[attr-defined]
            if live is not None:
                break
            live = target
    else:
        jump_to(block, as_block(live or operands[1]))
        return True
    if last.op is _SWITCH and len(operands) == 3:
        equal = Cursor(last).emit("icmp.eq", chooser, Constant(chooser.type, last.attr[0]))
        last.op, last.attr = BR, None
        last.set_operands((equal, operands[2], operands[1]))
        return True
    return False


def _explore(function: Function) -> tuple[Sources, bool]:
    sources: Sources = {function.entry: {}}
    pending = [function.entry]
    folded = False
    while pending:
        block = pending.pop()
        last = block.terminator
        if len(last.operands) > 1 and (last.op is BR or last.op is _SWITCH):
            folded |= _fold_branch(block, last)
        for target in last.operands:
            if type(target) is Block:
                if target in sources:
                    sources[target][block] = None
                else:
                    sources[target] = {block: None}
                    pending.append(target)
    return sources, folded


def _absorb_successors(block: Block, sources: Sources) -> bool:
    """Append the blocks that only this one jumps to."""
    absorbed = None
    while True:
        last = block.terminator
        if last.op is not BR or len(last.operands) != 1:
            break
        following = as_block(last.operands[0])
        if len(sources[following]) != 1 or following is block:
            break
        remove_trivial_phis(following.phis)
        last.erase()
        assert following.first is not None
        move_tail(following.first, block)
        del sources[following]
        absorbed = following
    if absorbed is not None:
        for successor in block.successors:
            del sources[successor][absorbed]
            sources[successor][block] = None
    return absorbed is not None


def _bypass(block: Block, sources: Sources) -> bool:
    """Send the edges into an empty block straight to its target, where the phis there allow it."""
    jump = block.terminator
    target = as_block(jump.operands[0])
    if target is block:
        return False
    inputs = [(phi, phi.value_from(block)) for phi in target.phis]
    others = sources[target]
    for source in sources[block]:
        if source in others and not all(same_value(value, phi.value_from(source)) for phi, value in inputs):
            return False
    for source in sources.pop(block):
        redirect(source, block, target)
        if source not in others:
            others[source] = None
            for phi, value in inputs:
                phi.add_incoming(value, source)
    del others[block]
    for phi, _ in inputs:
        phi.remove_incoming(block)
    records, jump.debug = jump.debug, ()
    mark_unavailable(records, first_after_phis(target))
    jump.erase()
    return True


def _tidy_once(function: Function) -> tuple[bool, bool]:
    """Whether anything changed, and whether that gave a branch something to fold."""
    sources, changed = _explore(function)
    if len(sources) < len(function.blocks):
        function.remove_blocks([block for block in function.blocks if block not in sources])
        changed = True
    phis = []
    for block in sources:
        at = block.first
        while at is not None and at.op is PHI:
            phis.append(at)
            at = at.next
    changed |= remove_trivial_phis(phis) > 0
    order = list(sources)
    for block in order:
        last = block.last
        if last is not None and last.op is BR and len(last.operands) == 1:
            changed |= _absorb_successors(block, sources)
    for block in order[:0:-1]:
        first = block.first
        if first is not None and first.op is BR and len(first.operands) == 1:
            changed |= _bypass(block, sources)
    if not changed:
        return False, False
    function.blocks = [block for block in function.blocks if block in sources]
    for block in function.blocks:
        operands = block.terminator.operands
        branches = len(operands) > 2 and type(operands[1]) is Block
        if branches and (
            type(operands[0]) is Constant or (len(operands) == 3 and operands[1] is operands[2])
        ):
            return True, True
    return True, False


def simplify_cfg(function: Function, context: Context) -> bool:
    if len(function.blocks) == 1:
        return False
    changed, again = _tidy_once(function)
    for _ in range(3):
        if again:
            again = _tidy_once(function)[1]
    return changed


CFG = Pass("cfg", simplify_cfg)
