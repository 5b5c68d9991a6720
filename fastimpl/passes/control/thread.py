"""Jump threading: an edge that settles the next branch goes to its own copy of the block between.

The branch is settled if it tests a phi whose input on that edge is a constant, directly or by one
operation with a constant, or if the edge comes from a branch on the same condition. Loop headers are
left alone, since a way past one would make its loop irreducible.
"""

from assay.fastimpl.analysis.loops import DOMINATORS, LOOPS, remove_unreachable
from assay.fastimpl.passes.control.cfg import simplify_cfg, target_for
from assay.fastimpl.passes.editing.duplicate import Duplicator
from assay.fastimpl.passes.editing.edges import BR, PHI, as_block, is_conditional, jump_to
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.ops import table
from assay.spec.semantics.concrete import evaluator

_MOST_COPIED = 12  # instructions, phis included
_MOST_EDGES = 8  # into a block, and out of it
_SWITCH = table.SWITCH.bare


def _incoming_bits(value: Value, block: Block, source: Block) -> int | None:
    if type(value) is Instruction and value.op is PHI and value.block is block:
        value = value.value_from(source)
    elif type(value) is Instruction and value.block is block:
        return None
    if type(value) is Constant:
        return value.bits if value.type.is_int else None
    branch = source.terminator
    if (
        is_conditional(branch)
        and branch.operands[0] is value
        and branch.operands[1] is not branch.operands[2]
    ):
        return int(branch.operands[1] is block)
    return None


def _settled(block: Block, source: Block) -> int | None:
    """What the block's branch tests, when it is entered from `source`."""
    chooser = block.terminator.operands[0]
    if type(chooser) is Instruction and chooser.block is block and chooser.op.opcode.meaning is not None:
        operands = [_incoming_bits(operand, block, source) for operand in chooser.operands]
        result = None if None in operands else evaluator(chooser.form)(*operands)
        return result if type(result) is int else None
    return _incoming_bits(chooser, block, source)


def _is_candidate(block: Block) -> bool:
    last = block.terminator
    if not (1 < len(last.operands) <= _MOST_EDGES + 1 and (last.op is BR or last.op is _SWITCH)):
        return False
    chooser = last.operands[0]
    if type(chooser) is Instruction and chooser.block is block and chooser.op is not PHI:
        first = chooser.operands[0] if chooser.operands else None
        if not (type(first) is Instruction and first.op is PHI and first.block is block):
            return False
    sources = block.predecessors
    return (
        1 < len(sources) <= _MOST_EDGES
        and any(_settled(block, source) is not None for source in sources)
        and len(block.instructions) <= _MOST_COPIED
    )


def _heads_loop(block: Block, function: Function, context: Context) -> bool:
    loop = context.get(LOOPS, function).innermost.get(block)
    return loop is not None and loop.header is block


def thread_jumps(function: Function, context: Context) -> bool:
    candidates = [block for block in function.blocks if len(block.uses) > 1 and _is_candidate(block)]
    if not candidates:
        return False
    changed = remove_unreachable(function, context)
    candidates = [block for block in candidates if block.first and not _heads_loop(block, function, context)]
    duplicator = Duplicator(function, context.get(DOMINATORS, function))
    threaded = 0
    for block in candidates:
        for source in block.predecessors[:_MOST_EDGES]:
            bits = _settled(block, source)
            if bits is None or duplicator.exhausted or len(block.phis) > _MOST_COPIED:
                continue
            path = block
            if len(block.predecessors) > 1:
                path = as_block(duplicator.divert(source, [block])[block])
            jump_to(path, target_for(path.terminator, bits))
            threaded += 1
    if threaded:
        context.count("thread.edges", threaded)
        simplify_cfg(function, context)
        context.invalidate(function)
    return changed or threaded > 0


THREAD = Pass("thread", thread_jumps, (DOMINATORS, LOOPS))
