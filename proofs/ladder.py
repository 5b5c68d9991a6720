"""The ladder: ways to show that a claim has no counterexample, tried until one answers.

A claim is stated once, over any algebra, so each step restates it in the form that suits it:

- bit-vectors, which are exact, and quick unless a wide multiplier or divider is involved;
- integers modulo 2**width, with unsigned and then with signed variables, and the lemma on
  division by multiplication;
- a split on the values of a constant, where the premise leaves it only a few, as `is_pow2` does;
- a split on a shift's count.

Each case of a split climbs the ladder again. The budget of the direct steps grows from round to
round, and the last round runs until the time is up. Only "no model" in every case is a proof, and
only a model that the caller confirms is a refutation.

Some variables may be *answerable*: a counterexample must hold whatever values they take, as for the
open choices of the program that is being refined. The query is then stated for a few answers only,
which is enough for a proof. When a model has an answer after all, that answer joins the few.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import z3

from assay.proofs import lemma
from assay.proofs.algebra.bitvectors import BitVectors, literal
from assay.proofs.algebra.integers import Integers
from assay.proofs.algebra.symbolic import TRUE, Case, Expr, OutOfReach, Symbolic
from assay.proofs.report import Verdict
from assay.proofs.solver import Query, Solver, Status, Theory, conjunction

W = TypeVar("W")

_ROUNDS = (1_000_000, 12_000_000)  # z3's work units; about three million take a second
_MOST_VALUES = 130  # every power of two at 64 bits, and its negation
_MOST_SPLITS = 3
_MOST_ANSWERS = 6


class Claim(NamedTuple):
    """It holds if `premise` and `violation` never hold together."""

    violation: Expr
    premise: Expr = TRUE  # cheap to solve alone, and free of answerable variables
    constants: Sequence[str] = ()  # the variables that the premise may leave only a few values
    answerable: Sequence[str] = ()
    answers: Sequence[Mapping[str, Any]] = ()  # likely words for the answerable variables
    multiplies: bool = False  # then integers are tried first


class Finding(NamedTuple, Generic[W]):
    verdict: Verdict
    steps: frozenset[str] = frozenset()  # those that the answer needed
    witness: W | None = None


Statement = Callable[[Any], Claim]  # of a `Symbolic` algebra
_NO_ANSWER: Finding[Any] = Finding(Verdict.UNKNOWN)


def _theory(algebra: BitVectors) -> Theory:
    return Theory.FLOATS if algebra.has_floats else Theory.BITS


def _goal(algebra: Symbolic, claim: Claim) -> Expr:
    goal = algebra.both(claim.premise, claim.violation)
    for misuse in algebra.misuses:
        goal = algebra.either(goal, misuse)
    return goal


class Ladder:
    """Climbs for one claim after another, starting with the step that answered the last.

    `queries` collects those that gave an answer, if it is a list.
    """

    def __init__(self, solver: Solver, queries: list[Query] | None = None) -> None:
        self.solver = solver
        self.queries = queries
        self._favourite: dict[int, str] = {}  # by the depth of splits

    def climb(self, statement: Statement, confirm: Callable[[Mapping[str, int]], W | None]) -> Finding[W]:
        """`confirm` gets the variables of a model, and gives a witness if it is a real counterexample."""
        climb = _Climb(self, statement, confirm)
        for work in _ROUNDS:
            finding = climb.attempt(Case(), work)
            if finding.verdict is not Verdict.UNKNOWN:
                return finding
        return climb.bits(Case(), None)

    def ask(self, formula: Expr, theory: Theory, work: int | None, algebra: Symbolic) -> tuple[Status, Any]:
        """The values are those of the algebra's variables."""
        formula = conjunction([*algebra.facts, *algebra.assumptions, formula])
        wanted = {name: algebra.term_of(word) for name, word in algebra.variables.items()}
        status, values = self.solver.ask(formula, theory, work, wanted)
        if self.queries is not None and status is not Status.UNKNOWN:
            self.queries.append(Query(formula, theory, status))
        return status, {name: value % (1 << algebra.widths[name]) for name, value in values.items()}

    def in_order(self, depth: int, names: Sequence[str]) -> list[str]:
        return sorted(names, key=lambda name: name != self._favourite.get(depth))

    def answered(self, depth: int, name: str) -> None:
        self._favourite[depth] = name


