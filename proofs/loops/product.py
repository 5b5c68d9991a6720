"""What the induction needs of a source and a target, whatever kind of code each is.

A *cut* is a place at which every cycle of a side is broken, and a *segment* is a run from one cut to the
next. A *configuration* is all that a run carries across a cut, as single words and as memories.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from assay.proofs.core.solving.solver import Solver
from assay.proofs.core.state.values import Value, is_set
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.proofs.core.terms.samples import Draw, Samples
from assay.spec.ir import graph
from assay.spec.ir.graph import Instruction

Cut = Any
Cuts = tuple[Cut, Cut]  # the source's, and the target's
STEADY = "steady"  # the guess that something has one value, in a language where it may stand for a set


class Side(ABC):
    """The source or the target. Its answers only guide the search, so a wrong one cannot give a proof."""

    is_target: bool
    joins: Collection[Cut] = ()  # the cuts that start no loop
    is_machine = False  # its words are never poison, and may hold narrower values

    @abstractmethod
    def rank(self, cut: Cut) -> tuple[int, ...]:
        """It rises along every edge that does not close a loop."""

    @abstractmethod
    def encloses(self, header: Cut, cut: Cut) -> bool:
        """Whether the cut lies in the header's loop."""

    @abstractmethod
    def describe(self, cut: Cut) -> str: ...

    def comparisons(self, cut: Cut) -> Sequence[Instruction]:
        """Those in a cycle with it."""
        return ()

    def ranges(self, cut: Cut) -> Mapping[Instruction, tuple[int, int]]:
        """Bounds that its phis seem to keep."""
        return {}

    def original(self, value: graph.Value) -> graph.Value:
        """That of which it is a copy, or else itself."""
        return value


class Location(NamedTuple):
    """Of a value or a cell: a word, by its index, or the bit that says it has this object or promise.

    Of a space: its size. Of a slot: the bit that says it has escaped. Of anything else: its one word.
    """

    side: Side
    holder: Hashable
    part: Hashable = None

    @property
    def may_be_poison(self) -> bool:
        return isinstance(self.part, int)


@dataclass(eq=False)
class Memory:
    """Only the product knows what `contents` are. They are those of `earlier` unless `written` holds."""

    contents: Any
    earlier: Memory | None = None
    written: Truth = TRUE

    def unwritten_since(self, a: Terms, since: Memory) -> Truth:
        written, memory = FALSE, self
        while memory is not since:
            if memory.earlier is None:
                return FALSE
            written, memory = a.either(written, memory.written), memory.earlier
        return a.negate(written)


MemoryKey = tuple[Side, Any]


class Configuration(NamedTuple):
    words: dict[Location, Value]
    memories: dict[MemoryKey, Memory]

    def joined(self, other: Configuration) -> Configuration:
        return Configuration(self.words | other.words, self.memories | other.memories)


class Arrival(NamedTuple):
    """The runs whose `rounds`th cut is this one. They made `events` events, and `run` has all they did."""

    cut: Cut
    rounds: int
    truth: Truth
    events: Node
    run: Any
    configuration: Configuration


class Segment(NamedTuple):
    """`run` has the runs that end before their last arrival, and `values` all that any run computed."""

    arrivals: list[Arrival]
    run: Any
    undefined: Truth
    values: Collection[Node]
    staying: Arrival | None = None  # at the cut where it started, having done nothing


class Start(NamedTuple):
    """`epoch` keeps the inputs of a step's external calls apart from those of other steps."""

    cuts: Cuts
    configuration: Configuration
    epoch: int


class Guess(NamedTuple):
    """`relates` says that it ties the target to the source."""

    subject: Hashable
    form: Hashable
    relates: bool = False


# A guess at a memory, what the memory then is, and the *link*: the truth that this covers the real one.
MemoryGuess = tuple[Guess, Memory, Callable[[], Truth]]


class Product(ABC):
    """Two sides, on the same inputs. `premise` holds of all of those, and `draw` gives samples of them."""

    a: Terms
    source: Side
    target: Side
    premise: Truth
    draw: Draw
    must_progress = False  # a source that runs forever with no event has undefined behaviour

    @abstractmethod
    def segments(
        self, start: Start | None, rounds: Sequence[int], given: Truth, samples: Samples
    ) -> tuple[Segment, Segment]:
        """From a pair of cuts or from the entries, each past at most so many cuts."""

    @abstractmethod
    def choices(self, source: Segment, target: Segment, samples: Samples) -> Mapping[Node, Any]:
        """A term for each open choice that the source makes in this segment."""

    @abstractmethod
    def faults_until(self, source: Arrival, target: Arrival) -> list[Truth]:
        """The ways in which the target can fail to refine the source before they arrive."""

    @abstractmethod
    def faults_at_end(self, source: Segment, target: Segment) -> list[Truth]:
        """The ways in which one of them can fail to end in these segments, or end in another way."""

    @abstractmethod
    def are_alike(self, cuts: Cuts) -> bool:
        """Whether the two look like the same place."""

    def assumptions(self, truths: Sequence[Truth]) -> Truth:
        """What else is known of the unknowns in these truths."""
        return TRUE

    def is_plainly_impossible(self, given: Truth, goals: Sequence[Truth], solver: Solver) -> bool:
        """That any goal holds, by a quick method that suits this kind of code."""
        return False

    def any_word(self, name: str, width: int, may_be_poison: bool, is_steady: bool) -> Value:
        a = self.a
        return Value(
            (a.variable(name, width),), is_set(a, a.variable(f"poison!{name}", 1)) if may_be_poison else FALSE
        )

    # Memory.

    @abstractmethod
    def any_memory(self, key: MemoryKey, label: str, epoch: Node, is_steady: bool) -> Memory: ...

    @abstractmethod
    def either_memory(self, p: Truth, x: Memory, y: Memory) -> Memory: ...

    @abstractmethod
    def memory_guesses(
        self, key: MemoryKey, start: Configuration, given: Configuration, made: Configuration, thorough: bool
    ) -> Iterator[MemoryGuess]:
        """The likeliest first. `made` has the memories that came before, which include the source's."""

    def cells(self, key: MemoryKey, first: Memory, memory: Memory) -> Mapping[Location, Value]:
        """The values in it that the other side may keep in registers. `first` is as the loop found it."""
        return {}

    def facts(
        self, start: Configuration, made: Configuration, changing: Collection[Any]
    ) -> Iterator[tuple[Guess, Callable[[], Truth]]]:
        """Other guesses. `changing` has the locations and the memories that a round may change."""
        yield from ()
