"""Translation validation: each function that a graph pass changed must refine what it was before.

So must its callers, though their text is the same. A callee that is right on its own can still break a
caller's promise, or make one that the caller breaks. Where nothing makes a promise, such a caller is right if
its callees are. Callees go first, so that no caller proves one again.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.proofs.equiv.compare import compare
from assay.proofs.equiv.interface import redeclared
from assay.proofs.loops.calls import CallGraph, has_promises
from assay.proofs.loops.control_flow import name_apart
from assay.proofs.loops.induction import Induction
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.ops import table
from assay.spec.text.printer import format_function


class PassRefuted(Exception):
    """The last of the validator's reports says why."""


def _texts(module: Module) -> dict[str, object]:
    return {name: format_function(each) for name, each in module.functions.items() if not each.external}


def _can_tell_more_than_results(function: Function) -> bool:
    """Whether a call of it, or by it, involves more than arguments, results and memory."""
    return (
        has_promises(function)
        or any(type.is_fat for types in function.signature for type in types)
        or any(each.op.invariant or each.op.opcode is table.GETTAG for each in function.instructions())
    )


def _given_callees(report: Report, callees: Iterable[str], verdicts: Mapping[str, Verdict]) -> Report:
    """It is for a proof that took these to be right."""
    if doubtful := sorted(each for each in callees if verdicts[each] is not Verdict.PROVED):
        reason = f"it is right if its callee @{spell_name(doubtful[0])} is"
        return report._replace(verdict=Verdict.UNKNOWN, reason=reason)
    return report


class Validator:
    """Give it to `Config.after_pass`. It raises `PassRefuted` at the first pass that is refuted, or that
    changes a declaration.
    """

    def __init__(
        self, module: Module, unroll: int, seconds: float, advance: Callable[[], None] = lambda: None
    ) -> None:
        self._before, self._texts = module, _texts(module)
        self._unroll = unroll
        self._seconds = seconds
        self._advance = advance
        self.reports: list[tuple[str, Report]] = []  # each with the name of its pass

    def _compared(self, after: Module, name: str, verdicts: Mapping[str, Verdict]) -> Report:
        induction = Induction(self._before, after, verdicts)
        report = compare(self._before, after, name, self._unroll, self._seconds, induction=induction)
        gc.collect(1)  # the compiler has paused the collector, and terms are held in cycles
        by_induction = report.verdict is Verdict.PROVED and "induction" in report.steps
        return _given_callees(report, induction.relied_on, verdicts) if by_induction else report

    def __call__(self, pass_name: str, module: Module) -> None:
        if (name := redeclared(self._before, module)) is not None:
            report = Report(
                name, Kind.FUNCTION, Verdict.UNKNOWN, reason="the pass has changed its declaration"
            )
            self.reports.append((pass_name, report))
            raise PassRefuted
        texts = _texts(after := copy_module(module))
        changed, graph = {name for name, text in texts.items() if text != self._texts[name]}, CallGraph(after)
        below = {
            name: {each.name for each in graph.below(after.functions[name])} for name in texts if changed
        }
        verdicts = {
            name: Verdict.PROVED for name, called in below.items() if changed.isdisjoint({name, *called})
        }
        special = {
            name
            for each in (self._before, after)
            for name in below
            if _can_tell_more_than_results(each.functions[name])
        }
        for name in sorted(
            below.keys() - verdicts.keys(), key=lambda name: (len({name, *below[name]}), name)
        ):
            if (
                name not in changed
                and below[name] <= verdicts.keys()
                and special.isdisjoint({name, *below[name]})
            ):
                report = Report(name, Kind.FUNCTION, Verdict.PROVED, steps=("callees",))
                report = _given_callees(report, below[name], verdicts)
            else:
                report = self._compared(after, name, verdicts)
            verdicts[name] = report.verdict
            self.reports.append((pass_name, report))
            self._advance()
            if report.verdict is Verdict.REFUTED:
                raise PassRefuted
        self._before, self._texts = after, texts


def validate_passes(
    module: Module, config: Config, unroll: int, seconds: float, advance: Callable[[], None] = lambda: None
) -> list[tuple[str, Report]]:
    """Each report with the name of its pass, up to the first that is refuted."""
    module = copy_module(module)
    name_apart(module.functions.values())  # names show which loop came from which
    validator = Validator(module, unroll, seconds, advance)
    # A pass may be wrong about having changed nothing, too.
    watched = replace(config, stats=None, remarks=None, after_pass=validator, after_unchanged=True)
    with suppress(PassRefuted):
        optimise(module, watched)
    return validator.reports
