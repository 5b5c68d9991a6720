"""Instantiating the source's open choices: what the target made of each `freeze` of poison and each NaN.

A choice may be instantiated with any term over the inputs and the target's own unknowns. The source may
make any choice, so a poor term can only cost a proof. Samples say which are worth trying.

No term may depend on a probe, or on whether an external call ends the run. The claim uses those to look
at each byte, and at memory during each call, and one choice must serve for all of these.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from assay.proofs.core.state.execution import Choice, State
from assay.proofs.core.terms.node import Kind, Node, Truth, cone
from assay.proofs.core.terms.samples import Samples
from assay.spec.semantics import ieee

_MOST_TRIALS = 60  # for one choice


class Instantiation:
    """A term for each open choice of the source."""

    def __init__(self, source: State, target: State, samples: Samples) -> None:
        self._g = g = source.algebra.graph
        self._poll = source.algebra.poll
        self._samples = samples
        self._choices = source.choices
        self._dependent = {each.variable for each in self._choices}
        self._scanned = 0
        self._scan()
        held = cone(target.values) if self._choices else []
        self._values = [each for each in held if each.width and each not in self._dependent]
        self._nans = [each for each in self._values if each.kind is Kind.CHOOSE_NAN]
        self._freezes = [each for each in target.choices if each.frozen]
        self.terms: dict[Node, Node] = {}  # each may hold earlier choices
        self.images: dict[Node, Any] = {}  # none does
        for choice in self._choices:
            first = self._first_frozen(choice.frozen) if choice.frozen else self._first_nan(choice)
            self.terms[choice.variable] = self._without_endings(first)
            (self.images[choice.variable],) = g.substituted([self.terms[choice.variable]], self.images)

    def _scan(self) -> None:
        for node in self._g.nodes[self._scanned :] if self._choices else ():
            if not self._dependent.isdisjoint(node.args):
                self._dependent.add(node)
        self._scanned = len(self._g.nodes)

    def _without_endings(self, term: Node) -> Node:
        """Its value where no external call ends the run."""
        endings = (each for each in cone((term,)) if each.kind is Kind.ENTRY and each.data == "ending")
        image: Node = self._g.substituted([term], {each: self._g.word(0, each.width) for each in endings})[0]
        return image

    def _nearest_nans(self, real: Node) -> list[Node]:
        """Those that agree with it on the most samples. Off its path, even the same operation need not."""
        column = self._samples.column(real)
        scores = {
            each: sum(map(operator.eq, self._samples.column(each.args[0]), column))
            + (each.args[0].kind is real.kind)
            for each in self._nans
            if each.width == real.width
        }
        best = max((len(column) // 4, *scores.values()))
        return [each for each, score in scores.items() if score == best]

    def _first_frozen(self, operand: Node) -> Node:
        """The target's `freeze` of the same value, taken in order if it has several, or else that value."""
        (value,) = self._g.substituted([operand], self.images)
        column, used = self._samples.column(value), set(self.terms.values())
        alike = [
            each.result
            for each in self._freezes
            if each.result.width == value.width and self._samples.column(each.frozen) == column
        ]
        return next((each for each in alike if each not in used), alike[-1] if alike else operand)

    def _first_nan(self, choice: Choice) -> Node:
        """The NaN of the same operation, taken in order if the target has several."""
        if choice.result.kind is Kind.CHOOSE_NAN and choice.result.args[1] is choice.variable:
            (real,) = self._g.substituted([choice.result.args[0]], self.images)
            alike = [each for each in self._nans if each.args[0] is real]
            if alike := alike or self._nearest_nans(real):
                used = set(self.terms.values())
                return next((each for each in alike if each.args[1] not in used), alike[-1]).args[1]
        return next(self._candidates(choice), self._g.word(0, choice.variable.width))

    def samples(self, changed: dict[Node, Node] | None = None) -> Samples:
        self._scan()
        return self._samples.defining(self.terms | (changed or {}), self._dependent)

    def forget(self) -> None:
        """From now on the choices are inputs like any other."""
        self.terms, self.images = {}, {}

    def applied(self, roots: Sequence[Truth]) -> list[Truth]:
        return self._g.substituted(roots, self.images)

    def _candidates(self, choice: Choice) -> Iterator[Node]:
        """The target's values that equal the result in every sample where the choice does not matter."""
        g, width = self._g, choice.variable.width
        low, high = (self.samples({choice.variable: g.word(x, width)}).column(choice.result) for x in (0, -1))
        mask, seen = (1 << width) - 1, set[tuple[int, ...]]()
        upper_lanes = ((each, 32) for each in self._values if each.width == 64 and width == 32)
        for value, place in chain(((each, 0) for each in self._values), upper_lanes):
            if value.width < width and choice.frozen is None:
                continue
            column = tuple(each >> place & mask for each in self._samples.column(value))
            if column not in seen and all(
                x == y if y == z else choice.frozen is not None or ieee.is_quiet_nan(x, width)
                for x, y, z in zip(column, low, high, strict=True)
            ):
                seen.add(column)
                yield g.extract(value, place, width) if place else g.zext(value, width)

    def improve(self, violation: Truth) -> bool:
        """Change terms so that fewer samples violate the claim. It says whether any changed."""
        count = start = len(self.samples().where(violation))
        inside = set(cone((violation,)))
        for choice in self._choices:
            if not count or choice.variable not in inside:
                continue
            usual = (self._g.word(bits, choice.variable.width) for bits in (0, 1, -1))
            nans = (x.args[1] for x in self._nans if x.width == choice.variable.width and not choice.frozen)
            likely = map(self._without_endings, islice(chain(self._candidates(choice), nans), _MOST_TRIALS))
            for candidate in (*likely, *usual):
                self._poll()
                if (fewer := len(self.samples({choice.variable: candidate}).where(violation))) < count:
                    count, self.terms[choice.variable] = fewer, candidate
                if not count:
                    break
        self.images = {}
        for variable, term in self.terms.items():
            (self.images[variable],) = self._g.substituted([term], self.images)
        return count < start
