"""The search: apply each kind of edit, to large groups first, until none gives a smaller failing program.

A candidate reaches the predicate only if it verifies and each of its runs is defined, so a reduction
cannot slip into undefined behaviour.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from assay.oracle.generate.expect import Case
from assay.oracle.reduce.candidate import Best, Copy, Edit
from assay.oracle.reduce.edits import EDITS
from assay.spec.text.printer import print_module

_SPARE_FUEL = 2000  # an edit may make a loop endless, which must be cheap to see


class _OutOfTime(Exception):
    pass


class _Search:
    def __init__(self, case: Case, interesting: Callable[[Case], bool], deadline: float) -> None:
        self.best = Best(case)
        self._interesting = interesting
        self._deadline = deadline
        self._size = self._measure(Copy(self.best))[0]
        self._tried: set[int] = set()
        self._fuel = _SPARE_FUEL + 2 * case.steps
        self.dead_code_too = True

    @staticmethod
    def _measure(copy: Copy) -> tuple[tuple[int, ...], str]:
        module = copy.module
        module.runs = []
        text = print_module(module) + repr(
            [(run.function, run.args, run.specials, run.given) for run in copy.runs]
        )
        effects = sum(len(call.effects) for run in copy.runs for call in run.calls)
        return (module.instruction_count(), len(copy.runs), effects, len(text)), text

    def attempt(self, edit: Edit, targets: Sequence[Any]) -> bool:
        if time.monotonic() > self._deadline:
            raise _OutOfTime
        copy = Copy(self.best)
        for target in targets:
            edit.apply(copy, target)
        copy.clean_up(dead_code_too=self.dead_code_too)
        size, text = self._measure(copy)
        if size >= self._size or (key := hash((size, text))) in self._tried:
            return False
        self._tried.add(key)
        case = copy.case(self._fuel)
        if case is None or not self._interesting(case):
            return False
        self.best, self._size = Best(case), size
        return True

    def exhaust(self, edit: Edit) -> bool:
        """Whether the edit helped. As in delta debugging, the groups halve."""
        targets, helped = edit.targets(self.best), False
        width = len(targets) if edit.in_groups else 1
        while width and targets:
            at = 0
            while at < len(targets):
                if self.attempt(edit, targets[at : at + width]):
                    targets, helped = edit.targets(self.best), True
                else:
                    at += width
            width = min(width // 2, len(targets))
        return helped


def reduce_case(case: Case, interesting: Callable[[Case], bool], deadline: float) -> tuple[Case, bool]:
    """The smallest found, and whether the search ended before an interrupt or `deadline`."""
    search = _Search(case, interesting, deadline)
    try:
        for dead_code_too in (True, False):  # the second round is for a failure that needs dead code
            search.dead_code_too = dead_code_too
            helped = True
            while helped:
                helped = search.attempt(EDITS[0], ())  # nothing but the tidying
                for edit in EDITS:
                    helped |= search.exhaust(edit)
    except (_OutOfTime, KeyboardInterrupt):
        return search.best.case, False
    return search.best.case, True
