"""The induction: both sides go from cut to cut together, and an invariant holds at each pair of cuts.

In a *step*, one side, the leader, runs to its next cut, and the other to one of its next few. Unless the
source has undefined behaviour, a step must meet these obligations:

- The target has no undefined behaviour, and both make the same external calls and volatile accesses.
- If the leader ends, so does the other, as refinement requires.
- If not, the other arrives at a cut too, in a state that the invariant of that pair of cuts covers.

Loops are proved from the outside in, and one after another. So an invariant may use the unknowns of all that
came before it, and assume what held on the way: what was computed or tested before a loop stays known in it.
A step that goes back to an enclosing pair, in a state that its invariant does not cover, weakens that
invariant (as in Houdini), and the whole loop is proved again, with new unknowns.

The follower may stay where it is, but not in a step that goes back. So every cycle advances both sides, and
one runs forever only if the other does. Only a source that must make progress may go round alone.

Two things save time. A loop that holds others is first *rehearsed* on samples alone, until its invariant
stops weakening; a rehearsal proves nothing. And a loop is treated *thoroughly*, with guesses at bounds and
with the follower looking further ahead, only after an obligation in it has failed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from assay.proofs.core.solving.solver import Query, Status
from assay.proofs.core.terms.node import FALSE, TRUE, Truth, cone
from assay.proofs.core.terms.samples import Samples
from assay.proofs.loops.edges import Context, Edge, extended, merged, relevant_context
from assay.proofs.loops.invariants import Invariant
from assay.proofs.loops.product import Arrival, Cut, Cuts, Guess, Location, Product, Segment, Start
from assay.proofs.loops.questions import GUESS_SECONDS, Allowance, Examples, Questions
from assay.proofs.loops.shared_words import with_shared_words

_EPOCHS = 1 << 32  # between the first external calls of two steps
_LARGE_TRUTH = 400  # terms, from which the solver is not asked for an example


class NotInductive(Exception):
    """An obligation may fail. The text says which."""


class _Weakened(Exception):
    def __init__(self, invariant: Invariant) -> None:
        self.invariant = invariant


class Pacing(NamedTuple):
    """The follower may pass `rounds` cuts in a step. With `by_values`, equal values decide how many.

    Sides that are `in_step` have the same loops. Those of machine code show only as its jump tables are read.
    """

    target_leads: bool
    rounds: int
    by_values: bool = False
    in_step: bool = False


@dataclass
class _Experience:
    """What is kept about a loop from one round of the loops around it to the next."""

    thorough: bool = False
    rehearsed: bool = False
    dropped: set[Guess] = field(default_factory=set)


class _Step(NamedTuple):
    """Each obligation has what is given, the faults that must not then happen, and what one would mean."""

    edges: list[Edge]
    obligations: list[tuple[Truth, list[Truth], str]]
    samples: Samples


class Simulation:
    """One attempt at a proof.

    `suspects` has the truths, in order, of states in which the sides may part. `endings` has each of the
    source's segments, with the truth that the run ends in it, without undefined behaviour.
    """

    def __init__(
        self, product: Product, pacing: Pacing, clock: Allowance, queries: list[Query] | None
    ) -> None:
        self.product = product
        self.questions = Questions(product, clock, queries)
        self._a = product.a
        self._pacing = pacing
        self._leader = product.target if pacing.target_leads else product.source
        self._guide = product.source if pacing.in_step else self._leader  # whose loops are the nest
        self._epochs = count(_EPOCHS, _EPOCHS)
        self._enclosing: dict[Cuts, Invariant] = {}
        self._experience = defaultdict[tuple[Cuts, ...], _Experience](_Experience)
        self._rehearsing = False
        self._pairs: dict[Cut, Cut] = {}  # the follower's cut for each of the leader's
        self._unshared: set[tuple[Cuts, Location]] = set()
        self.suspects: list[Truth] = []
        self.endings: list[tuple[Segment, Truth]] = []

    def prove(self) -> None:
        """Raises `NotInductive`, `OutsideModel` or `TimeIsUp`."""
        while True:
            try:
                edges = self._settle(self._step(None, (), self.questions.samples))
            except NotInductive:
                if not self._escalate():
                    raise
                continue
            try:
                self._explore(edges, None)
                return
            except NotInductive:
                loops = [each for key, each in self._experience.items() if key]
                if all(each.thorough for each in loops):
                    raise
                self._escalate()
                for each in loops:
                    each.thorough, each.dropped = True, set()

    @property
    def _here(self) -> _Experience:
        return self._experience[tuple(self._enclosing)]

    def _escalate(self) -> bool:
        """Treat the current loop thoroughly from now on, and say whether that is new."""
        if self._here.thorough:
            return False
        self._pairs.clear()
        self._here.thorough, path = True, tuple(self._enclosing)
        for key, each in self._experience.items():
            if key[: len(path)] == path:
                each.rehearsed, each.dropped = False, set()
        return True

    # Invariants.

    def _examples(self, edge: Edge, thorough: bool) -> Examples | None:
        """None if no run takes it. Unless it is thorough, they may break the older parts of the context."""
        questions = self.questions
        found: Examples | None
        if thorough:
            return questions.examples(self._a.all_of(edge.context), edge.samples)
        if len(cone((edge.latest,))) > _LARGE_TRUTH:
            found = questions.where(TRUE, questions.samples)
        elif (found := questions.examples(edge.latest, questions.samples)) is None:
            return None
        for each in reversed(edge.context):
            found = fewer if (fewer := questions.where(each, found)).rows else found
        return found

    def _is_refuted(self, examples: Examples, truth: Truth) -> bool:
        return truth is FALSE or (truth is not TRUE and not all(self.questions.column(examples, truth)))

    def _weaken(self, invariant: Invariant, edge: Edge, examples: Examples, *, relations: bool) -> None:
        """Until it covers the edge. The guesses that tie the sides together are hard, and may be left out."""
        a, questions, whole = self._a, self.questions, self._a.all_of(edge.context)
        unexplained = None  # how many guesses had been dropped when the solver last gave no proof
        while True:
            cover = invariant.cover(edge.configuration, partial(self._is_refuted, examples))
            faults = {
                guess: a.negate(truth)
                for guess, truth in (cover.links | cover.facts).items()
                if truth is not TRUE and (relations or not guess.relates)
            }
            if self._rehearsing:
                return
            given = whole
            if faults and not invariant.thorough and not any(guess.relates for guess in faults):
                given = questions.nearest(whole, list(faults.values()))
            if len(invariant.dropped) == unexplained:
                hard = (x for x, fault in faults.items() if not self._never(given, fault, x))
                if (guess := next(hard, None)) is None:
                    return
                invariant.dropped.add(guess)
                continue
            seconds = self._allowance(any(guess.relates for guess in faults))
            status, model = questions.find(given, list(faults.values()), seconds)
            if status is Status.UNSAT:
                return
            examples, unexplained = (
                questions.where(given, questions.completions(model)),
                len(invariant.dropped),
            )
            failed = (x for guess, x in faults.items() if guess.relates and questions.where(x, examples).rows)
            self.suspects += [questions.chosen(a.both(given, each)) for each in failed]

    def _allowance(self, is_needed: bool) -> float:
        return self.questions.clock.seconds_left * 3 / 4 if is_needed else GUESS_SECONDS

    def _never(self, given: Truth, fault: Truth, guess: Guess) -> bool:
        return self.questions.find(given, [fault], self._allowance(guess.relates) / 3).status is Status.UNSAT

    def _close(self, edge: Edge) -> None:
        """The edge leads back to an enclosing pair."""
        invariant, path = self._enclosing[edge.cuts], tuple(self._enclosing)
        thorough = self._experience[path[: path.index(edge.cuts) + 1]].thorough
        if (examples := self._examples(edge, thorough)) is None:
            return
        invariant.latest = edge.configuration
        if invariant.is_exact:
            invariant.learn_from(edge.configuration, partial(self.questions.column, examples))
            invariant.cover(edge.configuration, partial(self._is_refuted, examples))
            raise _Weakened(invariant)
        dropped = len(invariant.dropped)
        invariant.cover(edge.configuration, partial(self._is_refuted, examples))
        for relations in (False, True)[not thorough :]:
            if len(invariant.dropped) == dropped:
                self._weaken(invariant, edge, examples, relations=relations)
        if len(invariant.dropped) > dropped:
            raise _Weakened(invariant)

    # Loops.

    def _inside(self, edges: list[Edge], cuts: Cuts | None) -> list[Edge]:
        """Those to another pair within this pair's loop."""
        return [
            each
            for each in edges
            if each.cuts not in self._enclosing
            and (
                cuts is None
                or self._guide.encloses(cuts[self._guide.is_target], each.cuts[self._guide.is_target])
            )
        ]

    def _explore(self, edges: list[Edge], cuts: Cuts | None) -> list[Edge]:
        """Prove all that follows within the loop of these cuts, and give the edges that leave it."""
        while inside := self._inside(edges, cuts):
            first = min(inside, key=lambda each: self._guide.rank(each.cuts[self._guide.is_target]))
            alike = [each for each in inside if each.cuts == first.cuts]
            share = partial(with_shared_words, self.questions, self._a, self._unshared, self._rehearsing)
            shared = list(map(share, alike))
            is_join = first.cuts[0] in self.product.source.joins
            later = self._join(shared) if is_join else self._enter(merged(self.product, shared))
            edges = [each for each in edges if each not in alike] + later
        return edges

    def _join(self, edges: list[Edge]) -> list[Edge]:
        """Take the step from a pair of cuts that starts no loop. Only memory is generalised there."""
        whole, dropped, none = merged(self.product, edges), set[Guess](), Examples(self.questions.samples, ())
        invariant = Invariant(self.product, whole.cuts, whole.configuration, dropped, thorough=False)
        invariant.learn_from(whole.configuration, partial(self.questions.column, none))
        ways = [
            replace(x, configuration=x.configuration._replace(words=whole.configuration.words)) for x in edges
        ]
        for each in ways:
            invariant.cover(each.configuration, partial(self._is_refuted, none))
        settled = None
        while settled != len(dropped):
            settled = len(dropped)
            for each in ways:
                self._weaken(invariant, each, none, relations=True)
        start, facts, _ = invariant.most_general(epoch := next(self._epochs), lambda unknown, terms: None)
        context = extended(relevant_context(whole), *facts.values())
        return self._settle(self._step(Start(whole.cuts, start, epoch), context, whole.samples))

    def _enter(self, edge: Edge) -> list[Edge]:
        """Prove the loop that the edge leads to, and give the edges that leave it."""
        edge.context, here = relevant_context(edge), self._experience[*self._enclosing, edge.cuts]
        try:
            while True:
                self._enclosing[edge.cuts] = Invariant(
                    self.product, edge.cuts, edge.configuration, here.dropped, here.thorough
                )
                try:
                    return self._go_round(edge, here)
                except NotInductive:
                    if not self._escalate():
                        raise
        finally:
            del self._enclosing[edge.cuts]

    def _go_round(self, edge: Edge, here: _Experience) -> list[Edge]:
        invariant, outer, is_ready = self._enclosing[edge.cuts], self._rehearsing, False
        if (examples := self._examples(edge, here.thorough)) is None:
            return []
        samples = examples.samples if here.thorough else edge.samples
        while True:
            if not invariant.is_exact:
                self._weaken(invariant, edge, examples, relations=True)
            epoch = next(self._epochs)
            start, facts, _ = invariant.most_general(epoch, partial(self.questions.imitate, samples))
            context = extended(edge.context, *facts.values())
            step = self._step(Start(edge.cuts, start, epoch), context, samples)
            rehearses = not is_ready and bool(self._inside(step.edges, edge.cuts))
            self._rehearsing = outer or rehearses
            try:
                exits = self._explore(self._settle(step), edge.cuts)
            except _Weakened as weakened:
                if weakened.invariant is not invariant:
                    raise
                is_ready = here.rehearsed
                continue
            finally:
                self._rehearsing = outer
            is_ready = here.rehearsed = True
            if outer or not rehearses:
                return exits

    # Steps.

    def _settle(self, step: _Step) -> list[Edge]:
        """Check the step, and give the edges that lead to new pairs of cuts."""
        questions, depths = self.questions, {cuts: depth for depth, cuts in enumerate(self._enclosing)}
        for edge in sorted((x for x in step.edges if x.cuts in depths), key=lambda each: -depths[each.cuts]):
            self._close(edge)
        for by_solver in (False, True)[: 2 - self._rehearsing]:
            for given, faults, meaning in step.obligations:
                violation = self._a.both(given, self._a.any_of(faults))
                if by_solver:
                    status = questions.find(given, faults).status
                else:
                    status = Status.SAT if questions.where(violation, step.samples).rows else Status.UNSAT
                if status is not Status.UNSAT:
                    self.suspects.append(questions.chosen(violation))
                    place = self.product.source.describe([*depths][-1][0]) if depths else "the entry"
                    doubt = "" if status is Status.SAT else "the solver could not rule out that "
                    raise NotInductive(f"{doubt}after {place} {meaning}")
        return [each for each in step.edges if each.cuts not in depths]

    def _likeness(self, leader: Arrival, examples: Examples, other: Arrival) -> tuple[int, ...]:
        """The best partner for the leader's arrival has the greatest."""
        column = partial(self.questions.column, examples)
        source, target = self._in_order(leader, other)
        named, together = self.product.are_alike((source.cut, target.cut)), all(column(other.truth))
        if not self._pacing.by_values:
            return together, named, -other.rounds
        sought, held = (source, target) if self._leader.is_machine else (leader, other)
        theirs = {tuple(column(value.bits)) for value in held.configuration.words.values()}
        missing = sum(
            tuple(column(value.bits)) not in theirs
            for location, value in sought.configuration.words.items()
            if location.may_be_poison and (self._leader.is_machine or location.holder in leader.cut.phis)
        )
        in_step = column(leader.events) == column(other.events)
        if self._leader.is_machine:
            return together, in_step, named, -missing, other.rounds > 0, -other.rounds
        return together, in_step, -missing, other.rounds > 0, named, -other.rounds

    def _in_order(self, leader: Arrival, follower: Arrival) -> tuple[Arrival, Arrival]:
        return (follower, leader) if self._pacing.target_leads else (leader, follower)

    def _cuts(self, leader: Arrival, follower: Arrival) -> Cuts:
        source, target = self._in_order(leader, follower)
        return source.cut, target.cut

    def _partners(
        self, given: Truth, leader: Arrival, follower: Segment, samples: Samples
    ) -> Iterator[tuple[Arrival, Truth]]:
        """The follower's arrivals that go with this one, each with what tells its runs from the others'."""
        a, questions, rest = self._a, self.questions, self._a.both(given, leader.truth)
        candidates, others = list(follower.arrivals), TRUE
        if staying := follower.staying:
            may_loop_alone = self.product.must_progress and not self._pacing.target_leads
            candidates += [staying] * (may_loop_alone or self._cuts(leader, staying) not in self._enclosing)
        if (examples := questions.examples(rest, samples)) is None:
            return
        for other in sorted(candidates, key=partial(self._likeness, leader, examples), reverse=True):
            if questions.examples(a.all_of((rest, others, other.truth)), examples.samples) is not None:
                yield other, others
                others = a.unless(others, other.truth)
                if questions.examples(a.both(rest, others), examples.samples) is None:
                    return

    def _partner(
        self, given: Truth, leader: Arrival, follower: Segment, samples: Samples
    ) -> Iterator[tuple[Arrival, Truth]]:
        """Where the two keep in step, each of the leader's cuts has one."""
        same = [each for each in follower.arrivals if each.truth is leader.truth]
        paired = [each for each in follower.arrivals if each.cut == self._pairs.get(leader.cut)]
        named = [x for x in follower.arrivals if self.product.are_alike(self._cuts(leader, x))]
        if len(candidates := same or paired[:1] or (named if len(named) == 1 else follower.arrivals)) > 1:
            if (examples := self.questions.examples(self._a.both(given, leader.truth), samples)) is None:
                return
            candidates = [max(candidates, key=partial(self._likeness, leader, examples))]
        for each in candidates:
            self._pairs.setdefault(leader.cut, each.cut)
            yield each, TRUE

    def _step(self, start: Start | None, context: Context, samples: Samples) -> _Step:
        a, product, questions, pacing = self._a, self.product, self.questions, self._pacing
        ahead = pacing.rounds if pacing.by_values or self._here.thorough else 1
        rounds = (ahead, 1) if pacing.target_leads else (1, ahead)
        source, target = product.segments(start, rounds, a.all_of(context), samples)
        questions.instantiate(product.choices(source, target, questions.samples))
        questions.note_values(source.values, target.values)
        context = extended(context, a.negate(source.undefined))
        given, step = a.all_of(context), _Step([], [], samples)
        leader, follower = (target, source) if pacing.target_leads else (source, target)
        for arrival in leader.arrivals:
            alone = arrival.truth
            partners = self._partners if pacing.by_values else self._partner
            for other, others in partners(given, arrival, follower, samples):
                ours, theirs = self._in_order(arrival, other)
                latest, alone = a.all_of((arrival.truth, others, other.truth)), a.unless(alone, other.truth)
                reached = ours.configuration.joined(theirs.configuration)
                step.edges.append(
                    Edge((ours.cut, theirs.cut), reached, extended(context, latest), latest, samples)
                )
                faults = product.faults_until(ours, theirs)
                step.obligations.append(
                    (a.both(given, latest), faults, "the target may fault, or call otherwise")
                )
            step.obligations.append((given, [alone], "the two may take different paths"))
        ends = a.unless(given, a.any_of(each.truth for each in leader.arrivals))
        step.obligations.append((ends, product.faults_at_end(source, target), "the two may end differently"))
        self.endings.append((source, ends))
        return step
