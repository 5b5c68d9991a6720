"""Placement: copy the live instructions into a second buffer, in the order that they will run.

Liveness is marked from the effects, so dead cycles of phis go too. On the way `zext` disappears, as
does a `trunc` that makes no difference, and fixed addresses become constants. The step of an
induction variable sinks to its first use or the end of its block: the old value is then dead, and
both can have one register.

Nothing moves across a block, and nothing that has an effect moves at all. A call's results stay
right after it.
"""

from __future__ import annotations

from collections import Counter
from itertools import compress

from assay.fastimpl.linear import flow, ops
from assay.fastimpl.linear.buffer import BIAS, END, NONE, Buffer
from assay.fastimpl.linear.flow import Block, Edge
from assay.fastimpl.linear.ops import ADD, CARG, EDGE, HAS_EFFECT, LOAD, PHI, SUB, TRUNC, VOID

_CONSTANT_TYPES = {ops.FRAME: ops.IN_FRAME, ops.CONTEXT: ops.IN_CONTEXT}
_SPECIAL = [code in (ADD, SUB, LOAD, ops.ZEXT, TRUNC, *_CONSTANT_TYPES) for code in range(len(ops.NAMES))]
_COUNTS = frozenset((ops.CLZ, ops.CTZ, ops.POPCNT))
_WORDWISE = frozenset((ADD, SUB, ops.MUL, ops.AND, ops.OR, ops.XOR))  # at 32 bits these clear the rest
_IGNORE_UPPER_BITS = _WORDWISE | {ops.SEXT, *range(ops.EQ, ops.UGE + 1)}


class Columns:
    """A buffer's fields as lists by reference, which Python reads several times faster. Reusable."""

    __slots__ = ("first", "opcodes", "registers", "second", "types")

    def __init__(self) -> None:
        self.opcodes, self.types, self.first, self.second = ([0] * BIAS for _ in range(4))
        self.registers = [0] * BIAS  # the assembler's own

    def read(self, buffer: Buffer) -> None:
        low, top = buffer.low, buffer.top
        self.opcodes[low:] = buffer.opcodes[low:top].tolist()
        self.types[low:] = buffer.types[low:top].tolist()
        self.first[BIAS:] = buffer.first[BIAS:top].tolist()
        self.second[BIAS:] = buffer.second[BIAS:top].tolist()


class Placed:
    """Code that is ready to assemble. It is valid until its `Placer` runs again."""

    def __init__(self, buffer: Buffer, columns: Columns, blocks: list[Block], moved: list[int]) -> None:
        self.buffer = buffer
        self.moved = moved  # the reference that each of the source's became, or `NONE`
        self.columns = columns
        self.blocks = blocks
        self.reducible = flow.find_loops(blocks)
        flow.estimate_frequencies(blocks, columns.opcodes)
        self.use_counts = Counter(columns.first[BIAS:] + columns.second[BIAS:])


