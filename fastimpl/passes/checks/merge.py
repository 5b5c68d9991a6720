"""Merging the checks of neighbouring accesses through one pointer. Needs the lowered stage.

For bounded pointers see `merge_bounded.py`. Here are the thin ones, whose checks are cheaper.

A *run* is a stretch of a block in which nothing is written and nothing can trap but an access out of
bounds; it may end with a store. If any access of a run fails, the trap and the memory are the same
whichever is checked first. So the furthest bytes are checked before the first access, by a load that
nothing uses, and the accesses need no checks of their own. A trap reports its line, so a run is also
kept to one line of the source, as the statement of a front end or a WebAssembly function is.
"""

from assay.fastimpl.analysis.aliasing import locate
from assay.fastimpl.analysis.loops import CONTROL_FLOW
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.checks.accesses import Extent, extent_of
from assay.fastimpl.passes.manager import Context, Pass
from assay.fastimpl.passes.memory.forward import LOADS, STORES, stored_type
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Function, Instruction
from assay.spec.ir.location import merge_locations
from assay.spec.ir.types import I8, I64
from assay.spec.ops.table import without_check

Run = list[Instruction]


def _extent(access: Instruction) -> Extent | None:
    accessed = access.operands[0].type if access.op.writes else stored_type(access)
    return extent_of(locate(access.operands[-1]), accessed.size)


def _merge_group(group: list[tuple[Instruction, Extent]], context: Context) -> bool:
    (first, own), extents = group[0], [extent for _, extent in group]
    start, end = min(each.start for each in extents), max(each.end for each in extents)
    # The first access keeps its check if that settles one end.
    probes = [end - 1] * (end > own.end) + [start] * (start < min(own.start, own.floor))
    keeps_own = end == own.end or own.floor > start == own.start
    if len(probes) + keeps_own >= len(group):
        return False
    cursor = Cursor(first)
    cursor.locations = merge_locations(access.locations for access, _ in group)
    for at in probes:
        cursor.emit("load", cursor.emit("offset", first.operands[-1], Constant(I64, at - own.start)), type=I8)
    for access, _ in group[keeps_own:]:
        context.remark(access, Fate.MERGED, f"one check of {end - start} bytes covers {len(group)} accesses")
        access.op = without_check(access.op)
    return True


def _merge(run: Run, context: Context) -> bool:
    groups: dict[object, list[tuple[Instruction, Extent]]] = {}
    for access in run:
        if extent := _extent(access):
            groups.setdefault(extent.key, []).append((access, extent))
    return sum(_merge_group(group, context) for group in groups.values() if len(group) > 1) > 0


def _line(instruction: Instruction) -> object:
    location = instruction.location
    return location and location[:2]


def merge_checks(function: Function, context: Context) -> bool:
    spaces = context.module.spaces
    runs: list[Run] = []
    for block in function.blocks:
        run: Run = []
        at = block.first
        while at is not None:
            op = at.op
            if not op.removable:
                ends = op.writes or op.volatile or op.terminator or op not in LOADS
                if op.traps and (op in LOADS or op in STORES):
                    space = spaces.get(at.operands[-1].type.space)
                    if (
                        space is not None
                        and space is not context.paged
                        and not (op.writes and space.readonly)
                    ):
                        if run and at.locations is not run[0].locations and _line(at) != _line(run[0]):
                            runs.append(run)
                            run = []
                        run.append(at)
                if ends and run:
                    runs.append(run)
                    run = []
            at = at.next
    return sum(_merge(run, context) for run in runs if len(run) > 1) > 0


MERGE = Pass("merge", merge_checks, CONTROL_FLOW, needs_lowered=True)
