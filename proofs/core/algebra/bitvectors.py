"""The algebra of bit-vectors. It is exact: a model of a query is a real set of inputs.

Words are z3 bit-vectors and reals are z3 floats. A float value is its bit pattern, since z3's
float sort has a single NaN and would prove rewrites that change a NaN's bits.

An exact is lazy. It knows an interval that holds its value, and can give its low bits at any
width. The low bits of a sum or product need only those of the operands, so `wrap(times(x, y))` is
one plain multiplication. Only a comparison, a division or a right shift needs a whole value, and
takes it at the narrowest width that holds the interval.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial, reduce
from typing import Any

import z3

from assay.proofs.core.algebra.symbolic import (
    FALSE,
    TRUE,
    Case,
    Expr,
    Symbolic,
    count_range,
    if_else,
    product_range,
    quotient_range,
    remainder_range,
    symbol,
)
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Rounding, value_range

_FORMATS = {32: z3.Float32(), 64: z3.Float64()}
_NEAREST = z3.RNE()
_ROUNDINGS = {
    Rounding.UP: z3.RTP(),
    Rounding.DOWN: z3.RTN(),
    Rounding.TOWARD_ZERO: z3.RTZ(),
    Rounding.NEAREST_EVEN: _NEAREST,
}


@cache
def literal(bits: int, width: int) -> Expr:
    return z3.BitVecVal(bits, width)


def known(word: Expr) -> int | None:
    """The bits of a word that is a literal."""
    return int(word.as_long()) if type(word) is z3.BitVecNumRef else None


def resized(word: Expr, width: int, to: int, signed: bool = False) -> Expr:
    if to < width:
        return z3.Extract(to - 1, 0, word)
    return word if to == width else (z3.SignExt if signed else z3.ZeroExt)(to - width, word)


class Exact:
    """An integer in `low..high`."""

    __slots__ = ("_made", "_make", "high", "low")

    def __init__(self, low: int, high: int, make: Callable[[int], Expr]) -> None:
        self.low, self.high = low, high
        self._make = make
        self._made: dict[int, Expr] = {}

    def bits(self, width: int) -> Expr:
        """The value modulo 2**width."""
        if self.low == self.high:
            return literal(self.low % (1 << width), width)
        if width not in self._made:
            self._made[width] = self._make(width)
        return self._made[width]


def holding(*exacts: Exact) -> tuple[int, bool]:
    """The narrowest width that holds them all, and whether it must be read as signed."""
    low, high = min(each.low for each in exacts), max(each.high for each in exacts)
    if low >= 0:
        return max(high.bit_length(), 1), False
    return max((~low).bit_length(), max(high, 0).bit_length()) + 1, True


def _ordered(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """z3 does not know that float sums and products commute, and cannot show it at 64 bits."""
    return (x, y) if x.hash() <= y.hash() else (y, x)


def _negated(x: Expr) -> Expr:
    return x.arg(0) if z3.is_app_of(x, z3.Z3_OP_FPA_NEG) else z3.fpNeg(x)


def _signs_apart(operation: Callable[[Expr, Expr], Expr], x: Expr, y: Expr) -> Expr:
    """Rounding to nearest is symmetric, so a negation may leave a product or a quotient."""
    flips = [z3.is_app_of(each, z3.Z3_OP_FPA_NEG) for each in (x, y)]
    result = operation(*(_negated(each) if flip else each for each, flip in zip((x, y), flips, strict=True)))
    return _negated(result) if flips[0] != flips[1] else result


class BitVectors(Symbolic):
    def __init__(self, case: Case | None = None) -> None:
        super().__init__(case)
        self.has_floats = False
        self.has_circuits = False  # a wide product or quotient, or float arithmetic
        self._bases: dict[int, tuple[Expr, tuple[int, Expr, int]]] = {}
        # By the identity of a word, which each entry keeps alive.
        self._greatest: dict[int, tuple[Expr, int]] = {}
        self._decoded: dict[int, tuple[Expr, Callable[[], Expr]]] = {}

    def _fresh(self, name: str, width: int) -> Expr:
        return z3.BitVec(symbol(name), width)

    def _identity(self, exact: Exact) -> Hashable:
        width, signed = holding(exact)
        return exact.bits(width).get_id(), signed

    def term_of(self, word: Expr) -> Expr:
        return word

    def entry(self, table: str, keys: Sequence[Expr], width: int) -> Expr:
        return _table(table, len(keys), width)(*keys)

    def same(self, x: Expr, y: Expr, width: int) -> Expr:
        return same(x, y)

    def split(self, address: Expr) -> tuple[int, Expr, int]:
        if id(address) not in self._bases:
            base, constant = z3.simplify(address), 0
            if known(base) is not None:
                base, constant = literal(0, 64), base.as_long()
            elif z3.is_app_of(base, z3.Z3_OP_BADD) and known(base.arg(0)) is not None:
                constant = base.arg(0).as_long()
                base = z3.simplify(base - base.arg(0))
            self._bases[id(address)] = address, (base.get_id(), base, constant)
        return self._bases[id(address)][1]

    def byte(self, word: Expr, width: int, index: int) -> Expr:
        if (bits := known(word)) is not None:
            return literal(bits >> 8 * index & 0xFF, 8)
        return word if width == 8 else z3.Extract(8 * index + 7, 8 * index, word)

    def joined(self, bytes: Sequence[Expr]) -> Expr:
        word = z3.Concat(*reversed(bytes)) if len(bytes) > 1 else bytes[0]
        return word if any(known(byte) is None for byte in bytes) else z3.simplify(word)

    def _circuit(self, name: str, operation: Callable[..., Expr], *operands: Expr) -> Expr:
        """An operation that is costly to turn into gates."""
        self.has_circuits = True
        return operation(*operands)

    # Words.

    def word(self, bits: int, width: int) -> Expr:
        return literal(bits, width)

    def _bitwise(self, operation: Callable[[Any, Any], Any], x: Expr, y: Expr, width: int) -> Expr:
        left, right = known(x), known(y)
        return operation(x, y) if left is None or right is None else literal(operation(left, right), width)

    def bit_and(self, x: Expr, y: Expr, width: int) -> Expr:
        result = self._bitwise(operator.and_, x, y, width)
        if (mask := known(y)) is not None:
            self._greatest[id(result)] = result, mask
        return result

    def bit_or(self, x: Expr, y: Expr, width: int) -> Expr:
        return self._bitwise(operator.or_, x, y, width)

    def bit_xor(self, x: Expr, y: Expr, width: int) -> Expr:
        result = self._bitwise(operator.xor, x, y, width)
        if width in _FORMATS and known(y) == 1 << width - 1:
            self._decoded[id(result)] = result, lambda: _negated(self.decode(x, width))
        return result

    def _zeros_before_a_one(self, x: Expr, places: range) -> Expr:
        width = len(places)
        if (bits := known(x)) is not None:
            return literal(next((count for count, at in enumerate(places) if bits >> at & 1), width), width)
        return _zeros_before_a_one(x, places)

    def leading_zeros(self, x: Expr, width: int) -> Expr:
        return self._zeros_before_a_one(x, range(width)[::-1])

    def trailing_zeros(self, x: Expr, width: int) -> Expr:
        return self._zeros_before_a_one(x, range(width))

    def count_ones(self, x: Expr, width: int) -> Expr:
        if (bits := known(x)) is not None:
            return literal(bits.bit_count(), width)
        return z3.substitute_vars(_counting_ones(width), x)

    # Between words and exacts.

    def unsigned(self, x: Expr, width: int) -> Exact:
        if (bits := known(x)) is not None:
            return self.number(bits)
        greatest = self._greatest[id(x)][1] if id(x) in self._greatest else (1 << width) - 1
        return Exact(0, greatest, lambda to: resized(x, width, to))

    def signed(self, x: Expr, width: int) -> Exact:
        if (bits := known(x)) is not None:
            return self.number(bits - (bits >> (width - 1) << width))
        return Exact(*value_range(width, True), lambda to: resized(x, width, to, True))

    def wrap(self, x: Exact, width: int) -> Expr:
        return x.bits(width)

    # Exacts.

    def number(self, value: int) -> Exact:
        return Exact(value, value, lambda width: literal(value % (1 << width), width))

    def plus(self, x: Exact, y: Exact) -> Exact:
        return Exact(x.low + y.low, x.high + y.high, lambda width: x.bits(width) + y.bits(width))

    def minus(self, x: Exact, y: Exact) -> Exact:
        return Exact(x.low - y.high, x.high - y.low, lambda width: x.bits(width) - y.bits(width))

    def times(self, x: Exact, y: Exact) -> Exact:
        def make(width: int) -> Expr:
            left, right = x.bits(width), y.bits(width)
            if width <= 8 or x.low == x.high or y.low == y.high:
                return left * right
            return self._circuit("times", operator.mul, left, right)

        return Exact(*product_range(x, y), make)

    def _divided(self, x: Exact, y: Exact, span: tuple[int, int], quotient: bool) -> Exact:
        """On magnitudes, so that divisions which differ only in signs share one circuit."""
        if x.low == x.high and y.low == y.high:
            whole = abs(x.low) // abs(y.low) * (1 if (x.low < 0) == (y.low < 0) else -1) if y.low else 0
            return self.number(whole if quotient or not y.low else x.low - whole * y.low)

        def make(to: int) -> Expr:
            width, _ = holding(x, y)
            below = [self.less(each, self.number(0)) for each in (x, y)]
            dividend, divisor = (
                if_else(negative, self.minus(self.number(0), each).bits(width), each.bits(width))
                for negative, each in zip(below, (x, y), strict=True)
            )
            name, operation = ("quotient", z3.UDiv) if quotient else ("remainder", z3.URem)
            size = resized(self._circuit(name, operation, dividend, divisor), width, to)
            negative = if_else(below[1], self.negate(below[0]), below[0]) if quotient else below[0]
            return if_else(self.equal(y, self.number(0)), literal(0, to), if_else(negative, -size, size))

        return Exact(*span, make)

    def quotient(self, x: Exact, y: Exact) -> Exact:
        return self._divided(x, y, quotient_range(x, y), True)

    def remainder(self, x: Exact, y: Exact) -> Exact:
        return self._divided(x, y, remainder_range(x, y), False)

    def shift_up(self, x: Exact, count: Exact, most: int) -> Exact:
        count = self._count(count, most)
        least, most = count_range(count, most)

        def make(to: int) -> Expr:
            width = max(to, most.bit_length())
            return resized(x.bits(width) << count.bits(width), width, to)

        return Exact(min(x.low << least, x.low << most), max(x.high << least, x.high << most), make)

    def shift_down(self, x: Exact, count: Exact, most: int) -> Exact:
        count = self._count(count, most)
        least, most = count_range(count, most)

        def make(to: int) -> Expr:
            if least == most and not holding(x)[0] < to + most:
                return z3.Extract(to + most - 1, most, x.bits(to + most))
            width, signed = holding(x)
            width = max(width, to, most.bit_length())
            shift = operator.rshift if signed else z3.LShR
            return resized(shift(x.bits(width), count.bits(width)), width, to)

        return Exact(min(x.low >> least, x.low >> most), max(x.high >> least, x.high >> most), make)

    def equal(self, x: Exact, y: Exact) -> Expr:
        if x.high < y.low or y.high < x.low:
            return FALSE
        if x.low == x.high == y.low == y.high:
            return TRUE
        width, _ = holding(x, y)
        return same(x.bits(width), y.bits(width))

    def less(self, x: Exact, y: Exact) -> Expr:
        if x.high < y.low or x.low >= y.high:
            return self.truth(x.high < y.low)
        width, signed = holding(x, y)
        compare = z3.Z3_mk_bvslt if signed else z3.Z3_mk_bvult
        left, right = x.bits(width), y.bits(width)
        return z3.BoolRef(compare(left.ctx_ref(), left.ast, right.ast))

    def choose(self, p: Expr, x: Expr, y: Expr) -> Expr:
        result = if_else(p, x, y)
        if result is not x and result is not y and (id(x) in self._decoded or id(y) in self._decoded):
            width = result.size()
            real = cache(lambda: if_else(p, self.decode(x, width), self.decode(y, width)))
            self._decoded[id(result)] = result, real
        return result

    # Reals.

    def decode(self, x: Expr, width: int) -> Expr:
        self.has_floats = True
        return self._decoded[id(x)][1]() if id(x) in self._decoded else z3.fpBVToFP(x, _FORMATS[width])

    def encode(self, x: Expr, width: int) -> Expr:
        if x.sort() != _FORMATS[width]:
            x = z3.fpFPToFP(_NEAREST, x, _FORMATS[width])
        some_nan = self.any_word(width) | literal(ieee.QUIET_NAN[width], width)
        word = if_else(z3.fpIsNaN(x), some_nan, z3.fpToIEEEBV(x))
        self._decoded[id(word)] = word, lambda: x  # whichever NaN is chosen, it reads back as NaN
        return word

    def real(self, value: float, width: int) -> Expr:
        if math.isnan(value):
            return z3.fpNaN(_FORMATS[width])
        return self.decode(literal(ieee.encode(value, width), width), width)

    def real_plus(self, x: Expr, y: Expr) -> Expr:
        return self._circuit("fadd", partial(z3.fpAdd, _NEAREST), *_ordered(x, y))

    def real_minus(self, x: Expr, y: Expr) -> Expr:
        return self.real_plus(x, _negated(y))

    def real_times(self, x: Expr, y: Expr) -> Expr:
        times = partial(self._circuit, "fmul", partial(z3.fpMul, _NEAREST))
        return _signs_apart(lambda p, q: times(*_ordered(p, q)), x, y)

    def real_over(self, x: Expr, y: Expr) -> Expr:
        return _signs_apart(partial(self._circuit, "fdiv", partial(z3.fpDiv, _NEAREST)), x, y)

    def real_root(self, x: Expr) -> Expr:
        return self._circuit("fsqrt", partial(z3.fpSqrt, _NEAREST), x)

    def real_round(self, x: Expr, rounding: Rounding) -> Expr:
        return z3.fpRoundToIntegral(_ROUNDINGS[rounding], x)

    def real_less(self, x: Expr, y: Expr) -> Expr:
        return z3.fpLT(x, y)

    def real_equal(self, x: Expr, y: Expr) -> Expr:
        return z3.fpEQ(x, y)

    def is_nan(self, x: Expr) -> Expr:
        return z3.fpIsNaN(x)

    def nearest_float(self, x: Exact, width: int) -> Expr:
        self.has_floats = True
        whole = x.bits(max(holding(x, self.number(-1))[0], 8))
        real = z3.fpSignedToFP(_NEAREST, whole, _FORMATS[width])
        word = z3.fpToIEEEBV(real)
        self._decoded[id(word)] = word, lambda: real
        return word

    def real_to_word(self, x: Expr, width: int, signed: bool) -> Expr:
        # z3 leaves a conversion that does not fit unspecified, as the algebra does.
        wide = max(width, 8)
        convert = z3.fpToSBV if signed else z3.fpToUBV
        return resized(convert(_ROUNDINGS[Rounding.TOWARD_ZERO], x, z3.BitVecSort(wide)), wide, width)


class Uninterpreted(BitVectors):
    """Each costly circuit is some unknown function, so equal operands give equal results at once.

    That forgets facts and adds none: "no model" is a proof, but a model may be no counterexample.
    """

    def _circuit(self, name: str, operation: Callable[..., Expr], *operands: Expr) -> Expr:
        if all(_is_literal(operand) for operand in operands):
            return operation(*operands)
        sort = operands[0].sort()
        function = z3.Function(f"{name}!{sort}", *[sort] * (len(operands) + 1))
        if name in ("times", "fadd", "fmul"):
            self.facts.append(function(*operands) == function(*reversed(operands)))
        return function(*operands)


def _is_literal(term: Expr) -> bool:
    return known(term) is not None or (z3.is_fp(term) and z3.is_fp_value(z3.simplify(term)))


@cache
def _table(name: str, keys: int, width: int) -> Any:
    return z3.Function(symbol(name), *[z3.BitVecSort(64)] * keys, z3.BitVecSort(width))


def same(x: Expr, y: Expr) -> Expr:
    """The truth that two words of one width are equal."""
    if x is y or x.eq(y):
        return TRUE
    if type(x) is type(y) is z3.BitVecNumRef:
        return FALSE
    return z3.BoolRef(z3.Z3_mk_eq(x.ctx_ref(), x.ast, y.ast))


def _zeros_before_a_one(x: Expr, places: range) -> Expr:
    return z3.substitute_vars(_counting_zeros(places), x)


@cache
def _counting_zeros(places: range) -> Expr:
    """Over a bound variable, so that the long term is built once."""
    width = len(places)
    x, result = z3.Var(0, z3.BitVecSort(width)), literal(width, width)
    for count, at in reversed(list(enumerate(places))):
        result = if_else(z3.Extract(at, at, x) == literal(1, 1), literal(count, width), result)
    return result


@cache
def _counting_ones(width: int) -> Expr:
    """One flat sum, which z3 sorts: it then sees at once that moving bits about changes nothing."""
    x, narrow = z3.Var(0, z3.BitVecSort(width)), width.bit_length()
    ones = (resized(z3.Extract(at, at, x), 1, narrow) for at in range(width))
    return resized(reduce(operator.add, ones), narrow, width)
