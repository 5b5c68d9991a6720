"""Translation validation: each function that a graph pass changed must refine what it was before."""

from __future__ import annotations

from collections.abc import Callable

from assay.proofs.equiv.compare import compare
from assay.proofs.report import Report, Verdict
from assay.spec.ir.clone import copy_module
from assay.spec.ir.module import Module
from assay.spec.text.printer import format_function


class PassRefuted(Exception):
    def __init__(self, pass_name: str, report: Report) -> None:
        super().__init__(pass_name, report)
        self.pass_name = pass_name
        self.report = report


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
        for name, function in after.functions.items():
            if not function.external and format_function(function) != format_function(before.functions[name]):
                report = compare(before, after, name, self._unroll, self._seconds)
                self.reports.append((pass_name, report))
                self._advance()
                if report.verdict is Verdict.REFUTED:
                    raise PassRefuted(pass_name, report)
        self._before = after
