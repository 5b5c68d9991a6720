"""Hypothesis strategies for Assay programs.

    @given(assay.strategies.modules(features=["loops", "floats"], size=40))
    def test_my_compiler(module): ...

They draw the tape that campaigns decode, one choice for each statement. A zero emits nothing and
leaves the other statements as they were, so Hypothesis shrinks a program by dropping statements.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from assay.oracle.generate.dice import EMPTY, SLOT_BYTES
from assay.oracle.generate.program import decode, slots_for
from assay.oracle.generate.settings import Settings, with_prerequisites
from assay.spec.features import FEATURES
from assay.spec.ir.module import Module
from assay.spec.ir.types import NUMBER_NAMED
from assay.spec.text.printer import print_module

__all__ = ["modules"]

_MOST_SIZE, _MOST_RUNS = 2000, 64  # Hypothesis limits the choices of one example
_GROUP = 4  # slots that the shrinker can empty in one step
_SLOT = st.binary(min_size=SLOT_BYTES, max_size=SLOT_BYTES)


def _names(what: str, given: Iterable[str] | None, known: Iterable[str]) -> list[str]:
    if isinstance(given, str):
        raise InvalidArgument(f"{what} is a collection of names, such as [{given!r}]")
    chosen = list(known if given is None else given)
    if unknown := [name for name in chosen if name not in known]:
        raise InvalidArgument(f"{unknown[0]!r} is not one of the {what}: {', '.join(known)}")
    return chosen


class _Example(Module):
    """Hypothesis shows a failing example by its `repr`, which here is code that makes it again."""

    def __repr__(self) -> str:
        return f"assay.parse(r'''\n{print_module(self)}''')"


def _module(groups: Sequence[Sequence[bytes]], settings: Settings) -> Module:
    """Hypothesis likes to repeat a value. Its place sets each slot apart, and never changes."""
    slots = enumerate(chain.from_iterable(groups))
    tape = [slot if slot == EMPTY else slot + place.to_bytes(2, "little") for place, slot in slots]
    example = _Example()
    vars(example).update(vars(decode(tape, settings).case().asserted()))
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
    `features` are those of `assay fuzz --features`. By default, every one of each is used. `size` is
    the typical number of instructions, and `runs` the most calls of `@main` that are asserted.
    """
    for what, number, most in (("size", size, _MOST_SIZE), ("runs", runs, _MOST_RUNS)):
        if type(number) is not int or not 1 <= number <= most:
            raise InvalidArgument(f"{what} is a whole number from 1 to {most}, not {number!r}")
    chosen = _names("types", types, NUMBER_NAMED)
    numbers = tuple(type for name, type in NUMBER_NAMED.items() if name in chosen)
    allowed = with_prerequisites(_names("features", features, FEATURES))
    if not any(each.is_int or "floats" in allowed for each in numbers):
        raise InvalidArgument("types must name an integer type, or a float type with the feature 'floats'")
    settings = Settings(size, allowed, numbers, runs=runs)
    slots = slots_for(settings)
    groups = [st.tuples(*[_SLOT] * min(_GROUP, slots - at)) for at in range(0, slots, _GROUP)]
    return (
        st.tuples(*groups)
        .map(lambda drawn: _module(drawn, settings))
        .filter(lambda module: bool(module.runs))
    )
