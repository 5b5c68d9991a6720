"""Proving that each round of a guarded loop does what one or several iterations of the original loop do.

After `k` rounds, each counter of the guarded loop has moved by `k` strides, and `k` is within the count that
the guard worked out. The original's state is a function of that state. For a main loop the function is the
code that hands over to the original, which covers a reduction with no guess. All of this is checked.

Two things are assumed while a round runs, and then proved from the guard alone. The original's addresses are
a main loop's pointers plus constants. And in a vectorised loop, different pointers touch different bytes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from assay.fastimpl.analysis.induction import Induction
from assay.fastimpl.analysis.loops import Loops
from assay.fastimpl.passes.editing.builder import Builder
from assay.fastimpl.passes.loops.guard import Guard
from assay.fastimpl.passes.loops.spans import Spans
from assay.proofs.core.open_choices import Instantiation
from assay.proofs.core.refinement import ObjectView
from assay.proofs.core.solving.solver import Query, Status
from assay.proofs.core.state.environment import Environment
from assay.proofs.core.state.execution import State
from assay.proofs.core.state.memory import SeparateContents
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, OutsideModel, Value, is_set, lanes_of, poison
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE, Kind, Node, Truth, cone, known, signed, terms_of
from assay.proofs.ir.executor import Values
from assay.proofs.ir.operations import perform
from assay.proofs.ir.refinement import IrRefinement
from assay.proofs.loops.functions import FunctionProduct, going_on
from assay.proofs.loops.guarded.regions import Outlined
from assay.proofs.loops.guarded.runs import ASSOCIATIVE, IDEMPOTENT, Parts, Rebased, Run
from assay.proofs.loops.questions import GUESS_SECONDS, Allowance, Questions
from assay.proofs.loops.segments import FunctionSide
from assay.proofs.loops.simulation import NotInductive
from assay.spec.ir import graph
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Instruction
from assay.spec.ir.types import I64
from assay.spec.ops import table
from assay.spec.ops.opcode import Op

_MOST_ITERATIONS = 64  # in a round
_ROUND_BITS = 32
_INDEX_WIDTHS = (64, 32, 16, 8)


def _as_it_is(base: Node) -> Node:
    return base


class GuardedLoop(NamedTuple):
    """The entry goes to `fallback` if the guard fails. `fast` and `original` are the loops' headers."""

    region: Outlined
    fallback: Block
    fast: Block
    original: Block


