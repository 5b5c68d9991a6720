"""Carrying `undef` across a cut.

A term with `undef` in it stands for a set of values. In a configuration its variables become *indices*: plain
unknowns that both sides share, so that words which are equal at every index are equal sets. Each step has new
indices, which keeps a word's values apart from those that it had in an earlier round.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Node, Truth, cone
from assay.proofs.llvm.choices import Choices

_MOST_CHOICES = 200_000  # in all the steps of a proof


class UndefSets:
    """`choices` has those of both sides, in every step."""

    def __init__(self, a: Terms) -> None:
        self._a, self._g = a, a.graph
        self.choices = Choices(a, "either", _MOST_CHOICES)
        self._origins: dict[Node, str] = {}  # of each index
        self._step = 0

    def next_step(self) -> None:
        self._step += 1

    def index(self, origin: str, width: int, place: object = 0) -> Node:
        self._origins[index := self._g.input(f"index!{self._step}!{origin}!{place}", width)] = origin
        return index

    def _indices(self, terms: Sequence[Any]) -> list[Node]:
        return [each for each in cone(terms) if each in self._origins] if self._origins else []

    def indexed(self, terms: Sequence[Any]) -> list[Any]:
        """The same set. The `n`th variable of each origin gets the same index, whatever term it is in."""
        seen, images = Counter[tuple[str, int]](), {}
        for each in self.choices.undefs(terms):
            seen[kind := (self.choices.made[each].origin, each.width)] += 1
            images[each] = self.index(*kind, (each.width, seen[kind]))
        return self._g.substituted(terms, images)

    def opened(self, terms: Sequence[Any]) -> list[Any]:
        """The same set again, for a run to use."""
        images = {x: self.choices.undef(x.width, self._origins[x]) for x in self._indices(terms)}
        return self._g.substituted(terms, images)

    def is_single(self, terms: Sequence[Any]) -> Truth:
        """The truth that these have the same values at another index."""
        g, images = self._g, {x: self._g.input(f"{x.data}!other", x.width) for x in self._indices(terms)}
        pairs = zip(terms, g.substituted(terms, images), strict=True)
        return self._a.all_of(
            g.equal(x, y) if x.width else g.negate(self._a.just_one(x, y)) for x, y in pairs if x is not y
        )
