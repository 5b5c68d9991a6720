"""Calls of unknown functions, and what an outsider can see of a run.

A call that may write memory is an *event*: both runs must make the same ones in the same order, and what
each does depends on its position. Any other is a *query*, an unknown function of its arguments and of the
memory that it reads, so it may be moved, repeated or dropped.

A value is seen as two samples, which tells `undef` from a choice that was made once. Memory is seen at one
unknown place, the *probe*.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from assay.bridges.llvm.read.types import PTR, Scalar
from assay.bridges.llvm.translate.attributes import READS, WRITES, Effect, Use
from assay.bridges.llvm.translate.machine import Status
from assay.bridges.llvm.translate.primitives import FROM_NUMBER, Callee, Primitive, Site
from assay.proofs.core.state.paths import Path, Register
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, known
from assay.proofs.llvm.choices import Choices, Group
from assay.proofs.llvm.contents import Datum, Write
from assay.proofs.llvm.environment import OBJECT_BITS, Environment
from assay.proofs.llvm.memory import LocalObject, Memory, Reachable

FIRST_LOCAL_NAME = 2 * FROM_NUMBER
_NAMES_PER_EVENT = 1 << 12


class Seen(NamedTuple):
    """One sample. A pointer's `bits` are its address, and `name` is the public one of its object."""

    bits: Node
    poison: Truth
    name: Node
    offset: Node


class View(NamedTuple):
    """The probed byte. It is `readable` if it is within an object that the outsider can reach."""

    readable: Truth
    alive: Truth
    on_heap: Truth
    samples: Sequence[Seen]


class Call(NamedTuple):
    """A query has no position or view, but `keys`: those of its arguments, and last that of memory."""

    path: Path
    site: Site
    address: Node
    arguments: Sequence[Sequence[Seen]]
    effects: Node
    position: Node | None = None
    view: View | None = None
    keys: Sequence[Node] = ()


def query_names(environment: Environment) -> set[str]:
    """The source's attributes decide, since the target may drop its own."""
    verdicts: dict[str, bool] = {}
    for side in (environment.pair.target, environment.pair.source):
        callees = side.details(Primitive.CALL)
        only_reads = {each.name: True for each in callees}
        for each in callees:
            hidden = Effect.WRITES_OTHER | Effect.WRITES_INACCESSIBLE in each.forbidden
            only_reads[each.name] &= hidden and all(Use.WRITE in limits for limits in each.limits)
        verdicts |= only_reads
    return {name for name, is_query in verdicts.items() if is_query}


