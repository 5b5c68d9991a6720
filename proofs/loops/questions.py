"""The questions that one induction asks: of samples where they can answer, and otherwise of the solver."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from assay.proofs.core.solving.search import Search
from assay.proofs.core.solving.solver import Answer, Query, Solver, Status, TimeIsUp
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, cone, conjuncts, contradict
from assay.proofs.core.terms.samples import Model, Samples
from assay.proofs.loops.edges import unknowns_of
from assay.proofs.loops.product import Product

GUESS_SECONDS = 1.5  # for a question whose answer the proof may do without
_SAMPLES, _SAMPLES_OF_A_MODEL = 32, 12
_SHORT_CONTEXT = 12  # truths


class Allowance(Solver):
    """Its time limit can be set again."""

    def allow(self, seconds: float) -> None:
        self._end = time.process_time() + seconds


class Examples(NamedTuple):
    """Some rows of some samples."""

    samples: Samples
    rows: Sequence[int]


class Questions:
    """Each is asked with the source's open choices instantiated."""

    def __init__(self, product: Product, clock: Allowance, queries: list[Query] | None) -> None:
        self._product = product
        self._a = product.a
        self.clock, self.queries = clock, queries
        self._solver = Allowance(clock.seconds, queries)
        self._images: dict[Node, Any] = {}
        self._impossible: set[tuple[int, int]] = set()
        self._unknowns: dict[int, set[Node]] = {}
        self.samples = Samples(product.draw, [Model({})] * _SAMPLES)
        self._values: Sequence[Node] = ()
        self._borrowed: set[Node] = set()
        self._earlier: dict[Node, None] = {}
        self.steps: set[str] = set()

    def note_values(self, source: Collection[Node], target: Collection[Node]) -> None:
        """Those that each computed in its latest run."""
        self._earlier |= dict.fromkeys(self._values)
        self._values, narrow = list(target), self._a.graph.narrow
        self._borrowed |= set(map(narrow, source)).difference(map(narrow, target), self._earlier)

    def instantiate(self, choices: Mapping[Node, Any]) -> None:
        """No question may have been asked about these yet."""
        for choice, term in choices.items():
            assert choice not in self._images
            self._images[choice] = self.chosen(term)

    def chosen(self, term: Any) -> Any:
        if type(term) is not Node:
            return term
        for node in cone((term,), self._images):
            if node not in self._images:
                self._images[node] = self._a.graph.remade(node, self._images)
        return self._images[term]

    # Samples.

    def column(self, examples: Examples, term: Any) -> list[int]:
        whole = examples.samples.column(self.chosen(term))
        return [whole[row] for row in examples.rows]

    def where(self, truth: Truth, among: Examples | Samples) -> Examples:
        examples = among if isinstance(among, Examples) else Examples(among, range(len(among.models)))
        holds = self.column(examples, truth)
        return examples._replace(rows=[row for row, each in zip(examples.rows, holds, strict=True) if each])

    def imitate(self, samples: Samples, unknown: Node, terms: Sequence[Node]) -> None:
        """In some samples, give a new unknown the value of each of these terms. Few others are real."""
        columns = [samples.column(self.chosen(each)) for each in (unknown, *terms)]
        samples.assign(
            unknown, [each[row % len(columns)] for row, each in enumerate(zip(*columns, strict=True))]
        )

    def completions(self, model: Model) -> Samples:
        """Samples that agree with it, and differ in whatever it leaves open."""

        def draw(index: int, node: Node, keys: tuple[int, ...]) -> int:
            given = model.tables.get(node.data, {}).get(keys) if keys else model.variables.get(node.data)
            return self._product.draw(index, node, keys) if given is None else given

        return Samples(draw, [Model({})] * _SAMPLES_OF_A_MODEL)

    def examples(self, truth: Truth, samples: Samples) -> Examples | None:
        """Those in which it holds, or else new ones: none if the solver gave up, None if it never holds."""
        if (found := self.where(truth, samples)).rows:
            return found
        status, model = self.find(truth, [TRUE], GUESS_SECONDS)
        return None if status is Status.UNSAT else self.where(truth, self.completions(model))

    # The solver.

    def nearest(self, given: Truth, goals: Sequence[Truth]) -> Truth:
        """The part of a long context that speaks only of what the goals do."""
        if len(truths := conjuncts(given)) <= _SHORT_CONTEXT or any(each is TRUE for each in goals):
            return given
        wanted = unknowns_of(goals)
        for each in truths:
            if id(each) not in self._unknowns:
                self._unknowns[id(each)] = unknowns_of([each])
        return self._a.all_of(each for each in truths if self._unknowns[id(each)] <= wanted)

    def find(self, given: Truth, goals: Sequence[Truth], seconds: float | None = None) -> Answer:
        """A model of `given` and any of the goals."""
        self.clock.poll()
        assert not self._a.count_errors, "a shift's count must be masked"
        given, *goals = map(self.chosen, (given, *goals))
        known = self._impossible
        goals = [
            x
            for x in {id(x): x for x in goals}.values()
            if x is not FALSE and (id(given), id(x)) not in known and not contradict((given, x))
        ]
        if not goals:
            return Answer(Status.UNSAT)
        self._solver.allow(min(self.clock.seconds_left, seconds or self.clock.seconds))
        search = Search(
            self._a.graph, self.samples, self._solver, self._values, self._earlier, self._borrowed
        )
        premise = self._a.both(self._product.premise, self._product.assumptions([given, *goals]))
        whole = self._a.both(given, self.chosen(premise))
        try:
            is_plain = self._product.is_plainly_impossible(whole, goals, self._solver) or (
                (near := self.nearest(whole, goals)) is not whole
                and search.at_once(near, goals).status is Status.UNSAT
            )
            answer = Answer(Status.UNSAT) if is_plain else search.find(whole, goals)
        except TimeIsUp:
            return Answer(Status.UNKNOWN)
        self.steps |= search.steps
        if answer.status is Status.UNSAT:
            known.update((id(given), id(each)) for each in goals)
        return answer
