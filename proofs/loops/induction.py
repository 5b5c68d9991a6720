"""Proving that a function which loops or recurs refines its namesake, for every trip count.

A *plan* says which callees to inline, where to cut each side, and how to pace them. Plans are tried in turn.

A callee that is not inlined is *summarised*: its calls must match, as external calls do, and it needs a proof
of its own. That proof may assume itself, since the call that it assumes is a shorter part of the same run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product

from assay.proofs.core.solving.solver import Query, Solver, TimeIsUp
from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops.calls import CallGraph, can_inline, inline_all
from assay.proofs.loops.control_flow import cuts_after_tests, cuts_named_like, headers
from assay.proofs.loops.segments import Side
from assay.proofs.loops.simulation import NotInductive, Pacing, Simulation
from assay.spec.collector import collector_paused
from assay.spec.ir.clone import copy_body, copy_declarations
from assay.spec.ir.graph import Block, Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ops import table

_PACINGS = (
    Pacing(target_leads=True, rounds=2),
    Pacing(target_leads=True, rounds=5, by_values=True),
    Pacing(target_leads=False, rounds=5, by_values=True),
    Pacing(target_leads=True, rounds=18, by_values=True),
)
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


class Induction:
    """For one function and its callees. `attempts` has those that failed."""

    def __init__(
        self, source: Module, target: Module, seconds: float, queries: list[Query] | None = None
    ) -> None:
        self._modules = source, target
        self._graphs = CallGraph(source), CallGraph(target)
        self._clock = Solver(seconds)
        self._queries = queries
        self._failed: set[str] = set()
        self.attempts: list[tuple[str, Simulation]] = []
        self.steps = {"induction"}

    def _functions(self, name: str) -> Iterator[tuple[CallGraph, Module, Function]]:
        return (
            (graph, each, each.functions[name])
            for graph, each in zip(self._graphs, self._modules, strict=True)
        )

    def applies(self, name: str) -> bool:
        return any(graph.repeats(function) for graph, _, function in self._functions(name))

    def _refuse_unsound(self, name: str) -> None:
        source, target = (each.functions[name] for each in self._modules)
        if target.pure and not source.pure:
            raise OutsideModel("only the target is pure, and so promises to return")
        for graph, _, function in self._functions(name):
            if any(each.op.opcode is table.GETTAG for each in graph.instructions(function)):
                raise OutsideModel("`gettag` can tell a stored capability from poison")

    def _side(self, name: str, index: int, summarised: set[str]) -> tuple[Module, set[str]]:
        """A copy with its other repeating callees inlined, and the callees that may still repeat."""
        graph, original = self._graphs[index], self._modules[index]
        module, symbols = copy_declarations(original)
        below = graph.below(original.functions[name])
        for each in {original.functions[name], *below}:
            copy_body(each, module.functions[each.name], symbols)
        repeating = [each for each in below if graph.repeats(each)]
        inlined = {
            module.functions[each.name]
            for each in repeating
            if each.name not in summarised and not graph.recurs(each) and can_inline(each, bool(index))
        }
        inline_all(module.functions[name], inlined)
        return module, {each.name for each in repeating}

    def _plans(self, name: str) -> Iterator[tuple[Side, Side, Pacing]]:
        ours, theirs = (
            {each.name for each in graph.below(function) if graph.repeats(each)}
            for graph, _, function in self._functions(name)
        )
        seen = set[object]()
        for pacing, kept, follower_cuts in product(_PACINGS, (ours & theirs, set()), _FOLLOWER_CUTS):
            self._clock.poll()
            (source, ours), (target, theirs) = (
                self._side(name, index, kept - self._failed) for index in (0, 1)
            )
            functions = [each.functions[name] for each in (source, target)]
            leader, follower = functions[::-1] if pacing.target_leads else functions
            cuts = {leader: headers(leader)}
            cuts[follower] = follower_cuts(follower, cuts[leader])
            shape = (
                pacing,
                *((each.size, frozenset(map(each.blocks.index, cuts[each]))) for each in functions),
            )
            if shape not in seen:
                seen.add(shape)
                yield (
                    Side(source, name, cuts[functions[0]], ours | theirs, is_target=False),
                    Side(target, name, cuts[functions[1]], ours | theirs, is_target=True),
                    pacing,
                )

    def _can_summarise(self, name: str) -> bool:
        """An invariant load makes a promise about the caller's part of the run too."""
        return not any(
            _reads_writable_invariant(each, module)
            for graph, module, function in self._functions(name)
            for each in graph.instructions(function)
        )

    def _proved(self, name: str, assumed: frozenset[str]) -> frozenset[str] | None:
        """All the functions that are proved if the `assumed` ones are, with this one among them."""
        self._refuse_unsound(name)
        for source, target, pacing in self._plans(name):
            clock = Solver(self._clock.seconds_left * 2 / 3)
            simulation = Simulation(source, target, pacing, clock, self._queries)
            try:
                with collector_paused():
                    simulation.prove()
            except OutsideModel:
                continue
            except (NotInductive, TimeIsUp):
                self.attempts.append((name, simulation))
                continue
            self.steps |= simulation.steps
            callees, proved = sorted(source.assumed | target.assumed), assumed | {name}
            if callees and not self._can_summarise(name):
                continue
            for callee in callees:
                if callee in proved:
                    continue
                if callee in self._failed or (more := self._proved(callee, proved)) is None:
                    break
                proved = more
            else:
                return proved
        self._failed.add(name)
        return None

    def proves(self, name: str) -> bool:
        with suppress(OutsideModel, TimeIsUp, RecursionError):
            return self._proved(name, frozenset()) is not None
        return False