class Proof(ABC):
    """The source is the region with a guard that always fails, and the target is the region as it is."""

    def __init__(self, loop: GuardedLoop, clock: Allowance, queries: list[Query] | None) -> None:
        region, _, self._fast, self._original = self._loop = loop
        self._a = Terms(clock.poll)
        cuts = [self._fast, self._original, *region.exits]
        self._side = side = FunctionSide(region.module, region.function.name, cuts, {}, is_target=True)
        self._environment = Environment(self._a, region.module)
        self._product = FunctionProduct(self._environment, side, side)
        self._questions = Questions(self._product, clock, queries)
        self._parts: Parts = defaultdict(dict)
        self._is_vectorised = False
        self._strides: dict[graph.Value, list[Node]] = {}  # of the counters

    # Guesses.

    @abstractmethod
    def _study(self, first: Values, entry: Run) -> None:
        """From the guarded loop's first state, and the run that led to it."""

    @abstractmethod
    def _is_due(self, rounds: Node) -> Truth:
        """A truth that holds if the loop goes on after so many."""

    @abstractmethod
    def _original_state(self, state: Values, start: Values) -> Values:
        """That which goes with this one of the guarded loop. `start` is its first."""

    @abstractmethod
    def _round(self, ours: Values, theirs: Values, rounds: Node) -> tuple[Run, Run]:
        """The source's run and the target's, from these states."""

    def _unknowns(self, use: int, first: Values) -> Values:
        """They are numbered after the arguments."""
        phis, unknowns = self._fast.phis, Values()
        for at, phi in enumerate(phis, len(self._product.arguments) + use * len(phis)):
            value = self._environment.argument(at, I64 if phi.type.is_pointer else phi.type)
            unknowns[phi] = value._replace(objects=first[phi].objects)
        return unknowns

    def _find_strides(self, first: Values) -> None:
        g, unknowns = self._a.graph, self._unknowns(0, first)
        after = self._runner().run(self._fast, first | unknowns).stop(self._fast).known
        moving = {word for value in unknowns.values() for word in value.words}
        for phi, value in unknowns.items():
            strides = list(map(g.subtract, after[phi].words, value.words))
            if not any(each in moving or each.kind is Kind.ENTRY for each in cone(strides)):
                self._strides[phi] = strides

    def _state(self, first: Values, rounds: Node, others: Values) -> Values:
        """A host pointer stays in its object."""
        g = self._a.graph
        state = first | {phi: others[phi]._replace(objects=first[phi].objects) for phi in self._fast.phis}
        for phi, strides in self._strides.items():
            travel = (g.multiply(g.zext(rounds, each.width), each) for each in strides)
            state[phi] = first[phi]._replace(words=tuple(map(g.add, first[phi].words, travel)))
        return state

    # Comparing values and memory.

    def _leaves(self, op: Op, root: Node) -> Counter[Node]:
        found, pending = Counter[Node](), [root]
        while pending:
            self._a.poll()
            if (node := pending.pop()) in self._parts[op]:
                pending += self._parts[op][node]
            elif op is not table.XOR.bare or known(node) != 0:
                found[self._questions.chosen(node)] += 1
        return Counter(found.keys()) if op in IDEMPOTENT else found

    def _same(self, x: Node, y: Node) -> Truth:
        """A truth that implies it. Two reductions are equal if their terms are, in any order."""
        a, column = self._a, self._questions.samples.column
        for op in (op for op in ASSOCIATIVE if x is not y and y in self._parts[op]):
            ours, theirs = (self._leaves(op, each) for each in (x, y))
            one, other = (sorted(each.elements(), key=column) for each in (ours - theirs, theirs - ours))
            if list(map(column, one)) == list(map(column, other)):
                return a.all_of(map(a.same, one, other))
        return a.same(x, y)

    def _differences(self, ours: Values, theirs: Values) -> Iterator[Truth]:
        """The truths that one of theirs may not stand for ours."""
        a = self._a
        for holder, value in ours.items():
            lanes = (lanes_of(a, each, holder.type) for each in (value, theirs[holder]))
            for x, y in zip(*lanes, strict=True):
                objects = (
                    a.just_one(x.objects.get(each, FALSE), y.objects.get(each, FALSE))
                    for each in {**x.objects, **y.objects}
                )
                others = (y.poison, a.negate(self._same(x.bits, y.bits)), *objects)
                yield from (a.unless(each, x.poison) for each in others)

    def _within(self, runs: Sequence[Run], object: Object, base: Node) -> Truth:
        return self._a.any_of(run.memory.within.get((object, base), FALSE) for run in runs)

    def _overlaps(self, runs: Sequence[Run]) -> Iterator[Truth]:
        for object in self._environment.objects:
            for contents in (run.state.contents(object) for run in runs):
                for *bases, truth in contents.overlaps() if isinstance(contents, SeparateContents) else ():
                    yield self._a.all_of((truth, *(self._within(runs, object, each) for each in bases)))

    def _memory_differences(self, runs: Sequence[Run], paths: Sequence[Path]) -> Iterator[Truth]:
        """Vectors store other pieces than the original does, so each byte that either stored is compared."""
        a, refinement = self._a, IrRefinement(*(going_on(each.state) for each in runs))
        for object in self._environment.objects:
            ours, theirs = (
                ObjectView(path, object.size, run.state.contents(object))
                for run, path in zip(runs, paths, strict=True)
            )
            if not self._is_vectorised:
                yield from map(a.negate, refinement.memory(object, ours, theirs))
                continue
            for at in dict.fromkeys(at for each in (ours, theirs) for at in each.contents.stored_bytes()):
                if object in self._environment.tagged:
                    raise OutsideModel("a vectorised loop writes a space that has tags")
                yield a.unless(self._within(runs, object, at.base), refinement.byte_at(ours, theirs, at))

    # The proof.

    def _runner(self, rebased: Rebased = _as_it_is, forced: Mapping[Block, Block] = {}) -> Run:
        state = State(self._environment, self._side.module)
        if self._is_vectorised:
            state.kind_of_contents = SeparateContents
        return Run(self._side, state, self._parts, rebased, forced)

    def _require(self, given: Truth, faults: Sequence[Truth], meaning: str) -> None:
        if (status := self._questions.find(given, faults).status) is not Status.UNSAT:
            doubt = "" if status is Status.SAT else "the solver could not rule out that "
            raise NotInductive(f"{doubt}in `{self._fast.name}` {meaning}")

    def _enter(self) -> tuple[Truth, Values, Values]:
        """When the guarded loop is entered, its first state, and the original's.

        Nothing here touches memory, so the memory at the entry can stand for that of any round.
        """
        region, fallback, fast, original = self._loop
        entry, a = region.function.entry, self._a
        arguments: Values = dict(zip(region.function.params, self._product.arguments, strict=True))
        source = self._runner(forced={entry: fallback}).run(entry, arguments)
        target = self._runner().run(entry, arguments)
        if any(x.state.touches or x.state.events or x.state.traps for x in (source, target)):
            raise OutsideModel("a guard does more than compute")
        start, (enters, first) = source.stop(original), target.stop(fast)
        faults = [a.negate(start.path.truth), target.state.undefined]
        for block, (path, values) in target.stops.items():
            if block is not fast:
                faults += map(
                    path.when, self._differences(start.known, values) if block is original else [TRUE]
                )
        self._require(a.negate(source.state.undefined), faults, "the guard may go wrong")
        self._study(first, target)
        return a.unless(enters.truth, source.state.undefined), first, start.known

    def _may_go_on(self, rounds: Node) -> Truth:
        g = self._a.graph
        fits = g.below(rounds, g.word(1 << _ROUND_BITS, 64))
        return g.both(fits, self._is_due(rounds)) if self._strides else TRUE

    def prove(self) -> set[str]:
        """The solver's steps. Raises `NotInductive`, `OutsideModel` or `TimeIsUp`."""
        a, g, fast, original, questions = self._a, self._a.graph, self._fast, self._original, self._questions
        entered, first, start = self._enter()
        wrong = self._differences(start, self._original_state(first, start))
        self._require(
            entered, [a.negate(self._may_go_on(g.word(0, 64))), *wrong], "the first state may differ"
        )

        rounds = g.zext(a.variable("loop!rounds", _ROUND_BITS), 64)
        state = self._state(first, rounds, self._unknowns(1, first))
        source, target = self._round(self._original_state(state, start), state, rounds)
        questions.instantiate(Instantiation(source.state, target.state, questions.samples).images)
        questions.note_values((), target.state.values)

        runs, traps = (source, target), target.state.traps
        events = IrRefinement(going_on(source.state), going_on(target.state)).same_events()
        too_far, control = FALSE, [target.state.undefined, *map(a.negate, events)]
        control += [a.unless(truth, source.state.traps.get(kind, FALSE)) for kind, truth in traps.items()]
        roots = [each.state.root for each in runs]
        data = [(a.any_of(traps.values()), list(self._memory_differences(runs, roots)))] if traps else []
        for block, (path, values) in target.stops.items():
            ours = source.stop(original if block is fast else block)
            control.append(a.unless(path.truth, ours.path.truth))
            if block is fast:
                following = self._state(first, g.add(rounds, 1), values)
                too_far = a.unless(path.truth, self._may_go_on(g.add(rounds, 1)))
                control += map(path.when, self._differences(following, values))
                values = self._original_state(following, start)
            memory = self._memory_differences(runs, (ours.path, path))
            data.append((path.truth, [*self._differences(ours.known, values), *memory]))

        given = a.both(entered, self._may_go_on(rounds))
        self._require(given, [*source.memory.doubts, *target.memory.doubts], "an address may differ")
        self._require(given, list(self._overlaps(runs)), "two arrays may overlap")
        given = a.unless(given, source.state.undefined)
        self._require(given, control, "a round may fault, or end otherwise")
        self._require(given, [too_far], "there may be more rounds than the guard allows for")
        for truth, faults in data:
            if (
                not self._is_vectorised
                or questions.find(TRUE, faults, GUESS_SECONDS).status is not Status.UNSAT
            ):
                self._require(a.both(given, truth), faults, "a round may compute something else")
        return questions.steps


