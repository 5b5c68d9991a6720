"""Running one function from a cut to the next, from any state that it may have there.

State that has no place in a configuration, such as a promise that the host could still break, raises
`OutsideModel`. Where such state is forgotten instead, that only gives the source less undefined behaviour, or
the target more.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, cached_property, partial

from assay.proofs.core.state.environment import Environment, Footprint
from assay.proofs.core.state.execution import Behaviour, State
from assay.proofs.core.state.memory import Bytes, Contents
from assay.proofs.core.state.paths import Path, Register
from assay.proofs.core.state.values import (
    Object,
    OutsideModel,
    Sort,
    Value,
    as_word,
    halves_of,
    is_set,
    poison_lanes,
    words_from_halves,
)
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Truth
from assay.proofs.ir.access import Accesses, Place
from assay.proofs.ir.executor import Returned, Values
from assay.proofs.ir.parameter_promises import Promise
from assay.proofs.loops.blocks import BlockSide, CutExecutor
from assay.proofs.loops.control_flow import Cell, counter_ranges, variables_in
from assay.proofs.loops.product import Arrival, Configuration, Location, Memory, Segment, Side, Start
from assay.spec.ir import graph
from assay.spec.ir.graph import Block, Direction, Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ir.types import PTR, Type, in_words
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage

_POISON_LANE = "poison lane"


class FunctionSide(BlockSide):
    """What all the segments of a function share.

    A call of one of `summarised` counts as an external call. `assumed` collects those that were met. `joins`
    are the cuts that start no loop.
    """

    def __init__(
        self,
        module: Module,
        name: str,
        cuts: Collection[Block],
        summarised: Mapping[str, Footprint | None],
        is_target: bool,
        joins: Collection[Block] = (),
    ) -> None:
        super().__init__(function := module.functions[name], cuts, is_target)
        self.joins = joins
        self.module = module
        self.summarised = summarised
        self.assumed: set[str] = set()
        self.slots: dict[graph.Value, Object] = {}  # known once the entry has run
        self.variables: dict[graph.Value, list[Cell]] = {
            each: cells
            for each in function.entry
            if each.op.opcode is table.SLOT and (cells := variables_in(each)) is not None
        }
        self.promises: dict[graph.Value, Promise] = {
            each: Promise(each.direction)
            for each in function.params
            if each.direction in (Direction.IN, Direction.OUT)
        }
        self.escapes: dict[Object, int] = {}
        self.written: set[Object] = set()
        self.invariant: set[Object] = set()  # those that a `load.invariant` reads

    def ranges(self, cut: Block) -> Mapping[Instruction, tuple[int, int]]:
        """They are what lets a target do without a check."""
        return {phi: self._ranges[phi] for phi in cut.phis if phi in self._ranges}

    @cached_property
    def _ranges(self) -> Mapping[Instruction, tuple[int, int]]:
        return counter_ranges(self.function) if self.is_target else {}

    @property
    def arrays(self) -> list[Object]:
        """The slots that are not just variables."""
        return [object for slot, object in self.slots.items() if slot not in self.variables]


class Snapshot:
    """An object's contents for the runs of a path. `shadow` is the code's own record of the tags."""

    def __init__(self, path: Path, contents: Contents, shadow: Bytes | None = None) -> None:
        self.path = path
        self.contents = contents.as_of(contents.version)
        self.bytes = cache(partial(self.contents.byte, path))
        self.tags = cache(partial(self.contents.tag, path))
        self.shadow = shadow

    def resumed(self, a: Terms, bits: int = 64) -> Contents:
        """For a run that goes on from here."""
        contents = Contents(a, self.bytes, self.tags, bits)
        contents.resumed = not self.contents.is_initial
        return contents


class SegmentState(State):
    """One side's, from the entry or from a start."""

    def __init__(self, environment: Environment, module: Module, side: Side, start: Start | None) -> None:
        super().__init__(environment, module)
        self._side = side
        self.memories: dict[Object, Memory] = {}
        if start is None:
            return
        self.resumed, self.epoch = True, Register(self.algebra.word(start.epoch, 64))
        self.memories = {key[1]: each for key, each in start.configuration.memories.items() if key[0] is side}
        for object, memory in self.memories.items():
            self._contents[object] = memory.contents.resumed(self.algebra, environment.address_bits(object))
        for name, space in self._growing_spaces():
            self._sizes[name] = Register(start.configuration.words[Location(side, space)].bits)

    def _growing_spaces(self) -> Iterator[tuple[str, Object]]:
        spaces = self.module.spaces.items()
        return ((name, self.environment.regions[name]) for name, each in spaces if each.size < each.max)

    def has_escaped(self, slot: Object) -> Truth:
        return self._holds.get((None, slot), FALSE)

    def slots_that_hold_slots(self) -> set[Object]:
        return {holder for holder, _ in self._holds if holder is not None and holder.live}

    def written(self) -> Iterator[Object]:
        return (object for object, contents in self._contents.items() if contents.version)

    def _memory(self, path: Path, object: Object) -> Memory:
        contents, earlier = self.contents(object), self.memories.get(object)
        if earlier is not None and not contents.version:
            return earlier
        return Memory(Snapshot(path, contents), earlier, contents.written)

    def configuration(self, path: Path, slots: Sequence[Object] = ()) -> Configuration:
        """The sizes of the spaces, and all the memory that can change."""
        side, regions = self._side, self.environment.regions
        readonly = {regions[name] for name, each in self.module.spaces.items() if each.readonly}
        objects = (each for each in (*self.environment.objects, *slots) if each not in readonly)
        return Configuration(
            {Location(side, space): Value((self.size(path, space),)) for _, space in self._growing_spaces()},
            {(side, each): self._memory(path, each) for each in objects},
        )

    def so_far(self, path: Path) -> State:
        """Only its events, its undefined behaviour and whether it is unfinished may be read."""
        earlier = copy(self)
        earlier.events, earlier.outside = list(self.events), dict(self.outside)
        earlier.event_count = Register(self.event_count.get(path))
        return earlier


