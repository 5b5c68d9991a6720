"""Playing runs on a program: the initial memory, the scripted external calls, and what was seen."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from assay.spec.ir.graph import Function
from assay.spec.ir.types import spell_name
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.data import Buffer, Datum, Marker, Reference
from assay.spec.run.engine import Halt, Instance, Program
from assay.spec.run.outcome import Ending, Event, ExternalCall, Observation, Outcome, Snapshot

UnscriptedAnswers = Callable[[Function], ScriptedCall]  # the call's `args` are ignored


class _OffScript(Exception):
    """The run cannot go on as scripted."""


def _perform(instance: Instance, args: Sequence[Datum], effect: Bytes | Growth) -> None:
    try:
        if isinstance(effect, Growth):
            instance.memory(effect.space).grow(effect.amount)
        elif isinstance(effect.target, str):
            instance.memory(effect.target).write(effect.offset, effect.payload)
        elif isinstance(target := args[effect.target], Reference):
            target.write(effect.offset, effect.payload)
        elif isinstance(target, Buffer) and effect.offset + len(effect.payload) <= len(target.data):
            target.data[effect.offset : effect.offset + len(effect.payload)] = effect.payload
        else:
            raise IndexError(f"argument {effect.target} does not point to that many bytes")
    except (LookupError, PermissionError) as error:
        raise _OffScript(f"a scripted write failed: {error}") from None


def _snapshot(
    instance: Instance, args: Sequence[Datum], target: str | int, at: int, size: int
) -> Snapshot | None:
    if isinstance(target, str):
        memory = instance.memory(target)
        return memory.snapshot(at, size) if at + size <= memory.size else None
    buffer = args[target]
    if not isinstance(buffer, Buffer) or at + size > len(buffer.data):
        return None
    unknown = frozenset(offset - at for offset in buffer.unknown if at <= offset < at + size)
    return Snapshot(bytes(buffer.data[at : at + size]), unknown)


def _all_memory(instance: Instance, args: Sequence[Datum]) -> dict[str | int, Snapshot]:
    found: dict[str | int, Snapshot] = {}
    for name in instance.module.regions:
        memory = instance.memory(name)
        found[name] = memory.snapshot(0, memory.size)
    for index, argument in enumerate(args):
        if isinstance(argument, Buffer):
            found[index] = Snapshot(bytes(argument.data), argument.unknown)
    return found


def _own(data: Sequence[Datum]) -> list[Datum]:
    return [Buffer(bytearray(datum.data)) if isinstance(datum, Buffer) else datum for datum in data]


class ScriptRunner:
    """Plays runs one after another, keeping the instance for those that go on in the same memory.

    An external call gets the next scripted answer. If the script has none for that function, the
    run ends as a `CRASH`, unless the script is used up and `answer_unscripted` gives an answer.
    `answered` has those answers of the latest run, with the effects that could be performed.
    """

    def __init__(self, program: Program, answer_unscripted: UnscriptedAnswers | None = None) -> None:
        self._program = program
        self.answer_unscripted = answer_unscripted
        self.answered: list[ScriptedCall] = []
        self.instance: Instance | None = None
        self._pending: list[ScriptedCall] = []
        self._events: list[Event] = []

    def _external(self, instance: Instance, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
        seen = tuple(Marker.POINTER if isinstance(argument, Reference) else argument for argument in args)
        self._events.append(ExternalCall(function.name, seen))
        if self._pending and self._pending[-1].function == function.name:
            call = self._pending.pop()
            for effect in call.effects:
                _perform(instance, args, effect)
        elif not self._pending and self.answer_unscripted is not None:
            call, performed = self.answer_unscripted(function), []
            for effect in call.effects:
                with suppress(_OffScript):
                    _perform(instance, args, effect)
                    performed.append(effect)
            self.answered.append(call._replace(args=seen, effects=tuple(performed), location=None))
        else:
            raise _OffScript(f"the call of @{spell_name(function.name)} is not the next in the script")
        if call.trap is not None:
            raise Halt(call.trap)
        return _own(call.results)

    def play(self, run: Run, *, memory: bool = False) -> Observation:
        if run.fresh or self.instance is None:
            self.instance = self._program.instantiate(self._external)
        instance, args = self.instance, _own(run.args)
        self._pending, self._events, self.answered = list(run.calls[::-1]), [], []
        instance.specials.clear()
        instance.specials.update(run.specials)
        instance.on_volatile = self._events.append
        try:
            for write in run.given:
                _perform(instance, args, write)
            outcome = instance.call(run.function, args)
        except _OffScript as error:
            outcome = Outcome(Ending.CRASH, reason=str(error))
        checked = tuple(
            _snapshot(instance, args, each.target, each.offset, len(each.payload)) for each in run.checks
        )
        final = _all_memory(instance, args) if memory else None
        return Observation(outcome, tuple(self._events), checked, final, instance.sees_volatile)


def observe(program: Program, runs: Sequence[Run], *, memory: bool = False) -> list[Observation]:
    runner = ScriptRunner(program)
    return [runner.play(run, memory=memory) for run in runs]
