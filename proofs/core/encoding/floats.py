"""The float kinds as bit-vectors. Tests and conversions to integers are plain logic, which is far
quicker than z3's floats; the rest go through those.
"""

from __future__ import annotations

from collections.abc import Sequence

import z3

from assay.proofs.core.encoding.expressions import Expr, commutative, if_else, literal, resized, uninterpreted
from assay.proofs.core.terms.node import Kind, Node
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Rounding

_SORTS = {32: z3.Float32(), 64: z3.Float64()}
_FRACTION = {32: 23, 64: 52}
_ARITHMETIC = {
    Kind.FADD: z3.fpAdd,
    Kind.FSUB: z3.fpSub,
    Kind.FMUL: z3.fpMul,
    Kind.FDIV: z3.fpDiv,
    Kind.FSQRT: z3.fpSqrt,
}
_ROUNDINGS = {
    Rounding.UP: z3.RTP(),
    Rounding.DOWN: z3.RTN(),
    Rounding.TOWARD_ZERO: z3.RTZ(),
    Rounding.NEAREST_EVEN: z3.RNE(),
}
NEEDS_FLOAT_THEORY = frozenset((*_ARITHMETIC, Kind.ROUND, Kind.REFORMAT, Kind.TO_FLOAT))


def _size(x: Expr) -> Expr:
    return z3.Extract(x.size() - 2, 0, x)


def _is_negative(x: Expr) -> Expr:
    return z3.Extract(x.size() - 1, x.size() - 1, x) == literal(1, 1)


def _is_nan(x: Expr) -> Expr:
    return z3.UGT(_size(x), literal(ieee.INFINITY[x.size()], x.size() - 1))


def _compared(x: Expr, y: Expr, less: bool) -> Expr:
    zeros = _size(x | y) == literal(0, x.size() - 1)
    if not less:
        return z3.And(z3.Not(_is_nan(x)), z3.Or(x == y, zeros))
    below = if_else(_is_negative(x), z3.UGT(x, y), z3.And(z3.Not(_is_negative(y)), z3.ULT(x, y)))
    return z3.And(z3.Not(z3.Or(_is_nan(x), _is_nan(y), zeros)), below)


def _whole(x: Expr, signed: bool) -> Expr:
    fraction = _FRACTION[x.size()]
    exponent, wide = z3.Extract(x.size() - 2, fraction, x), 64 + fraction
    bias = (1 << exponent.size() - 1) - 1
    significand = resized(z3.Concat(literal(1, 1), z3.Extract(fraction - 1, 0, x)), fraction + 1, wide)
    size = z3.Extract(wide - 1, fraction, significand << resized(z3.Extract(5, 0, exponent - bias), 6, wide))
    indefinite = literal(1 << 63, 64)
    value = if_else(_is_negative(x), -size if signed else indefinite, size)
    value = if_else(z3.ULT(exponent, bias + 64 - signed), value, indefinite)
    return if_else(z3.ULT(exponent, bias), literal(0, 64), value)


def uninterpreted_float(node: Node, args: Sequence[Expr], facts: list[Expr]) -> Expr:
    """It keeps that a NaN gives a NaN, which operands may swap, and the sign of a product or a quotient."""
    kind, width = node.kind, node.width
    sign, nan = literal(1 << width - 1, width), literal(ieee.QUIET_NAN[width], width)
    if kind is Kind.FADD or kind is Kind.FSUB:
        word = commutative(Kind.FADD, [args[0], args[1] if kind is Kind.FADD else args[1] ^ sign], facts)
    elif kind is Kind.FMUL or kind is Kind.FDIV:  # rounding to nearest is symmetric
        sizes = [each & ~sign for each in args]
        size = commutative(kind, sizes, facts) if kind is Kind.FMUL else uninterpreted(kind, width, *sizes)
        word = if_else(_is_nan(size), nan, size ^ (args[0] ^ args[1]) & sign)
    else:
        word = uninterpreted(f"{kind}!{node.data}", width, *args)
    if kind in (*_ARITHMETIC, Kind.ROUND, Kind.REFORMAT):
        facts += [z3.Implies(_is_nan(each), word == nan) for each in args]
    return word


def float_term(node: Node, args: Sequence[Expr]) -> Expr:
    kind, width = node.kind, node.width
    match kind:
        case Kind.IS_NAN:
            return _is_nan(args[0])
        case Kind.FLESS | Kind.FEQUAL:
            return _compared(args[0], args[1], kind is Kind.FLESS)
        case Kind.CHOOSE_NAN:
            return if_else(_is_nan(args[0]), args[1] | literal(ieee.QUIET_NAN[width], width), args[0])
        case Kind.TO_SIGNED | Kind.TO_UNSIGNED:
            return _whole(args[0], kind is Kind.TO_SIGNED)
    if kind is Kind.TO_FLOAT:
        whole = resized(args[0], args[0].size(), max(args[0].size(), 8), True)
        return z3.fpToIEEEBV(z3.fpSignedToFP(z3.RNE(), whole, _SORTS[width]))
    reals = [z3.fpBVToFP(each, _SORTS[each.size()]) for each in args]
    if kind is Kind.ROUND:
        real = z3.fpRoundToIntegral(_ROUNDINGS[node.data], reals[0])
    elif kind is Kind.REFORMAT:
        real = z3.fpFPToFP(z3.RNE(), reals[0], _SORTS[width])
    else:
        real = _ARITHMETIC[kind](z3.RNE(), *reals)
    return if_else(z3.fpIsNaN(real), literal(ieee.QUIET_NAN[width], width), z3.fpToIEEEBV(real))
