"""Translation validation: each function that a graph pass changed must refine what it was before.

So must its callers, though their text is the same. A callee that is right on its own can still break a
caller's promise, or make one that the caller breaks.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import suppress

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.proofs.equiv.compare import compare
from assay.proofs.report import Report, Verdict
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ops import table
from assay.spec.text.printer import format_function


class PassRefuted(Exception):
    """The last of the validator's reports says why."""


def _callees(function: Function, module: Module) -> Iterator[str]:
    for each in function.instructions():
        if each.callee is not None:
            yield each.callee.name
        elif each.op.opcode is table.CALL:
            yield from (name for name, callee in module.functions.items() if callee.signature == each.attr)


def _affected(before: Module, after: Module) -> list[str]:
    """The functions that changed, and then those that can reach one."""
    bodies = {name: function for name, function in after.functions.items() if not function.external}
    found = [
        name
        for name, function in bodies.items()
        if format_function(function) != format_function(before.functions[name])
    ]
    callers: dict[str, list[str]] = {}
    for name in (name for name in bodies if name not in found):
        for callee in set(_callees(bodies[name], after)):
            callers.setdefault(callee, []).append(name)
    for name in found:
        found += [caller for caller in callers.get(name, ()) if caller not in found]
    return found


class Validator:
    """Give it to `Config.after_pass`. It raises `PassRefuted` at the first pass that is refuted."""

    def __init__(
        self, module: Module, unroll: int, seconds: float, advance: Callable[[], None] = lambda: None
    ) -> None:
        self._before = module
        self._unroll = unroll
        self._seconds = seconds
        self._advance = advance
        self.reports: list[tuple[str, Report]] = []  # each with the name of its pass

    def __call__(self, pass_name: str, module: Module) -> None:
        before, after = self._before, copy_module(module)
        for name in _affected(before, after):
            report = compare(before, after, name, self._unroll, self._seconds)
            self.reports.append((pass_name, report))
            self._advance()
            gc.collect(1)  # the compiler has paused the collector, and terms are held in cycles
            if report.verdict is Verdict.REFUTED:
                raise PassRefuted
        self._before = after


def validate_passes(
    module: Module, config: Config, unroll: int, seconds: float, advance: Callable[[], None] = lambda: None
) -> list[tuple[str, Report]]:
    """Each report with the name of its pass, up to the first that is refuted."""
    validator = Validator(module, unroll, seconds, advance)
    # A pass may be wrong about having changed nothing, too.
    watched = Config(passes=config.passes, rules=config.rules, after_pass=validator, after_unchanged=True)
    with suppress(PassRefuted):
        optimise(module, watched)
    return validator.reports
