"""The values at which operations most often go wrong. Trying them refutes most wrong claims at once."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import cache

from assay.spec.ir.types import NUMBER_NAMED, Type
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


def draw(type: Type, rng: random.Random) -> int:
    kind = rng.random()
    if kind < 0.5:
        return rng.choice(corner_values(type))
    if kind < 0.7:
        return ((1 << rng.randrange(type.bits)) - rng.randrange(2)) & type.mask
    return rng.getrandbits(type.bits) if kind < 0.85 else rng.randrange(type.bits + 1) & type.mask


def word_samples(widths: Sequence[int], floats: bool, count: int) -> Iterator[tuple[int, ...]]:
    """Values for several words, which may be floats. A single bit is mostly 0, since many mean poison."""
    rng = random.Random(0)

    def one(width: int) -> int:
        name = f"f{width}" if floats and width >= 32 and rng.random() < 0.7 else f"i{width}"
        if width == 1 or name not in NUMBER_NAMED:
            return rng.getrandbits(width) if rng.random() < 0.4 else 0
        return draw(NUMBER_NAMED[name], rng)

    for _ in range(count):
        yield tuple(map(one, widths))
