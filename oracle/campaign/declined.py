"""Learning which forms an engine declines, and giving it programs without them.

An operation on numbers is offered alone. Any other form is blamed if a declined program reduces to it
and to forms that the engine has run.
"""

from __future__ import annotations

import time

from assay.oracle.generate.expect import Case
from assay.oracle.reduce.observed import computes
from assay.oracle.reduce.reducer import reduce_case
from assay.oracle.triage.experiments import on_sample_inputs, without_forms
from assay.oracle.triage.forms import form_of
from assay.oracle.triage.oracles import Subject
from assay.spec.errors import Unsupported
from assay.spec.ops import table

_MOST_FRUITLESS = 10  # reductions in a row that blame no form, as when an engine limits a program's size


def _forms_of(case: Case) -> set[str]:
    return set(map(form_of, case.module.instructions()))


class DeclinedForms:
    def __init__(self) -> None:
        self.forms: set[str] = set()
        self.accepted = {table.RET.name, table.BR.name}
        self._fruitless = 0

    def present_in(self, case: Case) -> set[str]:
        return self.forms and self.forms & _forms_of(case)

    def avoided_in(self, case: Case) -> Case | None:
        return without_forms(case, self.forms) if self.present_in(case) else case

    def learn(self, subject: Subject, case: Case, deadline: float) -> bool:
        """From a program that it declined, in whole or in part. Whether there is a new form to avoid."""

        def declines(candidate: Case) -> bool:
            try:
                subject.check(candidate)
            except Unsupported:
                return True
            return False

        before = len(self.forms)
        for instruction in filter(computes, case.module.instructions()):
            form = form_of(instruction)
            untried = form not in self.forms and form not in self.accepted
            if untried and time.monotonic() < deadline and (alone := on_sample_inputs(instruction)):
                (self.forms if declines(alone) else self.accepted).add(form)
        if len(self.forms) == before and self._fruitless < _MOST_FRUITLESS:
            smallest, finished = reduce_case(
                case, lambda each: not self.present_in(each) and declines(each), deadline
            )
            candidates = _forms_of(smallest) - self.accepted
            if finished and len(candidates) == 1 and declines(smallest):
                self.forms |= candidates
            self._fruitless = self._fruitless + 1 if len(self.forms) == before else 0
        return len(self.forms) > before
