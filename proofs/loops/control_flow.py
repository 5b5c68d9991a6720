"""Where to cut a function's cycles, and what a run carries across a cut.

Any blocks that break every cycle will do, so a poor choice costs a proof and never gives one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from graphlib import TopologicalSorter
from typing import NamedTuple, TypeVar

from assay.fastimpl.analysis.conditions import Conditions
from assay.fastimpl.analysis.induction import Induction
from assay.fastimpl.analysis.loops import Loop, Loops
from assay.fastimpl.passes.checks.counters import learn_counters
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.dominance import Dominators, reverse_postorder
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Parameter, Result, Value
from assay.spec.ir.types import Type
from assay.spec.ops import table

Place = TypeVar("Place")
LOADS = (table.LOAD, table.ZLOAD, table.SLOAD)


class Cell(NamedTuple):
    """The bytes of one value, at a constant offset from `base`."""

    base: Value
    offset: int
    type: Type


def headers(function: Function) -> list[Block]:
    """The targets of the edges that go backwards. Every cycle has one."""
    position = {block: at for at, block in enumerate(reverse_postorder(function))}
    return [
        block
        for block, at in position.items()
        if any(position.get(source, -1) >= at for source in block.predecessors)
    ]


def reachable(starts: Iterable[Block], stops: Collection[Block] = ()) -> set[Block]:
    """By one edge or more, and through none of `stops`."""
    found, pending = set[Block](), list(starts)
    while pending:
        new = [each for each in pending.pop().successors if each not in found and each not in stops]
        found.update(new)
        pending += new
    return found


def loop_of(
    header: Place, rank: Mapping[Place, int], sources: Callable[[Place], Iterable[Place]]
) -> set[Place]:
    """The places that lead back to it, by way of none that comes before it."""
    found, pending = {header}, [header]
    while pending:
        new = {each for each in sources(pending.pop()) if rank.get(each, -1) > rank[header]} - found
        found |= new
        pending += new
    return found


def _split_edge(source: Block, target: Block) -> Block:
    middle = source.function.add_block(target.name)
    for user in (source.terminator, *target.phis):
        replaced = target if user is source.terminator else source
        user.set_operands([middle if each is replaced else each for each in user.operands])
    Cursor(middle).emit("br", target)
    return middle


def _tests(loop: Loop, loops: Loops, dominators: Dominators) -> Iterator[tuple[Block, Block]]:
    """The edges by which every round passes a test, before its last block."""
    for block in loops.blocks(loop):
        inside = [each for each in block.successors if loops.contains(loop, each)]
        if (
            loops.innermost[block] is loop
            and len(inside) == 1 < len(block.successors)
            and inside[0] is not loop.header
            and all(dominators.dominates(block, latch) for latch in loop.latches)
        ):
            yield block, inside[0]


def origin(block: Block) -> str:
    """A pass names a copy of a block by adding a suffix."""
    return block.name.partition(".")[0]


def have_one_origin(one: Block, other: Block) -> bool:
    return bool(one.name) and origin(one) == origin(other)


def name_apart(functions: Iterable[Function]) -> None:
    """Give each block a name that tells it, and any copy of it, from all the others."""
    taken = set[str]()
    for block in (block for each in functions for block in each.blocks):
        name = block.name.replace(".", "_")
        block.name = name if name and name not in taken else f"{name or 'b'}_{len(taken)}"
        taken.add(block.name)


def _with_the_rest(function: Function, cuts: list[Block]) -> list[Block]:
    for header in headers(function):
        if header not in cuts and header in reachable([header], cuts):
            cuts.append(header)
    return cuts


def cuts_after_tests(function: Function) -> list[Block]:
    """Where each loop would start if it were rotated. It splits those edges."""
    dominators = Dominators(function)
    loops = Loops(dominators)
    edges = [(loop, next(_tests(loop, loops, dominators), None)) for loop in loops.all]
    return _with_the_rest(function, [_split_edge(*edge) if edge else loop.header for loop, edge in edges])


def cuts_named_like(function: Function, others: Collection[Block]) -> list[Block]:
    """The blocks in cycles that have the names of another function's cuts, or else their origins."""
    blocks, names = reverse_postorder(function), {each.name for each in others if each.name}
    kept = {each.name for each in headers(function)}
    lost = {origin(each) for each in others if each.name and each.name not in kept}
    named = (each for each in blocks if each.name in names or origin(each) in lost)
    return _with_the_rest(function, [each for each in named if each in reachable([each])])


