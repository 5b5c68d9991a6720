"""Running one function from a cut to the next, from any state that it may have there.

A *configuration* is all that a run carries across a cut, as single words and as memories. State that
has no place in one, such as a promise that the host could still break, raises `OutsideModel`. Where
such state is forgotten instead, that only gives the source less undefined behaviour, or the target more.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from assay.proofs.core.state.environment import Environment
from assay.proofs.core.state.execution import Behaviour, State
from assay.proofs.core.state.memory import Bytes, Contents, Tags
from assay.proofs.core.state.paths import Path, Register
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, as_word, is_set
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.proofs.ir.access import Accesses, Place
from assay.proofs.ir.executor import Executor, Returned, Values
from assay.proofs.ir.parameter_promises import Promise
from assay.proofs.loops.control_flow import Cell, live_values, order_between, variables_in
from assay.spec.ir import graph
from assay.spec.ir.graph import Block, Direction, Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import PTR, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage


class Side:
    """The source or the target, and what all its segments share.

    A call of one of `summarised` counts as an external call. `assumed` collects those that were met.
    """

    def __init__(
        self, module: Module, name: str, cuts: Collection[Block], summarised: Collection[str], is_target: bool
    ) -> None:
        self.module = module
        self.function = function = module.functions[name]
        self.cuts = cuts
        self.summarised = summarised
        self.is_target = is_target
        self.assumed: set[str] = set()
        self.order = order_between(function, cuts)
        self.live = live_values(function)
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

    @property
    def arrays(self) -> list[Object]:
        """The slots that are not just variables."""
        return [object for slot, object in self.slots.items() if slot not in self.variables]


class Location(NamedTuple):
    """Of a value or a cell: a word, by its index, or the bit that says it has this object or promise.

    Of a space: its size. Of a slot: the bit that says it has escaped.
    """

    side: Side
    holder: Hashable
    part: int | Object | Promise | None = None

    @property
    def may_be_poison(self) -> bool:
        return isinstance(self.part, int)


@dataclass(eq=False)
class Memory:
    """The contents of one object. They are those of `earlier` unless `written` holds."""

    bytes: Bytes
    tags: Tags
    earlier: Memory | None = None
    written: Truth = TRUE


class Configuration(NamedTuple):
    words: dict[Location, Value]
    memories: dict[tuple[Side, Object], Memory]

    def joined(self, other: Configuration) -> Configuration:
        return Configuration(self.words | other.words, self.memories | other.memories)


class Arrival(NamedTuple):
    """The runs whose `rounds`th cut is `block`. `state` has all that they did on the way."""

    block: Block
    rounds: int
    truth: Truth
    state: State
    configuration: Configuration


class Segment(NamedTuple):
    """`ending` has the runs that end before their last arrival. The others are cut off."""

    arrivals: list[Arrival]
    ending: Behaviour
    staying: Arrival | None = None  # at the cut where it started, having done nothing


class _SegmentState(State):
    def resume(self, object: Object, memory: Memory) -> None:
        self._contents[object] = Contents(self.algebra, memory.bytes, memory.tags)

    def resize(self, space: Object, size: Node) -> None:
        self._sizes[str(space.name)] = Register(size)

    def has_escaped(self, slot: Object) -> Truth:
        return self._holds.get((None, slot), FALSE)

    def slots_that_hold_slots(self) -> set[Object]:
        return {holder for holder, _ in self._holds if holder is not None and holder.live}

    def written(self) -> Iterator[Object]:
        return (object for object, contents in self._contents.items() if contents.version)

    def memory(self, path: Path, object: Object, earlier: Memory | None) -> Memory:
        contents = self.contents(object).as_of(self.contents(object).version)
        if earlier is not None and not contents.version:
            return earlier
        written = self.algebra.any_of(write.path.truth for write in contents._log)
        return Memory(cache(partial(contents.byte, path)), partial(contents.tag, path), earlier, written)

    def snapshot(self, path: Path) -> State:
        """Only its events and its undefined behaviour may be read."""
        earlier = copy(self)
        earlier.events = list(self.events)
        earlier.event_count = Register(self.event_count.get(path))
        return earlier


class SegmentExecutor(Executor):
    """It runs once. `epoch` keeps the inputs of its external calls apart from those of other segments."""

    state: _SegmentState

    def __init__(self, environment: Environment, side: Side, epoch: int) -> None:
        super().__init__(environment, side.module, 0)
        self._side = side
        self._memories: dict[tuple[Side, Object], Memory] = {}
        self.state = state = _SegmentState(environment, side.module)
        self.memory = Accesses(state)
        state.escapes = side.escapes
        state.epoch = Register(self.a.word(epoch, 64))
        if side.function.pure:
            state.in_pure, self.memory.own_slots = True, list(side.slots.values())

    # Calls.

    def call(self, path: Path, function: Function, arguments: Sequence[Value]) -> Returned:
        """Unlike an external function, a summarised one may be passed poison, or be pure."""
        if function.name not in self._side.summarised:
            return super().call(path, function, arguments)
        state, (params, results) = self.state, function.signature
        words, arguments = arguments, self.outward(arguments, params)
        if state.module.stage is Stage.LOWERED and any(type.is_fat for type in params):
            whole = zip(words, self.inward(arguments, params), strict=True)
            if not self._side.is_target or any(x.objects != y.objects for x, y in whole):
                raise OutsideModel("a callee that loops is given words that may not make up a fat pointer")
        if any(not each.live and each.sort is Sort.SLOT for value in arguments for each in value.objects):
            raise OutsideModel("a callee that loops is given a pointer to a dead slot")
        if state.in_pure and not function.pure:
            raise OutsideModel("a pure function calls one that loops and is not pure")
        self.memory.promises.call_host(path, words)
        if self.memory.promises._held_by_host:
            raise OutsideModel("a callee that loops can reach an `in` or `out` pointer")
        self._side.assumed.add(function.name)
        outer, state.in_pure = (state.in_pure, state.undefined), False
        path, returned = state.call_external(path, function, arguments)
        state.in_pure, state.undefined = outer
        return path, self.inward(returned, results)

    # Configurations.

    def _objects(self) -> list[Object]:
        environment = self.state.environment
        hosts = (each for each in environment.objects if each.sort is not Sort.SPACE)
        return [environment.null, *hosts, *self._side.slots.values()]

    def _growing_spaces(self) -> Iterator[Object]:
        spaces = self._side.module.spaces
        return (self.state.environment.regions[name] for name, each in spaces.items() if each.size < each.max)

    def _cells(self) -> Iterator[tuple[Cell, Place]]:
        side = self._side
        for cell in (cell for cells in side.variables.values() for cell in cells):
            pointer = Value((self.a.word(cell.offset, 64),), FALSE, {side.slots[cell.base]: TRUE})
            yield cell, Place(pointer, PTR)

    def _taken_apart(self, holder: Hashable, type: Type, value: Value) -> Iterator[tuple[Location, Value]]:
        side, objects = self._side, self._objects()
        if any(each not in objects and truth is not FALSE for each, truth in value.objects.items()):
            raise OutsideModel("a pointer to a callee's slot is kept through a loop")
        for index, word in enumerate(value.words):
            yield Location(side, holder, index), Value((word,), value.poison)
        for object in objects if type.is_host else ():
            yield Location(side, holder, object), self._bit(value.objects.get(object, FALSE))
        for promise in side.promises.values() if type.is_pointer else ():
            yield Location(side, holder, promise), self._bit(value.promises.get(promise, FALSE))

    def _bit(self, truth: Truth) -> Value:
        return Value((as_word(self.a, truth, 1),))

    def _put_together(self, holder: Hashable, type: Type, start: Configuration) -> Value:
        a, side = self.a, self._side
        words = [start.words[Location(side, holder, index)] for index in range(len(type.words))]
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
        return Value(tuple(each.bits for each in words), poison, objects, promises)  # type: ignore[arg-type]

    def _configuration(self, path: Path, block: Block, known: Values) -> Configuration:
        side, state, words = self._side, self.state, dict[Location, Value]()
        for value in side.live[block]:
            words.update(self._taken_apart(value, value.type, known[value]))
        for cell, place in self._cells():
            _, loaded = self.memory.load(path, table.LOAD.bare, place, cell.type)
            words.update(self._taken_apart(cell, cell.type, loaded))
        for space in self._growing_spaces():
            words[Location(side, space)] = Value((state.size(path, space),))
        for slot in side.arrays:
            words[Location(side, slot)] = self._bit(state.has_escaped(slot))
        readonly = {
            state.environment.regions[name] for name, each in side.module.spaces.items() if each.readonly
        }
        memories = {
            (side, object): state.memory(path, object, self._memories.get((side, object)))
            for object in (*state.environment.objects, *side.arrays)
            if object not in readonly
        }
        return Configuration(words, memories)

    def _refuse_hidden_state(self) -> None:
        side, state, promises = self._side, self.state, self.memory.promises
        if not state.slots_that_hold_slots().isdisjoint(side.arrays):
            raise OutsideModel("a slot's address is kept in an array through a loop")
        variables = {side.slots[each] for each in side.variables}
        stored = any(holder.live and holder not in variables for holder in promises._places)
        held = any(each.promise.active for each in promises._held_by_host)
        if side.is_target and (stored or held):
            raise OutsideModel("an `in` or `out` pointer is stored or given to the host, before or in a loop")

    def _refuse_what_spans_segments(self) -> None:
        side, state = self._side, self.state
        state.expose(state.root, ())  # it numbers every slot whose address has left
        if not set(side.escapes) <= set(side.slots.values()):
            raise OutsideModel("a callee's slot escapes")
        side.written.update(state.written())
        side.invariant.update(object for _, object, _, _ in self.memory._invariant)
        if side.is_target and side.written & side.invariant:
            raise OutsideModel("an object that `load.invariant` reads may also be written")

    # Running.

    def from_entry(self, arguments: Sequence[Value], rounds: int) -> Segment:
        function, known = self._side.function, dict[graph.Value, Value]()
        for param, value in zip(
            function.params, self.inward(arguments, function.signature.params), strict=True
        ):
            promise = self._side.promises.get(param)
            known[param] = value._replace(promises={promise: TRUE}) if promise else value
        return self._run(function.entry, known, rounds)

    def from_cut(self, block: Block, start: Configuration, rounds: int) -> Segment:
        """Of an `out` parameter, the source may read every byte, and the target what this segment wrote."""
        side, state = self._side, self.state
        for promise in side.promises.values():
            promise.written = [] if side.is_target else [lambda at: TRUE]
        self._memories = start.memories
        for (owner, object), memory in start.memories.items():
            if owner is side:
                state.resume(object, memory)
        for space in self._growing_spaces():
            state.resize(space, start.words[Location(side, space)].bits)
        for slot in side.arrays:
            state.hold(None, slot, is_set(self.a, start.words[Location(side, slot)].bits))
        for cell, place in self._cells():
            value = self._put_together(cell, cell.type, start)
            self.memory.store(state.root, table.STORE.bare, place, value, cell.type)
        known = {value: self._put_together(value, value.type, start) for value in side.live[block]}
        staying = Arrival(
            block, 0, TRUE, state.snapshot(state.root), self._configuration(state.root, block, known)
        )
        return self._run(block, known, rounds)._replace(staying=staying)

    def _along(self, source: Block, target: Block, known: Values) -> Values:
        phis: dict[graph.Value, graph.Value] = {phi: phi.value_from(source) for phi in target.phis}
        return {each: self._value(known, phis.get(each, each)) for each in self._side.live[target]}

    def _run(self, start: Block, known: Values, rounds: int) -> Segment:
        side, state = self._side, self.state
        arrivals, returned = list[Arrival](), list[Returned]()
        waiting = {start: [(state.root, known)]}
        for round in range(1, rounds + 1):
            stopped: dict[Block, list[tuple[Path, Values]]] = {}
            for block in (each for each in side.order if each in waiting):
                path, known = self._enter(waiting.pop(block))
                path, last = self._straight(path, block, known, []), block.terminator
                if path.dead:
                    continue
                if block is side.function.entry:
                    slots = (each for each in block if each.op.opcode is table.SLOT)
                    side.slots = {each: next(iter(known[each].objects)) for each in slots}
                if last.op.opcode is table.RET:
                    returned.append((path, [self._value(known, each) for each in last.operands]))
                    continue
                for edge, target in self._edges(path, last, known):
                    edges = (stopped if target in side.cuts else waiting).setdefault(target, [])
                    edges.append((edge, self._along(block, target, known)))
            assert not waiting
            for block, edges in stopped.items():
                self._refuse_hidden_state()
                path, known = self._enter(edges)
                waiting[block] = [(path, known)]
                configuration = self._configuration(path, block, known)
                arrivals.append(Arrival(block, round, path.truth, state.snapshot(path), configuration))
        for ((path, _),) in waiting.values():
            state.cut_off(path)
        self._refuse_what_spans_segments()
        types = side.function.signature.results
        path, results = self._merged(state.root, returned, self._stage_types(types))
        return Segment(arrivals, Behaviour(state, path.truth, self.outward(results, types), types))
