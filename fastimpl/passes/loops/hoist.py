"""Hoisting: what a loop does not change is computed in its preheader. Needs the lowered stage.

An operation that cannot fail is hoisted from anywhere, and so is a load of bytes that always exist and
that the loop does not write. Anything that can trap or be undefined is hoisted only from the start of
the header, before which nothing with an effect remains: it was sure to run next in any case, so traps
keep their order and memory is the same at each.

A hoisted value occupies a register for the whole loop. Addresses and comparisons cost nothing where they
are used, so they move only when something else needs them, and the seldom-run blocks of a large loop are
left alone.
"""

from assay.fastimpl.analysis.aliasing import ALIASING, always_there, locate
from assay.fastimpl.analysis.calls import may_speculate_reads
from assay.fastimpl.analysis.loops import CONTROL_FLOW, DOMINATORS, LOOPS, Loop
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.editing.edges import PHI
from assay.fastimpl.passes.loops.preheaders import add_preheaders
from assay.fastimpl.passes.manager import Context, Pass
from assay.fastimpl.passes.memory.forward import LOADS, stored_type
from assay.spec.ir.graph import Block, Function, Instruction, Result
from assay.spec.ops import table

_FREE = frozenset((table.ADDR, table.OFFSET, table.PTRTOINT, table.ICMP, table.FCMP, table.TRUNC, table.ZEXT))
_MOST_WRITES = 32  # in a loop, beyond which none of its loads is looked at
_MOST_BLOCKS = 8  # in a loop whose conditional blocks are hoisted from
_MOST_LEVELS = 4  # that one instruction climbs
_SIZE, _CALL, _CHECK = table.SIZE.bare, table.CALL.bare, table.CHECK.bare


class _Hoisting:
    def __init__(self, function: Function, context: Context) -> None:
        self._function = function
        self._context = context
        self._loops = loops = context.get(LOOPS, function)
        self._dominators = context.get(DOMINATORS, function)
        self._own: dict[Loop, list[Block]] = {loop: [] for loop in loops.all}
        for block in loops.order:
            if block in loops.innermost:
                self._own[loops.innermost[block]].append(block)
        self._writes: dict[Loop, list[Instruction]] = {}
        self.levels: dict[Instruction, int] = {}
        for loop in reversed(loops.all):
            self._hoist_from(loop)

    def _writes_in(self, loop: Loop) -> list[Instruction]:
        """All of them, or more than `_MOST_WRITES`."""
        if loop not in self._writes:
            found = self._writes[loop] = []
            if loop.end - loop.start > 4 * _MOST_WRITES:
                found += [loop.header.terminator] * (_MOST_WRITES + 1)
                return found
            for block in self._loops.blocks(loop):
                found += [each for each in block.instructions if each.op.writes]
        return self._writes[loop]

    def _read_can_move(self, read: Instruction, loop: Loop, runs_first: bool) -> bool:
        module = self._context.module
        may_speculate = may_speculate_reads(self._function, self._context)
        aliasing = self._context.get(ALIASING, self._function)
        if read.op is _SIZE:
            writes = self._writes_in(loop)
            return (
                (runs_first or may_speculate)
                and len(writes) <= _MOST_WRITES
                and not any(aliasing.may_grow(write, read.operands[0]) for write in writes)
            )
        place, size = locate(read.operands[0]), stored_type(read).size
        if not (runs_first or (always_there(place, size, module) and may_speculate)):
            return False
        space = module.spaces.get(place.space)
        if read.op.invariant or (space is not None and space.readonly):
            return True
        writes = self._writes_in(loop)
        return len(writes) <= _MOST_WRITES and not any(
            aliasing.may_touch(write, place, size, True) for write in writes
        )

    def _can_move(self, at: Instruction, loop: Loop, runs_first: bool) -> bool:
        op = at.op
        if op in LOADS or op is _SIZE:
            return self._read_can_move(at, loop, runs_first)
        is_pure_call = op is _CALL and at.operands[0].pure  # type: ignore[attr-defined]
        return runs_first and (op.opcode.meaning is not None or op is _CHECK or is_pure_call)

    def _hoist_from(self, loop: Loop) -> None:
        position, start, end = self._loops.position, loop.start, loop.end
        invariant: dict[Instruction, bool] = {}  # in order, with whether it was sure to run first
        for block in self._own[loop]:
            if end - start > _MOST_BLOCKS and not self._dominators.dominates(block, loop.latches[0]):
                continue
            runs_first = block is loop.header
            at = block.first
            while at is not None:
                op = at.op
                if op is not PHI and not op.terminator:
                    for operand in at.operands:
                        source = operand.instruction if type(operand) is Result else operand
                        if (
                            type(source) is Instruction
                            and start <= position[source.block] < end  # type: ignore[index]
                            and source not in invariant
                        ):
                            break
                    else:
                        if self.levels.get(at, 0) < _MOST_LEVELS and (
                            op.speculatable or self._can_move(at, loop, runs_first)
                        ):
                            invariant[at] = runs_first
                    if not op.removable and at not in invariant:
                        runs_first = False
                at = at.next
        if invariant:
            self._move(invariant, loop.entries[0].terminator)

    def _move(self, invariant: dict[Instruction, bool], position: Instruction) -> None:
        wanted: set[object] = set()
        for each in reversed(invariant):
            if each in wanted or each.op.opcode not in _FREE:
                wanted.add(each)
                wanted.update(each.operands)
        for each, ran_first in invariant.items():
            if each in wanted:
                if each.op.traps and each.op is not _CALL:
                    if ran_first:
                        self._context.remark(each, Fate.HOISTED, "the loop does not change its operands")
                    else:
                        self._context.remark(each, Fate.REMOVED, "its address is a constant within the space")
                if each.op in LOADS and not ran_first:  # and it must make no new promise
                    each.op = table.OPS[f"{each.op.opcode.name}.unchecked"]
                each.detach().insert_before(position)
                self.levels[each] = self.levels.get(each, 0) + 1


def hoist(function: Function, context: Context) -> bool:
    if len(function.blocks) == 1:
        return False
    changed = add_preheaders(function, context)
    moved = len(_Hoisting(function, context).levels)
    context.count("hoist.instructions", moved)
    return changed or moved > 0


HOIST = Pass("hoist", hoist, CONTROL_FLOW, needs_lowered=True)
