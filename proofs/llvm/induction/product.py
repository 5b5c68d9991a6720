"""The product of two translated functions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, takewhile
from typing import Any, NamedTuple

from assay.bridges.llvm.translate.attributes import Use
from assay.bridges.llvm.translate.pair import Pair
from assay.bridges.llvm.translate.primitives import Cell, Primitive
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import OutsideModel, Value
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import TRUE, Kind, Node, Truth, known
from assay.proofs.core.terms.samples import Samples
from assay.proofs.llvm.algebra import Algebra
from assay.proofs.llvm.contents import Datum, Store, Write, choose
from assay.proofs.llvm.environment import OBJECT_BITS, Environment
from assay.proofs.llvm.induction.recursion import broken_assumptions
from assay.proofs.llvm.induction.samples import sample_draw
from assay.proofs.llvm.induction.segments import BYTES, FREES, Log, SegmentRun, TranslatedSide, with_truth
from assay.proofs.llvm.induction.undef_sets import UndefSets
from assay.proofs.llvm.linear_terms import LinearTerms
from assay.proofs.llvm.memory import Memory as Objects
from assay.proofs.llvm.refinement import Refinement
from assay.proofs.loops.product import (
    STEADY,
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
    Start,
)

_INDEX_BITS, _LIMIT_BITS = 24, 16
_ORIGINS = int(Use.FROM_ARGUMENT | Use.NOALIAS)  # the limits that a pointer from a callee may have
_MOST_CELLS = 4
_LINEAR_WORK = 1_500_000


class _Place(NamedTuple):
    """Of a value in memory that the target may keep in a register."""

    object: Node
    offset: Node
    cell: Cell


class Model(NamedTuple):
    """Whether arguments may be `undef`, and whether memory is read as in `whole_words.py`."""

    undef: bool
    by_words: bool


class TranslatedProduct(Product):
    source: TranslatedSide
    target: TranslatedSide

    def __init__(
        self, pair: Pair, sides: Sequence[TranslatedSide], model: Model, must_progress: bool, a: Terms
    ) -> None:
        self.a = Algebra(a.poll)
        self.source, self.target = sides
        self.premise, self.draw, self.must_progress = TRUE, sample_draw(pair), must_progress
        self._g, self._root = self.a.graph, Path(self.a)
        self._pair, self._model = pair, model
        self._sets = UndefSets(self.a)
        self._e = e = Environment(self.a, pair, False, *model)
        self._probe = e.some_object(e.table("probe!object", OBJECT_BITS)), e.table("probe!offset", 64)
        self._places: dict[Memory, list[_Place]] = {}  # by the source's bytes at the start of a loop
        self._labels = Counter[Node]()
        stores_pointers = any(x.is_pointer for each in pair[:2] for x in each.details(Primitive.WRITE))
        if stores_pointers and any(each.details(Primitive.RESOLVE) for each in pair[:2]):
            raise OutsideModel("it may store a pointer that was made from a number")
        self._stored_limits = (1 << _LIMIT_BITS) - 1 if stores_pointers else _ORIGINS

    # Steps.

    def segments(
        self, start: Start | None, rounds: Sequence[int], given: Truth, samples: Samples
    ) -> tuple[Segment, Segment]:
        """The facts about the objects that a step uses are assumed along with the source's definedness."""
        a, e = self.a, Environment(self.a, self._pair, False, *self._model)
        e.unknown_objects = self._e.unknown_objects
        self._sets.next_step()
        source, target = (
            SegmentRun(e, side, self._sets, start, count)
            for side, count in zip((self.source, self.target), rounds, strict=True)
        )
        undefined = a.either(source.undefined, source.aliasing.breaks_types(not e.by_words))
        e.finish()
        excluded = a.any_of((a.negate(a.all_of(e.facts)), undefined, *self._at_extremes(source, undefined)))
        return (
            Segment(source.arrivals, source, excluded, source.state.values, source.staying),
            Segment(target.arrivals, target, target.undefined, target.state.values, target.staying),
        )

    def _at_extremes(self, source: SegmentRun, undefined: Truth) -> Iterator[Truth]:
        """Any value of an `undef` may be the one that shows a branch on it."""
        sampled = [x for x in source.made if source.choices.made[x].group[0] == "defined"]
        for below_half in (0, 1) if sampled else ():
            images = {x: self._g.word((1 << x.width - 1) - below_half, x.width) for x in sampled}
            yield from self._g.substituted([undefined], images)

    def choices(self, source: Segment, target: Segment, samples: Samples) -> Mapping[Node, Any]:
        """Each takes the target's of its own group, or else of its kind, in order. An `undef` is none yet."""
        choices, peers = self._sets.choices, defaultdict[object, list[Node]](list)
        taken, images = Counter[object](), {}

        def groups(x: Node) -> list[object]:
            origin, group, _ = choices.made[x]
            return [(x.width, origin, group), (x.width, origin, group[0])]

        for each in target.run.made:
            for group in groups(each):
                peers[group].append(choices.results.get(each, each))
        for each in (x for x in source.run.made if not choices.made[x].is_undef):
            group = next((x for x in groups(each) if x in peers), None)
            found = peers.get(group) or [self._g.word(0, each.width)]
            images[each] = found[taken[group] % len(found)]
            taken.update(groups(each))
        return images

    def _faults(self, source: SegmentRun, target: SegmentRun) -> list[Truth]:
        refinement = Refinement(source, target)
        return [
            *(each.state.unfinished for each in (source, target)),
            *(each.truth for each in refinement.differences),
            *(truth for truth, _ in refinement.obstacles()),
            *target.spanning_promises(source),
            *broken_assumptions(target),
        ]

    def faults_until(self, source: Arrival, target: Arrival) -> list[Truth]:
        return self._faults(source.run, target.run)

    def faults_at_end(self, source: Segment, target: Segment) -> list[Truth]:
        return self._faults(source.run, target.run)

    def are_alike(self, cuts: Cuts) -> bool:
        return bool(cuts[0].name == cuts[1].name)

    def is_plainly_impossible(self, given: Truth, goals: Sequence[Truth], solver: Solver) -> bool:
        truth = self.a.both(given, self.a.any_of(goals))
        return (
            self._model.by_words
            and solver.check(truth, _LINEAR_WORK, LinearTerms(False)).status is Status.UNSAT
        )

    # Words.

    def any_word(self, name: str, width: int, may_be_poison: bool, is_steady: bool) -> Value:
        if is_steady:
            return super().any_word(name, width, may_be_poison, is_steady)
        e, index = self._e, self._sets.index(name, _INDEX_BITS)
        return Value((e.table(f"{name}!set", width, index),), e.flag(f"poison!{name}!set", index))

    def facts(
        self, start: Configuration, made: Configuration, changing: Collection[Any]
    ) -> Iterator[tuple[Guess, Callable[[], Truth]]]:
        """A pointer that starts as an argument and is then loaded has the limits of either."""
        for location in (each for each in changing if each in made.words):
            word = made.words[location]
            yield Guess(location, STEADY), partial(self._sets.is_single, (word.bits, word.poison))
        for key in ((side, BYTES) for side in (self.source, self.target)):
            yield Guess(key, STEADY), partial(self._sets.is_single, self._probed(made.memories[key]))
        firsts = {x: known(start.words[x].bits) or 0 for x in changing if x in made.words}
        limits = [x for x, bits in firsts.items() if bits & Use.FROM_ARGUMENT and bits < 1 << _LIMIT_BITS]
        for x in limits:
            yield Guess(x, "no new limits"), partial(self._lacks, made.words[x].bits, ~(firsts[x] | _ORIGINS))
        for x, y in (pair for pair in combinations(limits, 2) if pair[0].side is not pair[1].side):
            differ = self._g.bitwise(Kind.XOR, *(self._g.zext(made.words[each].bits, 64) for each in (x, y)))
            yield (
                Guess((x, y), "same limits", True),
                partial(self._lacks, differ, ~(firsts[x] ^ firsts[y])),
            )

    def _lacks(self, word: Node, mask: int) -> Truth:
        return self._g.is_zero(self._g.bitwise(Kind.AND, word, self._g.word(mask, word.width)))

    # Memory.

    def _objects(self, memory: Memory) -> Objects:
        objects = Objects(self._e, self._sets.choices, False)
        objects.outer.log = list(memory.contents.entries)
        return objects

    def _probed(self, memory: Memory) -> Datum:
        return Datum(*self._sets.indexed(self._objects(memory).outer.byte(self._root, *self._probe)))

    def any_memory(self, key: MemoryKey, label: str, epoch: Node, is_steady: bool) -> Memory:
        """Its bytes have an epoch that no call has."""
        e, g, objects = self._e, self._g, self._objects(Memory(Log(())))
        self._labels[epoch] += 1
        epoch = g.add(epoch, (1 << 31) + (self._labels[epoch] << _INDEX_BITS))
        if key[1] == FREES:
            return Memory(Log([(self._root, partial(e.flag, "freed", epoch))]))
        if not is_steady:
            epoch = g.add(epoch, g.zext(self._sets.choices.undef(_INDEX_BITS, "memory"), 64))

        def limited(datum: Datum, table: str, *place: Node) -> Datum:
            limits = g.zext(e.table(table, _LIMIT_BITS, epoch, *place), 64)
            return datum._replace(limits=g.bitwise(Kind.AND, limits, e.word(self._stored_limits)))

        def byte(*place: Node) -> Datum:
            found = objects.unknown_byte(epoch, place[0], place[1], ())
            return limited(found, "limits of a byte", *place) if e.holds_pointers else found

        def word(object: Node, offset: Node, cell: Cell) -> tuple[Datum, Node]:
            found, poisoned = objects.unknown_word(epoch, object, offset, (), cell)
            return limited(found, "limits", object, offset) if cell.is_pointer else found, poisoned

        return Memory(
            Log([Write(self._root, lambda _: TRUE, lambda *_: TRUE, byte, lambda: (epoch,), None, word)])
        )

    def either_memory(self, p: Truth, x: Memory, y: Memory) -> Memory:
        ours, theirs = x.contents.entries, y.contents.entries
        common = [
            one for one, _ in takewhile(lambda pair: pair[0] is pair[1], zip(ours, theirs, strict=False))
        ]
        rest = (
            with_truth(self._e, each, self.a.both(truth, each[0].truth))
            for truth, entries in ((p, ours), (self.a.negate(p), theirs))
            for each in entries[len(common) :]
        )
        return Memory(Log([*common, *rest]))

    def _is_freed(self, memory: Memory) -> Truth:
        return self.a.any_of(
            self.a.both(at.truth, hits(self._probe[0])) for at, hits in memory.contents.entries
        )

    def _is_inside(self, places: Sequence[_Place], object: Node, offset: Node) -> Truth:
        g = self._g
        return self.a.any_of(
            g.both(
                g.equal(object, x.object), g.below(g.subtract(offset, x.offset), self._e.word(x.cell.size))
            )
            for x in places
        )

    def _may_stand_for(
        self, name: str, shared: Memory, actual: Memory, places: Sequence[_Place] = ()
    ) -> Truth:
        """The truth that the target's memory refines the source's, but for some places."""
        a, g = self.a, self._g
        if name == FREES:
            return a.negate(a.just_one(self._is_freed(shared), self._is_freed(actual)))
        x, y = self._probed(shared), self._probed(actual)
        alike = a.all_of((g.equal(x.bits, y.bits), g.equal(x.object, y.object), g.equal(x.limits, y.limits)))
        if x.poison is y.poison and alike is TRUE:
            return TRUE
        return a.any_of((x.poison, a.unless(alike, y.poison), self._is_inside(places, *self._probe)))

    def _overlaid(self, shared: Memory, own: Memory, places: Sequence[_Place]) -> Memory:
        contents, mix = self._objects(own).outer, self._objects(own).wide_mix
        write = Write(
            self._root,
            lambda object: self.a.any_of(self._g.equal(object, each.object) for each in places),
            partial(self._is_inside, places),
            partial(contents.byte, self._root),
            lambda: (contents.digest(self._root, None, mix),),
        )
        return Memory(Log([*shared.contents.entries, write]))

    def _stores(self, memory: Memory, since: int) -> list[_Place]:
        writes = (each for each in memory.contents.entries[since:] if isinstance(each.store, Store))
        return [_Place(x.digest()[0], x.store.offset, x.store.cell._replace(tag=None)) for x in writes]

    def _promoted(self, first: Memory, second: Configuration) -> list[_Place]:
        """Where the source stores a number in the first round and the target does not. It never changes."""
        if first not in self._places:
            ours, theirs = (second.memories[side, BYTES] for side in (self.source, self.target))
            kept = self._stores(theirs, theirs.contents.new)
            stored = dict.fromkeys(self._stores(ours, len(first.contents.entries)))
            self._places[first] = [x for x in stored if x not in kept and not x.cell.is_pointer][:_MOST_CELLS]
        return self._places[first]

    def memory_guesses(
        self, key: MemoryKey, start: Configuration, given: Configuration, made: Configuration, thorough: bool
    ) -> Iterator[MemoryGuess]:
        (side, name), actual, first = key, given.memories[key], start.memories[key]
        places = self._promoted(start.memories[self.source, BYTES], given)
        if side.is_target:
            shared = made.memories[self.source, name]
            yield Guess(key, "shared", True), shared, partial(self._may_stand_for, name, shared, actual)
        if name == FREES:
            yield Guess(key, "unchanged"), first, partial(self._may_stand_for, name, first, actual)
            return
        if side.is_target and thorough and places:
            link = partial(self._may_stand_for, name, shared, actual, places)
            yield Guess(key, ("but for", *places), True), self._overlaid(shared, actual, places), link
        yield Guess(key, "unchanged"), first, partial(actual.unwritten_since, self.a, first)

    def _held(self, objects: Objects, place: _Place) -> Datum:
        """The store that says that the place is aligned may never run."""
        cell, at = place.cell, objects.number(place.offset)._replace(object=place.object)
        is_aligned = self._lacks(objects.address(at), cell.size - 1) if cell.is_aligned else TRUE
        datum = objects.read(self._root, at, cell)
        if is_aligned is TRUE or not self._model.by_words:
            return datum
        return choose(
            self.a, is_aligned, datum, objects.read(self._root, at, cell._replace(is_aligned=False))
        )

    def cells(self, key: MemoryKey, first: Memory, memory: Memory) -> Mapping[Location, Value]:
        objects, found = self._objects(memory), {}
        for place in self._places.get(first, ()) if key == (self.source, BYTES) else ():
            bits, poison = self._sets.choices.filled(self._held(objects, place)[:2], 0)
            found[Location(self.source, place, 0)] = Value((bits,), poison)
        return found
