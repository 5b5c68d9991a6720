"""Refinement where the target is IR too, of either stage.

Final memory does not show what an external call could read in an escaped slot, or after an open choice,
which could suit itself to the call's ending. Those are compared at the call.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from assay.proofs.core.refinement import ObjectView, Refinement
from assay.proofs.core.solving.claim import Claim
from assay.proofs.core.state.execution import Behaviour, Call, Event, State, Volatile
from assay.proofs.core.state.memory import Address, Byte, Piece, address
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, Sort, Value, below, lanes_of, word_types
from assay.proofs.core.terms.node import FALSE, TRUE, Truth, identical
from assay.spec.ir.types import I64, Type


def _at_a_call(state: State, path: Path, call: Call, object: Object) -> ObjectView:
    size, version = call.seen[object]
    return ObjectView(path, size, state.contents(object).as_of(version))


class IrRefinement(Refinement):
    def __init__(self, source: Behaviour, target: Behaviour) -> None:
        super().__init__(source, target.state)
        self._target_behaviour = target
        self._lowers = self.source.module.stage is not self.target.module.stage

    def faults(self) -> list[Truth]:
        return [self.target.undefined]

    def returns(self) -> Iterator[Truth]:
        yield self._target_behaviour.returns
        yield from self._values(self.behaviour.results, self._target_behaviour.results, self.behaviour.types)

    def _same_object(self, x: Value, y: Value) -> Truth:
        return self.a.any_of(
            self.a.both(p, q)
            for one, p in x.objects.items()
            for other, q in y.objects.items()
            if self.source.label(one) == self.target.label(other)
        )

    def _value(self, x: Value, y: Value, type: Type) -> Truth:
        a = self.a
        if type.is_vector:
            return a.all_of(self._values(lanes_of(a, x, type), lanes_of(a, y, type), word_types(type)))
        equal = a.all_of(a.same(p, q) for p, q in zip(x.words, y.words, strict=True))
        if type.is_host:
            equal = a.both(equal, self._same_object(x, y))
        return a.either(x.poison, a.unless(equal, y.poison))

    def _values(self, xs: Sequence[Value], ys: Sequence[Value], types: Sequence[Type]) -> Iterator[Truth]:
        return (self._value(*each) for each in zip(xs, ys, types, strict=True))

    def _is_null(self, x: Value) -> Truth:
        a = self.a
        zeros = (a.same(word, a.word(0, 64)) for word in x.words)
        return a.all_of((x.objects.get(self.source.environment.null, FALSE), *zeros))

    def _piece(self, piece: Piece, y: Byte) -> Truth:
        """Lowering stores a fat pointer as its words: thin pointers, and the rights as a number."""
        a, x = self.a, piece.pointer
        index, within = divmod(piece.position, 8)
        lowers, null = self._lowers, self._is_null(x)
        ways = [a.unless(a.both(null, a.same(y.bits, a.word(0, 8))), y.no_number(a))]
        if lowers and not piece.type.words[index].is_host:
            ways.append(a.unless(a.same(y.bits, a.byte(x.words[index], within)), y.no_number(a)))
        for other in y.pieces:
            if (other.type, other.position) == (piece.type, piece.position):
                ways.append(
                    a.both(other.truth, self._value(x._replace(poison=FALSE), other.pointer, piece.type))
                )
            elif lowers and (other.type, other.position) == (piece.type.words[index], within):
                word = Value((x.words[index],), FALSE, x.objects)
                ways.append(a.both(other.truth, self._value(word, other.pointer, other.type)))
        return a.any_of(ways)

    def _byte(self, x: Byte, y: Byte) -> Truth:
        if not x.pieces and identical(x, y):
            return TRUE
        a = self.a
        equal = a.same(x.bits, y.bits)
        ways = (
            x.poison,
            a.unless(equal, a.either(x.no_number(a), y.no_number(a))),
            a.all_of((x.foreign, y.foreign, equal)),
            *(a.both(piece.truth, self._piece(piece, y)) for piece in x.pieces),
        )
        return a.any_of(ways)

    def byte_at(self, ours: ObjectView, theirs: ObjectView, at: Address) -> Truth:
        """Zeros may stand for a stored `null`, but only for all of it: a mixture would load as poison."""
        a = self.a
        x, y = (each.contents.byte(each.path, at) for each in (ours, theirs))
        nulls = [each.truth for each in x.pieces if self._is_null(each.pointer) is not FALSE]
        if not nulls:
            return self._byte(x, y)
        next_x, next_y = (each.contents.byte(each.path, at.moved(1)) for each in (ours, theirs))
        goes_on = a.any_of(
            each.truth for each in next_x.pieces if (each.position % 8 if self._lowers else each.position)
        )
        torn = a.just_one(y.known(a), next_y.known(a))
        return a.unless(self._byte(x, y), a.all_of((a.any_of(nulls), goes_on, torn)))

    def target_tag(self, object: Object, theirs: ObjectView, at: Address, type: Type) -> Truth:
        return theirs.contents.tag(theirs.path, at, type)

    def _exposed(self, x: Event, y: Event, one: Call, other: Call) -> Iterator[Truth]:
        a, source, target = self.a, self.source, self.target
        theirs = {target.label(slot): (slot, truth, version) for slot, truth, version in other.exposed}
        for slot, truth, version in one.exposed:
            if source.label(slot) not in theirs:
                yield a.negate(truth)
                continue
            counterpart, also, its_version = theirs[source.label(slot)]
            probe = a.variable("probe!slot", 64)
            ours = ObjectView(x.path, slot.size, source.contents(slot).as_of(version))
            its = ObjectView(y.path, counterpart.size, target.contents(counterpart).as_of(its_version))
            alike = a.either(a.negate(below(a, probe, slot.size)), self.byte_at(ours, its, address(a, probe)))
            yield a.either(
                a.negate(truth), a.unless(a.both(also, alike), below(a, counterpart.size, slot.size))
            )

    def volatile(self, one: Volatile, other: Volatile) -> Iterator[Truth]:
        a = self.a
        in_slots = a.all_of(
            a.any_of(truth for object, truth in each.pointer.objects.items() if object.sort is Sort.SLOT)
            for each in (one, other)
        )
        place = a.both(
            self._same_object(one.pointer, other.pointer), a.same(one.pointer.bits, other.pointer.bits)
        )
        yield a.either(place, in_slots)
        if one.stored is None or other.stored is None:
            return
        if one.type.is_host == other.type.is_host:
            yield self._value(one.stored, other.stored, one.type)
        else:  # nothing but `null` may become a number
            zero = self._value(Value((a.word(0, 64),)), other.stored, I64)
            allowed = a.both(self._is_null(one.stored), zero) if one.type.is_host else FALSE
            yield a.either(one.stored.poison, allowed)

    def call(self, x: Event, y: Event, one: Call, other: Call) -> Iterator[Truth]:
        yield from self._values(one.arguments, other.arguments, one.function.signature.params)
        yield from self._exposed(x, y, one, other)
        for each in one.seen if one.after_choice else ():
            ours = _at_a_call(self.source, x.path, one, each)
            yield from self.memory(each, ours, _at_a_call(self.target, y.path, other, each))


def refines(source: Behaviour, target: Behaviour) -> Claim:
    """It says nothing of runs that are `unfinished` on either side."""
    state = source.state
    a, violations = state.algebra, IrRefinement(source, target).violations()
    violation = a.unless(a.any_of(violations), a.either(state.undefined, state.unfinished))
    return Claim(violation, state.environment.premise, source=source, target=target)
