"""The pass manager: it runs passes, caches the analyses that they ask for, and drops the stale ones.

A pass that changed a function loses every cached analysis of it that it does not declare preserved.
A pass is skipped for a function that has not changed since that pass last left it.

In checking mode the manager trusts neither the declaration nor the report of no change: after each
pass it verifies the IR and compares every cached analysis with a fresh one.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from assay.fastimpl.config import Config, Fate, Remark
from assay.spec.errors import InvalidInput
from assay.spec.ir.effects import possible_traps
from assay.spec.ir.graph import Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import TrapKind

Result = TypeVar("Result")


class Analysis(Generic[Result]):
    """`digest` turns a result into something that checking mode can compare with `==`.

    An analysis of the `whole_module` is computed once, for whichever function asks first.
    """

    def __init__(
        self,
        name: str,
        compute: Callable[[Function, Context], Result],
        digest: Callable[[Result, Function], object],
        *,
        whole_module: bool = False,
    ) -> None:
        self.name = name
        self.compute = compute
        self.digest = digest
        self.whole_module = whole_module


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


class Context:
    """One compilation of one module: what a pass is given besides its function."""

    def __init__(self, module: Module, config: Config, scheduled: Iterable[Pass] = ()) -> None:
        self.module = module
        self.scheduled = {each.name for each in scheduled}
        self.config = config
        self._cached: dict[Function, dict[Analysis[Any], Any]] = {
            function: {} for function in module.functions.values()
        }
        self._cached_for_module: dict[Analysis[Any], Any] = {}
        self.by_index = list(module.functions.values())
        self.has_pure = any(function.pure for function in self.by_index)
        self._settled: dict[Function, set[str]] = {function: set() for function in self.by_index}

    def get(self, analysis: Analysis[Result], function: Function) -> Result:
        cached = self._cached_for_module if analysis.whole_module else self._cached[function]
        if analysis not in cached:
            cached[analysis] = analysis.compute(function, self)
        result: Result = cached[analysis]
        return result

    def invalidate(self, function: Function, preserved: tuple[Analysis[Any], ...] = ()) -> None:
        """For a pass that edits a function and then asks for an analysis of it again."""
        cached = self._cached[function]
        self._cached[function] = {each: cached[each] for each in preserved if each in cached}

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
        chosen = graph_pass.functions(self) if graph_pass.functions else self.module.functions.values()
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
            kept = self._cached_for_module
            self._cached_for_module = {each: kept[each] for each in graph_pass.preserves if each in kept}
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
        fresh = Context(self.module, self.config)
        for_module = self._cached_for_module
        for function, cached in self._cached.items():
            for analysis, result in (*cached.items(), *for_module.items()):
                now = fresh.get(analysis, function)
                if analysis.digest(result, function) != analysis.digest(now, function):
                    raise BrokenPass(pass_name, f"the cached {analysis.name} of @{function.name} is stale")
            for_module = {}