class MainLoopProof(Proof):
    """The loop is one block, and counts down the iterations that it has left."""

    def _study(self, first: Values, entry: Run) -> None:
        self._is_vectorised = any(each.type.is_vector for each in self._fast)
        self._find_strides(first)
        test = self._fast.terminator.operands[0]
        for phi in (each for each in self._fast.phis if each in self._strides and each.type is I64):
            if isinstance(test, Instruction) and phi.value_from(self._fast) in test.operands:
                self._factor, self._iterations = -(known(self._strides[phi][0]) or 0) % 2**64, first[phi].bits
                if 0 < self._factor <= _MOST_ITERATIONS:
                    return
        raise OutsideModel("a main loop does not count down")

    def _is_due(self, rounds: Node) -> Truth:
        g = self._a.graph
        return g.below(g.multiply(rounds, g.word(self._factor, 64)), self._iterations)

    def _round(self, ours: Values, theirs: Values, rounds: Node) -> tuple[Run, Run]:
        g, target = self._a.graph, self._runner().run(self._fast, theirs)

        def rebased(word: Node) -> Node:
            """As the nearest of the target's pointers that agrees with it in its low bits."""
            for width in _INDEX_WIDTHS:
                gaps = ((known(g.zext(g.subtract(word, x), width)), x) for _, x in target.memory.within)
                if near := [(signed(gap, width), base) for gap, base in gaps if gap is not None]:
                    gap, base = min(near, key=lambda each: abs(each[0]))
                    return g.add(base, gap)
            return word

        return self._runner(rebased).run(self._original, ours, self._factor), target

    def _original_state(self, state: Values, start: Values) -> Values:
        """As the code after the loop would leave it, if the last round had ended in this state."""
        main, (after,) = self._fast, set(self._fast.successors) - {self._fast}
        known = state | {value: poison(self._a, value.type) for each in main for value in each.results}
        known |= {phi.value_from(main): state[phi] for phi in main.phis}
        run = self._runner(forced={after: self._loop.fallback})
        run.run(after, run._along(main, after, known))
        if run.state.choices or run.state.touches or run.state.events:
            raise OutsideModel("the code after a main loop does more than compute")
        return run.stop(self._original).known


