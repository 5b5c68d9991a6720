"""Analyses are computed when they are first asked for, and kept until their function changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module

Result = TypeVar("Result")


class Analysis(Generic[Result]):
    """`digest` turns a result into something that checking mode can compare with `==`.

    An analysis of the `whole_module` is computed once, for whichever function asks first.
    """

    def __init__(
        self,
        name: str,
        compute: Callable[[Function, Analyses], Result],
        digest: Callable[[Result, Function], object],
        *,
        whole_module: bool = False,
    ) -> None:
        self.name = name
        self.compute = compute
        self.digest = digest
        self.whole_module = whole_module


class Analyses:
    """The cached analyses of one module. `functions` are those being compiled; by default, all of its own."""

    def __init__(self, module: Module, functions: list[Function] | None = None) -> None:
        self.module = module
        self.by_index = list(module.functions.values())
        self.functions = self.by_index if functions is None else functions
        self.has_pure = any(function.pure for function in self.by_index)
        self._cached: dict[Function, dict[Analysis[Any], Any]] = defaultdict(dict)
        self._cached_for_module: dict[Analysis[Any], Any] = {}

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

    def forget(self, function: Function) -> None:
        self._cached.pop(function, None)

    def invalidate_module(self, preserved: tuple[Analysis[Any], ...]) -> None:
        kept = self._cached_for_module
        self._cached_for_module = {each: kept[each] for each in preserved if each in kept}

    def stale(self) -> tuple[Analysis[Any], Function] | None:
        """The first cached analysis that a fresh one contradicts."""
        fresh, for_module = Analyses(self.module, self.functions), self._cached_for_module
        for function, cached in self._cached.items():
            for analysis, result in (*cached.items(), *for_module.items()):
                if analysis.digest(result, function) != analysis.digest(
                    fresh.get(analysis, function), function
                ):
                    return analysis, function
            for_module = {}
        return None
