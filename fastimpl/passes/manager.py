"""The pass manager: it runs passes, and drops the analyses that they make stale.

A pass that changed a function loses every cached analysis of it that it does not declare preserved.
A pass is skipped for a function that has not changed since that pass last left it.

In checking mode the manager trusts neither the declaration nor the report of no change: after each
pass it verifies the IR and compares every cached analysis with a fresh one.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from assay.fastimpl.analysis.cache import Analyses, Analysis
from assay.fastimpl.config import Config, Fate, Remark
from assay.spec.abi.layout import paged_space
from assay.spec.errors import InvalidInput
from assay.spec.ir.effects import possible_traps
from assay.spec.ir.graph import Block, Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import TrapKind


class Pass(NamedTuple):
    """`run` says whether it changed the function.

    `functions` chooses those to visit and their order; by default, all that have a body.
    `finish` runs once after them, and says whether it changed the module.
    """

    name: str
    run: Callable[[Function, Context], bool]
    preserves: tuple[Analysis[Any], ...] = ()
    needs_lowered: bool = False
    functions: Callable[[Context], Iterable[Function]] | None = None
    finish: Callable[[Context], bool] | None = None


class BrokenPass(Exception):
    """Checking mode found a fault in the compiler."""

    def __init__(self, pass_name: str, problem: str) -> None:
        super().__init__(pass_name, problem)
        self.pass_name = pass_name
        self.problem = problem

    def __str__(self) -> str:
        return f"after the pass `{self.pass_name}`, {self.problem}"


class Context(Analyses):
    """One compilation of one module: what a pass is given besides its function."""

    def __init__(
        self,
        module: Module,
        config: Config,
        scheduled: Iterable[Pass] = (),
        functions: list[Function] | None = None,
    ) -> None:
        super().__init__(module, functions)
        self.scheduled = {each.name for each in scheduled}
        self.config = config
        self.paged = paged_space(module) if config.options.guard_pages else None  # its checks cost nothing
        self.finished_loops: set[Block] = set()  # the headers of those that are not worth another copy
        self._settled: dict[Function, set[str]] = defaultdict(set)

    def count(self, event: str, times: int = 1) -> None:
        if self.config.stats is not None and times:
            self.config.stats.events[event] += times

    def remark(self, instruction: Instruction, fate: Fate, reason: str, trap: TrapKind | None = None) -> None:
        """Say what becomes of an instruction's check. Call it before making the change.

        `trap` narrows the kinds of trap to the one that it always gives.
        """
        stats, remarks = self.config.stats, self.config.remarks
        if (stats is None and remarks is None) or instruction.block is None:
            return
        kinds = trap or "/".join(possible_traps(instruction, self.module))
        if kinds and stats is not None:
            stats.events[f"checks.{fate}"] += 1
        if kinds and remarks is not None:
            remarks.append(Remark(instruction.block.function.name, instruction.location, kinds, fate, reason))

    def run(self, graph_pass: Pass) -> None:
        config = self.config
        started = time.process_time() if config.stats is not None else 0.0
        changed = False
        chosen = graph_pass.functions(self) if graph_pass.functions else self.functions
        for function in chosen:
            settled = self._settled[function]
            if function.blocks and graph_pass.name not in settled:
                if graph_pass.run(function, self):
                    self.invalidate(function, graph_pass.preserves)
                    settled.clear()
                    changed = True
                settled.add(graph_pass.name)
        if graph_pass.finish is not None:
            changed |= graph_pass.finish(self)
        # Only now, or a pass over many functions would recompute these after each of them.
        if changed:
            self.invalidate_module(graph_pass.preserves)
        if config.stats is not None:
            config.stats.spent(graph_pass.name, time.process_time() - started)
        if config.checking:
            self._check(graph_pass.name)
        if config.after_pass is not None and (changed or config.after_unchanged):
            config.after_pass(graph_pass.name, self.module)

    def _check(self, pass_name: str) -> None:
        from assay.spec.verify.module import verify

        try:
            verify(self.module)
        except InvalidInput as error:
            raise BrokenPass(pass_name, f"the module is invalid: {error}") from error
        if stale := self.stale():
            raise BrokenPass(pass_name, f"the cached {stale[0].name} of @{stale[1].name} is stale")
