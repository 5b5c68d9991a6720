"""One run's objects: those that it makes, their lives, their bytes, and which of them others can reach."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from typing import Any

from assay.bridges.llvm.translate.attributes import Use
from assay.bridges.llvm.translate.machine import Status
from assay.bridges.llvm.translate.primitives import FROM_NUMBER, Cell
from assay.proofs.core.state.paths import Path, Register
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth, known
from assay.proofs.llvm.choices import Choices
from assay.proofs.llvm.contents import Bytes, Contents, Datum, Fill, Restart, Store, Write, first_of
from assay.proofs.llvm.environment import OBJECT_BITS, Environment, Extent
from assay.proofs.llvm.whole_words import WordReader

_MOST_CASES = 8
Reachable = Sequence[tuple["LocalObject", Truth, Node]]  # each with when it is so, and its public name


@dataclass(eq=False)
class LocalObject:
    """`variable` is the choice that places it. `beside` has when each other object lives while it does."""

    object: Node
    variable: Node
    extent: Extent
    status: Status
    frame: int
    exists: Truth
    contents: Contents
    frees_before: int
    alive: Register = field(default_factory=lambda: Register(FALSE))
    captured: Register = field(default_factory=lambda: Register(FALSE))
    held: dict[LocalObject, Register] = field(default_factory=dict)
    beside: dict[LocalObject, Truth] = field(default_factory=dict)
    name: Register = field(init=False)  # its public one, or 0


class Memory:
    def __init__(self, environment: Environment, choices: Choices, is_source: bool) -> None:
        self.e = environment
        self._a, self._g = environment.a, environment.g
        self._choices = choices
        self._zero = environment.word(0)
        # Whether unwritten bytes are `undef` or poison is not settled, so a counterexample must suit both.
        self._unwritten_is_poison = is_source and environment.refutes
        self.locals: dict[Node, LocalObject] = {}
        self.outer = Contents(
            self._a, lambda object, offset: self.unknown_byte(self._zero, object, offset, ())
        )
        self._constants: dict[Node, Contents] = {}
        self.frees: list[tuple[Path, Callable[[Node], Truth]]] = []
        self._cases: dict[Node, dict[Node, Truth]] = {}

    def number(self, bits: Node, poison: Truth = FALSE) -> Datum:
        return Datum(bits, poison, self._zero, self._zero)

    def cases(self, object: Node) -> dict[Node, Truth]:
        """Each constant or unknown object that it may be, with when it is."""
        if object not in self._cases:
            a, g, inner = self._a, self._g, self._g.narrow(object)
            found = {object: TRUE}
            if inner.kind is Kind.CHOOSE:
                p, x, y = inner.args[0], *(self.cases(g.zext(each, 64)) for each in inner.args[1:])
                found = {key: a.choose(p, x.get(key, FALSE), y.get(key, FALSE)) for key in x | y}
                if self.e.by_words:
                    found = self._with_one_outer(p, x, y, found)
            elif known(object) is None and object not in self.e.unknown_objects:
                named = (
                    *map(self.e.word, (*range(1, len(self.e.pair.objects) + 1), FROM_NUMBER)),
                    *self.locals,
                )
                found = {each: g.equal(object, each) for each in named}
                found[g.zext(g.extract(object, 0, OBJECT_BITS), 64)] = a.negate(a.any_of(found.values()))
            self._cases[object] = {key: truth for key, truth in found.items() if truth is not FALSE}
        return self._cases[object]

    def _with_one_outer(
        self, p: Truth, x: dict[Node, Truth], y: dict[Node, Truth], cases: dict[Node, Truth]
    ) -> dict[Node, Truth]:
        """Objects that share their contents count as one, or a chain of loads would multiply its cases."""
        ours, theirs = ([each for each in side if self._is_plainly_outer(each)] for side in (x, y))
        if len(ours) != 1 or len(theirs) != 1:
            return cases
        others = {each: truth for each, truth in cases.items() if each not in (*ours, *theirs)}
        return others | {self._g.choose(p, *ours, *theirs): self._a.choose(p, x[ours[0]], y[theirs[0]])}

    def _is_plainly_outer(self, object: Node) -> bool:
        return self.contents(object) is self.outer and known(object) != FROM_NUMBER

    def _merged(self, object: Node, of: Callable[[Node], Any]) -> Any:
        *earlier, (last, _) = self.cases(object).items()
        found = of(last)
        for each, truth in earlier:
            found = self._a.choose(truth, of(each), found)
        return found

    def locals_in(self, object: Node) -> Iterator[tuple[LocalObject, Truth]]:
        return (
            (self.locals[each], truth) for each, truth in self.cases(object).items() if each in self.locals
        )

    # Objects.

    def _extent(self, object: Node) -> Extent:
        if known(object) == FROM_NUMBER:
            return Extent(self._zero, self.e.word(-1))
        return self.locals[object].extent if object in self.locals else self.e.extent(object)

    def base(self, object: Node) -> Node:
        found: Node = self._merged(object, lambda each: self._extent(each).base)
        return found

    def size(self, object: Node) -> Node:
        found: Node = self._merged(object, lambda each: self._extent(each).size)
        return found

    def address(self, pointer: Datum) -> Node:
        return self._g.zext(
            self._g.zext(self._g.add(self.base(pointer.object), pointer.bits), self.e.bits), 64
        )

    def _is_freed(self, path: Path, object: Node, count: int | None = None) -> Truth:
        return self._a.any_of(self._a.both(at.given(path), hits(object)) for at, hits in self.frees[:count])

    def has_status(self, path: Path, object: Node, status: Status, frame: int = -1) -> Truth:
        def of(each: Node) -> Truth:
            if local := self.locals.get(each):
                if status is Status.ALIVE:
                    return local.alive.get(path)
                in_frame = Status.FRAME * (local.status is Status.STACK and local.frame == frame)
                return self._a.truth(status in local.status | Status.WRITABLE | Status.LOCAL | in_frame)
            if known(each) == FROM_NUMBER or status > Status.HEAP:
                return FALSE
            holds = self.e.has(self.e.status(each), status)
            return self._a.unless(holds, self._is_freed(path, each)) if status is Status.ALIVE else holds

        return self._merged(object, of)

    def unwritten(self, *place: Node, size: int = 1) -> Datum:
        if self._unwritten_is_poison:
            return self.number(self._g.word(0, 8 * size), TRUE)
        return self.number(self._choices.undef(8 * size))

    def allocate(
        self, path: Path, frame: int, size: Node, alignment: int, status: Status, alive: bool
    ) -> Node:
        e, g, object = self.e, self._g, self.e.word(FROM_NUMBER + 1 + len(self.locals))
        variable, fails = self._choices.fresh(e.bits, "address", ("address",)), FALSE
        base = e.aligned(variable, alignment)
        if status is Status.HEAP:  # allocators give 8 or 16, and the environment says whether they can fail
            wide = e.aligned(variable, 16)
            base = (
                wide
                if e.refutes
                else g.choose(e.flag("wide heap"), wide, e.aligned(variable, max(alignment, 8)))
            )
            chosen = g.is_set(self._choices.fresh(1, "failure", ("failure",)))
            fails = g.either(g.both(e.flag("may fail"), chosen), g.below(e.word((1 << e.bits - 1) - 1), size))
        contents = Contents(self._a, self.unwritten)
        exists = path.when(g.negate(fails))
        local = LocalObject(
            object, variable, Extent(base, size), status, frame, exists, contents, len(self.frees)
        )
        local.name, self.locals[object] = Register(self._zero), local
        if alive:
            self._begin_life(path, local, g.negate(fails))
        result: Node = g.choose(fails, self._zero, object)
        return result

    def _begin_life(self, path: Path, local: LocalObject, when: Truth) -> None:
        a = self._a
        for other in self.locals.values():
            if other is not local:
                together = path.when(a.both(when, other.alive.get(path)))
                local.beside[other] = a.either(local.beside.get(other, FALSE), together)
        local.alive.set(path, a.either(local.alive.get(path), when))

    def set_alive(self, path: Path, object: Node, alive: bool, when: Truth) -> None:
        a = self._a
        for each, truth in self.cases(object).items():
            happens = a.both(when, truth)
            if (local := self.locals.get(each)) is None:
                self.frees.append((path.where(happens), lambda other, each=each: self._g.equal(other, each)))  # type: ignore[misc]
            elif alive:
                self._begin_life(path, local, happens)
            else:
                local.alive.set(path, a.unless(local.alive.get(path), happens))
        if alive or any(each not in self.locals for each in self.cases(object)):
            place = self.number(self._zero)._replace(object=object)
            byte = self.unwritten if alive else lambda *_: self.number(self._g.word(0, 8), TRUE)
            self._write(path.where(when), place, None, byte, lambda: (), Restart() if alive else None)

    def placement(
        self, is_observed: Callable[[LocalObject], bool]
    ) -> Iterator[tuple[Sequence[LocalObject], Truth]]:
        """What must hold of the addresses of local objects, each with those that it speaks of."""
        a, e, observed = self._a, self.e, [each for each in self.locals.values() if is_observed(each)]
        for local in observed:
            yield (local,), a.implies(local.exists, e.is_placed(local.extent))
            for object, extent, alive in e.live_extents():
                freed = self._is_freed(Path(a), object, local.frees_before)
                yield (
                    (local,),
                    a.implies(
                        a.unless(a.both(local.exists, alive), freed), e.are_apart(local.extent, extent)
                    ),
                )
        for x, y in combinations(observed, 2):
            together = a.either(x.beside.get(y, FALSE), y.beside.get(x, FALSE))
            yield (x, y), a.implies(together, e.are_apart(x.extent, y.extent))

    def resolve(self, path: Path, address: Node) -> Node:
        """The live object that holds an address."""
        e, found = self.e, self.e.some_object(self.e.table("holder", OBJECT_BITS, address))
        e.resolved.append((address, found))
        for local in self.locals.values():
            # A stored pointer's bytes may have been read as a number.
            stored = (each.held[local].get(path) for each in self.locals.values() if local in each.held)
            is_exposed = self._a.any_of((local.captured.get(path), *stored))
            holds = self._a.all_of((is_exposed, local.alive.get(path), e.holds(local.extent, address)))
            found = self._g.choose(holds, local.object, found)
        return found

    # Who can reach a local object.

    def hold(self, path: Path, holder: LocalObject | None, object: Node, when: Truth = TRUE) -> None:
        """A pointer is put in a local object, or where anyone can read it."""
        for local, truth in self.locals_in(object):
            register = local.captured if holder is None else holder.held.setdefault(local, Register(FALSE))
            register.set(path, self._a.either(register.get(path), self._a.both(truth, when)))

    def public(self, path: Path, object: Node) -> Node:
        found: Node = self._merged(
            object, lambda each: self.locals[each].name.get(path) if each in self.locals else each
        )
        return found

    def named(self, name: Node, otherwise: Node, reachable: Reachable) -> Node:
        """The object that an outsider means by a public name."""
        for local, truth, own in reachable:
            otherwise = self._g.choose(self._a.both(truth, self._g.equal(name, own)), local.object, otherwise)
        return otherwise

    def outer_limits(self) -> Node:
        """A pointer that a callee gives may have come from an argument."""
        return (
            self._zero
            if self.e.refutes
            else self._g.choose(
                self.e.flag("derived"), self.e.word(Use.FROM_ARGUMENT | Use.NOALIAS), self._zero
            )
        )

    # Bytes.

    def unknown_byte(self, epoch: Node, name: Node, offset: Node, reachable: Reachable) -> Datum:
        """As the caller or a callee left it."""
        e, g = self.e, self._g
        word = e.table("byte", 9 + OBJECT_BITS * e.holds_pointers, epoch, name, offset)
        byte = self.number(g.extract(word, 0, 8), g.is_set(word, 8))
        e.plain.append(g.negate(byte.poison))
        if not e.holds_pointers:
            return byte
        return self._with_object(
            byte, g.extract(word, 9, OBJECT_BITS), "byte", reachable, epoch, name, offset
        )

    def _with_object(
        self, datum: Datum, outer: Node, table: str, reachable: Reachable, *place: Node
    ) -> Datum:
        e, locals = self.e, [(x, p, self._g.zext(n, 32)) for x, p, n in reachable]
        object = self.named(e.table(f"local in {table}", 32, *place), e.some_object(outer), locals)
        return datum._replace(
            object=object, limits=self._zero if known(place[0]) == 0 else self.outer_limits()
        )

    def unknown_word(
        self, epoch: Node, name: Node, offset: Node, reachable: Reachable, cell: Cell
    ) -> tuple[Datum, Node]:
        """Likewise a whole value, with a bit for each of its bytes that is poison."""
        e, g, place = self.e, self._g, (epoch, name, offset)
        table = "pointer" if cell.is_pointer else f"word!{cell.size}"
        word = self.number(e.table(table, 8 * cell.size, *place), e.flag(f"{table}!poison", *place))
        poisoned = g.choose(
            word.poison, e.table(f"{table}!poisoned", cell.size, *place), g.word(0, cell.size)
        )
        if cell.is_pointer:
            outer = e.table("pointer!object", OBJECT_BITS, *place)
            word = self._with_object(
                word._replace(bits=g.zext(word.bits, 64)), outer, table, reachable, *place
            )
        return word, poisoned

    def contents(self, object: Node) -> Contents:
        if object in self.locals:
            return self.locals[object].contents
        number = known(object) or 0
        if not 0 < number < FROM_NUMBER or (data := self.e.pair.objects[number - 1].data) is None:
            return self.outer

        def initial(_: Node, offset: Node) -> Datum:
            g, at = self._g, known(offset)
            if at is not None:
                return self.number(g.word(data[at] if at < len(data) else 0, 8))
            level = [g.word(each, 8) for each in data] or [g.word(0, 8)]
            for bit in range((len(level) - 1).bit_length()):
                level = [
                    g.choose(g.is_set(offset, bit), level[i : i + 2][-1], level[i])
                    for i in range(0, len(level), 2)
                ]
            return self.number(level[0])

        return self._constants.setdefault(object, Contents(self._a, initial))

    def byte(self, path: Path, object: Node, offset: Node) -> Datum:
        cases = self.cases(object).items()
        return first_of(
            self._a, [(truth, self.contents(each).byte(path, each, offset)) for each, truth in cases]
        )

    def joined(self, bytes: Sequence[Datum], is_pointer: bool) -> Datum:
        """Bytes that are not all of one pointer give one without an object."""
        a, g = self._a, self._g
        bits = g.concat([each.bits for each in (bytes[::-1] if self.e.pair.layout.big_endian else bytes)])
        poison = a.any_of(each.poison for each in bytes)
        if not is_pointer:
            return self.number(bits, poison)
        object = g.choose(
            a.all_of(g.equal(bytes[0].object, each.object) for each in bytes[1:]), bytes[0].object, self._zero
        )
        offset = g.zext(g.subtract(bits, g.zext(self.base(object), bits.width)), 64)
        return Datum(offset, poison, object, bytes[0].limits)

    def read(self, path: Path, place: Datum, cell: Cell) -> Datum:
        def load(object: Node) -> Datum:
            if self.e.by_words:
                return WordReader(self, path, object, place.bits, cell).read()
            contents = self.contents(object)
            return contents.load(path, object, place.bits, cell, lambda x: self.joined(x, cell.is_pointer))

        return first_of(self._a, [(truth, load(each)) for each, truth in self.cases(place.object).items()])

    def _write(
        self, path: Path, place: Datum, size: Node | None, byte: Bytes, digest: Callable[[], Sequence[Any]],
        store: Store | Fill | Restart | None = None,
    ) -> None:  # fmt: skip
        g, cases = self._g, self.cases(place.object)

        def covers(_: Node, offset: Node) -> Truth:
            return TRUE if size is None else g.below(g.subtract(offset, place.bits), size)

        for contents in dict.fromkeys(map(self.contents, cases)):
            own = {each: truth for each, truth in cases.items() if self.contents(each) is contents}

            def hits(object: Node, own: dict[Node, Truth] = own) -> Truth:
                return self._a.any_of(g.both(truth, g.equal(object, each)) for each, truth in own.items())

            name = place.object if contents is self.outer else self._zero
            described = lambda name=name: (name, place.bits, size or self._zero, *digest())  # noqa: E731
            contents.log.append(Write(path, cache(hits), covers, byte, described, store))

    def write(self, path: Path, place: Datum, cell: Cell, value: Datum) -> None:
        g, size, is_pointer = self._g, cell.size, cell.is_pointer
        value = value if is_pointer else value._replace(bits=g.zext(value.bits, 8 * size))
        bits = g.zext(self.address(value), 8 * size) if is_pointer else value.bits

        def byte(_: Node, offset: Node) -> Datum:
            distance = g.subtract(offset, place.bits)
            if self.e.pair.layout.big_endian:
                distance = g.subtract(self.e.word(size - 1), distance)
            if (at := known(distance)) is not None:
                return value._replace(bits=g.extract(bits, 8 * at, 8))
            if size <= _MOST_CASES and not self.e.by_words:  # so that a byte is seen to be one that was read
                cases = [
                    (g.equal(distance, self.e.word(at)), g.extract(bits, 8 * at, 8)) for at in range(size)
                ]
                return first_of(self._a, [(p, self.number(x)) for p, x in cases])._replace(
                    poison=value.poison, object=value.object, limits=value.limits
                )
            count = g.concat((g.word(0, 3), g.extract(distance, 0, size.bit_length())))
            return value._replace(bits=g.extract(g.shift(Kind.LSHR, bits, count), 0, 8))

        digest = (bits, value.poison, self.public(path, value.object))
        self._write(
            path, place, self.e.word(size), byte, lambda: digest, Store(place.bits, cell, value, bits)
        )
        for each, truth in self.cases(place.object).items() if is_pointer else ():
            self.hold(path, self.locals.get(each), value.object, truth)

    def fill(self, path: Path, place: Datum, byte: Datum, size: Node) -> None:
        self._write(path, place, size, lambda *_: byte, lambda: byte[:2], Fill(place.bits, size, byte))

    def mix(self, parts: Sequence[Any]) -> Node:
        """An unknown function of some words and truths."""
        g = self._g
        words = [each if type(each) is Node and each.width else g.bit(each) for each in parts]
        return self.e.function("mix", 32, *words) if words else self._zero

    def digest(self, path: Path, object: Node) -> Node:
        """Of all that a reader can tell of it. The log shows when any but a local object is freed."""

        def of(each: Node) -> Node:
            written = self.contents(each).digest(path, each, self.wide_mix)
            local = self.locals.get(each)
            return self.wide_mix((written, local.extent.size, local.alive.get(path))) if local else written

        found: Node = self._merged(object, of)
        return found

    def wide_mix(self, parts: Sequence[Any]) -> Node:
        return self._g.zext(self.mix(parts), 64)

    def copy(self, path: Path, target: Datum, source: Datum, size: Node) -> None:
        a, g = self._a, self._g
        origins = [
            (each, truth, self.contents(each).as_now()) for each, truth in self.cases(source.object).items()
        ]

        def byte(_: Node, offset: Node) -> Datum:
            at = g.add(source.bits, g.subtract(offset, target.bits))
            return first_of(a, [(truth, contents.byte(path, each, at)) for each, truth, contents in origins])

        def digest() -> Iterator[Any]:
            yield source.bits
            for each, truth, contents in origins:
                yield from (
                    truth,
                    self._zero if each in self.locals else each,
                    contents.digest(path, each, self.wide_mix),
                )

        self._write(path, target, size, byte, lambda: list(digest()))
        for origin, when in self.locals_in(source.object):
            for held, register in list(origin.held.items()):
                for each, truth in self.cases(target.object).items():
                    self.hold(
                        path, self.locals.get(each), held.object, a.all_of((when, truth, register.get(path)))
                    )
