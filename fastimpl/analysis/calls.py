"""The call graph, and the memory that each function may touch.

Any function can be called by index, so an indirect call may reach every function of its signature.
One node stands for each such signature, which keeps the graph linear in the module. An extern may
touch anything, and call back into anything.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from assay.fastimpl.analysis.cache import Analyses, Analysis
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ir.types import Signature
from assay.spec.ops import table

Node = Function | Signature
HOST = ""  # the host space's name, as `Type.space` gives it
_EVERYTHING = -1


class Effects(NamedTuple):
    """Sets of spaces, as masks of `CallGraph.bit`."""

    reads: int = 0
    writes: int = 0
    grows: int = 0


def called(call: Instruction) -> Node:
    node: Node = call.callee or call.attr
    return node


class CallGraph:
    def __init__(self, module: Module, functions: Sequence[Function]) -> None:
        """`functions` are those that have a body here. Any other of the module's counts as an extern."""
        self.bit = {name: 1 << index for index, name in enumerate((HOST, *module.spaces))}
        self.callees: dict[Node, list[Node]] = {}
        self._accesses: dict[Node, list[Instruction]] = {}
        by_signature: dict[Signature, list[Node]] = {}
        for function in module.functions.values():
            by_signature.setdefault(function.signature, []).append(function)
        for function in functions:
            self._scan(function)
        pending = [target for targets in self.callees.values() for target in targets]
        for target in pending:
            if target not in self.callees:
                self.callees[target] = [] if isinstance(target, Function) else by_signature.get(target, [])
                pending += self.callees[target]

    def _scan(self, function: Function) -> None:
        targets: dict[Node, None] = {}
        touching = self._accesses[function] = []
        for block in function.blocks:
            at = block.first
            while at is not None:
                op = at.op
                if op.reads or op.writes:
                    if op.opcode is table.CALL:
                        targets[called(at)] = None
                    else:
                        touching.append(at)
                at = at.next
        self.callees[function] = list(targets)

    @cached_property
    def components(self) -> list[list[Node]]:
        """The strongly connected components, callees before their callers (Tarjan)."""
        found: list[list[Node]] = []
        number: dict[Node, int] = {}
        low: dict[Node, int] = {}  # has only the nodes that are in no component yet
        waiting: list[Node] = []
        path: list[tuple[Node, Iterator[Node], int]] = []

        def enter(node: Node) -> None:
            number[node] = low[node] = len(number)
            path.append((node, iter(self.callees[node]), len(waiting)))
            waiting.append(node)

        for root in self.callees:
            if root not in number:
                enter(root)
            while path:
                node, rest, depth = path[-1]
                for callee in rest:
                    if callee not in number:
                        enter(callee)
                        break
                    if callee in low:
                        low[node] = min(low[node], number[callee])
                else:
                    path.pop()
                    if low[node] < number[node]:
                        caller = path[-1][0]
                        low[caller] = min(low[caller], low[node])
                    else:
                        found.append(waiting[depth:])
                        del waiting[depth:]
                        for member in found[-1]:
                            del low[member]
        return found

    @property
    def bottom_up(self) -> list[Function]:
        return [node for component in self.components for node in component if isinstance(node, Function)]

    def _own_effects(self, node: Node) -> Effects:
        if isinstance(node, Function) and node.external:
            return Effects(_EVERYTHING, _EVERYTHING, _EVERYTHING)
        reads = writes = grows = 0
        for instruction in self._accesses.get(node, ()):
            if instruction.block is None:
                continue
            if instruction.op.opcode is table.GROW:
                grows |= self.bit[instruction.operands[0].name]
            for pointer, _, write in accesses(instruction):
                if write:
                    writes |= self.bit[pointer.type.space]
                else:
                    reads |= self.bit[pointer.type.space]
        return Effects(reads, writes, grows)

    @cached_property
    def effects(self) -> dict[Node, Effects]:
        """What a call may do that its caller can see."""
        found: dict[Node, Effects] = {}
        for component in self.components:
            parts = [self._own_effects(node) for node in component]
            parts += [found[callee] for node in component for callee in self.callees[node] if callee in found]
            reads = writes = grows = 0
            for part in parts:
                reads, writes, grows = reads | part.reads, writes | part.writes, grows | part.grows
            for node in component:
                pure = isinstance(node, Function) and node.pure
                found[node] = Effects() if pure else Effects(reads, writes, grows)
        return found

    @cached_property
    def under_pure(self) -> set[Node]:
        """The functions that may run during a `pure` one, where a speculative read breaks its promise."""
        pending: list[Node] = [node for node in self.callees if isinstance(node, Function) and node.pure]
        found = set(pending)
        for node in pending:
            pending += [callee for callee in self.callees[node] if callee not in found]
            found.update(self.callees[node])
        return found


CALL_GRAPH: Analysis[CallGraph] = Analysis(
    "call graph",
    lambda _, analyses: CallGraph(analyses.module, analyses.functions),
    lambda graph, _: ({node: set(callees) for node, callees in graph.callees.items()}, graph.effects),
    whole_module=True,
)


def may_speculate_reads(function: Function, analyses: Analyses) -> bool:
    return not analyses.has_pure or function not in analyses.get(CALL_GRAPH, function).under_pure
