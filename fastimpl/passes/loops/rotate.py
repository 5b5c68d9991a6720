"""Loop rotation: a loop that tests at the top gets a copy of that test in front, and tests at the bottom.

An iteration then takes one branch, and the body is sure to run once the loop is entered, which lets
checks and loads be hoisted. The same instructions run in the same order as before.

Leaves every loop with a preheader.
"""

from assay.fastimpl.analysis.loops import DOMINATORS, LOOPS, Loop, Loops
from assay.fastimpl.passes.editing.duplicate import Duplicator
from assay.fastimpl.passes.editing.edges import ends_in_trap, is_conditional
from assay.fastimpl.passes.loops.preheaders import add_preheaders
from assay.fastimpl.passes.manager import Context, Pass
from assay.fastimpl.passes.scalar.constants import propagate_constants
from assay.spec.ir.graph import Block, Function, definition
from assay.spec.ops import table

_MOST_COPIED = 16  # instructions, besides phis


def _tests(block: Block, loop: Loop, loops: Loops) -> bool:
    """Whether the block decides to leave the loop, other than to trap."""
    return is_conditional(block.terminator) and any(
        not loops.contains(loop, target) and not ends_in_trap(target) for target in block.successors
    )


def _top_tested(loops: Loops) -> list[Loop]:
    return [
        loop
        for loop in loops.all
        if _tests(loop.header, loop, loops)
        and not any(_tests(latch, loop, loops) for latch in loop.latches)
        and len(loop.header.instructions) - len(loop.header.phis) <= _MOST_COPIED
    ]


def _hoist_from_header(loop: Loop, loops: Loops) -> None:
    """A copy of an invariant would become a phi, and hide that the loop's bound is fixed."""
    for each in loop.header.instructions:
        sources = filter(None, map(definition, each.operands))
        inside = any(source.block is not None and loops.contains(loop, source.block) for source in sources)
        if each.op.speculatable and each.op.opcode is not table.ICMP and not inside:
            each.detach().insert_before(loop.entries[0].terminator)


def rotate_loops(function: Function, context: Context) -> bool:
    if len(function.blocks) == 1:
        return False
    changed = add_preheaders(function, context)
    loops = context.get(LOOPS, function)
    chosen = _top_tested(loops)
    if not chosen:
        return changed
    for loop in chosen:
        _hoist_from_header(loop, loops)
    duplicator = Duplicator(function, context.get(DOMINATORS, function))
    for loop in chosen:
        if not duplicator.exhausted:
            duplicator.divert(loop.entries[0], [loop.header])
            context.count("rotate.loops")
    propagate_constants(function, context)  # a copy of a test starts from known values
    context.invalidate(function)
    add_preheaders(function, context)
    return True


ROTATE = Pass("rotate", rotate_loops, (DOMINATORS, LOOPS))
