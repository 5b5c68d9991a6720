"""Lemmas that no solver finds for an unknown divisor: x*d / d is exactly x, and x / d / e is x / (d*e).

The third is behind division by multiplication. Let q be x / d rounded toward zero, with d > 0. If m
is near enough to K / d, then x*m / K is near enough to x / d to have the same whole part.
With the error e = m*d - K, and |x| <= X:

- if x >= 0, e >= 0 and X*e < K, then q*K <= x*m < (q + 1)*K;
- if x < 0, e > 0 and X*e <= K, then (q - 1)*K <= x*m < q*K.

z3 proves each for all integers, once in each process that uses them. An instance is an implication, so
the solver itself checks the side condition, and a useless instance can do no harm. For a fixed K and
X, an instance is linear in x*m and m*d.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

import z3

from assay.proofs.core.encoding.expressions import Expr, Theory
from assay.proofs.core.encoding.integer_arithmetic import Division, IntegerArithmetic, product
from assay.proofs.core.solving.solver import Query, Solver, Status

_MOST_INSTANCES = 16


def _cancels(x: Expr, d: Expr, q: Expr, r: Expr, factor: Expr, multiple: Expr) -> Expr:
    return z3.Implies(z3.And(d != 0, x == multiple), z3.And(q == factor, r == 0))


def _nests(x: Expr, d: Expr, e: Expr, de: Expr, twice: Expr, once: Expr) -> Expr:
    """`twice` is x / d / e, and `once` is x / `de`."""
    return z3.Implies(z3.And(x >= 0, d > 0, e > 0, de == product(d, e)), twice == once)


def _cases(
    x: Expr, d: Expr, q: Expr, xm: Expr, md: Expr, scale: Expr, low: Expr, high: Expr
) -> tuple[Expr, Expr]:
    error = md - scale
    return (
        z3.Implies(
            z3.And(d > 0, x >= 0, x <= high, error >= 0, high * error < scale),
            z3.And(q * scale <= xm, xm < (q + 1) * scale),
        ),
        z3.Implies(
            z3.And(d > 0, x < 0, x >= low, error > 0, -low * error <= scale),
            z3.And((q - 1) * scale <= xm, xm < q * scale),
        ),
    )


def _divides(x: Expr, d: Expr, q: Expr) -> Expr:
    r = x - q * d
    small = z3.Or(z3.And(r <= d - 1, -r <= d - 1), z3.And(r <= -d - 1, -r <= -d - 1))
    return z3.And(small, z3.If(x >= 0, r >= 0, r <= 0))


def _apart(x: Expr, y: Expr) -> Expr:
    return z3.Or(x == y, x - y >= 1, y - x >= 1)


@cache
def proof() -> tuple[Query, ...]:
    """The queries that prove them, over the reals, where nonlinear arithmetic is decidable.

    All that they need of integers is that two which differ are at least 1 apart.
    """
    x, d, q, m, scale, low, high = z3.Reals("x d q m K low high")
    e, twice = z3.Reals("e twice")
    lemmas = (_cancels(x, d, q, x - q * d, m, m * d), *_cases(x, d, q, x * m, m * d, scale, low, high))
    denials = [z3.And(_divides(x, d, q), _apart(q, m), scale > 0, z3.Not(each)) for each in lemmas]
    nested = (_divides(x, d, q), _divides(q, e, twice), _divides(x, d * e, m), _apart(twice, m), _apart(q, 0))
    denials.append(z3.And(*nested, z3.Not(_nests(x, d, e, d * e, twice, m))))
    return tuple(
        Query(each, Theory.REALS, Solver(120).ask(each, Theory.REALS, None).status) for each in denials
    )


def _factors(algebra: IntegerArithmetic, term: Expr) -> Iterable[Expr]:
    """What the term is multiplied by."""
    pairs = (pair for each in algebra.products for pair in (each, each[::-1]))
    return {other.term.get_id(): other.term for one, other in pairs if one.term.eq(term)}.values()


def _instances(algebra: IntegerArithmetic, width: int, counts: Iterable[int]) -> Iterator[Expr]:
    shifts = {width + count + extra for count in counts for extra in (0, 1)}
    of: dict[int, list[Division]] = {}  # by the dividend
    for (dividend, _), division in algebra.divisions.items():
        of.setdefault(dividend, []).append(division)
    for x, d, q, r in algebra.divisions.values():
        for _, e, twice, _ in of.get(q.term.get_id(), ()):
            for _, de, once, _ in of[x.term.get_id()]:
                if de is not d:
                    yield _nests(x.term, d.term, e.term, de.term, twice.term, once.term)
        for factor in _factors(algebra, d.term):
            yield _cancels(x.term, d.term, q.term, r.term, factor, product(factor, d.term))
        for factor in _factors(algebra, x.term):
            for extra in (0, 1 << width):  # a multiplier may have a bit too many for its word
                xm, md = product(x.term, factor) + extra * x.term, product(factor, d.term) + extra * d.term
                for shift in sorted(shifts):
                    bounds = map(z3.IntVal, (1 << shift, x.low, x.high))
                    yield z3.And(*_cases(x.term, d.term, q.term, xm, md, *bounds))


def instances(algebra: IntegerArithmetic, width: int, counts: Iterable[int]) -> list[Expr]:
    """For each quotient that is divided again, and each divisor or dividend that is also multiplied.

    A multiplier has `width` bits, and the product's high half is shifted by one of the `counts`.
    """
    found = list(_instances(algebra, width, counts))[:_MOST_INSTANCES] if algebra.divisions else []
    return found if found and all(query.status is Status.UNSAT for query in proof()) else []
