"""The algebra of terms, in which the IR's meanings and the x86 model both run.

Exacts are those of the bit-vector algebra. A real is a word whose NaNs all count as one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from assay.proofs.core.algebra.bitvectors import Exact, holding
from assay.proofs.core.algebra.symbolic import (
    FALSE,
    Symbolic,
    count_range,
    product_range,
    quotient_range,
    remainder_range,
)
from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import Kind, Node, Truth, known, signed, terms_of
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Rounding, value_range


class Terms(Symbolic):
    def __init__(self, poll: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.graph = Graph(poll)
        self._havocs = 0

    def havoc(self, width: int) -> Node:
        """A new word that nothing constrains. Unlike an open choice, a claim must hold for all its values."""
        self._havocs += 1
        return self.graph.input(f"havoc!{self._havocs}", width)

    def _fresh(self, name: str, width: int) -> Node:
        return self.graph.input(name, width)

    def _identity(self, exact: Exact) -> Hashable:
        return id(exact)

    def term_of(self, word: Node) -> Node:
        return word

    def entry(self, table: str, keys: Sequence[Node], width: int) -> Node:
        return self.graph.input(table, width, keys)

    def same(self, x: Node, y: Node, width: int) -> Truth:
        return self.graph.equal(x, y)

    def split(self, address: Node) -> tuple[int, Node, int]:
        constant, _ = terms_of(address)
        base = self.graph.add(address, -constant) if constant else address
        return base.id, base, constant

    def byte(self, word: Node, width: int, index: int) -> Node:
        return self.graph.extract(word, 8 * index, 8)

    def joined(self, bytes: Sequence[Node]) -> Node:
        return self.graph.concat(bytes)

    # Words.

    def word(self, bits: int, width: int) -> Node:
        return self.graph.word(bits, width)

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
        node: Node = self.graph.word(x.low, width) if x.low == x.high else x.bits(width)
        return node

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

    def _places(self, count: Exact, most: int) -> Node:
        if not 0 <= count.low <= count.high <= most:
            raise ValueError("a shift's count must be masked")
        return self.wrap(count, holding(count)[0])

    def shift_up(self, x: Exact, count: Exact, most: int) -> Exact:
        places, (least, most) = self._places(count, most), count_range(count, most)
        low, high = min(x.low << least, x.low << most), max(x.high << least, x.high << most)
        return Exact(low, high, lambda to: self.graph.shift(Kind.SHL, self.wrap(x, to), places))

    def shift_down(self, x: Exact, count: Exact, most: int) -> Exact:
        places, (least, most) = self._places(count, most), count_range(count, most)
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

    def both(self, p: Truth, q: Truth) -> Truth:
        return self.graph.both(p, q)

    def either(self, p: Truth, q: Truth) -> Truth:
        return self.graph.either(p, q)

    def negate(self, p: Truth) -> Truth:
        return self.graph.negate(p)

    def opposite(self, p: Truth, q: Truth) -> bool:
        return self.graph.negate(p) is q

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
