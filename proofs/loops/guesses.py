"""Guesses at what holds in every round of a loop. Each is checked before a proof rests on it.

A guess is stated twice: of unknowns, to be assumed, and of an arrival's terms, to be checked. So which
guesses there are, and what each says, must not depend on the terms that they are given.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import permutations, product
from math import inf
from typing import Any

from assay.proofs.core.state.values import Object, Value
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Kind, Node, Truth, known, signed, terms_of
from assay.proofs.loops.control_flow import accessed_cell
from assay.proofs.loops.product import Cut, Location, Side
from assay.spec.ir import graph
from assay.spec.ir.graph import Constant, Instruction
from assay.spec.ops import table
from assay.spec.semantics.apply import Term, apply

Words = Mapping[Location, Value]
Column = Callable[[Any], list[int]]  # a term's values in some examples of the first round
Definition = tuple[tuple[Any, ...], Value]  # its name starts with the word that it uses

_REGISTER_WIDTHS = (64, 32, 16, 8)
_STEPS = (table.ADD, table.SUB, table.OFFSET, table.PHI, table.SELECT)
_SIMPLE = (table.ADD, table.SUB, table.MUL, table.SHL, table.LSHR, table.AND, table.OR, table.XOR)
_CASTS = (table.ZEXT, table.SEXT, table.TRUNC)
_DEEPEST = 5  # of the expressions that a comparison is traced through


def _constant(word: Node) -> int | None:
    return None if known(word) is None else signed(word.data, word.width)


def _is_counter(side: Side, holder: Hashable) -> bool:
    """Whether it may come back to itself through additions alone."""
    holder = side.original(holder) if isinstance(holder, graph.Value) else holder
    if not isinstance(holder, Instruction):
        return isinstance(holder, tuple) and not side.is_machine  # a cell
    seen, pending = set[graph.Value](), [holder]
    for each in pending:
        if each.op.opcode in _STEPS:
            new = [
                x for x in map(side.original, each.operands) if isinstance(x, Instruction) and x not in seen
            ]
            seen.update(new)
            pending += new
    return holder in seen


def _word_of(side: Side, value: graph.Value, index: int, words: Words) -> Location | None:
    """Its own, or that of the cell which it loads."""
    holders = (value, accessed_cell(value) if isinstance(value, Instruction) else None)
    return next((found for each in holders if (found := Location(side, each, index)) in words), None)


class Guesses:
    """For one pair of cuts. A *stride* is what the first round added to a word."""

    def __init__(
        self, a: Terms, cuts: Mapping[Side, Cut], first: Words, second: Words, column: Column
    ) -> None:
        self._a, self._g = a, a.graph
        self._cuts = cuts
        self._first, self._second = first, second
        self._column = column
        self._seen: dict[Location, list[int | None]] = {}
        self._ranges = {
            Location(side, phi, 0): each
            for side, cut in cuts.items()
            for phi, each in side.ranges(cut).items()
        }
        self._strides = {
            each: a.graph.subtract(second[each].bits, value.bits)
            for each, value in first.items()
            if value.bits.width > 1 and _is_counter(each.side, each.holder)
        }

    @cached_property
    def _comparisons(self) -> list[tuple[Side, Instruction]]:
        return [(side, each) for side, cut in self._cuts.items() for each in side.comparisons(cut)]

    @cached_property
    def _holders(self) -> dict[graph.Value, graph.Value]:
        """The live copy of each value that has one."""
        return {side.original(x): x for side, x, _ in self._first if isinstance(x, graph.Value)}

    def pace(self, location: Location) -> float:
        """A counter may be a multiple of one with a shorter stride, which should therefore come first."""
        stride = _constant(self._strides[location]) if location in self._strides else None
        return abs(stride) if stride else inf

    def _examples(self, location: Location) -> list[int | None]:
        """Its values before the first round, and then after it. None is poison."""
        if location not in self._seen:
            self._seen[location] = [
                None if poison else bits
                for value in (self._first[location], self._second[location])
                for bits, poison in zip(self._column(value.bits), self._column(value.poison), strict=True)
            ]
        return self._seen[location]

    def _gaps(self, location: Location, other: Location) -> list[int]:
        """Between the bits that both have, in each example."""
        if other not in self._first:
            return []
        modulus = 1 << min(self._first[each].bits.width for each in (location, other))
        pairs = zip(self._examples(location), self._examples(other), strict=True)
        return [0 if x is None or y is None else (x - y) % modulus for x, y in pairs]

    def _copies(self, location: Location, real: Value, other: Location, value: Value) -> Iterator[Definition]:
        """The same word, or an extension or a truncation of it. A register may have junk above it."""
        g, bits, width = self._g, value.bits, real.bits.width
        if bits.width == width:
            yield (other, "equal"), value
        elif other.may_be_poison and (location.may_be_poison or location.side.is_machine):
            yield (other, "zext"), Value((g.zext(bits, width),), value.poison)
            yield (other, "sext"), Value((g.sext(bits, width),), value.poison)
            if location.side.is_machine and bits.width < width:
                above = g.extract(real.bits, bits.width, width - bits.width)
                yield (other, "low bits"), Value((g.concat((bits, above)),), value.poison)

    def _counters(self, location: Location) -> Iterator[tuple[Node, Node]]:
        """The start and the stride of each counter that it may be. A register may hold a narrow one."""
        g, first, second = self._g, self._first[location].bits, self._second[location].bits
        if location in self._strides:
            yield first, self._strides[location]
        for width in _REGISTER_WIDTHS if location.side.is_machine else ():
            if max(g.narrow(first).width, g.narrow(second).width) <= width:
                start = g.zext(first, width)
                stride = g.subtract(g.zext(second, width), start)
                if dict(terms_of(start)[1]).keys().isdisjoint(dict(terms_of(stride)[1])):
                    yield start, stride

    def _ratio(self, stride: Node, other: Location) -> Node | None:
        ours, theirs = _constant(stride), _constant(self._strides[other])
        if theirs in (1, -1):
            return self._g.multiply(stride, self._g.word(theirs, stride.width))
        if ours and theirs and not ours % theirs:
            return self._g.word(ours // theirs, stride.width)
        return self._g.word(1, stride.width) if stride is self._strides[other] else None

    def _in_proportion(self, location: Location, other: Location, value: Value) -> Iterator[Definition]:
        g, first = self._g, self._first[location]
        resizings: tuple[Callable[[Node, int], Node], ...] = (g.zext, g.sext)
        counters = sorted(self._counters(location), key=lambda each: each[0].width != value.bits.width)
        for (start, stride), resized in product(counters, resizings):
            if ratio := self._ratio(stride, other):
                moved = g.subtract(*(resized(each.bits, start.width) for each in (value, self._first[other])))
                bits = g.zext(g.add(start, g.multiply(ratio, moved)), first.bits.width)
                name = other, "in proportion", start.width, resized.__name__
                yield name, Value((bits,), self._a.either(first.poison, value.poison))

    def definitions(
        self, location: Location, real: Value, earlier: Words, thorough: bool
    ) -> Iterator[Definition]:
        """From other words: a copy, a counter that moves in proportion, or a word at a fixed distance."""
        g, gaps = self._g, {other: self._gaps(location, other) for other in earlier}
        start = g.narrow(self._first[location].bits)
        alike = {
            each for each in earlier if each in self._first and g.narrow(self._first[each].bits) is start
        }
        for other in sorted(earlier, key=lambda each: each not in alike):
            if not any(gaps[other]):
                yield from self._copies(location, real, other, earlier[other])
        for other, value in earlier.items() if thorough or self._ranges or location.side.is_target else ():
            if other in self._strides:
                yield from self._in_proportion(location, other, value)
        for other, value in earlier.items() if location.side.is_machine else ():
            half = len(gaps[other]) // 2
            if other in self._first and value.bits.width == 64 and gaps[other][:half] == gaps[other][half:]:
                distance = g.subtract(self._first[location].bits, self._first[other].bits)
                yield (other, "at a distance"), Value((g.add(value.bits, distance),), value.poison)

    def _traced(
        self, side: Side, value: graph.Value, words: Words, used: list[Location], depth: int = _DEEPEST
    ) -> Node | None:
        """What it would be, if it were computed from these words. Those that it needs are added to `used`."""
        value = self._holders.get(side.original(value), side.original(value))
        if value.type.is_vector:
            return None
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

    def _races(self, words: Words, counters: Sequence[Location]) -> Iterator[tuple[Hashable, Truth, Truth]]:
        """A counter with a shorter stride has come less far, which bounds it by the other."""
        a, g, gone = self._a, self._g, {}
        for each in (each for each in counters if not each.side.is_target):
            if stride := _constant(self._strides[each]):
                ends = (words[each].bits, self._first[each].bits)[:: 1 if stride > 0 else -1]
                gone[each] = abs(stride), g.subtract(*ends)
        for (x, (slow, near)), (y, (fast, far)) in permutations(gone.items(), 2):
            if slow < fast and near.width == far.width:
                poison = a.either(words[x].poison, words[y].poison)
                yield (x, y), a.either(poison, g.negate(g.below(far, near))), a.truth(True)

    def _in_range(self, location: Location, value: Value) -> tuple[Truth, Truth]:
        """That it is a whole number of strides into its range, and that it is just within it."""
        a, g, width, (low, high) = self._a, self._g, value.bits.width, self._ranges[location]
        stride = _constant(self._strides[location]) if location in self._strides else None
        place = g.add(value.bits, -low)
        inside = g.negate(g.below(g.word(high - low, width), place))
        aligned = g.is_zero(g.divide(Kind.UREM, place, g.word(abs(stride or 1), width), width))
        return a.either(value.poison, g.both(inside, aligned)), a.either(value.poison, inside)

    def facts(
        self, words: Words, moving: Collection[Any], thorough: bool
    ) -> Iterator[tuple[Hashable, Truth, Truth]]:
        """Bounds on the counters among `moving`. Each has a weaker form, which spares the first round."""
        a, g, first = self._a, self._g, self._first
        for each in (each for each in words if each in moving and isinstance(each.holder, Object)):
            yield (each, "only grows"), g.negate(g.below(words[each].bits, first[each].bits)), a.truth(True)
        for each in (each for each in self._ranges if each in moving):
            yield (each, "in range"), *self._in_range(each, words[each])
        if not thorough:
            return
        counters = [each for each in self._strides if each in moving]
        for each in counters:
            (bits,), poison, *_ = words[each]
            stride = _constant(self._strides[each]) or 1
            distance = g.subtract(*(bits, first[each].bits)[:: 1 if stride > 0 else -1])
            aligned = g.is_zero(g.bitwise(Kind.AND, distance, g.word((stride & -stride) - 1, bits.width)))
            truths = [aligned, *self._orders(bits, first[each].bits)]
            if abs(stride).bit_count() > 1:
                truths.append(
                    g.is_zero(g.divide(Kind.UREM, distance, g.word(abs(stride), bits.width), bits.width))
                )
            for index, truth in enumerate(truths):
                yield (each, index), a.either(poison, truth), a.truth(True)
        yield from self._races(words, counters)
        stepped_back = {
            each: Value((g.subtract(words[each].bits, self._strides[each]),)) for each in counters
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
