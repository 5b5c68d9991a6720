"""Reading memory a whole value at a time, which makes far smaller terms than reading it by bytes.

What an unknown writer left has a table for each size, so the model forgets how a value relates to its bytes.
That only allows more, and so suits a proof, but no counterexample.

Two accesses that are aligned to their sizes are apart, or one lies within the other. Were either not
aligned, the run would already have undefined behaviour.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from assay.bridges.llvm.translate.primitives import Cell
from assay.proofs.core.state.paths import Path
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth, known
from assay.proofs.llvm.contents import Contents, Datum, Fill, Restart, Store, Write
from assay.proofs.llvm.environment import Environment


class Memory(Protocol):
    """What a reader needs of the memory that made it."""

    e: Environment
    outer: Contents

    @property
    def locals(self) -> Container[Node]: ...

    def number(self, bits: Node, poison: Truth = FALSE) -> Datum: ...

    def address(self, pointer: Datum) -> Node: ...

    def contents(self, object: Node) -> Contents: ...

    def joined(self, bytes: Sequence[Datum], is_pointer: bool) -> Datum: ...

    def unwritten(self, *place: Node, size: int = 1) -> Datum: ...

    def unknown_word(
        self, epoch: Node, name: Node, offset: Node, reachable: tuple[()], cell: Cell
    ) -> tuple[Datum, Node]: ...


class _Word(NamedTuple):
    """`poisoned` has a bit for each byte."""

    value: Datum
    poisoned: Node


class WordReader:
    """For one read of one object, on a little-endian target."""

    def __init__(self, memory: Memory, path: Path, object: Node, offset: Node, cell: Cell) -> None:
        self._memory, self._e, self._a, self._g = memory, memory.e, memory.e.a, memory.e.g
        self._path, self._object, self._offset, self._cell = path, object, offset, cell
        self._contents: Contents = memory.contents(object)
        self._places = [self._g.add(offset, at) for at in range(cell.size)]

    def _whole(self, value: Datum) -> _Word:
        size = self._cell.size
        return _Word(value, self._g.choose(value.poison, self._g.word(-1, size), self._g.word(0, size)))

    def _number(self, bits: Node, poison: Truth) -> Datum:
        return self._memory.number(self._g.zext(bits, 64) if self._cell.is_pointer else bits, poison)

    def _choose(self, p: Truth, x: _Word, y: _Word) -> _Word:
        """Bits count even beside poison, since a later write may replace just the poison."""
        value = Datum(*(self._g.choose(p, *pair) for pair in zip(x.value, y.value, strict=True)))
        return _Word(value, self._g.choose(p, x.poisoned, y.poisoned))

    def _by_bytes(self, version: int) -> _Word:
        bytes = [self._contents.byte(self._path, self._object, each, version) for each in self._places]
        poisoned = self._g.concat([self._g.bit(each.poison) for each in bytes])
        return _Word(self._memory.joined(bytes, self._cell.is_pointer), poisoned)

    def _within(self, store: Store) -> _Word:
        """The store holds all of it."""
        g, size, distance = self._g, self._cell.size, self._g.subtract(self._offset, store.offset)
        if (size, self._cell.is_pointer) == (store.cell.size, store.cell.is_pointer):
            return self._whole(store.value)
        if (at := 0 if size == store.cell.size else known(distance)) is not None:
            bits = g.extract(store.bits, 8 * at, 8 * size)
        else:
            bits = self._e.function(f"part!{size}", 8 * size, store.bits, distance)
        return self._whole(self._number(bits, store.value.poison))

    def _around(self, store: Store, old: _Word) -> _Word:
        """The store replaces a part of it."""
        g, size, distance = self._g, self._cell.size, self._g.subtract(store.offset, self._offset)
        bits = self._bits(old)
        if (at := known(distance)) is not None:
            end = 8 * (at + store.cell.size)
            low, high = (
                [g.extract(bits, x, y - x)] if x < y else [] for x, y in ((0, 8 * at), (end, 8 * size))
            )
            bits = g.concat([*low, store.bits, *high])
        else:
            bits = self._e.function(f"with part!{store.cell.size}", 8 * size, bits, store.bits, distance)
        part = g.shift(
            Kind.SHL, g.word((1 << store.cell.size) - 1, size), g.zext(distance, size.bit_length())
        )
        return self._mixed(old, bits, part, store.value.poison)

    def _bits(self, word: _Word) -> Node:
        value = word.value
        return (
            self._g.zext(self._memory.address(value), 8 * self._cell.size)
            if self._cell.is_pointer
            else value.bits
        )

    def _mixed(self, old: _Word, bits: Node, part: Node, poison: Truth) -> _Word:
        """`part` has a bit for each new byte."""
        g = self._g
        rest = g.bitwise(Kind.AND, old.poisoned, g.bitwise(Kind.XOR, part, g.word(-1, part.width)))
        value = self._number(bits, g.either(poison, self._a.unless(old.value.poison, g.is_zero(rest))))
        return _Word(value, g.choose(poison, g.bitwise(Kind.OR, rest, part), rest))

    def _nested(self, store: Store) -> Truth | None:
        """The truth that one lies within the other, or None if they may overlap in another way."""
        g, ours, theirs = self._g, (self._offset, self._cell.size), (store.offset, store.cell.size)
        (inner, small), (outer, large) = (ours, theirs) if ours[1] <= theirs[1] else (theirs, ours)
        if (distance := known(g.subtract(inner, outer))) is not None:
            apart = large <= distance <= (1 << 64) - small
            return TRUE if distance <= large - small else FALSE if apart else None
        if not (self._cell.is_aligned and store.cell.is_aligned):
            return None
        if small == large:
            return g.equal(inner, outer)
        return g.below(g.subtract(inner, outer), self._e.word(large))

    def _filled(self, fill: Fill, old: _Word) -> _Word:
        g, e, size, distance = self._g, self._e, self._cell.size, self._g.subtract(self._offset, fill.offset)
        fits = self._a.both(e.at_most(e.word(size), fill.size), e.at_most(distance, g.add(fill.size, -size)))
        whole = self._whole(self._number(g.concat([fill.byte.bits] * size), fill.byte.poison))
        bits = e.function(
            f"partly filled!{size}", 8 * size, self._bits(old), fill.byte.bits, distance, fill.size
        )
        part = e.function(f"filled bytes!{size}", size, distance, fill.size)
        return self._choose(fits, whole, self._mixed(old, bits, part, fill.byte.poison))

    def _step(self, write: Write, version: int) -> tuple[Truth, _Word | Callable[[_Word], _Word]]:
        """The truth that it covers some of the bytes, and what they then hold, or how it changes them."""
        g, store, object, offset = self._g, write.store, self._object, self._offset
        if isinstance(store, Store) and (nested := self._nested(store)) is not None:
            if nested is FALSE or store.cell.size < self._cell.size:
                return nested, partial(self._around, store)
            return nested, self._within(store)
        if isinstance(store, Restart) and object in self._memory.locals:
            return TRUE, self._initial()
        if isinstance(store, Fill):
            starts_in = g.below(g.subtract(store.offset, offset), self._e.word(self._cell.size))
            covers = g.either(write.covers(object, offset), self._a.unless(starts_in, g.is_zero(store.size)))
            return covers, partial(self._filled, store)
        if write.unknown and write.covers(object, offset) is TRUE:
            return TRUE, _Word(*write.unknown(object, offset, self._cell))
        covers = self._a.any_of(write.covers(object, each) for each in self._places)
        return covers, (lambda old: old) if covers is FALSE else self._by_bytes(version)

    def _initial(self) -> _Word:
        if self._object in self._memory.locals:
            return self._whole(self._number(self._memory.unwritten(size=self._cell.size).bits, FALSE))
        if self._contents is not self._memory.outer:
            return self._by_bytes(0)
        return _Word(*self._memory.unknown_word(self._e.word(0), self._object, self._offset, (), self._cell))

    def _is_excluded(self, write: Write) -> bool:
        """By `!tbaa`. The target's tags count too, since a proof shows that the source has them."""
        tag, store = self._cell.tag, write.store
        is_outer = self._contents is self._memory.outer
        return is_outer and isinstance(store, Store) and tag is not None and tag.excludes(store.cell.tag)

    def read(self) -> Datum:
        steps = []
        for version, write in reversed(list(enumerate(self._contents.log, 1))):
            if (hits := write.hits(self._object)) is FALSE:
                continue
            covers, step = self._step(write, version)
            when = self._a.all_of((write.path.given(self._path), hits, covers))
            if when is TRUE and isinstance(step, _Word):
                word = step
                break
            if self._is_excluded(write) and self._a.both(hits, covers) is not TRUE:
                continue
            steps += [(when, step)] * (when is not FALSE)
        else:
            word = self._initial()
        for when, step in reversed(steps):
            word = self._choose(when, step if isinstance(step, _Word) else step(word), word)
        return word.value
