"""The inputs of a program, aimed at both sides of its checks.

A knob is one argument of the entry function; any function that needs it takes it as a parameter.
Knobs that feed a check belong to an aim, which sets them together. A run sets at most one aim to
fail, so most runs get past every check, and each check is still seen to fail.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from assay.oracle.generate.boundaries import near, number
from assay.oracle.generate.dice import Dice
from assay.spec.ir.types import Type
from assay.spec.run.data import Datum

_FAILING_RUNS = 22  # percent


class Knob:
    """`hints` are constants that it is compared or combined with."""

    __slots__ = ("hints", "type")

    def __init__(self, type: Type) -> None:
        self.type = type
        self.hints: list[int] = []

    def draw(self, dice: Dice) -> int:
        if self.hints and dice.percent(50):
            return near(dice, dice.choice(self.hints), self.type)
        return number(dice, self.type)


Setter = Callable[[Dice, bool], Sequence[Datum]]  # told whether to fail


class Aim(NamedTuple):
    """`seed` keeps the values the same while other statements come and go."""

    knobs: Sequence[Knob]
    set: Setter
    can_fail: bool
    seed: bytes


def arguments(aims: Sequence[Aim], knobs: Sequence[Knob], seed: bytes) -> tuple[Datum, ...]:
    rolls = [Dice(seed + aim.seed) for aim in aims]
    lots = [dice.below(1 << 32) * aim.can_fail for aim, dice in zip(aims, rolls, strict=True)]
    losing = max(lots, default=0) if Dice(seed).percent(_FAILING_RUNS) else 0
    values: dict[Knob, Datum] = {}
    for aim, dice, lot in zip(aims, rolls, lots, strict=True):
        values.update(zip(aim.knobs, aim.set(dice, lot == losing != 0), strict=True))
    return tuple(values[knob] for knob in knobs)
