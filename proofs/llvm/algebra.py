"""The terms of a translation, which keeps many truths as the bits of one small word."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import BITWISE, FALSE, Kind, Node, Truth, known

_MOST_FLAGS = 16


class _FlagGraph(Graph):
    """A test of some bits becomes a truth about each, most of which are then constant."""

    def _extract(self, x: Node, low: int, width: int) -> Any:
        if width == 1 and x.width <= _MOST_FLAGS and x.kind is Kind.CHOOSE:
            return self.choose(x.args[0], *(self.extract(each, low, 1) for each in x.args[1:]))
        if width == 1 and x.width <= _MOST_FLAGS and x.kind in BITWISE:
            return self.bitwise(x.kind, *(self.extract(each, low, 1) for each in x.args))
        return super()._extract(x, low, width)

    def equal(self, x: Node, y: Node) -> Truth:
        if known(y) == 0 and 1 < (word := self.narrow(x)).width <= _MOST_FLAGS:
            is_masked = word.kind is Kind.AND and any(known(each) for each in word.args)
            if is_masked or (word.kind is Kind.CONCAT and any(each.width == 1 for each in word.args)):
                some = FALSE
                for place in range(word.width):
                    some = self.either(some, self.is_set(word, place))
                return self.negate(some)
        return super().equal(x, y)


class Algebra(Terms):
    """The translation makes every open choice through a primitive, so those of the IR never show."""

    def __init__(self, poll: Callable[[], None]) -> None:
        super().__init__(poll)
        self.graph = _FlagGraph(poll)

    def any_word(self, width: int) -> Node:
        return self.word(0, width)
