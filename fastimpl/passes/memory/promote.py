"""Slot promotion: a slot that is only loaded and stored at constant places becomes plain values.

The slot is split into *cells*, one for each place that is accessed, so a record becomes its fields.
Cells must not overlap, and each has one type. Constant bounds and rights are followed too, and an
access that is sure to pass them counts like any other. A `fill` with a constant counts as a store to
each cell that it covers.

Phis go at the iterated dominance frontier of a cell's stores. If one store comes before all its other
accesses, they go only where that store dominates. A cell starts as poison.
Works at either stage. Changes no edge, once unreachable blocks are gone.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.fastimpl.analysis.loops import CONTROL_FLOW, DOMINATORS, remove_unreachable, tree_walk
from assay.fastimpl.config import Fate
from assay.fastimpl.passes.editing.edges import PHI, remove_trivial_phis, slots_of
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.types import I64, READ, WRITE, Type
from assay.spec.ops import table
from assay.spec.semantics.pointers import GRANTED

_MOST_CELLS = 64


class _Cell:
    __slots__ = ("name", "type", "values", "written_in")

    def __init__(self, name: str, type: Type) -> None:
        self.name = name
        self.type = type
        self.written_in: dict[Block, None] = {}
        self.values: list[Value] = [PoisonConstant(type)]  # during renaming, the last is the present one


class _View(NamedTuple):
    """A pointer into a slot: where it points, and the bytes and rights that an access through it has."""

    pointer: Instruction
    offset: int
    start: int
    end: int
    rights: int


class _Split(NamedTuple):
    cells: dict[Instruction, list[_Cell]]  # by the load, store or fill
    pointers: list[Instruction]


def _derived(view: _View, user: Instruction) -> _View | None:
    opcode = user.op.opcode
    if opcode is table.FIELD:
        return view._replace(pointer=user, offset=view.offset + user.attr.offset)
    if opcode is table.GRANT:
        return view._replace(pointer=user, rights=view.rights & GRANTED[user.op.suffix])
    amount = user.operands[-1]
    if type(amount) is not Constant:
        return None
    if opcode is table.OFFSET:
        return view._replace(pointer=user, offset=view.offset + I64.signed(amount.bits))
    if opcode is table.BOUND and view.start <= view.offset <= view.end:
        return view._replace(pointer=user, start=view.offset, end=min(view.end, view.offset + amount.bits))
    return None


def _split(slot: Instruction) -> _Split | None:
    views = [_View(slot, 0, 0, slot.attr, READ | WRITE)]
    by_offset: dict[int, _Cell] = {}
    cells: dict[Instruction, list[_Cell]] = {}
    fills: list[tuple[Instruction, int, int]] = []
    for view in views:
        for user, index in view.pointer.uses:
            opcode, operands = user.op.opcode, user.operands
            if user.op.volatile:
                return None
            if opcode is table.LOAD or (opcode is table.STORE and index == 1):
                kind = user.type if opcode is table.LOAD else operands[0].type
                if view.offset not in by_offset:
                    by_offset[view.offset] = _Cell(slot.name, kind)
                if by_offset[view.offset].type is not kind or len(by_offset) > _MOST_CELLS:
                    return None
                cells[user], size = [by_offset[view.offset]], kind.size
            elif opcode is table.FILL and type(operands[1]) is Constant and type(operands[2]) is Constant:
                size = operands[2].bits
                fills.append((user, view.offset, view.offset + size))
            elif (derived := _derived(view, user)) is not None:
                views.append(derived)
                continue
            else:
                return None
            allowed = view.rights & (WRITE if user.op.writes else READ)
            if not (allowed and view.start <= view.offset <= view.end - size):
                return None
    spans = [(offset, offset + cell.type.size, cell) for offset, cell in sorted(by_offset.items())]
    if any(spans[index][1] > spans[index + 1][0] for index in range(len(spans) - 1)):
        return None
    for fill, start, end in fills:
        touched = [span for span in spans if span[0] < end and start < span[1]]
        for first, last, cell in touched:
            if first < start or end < last or not (cell.type.is_int or cell.type.is_float):
                return None
        cells[fill] = [cell for _, _, cell in touched]
    return _Split(cells, [view.pointer for view in views])


def _frontiers(dominators: Dominators) -> dict[Block, list[Block]]:
    """Enough of each dominance frontier to give the same iterated one.

    A block whose frontier has the header of its loop gets the rest by way of that header. Without
    this, a nest of loops would have frontiers of quadratic size.
    """
    found: dict[Block, list[Block]] = {block: [] for block in dominators.order}
    header_of: dict[Block, Block] = {}
    idom = dominators.idom
    for join in dominators.order[:0:-1]:
        for block in join.predecessors:
            heads_loop = dominators.dominates(join, block)
            while block is not idom[join] and join not in found[block][-1:]:
                header = header_of.get(block, block)
                if header is not block and not dominators.dominates(header, idom[join]):
                    block = header
                    continue
                found[block].append(join)
                if heads_loop and block is not join:
                    header_of.setdefault(block, join)
                block = idom[block]
    return found


def _place_phis(
    cells: dict[Instruction, list[_Cell]], dominators: Dominators
) -> dict[Block, list[tuple[Instruction, _Cell]]]:
    crossing: dict[_Cell, None] = {}  # those that a block reads before it writes them
    scope: dict[_Cell, Block] = {}  # a block that writes the cell before any access of it, or the entry
    touched, entry = {access.block for access in cells}, dominators.order[0]
    for block in dominators.order:
        for access in block.instructions if block in touched else ():
            for cell in cells.get(access, ()):
                if not dominators.dominates(
                    scope.setdefault(cell, block if access.op.writes else entry), block
                ):
                    scope[cell] = entry
                if access.op.writes:
                    cell.written_in[block] = None
                elif block not in cell.written_in:
                    crossing[cell] = None
    phis: dict[Block, list[tuple[Instruction, _Cell]]] = {}
    frontiers = _frontiers(dominators) if crossing else {}
    for cell in crossing:
        placed = {scope[cell]}
        pending = list(cell.written_in)
        for block in pending:
            for join in frontiers[block]:
                if join not in placed and dominators.dominates(scope[cell], join):
                    placed.add(join)
                    pending.append(join)
                    phi = join.prepend(Instruction(PHI, cell.type, name=cell.name))
                    phis.setdefault(join, []).append((phi, cell))
    return phis


def _written(access: Instruction, cell: _Cell) -> Value:
    if access.op.opcode is table.STORE:
        return access.operands[0]
    byte = access.operands[1]
    assert type(byte) is Constant
    return Constant(cell.type, byte.bits * 0x0101010101010101)


def _rename(cells: dict[Instruction, list[_Cell]], dominators: Dominators, context: Context) -> None:
    phis = _place_phis(cells, dominators)
    touched = {access.block for access in cells}
    pushed: list[list[_Cell]] = []
    for block, entering in tree_walk(dominators):
        if not entering:
            for cell in pushed.pop():
                cell.values.pop()
            continue
        pushed.append([])
        for phi, cell in phis.get(block, ()):
            cell.values.append(phi)
            pushed[-1].append(cell)
        for access in block.instructions if block in touched else ():
            if access in cells:
                context.remark(access, Fate.REMOVED, "it is at a constant place within the bounds of a slot")
                for cell in cells[access]:
                    if access.op.writes:
                        cell.values.append(_written(access, cell))
                        pushed[-1].append(cell)
                    else:
                        access.replace_all_uses_with(cell.values[-1])
                access.erase()
        for successor in block.successors if phis else ():
            for phi, cell in phis.get(successor, ()):
                phi.add_incoming(cell.values[-1], block)
    remove_trivial_phis(phi for placed in phis.values() for phi, _ in placed)


def promote_slots(function: Function, context: Context) -> bool:
    slots = slots_of(function)
    if not slots:
        return False
    changed = remove_unreachable(function, context)
    for _ in range(3):  # promoting a slot that holds a pointer may free the slot that it points to
        splits = [split for slot in slots if slot.block and (split := _split(slot))]
        if not splits:
            break
        cells = {access: each for split in splits for access, each in split.cells.items()}
        _rename(cells, context.get(DOMINATORS, function), context)
        for split in splits:
            for pointer in reversed(split.pointers):
                pointer.erase()
        context.count("promote.slots", len(splits))
        changed = True
    return changed


PROMOTE = Pass("promote", promote_slots, CONTROL_FLOW)
