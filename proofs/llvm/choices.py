"""The open choices of one run, and `undef`.

An `undef` is a variable that each use replaces with a fresh one, so a term stands for the set of its
values. Every other choice is made once. The source may pick its variables, and the target may not.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Node, cone

_MOST_CHOICES = 4000
_NONE: frozenset[Node] = frozenset()
Group = tuple[object, ...]  # what made a choice: a kind, and then what tells it from others of that kind


class Choice(NamedTuple):
    """The other run's choices with the same `origin` and `group` are likely to stand for this one."""

    origin: str
    group: Group
    is_undef: bool


class Choices:
    def __init__(self, algebra: Terms, side: str, most: int = _MOST_CHOICES) -> None:
        self._a = algebra
        self._side, self._most = side, most
        self.made: dict[Node, Choice] = {}
        self.results: dict[Node, Node] = {}  # what a choice gave, where that is not its variable
        self.observed: dict[Group, Node] = {}  # the value that each group's sample has
        self._undefs: dict[Node, frozenset[Node]] = {}
        self._has_undefs = False

    def fresh(self, width: int, origin: str, group: Group, is_undef: bool = False) -> Node:
        if len(self.made) > self._most:
            raise OutsideModel("it makes too many uses of `undef`")
        variable = self._a.graph.input(f"choice!{self._side}!{len(self.made)}", width)
        self.made[variable] = Choice(origin, group, is_undef)
        self._undefs[variable] = frozenset((variable,)) if is_undef else _NONE
        self._has_undefs |= is_undef
        return variable

    def undef(self, width: int, origin: str = "undef") -> Node:
        return self.fresh(width, origin, ("use",), True)

    def undefs(self, terms: Sequence[Any]) -> list[Node]:
        if not self._has_undefs:
            return []
        known = self._undefs
        for node in cone(terms, known):
            if node not in known:
                sets = [known[each] for each in node.args if known[each]]
                known[node] = sets[0] if len(sets) == 1 else _NONE.union(*sets)
        found = _NONE.union(*(known[each] for each in terms if type(each) is Node))
        return sorted(found, key=lambda each: each.id)

    def _replaced(self, terms: Sequence[Any], images: dict[Node, Any]) -> list[Any]:
        found, pending = dict(images), [each for each in terms if type(each) is Node]
        above = set[Node]()
        while images and pending:
            if (node := pending.pop()) not in above and node not in images and self._undefs[node]:
                above.add(node)
                pending += node.args
        for node in sorted(above, key=lambda each: each.id):
            found[node] = self._a.graph.remade(node, found)
        return [found.get(each, each) if type(each) is Node else each for each in terms]

    def sample(self, terms: Sequence[Any], group: Group, stays_undef: bool = False) -> list[Any]:
        """One of the values that they can have together."""
        images = {x: self.fresh(x.width, self.made[x].origin, group, stays_undef) for x in self.undefs(terms)}
        sampled = self._replaced(terms, images)
        if sampled and type(sampled[0]) is Node:
            self.observed.setdefault(group, sampled[0])
        return sampled

    def filled(self, terms: Sequence[Any], bits: int) -> list[Any]:
        """With these bits for each `undef`."""
        return self._replaced(terms, {x: self._a.word(bits, x.width) for x in self.undefs(terms)})
