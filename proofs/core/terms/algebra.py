"""The algebra of terms, in which the IR's meanings and the x86 model both run.

An exact is lazy. It knows an interval that holds its value, and can give its low bits at any width. The low
bits of a sum or product need only those of the operands, so `wrap(times(x, y))` is one plain
multiplication. Only a comparison, a division or a right shift needs a whole value, and takes it at the
narrowest width that holds the interval.

A real is a word whose NaNs all count as one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import FALSE, TRUE, Entry, Kind, Node, Truth, known, signed, terms_of
from assay.proofs.core.terms.ranges import (
    count_range,
    holding,
    product_range,
    quotient_range,
    remainder_range,
)
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Algebra, Rounding, value_range


class Exact:
    """An integer in `low..high`. `bits` gives it modulo 2**width."""

    __slots__ = ("_made", "_make", "high", "low")

    def __init__(self, low: int, high: int, make: Callable[[int], Node]) -> None:
        self.low, self.high = low, high
        self._make = make
        self._made: dict[int, Node] = {}

    def bits(self, width: int) -> Node:
        if width not in self._made:
            self._made[width] = self._make(width)
        return self._made[width]


class Case(NamedTuple):
    """One branch of a case split: the values of some variables, and of some shifts' counts.

    Shifts are numbered in the order that they are asked for.
    """

    variables: tuple[tuple[str, int], ...] = ()
    counts: tuple[tuple[int, int], ...] = ()


class Terms(Algebra[Any]):
    """It serves one claim in one case, and collects the unknowns that the claim is about.

    `poll` is called often, and may raise to stop the work.
    """

    def __init__(self, poll: Callable[[], None] = lambda: None, case: Case | None = None) -> None:
        self.poll = poll
        self.graph = Graph(poll)
        self._fixed_variables, self._fixed_counts = map(dict[Any, int], case or Case())
        self._known_counts: dict[tuple[Node, bool], int] = {}  # by the term, and whether it is signed
        self._shifts = self._havocs = 0
        self.variables: dict[str, Node] = {}
        self.lookups: list[Entry] = []  # of tables that are inputs
        self.notes: list[Entry] = []  # of tables that only report
        self.choices: list[str] = []  # the variables that are open choices
        self.assumptions: list[Truth] = []  # what singles out this case
        self.count_errors: list[Truth] = []  # when a count leaves its range, and nothing can be concluded
        self.open_counts: list[tuple[int, int]] = []  # each shift that a split could fix, and its `most`

    # Unknowns.

    def variable(self, name: str, width: int) -> Node:
        """The word of this name."""
        if name not in self.variables:
            fixed = self._fixed_variables.get(name)
            self.variables[name] = self.graph.input(name, width) if fixed is None else self.word(fixed, width)
        return self.variables[name]

    def lookup(self, table: str, keys: Sequence[Node], width: int) -> Node:
        """An input that is a function of some 64-bit words, as initial memory is of an address."""
        word = self.graph.input(table, width, keys)
        self.lookups.append(Entry(table, tuple(keys), word, width))
        return word

    def note(self, table: str, keys: Sequence[Node], word: Node) -> None:
        """Have a model report the value of a word."""
        self.notes.append(Entry(table, tuple(keys), word, word.width))

    def any_word(self, width: int) -> Node:
        self.choices.append(f"choice!{len(self.choices)}")
        return self.variable(self.choices[-1], width)

    def havoc(self, width: int) -> Node:
        """A new word that nothing constrains. Unlike an open choice, a claim must hold for all its values."""
        self._havocs += 1
        return self.graph.input(f"havoc!{self._havocs}", width)

    @property
    def reported(self) -> list[Entry]:
        """All that a model gives values to."""
        variables = (Entry(name, (), word, word.width) for name, word in self.variables.items())
        return [*variables, *self.lookups, *self.notes]

    # Memory.

    def split(self, address: Node) -> tuple[int, Node, int]:
        """A 64-bit word as a base plus a constant: the base's identity, the base, and the constant."""
        constant, _ = terms_of(address)
        base = self.graph.add(address, -constant) if constant else address
        return base.id, base, constant

    def byte(self, word: Node, index: int) -> Node:
        """Counting from the least significant."""
        return self.graph.extract(word, 8 * index, 8)

    def joined(self, bytes: Sequence[Node]) -> Node:
        return self.graph.concat(bytes)

    # Words.

    def word(self, bits: int, width: int) -> Node:
        return self.graph.word(bits, width)

    def same(self, x: Node, y: Node) -> Truth:
        return self.graph.equal(x, y)

    def bit_and(self, x: Node, y: Node, width: int) -> Node:
        return self.graph.bitwise(Kind.AND, x, y)

    def bit_or(self, x: Node, y: Node, width: int) -> Node:
        return self.graph.bitwise(Kind.OR, x, y)

    def bit_xor(self, x: Node, y: Node, width: int) -> Node:
        return self.graph.bitwise(Kind.XOR, x, y)

    def leading_zeros(self, x: Node, width: int) -> Node:
        return self.graph.count(Kind.CLZ, x)

    def trailing_zeros(self, x: Node, width: int) -> Node:
        return self.graph.count(Kind.CTZ, x)

    def count_ones(self, x: Node, width: int) -> Node:
        return self.graph.count(Kind.POPCNT, x)

    # Between words and exacts.

    def unsigned(self, x: Node, width: int) -> Exact:
        if (bits := known(x)) is not None:
            return self.number(bits)
        return Exact(0, (1 << self.graph.narrow(x).width) - 1, lambda to: self.graph.zext(x, to))

    def signed(self, x: Node, width: int) -> Exact:
        if (bits := known(x)) is not None:
            return self.number(signed(bits, width))
        if self.graph.narrow(x).width < width:
            return self.unsigned(x, width)
        return Exact(*value_range(self.graph.narrow_signed(x).width, True), lambda to: self.graph.sext(x, to))

    def wrap(self, x: Exact, width: int) -> Node:
        return self.graph.word(x.low, width) if x.low == x.high else x.bits(width)

    def _whole(self, x: Exact) -> Node:
        """Wide enough to be read as signed."""
        width, is_signed = holding(x)
        return self.graph.zext(self.wrap(x, width), width + (not is_signed))

    # Exacts.

    def number(self, value: int) -> Exact:
        return Exact(value, value, lambda width: self.graph.word(value, width))

    def plus(self, x: Exact, y: Exact) -> Exact:
        return Exact(
            x.low + y.low, x.high + y.high, lambda to: self.graph.add(self.wrap(x, to), self.wrap(y, to))
        )

    def minus(self, x: Exact, y: Exact) -> Exact:
        return Exact(
            x.low - y.high, x.high - y.low, lambda to: self.graph.subtract(self.wrap(x, to), self.wrap(y, to))
        )

    def times(self, x: Exact, y: Exact) -> Exact:
        return Exact(*product_range(x, y), lambda to: self.graph.multiply(self.wrap(x, to), self.wrap(y, to)))

    def _divided(self, kind: Kind, x: Exact, y: Exact, span: tuple[int, int]) -> Exact:
        left, right = self._whole(x), self._whole(y)
        if x.low == x.high and y.low == y.high:
            return self.signed(self.graph.divide(kind, left, right, left.width + 1), left.width + 1)
        return Exact(*span, lambda to: self.graph.divide(kind, left, right, to))

    def quotient(self, x: Exact, y: Exact) -> Exact:
        return self._divided(Kind.SDIV, x, y, quotient_range(x, y))

    def remainder(self, x: Exact, y: Exact) -> Exact:
        return self._divided(Kind.SREM, x, y, remainder_range(x, y))

    def shift_count(self, count: Exact, most: int) -> tuple[Node, int, int]:
        """As a word, with its least and greatest value. It is a constant if this case fixes it."""
        place, self._shifts = self._shifts, self._shifts + 1
        outside = self.either(self.less(count, self.number(0)), self.less(self.number(most), count))
        if outside is not FALSE:
            self.count_errors.append(outside)
        width, is_signed = holding(count)
        key = self.wrap(count, width), is_signed
        if place in self._fixed_counts:
            value = self._known_counts[key] = self._fixed_counts[place]
            self.assumptions.append(self.either(outside, self.equal(count, self.number(value))))
        if key in self._known_counts:
            count = self.number(self._known_counts[key])
        elif count.low < count.high:
            self.open_counts.append((place, most))
        least, most = count_range(count, most)
        return self.wrap(count, max(most.bit_length(), 1)), least, most

    def shift_up(self, x: Exact, count: Exact, most: int) -> Exact:
        places, least, most = self.shift_count(count, most)
        low, high = min(x.low << least, x.low << most), max(x.high << least, x.high << most)
        return Exact(low, high, lambda to: self.graph.shift(Kind.SHL, self.wrap(x, to), places))

    def shift_down(self, x: Exact, count: Exact, most: int) -> Exact:
        places, least, most = self.shift_count(count, most)
        low, high = min(x.low >> least, x.low >> most), max(x.high >> least, x.high >> most)
        return Exact(
            low, high, lambda to: self.graph.sext(self.graph.shift(Kind.ASHR, self._whole(x), places), to)
        )

    def equal(self, x: Exact, y: Exact) -> Truth:
        if x.high < y.low or y.high < x.low:
            return FALSE
        width, _ = holding(x, y)
        return self.graph.equal(self.wrap(x, width), self.wrap(y, width))

    def less(self, x: Exact, y: Exact) -> Truth:
        if x.high < y.low or x.low >= y.high:
            return self.truth(x.high < y.low)
        width, is_signed = holding(x, y)
        return (self.graph.less if is_signed else self.graph.below)(self.wrap(x, width), self.wrap(y, width))

    # Truths.

    def truth(self, value: bool) -> Truth:
        return TRUE if value else FALSE

    def both(self, p: Truth, q: Truth) -> Truth:
        return self.graph.both(p, q)

    def either(self, p: Truth, q: Truth) -> Truth:
        return self.graph.either(p, q)

    def negate(self, p: Truth) -> Truth:
        return self.graph.negate(p)

    def all_of(self, truths: Iterable[Truth]) -> Truth:
        return reduce(self.both, truths, TRUE)

    def any_of(self, truths: Iterable[Truth]) -> Truth:
        return reduce(self.either, truths, FALSE)

    def unless(self, p: Truth, q: Truth) -> Truth:
        """p and not q."""
        return FALSE if p is FALSE or p is q else self.both(p, self.negate(q))

    def implies(self, p: Truth, q: Truth) -> Truth:
        return self.either(self.negate(p), q)

    def just_one(self, p: Truth, q: Truth) -> Truth:
        return self.either(self.unless(p, q), self.unless(q, p))

    def choose(self, p: Truth, x: Any, y: Any) -> Any:
        return self.graph.choose(p, x, y)

    # Reals.

    def decode(self, x: Node, width: int) -> Node:
        return x

    def encode(self, x: Node, width: int) -> Node:
        x = x if x.width == width else self.graph.real(Kind.REFORMAT, width, x)
        return x if self.is_nan(x) is FALSE else self.graph.choose_nan(x, self.any_word(width))

    def real(self, value: float, width: int) -> Node:
        return self.graph.word(ieee.encode(value, width), width)

    def real_plus(self, x: Node, y: Node) -> Any:
        return self.graph.real(Kind.FADD, x.width, x, y)

    def real_minus(self, x: Node, y: Node) -> Any:
        return self.graph.real(Kind.FSUB, x.width, x, y)

    def real_times(self, x: Node, y: Node) -> Any:
        return self.graph.real(Kind.FMUL, x.width, x, y)

    def real_over(self, x: Node, y: Node) -> Any:
        return self.graph.real(Kind.FDIV, x.width, x, y)

    def real_root(self, x: Node) -> Any:
        return self.graph.real(Kind.FSQRT, x.width, x)

    def real_round(self, x: Node, rounding: Rounding) -> Any:
        return self.graph.real(Kind.ROUND, x.width, x, data=rounding)

    def real_less(self, x: Node, y: Node) -> Truth:
        return self.graph.real(Kind.FLESS, 0, x, y)

    def real_equal(self, x: Node, y: Node) -> Truth:
        return self.graph.real(Kind.FEQUAL, 0, x, y)

    def is_nan(self, x: Node) -> Truth:
        return self.graph.real(Kind.IS_NAN, 0, x)

    def nearest_float(self, x: Exact, width: int) -> Node:
        return self.graph.to_float(self._whole(x), width)

    def real_to_word(self, x: Node, width: int, signed: bool) -> Node:
        kind = Kind.TO_SIGNED if signed or width < 64 else Kind.TO_UNSIGNED
        return self.graph.extract(self.graph.real(kind, 64, x), 0, width)
