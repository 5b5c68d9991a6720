"""What a register holds during symbolic execution, and arithmetic on addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.spec.ir.module import PAGE, Region
from assay.spec.ir.types import Type

Key = TypeVar("Key")


class OutsideModel(Exception):
    """The function cannot be executed symbolically. The message names the cause."""


class Sort(Enum):
    NULL = "null"
    SPACE = "space"
    GLOBAL = "global"
    BUFFER = "buffer"
    SLOT = "slot"


@dataclass(eq=False)
class Object:
    """A space or a host object. All but slots belong to the environment, so two executions share them.

    `name` is a region's name, or the index of the argument that brought a buffer. `size` is the
    size at the start.
    """

    sort: Sort
    name: str | int
    size: Node
    live: bool = True

    @property
    def label(self) -> str:
        return f"{self.sort.value}!{self.name}"


class Value(NamedTuple):
    """The words of a value, as `Type.words` lists them, and the truth that it is poison instead.

    A host pointer's words are offsets in one of `objects`, each of which has the truth that it is
    the one. `promises` has the truth that the pointer came through each `in` or `out` parameter.
    A vector's words are its lanes. Where those may differ in poison, `poison_lanes` has a truth for each.
    """

    words: tuple[Node, ...]
    poison: Truth = FALSE
    objects: Mapping[Object, Truth] = {}
    promises: Mapping[Any, Truth] = {}
    poison_lanes: tuple[Truth, ...] = ()

    @property
    def bits(self) -> Node:
        return self.words[0]


def word_types(type: Type) -> tuple[Type, ...]:
    """Those of a value's words."""
    return (type.lane,) * type.lanes if type.is_vector else type.words


def poison_lanes(value: Value) -> tuple[Truth, ...]:
    return value.poison_lanes or (FALSE,) * len(value.words)


def lanes_of(a: Terms, value: Value, type: Type) -> list[Value]:
    """Anything but a vector is its own one lane."""
    if not type.is_vector:
        return [value]
    lanes = zip(value.words, poison_lanes(value), strict=True)
    return [Value((word,), a.either(value.poison, poison)) for word, poison in lanes]


def from_lanes(lanes: Sequence[Value]) -> Value:
    if len(lanes) == 1:
        return lanes[0]
    words, poison = tuple(each.bits for each in lanes), tuple(each.poison for each in lanes)
    return Value(words, poison[0]) if len(set(poison)) == 1 else Value(words, poison_lanes=poison)


def halves_of(a: Terms, vector: Value) -> list[Node]:
    """Its bits, as registers and the ABI hold them."""
    middle = len(vector.words) // 2
    return [a.graph.concat(vector.words[:middle]), a.graph.concat(vector.words[middle:])]


def words_from_halves(a: Terms, halves: Sequence[Node], type: Type) -> tuple[Node, ...]:
    width = type.lane.bits
    return tuple(a.graph.extract(half, low, width) for half in halves for low in range(0, 64, width))


def has_poison(a: Terms, value: Value) -> Truth:
    return a.any_of((value.poison, *value.poison_lanes))


def _either_of(a: Terms, p: Truth, x: Mapping[Key, Truth], y: Mapping[Key, Truth]) -> Mapping[Key, Truth]:
    return {key: a.choose(p, x.get(key, FALSE), y.get(key, FALSE)) for key in {**x, **y}}


def choose(a: Terms, p: Truth, x: Value, y: Value) -> Value:
    if p is TRUE or x is y:
        return x
    if p is FALSE:
        return y
    poison = a.choose(p, x.poison, y.poison)
    if x.poison is TRUE or y.poison is TRUE:
        return (y if x.poison is TRUE else x)._replace(poison=poison)
    words = tuple(a.choose(p, left, right) for left, right in zip(x.words, y.words, strict=True))
    if x.poison_lanes or y.poison_lanes:
        lanes = zip(poison_lanes(x), poison_lanes(y), strict=True)
        return Value(words, poison, poison_lanes=tuple(a.choose(p, left, right) for left, right in lanes))
    return Value(
        words, poison, _either_of(a, p, x.objects, y.objects), _either_of(a, p, x.promises, y.promises)
    )


def first_of(a: Terms, cases: Sequence[tuple[Truth, Value]]) -> Value:
    """The value of the first case that holds. The last needs no test."""
    result = cases[-1][1]
    for condition, value in reversed(cases[:-1]):
        result = choose(a, condition, value, result)
    return result


def poison(a: Terms, type: Type) -> Value:
    return Value(tuple(a.word(0, each.bits) for each in word_types(type)), TRUE)


def flattened(value: Value, type: Type) -> list[Value]:
    """One value for each word, as the lowered stage passes it."""
    if type.is_vector:
        return [value]
    return [
        Value(
            (word,),
            value.poison,
            value.objects if each.is_host else {},
            value.promises if each.is_pointer else {},
        )
        for word, each in zip(value.words, type.words, strict=True)
    ]


def regrouped(a: Terms, words: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """One value for each source type, from the lowered stage's words."""
    rest = iter(words)
    groups = [[next(rest) for _ in type.words] for type in types]
    return [
        group[0]._replace(
            words=tuple(word for each in group for word in each.words),
            poison=a.any_of(each.poison for each in group),
        )
        for group in groups
    ]


def is_set(a: Terms, flag: Node) -> Truth:
    return a.same(flag, a.word(1, 1))


def as_word(a: Terms, truth: Truth, width: int = 64) -> Node:
    return a.graph.zext(a.graph.bit(truth), width)


def below(a: Terms, x: Node, y: Node) -> Truth:
    return a.less(a.unsigned(x, 64), a.unsigned(y, 64))


def keeps_pages(a: Terms, space: Region, amount: Node) -> Truth:
    """The truth that a space may grow by this, as far as `paged` says."""
    return a.graph.is_zero(a.bit_and(amount, a.word(PAGE - 1, 64), 64)) if space.paged else TRUE


def passes(a: Terms, at: Node, size: Node, end: Node) -> Truth:
    """The truth that `size` bytes from `at` reach beyond `end`."""
    if at.most + size.most < 1 << 64:
        return a.graph.below(end, a.graph.add(at, size))
    return a.less(a.unsigned(end, 64), a.plus(a.unsigned(at, 64), a.unsigned(size, 64)))
