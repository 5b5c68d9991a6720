"""Path conditions, kept as a tree so that most implications between them need no solver.

Paths merge at joins, so their number grows with the program and not with its runs. Effects are never
merged at all: each is logged with the path that it happened on, in the order of execution, and a
read looks back through the log. An entry from another branch does no harm, since its path is false.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Truth


class Path:
    """The runs that got here: those of `parent` in which `condition` holds."""

    __slots__ = ("_relative", "algebra", "condition", "depth", "joined", "jump", "parent", "truth")

    def __init__(self, algebra: Terms, condition: Truth = TRUE, parent: Path | None = None) -> None:
        self.algebra = algebra
        self.condition = condition
        self.parent: Path = parent or self
        self.depth: int = parent.depth + 1 if parent else 0
        self.truth: Truth = algebra.both(parent.truth, condition) if parent else condition
        self.joined: Sequence[tuple[Path, Truth]] = ()  # if it is their union, each with its selector
        self._relative: dict[Path, Truth] = {}  # the truths of other paths, among its runs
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

    def _below(self, ancestor: Path) -> Truth:
        """The truth of this path, among the runs of one that it comes from."""
        if not ancestor.depth and ancestor.condition is TRUE:
            return self.truth
        chain, path = [], self
        while path is not ancestor and path not in ancestor._relative:
            chain.append(path)
            path = path.parent
        truth = ancestor._relative.get(path, TRUE)
        for path in reversed(chain):
            truth = ancestor._relative[path] = self.algebra.both(truth, path.condition)
        return truth

    def _through(self, join: Path) -> Truth:
        """Likewise, among those of a join."""
        if self not in join._relative:
            a, parts = self.algebra, [(selector, self.given(each)) for each, selector in join.joined]
            is_alike = all(truth is parts[0][1] for _, truth in parts)
            join._relative[self] = parts[0][1] if is_alike else a.any_of(a.both(*each) for each in parts)
        return join._relative[self]

    def given(self, other: Path) -> Truth:
        """The truth of this path, among the runs of another."""
        ours, theirs = self.ancestor(other.depth), other.ancestor(self.depth)
        if ours is theirs:
            return TRUE if ours is self else self._below(other)
        while ours.depth and ours.parent is not theirs.parent:
            far = ours.jump is not theirs.jump
            ours, theirs = (ours.jump, theirs.jump) if far else (ours.parent, theirs.parent)
        if _are_opposite(ours, theirs):
            return FALSE
        if theirs.joined:
            return self._through(theirs)
        return self._below(ours.parent) if ours.depth else self.truth


def _are_opposite(one: Path, other: Path) -> bool:
    return one.algebra.negate(one.condition) is other.condition


def _selectors(
    top: Path, children: Mapping[Path, Collection[Path]], ends: Collection[Path]
) -> dict[Path, Truth]:
    """What tells each end from the others. A test that all of them pass, or just one, has no part in that."""
    found, pending = {}, [(top, TRUE, False)]
    while pending:
        path, truth, is_whole = pending.pop()
        found[path], below = truth, children.get(path, ())
        is_whole |= path in ends or len(below) > 2 or (len(below) == 2 and not _are_opposite(*below))
        counts = is_whole or len(below) == 2
        pending += [(x, top.algebra.both(truth, x.condition) if counts else truth, is_whole) for x in below]
    return found


def join(paths: Sequence[Path]) -> tuple[Path, dict[int, Truth]]:
    """The union of paths that exclude each other, and by its place what tells each from the rest.

    Neither those truths nor their order depend on checks that only end a run. So two programs that differ in
    their checks still compute the same terms.
    """
    a, tops, children = paths[0].algebra, dict.fromkeys(paths), defaultdict[Path, dict[Path, None]](dict)
    while len(tops) > 1:
        deepest = max(each.depth for each in tops)
        for each in [each for each in tops if each.depth == deepest]:
            del tops[each]
            tops[each.parent] = children[each.parent][each] = None
    (top,) = tops
    selectors = _selectors(top, children, set(paths))
    order = sorted(range(len(paths)), key=lambda at: getattr(selectors[paths[at]], "id", 0))
    conditions = {at: selectors[paths[at]] for at in order}
    if (path := top.where(a.any_of(paths[at]._below(top) for at in order))) is not top:
        path.joined = [(paths[at], truth) for at, truth in conditions.items()]
    return path, conditions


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
