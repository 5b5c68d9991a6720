"""A quick attempt at a proof, which rules out each way to fail in turn.

The source gets only its likeliest choices, and every query has limited work. Linear arithmetic settles most
cases, so that the dearer encodings see just the few that it leaves.
"""

from __future__ import annotations

from collections.abc import Sequence

from assay.proofs.core.encoding.bitvectors import BitVectors
from assay.proofs.core.encoding.expressions import Theory, conjunction
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Node, Truth
from assay.proofs.llvm.linear_terms import LinearTerms
from assay.proofs.llvm.quantifiers import Quantified

Case = tuple[Truth, str]  # a way to fail, and what to call it
_WORK_PER_SECOND, _MOST_SECONDS = 300_000, 600  # a tenth of the usual rate


class CaseByCase:
    def __init__(self, algebra: Terms, solver: Solver, steps: set[str]) -> None:
        self._a, self._solver, self._steps = algebra, solver, steps
        self._work = int(_WORK_PER_SECOND * min(solver.seconds, _MOST_SECONDS))

    def _is_impossible(self, goal: Truth) -> bool:
        if goal is FALSE:
            return True
        bits = BitVectors(True)  # z3's own core takes equal terms as equal before it looks at bits
        formula = conjunction([bits.encode(goal), *bits.facts])
        status, step = self._solver.ask(formula, Theory.QUANTIFIED, 4 * self._work).status, "bit-vectors"
        if status is Status.UNKNOWN:
            status, step = self._solver.check(goal, self._work, LinearTerms(True)).status, "integers"
        self._steps |= {step} if status is Status.UNSAT else set()
        return status is Status.UNSAT

    def first_open(self, question: Quantified, defined: Truth, cases: Sequence[Case]) -> str:
        """The name of a case that may hold where the source is `defined`, or nothing if none can."""
        a = self._a
        facts, disallowed, (given, *truths) = question.likeliest([defined, *(truth for truth, _ in cases)])
        if not self._is_impossible(a.both(facts, disallowed)):
            return "where the source can put its objects"
        given = a.both(facts, given)
        left = {x: name for x, (_, name) in zip(truths, cases, strict=True) if a.both(given, x) is not FALSE}
        if left and isinstance(given, Node) and all(isinstance(each, Node) for each in left):
            self._steps.add("integers")
            found = self._solver.check_in_turn(given, list(left), 6 * self._work, LinearTerms(False))
            if found[-1] is Status.UNKNOWN:
                return list(left.values())[len(found) - 1]
            left = {x: left[x] for x, status in zip(left, found, strict=True) if status is Status.SAT}
        return "" if self._is_impossible(a.both(given, a.any_of(left))) else next(iter(left.values()))
