"""What both runs are given: the objects that exist, their bytes, and what unknown functions do.

An object is a number. 0 is that of `null`, the globals follow, and any other below `FROM_NUMBER` is some
object of the caller's. A *public* name is one that means the same in both runs: such a number, or for a
local object the place where it first left its run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import and_, or_
from typing import NamedTuple

from assay.bridges.llvm.translate.attributes import (
    ANY_USE,
    CHECKED_BY_POINTER,
    READS,
    WRITES,
    Effect,
    Use,
    forbidden_effects,
    forbidden_uses,
)
from assay.bridges.llvm.translate.machine import Status
from assay.bridges.llvm.translate.pair import Pair
from assay.bridges.llvm.translate.primitives import FROM_NUMBER, Callee, Primitive
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, known

OBJECT_BITS = FROM_NUMBER.bit_length() - 1


class Behaviour(NamedTuple):
    """The flags that a callee may as well always have, and those that it cannot have."""

    certain: int
    excluded: int


class Extent(NamedTuple):
    base: Node
    size: Node


def _ever_and_always(masks: Sequence[int]) -> tuple[int, int]:
    return int(reduce(or_, masks, 0)), int(reduce(and_, masks)) if masks else 0


class Environment:
    """For a proof it allows at least all that can happen. To refute, it allows only what surely can.

    `facts` hold of every real environment. They are many, so a query takes only those that it needs.
    """

    def __init__(
        self, algebra: Terms, pair: Pair, refutes: bool, undef_arguments: bool, by_words: bool = False
    ) -> None:
        self.a, self.g = algebra, algebra.graph
        self.pair = pair
        self.refutes = refutes
        self.by_words = by_words  # memory is read as in `whole_words.py`
        self.undef_arguments = undef_arguments
        self.bits = pair.layout.pointer_bits
        self.facts: dict[Truth, None] = {}
        self.plain: list[Truth] = []  # what makes a counterexample easier to read
        self.unknown_objects: set[Node] = set()
        self.placed: dict[Node, Extent] = {}  # the objects whose addresses have been asked for
        self.resolved: list[tuple[Node, Node]] = []
        sides = (pair.source, pair.target)
        reads_pointers = any(cell.is_pointer for each in sides for cell in each.details(Primitive.READ))
        self.holds_pointers = reads_pointers or any(each.details(Primitive.COPY) for each in sides)
        self._tests: dict[tuple[Node, int], Truth] = {}
        self._statuses: dict[Node, Node] = {}
        self._callees: list[Callee] = pair.source.details(Primitive.CALL)
        ours, theirs = ({callee.name for callee in each.details(Primitive.CALL)} for each in sides)
        self.matches_indirect_calls = "" in ours | theirs and (refutes or ours != theirs)  # with direct ones
        self.excluded_effects = Effect(0)
        if refutes:  # whether a `dereferenceable` argument may be freed is not settled
            lasts = any(
                "dereferenceable" in name for x in pair.source.source.parameters for name in x.attributes
            )
            self.excluded_effects = (
                Effect.SYNCHRONISES | Effect.RECURSES | Effect.UNWINDS | Effect.FREES * lasts
            )
        for number in range(1, len(pair.objects) + 1):
            self._describe_global(number)

    def _calls_of(self, name: str) -> list[Callee]:
        """The source's that a call of this name may stand for."""
        return [each for each in self._callees if each.name == name or self.matches_indirect_calls]

    def effects(self, name: str) -> Behaviour:
        """Of an event. What the source never forbids, a callee may as well do."""
        ever, always = _ever_and_always([each.forbidden for each in self._calls_of(name)])
        return Behaviour((READS | WRITES | Effect.TOUCHES_FRAME) & ~ever, always & ~CHECKED_BY_POINTER)

    def uses(self, name: str, place: int) -> Behaviour:
        """Likewise, of one of its pointers."""
        source, calls = self.pair.source, [x for x in self._calls_of(name) if place < len(x.limits)]
        ever, always = _ever_and_always([each.limits[place] for each in calls])
        own = forbidden_effects(source.source.attributes)
        for parameter in source.source.parameters:
            ever |= forbidden_uses([parameter.attributes], own)
        is_tail = source.details(Primitive.ALLOCATE) and any(
            Effect.TOUCHES_FRAME in x.forbidden for x in calls
        )
        if is_tail or own & (Effect.READS_OTHER | Effect.WRITES_OTHER):
            ever |= Use.READ | Use.WRITE
        return Behaviour(int(ANY_USE) & ~ever, always)

    def word(self, bits: int) -> Node:
        return self.g.word(int(bits), 64)

    def table(self, name: str, width: int, *keys: Node) -> Node:
        return self.g.input(name, width, [self.g.zext(each, 64) for each in keys])

    def function(self, name: str, width: int, *words: Node) -> Node:
        """An unknown one, of words of any widths."""
        keys = [
            self.g.extract(x, low, min(64, x.width - low)) for x in words for low in range(0, x.width, 64)
        ]
        return self.table(f"{name}!{len(keys)}", width, *keys)

    def flag(self, name: str, *keys: Node) -> Truth:
        return self.g.is_set(self.table(name, 1, *keys))

    def has(self, word: Node, mask: int) -> Truth:
        if (key := (word, mask := int(mask))) not in self._tests:
            places = (at for at in range(mask.bit_length()) if mask >> at & 1)
            self._tests[key] = self.a.any_of(self.g.is_set(word, at) for at in places)
        return self._tests[key]

    def at_most(self, x: Node, y: Node) -> Truth:
        return self.g.negate(self.g.below(y, x))

    def assume(self, truth: Truth) -> None:
        if truth is not TRUE:
            self.facts[truth] = None

    def some_object(self, bits: Node) -> Node:
        object = self.g.zext(bits, 64)
        self.unknown_objects.add(object)
        for number, each in enumerate(self.pair.objects, 1) if self.refutes else ():
            if each.data is not None:  # only a direct access reads the data
                self.assume(self.g.negate(self.g.equal(object, self.word(number))))
        return object

    # Objects that are not local.

    def _tabled(self, object: Node) -> tuple[Node, Node, Node]:
        base, size = self.table("base", self.bits, object), self.table("size", self.bits - 1, object)
        return self.g.zext(base, 64), self.g.zext(size, 64), self.table("status", 3, object)

    def _describe_global(self, number: int) -> None:
        base, size, status = self._tabled(object := self.word(number))
        described = self.extent(object, place=False)
        for tabled, actual in ((base, described.base), (size, described.size), (status, self.status(object))):
            self.assume(self.g.equal(self.g.zext(tabled, 64), self.g.zext(actual, 64)))

    def aligned(self, word: Node, alignment: int) -> Node:
        zeros = min(alignment.bit_length() - 1, word.width - 1)
        parts = (self.g.word(0, zeros), self.g.extract(word, zeros, word.width - zeros)) if zeros else (word,)
        return self.g.zext(self.g.concat(parts), 64)

    def extent(self, object: Node, place: bool = True) -> Extent:
        g, (base, size, _) = self.g, self._tabled(object)
        if number := known(object):
            described = self.pair.objects[number - 1]
            base = self.aligned(g.zext(base, self.bits), described.alignment)
            if described.size is not None:
                least, may_grow = self.word(described.size), described.may_be_larger and not self.refutes
                size = g.choose(g.below(least, size), size, least) if may_grow else least
        elif number == 0:
            base, size = self.word(0), size if self.pair.null_is_valid else self.word(0)
        found = Extent(base, size)
        if place and object not in self.placed:
            self.placed[object] = found
            null = self.extent(self.word(0))
            is_null = self.a.both(g.equal(base, null.base), g.equal(size, null.size))
            self.assume(g.choose(g.is_zero(object), is_null, self.is_placed(found)))
        return found

    def status(self, object: Node) -> Node:
        """At the start of the run."""
        if object not in self._statuses:
            self._statuses[object] = self._status(object)
        return self._statuses[object]

    def _status(self, object: Node) -> Node:
        if known(object) == FROM_NUMBER:  # an access first finds the real object
            return self.g.word(0, 3)
        if number := known(object):
            return self.g.word(
                int(Status.ALIVE | Status.WRITABLE * self.pair.objects[number - 1].writable), 3
            )
        of_null = self.g.word(int((Status.ALIVE | Status.WRITABLE) * self.pair.null_is_valid), 3)
        if number == 0:
            return of_null
        status = self._tabled(object)[2]
        self.assume(self.a.implies(self.g.is_zero(object), self.g.equal(status, of_null)))
        self.assume(self.a.implies(self.has(status, Status.HEAP), self.has(status, Status.WRITABLE)))
        return status

    def is_placed(self, extent: Extent) -> Truth:
        """It starts after 0, and the address after its end does not wrap."""
        room = self.g.subtract(self.word((1 << self.bits) - 1), extent.size)
        return self.a.unless(self.at_most(extent.base, room), self.g.is_zero(extent.base))

    def are_apart(self, x: Extent, y: Extent) -> Truth:
        ends = (self.at_most(self.g.add(p.base, p.size), q.base) for p, q in ((x, y), (y, x)))
        return self.a.any_of((*ends, self.g.is_zero(x.size), self.g.is_zero(y.size)))

    def holds(self, extent: Extent, address: Node) -> Truth:
        return self.g.below(self.g.subtract(address, extent.base), extent.size)

    def live_extents(self) -> Iterator[tuple[Node, Extent, Truth]]:
        for object, extent in list(self.placed.items()):
            if (alive := self.has(self.status(object), Status.ALIVE)) is not FALSE:
                yield object, extent, alive

    def finish(self) -> None:
        """Add the facts that relate objects, once both runs are over."""
        a, live = self.a, list(self.live_extents())
        for (one, x, p), (other, y, q) in combinations(live, 2) if not self.by_words else ():
            self.assume(a.implies(a.unless(a.both(p, q), self.g.equal(one, other)), self.are_apart(x, y)))
        for address, found in self.resolved:
            for object, extent, alive in live:
                self.assume(
                    a.implies(a.both(alive, self.holds(extent, address)), self.g.equal(found, object))
                )
