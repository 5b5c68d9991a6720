"""Arithmetic on integers modulo 2**width, for claims about multiplication and division.

A word is any integer that is congruent to it, and is reduced only when something reads it as signed
or unsigned. So a chain of sums and products stays one polynomial, which z3 can expand, where
bit-vectors would give it circuits to compare.

It over-approximates: a bitwise operation on two unknown words is a function of which only a few
facts are known. "No model" is therefore a proof, but a model may not be a real counterexample.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import z3

from assay.proofs.core.encoding.expressions import Expr, if_else, symbol
from assay.proofs.core.terms.node import FALSE, TRUE
from assay.proofs.core.terms.ranges import product_range, quotient_range, remainder_range
from assay.spec.semantics.algebra import value_range


class Exact:
    """An integer in `low..high`. `simpler(width)` gives one that is congruent modulo 2**width."""

    __slots__ = ("_simpler", "_simplest", "high", "low", "term")

    def __init__(
        self, term: Expr, low: int, high: int, simpler: Callable[[int], Exact] | None = None
    ) -> None:
        self.term = _literal(low) if low == high else term
        self.low, self.high = low, high
        self._simpler = simpler
        self._simplest: dict[int, Exact] = {}

    def simpler(self, width: int) -> Exact:
        if self._simpler is None or self.low == self.high:
            return self
        if width not in self._simplest:
            self._simplest[width] = self._simpler(width)
        return self._simplest[width]


class Word(NamedTuple):
    """Two integers that are congruent to it: as it was computed, and with no inner reductions."""

    value: Exact
    residue: Exact


class Division(NamedTuple):
    dividend: Exact
    divisor: Exact
    quotient: Exact
    remainder: Exact


@cache
def _literal(value: int) -> Expr:
    return z3.IntVal(value)


def _unknown(name: str, *operands: Exact) -> Expr:
    return z3.Function(name, *[z3.IntSort()] * (len(operands) + 1))(*(each.term for each in operands))


def product(x: Expr, y: Expr, depth: int = 2) -> Expr:
    """Taken into the arms of a reduction, so that either reading of a word gives the same monomials."""
    for one, other in ((x, y), (y, x)):
        if depth and z3.is_app_of(one, z3.Z3_OP_ITE):
            condition, *arms = one.children()
            return if_else(condition, *(product(arm, other, depth - 1) for arm in arms))
    return x * y


class IntegerArithmetic:
    """Variables range over the signed or the unsigned integers: the reading that needs no reduction.

    What it knows of its unknowns goes into `facts`.
    """

    def __init__(self, facts: list[Expr], signed: bool) -> None:
        self.facts = facts
        self._signed = signed
        self.divisions: dict[tuple[int, int], Division] = {}  # those by an unknown divisor
        self.products: list[tuple[Exact, Exact]] = []  # those of two unknowns

    def _bounded(self, term: Expr, low: int, high: int) -> Exact:
        self.facts += [term >= _literal(low), term <= _literal(high)]
        return Exact(term, low, high)

    def variable(self, name: str, width: int) -> Word:
        return self.wrap(
            self._bounded(z3.Int(symbol(name)), *value_range(width, self._signed and width > 1)), width
        )

    def entry(self, table: str, keys: Sequence[Word], width: int) -> Word:
        term = _unknown(symbol(table), *(self.unsigned(key, 64) for key in keys))
        return self.wrap(self._bounded(term, 0, (1 << width) - 1), width)

    def same(self, x: Word, y: Word, width: int) -> Expr:
        """Two polynomials that expand alike need no reduction."""
        gap = z3.simplify(x.residue.term - y.residue.term, som=True)
        if z3.is_int_value(gap):
            return FALSE if gap.as_long() % (1 << width) else TRUE
        read = self.signed if self._signed else self.unsigned
        return self.equal(read(x, width), read(y, width))

    # Words.

    def word(self, bits: int, width: int) -> Word:
        return self.wrap(self.number(bits), width)

    def _masked(self, x: Word, mask: int, width: int) -> Exact:
        """Each run of ones keeps a remainder, less its low bits."""
        kept = self.number(0)
        for run in re.finditer("1+", f"{mask:b}"[::-1]):
            part = self.unsigned(x, run.end())
            if run.start():
                part = self.times(self._halved(part, run.start()), self.number(1 << run.start()))
            kept = self.plus(kept, part)
        return kept

    def _common_bits(self, x: Word, y: Word, width: int) -> Exact:
        left, right = self.unsigned(x, width), self.unsigned(y, width)
        if right.low == right.high:
            return self._masked(x, right.low, width)
        if left.low == left.high:
            return self._masked(y, left.low, width)
        common = self._bounded(_unknown(f"and!{width}", left, right), 0, min(left.high, right.high))
        p, q, both, half = left.term, right.term, common.term, 1 << (width - 1)
        self.facts += [
            both <= p,
            both <= q,
            p + q - both < 1 << width,
            (both >= half) == z3.And(p >= half, q >= half),
            both == _unknown(f"and!{width}", right, left),
        ]
        return common

    def bit_and(self, x: Word, y: Word, width: int) -> Word:
        return self.wrap(self._common_bits(x, y, width), width)

    def _sum_less_common(self, x: Word, y: Word, width: int, times: int) -> Word:
        total = self.plus(self.unsigned(x, width), self.unsigned(y, width))
        result = self.minus(total, self.times(self.number(times), self._common_bits(x, y, width)))
        return self.wrap(Exact(result.term, max(result.low, 0), min(result.high, (1 << width) - 1)), width)

    def bit_or(self, x: Word, y: Word, width: int) -> Word:
        return self._sum_less_common(x, y, width, 1)

    def bit_xor(self, x: Word, y: Word, width: int) -> Word:
        return self._sum_less_common(x, y, width, 2)

    def leading_zeros(self, x: Word, width: int) -> Word:
        value, count = self.unsigned(x, width), self.word(0, width)
        for length in reversed(range(width)):
            shorter = self.less(value, self.number(1 << length))
            count = self.choose(shorter, self.word(width - length, width), count)
        return count

    def _counted(self, name: str, count: Callable[[int], int], x: Word, width: int) -> Word:
        value = self.unsigned(x, width)
        if value.low == value.high:
            return self.word(count(value.low), width)
        result = self._bounded(_unknown(f"{name}!{width}", value), 0, width)
        self.facts.append((value.term == 0) == (result.term == count(0)))
        return self.wrap(result, width)

    def trailing_zeros(self, x: Word, width: int) -> Word:
        return self._counted("ctz", lambda bits: (bits & -bits).bit_length() - 1 if bits else width, x, width)

    def count_ones(self, x: Word, width: int) -> Word:
        return self._counted("popcnt", int.bit_count, x, width)

    # Between words and exacts.

    def _reduced(self, x: Word, width: int, least: int) -> Exact:
        """The integer that is congruent to the word, among the 2**width from `least` up."""

        def periods(exact: Exact) -> range:
            return range((exact.low - least) >> width, ((exact.high - least) >> width) + 1)

        exact = min(x.residue, x.value, key=lambda each: min(periods(each).stop - periods(each).start, 4))
        spanned, size = periods(exact), 1 << width

        def moved(period: int) -> Expr:
            return exact.term - _literal(period * size) if period else exact.term

        low, high = least, least + size - 1
        if spanned.stop - spanned.start > 3:
            term = (exact.term - least) % size + least if least else exact.term % size
        else:
            term = moved(spanned[-1])
            for period in spanned[-2::-1]:
                term = if_else(exact.term < _literal(least + (period + 1) * size), moved(period), term)
            if len(spanned) == 1:
                low, high = exact.low - spanned[0] * size, exact.high - spanned[0] * size
        return Exact(
            term, low, high, lambda to: x.residue.simpler(to) if to <= width else Exact(term, low, high)
        )

    def unsigned(self, x: Word, width: int) -> Exact:
        return self._reduced(x, width, 0)

    def signed(self, x: Word, width: int) -> Exact:
        return self._reduced(x, width, -(1 << (width - 1)))

    def wrap(self, x: Exact, width: int) -> Word:
        return Word(x, x.simpler(width))

    # Exacts.

    def number(self, value: int) -> Exact:
        return Exact(None, value, value)

    def _ring(self, operation: Callable[..., Any], x: Exact, y: Exact, span: Any) -> Exact:
        def simpler(width: int) -> Exact:
            left, right = (self._nearest_zero(each.simpler(width), width) for each in (x, y))
            return Exact(operation(left.term, right.term), *span(left, right))

        low, high = span(x, y)
        return Exact(operation(x.term, y.term), low, high, simpler)

    def _nearest_zero(self, x: Exact, width: int) -> Exact:
        """A constant in the same reading as the variables."""
        if x.low != x.high:
            return x
        least = value_range(width, self._signed)[0]
        return self.number((x.low - least) % (1 << width) + least)

    def plus(self, x: Exact, y: Exact) -> Exact:
        return self._ring(operator.add, x, y, lambda p, q: (p.low + q.low, p.high + q.high))

    def minus(self, x: Exact, y: Exact) -> Exact:
        return self._ring(operator.sub, x, y, lambda p, q: (p.low - q.high, p.high - q.low))

    def times(self, x: Exact, y: Exact) -> Exact:
        if x.low == x.high or y.low == y.high:
            return self._ring(operator.mul, x, y, product_range)
        self.products.append((x, y))
        return self._ring(product, x, y, product_range)

    def _divide(self, x: Exact, y: Exact) -> Division:
        if y.low == y.high:
            return self._divide_by_constant(x, y)
        key = x.term.get_id(), y.term.get_id()
        if key not in self.divisions:
            # Of its operands' values alone, so the ranges that two uses state for it cannot conflict.
            quotient = self._bounded(_unknown("quotient!", x, y), *quotient_range(x, y))
            remainder = self._bounded(_unknown("remainder!", x, y), *remainder_range(x, y))
            q, r = quotient.term, remainder.term
            size = y.term if y.low >= 0 else z3.If(y.term < 0, -y.term, y.term)
            small = z3.And(r >= 0, r < size, r <= x.term)
            if x.low < 0:
                small = z3.If(x.term >= 0, small, z3.And(r <= 0, -r < size, r >= x.term))
            self.facts.append(
                z3.If(y.term == 0, z3.And(q == 0, r == 0), z3.And(x.term == q * y.term + r, small))
            )
            self.divisions[key] = Division(x, y, quotient, remainder)
        return self.divisions[key]

    def _divide_by_constant(self, x: Exact, y: Exact) -> Division:
        size, sign = abs(y.low), 1 if y.low > 0 else -1
        if not size:
            return Division(x, y, y, y)
        term = x.term / size if x.low >= 0 else z3.If(x.term >= 0, x.term / size, -(-x.term / size))
        ends = sorted(sign * (end // size if end >= 0 else -(-end // size)) for end in (x.low, x.high))
        quotient = Exact(term if sign > 0 else -term, ends[0], ends[1])
        rest = self.minus(x, self.times(quotient, y))
        span = (rest.low, rest.high) if x.low == x.high else remainder_range(x, y)
        return Division(x, y, quotient, Exact(rest.term, *span))

    def quotient(self, x: Exact, y: Exact) -> Exact:
        return self._divide(x, y).quotient

    def remainder(self, x: Exact, y: Exact) -> Exact:
        return self._divide(x, y).remainder

    def _halved(self, x: Exact, times: int) -> Exact:
        return Exact(x.term / _literal(1 << times), x.low >> times, x.high >> times) if times else x

    def _by_count(self, count: Exact, shifted: Callable[[int], Exact]) -> Exact:
        result = shifted(count.high)
        for places in reversed(range(count.low, count.high)):
            result = self._pick(count.term == places, shifted(places), result)
        return result

    def shift_up(self, x: Exact, count: Exact) -> Exact:
        return self._by_count(count, lambda places: self.times(x, self.number(1 << places)))

    def shift_down(self, x: Exact, count: Exact) -> Exact:
        return self._by_count(count, lambda places: self._halved(x, places))

    def equal(self, x: Exact, y: Exact) -> Expr:
        if x.high < y.low or y.high < x.low:
            return FALSE
        return TRUE if x.term.eq(y.term) else x.term == y.term

    def less(self, x: Exact, y: Exact) -> Expr:
        if x.high < y.low or x.low >= y.high:
            return TRUE if x.high < y.low else FALSE
        return x.term < y.term

    def _pick(self, p: Expr, x: Exact, y: Exact) -> Exact:
        return Exact(if_else(p, x.term, y.term), min(x.low, y.low), max(x.high, y.high))

    def choose(self, p: Expr, x: Any, y: Any) -> Any:
        if p is TRUE or p is FALSE:
            return x if p is TRUE else y
        if isinstance(x, Word):
            return Word(self._pick(p, x.value, y.value), self._pick(p, x.residue, y.residue))
        return if_else(p, x, y)
