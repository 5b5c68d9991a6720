"""The values at which operations most often go wrong. Trying them refutes most wrong claims at once."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from functools import cache

from assay.spec.ir.types import Type
from assay.spec.semantics import ieee


@cache
def corner_values(type: Type) -> tuple[int, ...]:
    """Bit patterns, the plainest first."""
    width, sign = type.bits, 1 << (type.bits - 1)
    if type.is_float:
        reals = (0.0, 1.0, 2.0, 0.5, 1.5, 2.5, 3.0, 0.1, math.inf, 2.0**7, 2.0**31, 2.0**63, 2.0**64)
        quiet, infinity = ieee.QUIET_NAN[width], ieee.INFINITY[width]
        sizes = (
            *(ieee.encode(real, width) for real in reals),
            quiet,
            quiet + 1,
            infinity + 1,
            infinity - 1,
            1,
        )
        return tuple(bits for size in sizes for bits in (size, size | sign))
    half = 1 << width // 2
    near = (
        0,
        1,
        -1,
        sign,
        sign - 1,
        2,
        -2,
        3,
        4,
        7,
        8,
        width - 1,
        width,
        sign + 1,
        sign >> 1,
        half,
        half - 1,
    )
    return tuple(dict.fromkeys(value & type.mask for value in near))


def samples(types: Sequence[Type], count: int, seed: int = 0) -> Iterator[tuple[int, ...]]:
    """Values for several variables: the plainest corners in every combination, then a random mix."""
    rng = random.Random(seed)
    each = max(1, int((count // 2) ** (1 / max(len(types), 1))))
    yield from itertools.product(*(corner_values(type)[:each] for type in types))

    def draw(type: Type) -> int:
        kind = rng.random()
        if kind < 0.5:
            return rng.choice(corner_values(type))
        if kind < 0.7:
            return ((1 << rng.randrange(type.bits)) - rng.randrange(2)) & type.mask
        return rng.getrandbits(type.bits) if kind < 0.85 else rng.randrange(type.bits + 1) & type.mask

    for _ in range(count // 2 if types else 0):
        yield tuple(map(draw, types))
