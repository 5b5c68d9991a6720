"""What is assumed of the two runs at a pair of cuts. It starts as their first state there, and only weakens.

An invariant is a recipe for a configuration. Each word and memory is as it first was, or is defined from
earlier ones, or is *free*. With unknowns for the free ones, the recipe gives the most general state. With
their values at an arrival, it gives the state that must *cover* that arrival: the source has exactly that
state, and the target may have a value where it has poison. That is enough, since a run with less poison
refines one with more. A word that cannot be poison is free wherever its definition is poison.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from assay.proofs.core.state.values import Value
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth, identical
from assay.proofs.loops.guesses import Column, Guesses
from assay.proofs.loops.product import STEADY, Configuration, Cuts, Guess, Location, MemoryKey, Product

Keeps = Callable[[Guess, Callable[[], Truth]], bool]


class Cover(NamedTuple):
    """`facts` are about the configuration. `links` say that it covers the one that it was made from."""

    configuration: Configuration
    facts: dict[Guess, Truth]
    links: dict[Guess, Truth]


class Invariant:
    """It adds to `dropped`. Unless it is `thorough`, it leaves out the guesses that few proofs need."""

    def __init__(
        self, product: Product, cuts: Cuts, first: Configuration, dropped: set[Guess], thorough: bool
    ) -> None:
        self._product = product
        self._a = product.a
        self._cuts = cuts
        self._first = first
        self.thorough = thorough
        self._guesses: Guesses | None = None
        self.dropped = dropped
        self.latest = first  # of the states that a round has ended in

    @property
    def is_exact(self) -> bool:
        """Whether it is still just the first state."""
        return self._guesses is None

    def learn_from(self, second: Configuration, column: Column) -> None:
        """The state after one round suggests the guesses."""
        cuts = dict(zip((self._product.source, self._product.target), self._cuts, strict=True))
        self._guesses = Guesses(self._a, cuts, self._first.words, self._words_of(second), column)

    def _words_of(self, given: Configuration) -> dict[Location, Value]:
        """One that it lacks holds arbitrary bits."""
        return {
            location: given.words.get(location) or Value((self._a.havoc(value.bits.width),))
            for location, value in self._first.words.items()
        }

    def _is_steady(self, subject: Location | MemoryKey) -> bool:
        return Guess(subject, STEADY) not in self.dropped

    def most_general(self, epoch: int, resembles: Callable[[Node, list[Node]], None]) -> Cover:
        """Its unknowns are named by `epoch`. Each goes to `resembles`, with terms that it has equalled."""
        a, product = self._a, self._product
        if self.is_exact:
            return Cover(self._first, {}, {})
        words = {
            location: product.any_word(
                f"loop!{epoch}!{index}", value.bits.width, location.may_be_poison, self._is_steady(location)
            )
            for index, (location, value) in enumerate(self._first.words.items())
            if Guess(location, "unchanged") in self.dropped
        }
        for location, value in words.items():
            seen = (each.words.get(location, value) for each in (self._first, self.latest))
            resembles(value.bits, [each.bits for each in seen])
        memories = {
            key: product.any_memory(key, f"loop!{index}", a.word(epoch, 64), self._is_steady(key))
            for index, key in enumerate(self._first.memories)
        }
        return self.cover(Configuration(self._first.words | words, memories), None)

    def _refines(self, x: Value, y: Value) -> Truth:
        """The truth that `y` may stand for `x`."""
        if identical(x[:2], y[:2]):
            return TRUE
        return self._a.either(x.poison, self._a.unless(self._a.same(x.bits, y.bits), y.poison))

    def _equal(self, x: Value, y: Value) -> Truth:
        return self._a.both(self._refines(x, y), self._refines(y, x))

    def _word_guesses(
        self, location: Location, real: Value, earlier: Mapping[Location, Value]
    ) -> Iterator[tuple[Guess, Value]]:
        assert self._guesses is not None
        yield Guess(location, "unchanged"), self._first.words[location]
        for form, value in self._guesses.definitions(location, real, earlier, self.thorough):
            if not location.may_be_poison:
                value = Value((self._a.choose(value.poison, real.bits, value.bits),))
            yield Guess(location, form, form[0].side is not location.side), value

    def _word(
        self, location: Location, real: Value, earlier: Mapping[Location, Value], keeps: Keeps
    ) -> Value:
        link = self._refines if location.side.is_target else self._equal
        for guess, value in self._word_guesses(location, real, earlier):
            if keeps(guess, partial(link, value, real)):
                return value
        poison = real.poison if self.thorough or real.poison is FALSE else TRUE
        return (
            Value(real.words)
            if keeps(Guess(location, "never poison"), partial(self._a.negate, poison))
            else real
        )

    def cover(self, given: Configuration, is_refuted: Callable[[Truth], bool] | None) -> Cover:
        """It drops each guess that `is_refuted`. Without that, it works out no links."""
        product, guesses, given = self._product, self._guesses, given._replace(words=self._words_of(given))
        assert guesses is not None
        made, facts, links = cover = Cover(Configuration({}, {}), {}, {})

        def keeps(into: dict[Guess, Truth], guess: Guess, truth: Callable[[], Truth]) -> bool:
            if guess in self.dropped:
                return False
            if is_refuted is None and into is links:
                return True
            into[guess] = truth()
            if is_refuted is not None and is_refuted(into[guess]):
                self.dropped.add(guess)
                del into[guess]
            return guess in into

        earlier: dict[Location, Value] = {}
        changing: dict[Any, None] = {}
        for key, actual in given.memories.items():
            first = self._first.memories[key]
            candidates = product.memory_guesses(key, self._first, given, made, self.thorough)
            made.memories[key] = next(
                (x for guess, x, link in candidates if keeps(links, guess, link)), actual
            )
            if Guess(key, "unchanged") not in self.dropped:
                continue
            changing[key] = None
            then = product.cells(key, first, first) if self.thorough else {}
            for cell, now in product.cells(key, first, made.memories[key]).items() if then else ():
                earlier[cell] = now
                keeps(facts, Guess(cell, "unchanged"), partial(self._equal, now, then[cell]))

        for location in sorted(given.words, key=lambda x: (x.side.is_target, guesses.pace(x))):
            made.words[location] = self._word(location, given.words[location], earlier, partial(keeps, links))
            if Guess(location, "unchanged") in self.dropped:
                changing[location] = None
                if not location.side.is_machine:
                    earlier[location] = made.words[location]
        for subject, *truths in guesses.facts(made.words, changing, self.thorough):
            for strength, truth in enumerate(truths):
                if keeps(facts, Guess(subject, strength), partial(self._a.both, truth, TRUE)):
                    break
        for guess, fact in product.facts(self._first, made, changing):
            keeps(facts, guess, fact)
        return cover
