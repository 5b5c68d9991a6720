"""The refinement rule: when another engine's run may stand for the interpreter's."""

from collections.abc import Sequence
from typing import NamedTuple

from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_symbol
from assay.spec.run.assertions import Run
from assay.spec.run.judge import all_allowed, describe, format_call, same_ending
from assay.spec.run.outcome import Ending, Event, ExternalCall, Observation, Snapshot
from assay.spec.text.literals import format_place


class Difference(NamedTuple):
    kind: str  # crash, hang, ending, results, events or memory
    expected: str
    actual: str

    def __str__(self) -> str:
        return f"expected {self.expected}, got {self.actual}"


def comparable(observation: Observation) -> bool:
    """Whether the interpreter's run binds other engines. If not, nor does a later one in its memory."""
    outcome = observation.outcome
    ended = outcome.ending is Ending.VALUES or outcome.ending is Ending.TRAP
    return ended and not (outcome.inconclusive or outcome.depends_on_choice)


def format_event(module: Module, event: Event) -> str:
    if isinstance(event, ExternalCall):
        return f"a call of {format_call(module, *event)}"
    place = "a slot or buffer" if event.region is None else format_place(event.region, event.offset)
    return f"a volatile {'store' if event.write else 'load'} of {event.size} bytes, {place}"


def _same_event(module: Module, expected: Event, actual: Event) -> bool:
    if isinstance(expected, ExternalCall) and isinstance(actual, ExternalCall):
        types = module.functions[expected.function].signature.params
        return expected.function == actual.function and all_allowed(expected.args, actual.args, types, False)
    return expected == actual


def _events_differ(module: Module, expected: Sequence[Event], actual: Sequence[Event]) -> Difference | None:
    for index in range(max(len(expected), len(actual))):
        pair = [events[index] for events in (expected, actual) if index < len(events)]
        if len(pair) == 1 or not _same_event(module, *pair):
            wanted, got = (
                format_event(module, events[index]) if index < len(events) else "no further event"
                for events in (expected, actual)
            )
            return Difference("events", wanted, got)
    return None


def _memory_differs(target: str | int, expected: Snapshot, actual: Snapshot | None) -> Difference | None:
    if actual is None or len(actual.data) != len(expected.data):
        name = spell_symbol(target) if isinstance(target, str) else f"%{target}"
        return Difference(
            "memory", f"{len(expected.data)} bytes in {name}", f"{len(actual.data) if actual else 0}"
        )
    if expected.data == actual.data and actual.unknown <= expected.unknown:
        return None
    for offset, (wanted, got) in enumerate(zip(expected.data, actual.data, strict=True)):
        if (wanted != got or offset in actual.unknown) and offset not in expected.unknown:
            found = "poison" if offset in actual.unknown else f"{got:#04x}"
            return Difference("memory", f"{wanted:#04x} in {format_place(target, offset)}", found)
    return None


def difference(module: Module, run: Run, expected: Observation, actual: Observation) -> Difference | None:
    """The first way in which `actual` fails to refine `expected`, which must be `comparable`.

    Running out of stack is never a difference, since its depth is open.
    """
    types = module.functions[run.function].signature.results
    wanted, got = expected.outcome, actual.outcome
    if got.ending is Ending.TRAP and got.inconclusive:
        return None
    if not same_ending(wanted, got, types, False):
        kinds = {Ending.CRASH: "hang" if got.hung else "crash", Ending.NO_FUEL: "hang"}
        kind = kinds.get(got.ending, "results" if wanted.ending is got.ending is Ending.VALUES else "ending")
        return Difference(kind, describe(wanted, types), describe(got, types))
    volatile = expected.saw_volatile and actual.saw_volatile
    events = (
        [event for event in each.events if volatile or isinstance(event, ExternalCall)]
        for each in (expected, actual)
    )
    if found := _events_differ(module, *events):
        return found
    if expected.memory is not None and actual.memory is not None:
        for target, snapshot in expected.memory.items():
            if found := _memory_differs(target, snapshot, actual.memory.get(target)):
                return found
    return None
