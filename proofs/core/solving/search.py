"""Deciding whether a truth can hold, when its two sides are nearly the same circuit.

1. Every costly operation starts abstract. Where a model is no real one, the operations that it got
   wrong become exact, the cheapest first.
2. A term of the source that the samples cannot tell from one of the target's is a likely lemma. Once it is
   proved, over unknowns for what the two share, the target's term takes its place. The costly operations
   above then coincide again.
3. What remains is stated over the integers, which suit addresses, products and quotients, and at last
   goes through the whole portfolio.

Only "no model" from z3 is a proof. A model is real if the terms themselves say so.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from typing import Any

from assay.proofs.core.encoding.bitvectors import BitVectors, cost
from assay.proofs.core.encoding.expressions import Theory
from assay.proofs.core.encoding.integers import Integers, NoEncoding
from assay.proofs.core.solving.claim import Claim
from assay.proofs.core.solving.portfolio import Portfolio
from assay.proofs.core.solving.solver import Answer, Solver, Status, TimeIsUp
from assay.proofs.core.terms.copying import copy_truth
from assay.proofs.core.terms.graph import Graph
from assay.proofs.core.terms.node import DIVISIONS, FALSE, SHIFTS, TRUE, Kind, Node, Truth, cone
from assay.proofs.core.terms.samples import Model, Samples, operation
from assay.proofs.report import Verdict

_FIRST_WORK, _LEMMA_WORK, _SECOND_WORK = 500_000, 600_000, 5_000_000
_INTEGER_WORK, _COARSE_WORK = 1_500_000, 500_000
_CHEAP, _DEAREST = 1, 9
_SEEN_THROUGH = (Kind.CONSTANT, Kind.CONCAT, Kind.SEXT, Kind.EXTRACT)
_INPUTS = (Kind.CONSTANT, Kind.VARIABLE)
_WIDTHS = (64, 32, 16, 8)
_FEWEST_VALUES = 2
_MOST_CANDIDATES = 2
_MOST_FAILURES = 4  # of the lemmas that one term is part of
_LARGEST_LEMMA, _LARGE_GOAL, _SMALL_CLAIM = 80, 100, 800  # terms
_ARITHMETIC = (*DIVISIONS, Kind.PRODUCT, Kind.SUM)


Attempt = Callable[[Truth], Answer]
_NO_ANSWER = Answer(Status.UNKNOWN)


def _is_data(node: Node) -> bool:
    """Whether it is unlikely to be part of an address whose bounds matter."""
    if node.kind is Kind.CONCAT:
        return sum(each.kind is not Kind.CONSTANT for each in node.args) > 1
    is_byte = node.kind is Kind.CHOOSE and node.width == 8
    return is_byte or node.kind is Kind.XOR or node.kind in SHIFTS or (node.width > 0 and cost(node) > 0)


def _is_probe(node: Node) -> bool:
    return node.kind is Kind.VARIABLE and "probe!" in node.data


def _bounds_a_probe(node: Node) -> bool:
    return node.kind is Kind.BELOW and _is_probe(node.args[0])


def _share_bound(node: Node, equal: Node) -> None:
    """With a term that has the same value for all inputs."""
    if node.most < equal.most:
        equal.most, equal.has_lemma = node.most, True


class _Linear(Integers):
    @property
    def theory(self) -> Theory:
        return Theory.INTEGERS if self.arithmetic.products or self.arithmetic.divisions else Theory.LINEAR


class Search:
    """`steps` collects those that the answers needed.

    `values` are the target's latest, and `earlier` the rest. They may hold `borrowed` terms of the source.
    """

    def __init__(
        self,
        graph: Graph,
        samples: Samples,
        solver: Solver,
        values: Sequence[Node],
        earlier: Collection[Node] = (),
        borrowed: Collection[Node] = (),
    ) -> None:
        self._earlier, self._borrowed = earlier, borrowed
        self._g = graph
        self._samples = samples
        self._solver = solver
        self._values = values
        self._lemmas: dict[Node, Node] = {}  # what each term has been shown to equal
        self._extended: dict[Node, Node] = {}  # likewise, when both are read as signed
        self._by_samples: dict[tuple[int, ...], list[Node]] = {}
        self._failures = Counter[Node]()
        self.steps: set[str] = set()

    def _sample(self, model: Model, given: dict[Node, int]) -> Samples:
        return Samples(self._samples.draw, [model], {node: [bits] for node, bits in given.items()})

    def _cut(self, model: Model, free: Collection[Node]) -> dict[Node, int]:
        return {node: model.variables.get(f"term!{node.id}", 0) for node in free}

    def _blamed(
        self, goal: Node, real: Samples, abstract_run: Samples, bits: BitVectors, free: Collection[Node]
    ) -> list[Node]:
        """The topmost abstract operations whose wrong values made the goal hold."""
        blamed, seen, pending = [], {goal}, [goal]
        while pending:
            node = pending.pop()
            if node in free or real.column(node) == abstract_run.column(node):
                continue
            args = node.args
            if (
                node in bits.abstracted
                and operation(node)(*(abstract_run.column(x)[0] for x in args))
                != abstract_run.column(node)[0]
            ):
                blamed.append(node)
                continue
            if node.kind is Kind.CHOOSE and real.column(args[0]) == abstract_run.column(args[0]):
                args = (args[1] if real.column(args[0])[0] else args[2],)
            pending += [each for each in dict.fromkeys(args) if each not in seen]
            seen.update(args)
        return blamed

    def _refined(self, goal: Truth, work: int | None, dearest: int, free: Collection[Node] = ()) -> Answer:
        if goal is FALSE or goal is TRUE:
            return Answer(Status.UNSAT if goal is FALSE else Status.SAT)
        bits = BitVectors(True, free)
        formula, abstract = bits.encode(goal), list(bits.abstracted)
        while True:
            status, model = self._solver.ask_encoded(formula, work, bits)
            if status is not Status.SAT:
                self.steps |= (
                    {"congruence" if bits.abstracted else "bit-vectors"} if status is Status.UNSAT else set()
                )
                return Answer(status)
            cut = self._cut(model, free)
            if (real := self._sample(model, cut)).where(goal):
                return Answer(status, model)
            abstract_run = self._sample(
                model, cut | {node: model.variables[f"value!{node.id}"] for node in abstract}
            )
            blamed = self._blamed(goal, real, abstract_run, bits, free) or list(bits.abstracted)
            if (least := min(map(cost, blamed), default=dearest + 1)) > dearest:
                return _NO_ANSWER
            for node in blamed:
                if cost(node) == least:
                    bits.make_exact(node)

    def _over_integers(self, goal: Truth, work: int, free: Collection[Node] = ()) -> Answer:
        """They suit addresses, whose sums and orders make long work for bit-vectors."""
        try:
            status, model = self._solver.check(goal, work, _Linear(free=free, poll=self._solver.poll))
        except (NoEncoding, TimeIsUp):
            return _NO_ANSWER
        if status is Status.UNSAT:
            self.steps.add("integers")
        return (
            _NO_ANSWER
            if status is Status.SAT and not self._sample(model, {}).where(goal)
            else Answer(status, model)
        )

    def _by_portfolio(self, goal: Truth, free: Collection[Node] = (), *, first: str = "") -> Answer:
        def confirm(model: Model) -> Model | None:
            return model if self._sample(model, self._cut(model, free)).where(goal) else None

        portfolio = Portfolio(self._solver, first)
        result = portfolio.solve(lambda a: Claim(copy_truth(a, goal, free)), confirm, all_rounds=False)
        self.steps |= result.steps
        if result.witness is not None:
            return Answer(Status.SAT, result.witness)
        return Answer(Status.UNSAT) if result.verdict is Verdict.PROVED else _NO_ANSWER

    # Lemmas.

    def _are_equal(self, x: Node, y: Node) -> bool:
        if x.kind is y.kind is Kind.TO_FLOAT:  # their operands may have different widths
            width = max(x.args[0].width, y.args[0].width)
            x, y = (self._g.sext(each.args[0], width) for each in (x, y))
        differ = self._g.negate(self._g.equal(x, y))
        if type(differ) is not Node:
            return differ is FALSE
        free = {each for each in set(cone((x,))).intersection(cone((y,))) if each.kind not in _SEEN_THROUGH}
        below = cone((differ,), free)
        inner = [each for each in below if each not in free and each.kind not in _INPUTS]
        if len(inner) > _LARGEST_LEMMA or any(self._failures[each] >= _MOST_FAILURES for each in inner):
            return False
        found = self._lemma(differ, free)
        opened = {each for each in below if each in free and each.args and not cost(each)}
        if found is Status.SAT and opened:  # the cut may have hidden what relates two terms on it
            found = self._lemma(differ, free - opened)
        self._failures.update(inner if found is not Status.UNSAT else ())
        return found is Status.UNSAT

    def _lemma(self, differ: Node, free: Collection[Node]) -> Status:
        inner = [each for each in cone((differ,), free) if each not in free]
        divides = any(each.kind in DIVISIONS and cost(each) > _CHEAP for each in inner)
        found = self._refined(differ, _LEMMA_WORK, _CHEAP if divides else _CHEAP + 1, free)
        if found.status is Status.UNKNOWN and any(
            each.kind in _ARITHMETIC and cost(each) > _CHEAP for each in inner
        ):
            is_signed = any(each.kind in (Kind.SDIV, Kind.SREM) for each in inner)
            found = self._by_portfolio(differ, free, first="signed integers" if is_signed else "integers")
        return found.status

    def _equivalent(self, node: Node, used: Collection[Node]) -> Node:
        """The target's term that this one is proved to equal, or else itself."""
        g, inner = self._g, self._g.narrow(node)
        if node.kind in (Kind.SDIV, Kind.SREM) and node.args[1].kind is Kind.CONSTANT and cost(node) > _CHEAP:
            # Such a divisor is at least 3 in size, so a quotient does not need its last bit.
            for view in (
                g.sext(node, width) for width in _WIDTHS if width >= node.width - (node.kind is Kind.SDIV)
            ):
                if view is not node and (counterpart := self._equivalent(view, used)) is not view:
                    self._extended[image := g.sext(counterpart, node.width)] = counterpart
                    return image
        if node.kind is Kind.SEXT and node.args[0] in self._extended:
            return g.sext(self._extended[node.args[0]], node.width)
        if inner in self._lemmas:
            return g.zext(self._lemmas[inner], node.width)
        if inner is not node:
            return node
        alike = self._by_samples.get(tuple(self._samples.column(node)), [])
        candidates = dict.fromkeys(
            g.narrow(each) for each in sorted(alike, key=lambda each: each not in used)
        )
        self._lemmas[node] = node
        for counterpart in () if self._solver.is_late else list(candidates)[:_MOST_CANDIDATES]:
            width = max(node.width, counterpart.width)
            if self._are_equal(g.zext(node, width), g.zext(counterpart, width)):
                self.steps.add("lemmas")
                _share_bound(node, counterpart)
                image = g.zext(counterpart, node.width)
                self._lemmas[node] = self._lemmas[g.narrow(image)] = counterpart
                return image
        return node

    def _swept(self, goal: Truth) -> Truth:
        if type(goal) is not Node:
            return goal
        nodes, images = cone((goal,)), dict[Node, Any]()
        used, wider = set(nodes), dict[Node, Node]()
        earlier = [each for each in self._earlier if each.args and used.issuperset(each.args)]
        held = list(dict.fromkeys([*cone(self._values, self._borrowed), *earlier]))
        held = [each for each in held if each not in self._borrowed]
        theirs, self._by_samples = set(held), {}
        for node in held:
            if node.width and len(set(column := self._samples.column(node))) >= _FEWEST_VALUES:
                self._by_samples.setdefault(tuple(column), []).append(node)
        for node in nodes:
            if node.kind in _INPUTS or (node in theirs and all(images.get(x, x) is x for x in node.args)):
                continue
            image = self._g.remade(node, images)
            if type(image) is Node and image.width:
                _share_bound(node, image)
            if type(image) is Node and image.width and image.kind not in _INPUTS and image not in theirs:
                image = (
                    self._g.zext(wider[node], node.width) if node in wider else self._equivalent(image, used)
                )
            images[node] = image
            if type(image) is Node and image in theirs:
                wider |= dict.fromkeys(self._g.truncations(node), image)
        return images.get(goal, goal)

    # The whole.

    def _coarsely(self, goal: Truth) -> Answer:
        """Most of a large goal is data that both sides compute alike. Only addresses and paths matter."""
        nodes = cone((goal,))
        probed, free = set[Node](), set[Node]()
        for node in nodes:
            if not probed.isdisjoint(node.args) or _is_probe(node):
                probed.add(node)
                is_whole = node.kind is Kind.BOTH and any(map(_bounds_a_probe, node.args))
                free.update([node] if is_whole or node.kind in (Kind.EQUAL, Kind.BELOW) else ())
            elif node.kind is Kind.ENTRY or _is_data(node):
                free.add(node)
        found = self._over_integers(goal, _COARSE_WORK, free)
        return _NO_ANSWER if found.status is Status.UNKNOWN else found

    def quickly(self, goal: Truth) -> Answer:
        return self._refined(goal, _FIRST_WORK, _CHEAP)

    def at_once(self, given: Truth, goals: Sequence[Truth]) -> Answer:
        """Only the cheapest attempt of `find`."""
        return self._coarsely(self._g.both(given, reduce(self._g.either, goals, FALSE)))

    def _attempts(self, goal: Truth, dearest: int) -> list[Attempt]:
        """The integers answer a small claim at once or not at all, and are slow to give up on a large one."""
        attempts: list[Attempt] = [
            partial(self._over_integers, work=_INTEGER_WORK),
            partial(self._refined, work=_SECOND_WORK, dearest=dearest),
        ]
        return attempts if len(cone((goal,))) <= _SMALL_CLAIM else attempts[::-1]

    def find(self, given: Truth, goals: Sequence[Truth]) -> Answer:
        """A model of `given` and any one of the goals. They are tried together, and then apart."""
        g = self._g
        briefly: Attempt = partial(self._refined, work=_FIRST_WORK, dearest=_CHEAP + 1)
        whole = g.both(given, reduce(g.either, goals, FALSE))
        is_large = any(each is not TRUE for each in goals) and len(cone((whole,))) >= _LARGE_GOAL
        if is_large and (found := self._coarsely(whole)) is not _NO_ANSWER:
            return found
        if (found := self.quickly(whole)).status is not Status.UNKNOWN or self._solver.is_late:
            return found
        swept = self._swept(whole)
        was_slow = swept is whole and found is not _NO_ANSWER
        for attempt in [briefly, *self._attempts(swept, _CHEAP + 1)][was_slow:]:
            if (found := attempt(swept)).status is not Status.UNKNOWN or self._solver.is_late:
                return found
        last = partial(self._refined, work=None, dearest=_DEAREST)
        parts = (self._swept(g.both(given, goal)) for goal in goals)
        rest = deque[tuple[Truth, list[Attempt]]](
            (part, [briefly, *self._attempts(part, _DEAREST), self._by_portfolio, last]) for part in parts
        )
        while rest:
            part, attempts = rest.popleft()
            if not attempts or self._solver.is_late:
                return _NO_ANSWER
            if (found := attempts[0](part)).status is Status.SAT:
                return found
            if found.status is Status.UNKNOWN:
                rest.append((part, attempts[1:]))
        return Answer(Status.UNSAT)
