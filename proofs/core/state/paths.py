"""Path conditions, kept as a tree so that most implications between them need no solver.

Paths merge at joins, so their number grows with the program and not with its runs. Effects are never
merged at all: each is logged with the path that it happened on, in the order of execution, and a
read looks back through the log. An entry from another branch does no harm, since its path is false.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Truth


class Path:
    """The runs that got here: those of `parent` in which `condition` holds."""

    __slots__ = ("algebra", "condition", "depth", "jump", "parent", "truth")

    def __init__(self, algebra: Terms, condition: Truth = TRUE, parent: Path | None = None) -> None:
        self.algebra = algebra
        self.condition = condition
        self.parent: Path = parent or self
        self.depth: int = parent.depth + 1 if parent else 0
        self.truth: Truth = algebra.both(parent.truth, condition) if parent else condition
        # Skew-binary jump pointers find any ancestor in logarithmic time.
        self.jump: Path = self.parent
        if parent and parent.depth - parent.jump.depth == parent.jump.depth - parent.jump.jump.depth:
            self.jump = parent.jump.jump

    @property
    def dead(self) -> bool:
        return self.truth is FALSE

    def where(self, condition: Truth) -> Path:
        return self if condition is TRUE else Path(self.algebra, condition, self)

    def when(self, condition: Truth) -> Truth:
        return self.algebra.both(self.truth, condition)

    def ancestor(self, depth: int) -> Path:
        path = self
        while path.depth > depth:
            path = path.jump if path.jump.depth >= depth else path.parent
        return path

    def given(self, other: Path) -> Truth:
        """The truth of this path, among the runs of another."""
        ours, theirs = self.ancestor(other.depth), other.ancestor(self.depth)
        if ours is theirs:
            return TRUE if ours is self else self.truth
        while ours.depth and ours.parent is not theirs.parent:
            far = ours.jump is not theirs.jump
            ours, theirs = (ours.jump, theirs.jump) if far else (ours.parent, theirs.parent)
        return FALSE if self.algebra.negate(ours.condition) is theirs.condition else self.truth


def join(paths: Sequence[Path]) -> tuple[Path, list[Truth]]:
    """The union of paths that exclude each other, and what tells each from the rest."""
    a, ends = paths[0].algebra, list(paths)
    conditions = [TRUE] * len(paths)
    while any(end is not ends[0] for end in ends):
        deepest = max(end.depth for end in ends)
        for index, end in enumerate(ends):
            if end.depth == deepest:
                conditions[index], ends[index] = a.both(end.condition, conditions[index]), end.parent
    if len(paths) == 2 and a.negate(conditions[0]) is conditions[1]:
        return ends[0], conditions
    return ends[0].where(a.any_of(conditions)), conditions


class Register:
    """A word or a truth that changes during a run."""

    def __init__(self, initial: Any) -> None:
        self._initial = initial
        self._log: list[tuple[Path, Any]] = []

    def set(self, path: Path, value: Any) -> None:
        self._log.append((path, value))

    def get(self, path: Path) -> Any:
        value, later = self._initial, []
        for where, written in reversed(self._log):
            if (happened := where.given(path)) is TRUE:
                value = written
                break
            later.append((happened, written))
        for happened, written in reversed(later):
            value = path.algebra.choose(happened, written, value)
        return value
