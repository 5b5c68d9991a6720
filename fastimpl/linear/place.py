"""Placement: copy the live instructions into a second buffer, in the order that they will run.

Liveness is marked from the effects, so dead cycles of phis go too. On the way `zext` disappears, as
does a `trunc` that makes no difference, and fixed addresses become constants. The step of an
induction variable sinks to its first use or the end of its block: the old value is then dead, and
both can have one register.

Nothing moves across a block, and nothing that has an effect moves at all. A call's results stay
right after it. With AVX2, `pairs.py` rewrites the vector instructions of some loops.
"""

from __future__ import annotations

from collections.abc import Collection

from assay.fastimpl.linear import flow, ops
from assay.fastimpl.linear.buffer import BIAS, NONE, Buffer
from assay.fastimpl.linear.flow import Block, Edge
from assay.fastimpl.linear.frequencies import estimate_frequencies
from assay.fastimpl.linear.ops import ADD, EDGE, HAS_EFFECT, LOAD, PHI, SUB, TRUNC, V128
from assay.fastimpl.linear.pairs import Pairs

_CONSTANT_TYPES = {ops.FRAME: ops.IN_FRAME, ops.CONTEXT: ops.IN_CONTEXT}
_CHANGED = frozenset((ADD, SUB, LOAD, ops.ZEXT, TRUNC, *_CONSTANT_TYPES))
_SPECIAL = [code in _CHANGED for code in range(len(ops.NAMES))]
_COUNTS = frozenset((ops.CLZ, ops.CTZ, ops.POPCNT))
_WORDWISE = frozenset((ADD, SUB, ops.MUL, ops.AND, ops.OR, ops.XOR))  # at 32 bits these clear the rest
_IGNORE_UPPER_BITS = _WORDWISE | {ops.SEXT, *range(ops.EQ, ops.UGE + 1)}


class Placed:
    """Code that is ready to assemble."""

    def __init__(self, buffer: Buffer, blocks: list[Block], moved: list[int]) -> None:
        self.buffer = buffer
        self.moved = moved  # the reference that each of the source's became, or `NONE`
        self.blocks = blocks
        self.reducible = flow.find_loops(blocks)
        estimate_frequencies(blocks, buffer.opcodes)
        self.use_counts = counts = [0] * len(buffer.opcodes)  # by reference
        for ref in range(BIAS, buffer.top):
            counts[buffer.first[ref]] += 1
            counts[buffer.second[ref]] += 1


def place(source: Buffer, features: Collection[str] = ()) -> Placed:
    """The source cannot be used again."""
    return _Placer(source, "avx2" in features).run()


def _widened_loops(source: Buffer, blocks: list[Block], live: list[bool]) -> dict[Block, Pairs]:
    """This adds constants to the source."""
    found = {}
    for block in blocks if source.heads[ops.VECTOR] or V128 in source.types else ():
        if block.loop_end == block.number + 1 and all(x.target.number >= block.number for x in block.edges):
            pairs = Pairs(source, block, live)
            if pairs.widened:
                found[block] = pairs
    return found


