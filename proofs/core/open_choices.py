"""Answers to the IR's open choices: for each `freeze` of poison and each NaN, what the code made of it.

An answer is any term over the inputs and the code's own unknowns. The IR may make any choice, so a poor
answer can only cost a proof. Samples say which are worth trying.

No answer may depend on a probe, or on whether an external call ends the run. The claim uses those to look
at each byte, and at memory during each call, and one choice must serve for all of these.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from assay.proofs.certify.machine.executor import MachineRun
from assay.proofs.core.state.execution import State
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Kind, Node, Truth, cone
from assay.proofs.core.terms.samples import Samples
from assay.spec.ops import table
from assay.spec.semantics import ieee

_MOST_TRIALS = 60  # for one choice


class _Open(NamedTuple):
    """`frozen` is the operand of a `freeze`, and None for a NaN."""

    variable: Node
    result: Node
    frozen: Node | None


class Answers:
    def __init__(self, a: Terms, source: State, run: MachineRun, samples: Samples) -> None:
        self._g = g = a.graph
        self._samples = samples
        notes = (each for each in a.notes if each.table.startswith("chosen!"))
        self._choices = [
            _Open(
                a.variables[choice.name],
                note.word,
                choice.operands[0]
                if choice.instruction and choice.instruction.op.opcode is table.FREEZE
                else None,
            )
            for choice, note in zip(source.choices, notes, strict=True)
        ]
        self._dependent = {each.variable for each in self._choices}
        self._scanned = 0
        self._scan()
        held = cone(run.values) if self._choices else []
        self._values = [each for each in held if each.width and each not in self._dependent]
        self._nans = [each for each in self._values if each.kind is Kind.CHOOSE_NAN]
        self.terms: dict[Node, Node] = {}  # each may hold earlier choices
        self._images: dict[Node, Any] = {}
        for choice in self._choices:
            self.terms[choice.variable] = self._blind(choice.frozen or self._first(choice))
            (self._images[choice.variable],) = g.substituted([self.terms[choice.variable]], self._images)

    def _scan(self) -> None:
        for node in self._g.nodes[self._scanned :] if self._choices else ():
            if not self._dependent.isdisjoint(node.args):
                self._dependent.add(node)
        self._scanned = len(self._g.nodes)

    def _blind(self, term: Node) -> Node:
        """Its value where no external call ends the run."""
        endings = (each for each in cone((term,)) if each.kind is Kind.ENTRY and each.data == "ending")
        blind: Node = self._g.substituted([term], {each: self._g.word(0, each.width) for each in endings})[0]
        return blind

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

    def _first(self, choice: _Open) -> Node:
        """The NaN of the same operation, taken in order if the code has several."""
        if choice.result.kind is Kind.CHOOSE_NAN and choice.result.args[1] is choice.variable:
            (real,) = self._g.substituted([choice.result.args[0]], self._images)
            alike = [each for each in self._nans if each.args[0] is real]
            if alike := alike or self._nearest_nans(real):
                used = set(self.terms.values())
                return next((each for each in alike if each.args[1] not in used), alike[-1]).args[1]
        return next(self._candidates(choice), self._g.word(0, choice.variable.width))

    def samples(self, changed: dict[Node, Node] | None = None) -> Samples:
        self._scan()
        return self._samples.defining(self.terms | (changed or {}), self._dependent)

    def applied(self, roots: Sequence[Truth]) -> list[Truth]:
        return self._g.substituted(roots, self._images)

    def _candidates(self, choice: _Open) -> Iterator[Node]:
        """The code's values that equal the result in every sample where the choice does not matter."""
        g, width = self._g, choice.variable.width
        low, high = (self.samples({choice.variable: g.word(x, width)}).column(choice.result) for x in (0, -1))
        mask, seen = (1 << width) - 1, set[tuple[int, ...]]()
        for value in self._values:
            if value.width < width and choice.frozen is None:
                continue
            column = tuple(each & mask for each in self._samples.column(value))
            if column not in seen and all(
                x == y if y == z else choice.frozen is not None or ieee.is_quiet_nan(x, width)
                for x, y, z in zip(column, low, high, strict=True)
            ):
                seen.add(column)
                yield g.zext(value, width)

    def improve(self, violation: Truth, poll: Callable[[], None]) -> bool:
        """Change answers so that fewer samples violate the claim. It says whether any changed."""
        count = start = len(self.samples().where(violation))
        inside = set(cone((violation,)))
        for choice in self._choices:
            if not count or choice.variable not in inside:
                continue
            usual = (self._g.word(bits, choice.variable.width) for bits in (0, 1, -1))
            nans = (x.args[1] for x in self._nans if x.width == choice.variable.width and not choice.frozen)
            likely = map(self._blind, islice(chain(self._candidates(choice), nans), _MOST_TRIALS))
            for candidate in (*likely, *usual):
                poll()
                if (fewer := len(self.samples({choice.variable: candidate}).where(violation))) < count:
                    count, self.terms[choice.variable] = fewer, candidate
                if not count:
                    break
        self._images = {}
        for variable, term in self.terms.items():
            (self._images[variable],) = self._g.substituted([term], self._images)
        return count < start
