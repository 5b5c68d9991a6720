"""Terms as integers, with only what addresses need: sums, orders and equality.

Any other operation is an unknown function. That only adds models, so "no model" is a proof. Code that
follows pointers mostly needs no more, and z3 then answers ten to fifty times sooner than for bit-vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import z3

from assay.proofs.core.encoding.expressions import (
    Encoding,
    Expr,
    Theory,
    conjunction,
    if_else,
    negation,
    symbol,
)
from assay.proofs.core.terms.node import Kind, Node, known, signed

_ALIGNMENT_BITS = 6
_MOST_WRAPS = 3


class _Range(NamedTuple):
    term: Expr
    low: int
    high: int


@cache
def _number(value: int) -> Expr:
    return z3.IntVal(value)


@cache
def _function(name: str, arity: int) -> Any:
    return z3.Function(symbol(f"{name}!{arity}"), *[z3.IntSort()] * (arity + 1))


def _compared(make: Callable[..., Any], x: Expr, y: Expr) -> Expr:
    return z3.BoolRef(make(x.ctx_ref(), x.ast, y.ast))


def _linear(constant: int, parts: Sequence[tuple[int, Expr]]) -> Expr:
    terms = [x if times == 1 else _number(times) * x for times, x in parts] + [_number(constant)] * bool(
        constant or not parts
    )
    return (
        terms[0]
        if len(terms) == 1
        else z3.ArithRef(
            z3.Z3_mk_add(terms[0].ctx_ref(), len(terms), (z3.Ast * len(terms))(*(x.ast for x in terms)))
        )
    )


class LinearTerms(Encoding):
    """A word is its unsigned value. With `cuts_words`, taking a part of one is exact too."""

    def __init__(self, cuts_words: bool) -> None:
        super().__init__(())
        self._cuts_words = cuts_words
        self._small: dict[Node, _Range] = {}  # a signed value that needs no reduction

    @property
    def theory(self) -> Theory:
        return Theory.INTEGERS

    def _cut_point(self, node: Node) -> Any:
        raise AssertionError("it has none")

    def _unknown(self, name: str, args: Sequence[Expr], most: int) -> Expr:
        function = _function(name, len(args))
        asts = (z3.Ast * len(args))(*(each.ast for each in args))
        word = z3.ArithRef(z3.Z3_mk_app(function.ctx_ref(), function.ast, len(args), asts))
        self.facts += [_compared(z3.Z3_mk_le, _number(0), word), _compared(z3.Z3_mk_le, word, _number(most))]
        return word

    def _signed(self, node: Node) -> _Range:
        half, word = 1 << node.width - 1, self.encoded[node]
        if node.most < half:
            return _Range(word, known(node) or 0, node.most)
        if node not in self._small:
            self._small[node] = _Range(
                if_else(word < _number(half), word, word - _number(2 * half)), -half, half - 1
            )
        return self._small[node]

    def _wrapped(self, node: Node, value: _Range) -> Expr:
        size, (term, low, high) = 1 << node.width, value
        if -size <= 2 * low and 2 * high < size:
            self._small[node] = value
        if high // size - low // size > _MOST_WRAPS:
            return term % _number(size)
        word = _linear(-(low // size) * size, [(1, term)])
        for wraps in range(low // size + 1, high // size + 1):
            word = if_else(
                _compared(z3.Z3_mk_lt, term, _number(wraps * size)), word, _linear(-wraps * size, [(1, term)])
            )
        return word

    def _sum(self, node: Node) -> _Range:
        constant = low = high = signed(node.data[0], node.width)
        parts = []
        for each, coefficient in zip(node.args, node.data[1], strict=True):
            times, value = signed(coefficient, node.width), _Range(self.encoded[each], 0, each.most)
            if each.kind is Kind.SEXT:
                value = self._signed(each)
            low, high = (
                low + min(times * value.low, times * value.high),
                high + max(times * value.low, times * value.high),
            )
            parts.append((times, value.term))
        return _Range(_linear(constant, parts), low, high)

    def _part(self, node: Node, word: Expr) -> Expr | None:
        whole, low, end = node.args[0], node.data, node.data + node.width
        if end == whole.width and node.width == 1:
            return if_else(word < _number(1 << low), _number(0), _number(1))
        if self._cuts_words:
            return (word / _number(1 << low) if low else word) % _number(1 << node.width)
        if end <= _ALIGNMENT_BITS:
            return _linear(
                0, [(1 << at - low, self._unknown(f"bit!{at}", [word], 1)) for at in range(low, end)]
            )
        return None

    def _operation(self, node: Node, args: Sequence[Any]) -> Any:
        match node.kind:
            case Kind.CONSTANT:
                return _number(node.data)
            case Kind.BOTH:
                return conjunction(args)
            case Kind.NOT:
                return negation(*args)
            case Kind.CHOOSE:
                return if_else(*args)
            case Kind.EQUAL | Kind.BELOW:
                return _compared(z3.Z3_mk_eq if node.kind is Kind.EQUAL else z3.Z3_mk_lt, *args)
            case Kind.LESS:
                return _compared(z3.Z3_mk_lt, *(self._signed(each).term for each in node.args))
            case Kind.SEXT:
                return self._wrapped(node, self._signed(node.args[0]))
            case Kind.SUM:
                return self._wrapped(node, self._sum(node))
            case Kind.CONCAT:
                places = (sum(each.width for each in node.args[:at]) for at in range(len(args)))
                return _linear(
                    0,
                    [(1 << at, x) for at, x, each in zip(places, args, node.args, strict=True) if each.most],
                )
            case Kind.EXTRACT if (part := self._part(node, args[0])) is not None:
                return part
        name = f"{node.kind}!{node.data}!{node.width}!{[each.width for each in node.args]}"
        word = self._unknown(name, args, node.most if node.width else 1)
        if node.kind is Kind.EXTRACT and not node.data:
            self.facts.append(z3.Or(word == args[0], args[0] >= _number(1 << node.width)))
        elif node.kind in (Kind.AND, Kind.OR, Kind.XOR, Kind.PRODUCT):
            self.facts.append(word == self._unknown(name, args[::-1], node.most))
        return word if node.width else word == _number(1)
