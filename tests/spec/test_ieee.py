"""The integer arithmetic of `ieee.py`, against the host's floats in their default mode."""

import math
import operator
import random

import numpy
import pytest

from assay.spec.ir.types import F32, F64
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Rounding
from assay.spec.text.numbers import format_float

BINARY = {
    ieee.add: operator.add,
    ieee.subtract: operator.sub,
    ieee.multiply: operator.mul,
    ieee.divide: operator.truediv,
}
ROUNDINGS = {
    Rounding.UP: numpy.ceil,
    Rounding.DOWN: numpy.floor,
    Rounding.TOWARD_ZERO: numpy.trunc,
    Rounding.NEAREST_EVEN: numpy.rint,
}


def patterns(width, seed, count=6000):
    """Exponents at the ends and near 1, under fractions that are sparse, full or random."""
    rng, fraction = random.Random(seed), ieee.FRACTION_BITS[width]
    top, ones = (1 << width - 1 - fraction) - 1, (1 << fraction) - 1
    exponents = (0, 0, 1, 2, top, top - 1, *range(top // 2 - 3, top // 2 + 3), top // 2 + fraction)
    for _ in range(count):
        exponent = rng.choice(exponents) if rng.random() < 0.7 else rng.randrange(top)
        bits = rng.choice((0, 1, ones, 1 << rng.randrange(fraction), rng.getrandbits(fraction)))
        yield rng.getrandbits(1) << width - 1 | exponent << fraction | bits


def canonical(floats):
    width = 8 * floats.itemsize
    return [
        ieee.QUIET_NAN[width] if ieee.is_nan(each, width) else each
        for each in floats.view(f"uint{width}").tolist()
    ]


@pytest.mark.parametrize("width", [32, 64])
@numpy.errstate(all="ignore")
def test_every_operation_agrees_with_the_processor(width):
    xs, ys, other = list(patterns(width, 1)), list(patterns(width, 2)), 96 - width
    left, right = (numpy.array(each, f"uint{width}").view(f"float{width}") for each in (xs, ys))
    for ours, theirs in BINARY.items():
        assert [ours(x, y, width) for x, y in zip(xs, ys, strict=True)] == canonical(theirs(left, right))
    for ours, theirs in {ieee.less: operator.lt, ieee.equal: operator.eq}.items():
        assert [ours(x, y, width) for x, y in zip(xs, ys, strict=True)] == theirs(left, right).tolist()
    for rounding, theirs in ROUNDINGS.items():
        assert [ieee.round_to_whole(x, width, rounding) for x in xs] == canonical(theirs(left))
    assert [ieee.square_root(x, width) for x in xs] == canonical(numpy.sqrt(left))
    assert [ieee.convert(x, width, other) for x in xs] == canonical(left.astype(f"float{other}"))


def test_subnormals_are_printed_as_python_prints_them():
    rng = random.Random(3)
    for bits in (1, 2, *(rng.getrandbits(rng.randint(8, 52)) for _ in range(300))):
        assert format_float(bits, F64) == repr(math.ldexp(bits, -1074))
    assert [format_float(bits, F32) for bits in (1, 0x3DCC_CCCD, 0x7F7F_FFFF)] == [
        "1e-45",
        "0.1",
        "3.4028235e+38",
    ]
