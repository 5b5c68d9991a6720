"""Listening to a run, for `--trace`, coverage and debug values. An unwatched run pays nothing for this."""

from typing import Any

from assay.spec.interpreter.body import Body, Segment, StepFunction
from assay.spec.interpreter.marshalling import as_datum
from assay.spec.interpreter.steps.control import Leave
from assay.spec.interpreter.steps.numbers import evaluate
from assay.spec.interpreter.values import Chosen, Registers, Stop
from assay.spec.ir.graph import Computed, DebugRecord, Expression, Instruction, Value
from assay.spec.run.data import Datum, Marker


class View:
    """The values of one frame."""

    __slots__ = ("_body", "_registers")

    def __init__(self, body: Body, registers: Registers) -> None:
        self._body = body
        self._registers = registers

    @property
    def depth(self) -> int:
        return len(self._registers[0].frames)

    def raw(self, value: Value) -> Any:
        return self._registers[self._body.index[value]]

    def datum(self, value: Value) -> Datum:
        return as_datum(self.raw(value), value.type)

    def _computed(self, expression: Expression) -> Any:
        if not isinstance(expression, Computed):
            return self.raw(expression)
        operands = [self._computed(operand) for operand in expression.operands]
        return evaluate(self._registers[0], None, expression.form, operands)[0]

    def debug_value(self, record: DebugRecord) -> Datum | None:
        if record.expression is None:
            return None
        thread = self._registers[0]
        marked, thread.marked = thread.marked, False
        try:
            value = self._computed(record.expression)
            return Marker.POISON if thread.marked or type(value) is Chosen else as_datum(value, record.type)
        except Stop:
            return None
        finally:
            thread.marked = marked


class Watcher:
    """Override what you want to hear."""

    def executing(self, instruction: Instruction, view: View) -> None:
        """Before each instruction. A phi has its new value already, so its operands are stale."""

    def executed(self, instruction: Instruction, view: View) -> None:
        """After each instruction that is not a terminator, when its results are there."""

    def debug(self, record: DebugRecord, value: Datum | None) -> None:
        """None if unavailable. A value that depends on an open choice is given as poison."""


class Watching:
    """Wraps steps so that they report to a watcher."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def _before(self, body: Body, instruction: Instruction) -> StepFunction:
        watcher = self._watcher
        for record in instruction.debug:
            body.registers(record.leaves)

        def before(r: Registers) -> None:
            view = View(body, r)
            for record in instruction.debug:
                watcher.debug(record, view.debug_value(record))
            watcher.executing(instruction, view)

        return before

    def returned(self, body: Body, instruction: Instruction, step: StepFunction) -> StepFunction:
        def watched(r: Registers) -> None:
            step(r)
            self._watcher.executed(instruction, View(body, r))

        return watched

    def step(self, body: Body, instruction: Instruction, step: StepFunction) -> StepFunction:
        before, rest = self._before(body, instruction), self.returned(body, instruction, step)

        def watched(r: Registers) -> None:
            before(r)
            rest(r)

        return watched

    def leave(self, body: Body, instruction: Instruction, leave: Leave) -> Leave:
        before = self._before(body, instruction)

        def watched(r: Registers) -> Segment | None:
            before(r)
            return leave(r)

        return watched
