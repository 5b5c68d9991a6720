"""Running a translated function from a cut to the next.

Every segment runs the translation's entry, which makes the arguments and judges the result. Where that calls
the function, the segment starts at its cut instead. A run has no objects of its own, so a configuration has
only the live values, the bytes of the caller's objects, and which of those have been freed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from assay.bridges.llvm.translate.primitives import OpenFunction, Primitive
from assay.proofs.core.state.paths import Path, Register
from assay.proofs.core.state.values import Value
from assay.proofs.core.terms.node import FALSE, Node, Truth
from assay.proofs.ir.executor import Returned, Values
from assay.proofs.llvm.contents import Write
from assay.proofs.llvm.environment import Environment
from assay.proofs.llvm.induction.undef_sets import UndefSets
from assay.proofs.llvm.run import Run
from assay.proofs.loops.blocks import BlockSide, CutExecutor
from assay.proofs.loops.product import Arrival, Configuration, Location, Memory, MemoryKey, Start
from assay.spec.ir import graph
from assay.spec.ir.graph import Block, Function, Instruction, definition
from assay.spec.ops import table

BYTES, FREES = "bytes", "frees"  # the two memories
Free = tuple[Path, Callable[[Node], Truth]]
_COPYING = {Primitive.USE: 1, Primitive.DEFINED: 2, Primitive.FREEZE: 1, Primitive.WITHOUT_POISON: 1}


@dataclass(eq=False)
class Log:
    """The contents of a memory, as the writes or the frees that made it. The latest start at `new`."""

    entries: Sequence[Any]
    new: int = 0


def body_of(translation: OpenFunction) -> Function:
    return translation.module.functions[f"@{translation.source.name}"]


class TranslatedSide(BlockSide):
    def __init__(self, translation: OpenFunction, cuts: Collection[Block], is_target: bool) -> None:
        super().__init__(body_of(translation), cuts, is_target)
        self.translation = translation

    def comparisons(self, cut: Block) -> Sequence[Instruction]:
        """The translation's own checks have no names."""
        return [each for each in super().comparisons(cut) if each.name]

    def original(self, value: graph.Value) -> graph.Value:
        while made := definition(value):
            site = self.translation.sites.get(made.callee) if made.callee else None
            if site and site.primitive in _COPYING:
                value = made.operands[_COPYING[site.primitive] + made.results.index(value)]
            elif made.op.opcode is table.SELECT and made.operands[1] is made.operands[2]:
                value = made.operands[1]
            elif made.op.opcode is table.PHI and len(made.incoming) == 1:
                value = made.operands[0]
            else:
                break
        return value