class Outside:
    def __init__(self, memory: Memory, choices: Choices) -> None:
        self._memory = memory
        self._choices = choices
        self._e, self._a, self._g = memory.e, memory.e.a, memory.e.g
        self._queries = query_names(memory.e)
        sites = (each for side in memory.e.pair[:2] for each in side.details(Primitive.CALL))
        self._events = {each.name for each in sites if each.name} - self._queries
        self.count = Register(self._e.word(0))
        self.calls: list[Call] = []
        self.doubts: list[tuple[Truth, str]] = []
        self.undefined: Truth = FALSE

    def _samples(self, datum: Datum, group: Group) -> list[Datum]:
        return [Datum(*self._choices.sample(datum, (*group, turn))) for turn in range(2)]

    def see(self, path: Path, datum: Datum, type: Scalar, group: Group) -> list[Seen]:
        memory = self._memory
        return [
            Seen(
                memory.address(x) if type == PTR else x.bits, x.poison, memory.public(path, x.object), x.bits
            )
            for x in self._samples(datum, group)
        ]

    def occasion(self, path: Path, site: Site, operands: Sequence[Node]) -> list[Node]:
        """What tells this run of an instruction from another. For an event, its position is enough."""
        memory, count = self._memory, self.count.get(path)
        if self._e.refutes or site.instruction.callee in self._events:
            return [count]
        state = [memory.digest(path, each.object) for each in memory.locals.values()]
        return [count, memory.outer.digest(path, None, memory.wide_mix), memory.wide_mix(state), *operands]

    def _give_names(self, path: Path, position: Node, pointers: Sequence[Datum]) -> dict[LocalObject, Truth]:
        """Name the local objects that an outsider now reaches. The result has when each is captured."""
        a, g, e, memory = self._a, self._g, self._e, self._memory

        def name(local: LocalObject, when: Truth, index: int) -> None:
            old = local.name.get(path)
            new = g.sum([(position, _NAMES_PER_EVENT)], FIRST_LOCAL_NAME + index, 64)
            local.name.set(path, g.choose(a.both(when, g.is_zero(old)), new, old))

        passed = dict[LocalObject, Truth]()
        for index, pointer in enumerate(pointers):
            for local, truth in memory.locals_in(pointer.object):
                name(local, truth, index)
                passed[local] = a.either(passed.get(local, FALSE), truth)
        captured = {x: p for x in memory.locals.values() if (p := x.captured.get(path)) is not FALSE}
        if e.refutes:  # only what was passed surely has the same name in both runs
            return {x: a.unless(p, g.is_zero(x.name.get(path))) for x, p in captured.items()}
        for _ in range(sum(bool(each.held) for each in memory.locals.values())):  # the longest chain
            for holder in (*passed, *captured):
                reached = a.either(passed.get(holder, FALSE), captured.get(holder, FALSE))
                for held, register in holder.held.items():
                    if (truth := a.both(reached, register.get(path))) is not FALSE:
                        captured[held] = a.either(captured.get(held, FALSE), truth)
        unnamed = [each for each in captured if not known(each.name.get(path))]
        for index, local in enumerate(unnamed, len(pointers)):
            name(local, captured[local], index)
        for local, truth in captured.items():
            local.captured.set(path, truth)
        return captured

    def _view(self, path: Path, outer: Any, reached: dict[LocalObject, Truth], group: Group) -> View:
        """`outer` says whether an object that is not local is reached."""
        a, g, e, memory = self._a, self._g, self._e, self._memory
        name, offset = e.table("probe!name", 64), e.table("probe!offset", 64)
        otherwise = e.some_object(e.table("probe!object", OBJECT_BITS))
        reachable = [(local, truth, local.name.get(path)) for local, truth in reached.items()]
        object, is_outer = memory.named(name, otherwise, reachable), g.is_zero(name)
        found = a.any_of(a.both(truth, g.equal(name, own)) for _, truth, own in reachable)
        object = g.choose(is_outer, otherwise, object)
        size = g.choose(is_outer, e.extent(otherwise, place=False).size, e.word(0))
        for local, _, _ in reachable:
            size = g.choose(g.equal(object, local.object), local.extent.size, size)
        if e.refutes:
            e.extent(otherwise)
        readable = a.both(a.choose(is_outer, outer(otherwise), found), g.below(offset, size))
        samples = self._samples(memory.byte(path, object, offset), ("memory", *group))
        seen = [Seen(x.bits, x.poison, memory.public(path, x.object), x.bits) for x in samples]
        if e.refutes:  # an object without a name is still local
            seen = [
                y._replace(name=g.choose(g.below(e.word(FROM_NUMBER), x.object), e.word(-1), y.name))
                for x, y in zip(samples, seen, strict=True)
            ]
        alive, on_heap = (memory.has_status(path, object, each) for each in (Status.ALIVE, Status.HEAP))
        return View(readable, alive, on_heap, seen)

    def final_view(self, path: Path, pointers: Sequence[Datum]) -> View:
        captured = self._give_names(path, self.count.get(path), pointers)
        for pointer in pointers:
            for local, truth in self._memory.locals_in(pointer.object):
                captured[local] = self._a.either(captured.get(local, FALSE), truth)
        on_heap = {local: truth for local, truth in captured.items() if local.status is Status.HEAP}
        return self._view(path, lambda _: TRUE, on_heap, ("end",))

    def _behaviour(self, callee: Callee, key: Node, table: str) -> tuple[Node, list[Node]]:
        """Its effects, and its use of each pointer."""
        e, g, is_event = self._e, self._g, table == "event"

        def word(name: str, width: int, certain: int, excluded: int, *keys: Node) -> Node:
            bits = [
                g.word(certain >> at & 1, 1)
                if (certain | excluded) >> at & 1
                else g.extract(e.table(name, width, *keys), at, 1)
                for at in range(width)
            ]
            return g.zext(g.concat(bits), 64)

        if callee.speculatable or callee.name.endswith(" "):  # it is known to have no effect
            return e.word(0), [e.word(0) for _ in callee.limits]
        excluded = e.excluded_effects | (callee.forbidden if callee.name.startswith("a volatile") else 0)
        certain, impossible = e.effects(callee.name) if is_event else (0, 0)
        effects = word(f"effects!{table}", 12, int(certain & ~excluded), int(excluded | impossible), key)
        if callee.name.startswith("a volatile"):
            return effects, [e.word(~limits & Use.CAPTURE) for limits in callee.limits]
        uses = (
            word(f"uses!{table}", 5, *(e.uses(callee.name, at) if is_event else (0, 0)), key, e.word(at))
            for at in range(len(callee.limits))
        )
        return effects, list(uses)

    def _results(self, callee: Callee, key: Node, table: str, reachable: Reachable) -> list[Datum]:
        e, g, memory, found = self._e, self._g, self._memory, []
        for at, type in enumerate(callee.results):
            name, bits = f"result!{table}!{at}", e.pair.layout.bits(type)
            datum = memory.number(e.table(f"{name}!{bits}", bits, key), e.flag(f"{name}!poison", key))
            e.plain.append(g.negate(datum.poison))
            if type == PTR:
                object = e.some_object(e.table(f"{name}!object", OBJECT_BITS, key))
                object = memory.named(e.table(f"{name}!local", 64, key), object, reachable)
                datum = Datum(g.zext(datum.bits, 64), datum.poison, object, memory.outer_limits())
            found.append(datum)
        return found

    def _query(
        self, path: Path, site: Site, address: Node, lanes: Sequence[Datum]
    ) -> tuple[Node, list[Node], list[Datum]]:
        a, g, e, memory, callee = self._a, self._g, self._e, self._memory, site.detail
        pointers = [each for each, type in zip(lanes, callee.arguments, strict=True) if type == PTR]
        seen = [
            self.see(path, x, t, ("query", callee.name, at))
            for at, (x, t) in enumerate(zip(lanes, callee.arguments, strict=True))
        ]
        keys = [] if callee.name else [address]
        for sample in (each for samples in seen for each in samples):
            keys += [
                g.choose(sample.poison, g.word(0, word.width), word) for word in (sample.bits, sample.name)
            ]
            keys.append(g.bit(sample.poison))
        # Each run must read alike, whichever attributes it states.
        sites = next(
            x
            for side in (e.pair.source, e.pair.target)
            if (x := [y for y in side.details(Primitive.CALL) if y.name == callee.name])
        )
        reads_other = any(
            Effect.READS_OTHER | Effect.READS_INACCESSIBLE not in each.forbidden for each in sites
        )
        read = [
            x
            for at, x in enumerate(pointers)
            if any(Use.READ not in y.limits[at] for y in sites if at < len(y.limits))
        ]
        passed = [
            (local, truth, e.word(at + 1))
            for at, x in enumerate(pointers)
            for local, truth in memory.locals_in(x.object)
        ]
        state: list[Any] = []
        if e.refutes:  # a callee that reads one byte
            doubted = [each.poison for samples in seen for each in samples] + [
                truth for _, truth, _ in passed
            ]
            if read or any(Effect.READS_OTHER not in each.forbidden for each in sites):
                object = read[0].object if read else e.some_object(e.table("peek!object", OBJECT_BITS))
                byte = memory.byte(
                    path, object, g.add(e.table("peek!offset", 64), read[0].bits if read else 0)
                )
                state = [byte.bits]
                doubted += [byte.poison, a.truth(bool(self._choices.undefs(byte)))]
            self.doubts.append((path.when(a.any_of(doubted)), f"what @{callee.name} reads ({site.place})"))
        else:
            state = [memory.digest(path, each.object) for each in read]
            if reads_other:
                state += [self.count.get(path), memory.outer.digest(path, None, memory.wide_mix)]
                held = {x for holder in memory.locals.values() for x in holder.held} if passed else set()
                for local in memory.locals.values():
                    if (truth := TRUE if local in held else local.captured.get(path)) is not FALSE:
                        state.append(g.choose(truth, memory.digest(path, local.object), e.word(0)))
        keys = [memory.wide_mix(keys), memory.wide_mix(state)]
        key, table = memory.wide_mix(keys), f"query!{callee.name}!{callee.shape}"
        effects, uses = self._behaviour(callee, key, table)
        self.calls.append(Call(path, site, address, seen, effects, keys=keys))
        return effects, uses, self._results(callee, key, table, passed)

    def _overwrite(
        self,
        path: Path,
        position: Node,
        effects: Node,
        uses: Sequence[tuple[Datum, Node]],
        captured: dict[LocalObject, Truth],
        known_to_it: Reachable,
    ) -> None:
        """A callee that reads an object may as well write all of it."""
        a, g, e, memory = self._a, self._g, self._e, self._memory
        epoch = g.add(position, 1)

        @cache
        def reaches(object: Node, effect: Effect, use: Use) -> Truth:
            local = memory.locals.get(object)
            anyhow = a.both(e.has(effects, effect), captured.get(local, FALSE) if local else TRUE)
            through = (
                a.both(
                    e.has(made, use),
                    memory.cases(x.object).get(object, FALSE) if local else g.equal(x.object, object),
                )
                for x, made in uses
            )
            return TRUE if anyhow is TRUE else a.any_of((anyhow, *through))

        routes = [
            (effects, Effect.WRITES_OTHER, Effect.READS_OTHER),
            *((x, Use.WRITE, Use.READ) for _, x in uses),
        ]
        reads_all = all(a.unless(e.has(x, writes), e.has(x, reads)) is FALSE for x, writes, reads in routes)

        def logged(name: Node | None) -> Write:
            def covers(object: Node, offset: Node) -> Truth:
                is_read = TRUE if reads_all else reaches(object, Effect.READS_OTHER, Use.READ)
                return (
                    TRUE
                    if is_read is TRUE
                    else a.either(is_read, e.flag("written", epoch, name or object, offset))
                )

            def last_written(object: Node) -> Node:
                return epoch if name else g.choose(e.has(e.status(object), Status.WRITABLE), epoch, e.word(0))

            return Write(
                path,
                lambda object: reaches(object, Effect.WRITES_OTHER, Use.WRITE),
                covers,
                lambda x, offset: memory.unknown_byte(last_written(x), name or x, offset, known_to_it),
                lambda: (epoch,),
                None,
                lambda x, offset, cell: memory.unknown_word(
                    last_written(x), name or x, offset, known_to_it, cell
                ),
            )

        @cache
        def frees(object: Node, name: Node) -> Truth:
            return a.all_of(
                (
                    e.has(effects, Effect.FREES),
                    reaches(object, Effect.WRITES_OTHER, Use.WRITE),
                    e.flag("freed", epoch, name),
                )
            )

        memory.outer.log.append(logged(None))
        memory.frees.append(
            (path, lambda object: a.both(e.has(e.status(object), Status.HEAP), frees(object, object)))
        )
        for local in dict.fromkeys(
            (*captured, *(x for each, _ in uses for x, _ in memory.locals_in(each.object)))
        ):
            local.contents.log.append(logged(name := local.name.get(path)))
            if local.status is Status.HEAP:
                local.alive.set(path, a.unless(local.alive.get(path), frees(local.object, name)))

    def call(
        self, path: Path, site: Site, address: Node, lanes: Sequence[Datum], frame: int
    ) -> tuple[Node, list[Node], list[Datum]]:
        """Its effects, its use of each pointer, and its results."""
        a, g, e, memory, callee = self._a, self._g, self._e, self._memory, site.detail
        if callee.name in self._queries:
            return self._query(path, site, address, lanes)
        position = self.count.get(path)
        pointers = [each for each, type in zip(lanes, callee.arguments, strict=True) if type == PTR]
        effects, made = self._behaviour(callee, position, "event")
        uses = [(x, g.choose(x.poison, e.word(0), word)) for x, word in zip(pointers, made, strict=True)]
        captured, touches = self._give_names(path, position, pointers), e.has(effects, Effect.TOUCHES_FRAME)
        in_frame = [x for x in captured if x.status is Status.STACK and x.frame == frame]
        if Effect.TOUCHES_FRAME in callee.forbidden:
            breaks = a.any_of(a.both(captured[x], x.alive.get(path)) for x in in_frame)
            self.undefined = a.either(
                self.undefined, path.when(a.all_of((breaks, touches, e.has(effects, READS | WRITES))))
            )
        captured = {x: a.both(truth, touches) if x in in_frame else truth for x, truth in captured.items()}

        def reachable(use: Use, otherwise: Truth) -> dict[LocalObject, Truth]:
            found = {local: a.both(truth, otherwise) for local, truth in captured.items()}
            for pointer, word in uses:
                for local, truth in memory.locals_in(pointer.object):
                    found[local] = a.either(found.get(local, FALSE), a.both(truth, e.has(word, use)))
            return found

        def reads(object: Node) -> Truth:
            through = (a.both(e.has(word, Use.READ), g.equal(x.object, object)) for x, word in uses)
            return a.any_of((e.has(effects, Effect.READS_OTHER), *through))

        view = self._view(
            path, reads, reachable(Use.READ, e.has(effects, Effect.READS_OTHER)), ("event", position)
        )
        seen = [
            self.see(path, x, t, ("event", position, at))
            for at, (x, t) in enumerate(zip(lanes, callee.arguments, strict=True))
        ]
        self.calls.append(Call(path, site, address, seen, effects, position, view))
        kept, returned = (
            [(x, p, x.name.get(path)) for x, p in reachable(use, TRUE).items()]
            for use in (Use.CAPTURE, Use.RETURN)
        )
        self._overwrite(path, position, effects, uses, captured, kept)
        for pointer, word in uses:
            memory.hold(path, None, pointer.object, e.has(word, Use.CAPTURE))
        self.count.set(path, g.add(position, 1))
        return effects, made, self._results(callee, position, "event", returned)
