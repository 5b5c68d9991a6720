"""Running machine code from a cut to the next, from any state that it may have there.

The cuts are the headers of the loops in functions' bodies, each under the calls that lead to it. What a
configuration leaves out, such as the flags, is arbitrary when the run goes on.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from typing import NamedTuple

from assay.proofs.certify.machine.convention import Contract
from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.executor import Code, MachineRun, Runner
from assay.proofs.certify.machine.thread import Frame, Thread, merge
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.machine.word_memory import WordMemory
from assay.proofs.certify.x86.cpu import RSP, Cpu
from assay.proofs.core.state.execution import State
from assay.proofs.core.state.values import Value
from assay.proofs.loops.product import Arrival, Configuration, Location, Memory, Segment, Side, Start
from assay.proofs.loops.segments import SegmentState, Snapshot
from assay.spec.ir.graph import Function

OWN_ROUNDS = 24  # of a loop that only the code has, such as a copy's
_WHOLE_FRAMES = 1 << 12  # bytes, up to which even the words that are not yet written are carried
REGISTER, STACK, ARGUMENT, UNWIND = "register", "stack", "argument", "unwind"


class MachineCut(NamedTuple):
    at: int
    frames: tuple[Frame, ...]
    top: int
    backwards: bool
    room: int


class MachineSide(Side):
    is_target = is_machine = True

    def __init__(
        self,
        code: Code,
        offsets: Collection[int] = (),
        summarised: Iterable[Contract] = (),
        contract: Contract | None = None,
    ) -> None:
        """It is also cut at the `offsets`. `assumed` collects those of `summarised` that it calls."""
        self.code = code
        self.offsets = offsets
        self.summarised = {each.start: each for each in summarised}
        self.contract = contract
        self.assumed: set[Contract] = set()
        self._rooms: dict[tuple[object, ...], int] = {}

    def cut_of(self, thread: Thread) -> MachineCut:
        """It forgets any room on the stack that the first thread to get here did not have."""
        room = min(self._rooms.setdefault(thread.place, thread.room), thread.room)
        return MachineCut(thread.at, thread.frames, thread.top, thread.cpu.backwards, room)

    def _addresses(self, cut: MachineCut) -> list[int]:
        """Where it is in each of its frames."""
        return [*(frame.site for frame in cut.frames[1:]), cut.at]

    def rank(self, cut: MachineCut) -> tuple[int, ...]:
        places = zip(cut.frames, self._addresses(cut), strict=True)
        return tuple(self.code.routine(frame.routine).rank[at] for frame, at in places)

    def encloses(self, header: MachineCut, cut: MachineCut) -> bool:
        depth, routine = len(header.frames), self.code.routine(header.frames[-1].routine)
        return cut.frames[:depth] == header.frames and self._addresses(cut)[depth - 1] in routine.loop(
            header.at
        )

    def describe(self, cut: MachineCut) -> str:
        return f"{cut.at:#x}"


class SegmentRunner(Runner):
    """It runs once, and to the first cut."""

    def __init__(
        self,
        environment: MachineEnvironment,
        side: MachineSide,
        source: State,
        guesses: ValueSets,
        start: Start | None,
    ) -> None:
        self._side, self._start = side, start
        self._state = SegmentState(environment, environment.module, side, start)
        self._stopped: dict[tuple[object, ...], list[Thread]] = {}
        shadows = {
            object: x.contents.shadow for object, x in self._state.memories.items() if x.contents.shadow
        }
        super().__init__(
            environment, side.code, source, guesses, OWN_ROUNDS, self._state, shadows, side.contract
        )

    def _contract_at(self, start: int) -> Contract | None:
        if contract := self._side.summarised.get(start):
            self._side.assumed.add(contract)
        return contract

    def _stops(self, thread: Thread) -> bool:
        is_cut = (
            thread.at in self._routine(thread.frames[-1].routine).loop_ends or thread.at in self._side.offsets
        )
        if stops := is_cut and thread.exit is None and self._side.code.body_at(thread.at) is not None:
            self._stopped.setdefault(thread.place, []).append(thread)
        return stops

    def _resumed(self, cut: MachineCut, start: Configuration) -> Thread:
        held = {kind: dict[int, Value]() for kind in (REGISTER, STACK, ARGUMENT, UNWIND)}
        for (side, holder, _), value in start.words.items():
            if side is self._side and isinstance(holder, tuple):
                held[holder[0]][holder[1]] = value
        cpu = Cpu.unknown(self._a)
        cpu.words[RSP], cpu.backwards = self._g.add(self._environment.stack, cut.top), cut.backwards
        for number, value in held[REGISTER].items():
            cpu.words[number] = value.bits
        stack, words = (
            WordMemory(self._a, {at: x.bits for at, x in held[each].items()}) for each in (STACK, ARGUMENT)
        )
        self._state.values.update(dict.fromkeys(x.bits for each in held.values() for x in each.values()))
        return Thread(
            self._state.root, cpu, stack, words, held[UNWIND][0].bits, cut.room, cut.at, cut.frames, cut.top
        )

    def _arrival(self, thread: Thread, run: MachineRun) -> Arrival:
        side, state, path = self._side, self._state, thread.path
        words, memories = configuration = state.configuration(path)
        for at in range(max(thread.top, -_WHOLE_FRAMES) & -8, 0, 8):
            thread.stack.read(at, 8)
        held = {
            REGISTER: {number: word for number, word in enumerate(thread.cpu.words) if number != RSP},
            STACK: thread.stack.words,
            ARGUMENT: thread.words.words,
            UNWIND: {0: thread.unwind},
        }
        for kind, each in held.items():
            words |= {Location(side, (kind, at)): Value((word,)) for at, word in each.items()}
        for object, shadow in self.memory.shadows.items():
            if (side, object) in memories and (
                shadow.version or memories[side, object].contents.shadow is None
            ):
                contents = state.contents(object)
                snapshot = Snapshot(path, contents, Snapshot(path, shadow).bytes)
                snapshot.contents.resumed |= bool(shadow.version)
                written = self._a.either(contents.written, shadow.written)
                memories[side, object] = Memory(snapshot, state.memories.get(object), written)
        memory = copy(self.memory)
        memory.state = state.so_far(path)
        events = state.event_count.get(path)
        return Arrival(side.cut_of(thread), 1, path.truth, events, run._replace(memory=memory), configuration)

    def segment(self, function: Function, arguments: Sequence[Value]) -> Segment:
        if self._start is None:
            run = self.run(function, arguments)
        else:
            run = self.run_from(function, self._resumed(self._start.cuts[1], self._start.configuration))
        threads = [merge(self._a, each) for each in self._stopped.values()]
        arrivals = [self._arrival(each, run) for each in threads]
        for thread in threads:
            self._state.cut_off(thread.path)
        return Segment(arrivals, run, self._state.undefined, self._state.values)
