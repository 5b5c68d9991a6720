"""The contents of one object: its first bytes, and a log of the writes to them.

A byte is what the interpreter's is: bits, poison, or a piece of a host pointer. A *foreign* byte is a
piece of some pointer that was stored before the run or by an external call. It keeps its identity
when it is copied, but where that pointer leads is outside the model.

Nothing here checks anything. Addresses are compared as a base plus a constant, so accesses at fixed
distances from each other never reach the solver, and a value that is read back whole stays one term.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from itertools import product
from typing import NamedTuple

from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import OutsideModel, Value, below, first_of, from_lanes, lanes_of
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, identical, known, signed
from assay.spec.ir.types import I8, Type

_WRAP = 1 << 64
_INDEX_BITS = 32


class Piece(NamedTuple):
    """Where `truth` holds, the byte is this one of a host pointer."""

    truth: Truth
    pointer: Value
    type: Type
    position: int


class Byte(NamedTuple):
    bits: Node
    poison: Truth = FALSE
    foreign: Truth = FALSE
    pieces: tuple[Piece, ...] = ()

    def known(self, a: Terms) -> Truth:
        """The truth that it is a piece of a host pointer that this run stored."""
        return a.any_of(piece.truth for piece in self.pieces)

    def no_number(self, a: Terms) -> Truth:
        """The truth that it is poison when read as a number."""
        return a.any_of((self.poison, self.foreign, *(piece.truth for piece in self.pieces)))


def choose_byte(a: Terms, p: Truth, x: Byte, y: Byte) -> Byte:
    if p is TRUE or p is FALSE:
        return x if p is TRUE else y
    pieces = (
        *(piece._replace(truth=a.both(p, piece.truth)) for piece in x.pieces),
        *(piece._replace(truth=a.unless(piece.truth, p)) for piece in y.pieces),
    )
    bits = y.bits if x.poison is TRUE else x.bits if y.poison is TRUE else a.choose(p, x.bits, y.bits)
    return Byte(bits, a.choose(p, x.poison, y.poison), a.choose(p, x.foreign, y.foreign), pieces)


class Address(NamedTuple):
    """`base + offset`, modulo 2**64. Equal keys mean the same base."""

    key: int
    base: Node
    offset: int

    def moved(self, distance: int) -> Address:
        return Address(self.key, self.base, (self.offset + distance) % _WRAP)

    def word(self, a: Terms) -> Node:
        return a.graph.add(self.base, self.offset)


def address(a: Terms, word: Node) -> Address:
    return Address(*a.split(word))


def cut(a: Terms, word: Node, bits: int) -> Node:
    """With all but its low bits cleared."""
    return word if bits == 64 else a.bit_and(word, a.word((1 << bits) - 1, 64), 64)


Bytes = Callable[[Address], Byte]
Tags = Callable[[Address, Type], Truth]


class _Write(NamedTuple):
    """With no `at`, it replaces everything. `read` gives the truth that it covers a byte, and the byte."""

    path: Path
    at: Address | None
    size: Node
    read: Callable[[Address], tuple[Truth, Byte]] | None
    whole: tuple[Value, Type] | None = None
    tags: Tags | None = None  # those that it sets; it clears any other that it touches
    adds: bool = False  # the bytes did not exist before, so it changes none


def _no_tags(at: Address, type: Type) -> Truth:
    return FALSE


class Contents:
    """A *version* is a length of the log: the contents as they were at some moment.

    Addresses are compared by their low `bits`. Those must hold twice the object's greatest size, so that
    every answer about bytes within the object is exact.
    """

    def __init__(self, algebra: Terms, initial: Bytes, tags: Tags = _no_tags, bits: int = 64) -> None:
        self._a = algebra
        self._bits = bits
        self._initial = initial
        self._initial_tags = tags
        self._log: list[_Write] = []
        self.resumed = False  # its first bytes are those at a cut, and not at the entry
        self._gaps: dict[tuple[int, int], Node] = {}
        self._low_gaps: dict[tuple[int, int], int | None] = {}

    @property
    def version(self) -> int:
        return len(self._log)

    @property
    def is_initial(self) -> bool:
        """Whether these are surely the contents at the entry."""
        return not (self._log or self.resumed)

    @property
    def written(self) -> Truth:
        return self._a.any_of(write.path.truth for write in self._log)

    def as_of(self, version: int) -> Contents:
        earlier = copy(self)
        earlier._log = self._log[:version]
        return earlier

    def pointers(self) -> Iterator[tuple[Address, Value]]:
        """Each host pointer that was ever stored whole."""
        for write in self._log:
            if write.whole and write.at and write.whole[1].is_host:
                yield write.at, write.whole[0]

    def stored_bytes(self) -> Iterator[Address]:
        """All that was written. Raises `OutsideModel` unless that was by stores alone."""
        for write in self._log:
            if write.whole is None or write.at is None:
                raise OutsideModel("a vectorised loop copies or fills")
            yield from map(write.at.moved, range(write.whole[1].size))

    def _gap(self, x: Address, y: Address) -> Node:
        if (x.key, y.key) not in self._gaps:
            self._gaps[x.key, y.key] = self._a.graph.subtract(x.base, y.base)
        return self._gaps[x.key, y.key]

    def _are_apart(self, x: Address, size: int, y: Address, its_size: int | None) -> bool:
        """Whether their low 32 bits show it, as for two sums that were widened."""
        if (x.key, y.key) not in self._low_gaps:
            self._low_gaps[x.key, y.key] = known(self._a.graph.extract(self._gap(x, y), 0, _INDEX_BITS))
        if (gap := self._low_gaps[x.key, y.key]) is None or its_size is None:
            return False
        period = 1 << _INDEX_BITS
        return its_size <= (gap + x.offset - y.offset) % period <= period - size

    def _same(self, x: Address, y: Address) -> Truth:
        if x.key == y.key:
            return self._a.truth(x.offset == y.offset)
        if x.key > y.key:
            x, y = y, x
        if self._are_apart(x, 1, y, 1):
            return FALSE
        a, bits = self._a, self._bits
        return a.same(cut(a, self._gap(x, y), bits), a.word((y.offset - x.offset) % (1 << bits), 64))

    def distance(self, x: Address, start: Address) -> Node:
        constant = (x.offset - start.offset) % _WRAP
        if x.key == start.key:
            return self._a.word(constant, 64)
        return cut(self._a, self._a.graph.add(self._gap(x, start), constant), self._bits)

    def _overlap(self, x: Address, size: int, write: _Write) -> Truth:
        a = self._a
        if write.at is None:
            return TRUE
        if x.key != write.at.key and self._are_apart(x, size, write.at, known(write.size)):
            return FALSE
        starts_within = below(a, self.distance(write.at, x), a.word(size, 64))
        return a.either(
            below(a, self.distance(x, write.at), write.size),
            a.unless(starts_within, a.same(write.size, a.word(0, 64))),
        )

    # Writing.

    def store(self, path: Path, at: Address, value: Value, type: Type, valid: Truth = FALSE) -> None:
        """`valid` is the truth that the bytes become a tagged capability."""
        a = self._a
        lanes = lanes_of(a, value, type)

        @cache
        def byte(position: int) -> Byte:
            if type.is_host:
                return Byte(
                    a.word(0, 8), value.poison, FALSE, (Piece(a.negate(value.poison), value, type, position),)
                )
            index, within = divmod(position, type.lane.size)
            return Byte(a.byte(lanes[index].words[within // 8], within % 8), lanes[index].poison)

        def read(where: Address) -> tuple[Truth, Byte]:
            hits = [(self._same(where, at.moved(index)), index) for index in range(type.size)]
            hits = [hit for hit in hits if hit[0] is not FALSE] or [(FALSE, 0)]
            found = byte(hits[-1][1])
            for hit, index in reversed(hits[:-1]):
                found = choose_byte(a, hit, byte(index), found)
            return a.any_of(hit for hit, _ in hits), found

        tags = self._tag_at(at, type, valid)
        self._log.append(_Write(path, at, a.word(type.size, 64), read, (value, type), tags))

    def _tag_at(self, at: Address, type: Type, valid: Truth) -> Tags | None:
        if valid is FALSE:
            return None
        return lambda where, wanted: self._a.both(valid, self._same(where, at)) if wanted is type else FALSE

    def mark(self, path: Path, at: Address, type: Type) -> None:
        """Make the bytes a tagged capability."""
        self._log.append(
            _Write(path, at, self._a.word(type.size, 64), None, None, self._tag_at(at, type, TRUE))
        )

    def fill(self, path: Path, at: Address, size: Node, byte: Byte, *, adds: bool = False) -> None:
        def read(where: Address) -> tuple[Truth, Byte]:
            return below(self._a, self.distance(where, at), size), byte

        self._log.append(_Write(path, at, size, read, adds=adds))

    def copy(
        self, path: Path, at: Address, size: Node, source: Contents, start: Address, version: int
    ) -> None:
        a = self._a

        def read(where: Address) -> tuple[Truth, Byte]:
            distance = self.distance(where, at)
            if (covers := below(a, distance, size)) is FALSE:
                return FALSE, Byte(a.word(0, 8))
            fixed = known(distance)
            origin = address(a, a.graph.add(start.word(a), distance)) if fixed is None else start.moved(fixed)
            return covers, source.byte(path, origin, version)

        self._log.append(_Write(path, at, size, read))

    def replace(self, path: Path, bytes: Bytes, tags: Tags | None = None) -> None:
        self._log.append(
            _Write(path, None, self._a.word(0, 64), lambda where: (TRUE, bytes(where)), None, tags)
        )

    # Reading. The answers hold for the runs of `path`.

    def _back_from(self, version: int | None) -> Iterator[tuple[int, _Write]]:
        for index in reversed(range(self.version if version is None else version)):
            yield index, self._log[index]

    def byte(self, path: Path, at: Address, version: int | None = None) -> Byte:
        a, later = self._a, []
        for _, write in self._back_from(version):
            if write.read is None:
                continue
            covers, found = write.read(at)
            if covers is not FALSE:
                if (happened := a.both(write.path.given(path), covers)) is TRUE:
                    break
                later.append((happened, found))
        else:
            found = self._initial(at)
        for happened, written in reversed(later):
            found = choose_byte(a, happened, written, found)
        return found

    def load(self, path: Path, at: Address, type: Type, assemble: Callable[[list[Byte]], Value]) -> Value:
        """`assemble` makes the value from its bytes, where it was not stored whole."""
        cases, version = [], 0
        for index, write in self._back_from(None):
            if write.read is None or self._overlap(at, type.size, write) is FALSE:
                continue
            if not (
                write.whole
                and write.at
                and _reads_back(write.whole[1], type)
                and self._same(at, write.at) is TRUE
            ):
                version = index + 1
                break
            value = write.whole[0]
            cases.append(
                (write.path.given(path), value if type.is_host else value._replace(objects={}, promises={}))
            )
            if cases[-1][0] is TRUE:
                return first_of(self._a, cases)
        bytes = [self.byte(path, at.moved(index), version) for index in range(type.size)]
        return first_of(self._a, [*cases, (TRUE, assemble(bytes))])

    def number(self, path: Path, at: Address, type: Type = I8) -> Value:
        """A value of any type but a host pointer."""
        a, size, step = self._a, type.lane.size, type.lane.bits // 8

        def lane(bytes: list[Byte]) -> Value:
            words = (a.joined([byte.bits for byte in bytes[at : at + step]]) for at in range(0, size, step))
            return Value(tuple(words), a.any_of(byte.no_number(a) for byte in bytes))

        def assemble(bytes: list[Byte]) -> Value:
            return from_lanes([lane(bytes[at : at + size]) for at in range(0, type.size, size)])

        return self.load(path, at, type, assemble)

    def tag(self, path: Path, at: Address, type: Type) -> Truth:
        a, found = self._a, self._initial_tags(at, type)
        for write in self._log:
            touches = a.both(write.path.given(path), self._overlap(at, type.size, write))
            if touches is not FALSE:
                found = a.choose(touches, write.tags(at, type) if write.tags else FALSE, found)
        return found

    def written_alike(self, path: Path, other: Contents, its_path: Path, probe: Address) -> Truth:
        """A truth that implies that the other may stand for these bytes: the writes that happen match.

        It does not depend on the probe, and so is far easier for the solver than comparing the bytes there.
        """
        a, first = self._a, self._initial(probe)
        if first.pieces or not identical(first, other._initial(probe)):
            return FALSE
        ours, theirs = (
            [(truth, each) for each in contents._log if (truth := each.path.given(where)) is not FALSE]
            for contents, where in ((self, path), (other, its_path))
        )
        places = _matched([each for _, each in ours], [each for _, each in theirs], probe)
        truths = [a.negate(truth) for at, (truth, _) in enumerate(theirs) if at not in places.values()]
        for index, (happens, x) in enumerate(ours):
            if (place := places.get(index)) is None:
                truths.append(a.negate(happens))
                continue
            also, y = theirs[place]
            truths.append(a.negate(a.just_one(happens, also)))
            if x.whole and y.whole and x.at and y.at:
                one, its = x.whole[0], y.whole[0]
                refines = a.either(one.poison, a.unless(a.same(one.bits, its.bits), its.poison))
                refines = TRUE if identical(one[:2], its[:2]) else refines
                truths.append(a.implies(happens, a.both(self._same(x.at, y.at), refines)))
            for truth, swapped in (ours[at] for at in range(index) if places.get(at, -1) > place):
                meet = self._overlap(x.at, x.whole[1].size, swapped) if x.at and x.whole else TRUE
                truths.append(a.negate(a.all_of((happens, truth, meet))))
        return a.all_of(truths)

    def changed(self, at: Address) -> tuple[Truth, Truth]:
        """The truths that some write gave this byte another value, and that one may have.

        It may have where a foreign byte and a known pointer's took each other's place.
        """
        a, surely, perhaps = self._a, [], []
        for index, write in enumerate(self._log):
            covers, after = write.read(at) if write.read and not write.adds else (FALSE, None)
            if after is not None and covers is not FALSE:
                before, written = self.byte(write.path, at, index), write.path.when(covers)
                unsure = a.either(
                    a.both(before.foreign, after.known(a)), a.both(after.foreign, before.known(a))
                )
                surely.append(a.both(written, a.unless(_differ(a, before, after), unsure)))
                perhaps.append(a.both(written, unsure))
        return a.any_of(surely), a.any_of(perhaps)

    def retagged(self, at: Address, type: Type) -> Truth:
        """The truth that some write set or cleared this tag."""
        a, changes = self._a, []
        for index, write in enumerate(self._log):
            if not write.adds and (touches := self._overlap(at, type.size, write)) is not FALSE:
                before = self.as_of(index).tag(write.path, at, type)
                after = write.tags(at, type) if write.tags else FALSE
                differs = a.just_one(before, after)
                changes.append(a.both(write.path.when(touches), differs))
        return a.any_of(changes)


class SeparateContents(Contents):
    """It assumes that addresses with different bases never meet. Its answers hold only if none `overlaps`."""

    def __init__(self, algebra: Terms, initial: Bytes, tags: Tags = _no_tags, bits: int = 64) -> None:
        super().__init__(algebra, initial, tags, bits)
        self._assumed: dict[tuple[Node, Node], set[int]] = {}  # distances that two bases do not have

    def _same(self, x: Address, y: Address) -> Truth:
        if x.key == y.key:
            return super()._same(x, y)
        x, y = (x, y) if x.key < y.key else (y, x)
        self._assumed.setdefault((x.base, y.base), set()).add(signed((y.offset - x.offset) % _WRAP, 64))
        return FALSE

    def _overlap(self, x: Address, size: int, write: _Write) -> Truth:
        if write.at is None or write.whole is None or write.at.key == x.key:
            return super()._overlap(x, size, write)
        self._same(x, write.at.moved(write.whole[1].size - 1))
        return self._same(x.moved(size - 1), write.at)

    def overlaps(self) -> Iterator[tuple[Node, Node, Truth]]:
        """Two bases, and the truth that their distance is within the range of those that were ruled out."""
        g = self._a.graph
        for (x, y), distances in self._assumed.items():
            least, most = min(distances), max(distances)
            gap = g.add(g.subtract(x, y), -least)
            yield x, y, g.negate(g.below(g.word(most - least, 64), gap))


def _matched(ours: Sequence[_Write], theirs: Sequence[_Write], probe: Address) -> dict[int, int]:
    """A guess at which write stands for which, by their places in the logs. Equal addresses count first."""
    found, rest = dict[int, int](), dict(enumerate(theirs))
    for is_exact, (index, x) in product((True, False), enumerate(ours)):
        alike = (
            at for at, y in rest.items() if (x.at == y.at or not is_exact) and _have_one_shape(x, y, probe)
        )
        if index not in found and (place := next(alike, None)) is not None:
            found[index] = place
            del rest[place]
    return found


def _have_one_shape(x: _Write, y: _Write, probe: Address) -> bool:
    """Whether they store one number each of the same size, or else write the very same bytes."""
    if x.whole and y.whole:
        (one, type), (other, its_type) = x.whole, y.whole
        numbers = len(one.words) == len(other.words) == 1 and not type.is_host and not its_type.is_host
        return numbers and (x.size, one.bits.width) == (y.size, other.bits.width)
    if x.whole or y.whole or x.read is None or y.read is None:
        return False
    return identical(written := x.read(probe), y.read(probe)) and not written[1].pieces


def _reads_back(stored: Type, loaded: Type) -> bool:
    if stored.is_host or loaded.is_host:
        return stored is loaded
    return (stored.lane.bits, stored.size) == (loaded.lane.bits, loaded.size)


def same_pointer(a: Terms, x: Value, y: Value) -> Truth:
    if x is y:
        return TRUE
    object = a.any_of(a.both(truth, y.objects.get(each, FALSE)) for each, truth in x.objects.items())
    return a.all_of((object, *(a.same(left, right) for left, right in zip(x.words, y.words, strict=True))))


def _differ(a: Terms, x: Byte, y: Byte) -> Truth:
    equal = a.same(x.bits, y.bits)
    alike = (
        a.unless(equal, a.either(x.no_number(a), y.no_number(a))),
        a.both(x.poison, y.poison),
        a.all_of((x.foreign, y.foreign, equal)),
        *(
            a.all_of((p.truth, q.truth, same_pointer(a, p.pointer, q.pointer)))
            for p in x.pieces
            for q in y.pieces
            if (p.type, p.position) == (q.type, q.position)
        ),
    )
    return a.negate(a.any_of(alike))
