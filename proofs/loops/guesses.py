"""Guesses at what holds in every round of a loop. Each is checked before a proof rests on it.

A guess is stated twice: of unknowns, to be assumed, and of an arrival's terms, to be checked. So which
guesses there are, and what each says, must not depend on the terms that they are given.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import product

from assay.proofs.core.state.values import Object, Value
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Kind, Node, Truth, known, signed
from assay.proofs.loops.control_flow import Cell, accessed_cell, reachable
from assay.proofs.loops.segments import Location, Side
from assay.spec.ir import graph
from assay.spec.ir.graph import Block, Constant, Instruction
from assay.spec.ops import table
from assay.spec.semantics.apply import Term, apply

Words = Mapping[Location, Value]

_STEPS = (table.ADD, table.SUB, table.OFFSET, table.PHI, table.SELECT)
_SIMPLE = (table.ADD, table.SUB, table.MUL, table.SHL, table.LSHR, table.AND, table.OR, table.XOR)
_CASTS = (table.ZEXT, table.SEXT, table.TRUNC)
_DEEPEST = 5  # of the expressions that a comparison is traced through


def _is_counter(holder: Hashable) -> bool:
    """Whether it may come back to itself through additions alone."""
    if not isinstance(holder, Instruction):
        return isinstance(holder, Cell | Object)
    seen, pending = set[graph.Value](), [holder]
    for each in pending:
        if each.op.opcode in _STEPS:
            new = [x for x in each.operands if isinstance(x, Instruction) and x not in seen]
            seen.update(new)
            pending += new
    return holder in seen


def _comparisons(block: Block) -> list[Instruction]:
    """Those in a cycle with it."""
    later = reachable([block])
    cycle = (each for each in block.function.blocks if each in later and block in reachable([each]))
    return [each for inside in cycle for each in inside if each.op.opcode is table.ICMP]


def _word_of(side: Side, value: graph.Value, index: int, words: Words) -> Location | None:
    """Its own, or that of the cell which it loads."""
    holders = (value, accessed_cell(value) if isinstance(value, Instruction) else None)
    return next((found for each in holders if (found := Location(side, each, index)) in words), None)


class Guesses:
    """For one pair of cuts. A *stride* is what the first round added to a word."""

    def __init__(self, a: Terms, cuts: Mapping[Side, Block], first: Words, second: Words) -> None:
        self._a, self._g = a, a.graph
        self._first = first
        self._strides = {
            each: a.graph.subtract(second[each].bits, value.bits)
            for each, value in first.items()
            if value.bits.width > 1 and _is_counter(each.holder)
        }
        self._comparisons = [(side, each) for side, block in cuts.items() for each in _comparisons(block)]

    def counts_by_one(self, location: Location) -> bool:
        return location in self._strides and self._constant_stride(location) in (1, -1)

    def _constant_stride(self, location: Location) -> int | None:
        stride = self._strides[location]
        return None if known(stride) is None else signed(stride.data, stride.width)

    def _ratio(self, location: Location, other: Location) -> Node | None:
        """Of their strides."""
        stride, ours, theirs = self._strides[location], *map(self._constant_stride, (location, other))
        if theirs in (1, -1):
            return self._g.multiply(stride, self._g.word(theirs, stride.width))
        if ours and theirs and not ours % theirs:
            return self._g.word(ours // theirs, stride.width)
        return self._g.word(1, stride.width) if stride is self._strides[other] else None

    def definitions(self, location: Location, earlier: Words) -> Iterator[tuple[tuple[Location, str], Value]]:
        """From other words: a copy, an extension or truncation, or a counter that moves in proportion."""
        a, g, start = self._a, self._g, self._first[location]
        width = start.bits.width
        resizings: tuple[Callable[[Node, int], Node], ...] = (g.zext, g.sext)
        for other, value in earlier.items():
            if value.bits.width == width:
                yield (other, "equal"), value
        for (other, value), resized in product(earlier.items(), resizings):
            if value.bits.width != width and location.may_be_poison and other.may_be_poison:
                yield (other, resized.__name__), Value((resized(value.bits, width),), value.poison)
        for (other, value), resized in product(earlier.items(), resizings):
            if (
                location in self._strides
                and other in self._strides
                and (ratio := self._ratio(location, other))
            ):
                moved = g.subtract(resized(value.bits, width), resized(self._first[other].bits, width))
                bits = g.add(start.bits, g.multiply(ratio, moved))
                yield (
                    (other, f"affine {resized.__name__}"),
                    Value((bits,), a.either(start.poison, value.poison)),
                )

    def _traced(
        self, side: Side, value: graph.Value, words: Words, used: list[Location], depth: int = _DEEPEST
    ) -> Node | None:
        """What it would be, if it were computed from these words. Those that it needs are added to `used`."""
        if isinstance(value, Constant):
            return self._g.word(value.bits, value.type.bits)
        if found := _word_of(side, value, 0, words):
            used.append(found)
            return words[found].bits
        if not depth or not isinstance(value, Instruction):
            return None
        opcode = value.op.opcode
        if opcode is table.LENGTH:
            start, end = (_word_of(side, value.operands[0], index, words) for index in (0, 2))
            return start and end and self._g.subtract(words[end].bits, words[start].bits)
        if opcode not in (*_SIMPLE, *_CASTS, table.OFFSET):
            return None
        traced = (self._traced(side, each, words, used, depth - 1) for each in value.operands)
        operands = [each for each in traced if each is not None]
        if len(operands) < len(value.operands):
            return None
        if opcode is table.OFFSET:
            return self._g.add(*operands)
        bits: Node = apply(self._a, value.form, [Term(each, FALSE) for each in operands])[0][0].bits
        return bits

    def _orders(self, x: Node, y: Node) -> Iterator[Truth]:
        g = self._g
        for less, (low, high) in product((g.below, g.less), ((x, y), (y, x))):
            yield from (less(low, high), g.negate(less(low, high)))
        yield g.negate(g.equal(x, y))

    def facts(self, words: Words, moving: list[Location]) -> Iterator[tuple[Hashable, Truth, Truth]]:
        """Bounds on the counters among `moving`. Each has a weaker form, which spares the first round."""
        a, g, first = self._a, self._g, self._first
        counters = [each for each in moving if each in self._strides]
        for each in counters:
            (bits,), poison, *_ = words[each]
            stride = self._constant_stride(each) or 1
            distance = g.subtract(*(bits, first[each].bits)[:: 1 if stride > 0 else -1])
            aligned = g.is_zero(g.bitwise(Kind.AND, distance, g.word((stride & -stride) - 1, bits.width)))
            truths = [aligned, *self._orders(bits, first[each].bits)]
            if isinstance(each.holder, Object):
                limit = each.side.module.spaces[str(each.holder.name)].max
                truths.append(g.negate(g.below(g.word(limit, 64), bits)))
            for index, truth in enumerate(truths):
                yield (each, index), a.either(poison, truth), a.truth(True)
        stepped_back = {
            each: Value((g.subtract(words[each].bits, self._strides[each]),))
            for each in counters
            if self._constant_stride(each)
        }
        fixed = {each: value for each, value in words.items() if each in counters or each not in moving}
        for side, comparison in self._comparisons:
            needed: list[Location] = []
            now, before = (
                [self._traced(side, operand, each, needed) for operand in comparison.operands]
                for each in (fixed, fixed | stepped_back)
            )
            used = [each for each in counters if each in needed]
            if None in now or not used:
                continue
            poison = a.any_of(words[each].poison for each in used)
            at_start = a.all_of(g.equal(words[each].bits, first[each].bits) for each in used)
            for when, (x, y) in enumerate((now, before)):
                assert x is not None and y is not None
                for index, truth in enumerate(self._orders(x, y)):
                    holds = a.either(poison, truth)
                    yield (comparison, when, index), holds, a.either(holds, at_start)
