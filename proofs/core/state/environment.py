"""The inputs of a run: arguments, initial memory, special values, and what external calls do.

Two executions in one environment get the same inputs. Each input is a named variable or a table of the
algebra, and `replay/model_run.py` reads a model back by those names.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from assay.proofs.core.state.memory import Address, Byte, Bytes, Tags
from assay.proofs.core.state.values import (
    Object,
    OutsideModel,
    Sort,
    Value,
    below,
    from_lanes,
    is_set,
    keeps_pages,
    passes,
)
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, known
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import READ, TAG, WRITE, Type, spell_name
from assay.spec.ops.opcode import TrapKind

ENDINGS = tuple(kind for kind in TrapKind if kind is not TrapKind.STACK)  # that an external call can cause
ALL_RIGHTS = TAG | READ | WRITE
POISON, FOREIGN = 1, 2  # a byte's state; any other number is a plain byte
SMALL_BUFFER = 256
_SMALL_GROWTH = 1 << 20
_MOST_CONSTANT_BYTES = 4096


class Domain(IntEnum):
    """Which inputs an environment has. Only `ALL` gives a proof; the others give simpler counterexamples."""

    PLAIN = 0  # what an assertion can say, without poison
    ORDINARY = 1  # also tags, grown spaces, and pointers that alias or point inside an object
    SMALL = 2  # also poison, and any offsets and bounds
    ALL = 3


class Assumed(NamedTuple):
    """Inputs that a claim leaves out."""

    no_poison: bool = False  # in the arguments, in memory at the entry, and from an external function
    honest_bounds: bool = False  # an argument's bounds lie within its object


NOTHING = Assumed()


class Footprint(NamedTuple):
    """The spaces that a call may write and grow, and whether it may write the host's objects."""

    written: frozenset[str]
    grown: frozenset[str]
    writes_host: bool

    def writes(self, object: Object) -> bool:
        return object.name in self.written if object.sort is Sort.SPACE else self.writes_host


def nonzero_data(region: Region) -> dict[int, int]:
    data = {each.offset + at: byte for each in region.data for at, byte in enumerate(each.payload)}
    return {at: byte for at, byte in data.items() if byte}


