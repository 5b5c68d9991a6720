"""Running the interpreter to learn what a program must do.

External calls are answered as they happen, and the answers become the run's script, so any other
engine can be given the same ones.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from assay.spec.interpreter.program import InterpretedInstance, Interpreter
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.data import Buffer, Datum, Marker, Reference
from assay.spec.run.engine import Externals, Halt, Instance
from assay.spec.run.outcome import Observation
from assay.spec.run.record import recorded, zero
from assay.spec.run.refine import comparable
from assay.spec.run.script import ScriptRunner

FUEL = 100_000  # for one run of a program of ordinary size

Answer = Callable[[Function], ScriptedCall]  # its `args` are ignored
Answers = Callable[[Run], Answer]


class Case(NamedTuple):
    """A module, and those of its runs that bind other engines, each with what the interpreter saw."""

    module: Module
    runs: list[Run]
    expected: list[Observation]
    discarded: list[Observation]
    steps: int = 0  # the most instructions that one of the runs executed

    def asserted(self) -> Module:
        """The module, with the runs as its assertions."""
        pairs = zip(self.runs, self.expected, strict=True)
        self.module.runs = [recorded(self.module, run, seen) for run, seen in pairs]
        return self.module


def as_scripted(run: Run) -> Answer:
    """Each function's own answers in order, and then zeros. This survives the removal of calls."""
    waiting: dict[str, deque[ScriptedCall]] = {}
    for call in run.calls:
        waiting.setdefault(call.function, deque()).append(call)

    def answer(function: Function) -> ScriptedCall:
        if waiting.get(function.name):
            return waiting[function.name].popleft()
        return ScriptedCall(function.name, (), tuple(map(zero, function.signature.results)))

    return answer


def _performed(instance: Instance, args: Sequence[Datum], effect: Bytes | Growth) -> bool:
    try:
        if isinstance(effect, Growth):
            instance.memory(effect.space).grow(effect.amount)
        elif isinstance(effect.target, str):
            instance.memory(effect.target).write(effect.offset, effect.payload)
        elif isinstance(target := args[effect.target], Reference):
            target.write(effect.offset, effect.payload)
        else:
            return False
    except (LookupError, PermissionError):
        return False
    return True


class _CallRecorder:
    """A program whose external calls are answered by `answer`, and written down."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.module = interpreter.module
        self.answer = as_scripted(Run(""))
        self.script: list[ScriptedCall] = []
        self._args: Sequence[Datum] = ()

    def instantiate(self, externals: Externals | None = None) -> InterpretedInstance:
        def called(instance: Instance, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
            assert externals is not None
            self._instance, self._args = instance, args
            return externals(instance, function, args)

        return self.interpreter.instantiate(called)

    def answer_unscripted(self, function: Function) -> Sequence[Datum]:
        call, args = self.answer(function), self._args
        effects = tuple(each for each in call.effects if _performed(self._instance, args, each))
        seen = tuple(Marker.POINTER if isinstance(each, Reference) else each for each in args)
        self.script.append(call._replace(args=seen, effects=effects, location=None))
        if call.trap is not None:
            raise Halt(call.trap)
        return [Buffer(bytearray(each.data)) if isinstance(each, Buffer) else each for each in call.results]


def fuel_for(module: Module) -> int:
    return max(FUEL, 200 * module.instruction_count())


def expect(
    interpreter: Interpreter, runs: Sequence[Run], answers: Answers = as_scripted,
    after_run: Callable[[InterpretedInstance], None] | None = None,
) -> Case:  # fmt: skip
    """A run that is not comparable is discarded. The next then starts from fresh memory."""
    recorder = _CallRecorder(interpreter)
    runner = ScriptRunner(recorder, recorder.answer_unscripted)
    case, spoilt = Case(interpreter.module, [], [], []), True
    for run in runs:
        recorder.answer, recorder.script = answers(run), []
        run = run._replace(fresh=run.fresh or spoilt, expected=None, calls=(), checks=())
        seen = runner.play(run, memory=True)
        assert isinstance(runner.instance, InterpretedInstance)
        spoilt = not comparable(seen)
        if spoilt:
            case.discarded.append(seen)
        else:
            case.runs.append(run._replace(calls=tuple(recorder.script)))
            case.expected.append(seen)
            case = case._replace(steps=max(case.steps, runner.instance.steps))
        if after_run is not None:
            after_run(runner.instance)
    return case


class Generated(NamedTuple):
    """The runs are yet to be interpreted, and `answers` gives their external calls' results."""

    module: Module
    runs: list[Run]
    answers: Answers = as_scripted

    def case(self) -> Case:
        return expect(Interpreter(self.module, fuel_for(self.module)), self.runs, self.answers)
