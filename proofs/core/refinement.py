"""The refinement rule of `spec/run/refine.py`, between the IR's run and a target's.

Unless the source has undefined behaviour, the target has none, ends in the same way, has the same events,
and leaves the same memory, with any value where the source has poison. A subclass says how its kind of
target holds values and bytes.

Memory is compared at one unknown address for each object, its *probe*. An external call may end the run,
so comparing final memory also compares what each call can read.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from assay.proofs.core.state.execution import Behaviour, Call, Event, State, Volatile
from assay.proofs.core.state.memory import Address, Contents, address
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, Sort, below, passes
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type, pointer


def capability_types(module: Module) -> list[Type]:
    """Those that a tagged space can hold."""
    return [pointer(name, bounds, True) for name in module.spaces for bounds in (False, True)]


class ObjectView(NamedTuple):
    """An object at some moment of the runs of `path`."""

    path: Path
    size: Node
    contents: Contents


class Refinement(ABC):
    """Each method gives truths that must all hold. The source's part comes first."""

    def __init__(self, source: Behaviour, target: State) -> None:
        self.a = target.algebra
        self.behaviour = source
        self.source = source.state
        self.target = target

    @abstractmethod
    def faults(self) -> Iterable[Truth]:
        """What the target may never do, even in a run that it does not finish."""

    @abstractmethod
    def returns(self) -> Iterator[Truth]:
        """For the runs in which the source returns."""

    @abstractmethod
    def call(self, x: Event, y: Event, one: Call, other: Call) -> Iterator[Truth]: ...
    @abstractmethod
    def volatile(self, one: Volatile, other: Volatile) -> Iterator[Truth]: ...
    @abstractmethod
    def byte_at(self, ours: ObjectView, theirs: ObjectView, at: Address) -> Truth: ...
    @abstractmethod
    def target_tag(self, object: Object, theirs: ObjectView, at: Address, type: Type) -> Truth: ...

    def may_differ(self, object: Object, ours: Contents, theirs: Contents) -> bool:
        """Readonly data belong to the program, and count only where they are read."""
        readonly = object.sort is Sort.SPACE and self.source.module.spaces[str(object.name)].readonly
        return not (ours.is_initial and theirs.is_initial) and not readonly

    def memory(self, object: Object, ours: ObjectView, theirs: ObjectView) -> Iterator[Truth]:
        a, module, (path, size, contents) = self.a, self.source.module, ours
        yield a.same(size, theirs.size)
        if not self.may_differ(object, contents, theirs.contents):
            return
        probe = a.variable(f"probe!{object.label}", 64)
        at = address(a, probe)
        if (alike := contents.written_alike(path, theirs.contents, theirs.path, at)) is not TRUE:
            yield a.either(alike, a.implies(below(a, probe, size), self.byte_at(ours, theirs, at)))
        is_tagged = object.sort is Sort.SPACE and module.spaces[str(object.name)].tagged
        for type in capability_types(module) if is_tagged else ():
            differ = a.just_one(contents.tag(path, at, type), self.target_tag(object, theirs, at, type))
            if differ is not FALSE:
                beyond = passes(a, probe, a.word(type.size, 64), size)
                yield a.implies(differ, a.either(beyond, contents.number(path, at, type).poison))

    def _event(self, x: Event, y: Event) -> Truth:
        one, other = x.what, y.what
        if isinstance(one, Call) and isinstance(other, Call) and one.function.name == other.function.name:
            return self.a.all_of(self.call(x, y, one, other))
        if isinstance(one, Volatile) and isinstance(other, Volatile):
            alike = one.type.size == other.type.size and (one.stored is None) == (other.stored is None)
            return self.a.all_of(self.volatile(one, other)) if alike else FALSE
        return FALSE

    def same_events(self) -> Iterator[Truth]:
        """The same external calls and volatile accesses, in the same order."""
        a, source, target = self.a, self.source, self.target
        yield a.same(source.event_count.get(source.root), target.event_count.get(target.root))
        for x in source.events:
            for y in target.events:
                if (
                    meet := a.all_of((a.same(x.position, y.position), x.path.truth, y.path.truth))
                ) is not FALSE:
                    yield a.implies(meet, self._event(x, y))

    def _requirements(self) -> Iterator[Truth]:
        a, source, target = self.a, self.source, self.target
        for truth in self.returns():
            yield a.implies(self.behaviour.returns, truth)
        for kind, truth in source.traps.items():
            yield a.implies(truth, target.traps.get(kind, FALSE))
        yield from self.same_events()
        for object in source.environment.objects:
            ours, theirs = (
                ObjectView(each.root, each.size(each.root, object), each.contents(object))
                for each in (source, target)
            )
            yield from self.memory(object, ours, theirs)

    def violations(self) -> list[Truth]:
        """They count only in a run that the source defines and finishes."""
        a, unfinished = self.a, self.target.unfinished
        differences = (
            a.unless(a.negate(each), unfinished) for each in self._requirements() if each is not TRUE
        )
        return [truth for truth in (*differences, *self.faults()) if truth is not FALSE]
