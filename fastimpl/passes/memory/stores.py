"""Dead stores. Needs the lowered stage. Changes no edge.

A store is dead if on every path its bytes are written again before anything can see them. A read sees
them, and so does the end of the run: a return, or any trap. The bytes of a slot end with its function,
so only a read sees those. The search from each store is bounded, and is made only for a slot or for a
place that is stored to twice.

A dead store that has a check leaves an unused load, which makes the same check at the same place.
"""

from assay.fastimpl.analysis.aliasing import ALIASING, Aliasing, Place, locate
from assay.fastimpl.analysis.loops import CONTROL_FLOW
from assay.fastimpl.passes.editing.edges import block_of
from assay.fastimpl.passes.manager import Context, Pass
from assay.fastimpl.passes.memory.forward import STORES
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.effects import possible_traps
from assay.spec.ir.graph import Block, Function, Instruction, definition
from assay.spec.ir.module import Module
from assay.spec.ops import table

_MOST_STEPS = 64


def _can_end_run(instruction: Instruction, module: Module) -> bool:
    callee = instruction.callee
    if callee is not None and callee.pure:
        return False
    return instruction.op.opcode is table.RET or bool(possible_traps(instruction, module))


def _overwrites(later: Instruction, store: Instruction, place: Place, module: Module) -> bool:
    if later.op not in STORES or later is store:
        return False
    other = locate(later.operands[1])
    spare = later.operands[0].type.size - store.operands[0].type.size
    if other[:3] != place[:3] or not 0 <= place.offset - other.offset <= spare:
        return False
    return not spare or not possible_traps(later, module)  # with the same bytes, its check cannot fail


def _is_dead(store: Instruction, place: Place, aliasing: Aliasing, module: Module) -> bool:
    size = store.operands[0].type.size
    in_slot = aliasing.slot_of(place) is not None
    # Past one of these, the same operands name other bytes.
    parts = {definition(each) for each in (place.base, place.index) if each is not None}
    seen: set[Block] = set()
    pending = [store.next]
    steps = _MOST_STEPS
    while pending:
        at = pending.pop()
        while at is not None:
            op = at.op
            steps -= 1
            if steps < 0 or at in parts or op.volatile or op.opcode is table.SETTAG:
                return False
            if op.writes and _overwrites(at, store, place, module):
                break
            if op.reads and aliasing.may_touch(at, place, size, False):
                return False
            if not in_slot and not op.removable and _can_end_run(at, module):
                return False
            if op.terminator:
                steps -= len(at.operands)
                for successor in block_of(at).successors if steps >= 0 else ():
                    if successor not in seen:
                        seen.add(successor)
                        pending.append(successor.first)
            at = at.next
    return steps >= 0 and (in_slot or not _may_spin(seen))


def _may_spin(blocks: set[Block]) -> bool:
    """Whether these blocks have a cycle. A run that stays in it never writes the bytes again."""
    left = set(blocks)
    while ends := [block for block in left if left.isdisjoint(block.successors)]:
        left.difference_update(ends)
    return bool(left)


def remove_dead_stores(function: Function, context: Context) -> bool:
    by_base: dict[object, list[tuple[Instruction, Place]]] = {}
    for block in function.blocks:
        at = block.first
        while at is not None:
            if at.op in STORES:
                place = locate(at.operands[1])
                by_base.setdefault((*place[:3], place.offset >> 3), []).append((at, place))
            at = at.next
    module, removed = context.module, 0
    for stores in by_base.values():
        for store, place in stores:
            space = module.spaces.get(place.space)
            if space is not None and (space.readonly or len(stores) == 1):
                continue
            aliasing = context.get(ALIASING, function)
            if (len(stores) > 1 or aliasing.slot_of(place)) and _is_dead(store, place, aliasing, module):
                value, pointer = store.operands
                if space is not None and store.op.traps:
                    Cursor(store).emit("load", pointer, type=value.type)
                store.erase()
                removed += 1
    context.count("stores.dead", removed)
    return removed > 0


DEAD_STORES = Pass("stores", remove_dead_stores, CONTROL_FLOW, needs_lowered=True)
