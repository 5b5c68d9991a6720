"""Terms as bit-vectors, which are exact: a model of a formula is a real set of inputs.

A costly operation can be *abstract*: an uninterpreted function with a few true facts. That only adds
models, so "no model" is still a proof.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Sequence
from functools import cache, reduce
from typing import Any

import z3

from assay.proofs.core.encoding.expressions import (
    Encoding,
    Expr,
    Theory,
    commutative,
    conjunction,
    if_else,
    literal,
    negation,
    resized,
    uninterpreted,
)
from assay.proofs.core.encoding.floats import NEEDS_FLOAT_THEORY, float_term, uninterpreted_float
from assay.proofs.core.terms.node import DIVISIONS, FLOAT_KINDS, Entry, Kind, Node, known, signed

_COSTS = {
    **dict.fromkeys(
        (Kind.ROUND, Kind.REFORMAT, Kind.TO_FLOAT, Kind.TO_SIGNED, Kind.TO_UNSIGNED, Kind.POPCNT), 1
    ),
    **dict.fromkeys((Kind.FADD, Kind.FSUB), 2),
    **dict.fromkeys((Kind.PRODUCT, Kind.UDIV, Kind.UREM, Kind.SDIV, Kind.SREM, Kind.FMUL), 3),
    **dict.fromkeys((Kind.FDIV, Kind.FSQRT), 4),
}
_SMALL = 10  # bits, up to which a multiplier is no burden
_FEW_ADDITIONS = 3
_DIVIDER = 64  # bits, which hold the magnitude of any word
_WORDS = {
    Kind.AND: z3.Z3_mk_bvand,
    Kind.OR: z3.Z3_mk_bvor,
    Kind.XOR: z3.Z3_mk_bvxor,
    Kind.PRODUCT: z3.Z3_mk_bvmul,
}
_SHIFTS = {Kind.SHL: z3.Z3_mk_bvshl, Kind.LSHR: z3.Z3_mk_bvlshr, Kind.ASHR: z3.Z3_mk_bvashr}
_TRUTHS = {Kind.EQUAL: z3.Z3_mk_eq, Kind.BELOW: z3.Z3_mk_bvult, Kind.LESS: z3.Z3_mk_bvslt}


@cache
def _digits(coefficient: int, width: int) -> tuple[tuple[int, int], ...]:
    """The fewest powers of two that add up to it, each as its sign and its place."""
    rest, found = signed(coefficient, width), []
    while rest:
        place = (rest & -rest).bit_length() - 1
        found.append((2 - (rest >> place) % 4, place))
        rest -= found[-1][0] << place
    return tuple(found)


def _is_dense(coefficient: int, width: int) -> bool:
    return width > _SMALL and len(_digits(coefficient, width)) > _FEW_ADDITIONS


def cost(node: Node) -> int:
    """0 for an operation that is never abstract."""
    if node.kind is Kind.SUM:
        return 2 * any(_is_dense(each, node.width) for each in node.data[1])
    if node.kind is Kind.PRODUCT or node.kind in DIVISIONS:
        x, y = node.args
        if max(x.width, y.width) <= _SMALL:
            return 1
        if (divisor := known(y)) is not None and node.kind in (Kind.SDIV, Kind.SREM):
            return 0 if abs(signed(divisor, y.width)).bit_count() < 2 else 3
    return _COSTS.get(node.kind, 0)


def _two(make: Callable[..., Any], x: Expr, y: Expr) -> Expr:
    return z3.BitVecRef(make(x.ctx_ref(), x.ast, y.ast))


@cache
def _count_of_bits(kind: Kind, width: int) -> Expr:
    """Over a bound variable, so that the long expression is built once."""
    x, narrow = z3.Var(0, z3.BitVecSort(width)), width.bit_length()
    bits = [z3.Extract(at, at, x) for at in range(width)]
    if kind is Kind.POPCNT:  # z3 sorts one flat sum, and then sees that moving bits about changes nothing
        return resized(reduce(operator.add, (resized(bit, 1, narrow) for bit in bits)), narrow, width)
    zeros = literal(width, width)
    for count, bit in reversed(list(enumerate(bits if kind is Kind.CTZ else bits[::-1]))):
        zeros = if_else(bit == literal(1, 1), literal(count, width), zeros)
    return zeros


def _size(x: Expr) -> Expr:
    return if_else(x < 0, -x, x)


def _with_sign(division: Node, size: Expr, x: Expr, y: Expr) -> Expr:
    """The result of a division, from that of the magnitudes."""
    if division.kind in (Kind.UDIV, Kind.UREM):
        return size
    return if_else(z3.Xor(x < 0, y < 0) if division.kind is Kind.SDIV else x < 0, -size, size)


class BitVectors(Encoding):
    """If it is `abstract`, so is every costly operation."""

    def __init__(self, abstract: bool = False, free: Container[Node] = ()) -> None:
        super().__init__(free)
        self._abstract = abstract
        self._has_floats = self._has_functions = False
        self.abstracted: dict[Node, None] = {}  # those that are still abstract

    @property
    def theory(self) -> Theory:
        return Theory.FLOATS if self._has_floats else Theory.TABLES if self._has_functions else Theory.BITS

    def make_exact(self, node: Node) -> None:
        del self.abstracted[node]
        self.facts.append(self.encoded[node] == self._exact(node, [self.encoded[each] for each in node.args]))

    def _input(self, name: str, keys: Sequence[Expr], width: int) -> Expr:
        self._has_functions |= bool(keys)
        word = uninterpreted(name, width, *keys)
        self.reported.append(Entry(name, tuple(keys), word, width))
        return word

    def _cut_point(self, node: Node) -> Expr:
        word = self._input(f"term!{node.id}", (), node.width or 1)
        self._bound(node, word)
        return word if node.width else word == literal(1, 1)

    def _bound(self, node: Node, word: Expr) -> None:
        if node.most < (1 << node.width) - 1:
            self.facts.append(z3.ULE(word, literal(node.most, node.width)))

    def _operation(self, node: Node, args: Sequence[Expr]) -> Expr:
        if self._abstract and cost(node):
            self.abstracted[node], self._has_functions = None, True
            word = self._uninterpreted(node, args)
            self.reported.append(Entry(f"value!{node.id}", (), word, node.width))
        else:
            word = self._exact(node, args)
        if node in self.abstracted or node.has_lemma:
            self._bound(node, word)
        return word

    def _uninterpreted(self, node: Node, args: Sequence[Expr]) -> Expr:
        if node.kind is Kind.SUM:
            return self._sum(node, args, abstract=True)
        if node.kind in DIVISIONS:
            return self._uninterpreted_division(node, args)
        if node.kind in FLOAT_KINDS:
            return uninterpreted_float(node, args, self.facts)
        if node.kind is Kind.PRODUCT:
            return commutative(node.kind, args, self.facts)
        return uninterpreted(node.kind, node.width, *args)

    def _uninterpreted_division(self, node: Node, args: Sequence[Expr]) -> Expr:
        """One function of the magnitudes serves every width and either sign."""
        is_signed, quotient = node.kind in (Kind.SDIV, Kind.SREM), node.kind in (Kind.UDIV, Kind.SDIV)
        width = max(_DIVIDER, *(each.size() for each in args))
        x, y = (resized(_size(each) if is_signed else each, each.size(), width) for each in args)
        size = uninterpreted("quotient" if quotient else "remainder", width, x, y)
        self.facts.append(z3.Implies(y == 1, size == (x if quotient else 0)))
        self.facts.append(z3.And(z3.ULE(size, x), z3.Or(quotient, y == 0, z3.ULT(size, y))))
        return _with_sign(node, resized(size, width, node.width), *args)

    def _sum(self, node: Node, args: Sequence[Expr], abstract: bool = False) -> Expr:
        width, (constant, coefficients) = node.width, node.data
        total = literal(constant, width)
        for word, coefficient in zip(args, coefficients, strict=True):
            times = signed(coefficient, width)
            if _is_dense(coefficient, width):
                size = literal(abs(times), width)
                word = uninterpreted(f"times!{abs(times)}", width, word) if abstract else size * word
            for sign, place in (
                ((times, 0),) if _is_dense(coefficient, width) else _digits(coefficient, width)
            ):
                shifted = _two(z3.Z3_mk_bvshl, word, literal(place, width)) if place else word
                total = _two(z3.Z3_mk_bvadd if sign > 0 else z3.Z3_mk_bvsub, total, shifted)
        return total

    def _divided(self, node: Node, x: Expr, y: Expr) -> Expr:
        is_signed, quotient = node.kind in (Kind.SDIV, Kind.SREM), node.kind in (Kind.UDIV, Kind.SDIV)
        width = max(x.size(), y.size())
        sizes = (resized(_size(each) if is_signed else each, each.size(), width) for each in (x, y))
        word = resized((z3.UDiv if quotient else z3.URem)(*sizes), width, node.width)
        return if_else(y == 0, literal(0, node.width), _with_sign(node, word, x, y))

    def _exact(self, node: Node, args: Sequence[Expr]) -> Expr:
        kind, width = node.kind, node.width
        if kind in _WORDS:
            return _two(_WORDS[kind], *args)
        if kind in _TRUTHS:
            return z3.BoolRef(_TRUTHS[kind](args[0].ctx_ref(), args[0].ast, args[1].ast))
        match kind:
            case Kind.CONSTANT:
                return literal(node.data, width)
            case Kind.BOTH:
                return conjunction(args)
            case Kind.NOT:
                return negation(*args)
            case Kind.CHOOSE:
                return if_else(*args)
            case Kind.VARIABLE | Kind.ENTRY:
                return self._input(node.data, args, width)
            case Kind.SUM:
                return self._sum(node, args)
            case Kind.EXTRACT:
                return z3.BitVecRef(
                    z3.Z3_mk_extract(args[0].ctx_ref(), node.data + width - 1, node.data, args[0].ast)
                )
            case Kind.CONCAT:
                return reduce(lambda low, high: _two(z3.Z3_mk_concat, high, low), args)
            case Kind.SEXT:
                return resized(args[0], node.args[0].width, width, True)
            case _ if kind in _SHIFTS:
                wide = max(width, node.args[1].width)
                x, count = (
                    resized(args[0], width, wide, kind is Kind.ASHR),
                    resized(args[1], node.args[1].width, wide),
                )
                return resized(_two(_SHIFTS[kind], x, count), wide, width)
            case Kind.CLZ | Kind.CTZ | Kind.POPCNT:
                return z3.substitute_vars(_count_of_bits(kind, width), args[0])
            case _ if kind in DIVISIONS:
                return self._divided(node, *args)
        self._has_floats |= kind in NEEDS_FLOAT_THEORY
        return float_term(node, args)
