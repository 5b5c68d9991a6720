"""The portfolio: strategies to show that a claim has no counterexample, tried until one answers.

- bit-vectors, which are exact, and quick unless a wide multiplier or divider is involved;
- corner values, which only refute;
- congruence: bit-vectors, with each costly operation as an uninterpreted function;
- integers modulo 2**width, with unsigned and then with signed variables, and the lemmas on division;
- a split on the values of a constant, where the premise leaves it only a few, as `is_pow2` does;
- a split on a shift's count.

Each case of a split goes through the portfolio again. The budget of the direct strategies grows from round
to round, and the last round runs until the time is up. Only "no model" in every case is a proof, and only a
model that the caller confirms is a refutation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from assay.proofs.core.encoding.bitvectors import BitVectors, cost
from assay.proofs.core.encoding.expressions import conjunction
from assay.proofs.core.encoding.integers import Integers, NoEncoding
from assay.proofs.core.solving import division_lemmas
from assay.proofs.core.solving.claim import Claim, Goal
from assay.proofs.core.solving.solver import Answer, Solver, Status, TimeIsUp
from assay.proofs.core.terms.algebra import Case, Terms
from assay.proofs.core.terms.node import TRUE, cone
from assay.proofs.core.terms.samples import Model
from assay.proofs.report import Verdict

W = TypeVar("W")

_ROUNDS = (600_000, 12_000_000)  # z3's work units; about three million take a second
_WITHIN_SPLIT = 4_000_000  # at least, since a second split costs far more than a long solve
_MOST_VALUES = 130  # every power of two at 64 bits, and its negation
_MOST_SPLITS = 3
_MOST_HITS = 3


class Result(NamedTuple, Generic[W]):
    """It is `unconfirmed` where an exact model was found, but the caller did not confirm it."""

    verdict: Verdict
    steps: frozenset[str] = frozenset()  # the strategies that the answer needed
    witness: W | None = None
    unconfirmed: bool = False
    only_unusual: bool = False  # no ordinary input is a counterexample

    @property
    def final(self) -> bool:
        return self.verdict is not Verdict.UNKNOWN or self.unconfirmed


Statement = Callable[[Terms], Claim]  # it is called again for each case
_NO_ANSWER: Result[Any] = Result(Verdict.UNKNOWN)


class Portfolio:
    """Solves one claim after another, starting with the round and the strategy that answered the last."""

    def __init__(self, solver: Solver, first: str = "") -> None:
        self.solver = solver
        self.last_successful = {0: first}  # by the depth of splits
        self._work = _ROUNDS[0]

    def solve(
        self, statement: Statement, confirm: Callable[[Model], W | None], *, all_rounds: bool = True
    ) -> Result[W]:
        """`confirm` gives a witness if the model is a real counterexample. One round, unless `all_rounds`."""
        problem = _Problem(self, statement, confirm)
        try:
            for work in _ROUNDS[_ROUNDS.index(self._work) if all_rounds else 0 :]:
                if (result := problem.attempt(Case(), work)).final or not all_rounds:
                    self._work = work
                    return result
            return problem.bits(Case(), None)
        except TimeIsUp:
            return _NO_ANSWER


class _Problem(Generic[W]):
    def __init__(
        self, portfolio: Portfolio, statement: Statement, confirm: Callable[[Model], W | None]
    ) -> None:
        self._solver = portfolio.solver
        self._last_successful = portfolio.last_successful
        self._statement = statement
        self._confirm = confirm
        self._goals: dict[Case, Goal] = {}
        self._found_values: dict[tuple[Case, str], list[int] | None] = {}
        self._sampled = False
        self._proved: dict[Case, Result[W]] = {}

    def _goal(self, case: Case) -> Goal:
        if case not in self._goals:
            terms = Terms(self._solver.poll, case)
            self._goals[case] = Goal(terms, self._statement(terms))
        return self._goals[case]

    def attempt(self, case: Case, work: int) -> Result[W]:
        if case in self._proved:
            return self._proved[case]
        depth = len(case.variables) + len(case.counts)
        steps: dict[str, Callable[[Case, int], Result[W]]] = {"bit-vectors": self.bits}
        if any(map(cost, cone((self._goal(case).truth,)))):
            steps = {"congruence": self.congruence, **steps}
        if not depth and not self._sampled:
            steps["corner values"] = self.corner_values
        steps["integers"] = partial(self.integers, signed=False)
        steps["signed integers"] = partial(self.integers, signed=True)
        if depth < _MOST_SPLITS:
            steps |= {"values": self.split_values, "counts": self.split_count}
        for name in sorted(steps, key=lambda name: name != self._last_successful.get(depth)):
            self._solver.poll()
            if (result := steps[name](case, work)).final:
                self._last_successful[depth] = name
                if result.verdict is Verdict.PROVED:
                    self._proved[case] = result
                    del self._goals[case]
                return result
        return _NO_ANSWER

    def _result(self, step: str, case: Case, answer: Answer, *, exact: bool) -> Result[W]:
        if answer.status is not Status.SAT:
            return Result(Verdict.PROVED, frozenset([step])) if answer.status is Status.UNSAT else _NO_ANSWER
        if (witness := self._confirm(self._goal(case).completed(answer.model))) is None:
            return Result(Verdict.UNKNOWN, unconfirmed=exact)
        return Result(Verdict.REFUTED, frozenset([step]), witness)

    def bits(self, case: Case, work: int | None) -> Result[W]:
        return self._result("bit-vectors", case, self._goal(case).solve(self._solver, work), exact=True)

    def congruence(self, case: Case, work: int) -> Result[W]:
        answer = self._solver.check(self._goal(case).instantiated, work, BitVectors(abstract=True))
        return (
            Result(Verdict.PROVED, frozenset(["congruence"])) if answer.status is Status.UNSAT else _NO_ANSWER
        )

    def corner_values(self, case: Case, work: int) -> Result[W]:
        """A sample that violates the claim becomes a case, in which the solver has little left to do."""
        goal, self._sampled = self._goal(case), True
        for index in goal.samples.where(goal.instantiated)[:_MOST_HITS]:
            result = self.bits(Case(tuple(goal.samples.models[index].variables.items())), work)
            if result.verdict is Verdict.REFUTED:
                return result._replace(steps=frozenset(["corner values"]))
        return _NO_ANSWER

    def integers(self, case: Case, work: int, signed: bool) -> Result[W]:
        goal, encoding = self._goal(case), Integers(signed, poll=self._solver.poll)
        try:
            formula = encoding.encode(goal.instantiated)
        except NoEncoding:
            return _NO_ANSWER
        width = max((each.width for each in goal.terms.variables.values()), default=0)
        lemmas = division_lemmas.instances(encoding.arithmetic, width, (count for _, count in case.counts))
        answer = self._solver.ask_encoded(conjunction([formula, *lemmas]), work // 4, encoding)
        if answer.status is Status.SAT and goal.has_choices:
            return _NO_ANSWER
        self._solver.record(*division_lemmas.proof() if lemmas else ())
        return self._result("lemma" if lemmas else "integers", case, answer, exact=False)

    def _all_of(self, step: str, cases: Iterator[Case], work: int) -> Result[W]:
        steps = frozenset([step])
        for case in cases:
            result = self.attempt(case, max(work, _WITHIN_SPLIT))
            if result.verdict is not Verdict.PROVED:
                return result
            steps |= result.steps
        return Result(Verdict.PROVED, steps)

    def split_values(self, case: Case, work: int) -> Result[W]:
        terms, claim = self._goal(case).terms, self._goal(case).claim
        if claim.premise is TRUE or terms.count_errors or case.counts:  # a constant may renumber the shifts
            return _NO_ANSWER
        for name in claim.constants:
            if name in dict(case.variables):
                continue
            if (case, name) not in self._found_values:
                self._found_values[case, name] = self._solver.values(
                    terms.variables[name], claim.premise, _ROUNDS[0] * 4, _MOST_VALUES, BitVectors()
                )
            if (values := self._found_values[case, name]) is not None:
                cases = (case._replace(variables=(*case.variables, (name, value))) for value in values)
                return self._all_of("values of a constant", cases, work)
        return _NO_ANSWER

    def split_count(self, case: Case, work: int) -> Result[W]:
        goal = self._goal(case)
        if goal.has_choices or not goal.terms.open_counts:  # a count may depend on a choice
            return _NO_ANSWER
        place, most = goal.terms.open_counts[0]
        cases = (case._replace(counts=(*case.counts, (place, count))) for count in range(most + 1))
        return self._all_of("shift counts", cases, work)
