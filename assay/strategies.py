"""Hypothesis strategies for Assay programs.

    @given(assay.strategies.modules(features=["loops", "floats"], size=40))
    def test_my_compiler(module): ...

A seed gives the tape that campaigns decode. The other choices say whether to keep each statement,
and then each instruction, edge and result, so Hypothesis shrinks a program by taking parts away.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from assay.oracle.generate.program import decode, slots_for
from assay.oracle.generate.random_source import EMPTY, RandomSource
from assay.oracle.generate.settings import Settings, with_prerequisites
from assay.oracle.reduce.candidate import Best
from assay.oracle.reduce.prune import pruned
from assay.spec.features import FEATURES
from assay.spec.ir.module import Module
from assay.spec.ir.types import NUMBER_NAMED
from assay.spec.text.printer import print_module

__all__ = ["modules"]

_MOST_SIZE, _MOST_RUNS = 500, 64  # Hypothesis limits the choices of one example
_GROUP = 4  # choices, or groups of them, that the shrinker can make false in one step
_NEARLY_ALWAYS = 0.9999


class _Keep(st.SearchStrategy[bool]):
    """True when it is generated, and false when it is shrunk."""

    def do_draw(self, data: Any) -> bool:
        return bool(data.draw_boolean(_NEARLY_ALWAYS))


@cache
def _keeps(count: int) -> st.SearchStrategy[list[bool]]:
    """Nested in groups, so that the shrinker tries large parts first."""
    if count <= _GROUP:
        return st.tuples(*[_Keep()] * count).map(list)
    width = -(-count // _GROUP)
    parts = (_keeps(min(width, count - at)) for at in range(0, count, width))
    return st.tuples(*parts).map(lambda drawn: [keep for part in drawn for keep in part])


def _names(what: str, given: Iterable[str] | None, known: Iterable[str]) -> list[str]:
    if isinstance(given, str):
        raise InvalidArgument(f"{what} is a collection of names, such as [{given!r}]")
    chosen = list(known if given is None else given)
    if unknown := [name for name in chosen if name not in known]:
        raise InvalidArgument(f"{unknown[0]!r} is not one of the {what}: {', '.join(known)}")
    return chosen


@lru_cache(maxsize=2)
def _decoded(tape: tuple[bytes, ...], settings: Settings) -> Best:
    return Best(decode(tape, settings).case())


@st.composite
def _modules(draw: st.DrawFn, settings: Settings) -> Module:
    style, *slots = RandomSource(draw(st.binary(min_size=4, max_size=4))).tape(slots_for(settings))
    kept = (slot if keep else EMPTY for slot, keep in zip(slots, draw(_keeps(len(slots))), strict=True))
    case = pruned(_decoded((style, *kept), settings), lambda parts: draw(_keeps(parts)))
    if case is None or not case.runs:
        reject()
    example = case.asserted()
    # Hypothesis shows a failing example by its `repr`, which here is code that makes it again.
    example.spell = lambda module: f"assay.parse(r'''\n{print_module(module)}''')"
    return example


def modules(
    *,
    types: Iterable[str] | None = None,
    features: Iterable[str] | None = None,
    size: int = 50,
    runs: int = 4,
) -> st.SearchStrategy[Module]:
    """Valid modules that have no undefined behaviour, whose assertions give the expected outcomes.

    `types` names the number types to compute in; conditions are `i1`, and offsets `i64`, regardless.
    `features` are those of `assay fuzz --features`. By default all are used but `vectors`, which an
    implementation must ask for. `size` is the typical number of instructions, and
    `runs` the most calls of `@main` that are asserted.
    """
    for what, number, most in (("size", size, _MOST_SIZE), ("runs", runs, _MOST_RUNS)):
        if type(number) is not int or not 1 <= number <= most:
            raise InvalidArgument(f"{what} is a whole number from 1 to {most}, not {number!r}")
    chosen = _names("types", types, NUMBER_NAMED)
    numbers = tuple(type for name, type in NUMBER_NAMED.items() if name in chosen)
    allowed = with_prerequisites(_names("features", features, FEATURES))
    allowed -= {"vectors"} if features is None else set()
    if not any(each.is_int or "floats" in allowed for each in numbers):
        raise InvalidArgument("types must name an integer type, or a float type with the feature 'floats'")
    return _modules(Settings(size, allowed, numbers, runs=runs, vector_percent=75))
