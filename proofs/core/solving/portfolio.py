"""The portfolio: ways to show that a claim has no counterexample, tried until one answers.

A claim is stated once, over any algebra, so each step restates it in the form that suits it:

- bit-vectors, which are exact, and quick unless a wide multiplier or divider is involved;
- corner values, which only refute;
- congruence: bit-vectors, with each costly circuit as an unknown function;
- integers modulo 2**width, with unsigned and then with signed variables, and the lemma on
  division by multiplication;
- a split on the values of a constant, where the premise leaves it only a few, as `is_pow2` does;
- a split on a shift's count.

Each case of a split goes through the portfolio again. The budget of the direct steps grows from round to
round, and the last round runs until the time is up. Only "no model" in every case is a proof, and
only a model that the caller confirms is a refutation.

Some variables may be *answerable*: a counterexample must hold whatever values they take, as for the
open choices of the program that is being refined. The query is then stated for a few answers only,
which is enough for a proof. When a model has an answer after all, that answer joins the few.
A *probe* says where to look for the violation. It is chosen after the answer, so each answer gets its
own: with one probe for all, an answer that is right for just one byte would count.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from string import digits
from typing import Any, Generic, NamedTuple, TypeVar

import z3

from assay.proofs.core.algebra.bitvectors import BitVectors, Uninterpreted, known, literal
from assay.proofs.core.algebra.integers import Integers
from assay.proofs.core.algebra.symbolic import TRUE, Case, Expr, OutOfReach, Symbolic
from assay.proofs.core.corner_values import word_samples
from assay.proofs.core.solving import division_lemmas
from assay.proofs.core.solving.solver import Query, Solver, Status, Theory, conjunction
from assay.proofs.report import Verdict

W = TypeVar("W")

_ROUNDS = (600_000, 12_000_000)  # z3's work units; about three million take a second
_WITHIN_SPLIT = 4_000_000  # at least, since a second split costs far more than a patient solver
_MOST_VALUES = 130  # every power of two at 64 bits, and its negation
_MOST_SPLITS = 3
_MOST_ANSWERS = 10  # enough to learn a word a byte at a time
_SAMPLES = 160
_MOST_HITS = 3


class Claim(NamedTuple):
    """It holds if `premise` and `violation` never hold together.

    A claim is `straight` if it asks every algebra for the same shifts in the same order, whatever
    folds to a constant. Only then do all algebras mean the same by a case that fixes a count.
    """

    violation: Expr
    premise: Expr = TRUE  # cheap to solve alone, and free of answerable variables
    constants: Sequence[str] = ()  # the variables that the premise may leave only a few values
    answerable: Sequence[str] = ()
    answers: Sequence[Mapping[str, Any]] = ()  # likely words for the answerable variables, the best first
    probes: Sequence[str] = ()
    straight: bool = False


class Model(NamedTuple):
    """The bits of each variable, and of each entry of a table that was looked up or noted."""

    variables: Mapping[str, int]
    tables: Mapping[str, Mapping[tuple[int, ...], int]] = {}


class Result(NamedTuple, Generic[W]):
    """It is `unconfirmed` where an exact model was found, but the caller did not confirm it."""

    verdict: Verdict
    steps: frozenset[str] = frozenset()  # those that the answer needed
    witness: W | None = None
    unconfirmed: bool = False

    @property
    def final(self) -> bool:
        return self.verdict is not Verdict.UNKNOWN or self.unconfirmed


Statement = Callable[[Any], Claim]  # of a `Symbolic` algebra
_NO_ANSWER: Result[Any] = Result(Verdict.UNKNOWN)


def theory_of(algebra: Symbolic) -> Theory:
    if not isinstance(algebra, BitVectors):
        return Theory.INTEGERS
    if algebra.has_floats:
        return Theory.FLOATS
    return Theory.TABLES if algebra.lookups or isinstance(algebra, Uninterpreted) else Theory.BITS


def _goal(algebra: Symbolic, claim: Claim) -> Expr:
    return algebra.any_of((algebra.both(claim.premise, claim.violation), *algebra.count_errors))


class Portfolio:
    """Climbs for one claim after another, starting with the round and the step that answered the last.

    `queries` collects those that gave an answer, if it is a list.
    """

    def __init__(self, solver: Solver, queries: list[Query] | None = None) -> None:
        self.solver = solver
        self.queries = queries
        self.last_successful: dict[int, str] = {}  # by the depth of splits
        self._work = _ROUNDS[0]

    def solve(
        self, statement: Statement, confirm: Callable[[Model], W | None], *, patient: bool = True
    ) -> Result[W]:
        """`confirm` gives a witness if the model is a real counterexample. Impatience stops after a round."""
        problem = _Problem(self, statement, confirm)
        for work in _ROUNDS[_ROUNDS.index(self._work) if patient else 0 :]:
            if (finding := problem.attempt(Case(), work)).final or not patient:
                self._work = work
                return finding
        return problem.bits(Case(), None)

    def try_bit_vectors(self, statement: Statement, work: int) -> Verdict:
        """What bit-vectors alone say. Any model refutes."""
        return _Problem(self, statement, lambda model: model).bits(Case(), work).verdict

    def ask(
        self, formula: Expr, work: int | None, algebra: Symbolic, theory: Theory | None = None
    ) -> tuple[Status, Model]:
        theory, entries = theory or theory_of(algebra), [*algebra.lookups, *algebra.notes]
        formula = conjunction([*algebra.facts, *algebra.assumptions, formula])
        words = [*algebra.variables.values(), *(word for each in entries for word in (*each.keys, each.word))]
        status, values = self.solver.ask(formula, theory, work, list(map(algebra.term_of, words)))
        if self.queries is not None and status is not Status.UNKNOWN:
            self.queries.append(Query(formula, theory, status))
        if status is not Status.SAT:
            return status, Model({})
        rest, tables = iter(values), dict[str, dict[tuple[int, ...], int]]()
        variables = {name: next(rest) % (1 << algebra.widths[name]) for name in algebra.variables}
        for entry in entries:
            keys = tuple(next(rest) % (1 << 64) for _ in entry.keys)
            tables.setdefault(entry.table, {})[keys] = next(rest) % (1 << entry.width)
        return status, Model(variables, tables)


class _Problem(Generic[W]):
    def __init__(
        self, portfolio: Portfolio, statement: Statement, confirm: Callable[[Model], W | None]
    ) -> None:
        self._portfolio = portfolio
        self._statement = statement
        self._confirm = confirm
        self._restated: dict[tuple[Case, type], tuple[BitVectors, Claim]] = {}
        self._found_values: dict[tuple[Case, str], list[int] | None] = {}
        self._sampled = False
        self._proved: dict[Case, Result[W]] = {}

    def _stated(self, case: Case, kind: type[BitVectors] = BitVectors) -> tuple[BitVectors, Claim]:
        if (case, kind) not in self._restated:
            algebra = kind(case)
            self._restated[case, kind] = algebra, self._statement(algebra)
        return self._restated[case, kind]

    def attempt(self, case: Case, work: int) -> Result[W]:
        if case in self._proved:
            return self._proved[case]
        algebra, claim = self._stated(case)
        depth = len(case.variables) + len(case.counts)
        any_algebra = claim.straight or not case.counts
        steps: dict[str, Callable[[Case, int], Result[W]]] = {}
        if algebra.has_circuits and not claim.straight and any_algebra:
            steps["congruence"] = self.congruence
        steps["bit-vectors"] = self.bits
        if not depth and not self._sampled:
            steps["corner values"] = self.corner_values
        if algebra.has_circuits and any_algebra:
            steps["congruence"] = self.congruence
        if not algebra.has_floats and any_algebra:
            steps["integers"] = partial(self.integers, signed=False)
            steps["signed integers"] = partial(self.integers, signed=True)
        if depth < _MOST_SPLITS:
            steps |= {"values": self.split_values, "counts": self.split_count}
        last_successful = self._portfolio.last_successful
        for name in sorted(steps, key=lambda name: name != last_successful.get(depth)):
            if self._portfolio.solver.seconds_left <= 0:
                break
            if (finding := steps[name](case, work)).final:
                last_successful[depth] = name
                if finding.verdict is Verdict.PROVED:
                    self._proved[case] = finding
                    self._restated.pop((case, BitVectors), None)
                return finding
        return _NO_ANSWER

    def _finding(self, step: str, status: Status, model: Model, *, exact: bool) -> Result[W]:
        if status is not Status.SAT:
            return Result(Verdict.PROVED, frozenset([step])) if status is Status.UNSAT else _NO_ANSWER
        if (witness := self._confirm(model)) is None:
            return Result(Verdict.UNKNOWN, unconfirmed=exact)
        return Result(Verdict.REFUTED, frozenset([step]), witness)

    def bits(self, case: Case, work: int | None) -> Result[W]:
        algebra, claim = self._stated(case)
        goal = _goal(algebra, claim)
        if claim.answerable:
            return self._with_answers(algebra, claim, goal, work)
        return self._finding("bit-vectors", *self._portfolio.ask(goal, work, algebra), exact=True)

    def congruence(self, case: Case, work: int) -> Result[W]:
        algebra, claim = self._stated(case, Uninterpreted)
        goal = _goal(algebra, claim)
        if claim.answerable:  # the facts are about the answered terms too
            whole = conjunction([*algebra.facts, goal])
            answers = enumerate(claim.answers or [{}])
            goal = conjunction([_answered(algebra, claim, whole, *each) for each in answers])
        status, _ = self._portfolio.ask(goal, work, algebra)
        return Result(Verdict.PROVED, frozenset(["congruence"])) if status is Status.UNSAT else _NO_ANSWER

    def corner_values(self, case: Case, work: int) -> Result[W]:
        """A sample that violates the claim becomes a case, in which the solver has little left to do."""
        algebra, claim = self._stated(case)
        goal, hits, self._sampled = _goal(algebra, claim), 0, True
        names = [name for name in algebra.variables if name not in algebra.choices]
        for sample in word_samples([algebra.widths[name] for name in names], algebra.has_floats, _SAMPLES):
            model = z3.Model()
            for name, bits in zip(names, sample, strict=True):
                model.update_value(algebra.variables[name], literal(bits, algebra.widths[name]))
            if z3.is_true(model.eval(goal, True)):
                finding = self.bits(Case(tuple(zip(names, sample, strict=True))), work)
                if finding.verdict is Verdict.REFUTED:
                    return finding._replace(steps=frozenset(["corner values"]))
                hits += 1
            if hits == _MOST_HITS or self._portfolio.solver.seconds_left <= 0:
                break
        return _NO_ANSWER

    def _with_answers(self, algebra: BitVectors, claim: Claim, goal: Expr, work: int | None) -> Result[W]:
        portfolio, at = self._portfolio, partial(_answered, algebra, claim, goal)
        free = {name: algebra.variables[name] for name in claim.answerable}
        given = {
            name: word
            for name, word in algebra.variables.items()
            if name not in free and name.lstrip(digits) not in claim.probes
        }
        stated = [at(*each) for each in enumerate(claim.answers or [{}])]
        for _ in range(_MOST_ANSWERS):
            status, model = portfolio.ask(conjunction(stated), work, algebra)
            if status is not Status.SAT:
                return self._finding("bit-vectors", status, model, exact=True)
            values = model.variables
            inputs = [
                (word, literal(values[name], word.size()))
                for name, word in given.items()
                if known(word) is None
            ]
            memory = [
                algebra.entry(table, [literal(key, 64) for key in keys], width) == literal(bits, width)
                for table, width in {entry.table: entry.width for entry in algebra.lookups}.items()
                for keys, bits in model.tables[table].items()
            ]
            places = dict.fromkeys(
                tuple((name, values[own]) for name, own in _probes(algebra, claim, index))
                for index in range(len(stated))
            )
            there = ([(algebra.variables[name], literal(bits, 64)) for name, bits in each] for each in places)
            escape = conjunction([*(z3.Not(z3.substitute(goal, *inputs, *each)) for each in there), *memory])
            found, answer = portfolio.solver.ask(escape, theory_of(algebra), work, list(free.values()))
            if found is not Status.SAT:
                return (
                    self._finding("bit-vectors", status, model, exact=True)
                    if found is Status.UNSAT
                    else _NO_ANSWER
                )
            # An answer that equals some input is likely to be that input, whatever its value.
            named = {(word.size(), values[name]): word for name, word in given.items()}
            numbers = {
                name: literal(bits, free[name].size()) for name, bits in zip(free, answer, strict=True)
            }
            terms = {name: named.get((n.size(), n.as_long()), n) for name, n in numbers.items()}
            stated += [at(len(stated), numbers), at(len(stated) + 1, terms)]
        if algebra.lookups or algebra.has_floats or claim.probes:
            return _NO_ANSWER
        always = z3.ForAll(list(free.values()), goal)
        return self._finding(
            "quantifiers", *portfolio.ask(always, work, algebra, Theory.QUANTIFIED), exact=True
        )

    def integers(self, case: Case, work: int, signed: bool) -> Result[W]:
        """Answerable variables count as inputs here, which claims more."""
        algebra = Integers(case, signed)
        try:
            claim = self._statement(algebra)
        except OutOfReach:
            return _NO_ANSWER
        instances = division_lemmas.instances(algebra)
        status, model = self._portfolio.ask(
            conjunction([_goal(algebra, claim), *instances]), work // 4, algebra
        )
        if status is Status.SAT and claim.answerable:
            return _NO_ANSWER
        if (
            instances
            and self._portfolio.queries is not None
            and not any(each is division_lemmas.proof()[0] for each in self._portfolio.queries)
        ):
            self._portfolio.queries += division_lemmas.proof()
        return self._finding("lemma" if instances else "integers", status, model, exact=False)

    def _all_of(self, step: str, cases: Iterator[Case], work: int) -> Result[W]:
        steps = frozenset([step])
        for case in cases:
            finding = self.attempt(case, max(work, _WITHIN_SPLIT))
            if finding.verdict is not Verdict.PROVED:
                return finding
            steps |= finding.steps
        return Result(Verdict.PROVED, steps)

    def _few_values(self, case: Case, name: str) -> list[int] | None:
        """All that the premise allows. The query that finds no more is part of the proof."""
        algebra, claim = self._stated(case)
        word, theory = algebra.variables[name], theory_of(algebra)
        premise = conjunction([*algebra.assumptions, claim.premise])
        found = self._portfolio.solver.values(premise, theory, word, _ROUNDS[0] * 4, _MOST_VALUES)
        if found is not None and self._portfolio.queries is not None:
            others = conjunction([premise, *(word != literal(bits, word.size()) for bits in found)])
            self._portfolio.queries.append(Query(others, theory, Status.UNSAT))
        return found

    def split_values(self, case: Case, work: int) -> Result[W]:
        algebra, claim = self._stated(case)
        if claim.premise is TRUE or algebra.count_errors or not claim.straight:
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

    def split_count(self, case: Case, work: int) -> Result[W]:
        algebra, claim = self._stated(case)
        if claim.answerable or not algebra.open_counts:  # a count may depend on an answer
            return _NO_ANSWER
        place, most = algebra.open_counts[0]
        cases = (case._replace(counts=(*case.counts, (place, count))) for count in range(most + 1))
        return self._all_of("shift counts", cases, work)


def _probes(algebra: BitVectors, claim: Claim, index: int) -> list[tuple[str, str]]:
    """Each probe that the case leaves open, and its name for this answer."""
    return [(name, f"{index or ''}{name}") for name in claim.probes if known(algebra.variables[name]) is None]


def _answered(algebra: BitVectors, claim: Claim, goal: Expr, index: int, answer: Mapping[str, Expr]) -> Expr:
    """A variable that the answer leaves out is 0."""
    words = ((name, algebra.variables[name]) for name in claim.answerable)
    return z3.substitute(
        goal,
        *((word, answer.get(name, literal(0, word.size()))) for name, word in words),
        *(
            (algebra.variables[name], algebra.variable(own, 64))
            for name, own in _probes(algebra, claim, index)
        ),
    )
