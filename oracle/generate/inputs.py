"""The inputs of a program, aimed at both sides of its checks.

An input is one argument of the entry function; any function that needs it takes it as a parameter.
The inputs that feed a check form a group, and are set together. A run sets at most one group to
fail, so most runs get past every check, and each check is still seen to fail.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from assay.oracle.generate.boundaries import near, number
from assay.oracle.generate.random_source import RandomSource
from assay.spec.ir.types import Type
from assay.spec.run.data import Datum

_FAILING_RUNS = 22  # percent


class EntryInput:
    """`hints` are constants that it is compared or combined with."""

    __slots__ = ("hints", "type")

    def __init__(self, type: Type) -> None:
        self.type = type
        self.hints: list[int] = []

    def draw(self, rng: RandomSource) -> int:
        if self.hints and rng.percent(50):
            return near(rng, rng.choice(self.hints), self.type)
        return number(rng, self.type)


Setter = Callable[[RandomSource, bool], Sequence[Datum]]  # told whether to fail


class InputGroup(NamedTuple):
    """`seed` keeps the values the same while other statements come and go."""

    entry_inputs: Sequence[EntryInput]
    set: Setter
    can_fail: bool
    seed: bytes


def arguments(
    groups: Sequence[InputGroup], entry_inputs: Sequence[EntryInput], seed: bytes
) -> tuple[Datum, ...]:
    sources = [RandomSource(seed + group.seed) for group in groups]
    lots = [rng.below(1 << 32) * group.can_fail for group, rng in zip(groups, sources, strict=True)]
    losing = max(lots, default=0) if RandomSource(seed).percent(_FAILING_RUNS) else 0
    values: dict[EntryInput, Datum] = {}
    for group, rng, lot in zip(groups, sources, lots, strict=True):
        values.update(zip(group.entry_inputs, group.set(rng, lot == losing != 0), strict=True))
    return tuple(values[entry_input] for entry_input in entry_inputs)
