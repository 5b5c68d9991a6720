"""What a caller chooses about all programs, and the style that each program draws within that."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from assay.oracle.generate.random_source import RandomSource
from assay.spec.features import ALL_FEATURES, FEATURES
from assay.spec.ir.types import I1, NUMBERS, VECTOR_OF, Type

MOST_SIZE = 20_000

# A feature is of no use without one of these. The first is the one that asking for it brings in.
_NEEDS = {
    "growth": ("spaces",),
    "globals": ("slots",),
    "buffers": ("slots",),
    "externs": ("calls",),
    "promises": ("calls", "spaces", "globals"),
    "indirect_calls": ("calls",),
    **dict.fromkeys(("block_memory", "bounds", "capabilities", "records", "volatile"), ("spaces", "slots")),
}


def with_prerequisites(features: Iterable[str]) -> frozenset[str]:
    asked = frozenset(features)
    return asked | {needs[0] for name, needs in _NEEDS.items() if name in asked and asked.isdisjoint(needs)}


def usable(features: frozenset[str]) -> frozenset[str]:
    return features - {name for name, needs in _NEEDS.items() if features.isdisjoint(needs)}


@dataclass(frozen=True)
class Settings:
    """Conditions are `i1` and offsets `i64`, whatever `types` says."""

    size: int = 100  # typical instructions in a program
    features: frozenset[str] = ALL_FEATURES
    types: tuple[Type, ...] = NUMBERS
    rules: tuple[Any, ...] = ()  # a user's, which are planted far more often than the shipped ones
    runs: int = 4
    vector_percent: int = 30  # of programs, where the features allow them
    expression_percent: int = 0  # of programs that are only loops over deep expressions, likewise


class Style:
    """One program's part of the settings. Leaving much out lets what remains interact more."""

    def __init__(self, rng: RandomSource, settings: Settings, with_vectors: bool) -> None:
        keep = rng.among(40, 70, 85, 100)
        chosen = {
            name
            for name in FEATURES
            if (with_vectors if name == "vectors" else rng.percent(85 if name == "loops" else keep))
        }
        features = usable(with_prerequisites(chosen) & settings.features)
        allowed = [each for each in settings.types if each.is_int or "floats" in settings.features]
        if not any(each.is_int for each in allowed):
            features |= settings.features & {"floats"}
        self.types = [each for each in allowed if each.is_int or "floats" in features] or [I1]
        self.features = features - {"floats"} if all(each.is_int for each in self.types) else features
        weighted = [each for each in self.types for _ in range(1 if each is I1 else 2 + (each.bits > 16))]
        self.favourites = [rng.choice(weighted) for _ in range(rng.among(1, 2, 2, 3, 5))]
        self.integers = (
            [each for each in self.favourites if each.is_int and each is not I1]
            or [each for each in self.types if each.is_int and each is not I1]
            or [each for each in self.types if each.is_int]
            or [I1]
        )
        self.paged = False  # whether its first space is
        self.most_params = rng.among(3, 5, 6, 8, 12, 20)
        self.most_results = rng.among(1, 2, 3, 5, 8)
        self.constants = rng.among(10, 25, 25, 45)  # the percentage of operands
        self.vectors = [VECTOR_OF[each] for each in self.types if each is not I1 and "vectors" in features]
        self.vectors = [each for each in self.vectors if each.integers.lane in self.types]
        self._favourite_vectors = [rng.choice(self.vectors) for _ in self.vectors[:2]]

    def type(self, rng: RandomSource) -> Type:
        return rng.choice(self.favourites if rng.percent(88) else self.types)

    def vector(self, rng: RandomSource) -> Type:
        return rng.choice(self._favourite_vectors if rng.percent(75) else self.vectors)

    def value_type(self, rng: RandomSource) -> Type:
        """A number's or a vector's."""
        return self.vector(rng) if self.vectors and rng.percent(50) else self.type(rng)
