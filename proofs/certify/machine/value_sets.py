"""Value sets: guesses at the values that an address can have.

A guess only shapes the claim. Whoever uses one makes every other value a fault, so a wrong guess can
cost a proof and never gives one.
"""

from __future__ import annotations

from collections.abc import Sequence

from assay.proofs.core.encoding.bitvectors import BitVectors, cost
from assay.proofs.core.solving.solver import Solver
from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import Kind, Node, Truth, known, signed, terms_of
from assay.proofs.core.terms.samples import Samples

_WORK = 3_000_000
_MOST_VALUES = 300
_MOST_SPREAD = 1 << 12


class _Costly:
    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and (node.kind is Kind.ENTRY or cost(node) > 0)


class ValueSets:
    """`relevant` holds in the runs that the claim is about."""

    def __init__(self, graph: Graph, samples: Samples, solver: Solver, relevant: Truth) -> None:
        self._g = graph
        self._samples = samples
        self._solver = solver
        self._relevant = relevant
        self._bits = BitVectors(free=_Costly())
        self._found: dict[tuple[Node, int], Sequence[int] | None] = {}
        self.made = False  # whether more samples could change one

    def sampled(self, word: Node, truth: Truth) -> set[int]:
        """Read as signed, like all the values here."""
        self.made = True
        column = self._samples.column(word)
        return {
            signed(column[index], 64) for index in self._samples.where(self._g.both(truth, self._relevant))
        }

    def _solved(self, word: Node, truth: Truth) -> Sequence[int] | None:
        if (word, id(truth)) not in self._found:
            given = self._g.both(truth, self._relevant)
            self._found[word, id(truth)] = self._solver.values(word, given, _WORK, _MOST_VALUES, self._bits)
        return self._found[word, id(truth)]

    def values(self, word: Node, truth: Truth) -> list[int]:
        if (bits := known(word)) is not None:
            return [signed(bits, 64)]
        if (found := self._solved(word, truth)) is not None:
            return sorted(signed(each, 64) for each in found)
        constant, _ = terms_of(word)
        if (spread := self._g.add(word, -constant).most) < _MOST_SPREAD:
            return [signed(constant, 64) + each for each in range(spread + 1)]
        return sorted(self.sampled(word, truth))

    def possible(self, truth: Truth) -> bool:
        return (
            bool(self.sampled(self._g.word(0, 64), truth)) or self._solved(self._g.word(0, 64), truth) != []
        )