class Environment:
    """`premise` holds of all real inputs. It is complete once every execution is over."""

    def __init__(
        self, algebra: Terms, module: Module, domain: Domain = Domain.ALL, assumed: Assumed = NOTHING
    ) -> None:
        a = self.algebra = algebra
        self.module = module
        self.domain = domain
        self._assumed = Assumed(True, True) if domain <= Domain.ORDINARY else assumed
        self._premises: list[Truth] = []
        self._constant_bytes: dict[object, dict[Node, Byte]] = {}
        self.null = Object(Sort.NULL, "", a.word(0, 64), live=False)
        # Where addresses are known, a foreign pointer may be read as so many bytes from this, which is at 0.
        self.elsewhere: Object | None = None
        self.footprints: Mapping[str, Footprint | None] = {}  # of callees; any other may change anything
        self.regions: dict[str, Object] = {}
        self.buffers: list[Object] = []
        for name, space in module.spaces.items():
            size = a.word(space.size, 64)
            if domain and space.size < space.max:
                size = self._grown(size, a.variable(f"growth!{name}", 64), space)
            self.regions[name] = Object(Sort.SPACE, name, size)
        for name, region in module.globals.items():
            self.regions[name] = Object(Sort.GLOBAL, name, a.word(region.size, 64))
        self.tagged = {self.regions[name] for name, each in module.spaces.items() if each.tagged}

    @property
    def premise(self) -> Truth:
        return self.algebra.all_of(self._premises)

    @property
    def objects(self) -> list[Object]:
        """Those whose final bytes are observable."""
        return [*self.regions.values(), *self.buffers]

    def address_bits(self, object: Object) -> int:
        """How many its `Contents` compares."""
        return 64

    def is_foreign(self, pointer: Value) -> Truth:
        return FALSE if self.elsewhere is None else pointer.objects.get(self.elsewhere, FALSE)

    def _at_most(self, word: Node, most: int) -> Node:
        self._premises.append(self.algebra.negate(below(self.algebra, self.algebra.word(most, 64), word)))
        return word

    def _grown(self, size: Node, amount: Node, space: Region) -> Node:
        """The size after growth, which the host is refused past `max`, or by part of a page."""
        a = self.algebra
        if self.domain is not Domain.ALL:
            self._at_most(amount, _SMALL_GROWTH)
        fits = a.unless(keeps_pages(a, space, amount), passes(a, size, amount, a.word(space.max, 64)))
        new: Node = a.choose(fits, a.graph.add(size, amount), size)
        a.graph.note_least(new, a.graph.least(size))
        return new

    # Arguments.

    def arguments(self, types: Sequence[Type], *, poison: bool = True) -> list[Value]:
        return [self.argument(index, type, poison=poison) for index, type in enumerate(types)]

    def argument(self, index: int, type: Type, *, poison: bool = True) -> Value:
        a = self.algebra

        def is_poison(lane: int) -> Truth:
            possible = poison and not self._assumed.no_poison
            return is_set(a, a.variable(f"poison!{index}!{lane}", 1)) if possible else FALSE

        if type.is_host:
            value = self._host_pointer(index, type)._replace(poison=is_poison(0))
        else:
            value = self._input(type, lambda at, bits: a.variable(f"argument!{index}!{at}", bits), is_poison)
        if self.domain and self._assumed.honest_bounds and (type.is_host or type.bounds):
            self._keep_within_object(value, type)
        return value

    def _input(self, type: Type, word: Callable[[int, int], Node], poison: Callable[[int], Truth]) -> Value:
        """From each word, by its place and width, and each lane's poison."""
        if type.is_vector:
            return from_lanes([Value((word(at, type.lane.bits),), poison(at)) for at in range(type.lanes)])
        words = [word(at, type.bits) for at in range(len(type.words))]
        return Value(self._with_rights(words, type), poison(0))

    def _keep_within_object(self, pointer: Value, type: Type) -> None:
        a, words = self.algebra, pointer.words
        inside = [*words[1:3] * type.bounds, *words[:1] * (self.domain is Domain.ORDINARY)]
        for object, truth in (pointer.objects or {self.regions[type.space]: TRUE}).items():
            self._premises += [a.negate(a.both(truth, below(a, object.size, each))) for each in inside]
        if type.bounds:
            self._premises.append(a.negate(below(a, words[2], words[1])))

    def _with_rights(self, words: list[Node], type: Type) -> tuple[Node, ...]:
        a = self.algebra
        return (*words[:-1], a.bit_and(words[-1], a.word(ALL_RIGHTS, 64), 64)) if type.cap else tuple(words)

    def _host_pointer(self, index: int, type: Type) -> Value:
        """Into its own buffer, or nowhere, or an earlier argument's buffer, or a global."""
        a = self.algebra
        size = self._at_most(
            a.variable(f"size!{index}", 64), 1 << 62 if self.domain is Domain.ALL else SMALL_BUFFER
        )
        own = Object(Sort.BUFFER, index, size)
        shared = [each for each in (*self.buffers, *self.regions.values()) if each.sort is not Sort.SPACE]
        self.buffers.append(own)
        which = a.variable(f"object!{index}", 64)
        candidates = [own, self.null, *(shared if self.domain else ())]
        self._at_most(which, len(candidates) - 1)
        objects = {each: a.same(which, a.word(at, 64)) for at, each in enumerate(candidates)}
        zero = a.word(0, 64)
        if self.domain:
            words = [a.variable(f"argument!{index}!{at}", 64) for at in range(len(type.words))]
            if type.bounds:  # its third variable is the length, since host bounds never wrap
                words[2] = a.graph.add(words[1], self._at_most(words[2], (1 << 63) - 1))
            if type.cap:  # only `null` lacks a tag
                tag = a.choose(objects[self.null], zero, a.word(TAG, 64))
                words[-1] = a.bit_or(words[-1], tag, 64)
            return Value(self._with_rights(words, type), FALSE, objects)
        whole = (zero, *(zero, size) * type.bounds, *(a.word(ALL_RIGHTS, 64),) * type.cap)
        return Value(
            tuple(word if word is zero else a.choose(objects[own], word, zero) for word in whole),
            FALSE,
            objects,
        )

    def special(self, name: str) -> Node:
        return self.algebra.variable(f"special!{name}", 64)

    # Memory. Its *epoch* is 0 at the start, and n after the nth external call.

    def bytes(self, label: str, epoch: Node) -> Bytes:
        """A space can hold pieces of host pointers too, since `copy` puts them there."""
        a = self.algebra
        cached: dict[tuple[int, int], Byte] = {}
        plain = self.domain <= Domain.ORDINARY or (
            self.domain is Domain.SMALL and (known(epoch) != 0 or label.startswith("buffer"))
        )

        def read(at: Address) -> Byte:
            if (at.key, at.offset) not in cached:
                keys = (epoch, at.word(a))
                byte = Byte(a.lookup(f"bytes!{label}", keys, 8))
                if not plain:
                    state = a.lookup(f"state!{label}", keys, 2)
                    foreign = a.same(state, a.word(FOREIGN, 2)) if self.domain is Domain.ALL else FALSE
                    poison = a.same(state, a.word(POISON, 2))
                    if self._assumed.no_poison and known(epoch) == 0:
                        poison = FALSE
                    byte = Byte(byte.bits, poison, foreign)
                cached[at.key, at.offset] = byte
            return cached[at.key, at.offset]

        return read

    def any_bytes(self, label: str, epoch: Node) -> Bytes:
        """Whatever a run may have left in an object. The epoch is not 0."""
        return self.bytes(label, epoch)

    def tags(self, label: str, epoch: Node) -> Tags:
        a = self.algebra
        if not self.domain or (self.domain is not Domain.ALL and known(epoch) != 0):
            return lambda at, type: FALSE
        return lambda at, type: is_set(a, a.lookup(f"tag!{label}!{type}", (epoch, at.word(a)), 1))

    def constant_bytes(self, region: Region) -> Bytes:
        """Those of a readonly space. Only the bits of an address that can lie within it count."""
        a, data = self.algebra, nonzero_data(region)
        bits, content = max(region.max - 1, 0).bit_length(), tuple(sorted(data.items()))

        def among(word: Node, places: Sequence[tuple[int, int]], bit: int) -> Node:
            if not places or bit < 0:
                return a.word(places[0][1] if places else 0, 8)
            halves = ([each for each in places if each[0] >> bit & 1 == half] for half in (1, 0))
            found: Node = a.choose(a.graph.is_set(word, bit), *(among(word, x, bit - 1) for x in halves))
            return found

        read_before = self._constant_bytes.setdefault((bits, content), {})

        def read(at: Address) -> Byte:
            word = at.word(a)
            if (fixed := known(word)) is not None:
                return Byte(a.word(data.get(fixed % (1 << bits), 0), 8))
            if len(data) > _MOST_CONSTANT_BYTES:
                raise OutsideModel(f"it indexes @{spell_name(region.name)}, which has too much readonly data")
            if word not in read_before:
                read_before[word] = Byte(among(a.graph.zext(word, max(bits, 1)), content, bits - 1))
            return read_before[word]

        return read

    # External calls, by the epoch that each begins.

    def may_write(self, callee: Function, object: Object) -> bool:
        footprint = self.footprints.get(callee.name)
        return footprint is None or footprint.writes(object)

    def may_grow(self, callee: Function, space: Region) -> bool:
        footprint = self.footprints.get(callee.name)
        return footprint is None or space.name in footprint.grown

    def grown(self, space: Region, size: Node, epoch: Node) -> Node:
        if space.size == space.max:
            return size
        return self._grown(size, self.algebra.lookup(f"growth!{space.name}!later", (epoch,), 64), space)

    def endings(self, epoch: Node) -> Mapping[TrapKind, Truth]:
        a = self.algebra
        ending = a.lookup("ending", (epoch,), 4)
        return {kind: a.same(ending, a.word(at, 4)) for at, kind in enumerate(ENDINGS, 1)}

    def host_does(self, action: str, *keys: Node) -> Truth:
        """Something that a call may do with a pointer that it is given, and that no script can."""
        a = self.algebra
        return is_set(a, a.lookup(action, keys, 1)) if self.domain is Domain.ALL else FALSE

    def results(self, function: Function, epoch: Node) -> list[Value]:
        """None of them is a host pointer."""
        a, excluded = self.algebra, self._assumed.no_poison and function.external

        def result(table: str, type: Type) -> Value:
            return self._input(
                type,
                lambda at, bits: a.lookup(f"{table}!{at}", (epoch,), bits),
                lambda lane: (
                    FALSE if excluded else is_set(a, a.lookup(f"{table}!{lane}!poison", (epoch,), 1))
                ),
            )

        return [result(f"result!{function.name}!{at}", x) for at, x in enumerate(function.signature.results)]

    def constant(self, bits: int, type: Type) -> Value:
        a = self.algebra
        words = (
            *(a.word(x, type.lane.bits) for x in type.split(bits)),
            *(a.word(0, 64) for _ in type.words[1:]),
        )
        return Value(words, FALSE, {self.null: TRUE} if type.is_host else {})
