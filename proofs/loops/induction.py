"""Proving that a function which loops or recurs refines its namesake, for every trip count.

A *plan* says which callees to inline, where to cut each side, and how to pace them. Plans are tried in turn.

A callee that is not inlined is *summarised*: its calls must match, as external calls do, and it needs a proof
of its own. That proof may assume itself, since the call that it assumes is a shorter part of the same run.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import product

from assay.proofs.core.state.environment import NOTHING, Assumed, Environment
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.loops.attempts import PACINGS, Attempts
from assay.proofs.loops.calls import (
    CallGraph,
    has_promises,
    inline_all,
    inline_once,
    keeps_its_meaning,
    working_copy,
)
from assay.proofs.loops.control_flow import cuts_after_tests, cuts_named_like, headers, origin
from assay.proofs.loops.functions import FunctionProduct
from assay.proofs.loops.guarded.removal import GuardRemover
from assay.proofs.loops.joins import shared_joins
from assay.proofs.loops.segments import FunctionSide
from assay.proofs.loops.simulation import Pacing
from assay.spec.ir.graph import Block, Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.ops.opcode import Stage

_FOLLOWER_CUTS: tuple[Callable[[Function, list[Block]], list[Block]], ...] = (
    cuts_named_like,
    lambda function, leader: cuts_after_tests(function),
    lambda function, leader: headers(function),
)


def _reads_writable_invariant(instruction: Instruction, module: Module) -> bool:
    if not instruction.op.invariant:
        return False
    type = instruction.operands[0].type
    return type.is_host or not module.spaces[type.space].readonly


def _product(source: FunctionSide, target: FunctionSide, assumed: Assumed, a: Terms) -> FunctionProduct:
    return FunctionProduct(Environment(a, source.module, assumed=assumed), source, target)


class Induction:
    """For one function and its callees. Those that are `settled` are judged elsewhere, and count as proved.

    `relied_on` has the ones among them that the proof needed. The target's call of an `opaque` one means the
    source's function, so the proof never looks into it.
    """

    def __init__(
        self,
        source: Module,
        target: Module,
        settled: Collection[str] = (),
        opaque: Collection[str] = (),
        pacings: Sequence[Pacing] = PACINGS,
    ) -> None:
        self._opaque, self._pacings = opaque, pacings
        self._guards = GuardRemover()
        self._modules = source, target
        self._graphs = CallGraph(source), CallGraph(target)
        self._settled = settled
        self._failed: set[str] = set()
        self.relied_on: set[str] = set()

    def _functions(self, name: str) -> Iterator[tuple[CallGraph, Module, Function]]:
        return (
            (graph, each, each.functions[name])
            for graph, each in zip(self._graphs, self._modules, strict=True)
        )

    def applies(self, name: str) -> bool:
        return any(graph.is_heavy(function) for graph, _, function in self._functions(name))

    def _refuse_unsound(self, name: str) -> None:
        source, target = (each.functions[name] for each in self._modules)
        if target.pure and not source.pure:
            raise OutsideModel("only the target is pure, and so promises to return")
        for graph, _, function in self._functions(name):
            graph.refuse_gettag(function)

    def _side(self, name: str, index: int, summarised: Collection[str]) -> tuple[Module, set[str]]:
        """A copy with its other repeating callees inlined, and the callees that may still repeat."""
        graph, original = self._graphs[index], self._modules[index]
        module = working_copy(graph, original, name)
        repeating = [each for each in graph.below(original.functions[name]) if graph.repeats(each)]
        inlined = {
            module.functions[each.name]
            for each in repeating
            if each.name not in summarised
            and not graph.recurs(each)
            and (not index or keeps_its_meaning(each))
        }
        inline_all(module.functions[name], inlined)
        once = (each.name for each in repeating if graph.recurs(each) and each.name not in summarised)
        if not index:
            inline_once(
                module.functions[name], {module.functions[x] for x in once if self._seems_inlined(x, name)}
            )
        return module, {each.name for each in repeating}

    def _seems_inlined(self, callee: str, name: str) -> bool:
        """Whether the target has gained blocks with the names of the callee's."""
        source, target = (set(map(origin, function.blocks)) for _, _, function in self._functions(name))
        return not (target - source).isdisjoint(map(origin, self._modules[0].functions[callee].blocks))

    def _summaries(self, name: str) -> Collection[frozenset[str]]:
        """Of the heavy callees of both: those that the target has not inlined, those that recur, and all."""
        ours, theirs = (
            frozenset(x.name for x in graph.below(function) if graph.is_heavy(x) or x.name in self._opaque)
            for graph, _, function in self._functions(name)
        )
        shared, graph, functions = ours & theirs, self._graphs[0], self._modules[0].functions
        called = frozenset(each for each in shared if not self._seems_inlined(each, name))
        recurring = frozenset(each for each in shared if graph.recurs(functions[each]))
        return dict.fromkeys((called, recurring, shared))

    def _plans(self, name: str, attempts: Attempts) -> Iterator[tuple[FunctionSide, FunctionSide, Pacing]]:
        seen, ways = set[object](), [(self._pacings[0], True), *((each, False) for each in self._pacings)]
        below = self._graphs[1].below(self._modules[1].functions[name])
        opaque = {each.name for each in below if each.name in self._opaque}
        if opaque and not self._can_summarise(name):
            raise OutsideModel("a call or a change of tier may break the promise of a `load.invariant`")
        for (pacing, at_joins), kept, follower_cuts in product(ways, self._summaries(name), _FOLLOWER_CUTS):
            if at_joins and follower_cuts is not cuts_named_like:
                continue
            summarised = (kept - self._failed) | opaque
            source, ours = self._side(name, 0, kept - self._failed)
            target, theirs = self._side(name, 1, summarised)
            functions = [each.functions[name] for each in (source, target)]
            if target.stage is Stage.LOWERED and not self._makes_promises(name):
                self._guards.remove(functions[0], target, attempts)
            leader, follower = functions[::-1] if pacing.target_leads else functions
            cuts = {leader: headers(leader)}
            cuts[follower] = follower_cuts(follower, cuts[leader])
            joins = shared_joins(follower, leader, cuts[follower], cuts[leader]) if at_joins else ([], [])
            every = [[*cuts[each], *more] for each, more in zip(functions, joins, strict=True)]
            called = ours | theirs | summarised
            shape = (
                pacing,
                frozenset(called),
                *(
                    (x.size, frozenset(map(x.blocks.index, own)))
                    for x, own in zip(functions, every, strict=True)
                ),
            )
            if shape not in seen:
                seen.add(shape)
                footprints = {x: self._graphs[0].footprint(self._modules[0].functions[x]) for x in called}
                yield (
                    FunctionSide(source, name, every[0], footprints, is_target=False, joins=joins[0]),
                    FunctionSide(target, name, every[1], footprints, is_target=True),
                    pacing,
                )

    def _makes_promises(self, name: str) -> bool:
        """Whether the target does."""
        module, function = self._modules[1], self._modules[1].functions[name]
        return has_promises(function) or any(
            _reads_writable_invariant(each, module) for each in self._graphs[1].instructions(function)
        )

    def _can_summarise(self, name: str) -> bool:
        """An invariant load makes a promise about the caller's part of the run too."""
        return not any(
            _reads_writable_invariant(each, module)
            for graph, module, function in self._functions(name)
            for each in graph.instructions(function)
        )

    def _proved(
        self, name: str, granted: frozenset[str], attempts: Attempts, assumed: Assumed | None = None
    ) -> frozenset[str] | None:
        """All the functions that are proved if the `granted` ones are. A callee has no `assumed`."""
        self._refuse_unsound(name)
        for source, target, pacing in self._plans(name, attempts):
            made = partial(_product, source, target, assumed or NOTHING)
            if not attempts.succeeds(made, pacing, of_callee=assumed is None):
                continue
            callees = sorted(source.assumed | target.assumed)
            proved = granted if any(assumed or ()) else granted | {name}  # a recursive call may pass anything
            if callees and not self._can_summarise(name):
                attempts.give_up(
                    OutsideModel("a callee that loops may break the promise of a `load.invariant`")
                )
                continue
            for callee in (each for each in callees if each not in proved):
                if callee in self._settled:
                    self.relied_on.add(callee)
                elif callee in self._failed or (more := self._proved(callee, proved, attempts)) is None:
                    attempts.reason = f"its callee @{spell_name(callee)} is not proved: {attempts.reason}"
                    break
                else:
                    proved = more
            else:
                return proved
        self._failed.add(name)
        return None

    def proves(self, name: str, assumed: Assumed, attempts: Attempts) -> bool:
        return self._proved(name, frozenset(), attempts, assumed) is not None
