"""What both runs are given: the objects that exist, their bytes, and what unknown functions do.

An object is a number. 0 is that of `null`, the globals follow, and any other below `FROM_NUMBER` is some
object of the caller's. A *public* name is one that means the same in both runs: such a number, or for a
local object the place where it first left its run.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from assay.bridges.llvm.translate.attributes import (
    ANY_USE,
    READS,
    WRITES,
    Effect,
    Use,
    forbidden_effects,
    forbidden_uses,
)
from assay.bridges.llvm.translate.machine import Status
from assay.bridges.llvm.translate.pair import Pair
from assay.bridges.llvm.translate.primitives import FROM_NUMBER, Primitive
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, known

OBJECT_BITS = FROM_NUMBER.bit_length() - 1


class Algebra(Terms):
    """The translation makes every open choice through a primitive, so those of the IR never show."""

    def any_word(self, width: int) -> Node:
        return self.word(0, width)


class Extent(NamedTuple):
    base: Node
    size: Node


class Environment:
    """For a proof it allows at least all that can happen. To refute, it allows only what surely can.

    `facts` hold of every real environment. They are many, so a query takes only those that it needs.
    """

    def __init__(self, algebra: Terms, pair: Pair, refutes: bool, undef_arguments: bool) -> None:
        self.a, self.g = algebra, algebra.graph
        self.pair = pair
        self.refutes = refutes
        self.undef_arguments = undef_arguments
        self.bits = pair.layout.pointer_bits
        self.facts: dict[Truth, None] = {}
        self.plain: list[Truth] = []  # what makes a counterexample easier to read
        self.unknown_objects: set[Node] = set()
        self.placed: dict[Node, Extent] = {}  # the objects whose addresses have been asked for
        self.resolved: list[tuple[Node, Node]] = []
        sides = (pair.source, pair.target)
        reads_pointers = any(is_pointer for each in sides for _, is_pointer in each.details(Primitive.READ))
        self.holds_pointers = reads_pointers or any(each.details(Primitive.COPY) for each in sides)
        self._find_constant_behaviour()
        for number in range(1, len(pair.objects) + 1):
            self._describe_global(number)

    def _find_constant_behaviour(self) -> None:
        """What no attribute forbids, a callee may as well always do."""
        effects, uses = Effect(0), Use(0)
        for side in (self.pair.source, self.pair.target):
            own = forbidden_effects(side.source.attributes)
            for callee in side.details(Primitive.CALL):
                effects |= callee.forbidden
                uses |= ANY_USE * bool(callee.forbidden & (READS | WRITES | Effect.TOUCHES_FRAME))
                for limits in callee.limits:
                    uses |= limits
            for parameter in side.source.parameters:
                uses |= forbidden_uses([parameter.attributes], own)
        self.certain_effects = (READS | WRITES | Effect.TOUCHES_FRAME) & ~effects
        self.certain_uses = ANY_USE & ~uses
        self.excluded_effects = Effect(0)
        if self.refutes:  # whether a `dereferenceable` argument may be freed is not settled
            lasts = any(
                "dereferenceable" in name for x in self.pair.source.source.parameters for name in x.attributes
            )
            self.excluded_effects = (
                Effect.SYNCHRONISES | Effect.RECURSES | Effect.UNWINDS | Effect.FREES * lasts
            )

    def word(self, bits: int) -> Node:
        return self.g.word(int(bits), 64)

    def table(self, name: str, width: int, *keys: Node) -> Node:
        return self.g.input(name, width, [self.g.zext(each, 64) for each in keys])

    def flag(self, name: str, *keys: Node) -> Truth:
        return self.g.is_set(self.table(name, 1, *keys))

    def has(self, word: Node, mask: int) -> Truth:
        places = (at for at in range(int(mask).bit_length()) if mask >> at & 1)
        return self.a.any_of(self.g.is_set(word, at) for at in places)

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
            size = size if described.size is None else self.word(described.size)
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
        for (one, x, p), (other, y, q) in combinations(live, 2):
            self.assume(a.implies(a.unless(a.both(p, q), self.g.equal(one, other)), self.are_apart(x, y)))
        for address, found in self.resolved:
            for object, extent, alive in live:
                self.assume(
                    a.implies(a.both(alive, self.holds(extent, address)), self.g.equal(found, object))
                )
