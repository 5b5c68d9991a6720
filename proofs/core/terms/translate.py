"""Terms as the portfolio's algebras state them: as bit-vectors, or as integers.

A costly operation can be *abstract*: an unknown function with a few true facts. That only adds
models, so "no model" is still a proof.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import cache, reduce
from typing import Any

import z3

from assay.proofs.core.algebra.bitvectors import BitVectors, literal, resized
from assay.proofs.core.algebra.integers import Integers
from assay.proofs.core.algebra.symbolic import Expr, OutOfReach, if_else
from assay.proofs.core.terms.floats import float_facts, float_term
from assay.proofs.core.terms.node import DIVISIONS, Kind, Node, cone, known, signed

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
_DIVIDER = 65  # bits, which hold any word of either sign
_WORDS = {
    Kind.AND: z3.Z3_mk_bvand,
    Kind.OR: z3.Z3_mk_bvor,
    Kind.XOR: z3.Z3_mk_bvxor,
    Kind.PRODUCT: z3.Z3_mk_bvmul,
}
_SHIFTS = {Kind.SHL: z3.Z3_mk_bvshl, Kind.LSHR: z3.Z3_mk_bvlshr, Kind.ASHR: z3.Z3_mk_bvashr}
_TRUTHS = {Kind.EQUAL: z3.Z3_mk_eq, Kind.BELOW: z3.Z3_mk_bvult, Kind.LESS: z3.Z3_mk_bvslt}
_COUNTS = {Kind.CLZ: "leading_zeros", Kind.CTZ: "trailing_zeros", Kind.POPCNT: "count_ones"}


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
def _function(name: str, widths: tuple[int, ...]) -> Any:
    return z3.Function(f"{name}!{'!'.join(map(str, widths))}", *map(z3.BitVecSort, widths))


def _unknown(name: str, width: int, *operands: Expr) -> Expr:
    return _function(name, (*(each.size() for each in operands), width))(*operands)


def _size(x: Expr) -> Expr:
    return if_else(x < 0, -x, x)


class AsBits:
    """Each of `free` is a variable, of which only its bound is known."""

    def __init__(self, algebra: BitVectors, abstract: bool, free: Container[Node] = ()) -> None:
        self.algebra = algebra
        self._abstract = abstract
        self._free = free
        self.terms: dict[Node, Expr] = {}
        self.abstracted: dict[Node, None] = {}  # those that are still abstract

    def __call__(self, root: Any) -> Expr:
        if type(root) is not Node:
            return root
        terms = self.terms
        for node in cone((root,), _Either(terms, self._free)):
            if node not in terms:
                terms[node] = self._variable(node) if node in self._free else self._term(node)
        return terms[root]

    def make_exact(self, node: Node) -> None:
        """Make an abstract operation exact."""
        del self.abstracted[node]
        self.algebra.facts.append(
            self.terms[node] == self._exact(node, [self.terms[each] for each in node.args])
        )

    def _variable(self, node: Node) -> Expr:
        word = self.algebra.variable(f"term!{node.id}", node.width or 1)
        self._bound(node, word)
        return word if node.width else word == literal(1, 1)

    def _bound(self, node: Node, word: Expr) -> None:
        if node.most < (1 << node.width) - 1:
            self.algebra.facts.append(z3.ULE(word, literal(node.most, node.width)))

    def _term(self, node: Node) -> Expr:
        args = [self.terms[each] for each in node.args]
        self.algebra.has_circuits |= (costly := cost(node) > 0)
        if costly and self._abstract:
            self.abstracted[node] = None
        word = self._uninterpreted(node, args) if node in self.abstracted else self._exact(node, args)
        if node in self.abstracted or node.has_lemma:
            self._bound(node, word)
        return word

    def _uninterpreted(self, node: Node, args: Sequence[Expr]) -> Expr:
        kind, facts = node.kind, self.algebra.facts
        if kind is Kind.SUM:
            return self._sum(node, args, abstract=True)
        if kind in DIVISIONS:  # one function for every width and either sign
            width = max(_DIVIDER, node.args[0].width + 1, node.args[1].width + 1)
            is_signed, quotient = kind in (Kind.SDIV, Kind.SREM), kind in (Kind.UDIV, Kind.SDIV)
            x, y = (resized(each, each.size(), width, is_signed) for each in args)
            whole = _unknown("quotient" if quotient else "remainder", width, x, y)
            word = resized(whole, width, node.width)
            facts.append(whole == resized(word, node.width, width, is_signed))
            facts.append(z3.Implies(y == 1, whole == (x if quotient else 0)))
            if is_signed:
                facts.append(z3.Implies(y == -1, whole == (-x if quotient else 0)))
            else:
                facts.append(z3.And(z3.ULE(whole, x), z3.Or(quotient, y == 0, z3.ULT(whole, y))))
            return word
        if kind is Kind.FSUB:  # one function for sums and differences
            kind, args = Kind.FADD, [args[0], args[1] ^ literal(1 << node.width - 1, node.width)]
        word = _unknown(f"{kind}!{node.data}", node.width, *args)
        facts += float_facts(node, args, word)
        if kind in (Kind.PRODUCT, Kind.FADD, Kind.FMUL):
            facts.append(word == _unknown(f"{kind}!{node.data}", node.width, *args[::-1]))
        return word

    def _sum(self, node: Node, args: Sequence[Expr], abstract: bool = False) -> Expr:
        width, (constant, coefficients) = node.width, node.data
        total = literal(constant, width)
        for word, coefficient in zip(args, coefficients, strict=True):
            times = signed(coefficient, width)
            if _is_dense(coefficient, width):
                size = literal(abs(times), width)
                word = _unknown(f"times!{abs(times)}", width, word) if abstract else size * word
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
        if is_signed:
            word = if_else(z3.Xor(x < 0, y < 0) if quotient else x < 0, -word, word)
        return if_else(y == 0, literal(0, node.width), word)

    def _exact(self, node: Node, args: Sequence[Expr]) -> Expr:
        a, kind, width = self.algebra, node.kind, node.width
        if kind in _WORDS:
            return _two(_WORDS[kind], *args)
        if kind in _TRUTHS:
            return z3.BoolRef(_TRUTHS[kind](args[0].ctx_ref(), args[0].ast, args[1].ast))
        match kind:
            case Kind.CONSTANT:
                return literal(node.data, width)
            case Kind.BOTH:
                return a.both(*args)
            case Kind.NOT:
                return a.negate(*args)
            case Kind.CHOOSE:
                return if_else(*args)
            case Kind.VARIABLE:
                return a.variable(node.data, width)
            case Kind.ENTRY:
                return a.lookup(node.data, args, width)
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
            case _ if kind in _COUNTS:
                return getattr(a, _COUNTS[kind])(args[0], width)
            case _ if kind in DIVISIONS:
                return self._divided(node, *args)
        return float_term(a, node, args)


class _Either:
    def __init__(self, one: Container[Node], other: Container[Node]) -> None:
        self._one, self._other = one, other

    def __contains__(self, node: object) -> bool:
        return node in self._one or node in self._other


def as_integers(
    a: Integers, root: Any, free: Container[Node] = (), poll: Callable[[], None] = lambda: None
) -> Expr:
    """An operation on floats is an unknown function. May raise `OutOfReach`, as may `poll`."""
    terms: dict[Node, Any] = {}
    for node in cone((root,), free):
        poll()
        if node in free:
            word = a.variable(f"term!{node.id}", node.width or 1)
            if node.most < (1 << node.width) - 1:
                a.facts.append(a.less(a.unsigned(word, node.width), a.number(node.most + 1)))
            terms[node] = word if node.width else a.same(word, a.word(1, 1), 1)
        else:
            terms[node] = _integer(a, node, [terms[each] for each in node.args])
    return terms[root] if type(root) is Node else root


def _integer(a: Integers, node: Node, args: Sequence[Any]) -> Any:
    kind, width = node.kind, node.width
    match kind:
        case Kind.CONSTANT:
            return a.word(node.data, width)
        case Kind.VARIABLE:
            return a.variable(node.data, width)
        case Kind.ENTRY:
            return a.lookup(node.data, args, width)
        case Kind.BOTH:
            return a.both(*args)
        case Kind.NOT:
            return a.negate(*args)
        case Kind.CHOOSE:
            return a.choose(*args)
        case Kind.EQUAL:
            return a.same(args[0], args[1], node.args[0].width)
        case Kind.AND | Kind.OR | Kind.XOR:
            return getattr(a, f"bit_{kind}")(*args, width)
        case _ if kind in _COUNTS:
            return getattr(a, _COUNTS[kind])(args[0], width)
    read = a.signed if kind in (Kind.SDIV, Kind.SREM, Kind.SEXT, Kind.ASHR, Kind.LESS) else a.unsigned
    xs = [read(word, each.width) for word, each in zip(args, node.args, strict=True)]
    match kind:
        case Kind.BELOW | Kind.LESS:
            return a.less(*xs)
        case Kind.SUM:
            times = (
                a.times(x, a.number(signed(each, width))) for x, each in zip(xs, node.data[1], strict=True)
            )
            exact = reduce(a.plus, times, a.number(signed(node.data[0], width)))
        case Kind.CONCAT:
            exact = xs[-1]
            for x, each in zip(xs[-2::-1], node.args[-2::-1], strict=True):
                exact = a.plus(a.times(exact, a.number(1 << each.width)), x)
        case Kind.SEXT:
            exact = xs[0]
        case Kind.EXTRACT:
            exact = a.shift_down(xs[0], a.number(node.data), node.data)
        case Kind.PRODUCT:
            exact = a.times(*xs)
        case _ if kind in DIVISIONS:
            exact = (a.quotient if kind in (Kind.UDIV, Kind.SDIV) else a.remainder)(*xs)
        case _ if kind in _SHIFTS and node.args[1].width <= 6:
            count = a.unsigned(args[1], node.args[1].width)
            exact = (a.shift_up if kind is Kind.SHL else a.shift_down)(xs[0], count, 63)
        case _:
            if any(each.width > 64 for each in node.args):
                raise OutOfReach(f"the integer algebra has no {kind} of so many bits")
            name = f"{kind}!{node.data}!{width}!{'!'.join(str(each.width) for each in node.args)}"
            word = a.entry(name, [a.wrap(x, 64) for x in xs], width or 1)
            return word if width else a.same(word, a.word(1, 1), 1)
    return a.wrap(exact, width)
