"""What a run executed, and its debug values, at little more than the cost of an unwatched run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from assay.spec.interpreter.body import Body, Segment, StepFunction
from assay.spec.interpreter.program import InterpretedInstance, Interpreter
from assay.spec.interpreter.steps.control import Leave
from assay.spec.interpreter.values import Registers
from assay.spec.interpreter.watch import Watcher, Watching
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import DebugRecord, Instruction
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type
from assay.spec.run.data import Datum, Marker, allows
from assay.spec.text.literals import format_datum

DebugValues = Mapping[tuple[str, Type], Sequence[Datum]]  # each variable's available values, in order


class _Variables(Watcher):
    def __init__(self) -> None:
        self.values: dict[tuple[str, Type], list[Datum]] = {}

    def debug(self, record: DebugRecord, value: Datum | None) -> None:
        if value is not None:
            self.values.setdefault((record.name, record.type), []).append(value)


class ExecutionLog(Watching):
    """Hears only of debug records, and of each jump and call. Run programs through `interpreter`."""

    def __init__(self, module: Module, fuel: int) -> None:
        self._variables = _Variables()
        super().__init__(self._variables)
        self.interpreter = Interpreter(module, fuel)
        self.interpreter.watching = self
        self._jumps: set[tuple[Instruction, Segment | None]] = set()
        self._stops: set[Instruction] = set()

    @property
    def debug_values(self) -> DebugValues:
        return self._variables.values

    def returned(self, body: Body, instruction: Instruction, step: StepFunction) -> StepFunction:
        return step

    def step(self, body: Body, instruction: Instruction, step: StepFunction) -> StepFunction:
        return super().step(body, instruction, step) if instruction.debug else step

    def leave(self, body: Body, instruction: Instruction, leave: Leave) -> Leave:
        inner = super().leave(body, instruction, leave) if instruction.debug else leave
        record = self._jumps.add

        def watched(r: Registers) -> Segment | None:
            following = inner(r)
            record((instruction, following))
            return following

        return watched

    def after_run(self, instance: InterpretedInstance) -> None:
        if instance.halted is not None and instance.halted.stack:
            self._stops.add(instance.halted.stack[0][1])

    def executed(self) -> set[Instruction]:
        found: set[Instruction] = set()
        for last in self._stops.union(instruction for instruction, _ in self._jumps):
            at: Instruction | None = last
            while at is not None and at not in found:
                found.add(at)
                at = at.prev
        return found

    def looped(self) -> bool:
        """Whether any run went round a cycle of a control-flow graph."""
        for function in {jump.block.function for jump, to in self._jumps if to and jump.block}:
            segments, order = self.interpreter.body(function).segments, reverse_postorder(function)
            place = {block: index for index, block in enumerate(order)}
            for block in order:
                for target in block.successors:
                    if place[target] <= place[block] and (block.terminator, segments[target]) in self._jumps:
                        return True
        return False


def wrong_debug_value(before: DebugValues, after: DebugValues) -> str | None:
    """A pass may lose a value. Those that remain must be the variable's own, in their order."""
    for (name, type), values in after.items():
        known, at = before.get((name, type), ()), 0
        for value in values:
            if value is Marker.POISON:  # which also stands for a value that depends on an open choice
                continue
            while at < len(known) and not allows(known[at], value, type, exact_poison=False):
                at += 1
            if at == len(known):
                return (
                    f"the variable {name!r} shows {format_datum(value, type)}, which it does not hold there"
                )
    return None
