"""What is assumed of the two runs at a pair of cuts. It starts as their first state there, and only weakens.

An invariant is a recipe for a configuration. Each word and memory is as it first was, or is defined from
earlier ones, or is *free*. With unknowns for the free ones, the recipe gives the most general state. With
their values at an arrival, it gives the state that must *cover* that arrival: the source has exactly that
state, and the target may have a value where it has poison. That is enough, since a run with less poison
refines one with more.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from itertools import starmap
from typing import NamedTuple

from assay.proofs.core.refinement import ObjectView
from assay.proofs.core.state.environment import Environment
from assay.proofs.core.state.memory import Address, Byte, Contents, address, choose_byte
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, OutsideModel, Sort, Value, below, is_set
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.proofs.ir.refinement import IrRefinement
from assay.proofs.loops.control_flow import Cell, accessed_cell
from assay.proofs.loops.guesses import Guesses
from assay.proofs.loops.segments import Configuration, Location, Memory, Side
from assay.spec.ir.graph import Block
from assay.spec.ir.module import Region

_MOST_CELLS = 8  # of one object


class Guess(NamedTuple):
    """`relates` says that it ties the target to the source."""

    subject: Hashable
    form: Hashable
    relates: bool = False


class Cover(NamedTuple):
    """`facts` are about the configuration. `links` say that it covers the one that it was made from."""

    configuration: Configuration
    facts: dict[Guess, Truth]
    links: dict[Guess, Truth]


class Invariant:
    """`relation` compares memories."""

    def __init__(
        self,
        environment: Environment,
        cuts: Mapping[Side, Block],
        first: Configuration,
        relation: IrRefinement,
    ) -> None:
        self._environment = environment
        self._a = environment.algebra
        self._cuts = cuts
        self._relation = relation
        self.first = first
        self.dropped: set[Guess] = set()
        self._guesses: Guesses | None = None
        self._fixed_cells = {key: self._cells_of(*key) for key in first.memories}

    def _cells_of(self, side: Side, object: Object) -> list[Cell]:
        """Its numbers at constant addresses. The other side may keep those in registers."""
        cells = (accessed_cell(each) for each in side.function.instructions())
        found = (
            cell
            for cell in cells
            if cell and not cell.type.is_host and not cell.type.is_fat
            if object
            is (
                self._environment.regions[cell.base.name]
                if isinstance(cell.base, Region)
                else side.slots.get(cell.base)
            )
        )
        return list(dict.fromkeys(found))[:_MOST_CELLS]

    def learn_from(self, second: Configuration) -> bool:
        """The state after one round suggests the other guesses. It says whether that is new."""
        if is_new := self._guesses is None:
            self._guesses = Guesses(self._a, self._cuts, self.first.words, second.words)
        return is_new

    def most_general(self, epoch: int) -> Cover:
        """Its unknowns are named by `epoch`."""
        a, environment = self._a, self._environment
        words = {
            location: Value(
                (a.variable(f"loop!{epoch}!{index}", value.bits.width),),
                is_set(a, a.variable(f"poison!loop!{epoch}!{index}", 1)),
            )
            for index, (location, value) in enumerate(self.first.words.items())
        }
        memories = {}
        for index, (side, object) in enumerate(self.first.memories):
            label, key = f"loop!{index}", a.word(epoch, 64)
            memories[side, object] = Memory(environment.bytes(label, key), environment.tags(label, key))
        return self.cover(Configuration(words, memories), None)

    # Memory.

    def _contents(self, memory: Memory) -> Contents:
        return Contents(self._a, memory.bytes, memory.tags)

    def _read(self, memory: Memory, cell: Cell) -> Value:
        at = address(self._a, self._a.word(cell.offset, 64))
        return self._contents(memory).number(Path(self._a), at, cell.type)

    def _unwritten(self, memory: Memory | None, since: Memory) -> Truth:
        written = FALSE
        while memory is not since:
            if memory is None:
                return FALSE
            written, memory = self._a.either(written, memory.written), memory.earlier
        return self._a.negate(written)

    def _overlaid(self, shared: Memory, own: Memory, cells: list[Cell]) -> Memory:
        a = self._a

        def read(at: Address) -> Byte:
            inside = a.any_of(
                below(a, at.moved(-cell.offset).word(a), a.word(cell.type.size, 64)) for cell in cells
            )
            return choose_byte(a, inside, own.bytes(at), shared.bytes(at))

        return Memory(read, own.tags)

    def _memory_guesses(
        self, side: Side, object: Object, given: Configuration, made: Configuration
    ) -> Iterator[tuple[Guess, Memory, Callable[[], Truth]]]:
        """Each with its link."""
        key = side, object
        first, actual = self.first.memories[key], given.memories[key]
        size = given.words.get(Location(side, object)) if object.sort is Sort.SPACE else None
        refines = partial(self._memory_refines, object, size.bits if size else object.size)
        yield Guess(key, "unchanged"), first, partial(self._unwritten, actual, first)
        if self._has_pointers(actual) or self._has_pointers(first):
            raise OutsideModel("a loop writes an object that holds a host pointer")
        if not side.is_target and (cells := self._fixed_cells[key]):
            kept = self._overlaid(first, actual, cells)
            both_ways = ((kept, actual), (actual, kept))
            yield Guess(key, "but for cells"), kept, lambda: self._a.all_of(starmap(refines, both_ways))
        for (owner, other), shared in made.memories.items() if side.is_target else ():
            alike = other is object or (other.sort is object.sort is Sort.SLOT and other.size is object.size)
            if alike and owner is not side and not self._has_pointers(shared):
                yield Guess(key, other, True), shared, partial(refines, shared, actual)
                if cells := self._fixed_cells[owner, other]:
                    most = self._overlaid(shared, actual, cells)
                    yield Guess(key, (other, "but for cells"), True), most, partial(refines, most, actual)

    def _has_pointers(self, memory: Memory) -> bool:
        return bool(memory.bytes(address(self._a, self._a.variable("probe!pointers", 64))).pieces)

    def _memory_refines(self, object: Object, size: Node, x: Memory, y: Memory) -> Truth:
        """The truth that `y` may stand for `x`, as far as the present size. Growth overwrites the rest."""
        views = (ObjectView(Path(self._a), size, self._contents(each)) for each in (x, y))
        return self._a.all_of(self._relation.memory(object, *views))

    # The whole.

    def _word_guesses(
        self, location: Location, earlier: Mapping[Location, Value]
    ) -> Iterator[tuple[Guess, Value]]:
        yield Guess(location, "unchanged"), self.first.words[location]
        for form, value in self._guesses.definitions(location, earlier) if self._guesses else ():
            yield Guess(location, form, form[0].side is not location.side), value

    def _refines(self, x: Value, y: Value) -> Truth:
        """The truth that `y` may stand for `x`."""
        return self._a.either(x.poison, self._a.unless(self._a.same(x.bits, y.bits), y.poison))

    def _equal(self, x: Value, y: Value) -> Truth:
        return self._a.both(self._refines(x, y), self._refines(y, x))

    def cover(self, given: Configuration, is_refuted: Callable[[Truth], bool] | None) -> Cover:
        """It drops each guess that `is_refuted`. Without that, it works out no links."""
        a = self._a
        made, facts, links = cover = Cover(Configuration({}, {}), {}, {})

        def keeps(guess: Guess, truth: Callable[[], Truth], into: dict[Guess, Truth]) -> bool:
            if guess in self.dropped:
                return False
            if is_refuted is None and into is links:
                return True
            into[guess] = truth()
            if is_refuted is not None and is_refuted(into[guess]):
                self.dropped.add(guess)
                del into[guess]
            return guess in into

        earlier: dict[Location, Value] = {}
        for (side, object), actual in given.memories.items():
            first = self.first.memories[side, object]
            candidates = self._memory_guesses(side, object, given, made)
            memory = next((each for guess, each, link in candidates if keeps(guess, link, links)), actual)
            made.memories[side, object] = memory
            if Guess((side, object), "unchanged") not in self.dropped:
                continue
            for cell in self._fixed_cells[side, object]:
                now, then = self._read(memory, cell), self._read(first, cell)
                earlier[Location(side, cell, 0)] = now
                keeps(Guess((side, cell), "unchanged"), partial(self._equal, now, then), facts)

        guesses, moving = self._guesses, []
        for location in sorted(
            given.words, key=lambda each: (each.side.is_target, not (guesses and guesses.counts_by_one(each)))
        ):
            real = given.words[location]
            for guess, value in self._word_guesses(location, earlier):
                value = value if location.may_be_poison else Value(value.words)
                link = self._refines if location.side.is_target else self._equal
                if keeps(guess, partial(link, value, real), links):
                    break
            else:
                clean = keeps(Guess(location, "never poison"), partial(a.negate, real.poison), links)
                value = Value(real.words) if clean else real
            made.words[location] = value
            if Guess(location, "unchanged") in self.dropped:
                earlier[location] = value
                moving.append(location)
        for subject, *truths in guesses.facts(made.words, moving) if guesses else ():
            for strength, truth in enumerate(truths):
                if keeps(Guess(subject, strength), partial(a.both, truth, TRUE), facts):
                    break
        return cover
