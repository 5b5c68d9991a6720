"""All that one execution does to the environment: how it ends, its memory, and its events.

Every method takes the path that it happens on. Undefined behaviour voids a whole run, so it is only
recorded, and execution goes on. Any other ending gives back the path of the runs that remain.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from assay.proofs.core.state.environment import Domain, Environment
from assay.proofs.core.state.memory import Byte, Contents, address
from assay.proofs.core.state.paths import Path, Register
from assay.proofs.core.state.values import Object, Sort, Value, as_word, has_poison, passes, poison
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type, spell_name
from assay.spec.ops.opcode import TrapKind


class Call(NamedTuple):
    """An external call. `exposed` has each escaped slot: when it is so, and its contents' version.

    `seen` has the size and version of every other object, and `after_choice` says that one came before.
    """

    function: Function
    arguments: Sequence[Value]
    exposed: Sequence[tuple[Object, Truth, int]] = ()
    seen: Mapping[Object, tuple[Node, int]] = {}
    after_choice: bool = False


class Volatile(NamedTuple):
    """`pointer` has its space among its objects. `stored` is None for a load."""

    pointer: Value
    type: Type
    stored: Value | None


class Touch(NamedTuple):
    """The bytes that an ordinary access covers."""

    objects: Mapping[Object, Truth]
    offset: Node
    size: Node


class Event(NamedTuple):
    path: Path
    position: Node  # how many came before it in the run
    what: Call | Volatile


class Choice(NamedTuple):
    """An open choice, and the result of the instruction that made it. `frozen` is a `freeze`'s operand."""

    variable: Node
    result: Node
    frozen: Node | None


