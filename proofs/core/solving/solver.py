"""Putting queries to z3, under limits that do not depend on the machine's load.

A query has a budget of z3's own work units, and each job has a z3 context of its own, so an answer
does not depend on which jobs came before. Some procedures hardly count their work, so a deadline in CPU
time stands behind the budget.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

import z3

from assay.proofs.core.encoding.bitvectors import BitVectors
from assay.proofs.core.encoding.expressions import Encoding, Expr, Theory, conjunction
from assay.proofs.core.terms.node import FALSE, Entry, Node, Truth
from assay.proofs.core.terms.samples import Model, model_of

_MEMORY_MB = 3000
_SIMPLEX = 2  # of z3's procedures for arithmetic, the quickest on addresses
_INTERRUPTS = 400  # for z3 to notice one, after which its thread is abandoned
_LEAST_WORK_PER_SECOND = 300_000  # a tenth of the usual rate


class TimeIsUp(Exception):
    """Its text says so."""


class Status(StrEnum):
    SAT = "sat"
    UNSAT = "unsat"
    UNKNOWN = "unknown"


class Answer(NamedTuple):
    status: Status
    model: Model = Model({})


class Query(NamedTuple):
    """A query that was answered, kept so that another solver can be asked too."""

    formula: Expr
    theory: Theory
    status: Status


class Solver:
    """Serves one job, such as a rule at all its typings, for at most so many seconds of CPU time.

    `queries` collects those that were answered, if it is a list.
    """

    def __init__(self, seconds: float, queries: list[Query] | None = None) -> None:
        self.seconds = seconds
        self._end = time.process_time() + seconds
        self._queries = queries
        self._context: Any = None

    @property
    def seconds_left(self) -> float:
        return self._end - time.process_time()

    @property
    def seconds_spent(self) -> float:
        return self.seconds - self.seconds_left

    @property
    def is_late(self) -> bool:
        return self.seconds_left <= 0

    @property
    def gave_up(self) -> str:
        """Why there was no answer."""
        return f"the time limit of {self.seconds:g} s was reached" if self.is_late else "the solver gave up"

    def restart(self, spent: float) -> None:
        """As if only so much of its time had been spent."""
        self._end = time.process_time() + self.seconds - spent

    def poll(self) -> None:
        if self.is_late:
            raise TimeIsUp(self.gave_up)

    def record(self, *queries: Query) -> None:
        for query in queries:
            if self._queries is not None and not any(each is query for each in self._queries):
                self._queries.append(query)

    def check(self, truth: Truth, work: int | None, encoding: Encoding | None = None) -> Answer:
        """Whether it can hold. The default encoding is exact."""
        encoding = encoding or BitVectors()
        return self.ask_encoded(encoding.encode(truth), work, encoding)

    def ask_encoded(self, formula: Expr, work: int | None, encoding: Encoding) -> Answer:
        return self.ask(conjunction([*encoding.facts, formula]), encoding.theory, work, encoding.reported)

    def ask(self, formula: Expr, theory: Theory, work: int | None, reported: Sequence[Entry] = ()) -> Answer:
        """Whether the formula has a model, and the values of the `reported` expressions in it."""
        answer = self._answer(formula, theory, work, reported)
        if answer.status is not Status.UNKNOWN:
            self.record(Query(formula, theory, answer.status))
        return answer

    def _answer(self, formula: Expr, theory: Theory, work: int | None, reported: Sequence[Entry]) -> Answer:
        if formula is FALSE or z3.is_false(z3.simplify(formula)):
            return Answer(Status.UNSAT)
        if self.is_late:
            return Answer(Status.UNKNOWN)
        context = self._context = self._context or z3.Context()
        solver = z3.Then(*theory.value, ctx=context).solver()
        if theory is Theory.LINEAR:
            solver.set("arith.solver", _SIMPLEX)
        solver.add(z3.simplify(formula.translate(context), som=theory in (Theory.INTEGERS, Theory.LINEAR)))
        if (status := self._within(solver, work)) is not Status.SAT:
            return Answer(status)
        model, wanted = solver.model(), z3.AstVector()
        for word in (word for each in reported for word in (*each.keys, each.word)):
            wanted.push(word)
        values = [model.eval(word, True) for word in wanted.translate(context)]
        if not all(z3.is_bv_value(value) or z3.is_int_value(value) for value in values):
            return Answer(Status.UNKNOWN)
        bits = (value.as_long() for value in values)
        entries = (
            (table, tuple([next(bits) % (1 << 64) for _ in keys]), next(bits) % (1 << width))
            for table, keys, _, width in reported
        )
        return Answer(status, model_of(entries))

    def values(self, word: Node, given: Truth, work: int, most: int, bits: BitVectors) -> list[int] | None:
        """Every value that the word has where `given` holds, unless there are more than `most`."""
        named, found = z3.BitVec("value", word.width), list[int]()
        formula = conjunction([named == bits.encode(word), bits.encode(given), *bits.facts])
        context = self._context = self._context or z3.Context()
        if bits.theory is Theory.BITS:
            solver = z3.SolverFor("QF_FD", ctx=context)  # it is incremental
        else:
            solver = z3.Then(*bits.theory.value, ctx=context).solver()
        solver.add(z3.simplify(formula.translate(context)))
        while len(found) <= most and (status := self._within(solver, work)) is not Status.UNKNOWN:
            if status is Status.UNSAT:
                self.record(Query(conjunction([formula, *(named != x for x in found)]), bits.theory, status))
                return sorted(found)
            found.append(solver.model().eval(named.translate(context), True).as_long())
            solver.add(named.translate(context) != found[-1])
        return None

    def check_in_turn(
        self, given: Truth, cases: Sequence[Truth], work: int, encoding: Encoding
    ) -> list[Status]:
        """Whether each can hold where `given` does, up to the first without an answer.

        One that cannot is a lemma for the rest, which makes this quicker than one query about them all.
        """
        premise, *encoded = (encoding.encode(each) for each in (given, *cases))
        premise = conjunction([premise, *encoding.facts])
        context = self._context = self._context or z3.Context()
        solver, found = z3.SimpleSolver(ctx=context), list[Status]()
        solver.add(premise.translate(context))
        for case in encoded:
            name = z3.FreshBool(ctx=context)
            solver.add(name == case.translate(context))
            found.append(Status.UNKNOWN if self.is_late else self._within(solver, work, name))
            if found[-1] is Status.UNKNOWN:
                break
            if found[-1] is Status.UNSAT:
                solver.add(z3.Not(name))
        if settled := [x for x, status in zip(encoded, found, strict=False) if status is Status.UNSAT]:
            self.record(Query(conjunction([premise, z3.Or(settled)]), encoding.theory, Status.UNSAT))
        return found

    def _within(self, solver: Any, work: int | None, *assumed: Expr) -> Status:
        solver.set(rlimit=min(work or 0, 2**32 - 1), ctrl_c=False, max_memory=_MEMORY_MB)
        backstop = self.seconds_left if work is None else 1 + work / _LEAST_WORK_PER_SECOND
        return self._check(solver, min(self._end, time.process_time() + backstop), assumed)

    def _check(self, solver: Any, end: float, assumed: Sequence[Expr]) -> Status:
        """z3 runs in a thread, so that this one can watch the clock and take a keyboard interrupt."""
        found = [Status.UNKNOWN]

        def work() -> None:
            with suppress(z3.Z3Exception):  # out of memory, or stopped between two tactics
                found[0] = Status(str(solver.check(*assumed)))

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            while thread.is_alive() and (left := end - time.process_time()) > 0:
                thread.join(min(left + 0.01, 1))
            if not thread.is_alive():
                return found[0]
        finally:
            for _ in range(_INTERRUPTS):
                if not thread.is_alive():
                    break
                self._context = None  # an interrupted context may stay so
                solver.ctx.interrupt()
                thread.join(0.05)
        return Status.UNKNOWN
