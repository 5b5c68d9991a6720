"""Value sets: guesses at the values that an address can have.

A guess only shapes the claim. Whoever uses one makes every other value a fault, so a wrong guess can
cost a proof and never gives one.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product, starmap

from assay.proofs.core.encoding.bitvectors import BitVectors, cost
from assay.proofs.core.solving.solver import Solver
from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import Kind, Node, Truth, cone, conjuncts, known, signed, terms_of
from assay.proofs.core.terms.samples import Samples, operation

_WORK = 3_000_000
_MOST_VALUES = 300
_MOST_SPREAD = 1 << 12


class _Costly:
    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and (node.kind is Kind.ENTRY or cost(node) > 0)


class _Truths:
    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and not node.width


def _choices(word: Node) -> set[int] | None:
    """Its values, if it only chooses among constants."""
    found: dict[Node, set[int]] = {}
    for node in (each for each in cone((word,), _Truths()) if each.width):
        if node.kind is Kind.CONSTANT:
            found[node] = {node.data}
        elif node.kind is Kind.CHOOSE:
            found[node] = found[node.args[1]] | found[node.args[2]]
        elif node.kind is not Kind.ENTRY and sum(len(found[each]) > 1 for each in node.args) == 1:
            found[node] = set(starmap(operation(node), product(*map(found.__getitem__, node.args))))
        else:
            return None
    return found[word]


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

    def _indexed(self, word: Node, truth: Truth) -> list[int] | None:
        """If it is a place in a table, whose index the truth compares with a constant."""
        g, (start, terms) = self._g, terms_of(word)
        if len(parts := list(terms)) != 1:
            return None
        ((index, scale),) = parts
        for test in (x.args[0] for x in conjuncts(truth) if type(x) is Node and x.kind is Kind.NOT):
            last = known(test.args[0]) if test.kind is Kind.BELOW else None
            if last is not None and last < _MOST_VALUES and g.narrow(test.args[1]) is g.narrow(index):
                return [start + scale * each for each in range(last + 1)]
        return None

    def plain_values(self, word: Node, truth: Truth) -> list[int]:
        """As `values`, but perhaps with more. That spares the solver, for a jump through a table."""
        found = self._indexed(word, truth) or _choices(word)
        return sorted({signed(x % (1 << 64), 64) for x in found}) if found else self.values(word, truth)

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