def order_between(function: Function, cuts: Collection[Block]) -> list[Block]:
    """Every edge goes forwards, except those to a cut. Raises `CycleError` if the cuts leave a cycle."""
    blocks = dict.fromkeys(reverse_postorder(function))
    sources = {
        block: [each for each in block.predecessors if each in blocks and block not in cuts]
        for block in blocks
    }
    return list(TopologicalSorter(sources).static_order())


def live_values(function: Function) -> dict[Block, list[Value]]:
    """For each block, its phis and the earlier values that may still be used, in the order of definition."""
    blocks = reverse_postorder(function)
    defined = {block: [value for each in block for value in each.results] for block in blocks}
    live = {block: set[Value]() for block in blocks}
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            used = {value for each in block if each.op.opcode is not table.PHI for value in each.operands}
            for successor in block.successors:
                used |= live[successor] | {phi.value_from(block) for phi in successor.phis}
            used = {each for each in used if isinstance(each, Parameter | Instruction | Result)}
            used.difference_update(defined[block])
            changed |= used != live[block]
            live[block] = used
    values = [*function.params, *(value for block in blocks for value in defined[block])]
    return {block: [*(each for each in values if each in live[block]), *block.phis] for block in blocks}


def counter_ranges(function: Function) -> dict[Instruction, tuple[int, int]]:
    """Those that the JIT's analysis finds, of the phis of each loop that has an unchecked operation."""
    dominators = Dominators(function)
    loops, found = Loops(dominators), dict[Instruction, tuple[int, int]]()
    known = Conditions(loops)
    for loop in loops.all:
        del loop.entries[1:]  # it has lost its preheader, and the others are likely to pass the same
        learn_counters(Induction(loop, loops, dominators), known)
        if any(each.op.may_be_undefined for block in loops.blocks(loop) for each in block):
            found |= {phi: known.range(phi, False) for phi in loop.header.phis if phi.type.is_int}
    return {phi: (low, high) for phi, (low, high) in found.items() if high - low < phi.type.mask >> 1}


def _constant_step(instruction: Instruction) -> int | None:
    """What it adds to its first operand, if that is a pointer or a space."""
    if instruction.op.opcode is table.FIELD:
        return int(instruction.attr.offset)
    if instruction.op.opcode in (table.OFFSET, table.ADDR) and isinstance(instruction.operands[1], Constant):
        return instruction.operands[1].bits
    return None


def accessed_cell(access: Instruction) -> Cell | None:
    """That of a load or a store."""
    if access.op.opcode not in (*LOADS, table.STORE):
        return None
    base, offset = access.operands[-1], 0
    while isinstance(base, Instruction) and (step := _constant_step(base)) is not None:
        base, offset = base.operands[0], (offset + step) % (1 << 64)
    return Cell(base, offset, access.form.type)


def variables_in(slot: Instruction) -> list[Cell] | None:
    """Its cells, if they are apart, and only loaded and stored whole. Each is then like a register."""
    cells, pointers = dict[Cell, None](), [slot]
    for pointer in pointers:
        for user, index in pointer.uses:
            if _constant_step(user) is not None:
                pointers.append(user)
            elif (cell := accessed_cell(user)) and index == len(user.operands) - 1 and not user.op.invariant:
                cells[cell] = None
            else:
                return None
    found = sorted(cells, key=lambda cell: cell.offset)
    limits = [*(cell.offset for cell in found), slot.attr][1:]
    fit = all(cell.offset + cell.type.size <= limit for cell, limit in zip(found, limits, strict=True))
    return found if fit else None
