"""Memory that is reached at known offsets: the stack, and the words of a call."""

from __future__ import annotations

from collections.abc import Sequence

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Node, Truth


def merged(a: Terms, conditions: Sequence[Truth], words: Sequence[Node]) -> Node:
    """The word of the first condition that holds. The last needs no test."""
    found = words[-1]
    for index in reversed(range(len(words) - 1)):
        found = a.choose(conditions[index], words[index], found)
    return found


class WordMemory:
    """Words of 8 bytes, by their offset. One that is missing holds arbitrary bits."""

    def __init__(self, a: Terms, words: dict[int, Node] | None = None) -> None:
        self._a = a
        self.words = words or {}

    def copy(self) -> WordMemory:
        return WordMemory(self._a, dict(self.words))

    def _word(self, at: int) -> Node:
        if at not in self.words:
            self.words[at] = self._a.havoc(64)
        return self.words[at]

    def read(self, offset: int, size: int) -> Node:
        g, end, parts = self._a.graph, offset + size, []
        for at in range(offset & -8, end, 8):
            first = max(at, offset)
            parts.append(g.extract(self._word(at), 8 * (first - at), 8 * (min(at + 8, end) - first)))
        return g.concat(parts)

    def write(self, offset: int, value: Node) -> None:
        g, end = self._a.graph, offset + value.width // 8
        for at in range(offset & -8, end, 8):
            first, last = max(at, offset), min(at + 8, end)
            parts = [g.extract(value, 8 * (first - offset), 8 * (last - first))]
            if first > at:
                parts.insert(0, self.read(at, first - at))
            if last < at + 8:
                parts.append(self.read(last, at + 8 - last))
            self.words[at] = g.concat(parts)

    def write_if(self, truth: Truth, offset: int, value: Node) -> None:
        self.write(offset, self._a.choose(truth, value, self.read(offset, value.width // 8)))

    def forget_below(self, offset: int) -> None:
        self.words = {at: word for at, word in self.words.items() if at >= offset}

    @staticmethod
    def merged(a: Terms, conditions: Sequence[Truth], all: Sequence[WordMemory]) -> WordMemory:
        offsets = sorted({at for each in all for at in each.words})
        return WordMemory(a, {at: merged(a, conditions, [each._word(at) for each in all]) for at in offsets})
