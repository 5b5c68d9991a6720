"""The refinement rule of `spec/run/refine.py`, as a claim for the portfolio.

Unless the source has undefined behaviour, the target has none, ends in the same way, has the same
events, and leaves the same memory, with any value where the source has poison. The target's open
choices are inputs, and the source may answer them with choices of its own.

Memory is compared at one unknown address for each object, its *probe*. An external call may end the
run, so comparing final memory also compares what each call can read. That fails for escaped slots, and
after an open choice, which could suit itself to the ending. Those are compared at the call.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import z3

from assay.proofs.core.algebra.bitvectors import BitVectors, literal
from assay.proofs.core.algebra.symbolic import FALSE, TRUE, Expr
from assay.proofs.core.solving.portfolio import Claim
from assay.proofs.core.state.execution import Behaviour, Call, Choice, Event, State, Volatile
from assay.proofs.core.state.memory import Address, Byte, Contents, Piece, address
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, Sort, Value, Word, below
from assay.spec.ir.module import Module
from assay.spec.ir.types import I64, Type, pointer


def capability_types(module: Module) -> list[Type]:
    """Those that a tagged space can hold."""
    return [pointer(name, bounds, True) for name in module.spaces for bounds in (False, True)]


class ObjectView(NamedTuple):
    """An object at some moment of the runs of `path`."""

    path: Path
    size: Word
    contents: Contents


def _at_the_end(state: State, object: Object) -> ObjectView:
    return ObjectView(state.root, state.size(state.root, object), state.contents(object))


def _at_a_call(state: State, path: Path, call: Call, object: Object) -> ObjectView:
    size, version = call.seen[object]
    return ObjectView(path, size, state.contents(object).as_of(version))


class _Comparison:
    """Each method gives the truth that the target's part may stand for the source's."""

    def __init__(self, source: State, target: State) -> None:
        self.a = source.algebra
        self.source = source
        self.target = target
        self._lowers = source.module.stage is not target.module.stage

    def _same_object(self, x: Value, y: Value) -> Expr:
        return self.a.any_of(
            self.a.both(p, q)
            for one, p in x.objects.items()
            for other, q in y.objects.items()
            if self.source.label(one) == self.target.label(other)
        )

    def value(self, x: Value, y: Value, type: Type) -> Expr:
        a = self.a
        equal = a.all_of(a.same(p, q, type.bits) for p, q in zip(x.words, y.words, strict=True))
        if type.is_host:
            equal = a.both(equal, self._same_object(x, y))
        return a.either(x.poison, a.unless(equal, y.poison))

    def values(self, xs: Sequence[Value], ys: Sequence[Value], types: Sequence[Type]) -> Expr:
        return self.a.all_of(self.value(*each) for each in zip(xs, ys, types, strict=True))

    def _is_null(self, x: Value) -> Expr:
        a = self.a
        zeros = (a.same(word, a.word(0, 64), 64) for word in x.words)
        return a.all_of((x.objects.get(self.source.environment.null, FALSE), *zeros))

    def _piece(self, piece: Piece, y: Byte) -> Expr:
        """Lowering stores a fat pointer as its words: thin pointers, and the rights as a number."""
        a, x = self.a, piece.pointer
        index, within = divmod(piece.position, 8)
        lowers, null = self._lowers, self._is_null(x)
        ways = [a.unless(a.both(null, a.same(y.bits, a.word(0, 8), 8)), y.no_number(a))]
        if lowers and not piece.type.words[index].is_host:
            ways.append(a.unless(a.same(y.bits, a.byte(x.words[index], 64, within), 8), y.no_number(a)))
        for other in y.pieces:
            if (other.type, other.position) == (piece.type, piece.position):
                ways.append(
                    a.both(other.truth, self.value(x._replace(poison=FALSE), other.pointer, piece.type))
                )
            elif lowers and (other.type, other.position) == (piece.type.words[index], within):
                word = Value((x.words[index],), FALSE, x.objects)
                ways.append(a.both(other.truth, self.value(word, other.pointer, other.type)))
        return a.any_of(ways)

    def byte(self, x: Byte, y: Byte) -> Expr:
        a = self.a
        equal = a.same(x.bits, y.bits, 8)
        ways = (
            x.poison,
            a.unless(equal, a.either(x.no_number(a), y.no_number(a))),
            a.all_of((x.foreign, y.foreign, equal)),
            *(a.both(piece.truth, self._piece(piece, y)) for piece in x.pieces),
        )
        return a.any_of(ways)

    def _byte_at(self, ours: ObjectView, theirs: ObjectView, at: Address) -> Expr:
        """Zeros may stand for a stored `null`, but only for all of it: a mixture would load as poison."""
        a = self.a
        x, y = (each.contents.byte(each.path, at) for each in (ours, theirs))
        nulls = [each.truth for each in x.pieces if self._is_null(each.pointer) is not FALSE]
        if not nulls:
            return self.byte(x, y)
        next_x, next_y = (each.contents.byte(each.path, at.moved(1)) for each in (ours, theirs))
        goes_on = a.any_of(
            each.truth for each in next_x.pieces if (each.position % 8 if self._lowers else each.position)
        )
        torn = a.just_one(y.known(a), next_y.known(a))
        return a.unless(self.byte(x, y), a.all_of((a.any_of(nulls), goes_on, torn)))

    def memory(self, object: Object, ours: ObjectView, theirs: ObjectView) -> Expr:
        a, source = self.a, self.source
        (here, size, one), (there, its_size, other) = ours, theirs
        holds = [a.same(size, its_size, 64)]
        space = source.module.spaces[str(object.name)] if object.sort is Sort.SPACE else None
        if (one.version or other.version) and not (space and space.readonly):
            probe = a.variable(f"probe!{object.label}", 64)
            at, outside = address(a, probe), a.negate(below(a, probe, size))
            holds.append(a.either(outside, self._byte_at(ours, theirs, at)))
            for type in capability_types(source.module) if space and space.tagged else ():
                x, y = one.tag(here, at, type), other.tag(there, at, type)
                differ = a.just_one(x, y)
                if differ is not FALSE:
                    beyond = a.less(a.unsigned(size, 64), a.plus(a.unsigned(probe, 64), a.number(type.size)))
                    holds.append(a.any_of((beyond, a.negate(differ), one.number(here, at, type).poison)))
        return a.all_of(holds)

    def _exposed(self, x: Event, y: Event, one: Call, other: Call) -> Iterator[Expr]:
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
            alike = a.either(
                a.negate(below(a, probe, slot.size)), self._byte_at(ours, its, address(a, probe))
            )
            yield a.either(
                a.negate(truth), a.unless(a.both(also, alike), below(a, counterpart.size, slot.size))
            )

    def _volatile(self, one: Volatile, other: Volatile) -> Expr:
        a = self.a
        if one.type.size != other.type.size or (one.stored is None) != (other.stored is None):
            return FALSE
        in_slots = a.all_of(
            a.any_of(truth for object, truth in each.pointer.objects.items() if object.sort is Sort.SLOT)
            for each in (one, other)
        )
        place = a.both(
            self._same_object(one.pointer, other.pointer), a.same(one.pointer.bits, other.pointer.bits, 64)
        )
        place = a.either(place, in_slots)
        if one.stored is None or other.stored is None:
            return place
        stored, type = one.stored, one.type
        if type.is_host != other.type.is_host:  # nothing but `null` may become a number
            zero = self.value(Value((a.word(0, 64),)), other.stored, I64)
            allowed = a.both(self._is_null(stored), zero) if type.is_host else FALSE
            return a.both(place, a.either(stored.poison, allowed))
        return a.both(place, self.value(stored, other.stored, type))

    def event(self, x: Event, y: Event) -> Expr:
        one, other = x.what, y.what
        if isinstance(one, Volatile) and isinstance(other, Volatile):
            return self._volatile(one, other)
        if isinstance(one, Call) and isinstance(other, Call) and one.function.name == other.function.name:
            arguments = self.values(one.arguments, other.arguments, one.function.signature.params)
            seen = (
                self.memory(
                    each,
                    _at_a_call(self.source, x.path, one, each),
                    _at_a_call(self.target, y.path, other, each),
                )
                for each in (one.seen if one.after_choice else ())
            )
            return self.a.all_of((arguments, *self._exposed(x, y, one, other), *seen))
        return FALSE

    def events(self) -> Iterator[Expr]:
        a, source, target = self.a, self.source, self.target
        yield a.same(source.event_count.get(source.root), target.event_count.get(target.root), 64)
        for x in source.events:
            for y in target.events:
                meet = a.all_of((a.same(x.index, y.index, 64), x.path.truth, y.path.truth))
                yield TRUE if meet is FALSE else a.either(a.negate(meet), self.event(x, y))


def differences(source: Behaviour, target: Behaviour) -> list[Expr]:
    """The ways in which two finished runs can differ, apart from undefined behaviour."""
    one, other = source.state, target.state
    a, comparison = one.algebra, _Comparison(one, other)
    alike = [
        a.either(
            a.negate(source.returns),
            a.both(target.returns, comparison.values(source.results, target.results, source.types)),
        ),
        *(a.either(a.negate(truth), other.traps.get(kind, FALSE)) for kind, truth in one.traps.items()),
        *comparison.events(),
        *(
            comparison.memory(each, _at_the_end(one, each), _at_the_end(other, each))
            for each in one.environment.objects
        ),
    ]
    return [a.negate(truth) for truth in alike if truth is not TRUE]


def refines(source: Behaviour, target: Behaviour) -> Claim:
    """It says nothing of runs that are `unfinished` on either side."""
    a = source.state.algebra
    differs = a.unless(a.any_of(differences(source, target)), target.unfinished)
    violation = a.unless(
        a.either(target.state.undefined, differs), a.either(source.state.undefined, source.unfinished)
    )
    choices = source.state.choices
    answers = _answers(choices, target) if choices and isinstance(a, BitVectors) else []
    return Claim(
        violation,
        source.state.environment.premise,
        answerable=[each.name for each in choices],
        answers=answers,
        probes=[name for name in a.variables if name.startswith("probe!")],
    )


def _answers(choices: Sequence[Choice], target: Behaviour) -> list[dict[str, Expr]]:
    """ValueSets at the source's choices. One of the same operands is answered by the target's own.

    Each other gets the target's choices in order, or in reverse order, or a result, or its negation.
    """
    variables = target.state.algebra.variables

    def key(choice: Choice, pairs: Sequence[tuple[Expr, Expr]]) -> tuple[object, ...]:
        operands = [z3.simplify(z3.substitute(word, *pairs)) for word in choice.operands]
        kept.extend(operands)
        return (
            choice.instruction and choice.instruction.op,
            choice.width,
            *sorted(word.get_id() for word in operands),
        )

    kept: list[Expr] = []  # so that each identity stays its own
    theirs: dict[tuple[object, ...], list[Choice]] = {}
    for choice in target.state.choices:
        theirs.setdefault(key(choice, ()), []).append(choice)
    unused, matched, left = list(target.state.choices), dict[str, Expr](), []
    for choice in choices:
        twins = theirs.get(key(choice, [(variables[name], word) for name, word in matched.items()]))
        if twins:
            counterpart = twins.pop(0) if len(twins) > 1 else twins[0]
            unused = [each for each in unused if each is not counterpart]
            matched[choice.name] = variables[counterpart.name]
        else:
            left.append(choice)

    def in_order(direction: int) -> dict[str, Expr]:
        found: dict[str, Expr] = {}
        for width in {choice.width for choice in left}:
            words = [variables[each.name] for each in unused[::direction] if each.width == width]
            names = [each.name for each in left[::direction] if each.width == width]
            found |= dict(zip(names, words + words[-1:] * len(names), strict=False))
        return found

    guesses = [in_order(-1), in_order(1)]
    for result in target.results[:4] if left else ():
        width = result.bits.size()
        for word in (result.bits, result.bits ^ literal(1 << width - 1, width)):
            guesses.append({choice.name: word for choice in left if choice.width == width})
    return [{**matched, **guess} for guess in guesses if guess] or [matched]
