"""The induction: both functions go from cut to cut together, and an invariant holds at each pair of cuts.

In a *step*, one side, the leader, runs to its next cut, and the other to one of its next few. Unless the
source has undefined behaviour, a step must meet these obligations:

- The target has no undefined behaviour, and both make the same external calls and volatile accesses.
- If the leader ends, so does the other, as refinement requires.
- If not, the other arrives at a cut too, in a state that the invariant of that pair of cuts covers.

Pairs of cuts form a tree, in which a step leads to a new child or back to an ancestor. So an invariant may
use its ancestors' unknowns, and assume all that held on the way from them: what was computed or tested
before a loop stays known in it. A step that an ancestor's invariant does not cover weakens that invariant
(as in Houdini), and everything below it is proved again, with new unknowns.

The follower may stay where it is, but not in a step back to an ancestor. So every cycle advances both sides,
and one runs forever only if the other does.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from assay.proofs.core.open_choices import Instantiation
from assay.proofs.core.sampling import Inputs
from assay.proofs.core.solving.search import Search
from assay.proofs.core.solving.solver import Answer, Query, Solver, Status, TimeIsUp
from assay.proofs.core.state.environment import Environment
from assay.proofs.core.state.execution import Behaviour, Call, State
from assay.proofs.core.state.memory import Byte, Contents
from assay.proofs.core.state.values import Object, OutsideModel, Sort
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Node, Truth
from assay.proofs.core.terms.samples import Model, Samples
from assay.proofs.equiv.interface import other_data
from assay.proofs.ir.refinement import IrRefinement
from assay.proofs.loops.control_flow import have_one_origin, reachable
from assay.proofs.loops.invariants import Guess, Invariant
from assay.proofs.loops.segments import Arrival, Configuration, Segment, SegmentExecutor, Side
from assay.spec.ir.graph import Block

_SAMPLES = 32
_EPOCHS = 1 << 32  # between the first external calls of two steps
_GUESS_SECONDS = 1.5  # for a question whose answer the proof may do without


class NotInductive(Exception):
    """An obligation may fail."""


class _Weakened(Exception):
    def __init__(self, invariant: Invariant) -> None:
        self.invariant = invariant


class Pacing(NamedTuple):
    """The follower may pass `rounds` cuts in a step. With `by_values`, equal values decide how many."""

    target_leads: bool
    rounds: int
    by_values: bool = False


class _Edge(NamedTuple):
    truth: Truth
    source: Arrival
    target: Arrival

    @property
    def cuts(self) -> tuple[Block, Block]:
        return self.source.block, self.target.block

    @property
    def configuration(self) -> Configuration:
        return self.source.configuration.joined(self.target.configuration)


class _EndRefinement(IrRefinement):
    def may_differ(self, object: Object, ours: Contents, theirs: Contents) -> bool:
        """Memories may differ from the start of a step, so one that nothing wrote is compared too."""
        return not (object.sort is Sort.SPACE and self.source.module.spaces[str(object.name)].readonly)

    def _byte(self, x: Byte, y: Byte) -> Truth:
        """Most are the very same terms, which spares the solver."""
        return TRUE if not x.pieces and x == y else super()._byte(x, y)


class _StepRefinement(_EndRefinement):
    """Between two runs that go on."""

    def __init__(self, source: State, target: State) -> None:
        super().__init__(Behaviour(source, FALSE, (), ()), Behaviour(target, FALSE, (), ()))

    def differences(self) -> Iterator[Truth]:
        yield self.target.undefined
        yield from map(self.a.negate, self.same_events())


class _Questions(Solver):
    """Each question has a time limit of its own."""

    def allow(self, seconds: float) -> None:
        self._end = time.process_time() + seconds


class Simulation:
    """One attempt at a proof. `suspects` has the truths, in order, of states in which the sides may part."""

    def __init__(
        self, source: Side, target: Side, pacing: Pacing, clock: Solver, queries: list[Query] | None
    ) -> None:
        self._clock = clock
        self.a = Terms(lambda: self._clock.poll())
        self._sides = source, target
        self._pacing = pacing
        self._solver = _Questions(clock.seconds, queries)
        self._environment = Environment(self.a, source.module)
        self.arguments = self._environment.arguments(source.function.signature.params)
        self.inputs = Inputs(self._environment, source.function.signature.params)
        self._samples = Samples(self.inputs.draw, [Model({})] * _SAMPLES)
        self._epochs = count(_EPOCHS, _EPOCHS)
        self._choices: dict[Node, Any] = {}  # the term for each open choice of the source
        self._values: list[Node] = []  # the target's, in the latest step
        self._ancestors: dict[tuple[Block, Block], Invariant] = {}
        self._rounds = [1 if side.is_target is pacing.target_leads else pacing.rounds for side in self._sides]
        self.suspects: list[Truth] = []
        self.steps: set[str] = set()

    def prove(self) -> None:
        """Raises `NotInductive`, `OutsideModel` or `TimeIsUp`."""
        source, target = (
            SegmentExecutor(self._environment, side, 0).from_entry(self.arguments, rounds)
            for side, rounds in zip(self._sides, self._rounds, strict=True)
        )
        self._step(self._environment.premise, source, target)

    def extend(self, clock: Solver) -> None:
        """Give it more time, for questions about its suspects."""
        self._clock = clock

    # Questions.

    def _chosen(self, truth: Truth) -> Truth:
        return self.a.graph.substituted([truth], self._choices)[0]

    def find(self, given: Truth, goals: Sequence[Truth], seconds: float | None = None) -> Answer:
        """A model of `given` and any of the goals."""
        self._clock.poll()
        if not goals:
            return Answer(Status.UNSAT)
        assert not self.a.count_errors, "a shift's count must be masked"
        given, *goals = self.a.graph.substituted([given, *goals], self._choices)
        self._solver.allow(min(self._clock.seconds_left, seconds or self._clock.seconds))
        search = Search(self.a.graph, self._samples, self._solver, self._values)
        try:
            answer = search.find(given, [each for each in dict.fromkeys(goals) if each is not FALSE])
        except TimeIsUp:
            return Answer(Status.UNKNOWN)
        self.steps |= search.steps
        return answer

    def _examples(self, truth: Truth) -> Samples | None:
        """Samples among which it holds, unless the solver gave up. None if it never holds."""
        if self._samples.where(self._chosen(truth)):
            return self._samples
        status, model = self.find(truth, [TRUE], _GUESS_SECONDS)
        return None if status is Status.UNSAT else Samples(self.inputs.draw, [model])

    def _require_none(self, given: Truth, faults: Sequence[Truth]) -> None:
        violation = self._chosen(self.a.both(given, self.a.any_of(faults)))
        if self._samples.where(violation) or self.find(given, faults).status is not Status.UNSAT:
            self.suspects.append(violation)
            raise NotInductive

    # Invariants.

    def _weaken(self, invariant: Invariant, edge: _Edge, *, relations: bool) -> None:
        """Until it covers the edge. The guesses that tie the sides together are hard, and may be left out."""
        a, samples, arrival = self.a, self._samples, edge.configuration
        unexplained = None  # how many guesses had been dropped when the solver last gave no proof
        while True:
            rows = samples.where(self._chosen(edge.truth))
            cover = invariant.cover(arrival, partial(self._is_refuted, samples, rows))
            faults = {
                guess: a.negate(truth)
                for guess, truth in (cover.links | cover.facts).items()
                if truth is not TRUE and (relations or not guess.relates)
            }
            if len(invariant.dropped) == unexplained:
                hard = (x for x, fault in faults.items() if not self._never(edge.truth, fault, x))
                if (guess := next(hard, None)) is None:
                    return
                invariant.dropped.add(guess)
                continue
            seconds = self._allowance(any(guess.relates for guess in faults))
            status, model = self.find(edge.truth, list(faults.values()), seconds)
            if status is Status.UNSAT:
                return
            samples, unexplained = Samples(self.inputs.draw, [model]), len(invariant.dropped)

    def _allowance(self, is_needed: bool) -> float:
        return self._clock.seconds_left * 3 / 4 if is_needed else _GUESS_SECONDS

    def _never(self, given: Truth, fault: Truth, guess: Guess) -> bool:
        return self.find(given, [fault], self._allowance(guess.relates) / 3).status is Status.UNSAT

    def _is_refuted(self, samples: Samples, rows: Sequence[int], truth: Truth) -> bool:
        if truth is TRUE or truth is FALSE or not rows:
            return truth is FALSE
        column = samples.column(self._chosen(truth))
        return not all(column[row] for row in rows)

    def _close(self, edge: _Edge) -> None:
        """The edge leads back to an ancestor."""
        invariant = self._ancestors[edge.cuts]
        is_first, dropped = invariant.learn_from(edge.configuration), len(invariant.dropped)
        links = invariant.cover(edge.configuration, lambda truth: False).links
        for relations in (False, True):
            self._weaken(invariant, edge, relations=relations)
            if is_first or len(invariant.dropped) > dropped:
                failed = (
                    truth for guess, truth in links.items() if guess.relates and guess in invariant.dropped
                )
                self.suspects += [self._chosen(self.a.unless(edge.truth, truth)) for truth in failed]
                raise _Weakened(invariant)

    def _segments(self, cuts: dict[Side, Block], start: Configuration, epoch: int) -> Iterator[Segment]:
        """In step with the leader, the follower looks ahead only for what was hoisted out of another loop."""
        is_last = all(reachable([cut]) & set(side.cuts) <= {cut} for side, cut in cuts.items())
        for side, rounds in zip(self._sides, self._rounds, strict=True):
            executor = SegmentExecutor(self._environment, side, epoch)
            yield executor.from_cut(
                cuts[side], start, 1 if is_last and not self._pacing.by_values else rounds
            )

    def _descend(self, edge: _Edge) -> None:
        """The edge leads to a new pair of cuts."""
        cuts = dict(zip(self._sides, edge.cuts, strict=True))
        relation = _StepRefinement(edge.source.state, edge.target.state)
        invariant = Invariant(self._environment, cuts, edge.configuration, relation)
        self._ancestors[edge.cuts] = invariant
        try:
            while True:
                epoch = next(self._epochs)
                start, facts, _ = invariant.most_general(epoch)
                source, target = self._segments(cuts, start, epoch)
                try:
                    given = self.a.all_of((edge.truth, *dict.fromkeys(facts.values())))
                    return self._step(given, source, target)
                except _Weakened as weakened:
                    if weakened.invariant is not invariant:
                        raise
                self._weaken(invariant, edge, relations=True)
        finally:
            del self._ancestors[edge.cuts]

    # Steps.

    def _likeness(
        self, leader: Arrival, samples: Samples, rows: Sequence[int], other: Arrival
    ) -> tuple[int, ...]:
        """The best partner for the leader's arrival has the greatest."""

        def column(term: Any) -> tuple[int, ...]:
            whole = samples.column(self._chosen(term))
            return tuple(whole[row] for row in rows)

        named = have_one_origin(leader.block, other.block)
        if not self._pacing.by_values:
            return named, -other.rounds
        theirs = {column(value.bits) for value in other.configuration.words.values()}
        phis = set(leader.block.phis)
        equal = sum(
            column(x.bits) in theirs for each, x in leader.configuration.words.items() if each.holder in phis
        )
        events = {column(each.state.event_count.get(each.state.root)) for each in (leader, other)}
        return all(column(other.truth)), -len(events), equal, other.rounds > 0, named, -other.rounds

    def _edges(self, given: Truth, leader: Arrival, follower: Segment) -> Iterator[_Edge]:
        """Together they have every run of `given` in which the leader makes this arrival."""
        a, rest = self.a, self.a.both(given, leader.truth)
        if (samples := self._examples(rest)) is None:
            return
        likeness = partial(self._likeness, leader, samples, samples.where(self._chosen(rest)))
        staying = [follower.staying] if follower.staying and self._pacing.by_values else []
        for other in sorted((*follower.arrivals, *staying), key=likeness, reverse=True):
            pair = (other, leader) if self._pacing.target_leads else (leader, other)
            edge = _Edge(a.both(rest, other.truth), *pair)
            if (other.rounds or edge.cuts not in self._ancestors) and self._examples(edge.truth) is not None:
                yield edge
                if self._examples(rest := a.unless(rest, other.truth)) is None:
                    return
        self._require_none(rest, [TRUE])

    def _instantiate_choices(self, source: State, target: State) -> None:
        self._values = list(target.values)
        for choice, term in Instantiation(source, target, self._samples).images.items():
            self._choices[choice] = self._chosen(term)

    def _urgency(self, edge: _Edge) -> tuple[int, int]:
        """Edges that may weaken the newest invariants come first, since that undoes all work below them."""
        returns = reachable([edge.source.block])
        for depth, cuts in enumerate(reversed(self._ancestors)):
            if cuts == edge.cuts or (edge.cuts not in self._ancestors and cuts[0] in returns):
                return depth, cuts != edge.cuts
        return len(self._ancestors), 0

    def _step(self, given: Truth, source: Segment, target: Segment) -> None:
        a, ours, theirs = self.a, source.ending.state, target.ending.state
        calls = any(isinstance(each.what, Call) for each in ours.events)
        if calls and other_data(ours.module, theirs.module):
            raise OutsideModel("a call could read data that differ")
        self._instantiate_choices(ours, theirs)
        given, values = a.unless(given, ours.undefined), self._values
        leader, follower = (target, source) if self._pacing.target_leads else (source, target)
        edges = [edge for each in leader.arrivals for edge in self._edges(given, each, follower)]
        for edge in sorted(edges, key=self._urgency):
            (self._close if edge.cuts in self._ancestors else self._descend)(edge)
            self._values = values
        for edge in edges:
            self._require_none(
                edge.truth, list(_StepRefinement(edge.source.state, edge.target.state).differences())
            )
        ends = a.unless(given, a.any_of(each.truth for each in leader.arrivals))
        violations = _EndRefinement(source.ending, target.ending).violations()
        self._require_none(ends, [ours.unfinished, theirs.unfinished, *violations])
