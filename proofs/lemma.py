"""The lemma behind division by multiplication, which no solver finds for an unknown divisor.

Let q be x / d rounded toward zero, with d > 0. If m is near enough to K / d, then x*m / K is near
enough to x / d to have the same whole part. With the error e = m*d - K, and |x| <= X:

- if x >= 0, e >= 0 and X*e < K, then q*K <= x*m < (q + 1)*K;
- if x < 0, e > 0 and X*e <= K, then (q - 1)*K <= x*m < q*K.

z3 proves it once for all integers, in each process that uses it. An instance is an implication, so
the solver itself checks the side condition, and a useless instance can do no harm. For a fixed K and
X, an instance is linear in x*m and m*d.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import z3

from assay.proofs.algebra.integers import Integers, product
from assay.proofs.algebra.symbolic import Expr
from assay.proofs.solver import Query, Solver, Status, Theory

_MOST_INSTANCES = 16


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


@cache
def proof() -> tuple[Query, ...]:
    """The queries that prove it, over the reals, where nonlinear arithmetic is decidable.

    All that it needs of integers is that a remainder is at most d - 1 in size.
    """
    x, d, q, m, scale, low, high = z3.Reals("x d q m K low high")
    r = x - q * d
    divides = z3.And(scale > 0, z3.If(x >= 0, z3.And(r >= 0, r <= d - 1), z3.And(r <= 0, -r <= d - 1)))
    denials = (z3.And(divides, z3.Not(case)) for case in _cases(x, d, q, x * m, m * d, scale, low, high))
    return tuple(
        Query(each, Theory.REALS, Solver(120).ask(each, Theory.REALS, None).status) for each in denials
    )


def _instances(algebra: Integers) -> Iterator[Expr]:
    width = max(algebra.widths.values())
    shifts = {width + count + extra for count in algebra.fixed_counts.values() for extra in (0, 1)}
    for x, d, q, _ in algebra.divisions.values():
        factors = {
            other.term.get_id(): other.term
            for pair in algebra.products
            for one, other in (pair, pair[::-1])
            if one.term.eq(x.term)
        }
        for factor in factors.values():
            for extra in (0, 1 << width):  # a multiplier may have a bit too many for its word
                xm, md = product(x.term, factor) + extra * x.term, product(factor, d.term) + extra * d.term
                for shift in sorted(shifts):
                    bounds = map(z3.IntVal, (1 << shift, x.low, x.high))
                    yield z3.And(*_cases(x.term, d.term, q.term, xm, md, *bounds))


def instances(algebra: Integers) -> list[Expr]:
    """For each dividend that is also multiplied, and the shifts that this case has fixed."""
    found = list(_instances(algebra))[:_MOST_INSTANCES] if algebra.divisions else []
    return found if found and all(query.status is Status.UNSAT for query in proof()) else []
