"""The ways in which a run of the code can fail to refine the IR's.

It is the rule of `execution/refinement.py`, between values and their machine words. Memory is compared
at one unknown address for each object. A pointer to a slot that no external call sees may be any
bits, since the slot is dead by the time that anyone could look.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.executor import MachineRun
from assay.proofs.certify.machine.word_memory import WordMemory
from assay.proofs.core.algebra.symbolic import FALSE, TRUE
from assay.proofs.core.state.execution import Behaviour, Call, Event, Volatile
from assay.proofs.core.state.memory import Byte, address
from assay.proofs.core.state.values import Object, Value, passes
from assay.proofs.core.terms.node import Node, Truth
from assay.proofs.ir.refinement import capability_types
from assay.spec.ir.types import Type


class _Comparison:
    """Each method gives truths that must all hold."""

    def __init__(self, environment: MachineEnvironment, source: Behaviour, run: MachineRun) -> None:
        self._a, self._g = environment.terms, environment.terms.graph
        self._environment = environment
        self._behaviour = source
        self._source = source.state
        self._run = run
        self._target = run.memory.state

    def _if(self, condition: Truth, truth: Truth) -> Truth:
        return self._g.either(self._g.negate(condition), truth)

    def _values(
        self, values: Sequence[Value], types: Sequence[Type], words: Sequence[Node]
    ) -> Iterator[Truth]:
        """The bits above a narrow value are zero, in words that have any."""
        g = self._g
        wanted = (
            each
            for pair in zip(values, types, strict=True)
            for each in self._environment.machine_words(*pair)
        )
        for (bits, open), word in zip(wanted, words, strict=False):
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

    def endings(self) -> Iterator[Truth]:
        source = self._behaviour
        yield self._if(source.returns, self._a.any_of(each.truth for each in self._run.returns))
        for truth, words in self._run.returns:
            for alike in self._values(source.results, source.types, words):
                yield self._if(self._g.both(source.returns, truth), alike)
        for kind, truth in self._source.traps.items():
            yield self._if(truth, self._target.traps.get(kind, FALSE))

    def memory(self, object: Object) -> Iterator[Truth]:
        a, g, source, target = self._a, self._g, self._source, self._target
        size = source.size(source.root, object)
        yield g.equal(size, target.size(target.root, object))
        one, other, shadow = (
            source.contents(object),
            target.contents(object),
            self._run.memory.shadows.get(object),
        )
        probe = a.variable(f"probe!{object.label}", 64)
        at = address(a, probe)
        if one.version or other.version:
            yield self._if(
                g.below(probe, size), self._byte(one.byte(source.root, at), other.byte(target.root, at).bits)
            )
        for type in capability_types(source.module) if shadow and (one.version or shadow.version) else ():
            assert shadow is not None
            x, y = (
                one.tag(source.root, at, type),
                self._environment.is_tagged(lambda at: shadow.byte(target.root, at), at, type),
            )
            open = g.either(
                passes(a, probe, a.word(type.size, 64), size), one.number(source.root, at, type).poison
            )
            yield g.either(open, g.choose(x, y, g.negate(y)))

    def _call(self, x: Event, one: Call, other: Call, stack: WordMemory) -> Iterator[Truth]:
        a, words = self._a, [word for each in other.arguments for word in each.words]
        yield from self._values(one.arguments, one.function.signature.params, words)
        for slot, truth, version in one.exposed:
            place, contents = self._environment.places.get(slot), self._source.contents(slot)
            for at in range(slot.size.data) if place is not None else ():
                byte = contents.byte(x.path, address(a, a.word(at, 64)), version)
                yield self._if(truth, self._byte(byte, stack.read((place or 0) + at, 1)))

    def _volatile(self, one: Volatile, other: Volatile) -> Iterator[Truth]:
        a, g, environment = self._a, self._g, self._environment
        if one.type.size != other.type.size or (one.stored is None) != (other.stored is None):
            yield FALSE
            return
        origin, in_slot = environment.origin(one.pointer.objects)
        in_stack = a.any_of(
            truth for truth, base, _ in environment.cases(other.pointer.bits) if base is environment.stack
        )
        yield g.choose(in_slot, in_stack, g.equal(g.add(origin, one.pointer.bits), other.pointer.bits))
        if one.stored is not None and other.stored is not None:
            yield from self._values([one.stored], [one.type], other.stored.words)

    def events(self) -> Iterator[Truth]:
        a, g, source, target = self._a, self._g, self._source, self._target
        yield g.equal(source.event_count.get(source.root), target.event_count.get(target.root))
        for x in source.events:
            for place, y in enumerate(target.events):
                if (meet := a.all_of((g.equal(x.index, y.index), x.path.truth, y.path.truth))) is FALSE:
                    continue
                one, other, alike = x.what, y.what, FALSE
                if isinstance(one, Volatile) and isinstance(other, Volatile):
                    alike = a.all_of(self._volatile(one, other))
                elif isinstance(one, Call) and isinstance(other, Call) and one.function is other.function:
                    alike = a.all_of(self._call(x, one, other, self._run.stacks[place]))
                yield self._if(meet, alike)


def violations(environment: MachineEnvironment, source: Behaviour, run: MachineRun) -> list[Truth]:
    """They count only in a run that the source defines and finishes."""
    a, comparison, target = environment.terms, _Comparison(environment, source, run), run.memory.state
    alike = [
        *comparison.endings(),
        *comparison.events(),
        *(truth for object in environment.objects for truth in comparison.memory(object)),
    ]
    unfinished = a.any_of((target.cut, *target.outside.values()))
    differences = (a.unless(a.negate(truth), unfinished) for truth in alike if truth is not TRUE)
    return [truth for truth in (*differences, *run.memory.faults.values()) if truth is not FALSE]