class SegmentExecutor(CutExecutor):
    """It runs once."""

    state: SegmentState
    side: FunctionSide

    def __init__(self, environment: Environment, side: FunctionSide, start: Start | None) -> None:
        super().__init__(environment, side.module, 0)
        self.side = side
        self.state = state = SegmentState(environment, side.module, side, start)
        self.memory = Accesses(state)
        state.escapes = side.escapes
        if side.function.pure:
            state.in_pure, self.memory.own_slots = True, list(side.slots.values())

    # Calls.

    def call(self, path: Path, function: Function, arguments: Sequence[Value]) -> Returned:
        """Unlike an external function, a summarised one may be passed poison, or be pure."""
        if function.name not in self.side.summarised:
            return super().call(path, function, arguments)
        state, (params, results) = self.state, function.signature
        words, arguments = arguments, self.outward(arguments, params)
        if state.module.stage is Stage.LOWERED and any(type.is_fat for type in params):
            whole = zip(words, self.inward(arguments, params), strict=True)
            if not self.side.is_target or any(x.objects != y.objects for x, y in whole):
                raise OutsideModel("a callee that loops is given words that may not make up a fat pointer")
        if any(not each.live and each.sort is Sort.SLOT for value in arguments for each in value.objects):
            raise OutsideModel("a callee that loops is given a pointer to a dead slot")
        if state.in_pure and not function.pure:
            raise OutsideModel("a pure function calls one that loops and is not pure")
        self.memory.promises.call_host(path, words)
        if self.memory.promises._held_by_host:
            raise OutsideModel("a callee that loops can reach an `in` or `out` pointer")
        self.side.assumed.add(function.name)
        outer, state.in_pure = (state.in_pure, state.undefined), False
        path, returned = state.call_external(path, function, arguments)
        state.in_pure, state.undefined = outer
        return path, self.inward(returned, results)

    # Configurations.

    def _objects(self) -> list[Object]:
        environment = self.state.environment
        hosts = (each for each in environment.objects if each.sort is not Sort.SPACE)
        return [environment.null, *hosts, *self.side.slots.values()]

    def _cells(self) -> Iterator[tuple[Cell, Place]]:
        side = self.side
        for cell in (cell for cells in side.variables.values() for cell in cells):
            pointer = Value((self.a.word(cell.offset, 64),), FALSE, {side.slots[cell.base]: TRUE})
            yield cell, Place(pointer, PTR)

    def _taken_apart(self, holder: Hashable, type: Type, value: Value) -> Iterator[tuple[Location, Value]]:
        side, objects = self.side, self._objects()
        if any(each not in objects and truth is not FALSE for each, truth in value.objects.items()):
            raise OutsideModel("a pointer to a callee's slot is kept through a loop")
        for index, word in enumerate(halves_of(self.a, value) if type.is_vector else value.words):
            yield Location(side, holder, index), Value((word,), value.poison)
        for lane in range(type.lanes) if type.is_vector else ():
            yield Location(side, holder, (_POISON_LANE, lane)), self._bit(poison_lanes(value)[lane])
        for object in objects if type.is_host else ():
            yield Location(side, holder, object), self._bit(value.objects.get(object, FALSE))
        for promise in side.promises.values() if type.is_pointer else ():
            yield Location(side, holder, promise), self._bit(value.promises.get(promise, FALSE))

    def _bit(self, truth: Truth) -> Value:
        return Value((as_word(self.a, truth, 1),))

    def _put_together(self, holder: Hashable, type: Type, start: Configuration) -> Value:
        a, side = self.a, self.side
        words = [start.words[Location(side, holder, index)] for index in range(len(in_words([type])))]
        objects, promises = (
            {
                part: truth
                for part in parts
                if (truth := is_set(a, start.words[Location(side, holder, part)].bits)) is not FALSE
            }
            for parts in (self._objects() * type.is_host, list(side.promises.values()) * type.is_pointer)
        )
        poison = a.any_of(each.poison for each in words)
        self.state.values.update(dict.fromkeys(each.bits for each in words))
        if type.is_vector:
            flags = (start.words[Location(side, holder, (_POISON_LANE, at))] for at in range(type.lanes))
            lanes = words_from_halves(a, [each.bits for each in words], type)
            return Value(lanes, poison, poison_lanes=tuple(is_set(a, each.bits) for each in flags))
        return Value(tuple(each.bits for each in words), poison, objects, promises)  # type: ignore[arg-type]

    def arrival(self, path: Path, block: Block, rounds: int, known: Values) -> Arrival:
        side, state = self.side, self.state
        self._refuse_hidden_state()
        words, _ = configuration = state.configuration(path, side.arrays)
        for value in side.live[block]:
            words.update(self._taken_apart(value, value.type, known[value]))
        for cell, place in self._cells():
            _, loaded = self.memory.load(path, table.LOAD.bare, place, cell.type)
            words.update(self._taken_apart(cell, cell.type, loaded))
        for slot in side.arrays:
            words[Location(side, slot)] = self._bit(state.has_escaped(slot))
        return Arrival(
            block, rounds, path.truth, state.event_count.get(path), state.so_far(path), configuration
        )

    def _refuse_hidden_state(self) -> None:
        side, state, promises = self.side, self.state, self.memory.promises
        if not state.slots_that_hold_slots().isdisjoint(side.arrays):
            raise OutsideModel("a slot's address is kept in an array through a loop")
        variables = {side.slots[each] for each in side.variables}
        stored = any(holder.live and holder not in variables for holder in promises._places)
        held = any(each.promise.active for each in promises._held_by_host)
        if side.is_target and (stored or held):
            raise OutsideModel("an `in` or `out` pointer is stored or given to the host, before or in a loop")

    def _refuse_what_spans_segments(self) -> None:
        side, state = self.side, self.state
        state.expose(state.root, ())  # it numbers every slot whose address has left
        if not set(side.escapes) <= set(side.slots.values()):
            raise OutsideModel("a callee's slot escapes")
        side.written.update(state.written())
        side.invariant.update(object for _, object, _, _ in self.memory._invariant)
        if side.is_target and side.written & side.invariant:
            raise OutsideModel("an object that `load.invariant` reads may also be written")

    # Running.

    def from_entry(self, arguments: Sequence[Value], rounds: int) -> Segment:
        side, function, known = self.side, self.side.function, dict[graph.Value, Value]()
        for each in (side.escapes, side.written, side.invariant):
            each.clear()
        for param, value in zip(
            function.params, self.inward(arguments, function.signature.params), strict=True
        ):
            if promise := side.promises.get(param):
                promise.written = []
            known[param] = value._replace(promises={promise: TRUE}) if promise else value
        return self._segment(function.entry, known, rounds)

    def from_cut(self, block: Block, start: Configuration, rounds: int) -> Segment:
        """Of an `out` parameter, the source may read every byte, and the target what this segment wrote."""
        side, state = self.side, self.state
        for promise in side.promises.values():
            promise.written = [] if side.is_target else [lambda at: TRUE]
        for slot in side.arrays:
            state.hold(None, slot, is_set(self.a, start.words[Location(side, slot)].bits))
        for cell, place in self._cells():
            value = self._put_together(cell, cell.type, start)
            self.memory.store(state.root, table.STORE.bare, place, value, cell.type)
        known = {value: self._put_together(value, value.type, start) for value in side.live[block]}
        staying = self.arrival(state.root, block, 0, known)
        return self._segment(block, known, rounds)._replace(staying=staying)

    def _straight(self, path: Path, block: Block, known: Values, slots: list[Object]) -> Path:
        path = super()._straight(path, block, known, slots)
        if block is self.side.function.entry and not path.dead:
            made = (each for each in block if each.op.opcode is table.SLOT)
            self.side.slots = {each: next(iter(known[each].objects)) for each in made}
        return path

    def _segment(self, start: Block, known: Values, rounds: int) -> Segment:
        state, types = self.state, self.side.function.signature.results
        arrivals, returned = self.run_to_cuts(state.root, start, known, rounds)
        self._refuse_what_spans_segments()
        path, results = self._merged(state.root, returned, self._stage_types(types))
        ending = Behaviour(state, path.truth, self.outward(results, types), types)
        return Segment(arrivals, ending, state.undefined, state.values)
