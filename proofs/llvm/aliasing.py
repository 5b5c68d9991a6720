"""What `noalias` and `!tbaa` promise of the accesses that a run makes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import NamedTuple

from assay.bridges.llvm.read.syntax import AccessTag
from assay.proofs.core.state.paths import Path
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, known
from assay.proofs.llvm.contents import Datum
from assay.proofs.llvm.memory import Memory


class Access(NamedTuple):
    """`events` is the number of those before it, and `line` is where it stands."""

    truth: Truth
    place: Datum
    size: Node
    writes: bool
    tag: AccessTag | None
    events: Node
    line: str


class Aliasing:
    def __init__(self, memory: Memory, root: Path) -> None:
        self._memory, self._root, self._a, self._g = memory, root, memory.e.a, memory.e.g
        self.accesses: list[Access] = []
        self.escapes: list[tuple[Truth, Node]] = []  # the limits of each pointer that others may have got

    def _overlap(self, x: Access, y: Access) -> Truth:
        g, ours, theirs = self._g, x.place, y.place
        starts = (g.below(g.subtract(p.place.bits, q.place.bits), q.size) for p, q in ((x, y), (y, x)))
        return self._a.both(g.equal(ours.object, theirs.object), self._a.any_of(starts))

    def _is_local(self, access: Access) -> Truth:
        return self._a.any_of(truth for _, truth in self._memory.locals_in(access.place.object))

    def breaks_noalias(self) -> Iterator[Truth]:
        """Bytes that are written may not be reached both through a `noalias` parameter and otherwise."""
        a, g = self._a, self._g

        def parameter(limits: Node) -> Node:
            return g.extract(limits, 8, 8)

        @cache
        def may_be_based_on(x: Node, y: Node) -> Truth:
            escaped = a.any_of(a.both(truth, g.equal(parameter(each), y)) for truth, each in self.escapes)
            return a.both(g.equal(x, g.word(-1, 8)), a.either(g.is_zero(y), escaped))

        for x, y in combinations([each for each in self.accesses if self._is_local(each) is not TRUE], 2):
            ours, theirs = parameter(x.place.limits), parameter(y.place.limits)
            if (x.writes or y.writes) and (same := g.equal(ours, theirs)) is not TRUE:
                allowed = a.any_of((same, may_be_based_on(ours, theirs), may_be_based_on(theirs, ours)))
                yield a.unless(a.all_of((x.truth, y.truth, self._overlap(x, y))), allowed)

    def _typed(self) -> list[Access]:
        return [each for each in self.accesses if each.tag]

    def _excluded_pairs(self) -> Iterator[tuple[Access, Access]]:
        for x, y in combinations(self._typed(), 2):
            if (x.writes or y.writes) and x.tag and x.tag.excludes(y.tag):
                yield x, y

    def clashes(self) -> Iterator[tuple[Truth, str]]:
        """Each way for two accesses to meet whose tags say that they cannot."""
        for x, y in self._excluded_pairs():
            yield self._a.all_of((x.truth, y.truth, self._overlap(x, y))), f"the metadata `!tbaa` ({y.line})"

    def breaks_types(self, reads_too: bool) -> Truth:
        """The clashes that a proof takes as undefined behaviour.

        C lets memory change its type, so they leave out what a call separates or plainly has one address.
        """
        return self._a.any_of(
            self._a.unless(self._a.all_of((x.truth, y.truth, overlap)), self._is_local(x))
            for x, y in self._excluded_pairs()
            if x.events is y.events and (reads_too or (x.writes and y.writes))
            if (overlap := self._overlap(x, y)) is not TRUE
        )

    def _name(self, access: Access) -> Node:
        return self._memory.public(self._root, access.place.object)

    def new_promises(self, source: Aliasing) -> Iterator[tuple[Truth, str]]:
        """A tag also speaks of what callers and callees do, so the source must have one that says as much.

        That is not so in an object that never leaves the run, where it is enough that there is no clash.
        """
        a, g = self._a, self._g
        theirs = [(x, source._name(x), known(x.size) or 0) for x in source._typed()]
        for y in self._typed():
            name, size = self._name(y), known(y.size) or 0
            shared = a.any_of(
                a.all_of((x.truth, g.equal(name, other), self._starts_within(y, x, room - size)))
                for x, other, room in theirs
                if x.tag and x.tag.implies(y.tag) and x.writes >= y.writes and room >= size
            )
            private = a.both(self._is_local(y), g.is_zero(name))
            yield a.unless(y.truth, a.either(shared, private)), f"a new `!tbaa` tag ({y.line})"
        for x, y in self._excluded_pairs():
            if (local := self._is_local(x)) is not FALSE:
                yield (
                    a.all_of((local, x.truth, y.truth, self._overlap(x, y))),
                    f"a clash of `!tbaa` ({y.line})",
                )

    def _starts_within(self, inner: Access, outer: Access, slack: int) -> Truth:
        g, x, y = self._g, inner.place.bits, outer.place.bits
        return g.below(g.subtract(x, y), self._memory.e.word(slack + 1)) if slack else g.equal(x, y)
