"""The values at which compilers go wrong, and a search for the edge of any check."""

from collections.abc import Callable, Sequence
from functools import cache
from math import inf

from assay.oracle.generate.random_source import RandomSource
from assay.spec.ir.types import Type
from assay.spec.semantics import ieee

_WIDTHS = (8, 16, 32, 64)


@cache
def extremes(type: Type) -> tuple[int, ...]:
    """The few values that matter most."""
    top = 1 << (type.bits - 1)
    if type.is_float:
        some = (0.0, -0.0, 1.0, -1.0, inf, -inf)
        return (*(ieee.encode(each, type.bits) for each in some), ieee.QUIET_NAN[type.bits])
    return tuple(each & type.mask for each in (0, 1, -1, top, top - 1, top + 1, 2, -2))


def corner(rng: RandomSource, type: Type) -> int:
    """One of the very few whose combinations matter too, such as the least value and -1."""
    return rng.choice(extremes(type) if type.is_float else extremes(type)[:5])


@cache
def _integer_boundaries(type: Type) -> tuple[int, ...]:
    """Around the limits of each width, of immediates and of shift counts; ties of floats; common factors."""
    centres = [sign << bit for width in _WIDTHS for bit in (width - 1, width) for sign in (1, -1)]
    near = [centre + step for centre in (*centres, *_WIDTHS, type.bits) for step in (-1, 0, 1)]
    patterns = [byte * (type.mask // 0xFF) for byte in (0x01, 0x0F, 0x55, 0x80, 0xAA)]
    top = 1 << (type.bits - 1)
    ties = [top + (top >> digits) + step for digits in (24, 53) if top >> digits for step in (0, 1, 1)]
    factors = (3, 5, 6, 7, 9, 10, 12, -3, -7)
    return (*dict.fromkeys(each & type.mask for each in (*near, *patterns, *factors)), *ties)


@cache
def _float_boundaries(type: Type) -> tuple[int, ...]:
    """Ties, the limits of each integer type and of exact integers, subnormals and odd NaNs."""
    width = type.bits
    powers = [2.0**power for power in (7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64)]
    centres = [ieee.encode(each, width) for each in (0.5, 1.0, 1.5, 2.0, 2.5, *powers)]
    infinity, quiet = ieee.INFINITY[width], ieee.QUIET_NAN[width]
    normal = infinity & -infinity
    positive = [centre + step for centre in (*centres, normal) for step in (-1, 0, 1)]
    positive += (1, infinity - 1, infinity + 1, quiet, quiet + 5)
    return (*positive, *(each | 1 << (width - 1) for each in positive))


def number(rng: RandomSource, type: Type) -> int:
    """A bit pattern, more often than not one at a boundary."""
    if type.is_vector:
        few = [number(rng, type.lane) for _ in range(rng.among(1, 2, type.lanes, type.lanes))]
        return type.join(few if len(few) == type.lanes else [rng.choice(few) for _ in range(type.lanes)])
    kind = rng.below(16)
    if kind < 4:
        return rng.choice(extremes(type))
    if kind >= 13:
        return rng.below(type.mask + 1)
    if type.is_float:
        if kind < 8:
            return rng.choice(_float_boundaries(type))
        return ieee.nearest_ratio(rng.between(-300, 300), rng.among(1, 1, 2, 4, 10), type.bits)
    if kind < 7:
        return rng.choice(_integer_boundaries(type))
    if kind < 10:
        return rng.between(-8, 40) & type.mask
    if kind < 12:
        return ((rng.among(1, 1, 1, -1) << rng.below(type.bits)) + rng.among(0, 0, -1, 1)) & type.mask
    return rng.below(1 << rng.between(1, type.bits))


def near(rng: RandomSource, bits: int, type: Type) -> int:
    return (bits + rng.among(-1, 0, 0, 1)) & type.mask


def find_edge(rng: RandomSource, type: Type, passes: Callable[[int], bool]) -> tuple[int | None, int | None]:
    """A value that passes and one that does not: adjacent, unless either kind was not found."""
    tried: Sequence[int] = (*rng.shuffled(extremes(type)), number(rng, type))
    good = next(filter(passes, tried), None)
    bad = next((each for each in tried if not passes(each)), None)
    if good is None or bad is None:
        return good, bad
    while abs(good - bad) > 1:
        middle = (good + bad) // 2
        if passes(middle):
            good = middle
        else:
            bad = middle
    return good, bad
