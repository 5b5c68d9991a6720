"""Playing a run on the interpreter while noting what no `Observation` shows.

That is where host pointers lead, what is in a slot that a call is given, the value of a volatile
store, and tags. Each is a *detail*, under a name that the same thing has in another run. A slot has
no such name, and nobody can tell where it starts, so slots are matched by the pointers that lead to them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from assay.proofs.core.replay.memory_limit import WriteLimit
from assay.proofs.core.replay.model_run import FUEL
from assay.spec.interpreter.marshalling import HostReference
from assay.spec.interpreter.program import InterpretedInstance, Interpreter
from assay.spec.interpreter.storage import NULL, PIECE, TAGGED, Pointer, Storage
from assay.spec.interpreter.values import Chosen, Poison
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ir.types import I64
from assay.spec.run.assertions import Run
from assay.spec.run.data import AnyNaN, Datum
from assay.spec.run.engine import Instance
from assay.spec.run.outcome import Observation
from assay.spec.run.refine import Difference
from assay.spec.run.script import ScriptRunner
from assay.spec.text.literals import format_place

_NULL, _LIVE, _DEAD = "a null pointer", "a pointer to a slot", "a pointer to a dead slot"
_MOST_BYTES = 1 << 16  # of a slot, on either side of a pointer


class _SlotPointer(NamedTuple):
    """A pointer into a live slot. `beside` has the slots that were seen earlier and still live."""

    slot: Storage
    offset: int
    beside: tuple[Storage, ...]


class DetailedRunner(ScriptRunner, Watcher):
    """It plays one run. Poison is left out of `details`, since anything may stand for it."""

    def __init__(self, module: Module) -> None:
        super().__init__(Interpreter(module, FUEL, self))
        self._write_limit = WriteLimit(module)
        self.details: dict[str, str] = {}
        self.chosen: set[str] = set()  # the details that depend on an open choice
        self.tags: set[tuple[str, int, int]] = set()  # the space, offset and size of each at the end
        self.slot_pointers: dict[str, _SlotPointer] = {}  # by the detail
        self.nulls: dict[str, bool] = {}  # of each byte of a stored `null`, whether the rest is there too
        self._buffers: dict[Storage, str] | None = None
        self._slots: tuple[Storage, ...] = ()
        self._calls = self._volatile = 0

    def _name(self, storage: Storage) -> str:
        return (self._buffers or {}).get(storage, storage.name)

    def _pointer(self, what: str, storage: Storage, words: Sequence[int], bounds: bool = False) -> str:
        if storage is NULL and not any(words):
            return _NULL
        if not storage.serial:
            return f"a pointer to {self._name(storage)} at {':'.join(map(str, words))}"
        if not storage.live:
            return _DEAD
        self._slots = tuple(each for each in self._slots if each.live and each is not storage)
        self.slot_pointers[what] = _SlotPointer(storage, I64.signed(words[0]), self._slots)
        self._slots += (storage,)
        ends = [I64.signed((word - words[0]) & I64.mask) for word in words[1:3] if bounds]
        rest = ":".join(map(str, (*ends, *words[1 + len(ends) :])))
        return f"{_LIVE} with {rest}" if rest else _LIVE

    def _detail(self, what: str, value: Any) -> None:
        if isinstance(value, Pointer) and value.object is not None:
            self.details[what] = self._pointer(what, value.object, value.words, len(value.words) > 2)

    def executing(self, instruction: Instruction, view: View) -> None:
        self._write_limit.executing(instruction, view)
        if self._buffers is None:
            assert instruction.block is not None
            given = (view.raw(each) for each in instruction.block.function.params if each.type.is_host)
            objects = dict.fromkeys(each.object for each in given if isinstance(each, Pointer))
            buffers = (each for each in objects if each is not None and each is not NULL)
            self._buffers = {each: f"buffer {at}" for at, each in enumerate(buffers, 1)}

    def executed(self, instruction: Instruction, view: View) -> None:
        if instruction.op.volatile:
            self._volatile += 1
            *stored, place = map(view.raw, instruction.operands)
            if isinstance(place, Pointer) and place.object and not place.object.serial:
                self._detail(f"the address of volatile access {self._volatile}", place)
            for value in stored:
                what = f"the value of volatile access {self._volatile}"
                if (
                    isinstance(value, Pointer)
                    and value.object
                    and (value.object is not NULL or value.words[0])
                ):
                    self._detail(what, value)
                elif not isinstance(value, Poison):
                    self.details[what] = hex(value.words[0] if isinstance(value, Pointer) else value)
                    if isinstance(value, Chosen | AnyNaN):
                        self.chosen.add(what)

    def _stored_pointers(self, storage: Storage, place: str, start: int = 0) -> None:
        """By the word, as lowering stores a fat pointer. Bytes are counted from `start`."""
        for at, (value, type, position) in sorted(storage.pieces.items()):
            if storage.states and storage.states[at] == PIECE and isinstance(value, Pointer) and value.object:
                what = f"byte {at - start} of {place}"
                pointer = self._pointer(what, value.object, value.words[position // 8 :][:1])
                if pointer == _NULL:  # zeros may stand for it
                    self.nulls[what] = at >= position and bool(storage.whole(at - position, PIECE, type))
                else:
                    self.details[what] = (f"byte {position % 8} of " if position % 8 else "") + pointer

    def _contents(self, slot: Storage, place: str, start: int) -> None:
        low = max(min(start, slot.size) - _MOST_BYTES, 0)
        data, unknown = slot.snapshot(low, min(slot.size - low, 2 * _MOST_BYTES))
        for at in sorted(set(range(len(data))) - unknown):
            what = f"byte {low + at - start} of {place}"
            self.details[what] = f"{data[at]:#04x}"
            if slot.states and slot.states[low + at] == PIECE:
                self.chosen.add(what)
        self._stored_pointers(slot, place, start)

    def _external(self, instance: Instance, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
        self._calls += 1
        for index, argument in enumerate(args, 1):
            if isinstance(argument, HostReference):
                what, slot = f"argument {index} of external call {self._calls}", argument.pointer.object
                self._detail(what, argument.pointer)
                if slot and slot.serial and slot.live:
                    self._contents(slot, f"the slot in {what}", I64.signed(argument.pointer.words[0]))
        return super()._external(instance, function, args)

    def play(self, run: Run, *, memory: bool = False) -> Observation:
        observation = super().play(run, memory=memory)
        assert isinstance(self.instance, InterpretedInstance)
        for index, result in enumerate(self.instance.results, 1):
            self._detail(f"result {index}", result)
        for storage in (*self.instance.region_names, *(self._buffers or ())):
            self._stored_pointers(storage, self._name(storage))
        for storage, name in self.instance.region_names.items():
            starts = ((at, piece.type) for at, piece in storage.pieces.items() if not piece.position)
            self.tags |= {(name, at, type.size) for at, type in starts if storage.whole(at, TAGGED, type)}
        return observation


def _slots_differ(source: DetailedRunner, target: DetailedRunner) -> Difference | None:
    """Each of the source's slots must keep one place in the target's, apart from those that live with it."""
    places: dict[Storage, tuple[Storage, int]] = {}
    for what, ours in source.slot_pointers.items():
        theirs = target.slot_pointers[what]
        slot, start = place = theirs.slot, theirs.offset - ours.offset
        if places.setdefault(ours.slot, place) != place:
            return Difference("events", f"a pointer to an earlier slot as {what}", "one to another place")
        for other in ours.beside:
            shared, low = places[other]
            if shared is slot and max(start, low) < min(start + ours.slot.size, low + other.size):
                return Difference(
                    "events", f"a pointer to a separate slot as {what}", "one to an earlier slot"
                )
    return None


def unseen_difference(source: DetailedRunner, target: DetailedRunner) -> Difference | None:
    """Of two runs whose observations agree."""
    for what, expected in source.details.items():
        actual = target.details.get(what, "something else")
        outlived = _DEAD in expected and actual.startswith(expected.replace(_DEAD, _LIVE))
        if actual != expected and what not in source.chosen and not outlived:
            return Difference("events", f"{expected} as {what}", actual)
    for what, whole in source.nulls.items():
        if whole and target.nulls.get(what) is False:
            return Difference("memory", f"a null pointer in {what}", "only a part of one, which is poison")
    if found := _slots_differ(source, target):
        return found
    assert source.instance is not None
    for tag in sorted(source.tags ^ target.tags):
        space, at, size = tag
        if not source.instance.memory(space).snapshot(at, size).unknown:
            has = ("a valid" if tag in each.tags else "no valid" for each in (source, target))
            return Difference("memory", *(f"{each} capability in {format_place(space, at)}" for each in has))
    return None
