"""Terms as integers, which suit addresses, products and quotients.

An operation on floats is an uninterpreted function, so a model may not be a real counterexample.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import reduce
from typing import Any

from assay.proofs.core.encoding.expressions import Encoding, Theory, conjunction, negation
from assay.proofs.core.encoding.integer_arithmetic import Exact, IntegerArithmetic, Word
from assay.proofs.core.terms.node import DIVISIONS, SHIFTS, Entry, Kind, Node, known, signed

_READS_SIGNED = (Kind.SDIV, Kind.SREM, Kind.SEXT, Kind.ASHR, Kind.LESS)
_EITHER_READING = (Kind.SUM, Kind.PRODUCT, Kind.EXTRACT)  # the result's bits are the same
_WIDEST_COUNT = 7  # bits


class NoEncoding(Exception):
    """The integers have no way to say that."""


class Integers(Encoding):
    """`poll` is called for each term, and may raise to stop the work."""

    def __init__(
        self, signed: bool = False, free: Container[Node] = (), poll: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(free)
        self.arithmetic = IntegerArithmetic(self.facts, signed)
        self._poll = poll

    @property
    def theory(self) -> Theory:
        return Theory.INTEGERS

    def _input(self, name: str, keys: Sequence[Word], width: int) -> Word:
        word = self.arithmetic.entry(name, keys, width) if keys else self.arithmetic.variable(name, width)
        self.reported.append(Entry(name, tuple(key.value.term for key in keys), word.value.term, width))
        return word

    def _word_or_truth(self, word: Word, node: Node) -> Any:
        return word if node.width else self.arithmetic.same(word, self.arithmetic.word(1, 1), 1)

    def _cut_point(self, node: Node) -> Any:
        a, word = self.arithmetic, self._input(f"term!{node.id}", (), node.width or 1)
        if node.most < (1 << node.width) - 1:
            self.facts.append(a.less(a.unsigned(word, node.width), a.number(node.most + 1)))
        return self._word_or_truth(word, node)

    def _operation(self, node: Node, args: Sequence[Any]) -> Any:
        self._poll()
        a, kind, width = self.arithmetic, node.kind, node.width
        match kind:
            case Kind.CONSTANT:
                return a.word(node.data, width)
            case Kind.VARIABLE | Kind.ENTRY:
                return self._input(node.data, args, width)
            case Kind.BOTH:
                return conjunction(args)
            case Kind.NOT:
                return negation(*args)
            case Kind.CHOOSE:
                return a.choose(*args)
            case Kind.EQUAL:
                return a.same(args[0], args[1], node.args[0].width)
            case Kind.AND | Kind.OR | Kind.XOR:
                return {Kind.AND: a.bit_and, Kind.OR: a.bit_or, Kind.XOR: a.bit_xor}[kind](
                    args[0], args[1], width
                )
            case Kind.CLZ | Kind.CTZ | Kind.POPCNT:
                counts = {Kind.CLZ: a.leading_zeros, Kind.CTZ: a.trailing_zeros, Kind.POPCNT: a.count_ones}
                return counts[kind](args[0], width)
        is_signed = kind in _READS_SIGNED or (kind in _EITHER_READING and self._looks_signed(node))
        read = a.signed if is_signed else a.unsigned
        xs = [read(word, each.width) for word, each in zip(args, node.args, strict=True)]
        if kind is Kind.BELOW or kind is Kind.LESS:
            return a.less(*xs)
        if kind in SHIFTS:
            xs[1] = a.unsigned(args[1], node.args[1].width)
        if (exact := self._arithmetic(node, xs)) is not None:
            return a.wrap(exact, width)
        if any(each.width > 64 for each in node.args):
            raise NoEncoding(f"the integers have no {kind} of so many bits")
        name = f"{kind}!{node.data}!{width}!{'!'.join(str(each.width) for each in node.args)}"
        return self._word_or_truth(a.entry(name, [a.wrap(x, 64) for x in xs], width or 1), node)

    def _looks_signed(self, node: Node) -> bool:
        """Whether its operands need no reduction when they are read so."""
        words = [(self.encoded[each].value, 1 << each.width - 1) for each in node.args if known(each) is None]
        return any(x.low < 0 for x, _ in words) and all(-half <= x.low and x.high < half for x, half in words)

    def _arithmetic(self, node: Node, xs: Sequence[Exact]) -> Exact | None:
        """An integer that is congruent to it, unless it is uninterpreted."""
        a, kind, width = self.arithmetic, node.kind, node.width
        match kind:
            case Kind.SUM:
                constant, coefficients = node.data
                times = (
                    a.times(x, a.number(signed(k, width))) for x, k in zip(xs, coefficients, strict=True)
                )
                return reduce(a.plus, times, a.number(signed(constant, width)))
            case Kind.CONCAT:
                exact = xs[-1]
                for x, each in zip(xs[-2::-1], node.args[-2::-1], strict=True):
                    exact = a.plus(a.times(exact, a.number(1 << each.width)), x) if exact.high else x
                return exact
            case Kind.SEXT:
                return xs[0]
            case Kind.EXTRACT:
                return a.shift_down(xs[0], a.number(node.data))
            case Kind.PRODUCT:
                return a.times(*xs)
            case _ if kind in DIVISIONS:
                return (a.quotient if kind in (Kind.UDIV, Kind.SDIV) else a.remainder)(*xs)
            case _ if kind in SHIFTS and node.args[1].width <= _WIDEST_COUNT:
                return (a.shift_up if kind is Kind.SHL else a.shift_down)(*xs)
        return None