class _Climb(Generic[W]):
    def __init__(
        self, ladder: Ladder, statement: Statement, confirm: Callable[[Mapping[str, int]], W | None]
    ) -> None:
        self._ladder = ladder
        self._statement = statement
        self._confirm = confirm
        self._last: tuple[Case, BitVectors, Claim] | None = None
        self._found_values: dict[tuple[Case, str], list[int] | None] = {}

    def _stated(self, case: Case) -> tuple[BitVectors, Claim]:
        if self._last is None or self._last[0] != case:
            algebra = BitVectors(case)
            self._last = case, algebra, self._statement(algebra)
        return self._last[1:]

    def attempt(self, case: Case, work: int) -> Finding[W]:
        algebra, claim = self._stated(case)
        integers = {
            "integers": partial(self.integers, signed=False),
            "signed integers": partial(self.integers, signed=True),
        }
        steps: dict[str, Callable[[Case, int], Finding[W]]] = {"bit-vectors": self.bits}
        if not algebra.has_floats:
            wide = claim.multiplies and max(algebra.widths.values(), default=0) > 8
            steps = {**integers, **steps} if wide and not algebra.open_counts else {**steps, **integers}
        depth = len(case.variables) + len(case.counts)
        if depth < _MOST_SPLITS:
            steps |= {"values": self.split_values, "counts": self.split_count}
        for name in self._ladder.in_order(depth, list(steps)):
            if self._ladder.solver.seconds_left <= 0:
                break
            finding = steps[name](case, work)
            if finding.verdict is not Verdict.UNKNOWN:
                self._ladder.answered(depth, name)
                return finding
        return _NO_ANSWER

    def _finding(self, step: str, status: Status, values: Mapping[str, int]) -> Finding[W]:
        if status is Status.UNSAT:
            return Finding(Verdict.PROVED, frozenset([step]))
        witness = self._confirm(values) if status is Status.SAT else None
        return _NO_ANSWER if witness is None else Finding(Verdict.REFUTED, frozenset([step]), witness)

    def bits(self, case: Case, work: int | None) -> Finding[W]:
        algebra, claim = self._stated(case)
        goal = _goal(algebra, claim)
        if claim.answerable:
            return self._with_answers(algebra, claim, goal, work)
        return self._finding("bit-vectors", *self._ladder.ask(goal, _theory(algebra), work, algebra))

    def _with_answers(self, algebra: BitVectors, claim: Claim, goal: Expr, work: int | None) -> Finding[W]:
        free = {name: algebra.variables[name] for name in claim.answerable}
        given = {name: word for name, word in algebra.variables.items() if name not in free}

        def at(answer: Mapping[str, Expr]) -> Expr:
            pairs = ((word, answer.get(name, literal(0, word.size()))) for name, word in free.items())
            return z3.substitute(goal, *pairs)

        stated = [at(answer) for answer in claim.answers or [{}]]
        for _ in range(_MOST_ANSWERS):
            status, values = self._ladder.ask(conjunction(stated), _theory(algebra), work, algebra)
            if status is not Status.SAT:
                return self._finding("bit-vectors", status, values)
            inputs = [(word, literal(values[name], word.size())) for name, word in given.items()]
            escape = z3.Not(z3.substitute(goal, *inputs))
            found, answer = self._ladder.solver.ask(escape, _theory(algebra), work, free)
            if found is not Status.SAT:
                return self._finding("bit-vectors", status, values) if found is Status.UNSAT else _NO_ANSWER
            # An answer that equals some input is likely to be that input, whatever its value.
            named = {(word.size(), values[name]): word for name, word in given.items()}
            numbers = {name: literal(bits, free[name].size()) for name, bits in answer.items()}
            stated.append(at(numbers))
            stated.append(at({name: named.get((n.size(), answer[name]), n) for name, n in numbers.items()}))
        always = z3.ForAll(list(free.values()), goal)
        return self._finding("quantifiers", *self._ladder.ask(always, Theory.QUANTIFIED, work, algebra))

    def integers(self, case: Case, work: int, signed: bool) -> Finding[W]:
        """Answerable variables count as inputs here, which claims more."""
        algebra = Integers(case, signed)
        try:
            claim = self._statement(algebra)
        except OutOfReach:
            return _NO_ANSWER
        instances = lemma.instances(algebra, self._ladder.solver, self._ladder.queries)
        goal = conjunction([_goal(algebra, claim), *instances])
        status, values = self._ladder.ask(goal, Theory.INTEGERS, work // 4, algebra)
        if status is Status.SAT and claim.answerable:
            return _NO_ANSWER
        return self._finding("lemma" if instances else "integers", status, values)

    def _all_of(self, step: str, cases: Iterator[Case], work: int) -> Finding[W]:
        steps = frozenset([step])
        for case in cases:
            finding = self.attempt(case, work)
            if finding.verdict is not Verdict.PROVED:
                return finding
            steps |= finding.steps
        return Finding(Verdict.PROVED, steps)

    def _few_values(self, case: Case, name: str) -> list[int] | None:
        """All that the premise allows. The query that finds no more is part of the proof."""
        algebra, claim = self._stated(case)
        word, found = algebra.variables[name], list[int]()
        remaining = [*algebra.assumptions, claim.premise]
        while len(found) <= _MOST_VALUES:
            formula = conjunction(remaining)
            status, values = self._ladder.solver.ask(formula, _theory(algebra), _ROUNDS[0] * 4, {name: word})
            if status is Status.UNKNOWN:
                return None
            if status is Status.UNSAT:
                if self._ladder.queries is not None:
                    self._ladder.queries.append(Query(formula, _theory(algebra), status))
                return sorted(found)
            found.append(values[name])
            remaining.append(word != literal(values[name], word.size()))
        return None

    def split_values(self, case: Case, work: int) -> Finding[W]:
        algebra, claim = self._stated(case)
        if claim.premise is TRUE or algebra.misuses:
            return _NO_ANSWER
        for name in claim.constants:
            if name in dict(case.variables):
                continue
            if (case, name) not in self._found_values:
                self._found_values[case, name] = self._few_values(case, name)
            if (values := self._found_values[case, name]) is not None:
                cases = (case._replace(variables=(*case.variables, (name, value))) for value in values)
                return self._all_of("values of a constant", cases, work)
        return _NO_ANSWER

    def split_count(self, case: Case, work: int) -> Finding[W]:
        algebra, claim = self._stated(case)
        if claim.answerable or not algebra.open_counts:  # a count may depend on an answer
            return _NO_ANSWER
        place, most = algebra.open_counts[0]
        cases = (case._replace(counts=(*case.counts, (place, count))) for count in range(most + 1))
        return self._all_of("shift counts", cases, work)