class CopyProof(Proof):
    """The loop is a copy of the original with fewer checks."""

    def _value(self, value: graph.Value, run: Run) -> Value:
        """Of an instruction that is in no block, as if `freeze` changed nothing."""
        if not isinstance(value, Instruction) or value in run.computed:
            return run._value(run.computed, value)
        operands = [self._value(each, run) for each in value.operands]
        if value.op.opcode is table.FREEZE:
            return operands[0]
        return perform(run.state, run.memory, run.state.root, value, operands)[1][0]

    def _study(self, first: Values, entry: Run) -> None:
        """The JIT's own analysis suggests the count. It helps only if the guard keeps it small."""
        dominators, build, run = Dominators(self._side.function), Builder(), entry
        loops, self._entry = Loops(dominators), entry
        if [each.type for each in self._fast.phis] != [each.type for each in self._original.phis]:
            raise OutsideModel("a loop and its copy have different variables")
        if (loop := loops.innermost.get(self._fast)) is None:
            return
        induction = Induction(loop, loops, dominators)
        if (guard := Guard(induction, Spans(induction, build), build)).count is not None:
            self._count = self._value(guard.count, run)
            self._is_exact = self._a.all_of(
                is_set(self._a, self._value(x, run).bits) for x in guard.exactness()
            )
            self._find_strides(first)
        build.discard()

    def _is_due(self, rounds: Node) -> Truth:
        g, count = self._a.graph, self._count
        is_over = g.either(count.poison, g.below(count.bits, rounds))
        return g.either(g.is_zero(rounds), self._a.unless(self._is_exact, is_over))

    def _original_state(self, state: Values, start: Values) -> Values:
        return start | {x: state[y] for x, y in zip(self._original.phis, self._fast.phis, strict=True)}

    def _from_guard(self, base: Node, rounds: Node) -> Node:
        """A widened index, as one that the guard has tested plus a multiple of the rounds."""
        g, width = self._a.graph, self._a.graph.narrow(base).width
        thawed = {each.result: each.frozen for each in self._entry.state.choices if each.frozen}
        computed = (each.bits for each in self._entry.computed.values() if each.words)
        tested = [g.word(0, 64), *(x for x in computed if x.width == 64 and g.narrow(x).width <= width < 64)]
        found = []
        for start, plain in zip(tested, g.substituted(tested, thawed), strict=True):
            constant, terms = terms_of(g.zext(g.subtract(base, plain), width))
            strides = dict(terms)
            stride = signed(strides.pop(g.zext(rounds, width), 0), width)
            if not strides:
                distance = signed(constant, width)
                key = distance < 0, abs(distance), start is plain
                found.append((key, g.sum(((start, 1), (rounds, stride)), distance, 64)))
        return min(found, key=lambda each: each[0])[1] if found and width < 64 else base

    def _round(self, ours: Values, theirs: Values, rounds: Node) -> tuple[Run, Run]:
        def runs(guesses: Mapping[Node, Node]) -> tuple[Run, Run]:
            source, target = (self._runner(lambda base: guesses.get(base, base)) for _ in range(2))
            return source.run(self._original, ours), target.run(self._fast, theirs)

        source, target = runs({})
        covered = sorted(source.memory.checked - target.memory.checked, key=lambda each: each.id)
        return runs({each: self._from_guard(each, rounds) for each in covered if self._strides})

    def prove(self) -> set[str]:
        try:
            return super().prove()
        except NotInductive:
            if not self._strides:
                raise
        return _UncountedCopyProof(self._loop, self._questions.clock, self._questions.queries).prove()


class _UncountedCopyProof(CopyProof):
    """For a guard that tests only what the loop does not change."""

    def _find_strides(self, first: Values) -> None:
        pass