class State:
    kind_of_contents = Contents

    def __init__(self, environment: Environment, module: Module) -> None:
        a = self.algebra = environment.algebra
        self.environment = environment
        self.module = module
        self.root = Path(a)
        self.undefined: Truth = FALSE
        self.traps: dict[TrapKind, Truth] = {}
        self.cut: Truth = FALSE  # the run is longer than the bound
        self.outside: dict[str, Truth] = {}  # the run left the model, by the reason
        self.events: list[Event] = []
        self.touches: list[Touch] = []
        self.event_count = Register(a.word(0, 64))
        self.choices: list[Choice] = []
        self.escapes: dict[Object, int] = {}  # slots, numbered as external calls first see them
        self.values: dict[Node, None] = {}  # all that it computed, in order
        self.in_pure = False
        self.epoch = Register(a.word(0, 64))  # how many external calls have been made
        self._sizes = {name: Register(environment.regions[name].size) for name in module.spaces}
        self._contents: dict[Object, Contents] = {}
        self._holds: dict[tuple[Object | None, Object], Truth] = {}  # None is the outside

    # Endings.

    @property
    def unfinished(self) -> Truth:
        """The truth that nothing is known of how the run ends."""
        return self.algebra.any_of((self.cut, *self.outside.values()))

    def undefine(self, path: Path, condition: Truth = TRUE) -> None:
        self.undefined = self.algebra.either(self.undefined, path.when(condition))

    def trap(self, path: Path, kind: TrapKind | None, condition: Truth = TRUE) -> Path:
        """None is undefined behaviour, as in a `Fault`."""
        if kind is None or (self.in_pure and kind is not TrapKind.STACK):
            self.undefine(path, condition)
            return path
        if condition is not FALSE:
            self.traps[kind] = self.algebra.either(self.traps.get(kind, FALSE), path.when(condition))
        return path.where(self.algebra.negate(condition))

    def cut_off(self, path: Path) -> None:
        self.cut = self.algebra.either(self.cut, path.truth)

    def leave_model(self, path: Path, reason: str, condition: Truth = TRUE) -> Path:
        if condition is not FALSE:
            self.outside[reason] = self.algebra.either(self.outside.get(reason, FALSE), path.when(condition))
        return path.where(self.algebra.negate(condition))

    def forbid_in_pure(self, path: Path) -> None:
        if self.in_pure:
            self.undefine(path)

    # Memory.

    def contents(self, object: Object) -> Contents:
        if object not in self._contents:
            a, environment = self.algebra, self.environment
            start = a.word(0, 64)
            region = self.module.regions[str(object.name)] if object.sort is Sort.SPACE else None
            made = partial(self.kind_of_contents, a, bits=environment.address_bits(object))
            if object.sort in (Sort.SLOT, Sort.NULL):
                self._contents[object] = made(lambda at: Byte(a.word(0, 8), TRUE))
            elif region is not None and region.readonly:
                self._contents[object] = made(environment.constant_bytes(region))
            elif region is not None and region.tagged:
                bytes = environment.bytes(object.label, start)
                self._contents[object] = made(bytes, environment.tags(object.label, start))
            else:
                self._contents[object] = made(environment.bytes(object.label, start))
        return self._contents[object]

    def size(self, path: Path, object: Object) -> Node:
        return self._sizes[str(object.name)].get(path) if object.sort is Sort.SPACE else object.size

    def grow(self, path: Path, space: str, amount: Node) -> Node:
        """The old size, or -1."""
        a, object = self.algebra, self.environment.regions[space]
        old = self.size(path, object)
        fails = passes(a, old, amount, a.word(self.module.spaces[space].max, 64))
        new = a.choose(fails, old, a.graph.add(old, amount))
        if self.module.spaces[space].size < self.module.spaces[space].max:
            self._sizes[space].set(path, new)
            added = a.graph.subtract(new, old)
            self.contents(object).fill(path, address(a, old), added, Byte(a.word(0, 8)), adds=True)
        result: Node = a.choose(fails, a.word(-1, 64), old)
        return result

    def hold(self, holder: Object | None, held: Object, truth: Truth) -> None:
        """Where `truth` holds, a pointer to `held` has been put in `holder`, or given to the outside."""
        if held.sort is Sort.SLOT and truth is not FALSE:
            key = holder if holder is not None and holder.sort is Sort.SLOT else None, held
            self._holds[key] = self.algebra.either(self._holds.get(key, FALSE), truth)

    def share(self, holder: Object, source: Object, truth: Truth) -> None:
        """Bytes were copied, and with them perhaps any pointer."""
        for (other, held), holds in list(self._holds.items()):
            if other is source:
                self.hold(holder, held, self.algebra.both(truth, holds))

    def expose(self, path: Path, arguments: Sequence[Value]) -> dict[Object, Truth]:
        """Give these to the outside. The result has the truth that each slot has escaped by now."""
        a = self.algebra
        for argument in arguments:
            for object, truth in argument.objects.items():
                self.hold(None, object, path.when(truth))
        found = {held: truth for (holder, held), truth in self._holds.items() if holder is None}
        inner = [(holder, held, truth) for (holder, held), truth in self._holds.items() if holder is not None]
        for _ in range(len({holder for holder, _, _ in inner})):  # the longest chain of slots
            for holder, held, truth in inner:
                if holder in found:
                    found[held] = a.either(found.get(held, FALSE), a.both(found[holder], truth))
        for slot in found:
            self.escapes.setdefault(slot, len(self.escapes))
        return found

    # Events.

    def report(self, path: Path, what: Call | Volatile) -> None:
        self.forbid_in_pure(path)
        index = self.event_count.get(path)
        self.events.append(Event(path, index, what))
        self.event_count.set(path, self.algebra.graph.add(index, 1))

    def call_external(
        self, path: Path, function: Function, arguments: Sequence[Value]
    ) -> tuple[Path, list[Value]]:
        """It may end the run, and then the final memory shows all that the call could have read."""
        a, environment = self.algebra, self.environment
        epoch = a.graph.add(self.epoch.get(path), 1)
        self.epoch.set(path, epoch)
        self.undefine(path, a.any_of(has_poison(a, argument) for argument in arguments))
        escaped = self.expose(path, arguments)
        exposed = [(slot, truth, self.contents(slot).version) for slot, truth in escaped.items() if slot.live]
        seen = {each: (self.size(path, each), self.contents(each).version) for each in environment.objects}
        self.report(path, Call(function, arguments, exposed, seen, bool(self.choices)))
        for index, argument in enumerate(arguments):
            for object, truth in argument.objects.items():
                keys = (epoch, a.word(index, 64), as_word(a, path.when(truth)))
                a.note(f"passed!{self.label(object)}", keys, argument.bits)

        endings = environment.endings(epoch)
        for kind, truth in endings.items():
            self.trap(path, kind, truth)
        path = path.where(a.negate(a.any_of(endings.values())))
        for object in (
            each for each in environment.regions.values() if environment.may_write(function, each)
        ):
            self._overwrite(path, function, object, epoch)
        writable = {**dict.fromkeys(environment.buffers, TRUE), **{slot: truth for slot, truth, _ in exposed}}
        for object, truth in writable.items():
            if environment.domain is not Domain.ALL:  # a scripted call can write only through its arguments
                truth = a.any_of(
                    a.both(each.objects[object], a.same(each.bits, a.word(0, 64)))
                    for each in arguments
                    if object in each.objects and len(each.words) == 1 and not each.promises
                )
            if truth is not FALSE and environment.may_write(function, object):
                self.contents(object).replace(path.where(truth), environment.bytes(self.label(object), epoch))
        types = function.signature.results
        if any(type.is_host for type in types):
            reason = f"the external function @{spell_name(function.name)} returns a host pointer"
            return self.leave_model(path, reason), [poison(a, type) for type in types]
        return path, environment.results(function, epoch)

    def label(self, object: Object) -> str:
        """A name that the same object has in another execution."""
        return f"slot!{self.escapes.get(object)}" if object.sort is Sort.SLOT else object.label

    def _overwrite(self, path: Path, callee: Function, object: Object, epoch: Node) -> None:
        environment = self.environment
        space = self.module.spaces[str(object.name)] if object.sort is Sort.SPACE else None
        if space is not None and environment.may_grow(callee, space):
            self._sizes[space.name].set(path, environment.grown(space, self.size(path, object), epoch))
        if space is None or not space.readonly:
            tags = environment.tags(object.label, epoch) if space is not None and space.tagged else None
            self.contents(object).replace(path, environment.bytes(object.label, epoch), tags)


class Behaviour(NamedTuple):
    """A finished execution. The results count where `returns` holds; the rest is in `state`."""

    state: State
    returns: Truth
    results: Sequence[Value]
    types: Sequence[Type]
