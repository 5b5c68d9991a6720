"""Refinement where the target is machine code: between values and their machine words.

A pointer to a slot that no external call sees may be any bits, since the slot is dead by the time that
anyone could look.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.executor import MachineRun
from assay.proofs.core.refinement import ObjectView, Refinement
from assay.proofs.core.state.execution import Behaviour, Call, Event, Touch, Volatile
from assay.proofs.core.state.memory import Address, Byte, Contents, address
from assay.proofs.core.state.values import Object, Value, lanes_of, words_from_halves
from assay.proofs.core.terms.node import Node, Truth
from assay.spec.ir.types import Type

_UNLISTED = "an access to volatile bytes that the image does not list"


class MachineRefinement(Refinement):
    def __init__(self, environment: MachineEnvironment, source: Behaviour, run: MachineRun) -> None:
        super().__init__(source, run.memory.state)
        self._g = self.a.graph
        self._environment = environment
        self._run = run
        self.named_faults = {**run.memory.faults, _UNLISTED: self.a.any_of(self._unlisted_accesses())}

    def _unlisted_accesses(self) -> Iterator[Truth]:
        """To a byte that is volatile for the IR, where that has no ordinary access to the byte."""
        a, g = self.a, self._g
        volatile = [
            Touch(
                {x: path.when(p) for x, p in what.pointer.objects.items()},
                what.pointer.bits,
                a.word(what.type.size, 64),
            )
            for path, _, what in self.source.events
            if isinstance(what, Volatile)
        ]
        for object in self._environment.objects if volatile else ():
            probe = a.variable(f"probe!{object.label}", 64)
            listed, ordinary, unlisted = (
                a.any_of(
                    a.both(x.objects[object], g.below(g.subtract(probe, x.offset), x.size))
                    for x in touches
                    if object in x.objects
                )
                for touches in (volatile, self.source.touches, self._run.memory.unlisted)
            )
            yield a.unless(a.both(listed, unlisted), ordinary)

    def faults(self) -> Iterable[Truth]:
        return self.named_faults.values()

    def _values(
        self, values: Sequence[Value], types: Sequence[Type], words: Sequence[Node]
    ) -> Iterator[Truth]:
        """The bits above a narrow value are zero, in words that have any."""
        g, rest = self._g, iter(words)
        for value, type in zip(values, types, strict=True):
            if type.is_vector:
                given = words_from_halves(self.a, (next(rest), next(rest)), type)
                for lane, word in zip(lanes_of(self.a, value, type), given, strict=True):
                    yield g.either(lane.poison, g.equal(lane.bits, word))
                continue
            for (bits, open), word in zip(self._environment.machine_words(value, type), rest, strict=False):
                yield g.either(open, g.equal(bits, g.extract(word, 0, bits.width)))
                if word.width > bits.width:
                    yield g.is_zero(g.extract(word, bits.width, word.width - bits.width))

    def _byte(self, x: Byte, bits: Node) -> Truth:
        g, alike = self._g, self._g.equal(x.bits, bits)
        for piece in x.pieces:
            word, open = self._environment.machine_words(piece.pointer, piece.type)[piece.position // 8]
            alike = g.choose(
                piece.truth, g.either(open, g.equal(g.extract(word, piece.position % 8 * 8, 8), bits)), alike
            )
        return g.either(x.poison, alike)

    def returns(self) -> Iterator[Truth]:
        yield self.a.any_of(each.truth for each in self._run.returns)
        for truth, words in self._run.returns:
            for alike in self._values(self.behaviour.results, self.behaviour.types, words):
                yield self.a.implies(truth, alike)

    def may_differ(self, object: Object, ours: Contents, theirs: Contents) -> bool:
        shadow = self._run.memory.shadows.get(object)
        return super().may_differ(object, ours, theirs) or bool(shadow and shadow.version)

    def byte_at(self, ours: ObjectView, theirs: ObjectView, at: Address) -> Truth:
        return self._byte(ours.contents.byte(ours.path, at), theirs.contents.byte(theirs.path, at).bits)

    def target_tag(self, object: Object, theirs: ObjectView, at: Address, type: Type) -> Truth:
        shadow = self._run.memory.shadows[object]
        return self._environment.is_tagged(lambda at: shadow.byte(theirs.path, at), at, type)

    def call(self, x: Event, y: Event, one: Call, other: Call) -> Iterator[Truth]:
        a, words = self.a, [word for each in other.arguments for word in each.words]
        stack = next(stack for at, stack in self._run.stacks.items() if self.target.events[at] is y)
        yield from self._values(one.arguments, one.function.signature.params, words)
        for slot, truth, version in one.exposed:
            place, contents = self._environment.places.get(slot), self.source.contents(slot)
            for at in range(slot.size.data) if place is not None else ():
                byte = contents.byte(x.path, address(a, a.word(at, 64)), version)
                yield a.implies(truth, self._byte(byte, stack.read((place or 0) + at, 1)))

    def volatile(self, one: Volatile, other: Volatile) -> Iterator[Truth]:
        a, g, environment = self.a, self._g, self._environment
        origin, in_slot = environment.origin(one.pointer.objects)
        in_stack = a.any_of(
            truth for truth, base, _ in environment.cases(other.pointer.bits) if base is environment.stack
        )
        yield g.choose(in_slot, in_stack, g.equal(g.add(origin, one.pointer.bits), other.pointer.bits))
        if one.stored is not None and other.stored is not None:
            yield from self._values([one.stored], [one.type], other.stored.words)
