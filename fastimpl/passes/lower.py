"""The pass that takes a module from the source stage to the lowered one.

If the pass `merge` is to run, its part for bounded pointers is done here, while they are still whole.
"""

from assay.fastimpl.analysis.loops import CONTROL_FLOW, DOMINATORS, remove_unreachable
from assay.fastimpl.passes.checks.merge import MERGE
from assay.fastimpl.passes.checks.merge_bounded import share_checks
from assay.fastimpl.passes.manager import Context, Pass
from assay.lowering.fat_pointers import Sharing, finish_module, lower_function, needs_lowering
from assay.spec.ir.graph import Function


def lower(function: Function, context: Context) -> bool:
    found, sharing = needs_lowering(function), Sharing(set(), {})
    if not found:
        return lower_function(context.module, function, [], sharing)
    remove_unreachable(function, context)
    if MERGE.name in context.scheduled:
        sharing = share_checks(function, found, context)
    if sharing.tests:
        context.invalidate(function)
        found = needs_lowering(function).union(sharing.tests)
    order = context.get(DOMINATORS, function).order
    return lower_function(
        context.module, function, [at for block in order for at in block if at in found], sharing
    )


def _finish(context: Context) -> bool:
    finish_module(context.module, context.functions)
    return True


LOWER = Pass("lower", lower, CONTROL_FLOW, finish=_finish)
