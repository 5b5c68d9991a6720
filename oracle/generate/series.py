"""What a value is on each turn of a loop: a few numbers around some marks, in an order that has habits.

The marks are what the loop compares it with. A compiler that trusts one turn to be like the next is then
right for a while, and wrong by the least amount, or only in the sign, or because of a NaN.
"""

from collections.abc import Sequence
from typing import NamedTuple

from assay.oracle.generate.boundaries import corner, near, number
from assay.oracle.generate.random_source import RandomSource
from assay.spec.ir.types import Type
from assay.spec.semantics import ieee


class ValueSet(NamedTuple):
    """`values` are all that it takes, unless a run is aimed to fail."""

    type: Type
    marks: Sequence[int]
    values: Sequence[int]

    def ends(self, signed: bool) -> tuple[int, int]:
        read = [self.type.signed(each) for each in self.values] if signed else self.values
        return min(read), max(read)

    def outlier(self, rng: RandomSource) -> int:
        """Just beyond the values, under one reading or the other."""
        low, high = self.ends(rng.percent(50))
        return rng.among(low - 1, high + 1) & self.type.mask


def scattered(rng: RandomSource, type: Type) -> ValueSet:
    marks = [
        rng.below(12) if type.is_int and rng.percent(40) else number(rng, type)
        for _ in range(rng.among(1, 1, 2))
    ]
    values = [near(rng, each, type) for each in marks]
    values += [rng.choice(marks) + rng.between(-3, 3) for _ in range(rng.between(2, 3))]
    sign = 1 << (type.bits - 1)
    odd = ieee.QUIET_NAN[type.bits] if type.is_float else -rng.between(1, 4)
    values += [rng.among(odd, odd, marks[0] ^ sign, corner(rng, type)) for _ in range(rng.among(0, 1, 2, 2))]
    return ValueSet(type, marks, [each & type.mask for each in values])


def consecutive(rng: RandomSource, type: Type, first: int, count: int) -> ValueSet:
    values = [(first + step) & type.mask for step in range(count)]
    return ValueSet(type, [rng.choice(values) for _ in range(2)], values)


def series(rng: RandomSource, values: Sequence[int], length: int) -> list[int]:
    """In phases, periodic, with one usual value, or in no order."""
    values, kind = rng.shuffled(values), rng.below(4)
    if kind == 0:
        return [each for each in values * length for _ in range(rng.between(1, 4))][:length]
    if kind == 1:
        return (values[: rng.between(2, 4)] * length)[:length]
    return [values[0] if kind == 2 and rng.percent(55) else rng.choice(values) for _ in range(length)]
