"""A side that is made of blocks, and its execution from cut to cut."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cache

from assay.proofs.core.state.paths import Path
from assay.proofs.ir.executor import Executor, Returned, Values
from assay.proofs.loops.control_flow import live_values, loop_of, order_between, reachable
from assay.proofs.loops.product import Arrival, Side
from assay.spec.ir import graph
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Block, Function, Instruction
from assay.spec.ops import table


class BlockSide(Side):
    def __init__(self, function: Function, cuts: Collection[Block], is_target: bool) -> None:
        self.function = function
        self.cuts = cuts
        self.is_target = is_target
        self.order = order_between(function, cuts)
        self.live = live_values(function)
        self._ranks = {block: at for at, block in enumerate(reverse_postorder(function))}
        self._loop = cache(lambda header: loop_of(header, self._ranks, lambda block: block.predecessors))

    def rank(self, cut: Block) -> tuple[int, ...]:
        return (self._ranks[cut],)

    def encloses(self, header: Block, cut: Block) -> bool:
        return cut in self._loop(header)

    def describe(self, cut: Block) -> str:
        return f"`{cut.name}`"

    def comparisons(self, cut: Block) -> Sequence[Instruction]:
        later = reachable([cut])
        cycle = loop_of(cut, dict.fromkeys(later, 1) | {cut: 0}, lambda block: block.predecessors)
        return [
            each for block in self._ranks if block in cycle for each in block if each.op.opcode is table.ICMP
        ]


class CutExecutor(Executor, ABC):
    side: BlockSide

    @abstractmethod
    def arrival(self, path: Path, block: Block, rounds: int, known: Values) -> Arrival: ...

    def _along(self, source: Block, target: Block, known: Values) -> Values:
        phis: dict[graph.Value, graph.Value] = {phi: phi.value_from(source) for phi in target.phis}
        return {each: self._value(known, phis.get(each, each)) for each in self.side.live[target]}

    def run_to_cuts(
        self, path: Path, start: Block, known: Values, rounds: int
    ) -> tuple[list[Arrival], list[Returned]]:
        """A run is cut off at its `rounds`th cut."""
        arrivals, returned = list[Arrival](), list[Returned]()
        waiting = {start: [(path, known)]}
        for round in range(1, rounds + 1):
            stopped: dict[Block, list[tuple[Path, Values]]] = {}
            for block in (each for each in self.side.order if each in waiting):
                path, known = self._enter(waiting.pop(block))
                path, last = self._straight(path, block, known, []), block.terminator
                if path.dead:
                    continue
                if last.op.opcode is table.RET:
                    returned.append((path, [self._value(known, each) for each in last.operands]))
                    continue
                for edge, target in self._edges(path, last, known):
                    edges = (stopped if target in self.side.cuts else waiting).setdefault(target, [])
                    edges.append((edge, self._along(block, target, known)))
            assert not waiting
            for block, edges in stopped.items():
                path, known = self._enter(edges)
                waiting[block] = [(path, known)]
                arrivals.append(self.arrival(path, block, round, known))
        for ((path, _),) in waiting.values():
            self.state.cut_off(path)
        return arrivals, returned
