"""Type unknowns, and every way of giving them types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from assay.fastimpl.rewrite.language.syntax import RuleError
from assay.fastimpl.rewrite.model import POINTER
from assay.spec.ir.location import Location
from assay.spec.ir.types import NUMBERS, Type

EVERY_TYPE = (*NUMBERS, POINTER)
MOST_TRIED = 50_000


def _spelled(types: Sequence[Type]) -> str:
    return " or ".join("ptr" if each is POINTER else each.name for each in types)


class Unknown:
    """A union-find cell. While a typing is being visited, `type` is what it gives this cell."""

    def __init__(self, types: Iterable[Type] = EVERY_TYPE) -> None:
        self._parent: Unknown | None = None
        self._types = tuple(types)
        self._chosen = self._types[0]

    @property
    def leader(self) -> Unknown:
        cell = self
        while cell._parent is not None:
            cell = cell._parent
        return cell

    @property
    def type(self) -> Type:
        return self.leader._chosen

    def restrict(self, types: Sequence[Type], at: Location) -> None:
        leader = self.leader
        left = tuple(each for each in leader._types if each in types)
        if not left:
            message = (
                f"the rule has no typing: this is {_spelled(leader._types)}, but must be {_spelled(types)}"
            )
            raise RuleError("no-typing", message, at)
        leader._types = left

    def unify(self, other: Unknown, at: Location) -> None:
        mine, theirs = self.leader, other.leader
        if mine is not theirs:
            mine.restrict(theirs._types, at)
            mine._parent, theirs._types = theirs, mine._types


Constraint = tuple[Sequence[Unknown], Callable[..., bool]]


def typings(unknowns: Iterable[Unknown], constraints: Sequence[Constraint], at: Location) -> Iterator[None]:
    """Stops at each typing under which every constraint holds."""
    leaders = list(dict.fromkeys(each.leader for each in unknowns))
    for leader in leaders:
        leader._chosen = leader._types[0]
    free = [leader for leader in leaders if len(leader._types) > 1]
    due: list[list[Constraint]] = [[] for _ in range(len(free) + 1)]
    for constraint in constraints:
        last = max((free.index(each.leader) + 1 for each in constraint[0] if each.leader in free), default=0)
        due[last].append(constraint)
    tried = 0

    def extend(count: int) -> Iterator[None]:
        nonlocal tried
        tried += 1
        if tried > MOST_TRIED:
            raise RuleError("size-limit", "the rule has too many typings; pin some of its types", at)
        if all(holds(*(each.type for each in cells)) for cells, holds in due[count]):
            if count == len(free):
                yield
                return
            for type in free[count]._types:
                free[count]._chosen = type
                yield from extend(count + 1)

    return extend(0)
