"""A loop's preheader is the one block that enters it, and goes nowhere else."""

from assay.fastimpl.analysis.loops import LOOPS, Loop, remove_unreachable
from assay.fastimpl.passes.editing.edges import gather_edges
from assay.fastimpl.passes.manager import Context
from assay.spec.ir.graph import Function


def _has_preheader(loop: Loop) -> bool:
    return len(loop.entries) == 1 and len(loop.entries[0].terminator.operands) == 1


def add_preheaders(function: Function, context: Context) -> bool:
    """Afterwards each loop's only entry is its preheader. Says whether the function changed."""
    changed = remove_unreachable(function, context)
    lacking = [loop for loop in context.get(LOOPS, function).all if not _has_preheader(loop)]
    for loop in lacking:
        gather_edges(loop.entries, loop.header)
    if lacking:
        context.invalidate(function)
    return changed or bool(lacking)