class _Placer:
    def __init__(self, source: Buffer, pairing: bool) -> None:
        self._source = source
        self._blocks = self._find_blocks(source)
        self._live = self._mark(source, self._blocks)
        self._pairs = _widened_loops(source, self._blocks, self._live) if pairing else {}
        self._after_pairs = {edge.target for x in self._pairs for edge in x.edges if edge.target is not x}
        self._target = source.with_constants()
        self._moved = [NONE] * source.top + list(range(source.low, NONE))  # a constant keeps its reference
        self._sinking: dict[int, None] = {}

    def run(self) -> Placed:
        source, target, moved = self._source, self._target, self._moved
        blocks, live = self._blocks, self._live
        first_phis = [block.start + 1 for block in blocks]
        for block in blocks:
            last = block.last
            self._copy_body(block, live)
            self._copy_end(block, last, live, first_phis)
        target.sites = {moved[ref]: site for ref, site in source.sites.items()}
        target.switches = {moved[ref]: cases for ref, cases in source.switches.items()}
        return Placed(target, blocks, moved)

    def _find_blocks(self, source: Buffer) -> list[Block]:
        opcodes, first = source.opcodes, source.first
        starts = source.every(ops.BLOCK)[::-1]
        blocks = [Block(number, source.labels[start]) for number, start in enumerate(starts)]
        for block, start, stop in zip(blocks, starts, (*starts[1:], source.top), strict=True):
            body = start + 1
            while opcodes[body] == PHI:
                body += 1
            tail = last = stop - 1
            while opcodes[tail - 1] == EDGE:
                tail -= 1
            block.start, block.body, block.tail, block.last = start, body, tail, last
            block.runs = source.runs.get(start, -1)
            for ref in range(tail, last + (opcodes[last] == ops.JUMP)):
                target = blocks[source.labels[ref]]
                target.entries += 1
                block.edges.append(Edge(target, source.unchain(first[ref]) if first[ref] else []))
        return blocks

    def _mark(self, source: Buffer, blocks: list[Block]) -> list[bool]:
        """One sweep backwards. What a back edge makes live lies behind the sweep, and is searched."""
        opcodes, first, second = source.opcodes, source.first, source.second
        inputs: dict[int, list[int]] = {}
        for block in blocks:
            for edge in block.edges:
                for phi, value in enumerate(edge.inputs, edge.target.start + 1):
                    inputs.setdefault(phi, []).append(value)
        live = [False] * (source.top - source.low)
        for ref in source.faulting():
            live[ref] = True
        for ref in range(source.top - 1, BIAS, -1):
            opcode = opcodes[ref]
            if not (live[ref] or HAS_EFFECT[opcode]):
                continue
            live[ref] = live[first[ref]] = True
            if opcode == PHI:
                pending = list(inputs[ref])
                while pending:
                    value = pending.pop()
                    if not live[value]:
                        live[value] = True
                        if value > ref:
                            pending += inputs.get(value) or (first[value], second[value])
            else:
                live[second[ref]] = True
        return live

    def _fits(self, truncation: int) -> bool:
        """Whether a `trunc` has no bit to drop."""
        source = self._source
        value, kept = source.first[truncation], ops.BITS[source.types[truncation] & 15]
        if source.opcodes[value] == ops.LSHR:
            width = ops.BITS[source.types[value]]
            return width - self._target.bits.get(source.second[value], 0) % width <= kept
        return source.opcodes[value] in _COUNTS and kept > 1

    def _untruncated(self, user: int, operand: int, block: int) -> int:
        """What an instruction that reads only the low bits of a register can read in place of a `trunc`."""
        source = self._source
        if source.opcodes[operand] != TRUNC or operand < block:
            return operand
        type = source.types[operand] & 15
        suits = type == ops.I32 if source.opcodes[user] in _WORDWISE else type != ops.I1
        return source.first[operand] if suits else operand

    def _settle(self, ref: int) -> None:
        source, moved = self._source, self._moved
        del self._sinking[ref]
        x, y = moved[source.first[ref]], moved[source.second[ref]]
        moved[ref] = self._target.append(source.opcodes[ref], source.types[ref], x, y)

    def _copy_body(self, block: Block, live: list[bool]) -> None:
        source, target, moved, sinking = self._source, self._target, self._moved, self._sinking
        opcodes, types, first, second = source.opcodes, source.types, source.first, source.second
        start, body, last, truncates = block.start, block.body, block.last, source.heads[TRUNC]
        block.start = target.append_labelled(ops.BLOCK, block.loop_end)
        for ref in range(start + 1, body):
            if live[ref]:
                moved[ref] = target.append(PHI, types[ref])
        block.body = target.top
        refs = [ref for ref in range(body, block.tail) if live[ref]]
        if block in self._after_pairs:
            target.append(ops.CLEAR_UPPERS, ops.VOID)
        if block in self._pairs:
            pairs = self._pairs[block]
            if opcodes[refs[0]] == ops.POLL:
                moved[refs.pop(0)] = target.append(ops.POLL, ops.VOID)
            pairs.emit(target, moved)
            refs = [ref for ref in refs if ref not in pairs.replaced]
        condition = first[last] if opcodes[last] == ops.BRANCH else NONE
        deciding = refs[-1] if refs and refs[-1] == condition and opcodes[condition] != ops.RESULT else NONE
        for ref in refs:
            opcode, x, y = opcodes[ref], first[ref], second[ref]
            if truncates and opcode in _IGNORE_UPPER_BITS:
                x, y = self._untruncated(ref, x, start), self._untruncated(ref, y, start)
            if sinking:
                if ref == deciding:  # the step that it compares comes last, and may set the flags
                    for each in [each for each in sinking if each != x and each != y]:
                        self._settle(each)
                if x in sinking:
                    self._settle(x)
                if y in sinking:
                    self._settle(y)
            if _SPECIAL[opcode]:
                if opcode == LOAD:
                    y = NONE
                elif opcode == ops.ZEXT or (opcode == TRUNC and self._fits(ref)):
                    moved[ref] = moved[x]
                    continue
                elif opcode in _CONSTANT_TYPES:
                    moved[ref] = target.constant(_CONSTANT_TYPES[opcode], target.bits[x])
                    continue
                elif y and y < start and x > BIAS and opcodes[x] == PHI and block.edges:
                    sinking[ref] = None
                    continue
            moved[ref] = target.append(opcode, types[ref], moved[x], moved[y])
        for each in list(sinking):
            self._settle(each)
        block.tail = target.top
        block.calls = max(target.heads[ops.CALL], target.heads[ops.CALL_INDIRECT]) > block.start

    def _copy_end(self, block: Block, last: int, live: list[bool], first_phis: list[int]) -> None:
        source, target, moved = self._source, self._target, self._moved
        for edge in block.edges:
            phis = first_phis[edge.target.number]
            edge.inputs = [moved[each] for index, each in enumerate(edge.inputs) if live[phis + index]]
        chains = [target.chain(edge.inputs) for edge in block.edges]
        opcode = source.opcodes[last]
        for edge, chain in zip(block.edges, chains, strict=True):
            block.last = target.append_labelled(
                opcode if opcode == ops.JUMP else EDGE, edge.target.number, chain
            )
        if opcode != ops.JUMP:
            block.last = moved[last] = target.append(opcode, source.types[last], moved[source.first[last]])