class SegmentRun(Run, CutExecutor):
    """`made` has its choices, and `staying` is its arrival at the cut where it starts."""

    side: TranslatedSide

    def __init__(
        self,
        environment: Environment,
        side: TranslatedSide,
        sets: UndefSets,
        start: Start | None,
        rounds: int,
    ) -> None:
        self.side, self._sets, self._start, self._rounds = side, sets, start, rounds
        self._resumed: dict[graph.Value, Value] = {}
        self.arrivals: list[Arrival] = []
        self.staying: Arrival | None = None
        first = len(sets.choices.made)
        super().__init__(environment, side.translation, 0, sets.choices)
        self.made = list(sets.choices.made)[first:]

    def call(self, path: Path, function: Function, arguments: Sequence[Value]) -> Returned:
        if function is not self.side.function:
            return super().call(path, function, arguments)
        if self._start is None:
            block, known = (
                function.entry,
                dict[graph.Value, Value](zip(function.params, arguments, strict=True)),
            )
        else:
            block, known = self._start.cuts[self.side.is_target], self._resume(self._start)
        if self._start or self.side.is_target:
            self.staying = self.arrival(path, block, 0, known)
        self.arrivals, returned = self.run_to_cuts(path, block, known, self._rounds)
        return self._merged(path, returned, function.signature.results)

    def _resume(self, start: Start) -> Values:
        side, (words, memories) = self.side, start.configuration
        self.objects.outer.log = list(memories[side, BYTES].contents.entries)
        self.objects.frees = list(memories[side, FREES].contents.entries)
        self.outside.count = Register(self.e.word(start.epoch))
        self._described.clear()
        for value in side.live[start.cuts[side.is_target]]:
            word = words[Location(side, value, 0)]
            bits, poison = self._sets.opened((word.bits, word.poison))
            self._resumed[value] = Value((bits,), poison)
            self.state.values[bits] = None
        return dict(self._resumed)

    def _carried(self, block: Block, known: Values) -> dict[Location, Value]:
        """A cut forgets how the `undef`s of two lanes are related, so the source gives up shared ones."""
        terms = {each: (known[each].bits, known[each].poison) for each in self.side.live[block]}
        uses = Counter(x for each in terms.values() for x in self.choices.undefs(each))
        shared = {x: self.a.word(0, x.width) for x, n in uses.items() if n > 1 and not self.side.is_target}
        words = {}
        for value, parts in terms.items():
            if self._start and known[value] is self._resumed.get(value):
                word = self._start.configuration.words[Location(self.side, value, 0)]
            else:
                bits, poison = self._sets.indexed(self._g.substituted(parts, shared))
                word = Value((bits,), poison)
            words[Location(self.side, value, 0)] = word
        return words

    def _memory(self, path: Path, name: str, entries: Sequence[Write] | Sequence[Free]) -> Memory:
        """Each entry starts with its path."""
        earlier = self._start and self._start.configuration.memories[self.side, name]
        old = earlier.contents.entries if earlier else ()
        given = ((each[0].given(path), each) for each in entries[len(old) :])
        new = [with_truth(self.e, each, truth) for truth, each in given if truth is not FALSE]
        return Memory(Log([*old, *new], len(old)), earlier, self.a.any_of(each[0].truth for each in new))

    def _so_far(self, path: Path) -> SegmentRun:
        """As a run that has not ended. What the source does later in the segment may justify the target."""
        run = copy(self)
        run.state, run.outside, run.aliasing = copy(self.state), copy(self.outside), copy(self.aliasing)
        run.state.outside, run.outside.count = (
            dict(self.state.outside),
            Register(self.outside.count.get(path)),
        )
        run.returns, run.unwinds = FALSE, []
        if self.side.is_target:
            run.gaps, run.outside.calls = list(self.gaps), list(self.outside.calls)
            run.aliasing.accesses = list(self.aliasing.accesses)
        faults = (self.state.undefined, self.outside.undefined, *(truth for truth, _ in self.unseen_faults))
        run.undefined = self.a.any_of(faults)
        return run

    def arrival(self, path: Path, block: Block, rounds: int, known: Values) -> Arrival:
        memories: dict[MemoryKey, Memory] = {
            (self.side, BYTES): self._memory(path, BYTES, self.objects.outer.log),
            (self.side, FREES): self._memory(path, FREES, self.objects.frees),
        }
        configuration = Configuration(self._carried(block, known), memories)
        return Arrival(
            block, rounds, path.truth, self.outside.count.get(path), self._so_far(path), configuration
        )

    def spanning_promises(self, source: SegmentRun) -> list[Truth]:
        """The ways in which the target may break a promise that no one segment shows.

        Two of its accesses break `noalias` only if the source's do, provided that the source makes each too.
        """
        a, g = self.a, self._g
        faults = [truth for truth, _, _ in self._stored]
        for run in (x for x in (self, source) if x._has_noalias):
            faults += [a.unless(p, g.is_zero(g.extract(limits, 8, 8))) for p, limits in run.aliasing.escapes]
        for y in self.aliasing.accesses if self._has_noalias else ():
            theirs = (y.place.bits, y.place.object, g.extract(y.place.limits, 8, 8), y.size)
            matches = (
                a.all_of((x.truth, *map(g.equal, ours, theirs)))
                for x in source.aliasing.accesses
                if x.writes >= y.writes
                for ours in [(x.place.bits, x.place.object, g.extract(x.place.limits, 8, 8), x.size)]
            )
            faults.append(a.unless(y.truth, a.any_of(matches)))
        return faults


def with_truth(environment: Environment, entry: Any, truth: Truth) -> Any:
    """A write or a free that happens in just these runs."""
    path = Path(environment.a, truth)
    return entry._replace(path=path) if isinstance(entry, Write) else (path, entry[1])
