"""The bytes of objects, as a log of writes. A byte of a pointer is that of its address, with its object."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from assay.bridges.llvm.translate.primitives import Cell
from assay.proofs.core.state.paths import Path
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth


class Datum(NamedTuple):
    """A number, a byte, or a pointer with its offset as the bits. A number has the object 0."""

    bits: Node
    poison: Truth
    object: Node
    limits: Node


def choose(a: Terms, p: Truth, x: Datum, y: Datum) -> Datum:
    if p is TRUE or p is FALSE:
        return x if p is TRUE else y
    poison = a.choose(p, x.poison, y.poison)
    if x.poison is TRUE or y.poison is TRUE:
        return (y if x.poison is TRUE else x)._replace(poison=poison)
    return Datum(
        a.choose(p, x.bits, y.bits), poison, a.choose(p, x.object, y.object), a.choose(p, x.limits, y.limits)
    )


def first_of(a: Terms, cases: Sequence[tuple[Truth, Datum]]) -> Datum:
    """The last needs no test."""
    found = cases[-1][1]
    for condition, datum in reversed(cases[:-1]):
        found = choose(a, condition, datum, found)
    return found


Bytes = Callable[[Node, Node], Datum]  # from an object and an offset


class Store(NamedTuple):
    """`bits` are those that memory gets: for a pointer, its address."""

    offset: Node
    cell: Cell
    value: Datum
    bits: Node


class Fill(NamedTuple):
    offset: Node
    size: Node
    byte: Datum


class Restart:
    """The start of a lifetime, which leaves the whole object unwritten."""


class Write(NamedTuple):
    """It `hits` some objects, and `covers` some of their offsets. `digest` has all that decides it.

    A callee's write has `unknown`, which gives a whole value that it left, and which of its bytes are poison.
    """

    path: Path
    hits: Callable[[Node], Truth]
    covers: Callable[[Node, Node], Truth]
    byte: Bytes
    digest: Callable[[], Sequence[Any]]
    store: Store | Fill | Restart | None = None
    unknown: Callable[[Node, Node, Cell], tuple[Datum, Node]] | None = None


class Contents:
    """Those of one object, or of all that are not local. A *version* is a length of the log."""

    def __init__(self, algebra: Terms, initial: Bytes) -> None:
        self._a = algebra
        self._initial = initial
        self.log: list[Write] = []

    def as_now(self) -> Contents:
        """A copy that later writes leave alone."""
        copy = Contents(self._a, self._initial)
        copy.log = self.log[:]
        return copy

    def byte(self, path: Path, object: Node, offset: Node, version: int | None = None) -> Datum:
        a, cases = self._a, []
        for write in reversed(self.log[:version]):
            if (hits := write.hits(object)) is not FALSE and (
                covers := write.covers(object, offset)
            ) is not FALSE:
                cases.append((a.all_of((write.path.given(path), hits, covers)), write.byte(object, offset)))
                if cases[-1][0] is TRUE:
                    return first_of(a, cases)
        return first_of(a, [*cases, (TRUE, self._initial(object, offset))])

    def load(
        self,
        path: Path,
        object: Node,
        offset: Node,
        cell: Cell,
        join: Callable[[list[Datum]], Datum],
    ) -> Datum:
        """`join` makes the value from its bytes, where it was not stored whole."""
        a, g, cases, version = self._a, self._a.graph, [], len(self.log)
        places = [g.add(offset, at) for at in range(cell.size)]
        for write in reversed(self.log):
            hits, store = write.hits(object), write.store
            if (
                hits is not FALSE
                and isinstance(store, Store)
                and store.offset is offset
                and store.cell[:2] == cell[:2]
            ):
                cases.append((a.both(write.path.given(path), hits), store.value))
                if cases[-1][0] is TRUE:
                    return first_of(a, cases)
            elif hits is not FALSE and any(write.covers(object, each) is not FALSE for each in places):
                break
            version -= 1
        return first_of(
            a, [*cases, (TRUE, join([self.byte(path, object, each, version) for each in places]))]
        )

    def digest(self, path: Path, object: Node | None, mix: Callable[[Sequence[Any]], Node]) -> Node:
        """A word that is equal after equal writes: to one object, or to any."""
        a, found = self._a, self._a.word(0, 64)
        for write in self.log:
            if (hits := TRUE if object is None else write.hits(object)) is not FALSE:
                found = a.choose(a.both(write.path.given(path), hits), mix([found, *write.digest()]), found)
        return found
