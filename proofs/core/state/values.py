"""What a register holds during symbolic execution, and arithmetic on addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeAlias, TypeVar

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Truth
from assay.spec.ir.types import Type

Word: TypeAlias = Any  # of whichever algebra is in use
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
    size: Word
    live: bool = True

    @property
    def label(self) -> str:
        return f"{self.sort.value}!{self.name}"


class Value(NamedTuple):
    """The words of a value, as `Type.words` lists them, and the truth that it is poison instead.

    A host pointer's words are offsets in one of `objects`, each of which has the truth that it is
    the one. `promises` has the truth that the pointer came through each `in` or `out` parameter.
    """

    words: tuple[Word, ...]
    poison: Truth = FALSE
    objects: Mapping[Object, Truth] = {}
    promises: Mapping[Any, Truth] = {}

    @property
    def bits(self) -> Word:
        return self.words[0]


def choose_truth(a: Terms, p: Truth, x: Truth, y: Truth) -> Truth:
    """Unlike `a.choose`, it stays the very `TRUE` or `FALSE` wherever it can."""
    if x is y:
        return x
    if x is FALSE or y is FALSE:
        return a.unless(y, p) if x is FALSE else a.both(p, x)
    if x is TRUE or y is TRUE:
        return a.either(p, y) if x is TRUE else a.either(a.negate(p), x)
    return a.choose(p, x, y)


def _either_of(a: Terms, p: Truth, x: Mapping[Key, Truth], y: Mapping[Key, Truth]) -> Mapping[Key, Truth]:
    return {key: choose_truth(a, p, x.get(key, FALSE), y.get(key, FALSE)) for key in {**x, **y}}


def choose(a: Terms, p: Truth, x: Value, y: Value) -> Value:
    if p is TRUE or x is y:
        return x
    if p is FALSE:
        return y
    poison = choose_truth(a, p, x.poison, y.poison)
    if x.poison is TRUE or y.poison is TRUE:
        return (y if x.poison is TRUE else x)._replace(poison=poison)
    words = tuple(
        left if left is right else a.choose(p, left, right)
        for left, right in zip(x.words, y.words, strict=True)
    )
    return Value(
        words, poison, _either_of(a, p, x.objects, y.objects), _either_of(a, p, x.promises, y.promises)
    )


def first_of(a: Terms, cases: Sequence[tuple[Truth, Value]]) -> Value:
    """The value of the first case that holds. The last needs no test."""
    result = cases[-1][1]
    for condition, value in reversed(cases[:-1]):
        result = choose(a, condition, value, result)
    return result


def zeros(a: Terms, type: Type) -> tuple[Word, ...]:
    return (a.word(0, type.bits),) * len(type.words)


def poison(a: Terms, type: Type) -> Value:
    return Value(zeros(a, type), TRUE)


def flattened(value: Value, type: Type) -> list[Value]:
    """One value for each word, as the lowered stage passes it."""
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
            words=tuple(each.bits for each in group), poison=a.any_of(each.poison for each in group)
        )
        for group in groups
    ]


def is_set(a: Terms, flag: Word) -> Truth:
    return a.same(flag, a.word(1, 1))


def as_word(a: Terms, truth: Truth, width: int = 64) -> Word:
    return a.choose(truth, a.word(1, width), a.word(0, width))


def add(a: Terms, x: Word, y: Word | int) -> Word:
    return a.graph.add(x, y)


def subtract(a: Terms, x: Word, y: Word) -> Word:
    return a.graph.subtract(x, y)


def below(a: Terms, x: Word, y: Word) -> Truth:
    return a.less(a.unsigned(x, 64), a.unsigned(y, 64))


def passes(a: Terms, at: Word, size: Word, end: Word) -> Truth:
    """The truth that `size` bytes from `at` reach beyond `end`."""
    return a.less(a.unsigned(end, 64), a.plus(a.unsigned(at, 64), a.unsigned(size, 64)))


def number_of(a: Terms, word: Word, width: int = 64) -> int | None:
    """The bits of a word that is known."""
    exact = a.unsigned(word, width)
    return int(exact.low) if exact.low == exact.high else None
