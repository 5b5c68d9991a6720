"""A claim, and the search for its counterexample where the source has open choices.

A counterexample must hold whatever the source chooses. So the query is stated for a few instantiations of
the choices, which is enough for a proof. When some other instantiation explains a model, it joins the few
(counterexample-guided quantifier instantiation).

A *probe* says where in memory to look for the violation. It is picked after the choices, so each
instantiation gets its own: with one probe for all, a choice that is right for just one byte would count.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import z3

from assay.proofs.core.corner_values import word_samples
from assay.proofs.core.encoding.bitvectors import BitVectors
from assay.proofs.core.encoding.expressions import Theory
from assay.proofs.core.open_choices import Instantiation
from assay.proofs.core.solving.solver import Answer, Solver, Status
from assay.proofs.core.state.execution import Behaviour
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FLOAT_KINDS, TRUE, Kind, Node, Truth, cone
from assay.proofs.core.terms.samples import Model, Samples

_MOST_ROUNDS = 10  # enough to learn a word a byte at a time
_SAMPLES = 160


class Claim(NamedTuple):
    """It holds if, whenever `premise` does, some open choices of the source make `violation` false."""

    violation: Truth
    premise: Truth = TRUE  # cheap to solve alone, and free of the source's choices
    constants: Sequence[str] = ()  # the variables that the premise may leave only a few values
    source: Behaviour | None = None
    target: Behaviour | None = None  # it suggests those choices


def _zero(index: int, node: Node, keys: tuple[int, ...]) -> int:
    return 0


class Goal:
    """A claim in one case. A counterexample makes `truth` hold for all of the source's choices."""

    def __init__(self, terms: Terms, claim: Claim) -> None:
        self.terms = terms
        self.claim = claim
        fails = terms.any_of((terms.both(claim.premise, claim.violation), *terms.count_errors))
        self.truth = terms.all_of((*terms.assumptions, fails))
        self._choices = [each.variable for each in claim.source.state.choices] if claim.source else []
        self._probes = [word for name, word in terms.variables.items() if name.startswith("probe!")]
        others = {*self._choices, *self._probes}
        self._inputs = [word for word in terms.variables.values() if word not in others]
        self._instances: list[tuple[Truth, list[Node]]] = []  # each with its probes
        self.has_choices = bool(self._choices)

    @cached_property
    def samples(self) -> Samples:
        """Corner values for the inputs that are neither choices nor probes."""
        names = [
            each.data
            for each in self._inputs
            if each.kind is Kind.VARIABLE and each.data not in self.terms.choices
        ]
        widths = [self.terms.variables[name].width for name in names]
        has_floats = any(each.kind in FLOAT_KINDS for each in cone((self.truth,)))
        rows = word_samples(widths, has_floats, _SAMPLES)
        return Samples(_zero, [Model(dict(zip(names, row, strict=True))) for row in rows])

    def completed(self, model: Model) -> Model:
        """With the notes, and with 0 for each input that the query did not mention."""
        whole = Samples(_zero, [model]).model(0, self.terms.reported)
        tables = {name: {**entries, **model.tables.get(name, {})} for name, entries in whole.tables.items()}
        return Model(whole.variables, tables)

    def _instantiate(self, choices: Mapping[Node, Node]) -> None:
        """A choice that is left out is 0."""
        a, prefix = self.terms, len(self._instances) or ""
        probes = [a.variable(f"{prefix}{each.data}", 64) for each in self._probes]
        images = {each: choices.get(each, a.word(0, each.width)) for each in self._choices}
        images.update(zip(self._probes, probes, strict=True))
        self._instances.append((a.graph.substituted([self.truth], images)[0], probes))

    def _instantiate_first(self, source: Behaviour, target: Behaviour) -> None:
        """With what the target made of each choice, with each of its results, and with their negations."""
        g = self.terms.graph
        self._instantiate(Instantiation(source.state, target.state, self.samples).images)
        for result in (each.bits for each in target.results[:4]):
            if choices := [each for each in self._choices if each.width == result.width]:
                for word in (result, g.add(result, 1 << result.width - 1)):
                    self._instantiate(dict.fromkeys(choices, word))

    @property
    def instantiated(self) -> Truth:
        """It follows from `truth` for all choices, and mentions none."""
        source, target = self.claim.source, self.claim.target
        if not self.has_choices:
            return self.truth
        if not self._instances and source and target:
            self._instantiate_first(source, target)
        elif not self._instances:
            self._instantiate({})
        return self.terms.all_of(truth for truth, _ in self._instances)

    def _explained(self, model: Model) -> Truth:
        """The truth, of the choices, that they leave no violation at any of the model's probes."""
        g, values = self.terms.graph, Samples(_zero, [model])

        def fixed(word: Node) -> Node:
            return g.word(values.column(word)[0], word.width)

        inputs = {each: fixed(each) for each in self._inputs}
        places = dict.fromkeys(tuple(map(fixed, probes)) for _, probes in self._instances)
        images = (inputs | dict(zip(self._probes, place, strict=True)) for place in places)
        truths = [g.negate(g.substituted([self.truth], each)[0]) for each in images]
        for table, width in {entry.table: entry.width for entry in self.terms.lookups}.items():
            for keys, bits in model.tables[table].items():
                entry = g.input(table, width, [g.word(key, 64) for key in keys])
                truths.append(g.equal(entry, g.word(bits, width)))
        return self.terms.all_of(truths)

    def solve(self, solver: Solver, work: int | None) -> Answer:
        """Exactly, over bit-vectors. A model holds for all choices."""
        for _ in range(_MOST_ROUNDS):
            answer = solver.check(self.instantiated, work)
            if answer.status is not Status.SAT or not self.has_choices:
                return answer
            model = self.completed(answer.model)
            status, choices = solver.check(self._explained(model), work)
            if status is not Status.SAT:
                return answer if status is Status.UNSAT else Answer(status)
            numbers = {x: self.terms.word(choices.variables.get(x.data, 0), x.width) for x in self._choices}
            self._instantiate(numbers)
            # A choice that equals some input is likely to be that input, whatever its value.
            named = {(x.width, model.variables.get(x.data)): x for x in self._inputs}
            self._instantiate({x: named.get((n.width, n.data), n) for x, n in numbers.items()})
        return self._quantified(solver, work)

    def _quantified(self, solver: Solver, work: int | None) -> Answer:
        bits = BitVectors()
        always = z3.ForAll([bits.encode(each) for each in self._choices], bits.encode(self.truth))
        if bits.theory is not Theory.BITS or self._probes:
            return Answer(Status.UNKNOWN)
        return solver.ask(always, Theory.QUANTIFIED, work, bits.reported)
