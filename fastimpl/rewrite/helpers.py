"""The functions of constants that a rule may call besides the IR's operations.

A helper with a `meaning` is written over the algebra, so the solver and the matcher share it. One
that only has `search` is opaque: a proof takes its result to be any constant, so a rule must check
it with a guard, and a mistake in a search can only stop a rule from firing.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from assay.spec.semantics.algebra import Algebra, T, flag, is_zero
from assay.spec.semantics.concrete import CONCRETE, function_of, parameters


class Helper(NamedTuple):
    """Its operands are integers of one type. It gives `i1` if it is a `predicate`, else that type."""

    name: str
    arity: int
    predicate: bool
    meaning: Callable[..., Any] | None = None  # (algebra, width, *words) -> word; never fails
    search: Callable[[int, int], int] | None = None  # (width, bits) -> an integer, to be wrapped


def is_pow2(a: Algebra[T], width: int, x: T) -> T:
    below = a.wrap(a.minus(a.unsigned(x, width), a.number(1)), width)
    return flag(a, a.both(a.negate(is_zero(a, x, width)), is_zero(a, a.bit_and(x, below, width), width)))


def log2(a: Algebra[T], width: int, x: T) -> T:
    """The position of the highest set bit; -1 for 0."""
    return a.wrap(a.minus(a.number(width - 1), a.unsigned(a.leading_zeros(x, width), width)), width)


def _brackets(a: Algebra[T], width: int, product: T, shift: T, low: int, least: int, slack: int) -> T:
    """shift < width, and low * 2**shift + least <= product <= (low + slack) * 2**shift."""
    count = a.unsigned(a.bit_and(shift, a.word(width - 1, width), width), width)
    floor = a.plus(a.shift_up(a.number(low), count, width - 1), a.number(least))
    ceiling = a.shift_up(a.number(low + slack), count, width - 1)
    inside = a.both(a.negate(a.less(product, floor)), a.negate(a.less(ceiling, product)))
    return a.both(a.less(a.unsigned(shift, width), a.number(width)), inside)


def is_udiv_magic(a: Algebra[T], width: int, d: T, m: T, s: T) -> T:
    """2**(N+s) <= m*d <= 2**(N+s) + 2**s, so x / d is x*m >> (N+s)."""
    product = a.times(a.unsigned(m, width), a.unsigned(d, width))
    return flag(a, _brackets(a, width, product, s, 1 << width, 0, 1))


def is_udiv_wide_magic(a: Algebra[T], width: int, d: T, m: T, s: T) -> T:
    """The same for the multiplier 2**N + m, which has a bit too many, and the shift s + 1."""
    product = a.times(a.plus(a.number(1 << width), a.unsigned(m, width)), a.unsigned(d, width))
    return flag(a, _brackets(a, width, product, s, 2 << width, 0, 2))


def is_sdiv_magic(a: Algebra[T], width: int, d: T, m: T, s: T) -> T:
    """2**(N+s) < m*d <= 2**(N+s) + 2**(s+1), with m unsigned, so x / d is (x*m >> (N+s)) + (x < 0)."""
    product = a.times(a.unsigned(m, width), a.signed(d, width))
    return flag(a, _brackets(a, width, product, s, 1 << width, 1, 2))


def _least_magic(width: int, divisor: int, slack: int) -> tuple[int, int]:
    """The multiplier and the least shift whose error is within `slack << shift`."""
    if divisor > 1:
        for shift in range(width):
            multiplier = (1 << (width + shift)) // divisor + 1
            if multiplier * divisor - (1 << (width + shift)) <= slack << shift:
                return multiplier, shift
    return 0, 0


def _wide_magic(width: int, divisor: int) -> int:
    return (2 << (width + divisor.bit_length() - 1)) // divisor + 1 if divisor else 0


HELPERS = {
    helper.name: helper
    for helper in (
        Helper("is_pow2", 1, True, is_pow2),
        Helper("log2", 1, False, log2),
        Helper("is_udiv_magic", 3, True, is_udiv_magic),
        Helper("is_udiv_wide_magic", 3, True, is_udiv_wide_magic),
        Helper("is_sdiv_magic", 3, True, is_sdiv_magic),
        Helper("udiv_magic", 1, False, search=lambda width, d: _least_magic(width, d, 1)[0]),
        Helper("udiv_shift", 1, False, search=lambda width, d: _least_magic(width, d, 1)[1]),
        Helper("udiv_wide_magic", 1, False, search=_wide_magic),
        Helper("udiv_wide_shift", 1, False, search=lambda width, d: d.bit_length() - 1),
        Helper("sdiv_magic", 1, False, search=lambda width, d: _least_magic(width, d, 2)[0]),
        Helper("sdiv_shift", 1, False, search=lambda width, d: _least_magic(width, d, 2)[1]),
    )
}


@cache
def helper_evaluator(name: str, width: int) -> Callable[..., int]:
    """The helper as a function of bit patterns."""
    helper = HELPERS[name]
    if helper.meaning is not None:
        params = parameters(helper.arity)
        return function_of(params, (), helper.meaning(CONCRETE, width, *params))
    search = helper.search
    assert search is not None
    return lambda bits: search(width, bits) % (1 << width)
