"""The best program so far, and the copies of it that edits work on."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

from assay.oracle.generate.expect import Case, expect
from assay.oracle.reduce.cleanup import drop_unreachable, remove_dead_code, renumber
from assay.oracle.reduce.observed import Observed
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import Interpreter
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Constant, PoisonConstant, Value
from assay.spec.ir.module import Module
from assay.spec.run.data import Marker
from assay.spec.verify.module import verify

Same = TypeVar("Same", bound=Value)


class Best:
    """The smallest failing program so far."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.module = case.module
        self.functions = [each for each in case.module.functions.values() if not each.external]
        self.instructions = [each for function in self.functions for each in function.instructions()]

    @cached_property
    def observed(self) -> Observed:
        return Observed(self.case)

    @cached_property
    def values(self) -> list[Value]:
        return _values(self.module)


def _values(module: Module) -> list[Value]:
    found: list[Value] = []
    for function in module.functions.values():
        found += (function, *function.params, *function.blocks)
        for instruction in function.instructions():
            found += (instruction, *instruction.several)
    return found


class Copy:
    """A copy to edit. Calling it gives the counterpart of a value of the best program."""

    def __init__(self, best: Best) -> None:
        self.best = best
        self.module = copy_module(best.module)
        self.runs = list(best.case.runs)
        self._copies = dict(zip(best.values, _values(self.module), strict=True))

    def __call__(self, value: Same) -> Same:
        return cast("Same", self._copies[value])

    def stand_in(self, value: Value) -> Value:
        """The constant that a value of the best program last was."""
        datum = self.best.observed.values.get(value, 0)
        if datum is Marker.POISON:
            return PoisonConstant(value.type)
        return Constant(value.type, datum if isinstance(datum, int) else 0)

    def clean_up(self, *, dead_code_too: bool) -> None:
        for function in self.module.functions.values():
            if function.blocks:
                drop_unreachable(function)
                renumber(function)
        if dead_code_too:
            remove_dead_code(self.module, {run.function for run in self.runs})

    def case(self, fuel: int) -> Case | None:
        """None unless the module verifies, and every run is defined and ends."""
        if self.best.case.runs and not self.runs:
            return None
        self.module.runs = [
            run._replace(calls=(), fresh=run.fresh or not at) for at, run in enumerate(self.runs)
        ]
        try:
            verify(self.module)
        except InvalidInput:
            return None
        case = expect(Interpreter(self.module, fuel), self.runs)
        return None if case.discarded else case


class Edit(NamedTuple):
    targets: Callable[[Best], Sequence[Any]]
    apply: Callable[[Copy, Any], None]
    in_groups: bool = True
