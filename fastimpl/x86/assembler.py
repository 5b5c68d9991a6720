"""One function, from placed code to fragments in the order of their layout.

Blocks and instructions are visited last first. Selection and allocation happen together, and the
bytes are final: only the frame's size, and the distances of jumps, are filled in afterwards.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.flow import Block
from assay.fastimpl.linear.frequencies import block_order
from assay.fastimpl.linear.ops import HAS_EFFECT
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.allocate.edges import Edges
from assay.fastimpl.x86.allocate.moves import move
from assay.fastimpl.x86.convention import INTEGERS, STACK, mask_of
from assay.fastimpl.x86.encode import R11, RSP
from assay.fastimpl.x86.fragments import Fragment, Holds
from assay.fastimpl.x86.linkage import Linkage, Pinned
from assay.fastimpl.x86.select import calls, conditions, floats, integers, memory, vectors
from assay.fastimpl.x86.select.operands import WIDTHS, Handler, Selector
from assay.fastimpl.x86.select.switches import Search
from assay.spec.abi.image import STACK_SLACK, TrapSite

HANDLERS: dict[int, Handler] = {
    **calls.HANDLERS,
    **conditions.HANDLERS,
    **floats.HANDLERS,
    **integers.HANDLERS,
    **memory.HANDLERS,
    **vectors.HANDLERS,
}
_UNCHECKED_FRAME = STACK_SLACK // 2


class Assembled(NamedTuple):
    fragments: list[Fragment]  # the first is where a call goes
    clobbers: int  # the registers that a call may change


def open_frame(fragment: Fragment, size: int, pinned: Pinned, overflow: TrapSite | None) -> None:
    """Without a site for its trap, the frame is not checked."""
    lower = x.with_immediate(x.SUB, 64, x.DIRECT[RSP], size) if size else b""
    if overflow is None:
        fragment.add(lower)
    elif size <= _UNCHECKED_FRAME:
        fragment.add(lower + memory.compare_with_stack_limit(RSP, pinned) + x.JUMP_IF[x.BELOW], overflow)
    else:  # a signal's handler would run wherever `rsp` points
        test = x.LEA[64].of(R11, x.at(RSP, -size)) + memory.compare_with_stack_limit(R11, pinned)
        fragment.add(test + x.JUMP_IF[x.BELOW], overflow, lower)


def close_frame(size: int) -> bytes:
    return (x.with_immediate(x.ADD, 64, x.DIRECT[RSP], size) if size else b"") + x.RET


class Assembler:
    def __init__(
        self, placed: Placed, linkage: Linkage, slot_bytes: int, selector_type: type[Selector] = Selector
    ) -> None:
        self.handlers = HANDLERS
        every = placed.buffer.every
        self.placed = placed
        self.calls = [ref for opcode in ops.CALLS for ref in every(opcode)]
        self.params = calls.following(placed, BIAS, ops.PARAM)
        self.returned = next((calls.passed(placed, ref) for ref in every(ops.RET)), [])
        defined = [self.params, *(calls.following(placed, ref, ops.RESULT) for ref in self.calls)]
        lists = (*defined, self.returned, *(calls.passed(placed, ref) for ref in self.calls))
        self.selector = s = selector_type(placed, linkage, max(map(calls.passed_bytes, lists)), slot_bytes)
        s.hints.update((ref, location) for pairs in defined for location, ref in pairs if location < STACK)
        clobbers = integers.fixed_registers(s) | {ref: calls.clobbered_by(s, ref) for ref in self.calls}
        self.edges = Edges(s, clobbers)
        self.exits: dict[Block, list[Fragment]] = {}  # where each edge jumps
        self.searches: dict[Block, list[Fragment]] = {}
        self.returns: list[Fragment] = []

    def block(self, block: Block) -> None:
        s = self.selector
        s.block_start = block.start
        self.edges.adopt(block)
        self._terminator(block, self.edges.fragments[block])
        s.finish()
        opcodes, where, spilled, recording = s.opcodes, s.where, s.slots.bits, s.linkage.recording
        handlers, awaited = self.handlers, s.awaited
        for ref in range(block.tail - 1, block.body - 1, -1):
            if (
                where[ref] >= 0
                or HAS_EFFECT[opcodes[ref]]
                or (ref in spilled and s.needed & spilled[ref])
                or ref in awaited
            ):
                s.position = ref
                handlers[opcodes[ref]](s, ref)
                if recording:
                    s.finish()
                s.locked = 0
        if not block.number:
            s.position = BIAS
            for register, ref in enumerate(s.holders):
                if ref < NONE:
                    s.release(register)
                    s.materialise(register, ref, True)
            s.take_results(self.params, 0)
            undefined = any(s.holders) or (s.needed and self.placed.reducible)
            assert not undefined, "the code expects a value that nothing defines"
        self.edges.enter(block)

    def _terminator(self, block: Block, fragment: Fragment) -> None:
        s, ref = self.selector, block.last
        opcode, operand = s.opcodes[ref], s.first[ref]
        if opcode == ops.SWITCH:
            self._switch(block, fragment)
        elif block.edges:
            exits = self.exits[block] = self.edges.repair(block)
            if opcode == ops.JUMP:
                fragment.next = exits[0]
            else:
                fragment.branch(conditions.code_of(s, operand), *exits)
                conditions.set_flags(s, operand)
        elif opcode == ops.RET:
            self.returns.append(fragment)
            s.give_arguments(calls.passed(self.placed, ref))
        elif opcode == ops.TRAP:
            s.exit_if(x.ALWAYS, ref)
        else:
            s.emit(x.UD2)

    def _switch(self, block: Block, fragment: Fragment) -> None:
        s, edges, ref = self.selector, self.edges, block.last
        value = s.first[ref]
        register = s.use(value) if s.where[value] >= 0 else edges.reserve(lambda: s.use(value), INTEGERS)
        row, base = [edges.reserve(lambda: s.pick(INTEGERS), INTEGERS) for _ in range(2)]
        exits = self.exits[block] = edges.repair(block)
        opening = [Holds(((register, value),))] if s.linkage.recording else []
        search = Search(register, WIDTHS[s.types[ref] >> 4], (row, base), exits[0], opening)
        cases = self.placed.buffer.switches[ref].cases
        fragment.next = search.among([(bits, exits[edge]) for bits, edge in cases])
        self.searches[block] = search.fragments

    @property
    def frame_size(self) -> int:
        size = self.selector.slots.end
        return size + (8 - size) % 16 if self.calls else size

    def frame(self, entry: Fragment, overflow: TrapSite) -> int:
        """Write the prologue and the epilogues, and give the registers that they touch."""
        size, pinned = self.frame_size, self.selector.linkage.pinned
        open_frame(entry, size, pinned, overflow if self.calls or size > _UNCHECKED_FRAME else None)
        above = STACK + size + 8
        entry.add(*(move(STACK + at, above + at) for at in range(0, calls.passed_bytes(self.params), 8)))
        results = [move(above + at, STACK + at) for at in range(0, calls.passed_bytes(self.returned), 8)]
        for fragment in self.returns:
            fragment.add(*results, close_frame(size))
        entry.next = self.edges.fragments[self.placed.blocks[0]]
        return (size > _UNCHECKED_FRAME) << R11 | mask_of([at for at, _ in (*self.params, *self.returned)])

    def layout(self) -> list[Fragment]:
        """An edge's moves go where they add the fewest jumps."""
        blocks, fragments = self.placed.blocks, self.edges.fragments
        order = block_order(blocks)
        before: dict[Block, Fragment] = {}
        inline: list[Fragment] = []
        aside: list[Fragment] = []
        waiting = set(blocks)
        for block, following in zip(order, (*order[1:], None), strict=True):
            waiting.remove(block)
            loop = block.loop
            fragments[block].aligned = (
                loop is not None and loop.header is block and loop.innermost and block.runs != 0
            )
            if block in before:
                inline.append(before[block])
            inline += (fragments[block], *self.searches.get(block, ()))
            falling = []
            for edge, fragment in zip(block.edges, self.exits.get(block, ()), strict=True):
                if fragment is fragments[edge.target]:
                    continue
                if edge.target is following:
                    falling.append(fragment)
                elif edge.target.entries == 1 and edge.target in waiting:
                    before[edge.target] = fragment
                else:
                    (inline if 2 * edge.frequency > block.frequency else aside).append(fragment)
            inline += falling
        return inline + aside

    def run(self, entry: Fragment, overflow: TrapSite) -> Assembled:
        """`entry` receives the prologue, which traps at `overflow` if the stack has no room."""
        for block in reversed(self.placed.blocks):
            self.block(block)
        clobbers = self.frame(entry, overflow) | self.selector.touched
        return Assembled([entry, *self.layout()], clobbers)
