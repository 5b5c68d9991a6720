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
from enum import Enum, StrEnum
from typing import Any, NamedTuple

import z3

from assay.proofs.core.algebra.symbolic import FALSE, TRUE, Expr

_MEMORY_MB = 3000
_INTERRUPTS = 400  # for z3 to notice one, after which its thread is abandoned
_LEAST_WORK_PER_SECOND = 300_000  # a tenth of the usual rate


class Theory(Enum):
    """The tactics for each. None of them switches on elapsed time, as z3's defaults do."""

    BITS = ("simplify", "qfbv")
    TABLES = ("simplify", "qfufbv")
    FLOATS = ("simplify", "propagate-values", "fpa2bv", "simplify", "qfufbv")
    INTEGERS = ("simplify", "propagate-values", "solve-eqs", "smt")
    REALS = ("simplify", "purify-arith", "tseitin-cnf", "nlsat")
    QUANTIFIED = ("simplify", "smt")


class Status(StrEnum):
    SAT = "sat"
    UNSAT = "unsat"
    UNKNOWN = "unknown"


class Answer(NamedTuple):
    status: Status
    values: Sequence[int] = ()


class Query(NamedTuple):
    """A query that was answered, kept so that another solver can be asked too."""

    formula: Expr
    theory: Theory
    status: Status


def conjunction(truths: Sequence[Expr]) -> Expr:
    kept = [truth for truth in truths if truth is not TRUE]
    if any(truth is FALSE for truth in kept):
        return FALSE
    if len(kept) < 2:
        return kept[0] if kept else TRUE
    asts = (z3.Ast * len(kept))(*(truth.ast for truth in kept))
    return z3.BoolRef(z3.Z3_mk_and(kept[0].ctx_ref(), len(kept), asts))


class Solver:
    """Serves one job, such as a rule at all its typings, for at most so many seconds of CPU time."""

    def __init__(self, seconds: float) -> None:
        self._end = time.process_time() + seconds
        self._context: Any = None

    @property
    def seconds_left(self) -> float:
        return self._end - time.process_time()

    def ask(self, formula: Expr, theory: Theory, work: int | None, wanted: Sequence[Expr] = ()) -> Answer:
        """Whether the formula has a model, and the values of the `wanted` terms in it."""
        if formula is FALSE or z3.is_false(z3.simplify(formula)):
            return Answer(Status.UNSAT)
        if self.seconds_left <= 0:
            return Answer(Status.UNKNOWN)
        context = self._context = self._context or z3.Context()
        solver = z3.Then(*theory.value, ctx=context).solver()
        solver.add(z3.simplify(formula.translate(context), som=theory is Theory.INTEGERS))
        status = self._within(solver, work)
        if status is not Status.SAT or not wanted:
            return Answer(status)
        model, terms = solver.model(), z3.AstVector()
        for term in wanted:
            terms.push(term)
        values = [model.eval(term, True) for term in terms.translate(context)]
        if not all(z3.is_bv_value(value) or z3.is_int_value(value) for value in values):
            return Answer(Status.UNKNOWN)
        return Answer(status, [value.as_long() for value in values])

    def values(self, formula: Expr, theory: Theory, word: Expr, work: int, most: int) -> list[int] | None:
        """Every value that the word has in some model, unless there are more than `most`."""
        context = self._context = self._context or z3.Context()
        incremental = theory is Theory.BITS
        solver = (
            z3.SolverFor("QF_FD", ctx=context)
            if incremental
            else z3.Then(*theory.value, ctx=context).solver()
        )
        solver.add(z3.simplify(formula.translate(context)))
        word, found = word.translate(context), list[int]()
        while len(found) <= most and (status := self._within(solver, work)) is not Status.UNKNOWN:
            if status is Status.UNSAT:
                return sorted(found)
            found.append(solver.model().eval(word, True).as_long())
            solver.add(word != found[-1])
        return None

    def _within(self, solver: Any, work: int | None) -> Status:
        solver.set(rlimit=min(work or 0, 2**32 - 1), ctrl_c=False, max_memory=_MEMORY_MB)
        backstop = self.seconds_left if work is None else 1 + work / _LEAST_WORK_PER_SECOND
        return self._check(solver, min(self._end, time.process_time() + backstop))

    def _check(self, solver: Any, end: float) -> Status:
        """z3 runs in a thread, so that this one can watch the clock and take a keyboard interrupt."""
        found = [Status.UNKNOWN]

        def work() -> None:
            with suppress(z3.Z3Exception):  # out of memory, or stopped between two tactics
                found[0] = Status(str(solver.check()))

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
