"""What a function promises about running forever.

An induction shows that the two sides run forever together, with the same events. That is a proof only if the
source has undefined behaviour in each such run in which the target has.
"""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.translate.attributes import Effect, forbidden_effects
from assay.bridges.llvm.translate.pair import Side
from assay.bridges.llvm.translate.primitives import OpenFunction
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops.calls import CallGraph

_MUST_PROGRESS = '!{!"llvm.loop.mustprogress"}'


class Progress(NamedTuple):
    """That it ends; and that some cycle, or each, does not go on forever without an event."""

    ends: bool
    in_some_cycle: bool
    in_each_cycle: bool


def _dominates(function: syntax.Function, header: str, label: str) -> bool:
    reached = [each for each in list(function.blocks)[:1] if each != header]
    for each in reached:
        reached += {*function.blocks[each][-1].labels} - {header, *reached}
    return label not in reached


def _is_marked(block: list[syntax.Instruction]) -> bool:
    return _MUST_PROGRESS in block[-1].metadata.get("llvm.loop", "")


def _has_unmarked_cycle(function: syntax.Function) -> bool:
    edges = {
        label: [x for x in block[-1].labels if not (_is_marked(block) and _dominates(function, x, label))]
        for label, block in function.blocks.items()
    }
    try:
        TopologicalSorter(edges).prepare()
    except CycleError:
        return True
    return False


def _repeating(side: Side, translation: OpenFunction) -> Iterator[syntax.Function]:
    graph = CallGraph(translation.module)
    for name, function in translation.module.functions.items():
        if name.startswith("@") and (name[1:] == side.function.name or graph.repeats(function)):
            yield side.function if name[1:] == side.function.name else side.module.functions[name[1:]]


def progress_of(side: Side, translation: OpenFunction, recurs: bool, is_target: bool) -> Progress:
    """A callee's or a call's promise to end counts against a target, and not for a source."""
    functions = list(_repeating(side, translation))
    names = {each.name for each in functions}
    calls = [x.attributes for each in functions for x in each.instructions() if x.callee in names]
    promises = [*calls, *(x.attributes for x in functions)] if is_target else [side.function.attributes]
    ends = any(Effect.HALTS in forbidden_effects(each) for each in promises)
    free = [each for each in functions if "mustprogress" not in each.attributes]
    marked = any(_is_marked(x) for each in free for x in each.blocks.values())
    in_some = marked or any("mustprogress" in each for each in promises)
    in_each = not any(map(_has_unmarked_cycle, free)) and not (recurs and side.function in free)
    return Progress(ends, in_some, ends or in_each)


def require_no_new_promise(source: Progress, target: Progress, has_events: bool) -> None:
    if target.ends and not (source.ends or (source.in_each_cycle and not has_events)):
        raise OutsideModel("only the target promises to return")
    if target.in_some_cycle and not source.in_each_cycle:
        raise OutsideModel("the target has `mustprogress`, and a loop of the source does not")