class Placer:
    """Owns the second buffer, and is reused from function to function."""

    def __init__(self) -> None:
        self._target = Buffer()
        self._columns = Columns()
        self._moved = list(range(BIAS))  # each reference's new one; a constant keeps its own

    def place(self, source: Buffer) -> Placed:
        """The source must be reset before it is used again."""
        columns = self._columns
        columns.read(source)
        blocks = self._blocks(source)
        self._copy(source, blocks, self._mark(source, blocks))
        columns.read(self._target)
        return Placed(self._target, columns, blocks, self._moved)

    def _blocks(self, source: Buffer) -> list[Block]:
        opcodes, first, second = self._columns.opcodes, self._columns.first, self._columns.second
        starts = list(source.every(ops.BLOCK))[::-1]
        blocks = [Block(number, second[start]) for number, start in enumerate(starts)]
        for block, start, stop in zip(blocks, starts, (*starts[1:], source.top), strict=True):
            body = start + 1
            while opcodes[body] == PHI:
                body += 1
            tail = last = stop - 1
            while opcodes[tail - 1] == EDGE:
                tail -= 1
            block.start, block.body, block.tail, block.last = start, body, tail, last
            for ref in range(tail, last + (opcodes[last] == ops.JUMP)):
                target = blocks[second[ref]]
                target.entries += 1
                block.edges.append(Edge(target, source.unchain(first[ref]) if first[ref] else []))
        return blocks

    def _mark(self, source: Buffer, blocks: list[Block]) -> bytearray:
        """One sweep backwards. What a back edge makes live lies behind the sweep, and is searched."""
        opcodes, first, second = self._columns.opcodes, self._columns.first, self._columns.second
        inputs: dict[int, list[int]] = {}
        for block in blocks:
            for edge in block.edges:
                for phi, value in enumerate(edge.inputs, edge.target.start + 1):
                    inputs.setdefault(phi, []).append(value)
        live = bytearray(source.top)
        for ref in range(source.top - 1, BIAS, -1):
            opcode = opcodes[ref]
            if not (live[ref] or HAS_EFFECT[opcode]):
                continue
            live[ref] = live[first[ref]] = 1
            if opcode == PHI:
                pending = list(inputs[ref])
                while pending:
                    value = pending.pop()
                    if not live[value]:
                        live[value] = 1
                        if value > ref:
                            pending += inputs.get(value) or (first[value], second[value])
            else:
                live[second[ref]] = 1
        return live

    def _fits(self, truncation: int) -> bool:
        """Whether a `trunc` has no bit to drop."""
        columns = self._columns
        value, kept = columns.first[truncation], ops.BITS[columns.types[truncation] & 15]
        if columns.opcodes[value] == ops.LSHR:
            width = ops.BITS[columns.types[value]]
            return width - self._target.bits.get(columns.second[value], 0) % width <= kept
        return columns.opcodes[value] in _COUNTS and kept > 1

    def _untruncated(self, user: int, operand: int, block: int) -> int:
        """What an instruction that reads only the low bits of a register can read in place of a `trunc`."""
        columns = self._columns
        if columns.opcodes[operand] != TRUNC or operand < block:
            return operand
        type = columns.types[operand] & 15
        suits = type == ops.I32 if columns.opcodes[user] in _WORDWISE else type != ops.I1
        return columns.first[operand] if suits else operand

    def _copy(self, source: Buffer, blocks: list[Block], live: bytearray) -> None:
        columns, target, moved = self._columns, self._target, self._moved
        opcodes, types, first, second = columns.opcodes, columns.types, columns.first, columns.second
        moved[BIAS:] = [NONE] * (source.top - BIAS)
        target.take_constants(source)
        heads = target.heads
        words: list[int] = []
        sinking: dict[int, None] = {}
        truncates = source.heads[TRUNC]
        first_phis = [block.start + 1 for block in blocks]

        def put(opcode: int, type: int, x: int, y: int) -> int:
            new = BIAS + len(words)
            words.append((heads[opcode] << 16 | opcode << 8 | type) << 32 | y << 16 | x)
            heads[opcode] = new
            return new

        def settle(ref: int) -> None:
            del sinking[ref]
            moved[ref] = put(opcodes[ref], types[ref], moved[first[ref]], moved[second[ref]])

        for block in blocks:
            start, body, last = block.start, block.body, block.last
            block.start = put(ops.BLOCK, VOID, NONE, block.loop_end)
            for ref in compress(range(start, body), live[start:body]):
                if ref != start:
                    moved[ref] = put(PHI, types[ref], NONE, NONE)
            block.body = BIAS + len(words)
            refs = list(compress(range(body, block.tail), live[body : block.tail]))
            condition = first[last] if opcodes[last] == ops.BRANCH else NONE
            deciding = (
                refs[-1] if refs and refs[-1] == condition and opcodes[condition] != ops.RESULT else NONE
            )
            for ref in refs:
                opcode, x, y = opcodes[ref], first[ref], second[ref]
                if truncates and opcode in _IGNORE_UPPER_BITS:
                    x, y = self._untruncated(ref, x, start), self._untruncated(ref, y, start)
                if sinking:
                    if ref == deciding:  # the step that it compares comes last, and may set the flags
                        for each in [each for each in sinking if each != x and each != y]:
                            settle(each)
                    if x in sinking:
                        settle(x)
                    if y in sinking:
                        settle(y)
                if _SPECIAL[opcode]:
                    if opcode == LOAD:
                        y = NONE
                    elif opcode == ops.ZEXT or (opcode == TRUNC and self._fits(ref)):
                        moved[ref] = moved[x]
                        continue
                    elif opcode in _CONSTANT_TYPES:
                        moved[ref] = target.constant(_CONSTANT_TYPES[opcode], target.bits[x])
                        continue
                    elif NONE < y < start and x > BIAS and opcodes[x] == PHI and block.edges:
                        sinking[ref] = None
                        continue
                moved[ref] = new = BIAS + len(words)
                words.append(
                    (heads[opcode] << 16 | opcode << 8 | types[ref]) << 32 | moved[y] << 16 | moved[x]
                )
                heads[opcode] = new
            for each in list(sinking):
                settle(each)
            block.tail = BIAS + len(words)
            block.calls = heads[ops.CALL] > block.start or heads[ops.CALL_INDIRECT] > block.start
            chains = []
            for edge in block.edges:
                chain = NONE
                if edge.inputs:
                    phis = first_phis[edge.target.number]
                    edge.inputs = [moved[each] for phi, each in enumerate(edge.inputs, phis) if live[phi]]
                    for value in edge.inputs:
                        chain = put(CARG, VOID, chain, value) if chain else value
                chains.append(chain)
            if opcodes[last] == ops.JUMP:
                block.last = put(ops.JUMP, VOID, chains[0], second[last])
                continue
            for edge, chain in zip(block.edges, chains, strict=True):
                put(EDGE, VOID, chain, edge.target.number)
            block.last = moved[last] = put(opcodes[last], types[last], moved[first[last]], second[last])
        assert len(words) <= END - BIAS
        target.extend(words)
        target.sites = {moved[ref]: site for ref, site in source.sites.items()}
        target.switches = source.switches
