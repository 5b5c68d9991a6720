"""The product of a function of the IR with another, or with any target that has the IR's objects."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from assay.proofs.core.open_choices import Instantiation
from assay.proofs.core.refinement import ObjectView, Refinement
from assay.proofs.core.sampling import Inputs
from assay.proofs.core.state.environment import Environment
from assay.proofs.core.state.execution import Behaviour, Call, State
from assay.proofs.core.state.memory import Address, Byte, Bytes, Contents, Tags, address, choose_byte
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, below, word_types
from assay.proofs.core.terms.node import FALSE, Node, Truth
from assay.proofs.core.terms.samples import Samples
from assay.proofs.equiv.interface import other_data
from assay.proofs.ir.refinement import IrRefinement
from assay.proofs.loops.control_flow import Cell, accessed_cell, have_one_origin
from assay.proofs.loops.product import (
    Arrival,
    Configuration,
    Cuts,
    Guess,
    Location,
    Memory,
    MemoryGuess,
    MemoryKey,
    Product,
    Segment,
    Side,
    Start,
)
from assay.proofs.loops.segments import FunctionSide, SegmentExecutor, Snapshot
from assay.spec.ir.module import Region

_MOST_CELLS = 8  # of one object


def going_on(state: State) -> Behaviour:
    """Of runs that have not ended."""
    return Behaviour(state, FALSE, (), ())


class FunctionProduct(Product):
    source: FunctionSide

    def __init__(self, environment: Environment, source: FunctionSide, target: Side) -> None:
        self.environment = environment
        environment.footprints = source.summarised
        self.a = environment.algebra
        self.source, self.target = source, target
        self.arguments = environment.arguments(source.function.signature.params)
        self.premise = environment.premise
        self.inputs = Inputs(environment, source.function.signature.params)
        self.draw = self.inputs.draw
        self._root = Path(self.a)
        self._fixed_cells = cache(self._find_cells)
        self.anywhere = address(self.a, self.a.variable("probe!anywhere", 64))
        self.between = State(environment, source.module)  # it stands for both where memories are compared

    # Steps.

    def segment(self, side: FunctionSide, start: Start | None, rounds: int) -> Segment:
        executor = SegmentExecutor(self.environment, side, start)
        if start is None:
            return executor.from_entry(self.arguments, rounds)
        return executor.from_cut(start.cuts[side.is_target], start.configuration, rounds)

    def segments(
        self, start: Start | None, rounds: Sequence[int], given: Truth, samples: Samples
    ) -> tuple[Segment, Segment]:
        assert isinstance(self.target, FunctionSide)
        source = self.segment(self.source, start, rounds[0])
        calls = any(isinstance(each.what, Call) for each in source.run.state.events)
        if calls and other_data(self.source.module, self.target.module):
            raise OutsideModel("a call could read data that differ")
        return source, self.segment(self.target, start, rounds[1])

    def choices(self, source: Segment, target: Segment, samples: Samples) -> Mapping[Node, Any]:
        return Instantiation(source.run.state, target.run.state, samples).images

    def refinement(self, source: Behaviour, target: Any) -> Refinement:
        return IrRefinement(source, going_on(target) if isinstance(target, State) else target)

    def faults_until(self, source: Arrival, target: Arrival) -> list[Truth]:
        """A run that was cut off counts, since the way out of an overflow overlaps the runs that arrive."""
        refinement = self.refinement(going_on(source.run), target.run)
        unfinished = (each.unfinished for each in (refinement.source, refinement.target))
        return [*refinement.faults(), *unfinished, *map(self.a.negate, refinement.same_events())]

    def faults_at_end(self, source: Segment, target: Segment) -> list[Truth]:
        refinement = self.refinement(source.run, target.run)
        return [refinement.source.unfinished, refinement.target.unfinished, *refinement.violations()]

    def are_alike(self, cuts: Cuts) -> bool:
        """Where both have as many copies of a block, those are paired in order."""
        assert isinstance(self.target, FunctionSide)
        if not have_one_origin(*cuts):
            return False
        ours, theirs = (
            sorted((each for each in side.cuts if have_one_origin(each, cut)), key=side.rank)
            for side, cut in zip((self.source, self.target), cuts, strict=True)
        )
        return len(ours) != len(theirs) or ours.index(cuts[0]) == theirs.index(cuts[1])

    def facts(
        self, start: Configuration, made: Configuration, changing: Collection[Any]
    ) -> Iterator[tuple[Guess, Callable[[], Truth]]]:
        g = self.a.graph
        for name, space in self.source.module.spaces.items():
            if (size := Location(self.source, self.environment.regions[name])) in changing:
                yield (
                    Guess(size, "within its max"),
                    partial(g.below, made.words[size].bits, g.word(space.max + 1, 64)),
                )

    # Memory.

    def memory(self, bytes: Bytes, tags: Tags, shadow: Bytes | None = None) -> Memory:
        contents = Contents(self.a, bytes, tags)
        contents.resumed = True
        return Memory(Snapshot(self._root, contents, shadow))

    def any_memory(self, key: MemoryKey, label: str, epoch: Node, is_steady: bool) -> Memory:
        return self.memory(self.environment.any_bytes(label, epoch), self.environment.tags(label, epoch))

    def either_memory(self, p: Truth, x: Memory, y: Memory) -> Memory:
        a, one, other = self.a, x.contents, y.contents
        if one.contents.is_initial and other.contents.is_initial:
            return x
        return self.memory(
            lambda at: choose_byte(a, p, one.bytes(at), other.bytes(at)),
            lambda at, type: a.choose(p, one.tags(at, type), other.tags(at, type)),
            one.shadow and other.shadow and (lambda at: choose_byte(a, p, one.shadow(at), other.shadow(at))),
        )

    def _find_cells(self, side: Side, object: Object) -> list[Cell]:
        """Its numbers at constant addresses."""
        if not isinstance(side, FunctionSide):
            return []
        cells, regions = (
            (accessed_cell(each) for each in side.function.instructions()),
            self.environment.regions,
        )
        found = (
            cell
            for cell in cells
            if cell and not cell.type.is_host and len(word_types(cell.type)) == 1
            if object
            is (regions[cell.base.name] if isinstance(cell.base, Region) else side.slots.get(cell.base))
        )
        return list(dict.fromkeys(found))[:_MOST_CELLS]

    def cells(self, key: MemoryKey, first: Memory, memory: Memory) -> Mapping[Location, Value]:
        a, contents = self.a, Contents(self.a, memory.contents.bytes)
        return {
            Location(key[0], cell, 0): contents.number(
                self._root, address(a, a.word(cell.offset, 64)), cell.type
            )
            for cell in self._fixed_cells(*key)
        }

    def _overlaid(self, shared: Memory, own: Memory, cells: list[Cell]) -> Memory:
        a = self.a

        def read(at: Address) -> Byte:
            inside = a.any_of(
                below(a, at.moved(-cell.offset).word(a), a.word(cell.type.size, 64)) for cell in cells
            )
            return choose_byte(a, inside, own.contents.bytes(at), shared.contents.bytes(at))

        return self.memory(read, own.contents.tags, own.contents.shadow)

    def _has_pointers(self, memory: Memory) -> bool:
        return bool(memory.contents.bytes(self.anywhere).pieces)

    def relation(self, side: Side, memory: Memory) -> Refinement:
        """The one that says when this memory of that side may stand for one of the source's."""
        return IrRefinement(going_on(self.between), going_on(self.between))

    def stand_in(self, object: Object, shared: Memory, own: Memory) -> Memory:
        """The target's memory, where that refines one of the source's."""
        return shared

    def _refines(self, side: Side, object: Object, size: Node, x: Memory, y: Memory) -> Truth:
        """The truth that `y` may stand for `x`, as far as the present size. Growth overwrites the rest."""
        views = (ObjectView(each.contents.path, size, each.contents.contents) for each in (x, y))
        return self.a.truth(True) if x is y else self.a.all_of(self.relation(side, y).memory(object, *views))

    def _source_guesses(
        self, key: MemoryKey, first: Memory, actual: Memory, size: Node, thorough: bool
    ) -> Iterator[MemoryGuess]:
        a, own = self.a, actual.contents
        is_clean = a.truth(own.bytes(self.anywhere).poison is FALSE)
        cleaned = self.memory(lambda at: own.bytes(at)._replace(poison=FALSE), own.tags, own.shadow)
        clean = cleaned if is_clean is FALSE else actual

        def is_exact(memory: Memory) -> Truth:
            return a.all_of(self._refines(*key, size, *pair) for pair in ((memory, actual), (actual, memory)))

        if thorough and (cells := self._fixed_cells(*key)):
            kept, cleanly = (self._overlaid(first, each, cells) for each in (actual, clean))
            yield (
                Guess(key, "but for cells without poison"),
                cleanly,
                lambda: a.both(is_clean, is_exact(kept)),
            )
            yield Guess(key, "but for cells"), kept, partial(is_exact, kept)
        yield Guess(key, "never poison"), clean, lambda: is_clean

    def memory_guesses(
        self, key: MemoryKey, start: Configuration, given: Configuration, made: Configuration, thorough: bool
    ) -> Iterator[MemoryGuess]:
        (side, object), first, actual = key, start.memories[key], given.memories[key]
        grown = given.words.get(Location(side, object)) if object.sort is Sort.SPACE else None
        size = grown.bits if grown else object.size
        alike = {
            other: shared
            for (owner, other), shared in made.memories.items()
            if owner is not side
            and (other is object or (other.sort is object.sort is Sort.SLOT and other.size is object.size))
            and not self._has_pointers(shared)
        }

        def sharing(form: Hashable, shared: Memory) -> MemoryGuess:
            link = partial(self._refines, side, object, size, shared, actual)
            return Guess(key, form, True), self.stand_in(object, shared, actual), link

        if object in alike and object not in self.environment.tagged:
            yield sharing(object, alike[object])
        yield Guess(key, "unchanged"), first, partial(actual.unwritten_since, self.a, first)
        if self._has_pointers(actual) or self._has_pointers(first):
            raise OutsideModel("a loop writes an object that holds a host pointer")
        if not side.is_target:
            yield from self._source_guesses(key, first, actual, size, thorough)
        for other, shared in alike.items():
            yield sharing(other, shared)
            if thorough and (cells := self._fixed_cells(self.source, other)):
                yield sharing((other, "but for cells"), self._overlaid(shared, actual, cells))
