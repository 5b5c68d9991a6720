"""Accesses to memory, as `spec/interpreter/access.py` and `steps/memory.py` make them.

The checks that trap come from `semantics/pointers.py`. Then come the conditions whose breach is
undefined behaviour: the object's life and size, and the promises.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from assay.proofs.core.state import values
from assay.proofs.core.state.execution import State, Touch, Volatile
from assay.proofs.core.state.memory import Address, Byte, address, same_pointer
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, Value, is_set, passes
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.proofs.ir.parameter_promises import Promises
from assay.spec.ir.types import I64, READ, TAG, WRITE, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Op
from assay.spec.semantics import pointers
from assay.spec.semantics.algebra import Step, is_zero

_UNCHECKED = table.OPS["load.unchecked"]
_FOREIGN = "it loads a host pointer that was stored outside the run"
_REPLACES = "an invariant load reads a host pointer that may also have been stored outside the run"
_FOLLOWS = "it follows a host pointer that was stored outside the run"


class Place(NamedTuple):
    """A pointer and its type."""

    pointer: Value
    type: Type


class Accesses:
    def __init__(self, state: State) -> None:
        self._state = state
        self._a = state.algebra
        self.own_slots: list[Object] | None = None  # within a pure function, all that it may touch
        self._invariant: list[tuple[Path, Object, Address, Type]] = []
        self.promises = Promises(state)

    def _objects(self, place: Place) -> dict[Object, Truth]:
        if place.type.is_host:
            return {object: truth for object, truth in place.pointer.objects.items() if truth is not FALSE}
        return {self._state.environment.regions[place.type.space]: TRUE}

    def _targets(self, path: Path, place: Place) -> Iterator[tuple[Path, Object]]:
        """One live object needs no test: any other pointer has had undefined behaviour."""
        live = {object: truth for object, truth in self._objects(place).items() if object.live}
        return ((path.where(truth) if len(live) > 1 else path, object) for object, truth in live.items())

    def _check(self, path: Path, op: Op, place: Place, size: Node, write: bool) -> Path:
        state, (pointer, type) = self._state, place
        state.undefine(path, pointer.poison)
        path = state.leave_model(path, _FOLLOWS, state.environment.is_foreign(pointer))
        step = Step(self._a, Form(op if op.traps else _UNCHECKED, I64))
        readonly = not type.is_host and state.module.spaces[type.space].readonly
        space_size = None if type.is_host else state.size(path, state.environment.regions[type.space])
        pointers.check_access(
            step, type, pointer.words, size, write=write, readonly=readonly, space_size=space_size
        )
        for fault in step.faults:
            path = state.trap(path, fault.trap, fault.condition)
        return path

    def _permit(self, path: Path, place: Place, size: Node, write: bool) -> None:
        a, state, pointer = self._a, self._state, place.pointer
        for object, truth in self._objects(place).items():
            if not object.live or (self.own_slots is not None and object not in self.own_slots):
                state.undefine(path, truth)
            elif place.type.is_host:
                state.undefine(path, a.both(truth, passes(a, pointer.bits, size, object.size)))
        self.promises.check_access(path, pointer, size, write)

    def _touch(self, op: Op, place: Place, size: Node) -> None:
        if not op.volatile:
            self._state.touches.append(Touch(self._objects(place), place.pointer.bits, size))

    def _reach(self, path: Path, op: Op, place: Place, size: Node, write: bool) -> tuple[Path, Address]:
        path = self._check(path, op, place, size, write)
        self._permit(path, place, size, write)
        self._touch(op, place, size)
        return path, address(self._a, place.pointer.bits)

    def _volatile(self, path: Path, place: Place, type: Type, stored: Value | None) -> None:
        self._state.report(path, Volatile(place.pointer._replace(objects=self._objects(place)), type, stored))

    def load(self, path: Path, op: Op, place: Place, type: Type) -> tuple[Path, Value]:
        a, state = self._a, self._state
        path, at = self._reach(path, op, place, a.word(type.size, 64), False)
        if op.volatile:
            self._volatile(path, place, type, None)
        cases, foreign = [], list[Truth]()
        for where, object in self._targets(path, place):
            contents = state.contents(object)
            if op.invariant:
                self._invariant.append((where, object, at, type))
            if type.is_host:
                value = contents.load(where, at, type, partial(self._host_pointer, type))
                bytes = [contents.byte(where, at.moved(index)) for index in range(type.size)]
                is_foreign = a.all_of(byte.foreign for byte in bytes)
                if state.environment.elsewhere is None:
                    pieces = a.all_of(a.either(byte.foreign, byte.known(a)) for byte in bytes)
                    foreign.append(where.when(a.both(pieces, a.any_of(byte.foreign for byte in bytes))))
                elif is_foreign is not FALSE:
                    words = (
                        a.joined([x.bits for x in bytes[low : low + 8]]) for low in range(0, type.size, 8)
                    )
                    pointer = Value(tuple(words), FALSE, {state.environment.elsewhere: TRUE})
                    value = values.choose(a, is_foreign, pointer, value)
            else:
                value = contents.number(where, at, type)
            if type.cap and not type.is_host:
                rights = a.bit_and(value.words[-1], a.word(READ | WRITE, 64), 64)
                tag = a.choose(contents.tag(where, at, type), a.word(TAG, 64), a.word(0, 64))
                value = value._replace(words=(*value.words[:-1], a.bit_or(rights, tag, 64)))
            cases.append((where.condition, value))
        path = state.leave_model(path, _FOREIGN, a.any_of(foreign))
        return path, values.first_of(a, cases or [(TRUE, values.poison(a, type))])

    def _host_pointer(self, type: Type, bytes: Sequence[Byte]) -> Value:
        """The pointer that was stored as exactly these bytes, `null` for zeros, or else poison."""
        a, cases = self._a, []
        for first in bytes[0].pieces:
            if first.type is type and first.position == 0:
                intact = a.all_of(
                    a.any_of(
                        a.both(piece.truth, same_pointer(a, piece.pointer, first.pointer))
                        for piece in byte.pieces
                        if piece.type is type and piece.position == position
                    )
                    for position, byte in enumerate(bytes)
                )
                cases.append((a.both(first.truth, intact), first.pointer._replace(poison=FALSE)))
        zero = a.all_of(a.unless(is_zero(a, byte.bits, 8), byte.no_number(a)) for byte in bytes)
        return values.first_of(
            a, [*cases, (zero, self._state.environment.constant(0, type)), (TRUE, values.poison(a, type))]
        )

    def store(self, path: Path, op: Op, place: Place, value: Value, type: Type) -> Path:
        a, state = self._a, self._state
        path, at = self._reach(path, op, place, a.word(type.size, 64), True)
        if op.volatile:
            self._volatile(path, place, type, value)
        valid = FALSE
        if type.cap and not type.is_host:
            *words, rights = value.words
            valid = a.negate(a.either(value.poison, is_zero(a, a.bit_and(rights, a.word(TAG, 64), 64), 64)))
            value = value._replace(words=(*words, a.bit_and(rights, a.word(READ | WRITE, 64), 64)))
        for where, object in self._targets(path, place):
            state.contents(object).store(where, at, value, type, valid)
            self.promises.stored(object, at, value, type)
            for held, truth in value.objects.items():
                state.hold(object, held, where.when(truth))
        return path

    def copy(self, path: Path, op: Op, target: Place, source: Place, size: Value) -> Path:
        a, state = self._a, self._state
        state.undefine(path, a.either(size.poison, target.pointer.poison))
        path = self._check(self._check(path, op, source, size.bits, False), op, target, size.bits, True)
        self._permit(path, source, size.bits, False)
        self._permit(path, target, size.bits, True)
        for place in (source, target):
            self._touch(op, place, size.bits)
        at, start = address(a, target.pointer.bits), address(a, source.pointer.bits)
        versions = {object: state.contents(object).version for object in self._objects(source)}
        for outer, origin in self._targets(path, source):
            for where, object in self._targets(outer, target):
                state.contents(object).copy(
                    where, at, size.bits, state.contents(origin), start, versions[origin]
                )
                state.share(object, origin, where.truth)
                self.promises.copied(object, at, size.bits, origin, start)
        return path

    def fill(self, path: Path, op: Op, place: Place, byte: Value, size: Value) -> Path:
        self._state.undefine(path, size.poison)
        path, at = self._reach(path, op, place, size.bits, True)
        for where, object in self._targets(path, place):
            self._state.contents(object).fill(where, at, size.bits, Byte(byte.bits, byte.poison))
        return path

    def get_tag(self, path: Path, op: Op, place: Place, type: Type) -> Value:
        path, at = self._reach(path, op, place, self._a.word(type.size, 64), False)
        tags = (
            self._state.contents(object).tag(where, at, type) for where, object in self._targets(path, place)
        )
        return Value((values.as_word(self._a, self._a.any_of(tags), 1),))

    def set_tag(self, path: Path, op: Op, place: Place, type: Type, flag: Value) -> None:
        a = self._a
        path, at = self._reach(path, op, place, a.word(type.size, 64), True)
        for where, object in self._targets(path, place):
            contents = self._state.contents(object)
            unknown = a.either(flag.poison, contents.number(where, at, type).poison)
            contents.mark(where.where(a.unless(is_set(a, flag.bits), unknown)), at, type)

    def finish(self) -> None:
        """A change breaks an invariant load's promise whether it came before the load or after."""
        state = self._state
        for path, object, at, type in self._invariant:
            contents = state.contents(object)
            for index in range(type.size):
                surely, perhaps = contents.changed(at.moved(index))
                state.undefine(path, surely)
                state.leave_model(path, _REPLACES, perhaps)
            if type.cap:
                state.undefine(path, contents.retagged(at, type))
