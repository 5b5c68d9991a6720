"""Checking the assertions of one file, for `spec-run`, `assay run` and `assay test`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from assay.bridges.loading import Format, Source, module_from, read_source
from assay.cli.running.verdict_report import VerdictReport
from assay.spec.errors import InvalidInput
from assay.spec.ir.module import Module
from assay.spec.run.engine import Engine
from assay.spec.run.judge import check_assertions, judge_rejections
from assay.spec.text.source import expected_rejections


def _codes(source: Source) -> list[str]:
    try:
        module_from(source)
    except InvalidInput as error:
        return [diagnostic.code for diagnostic in error.diagnostics]
    return []


def check_source(
    source: Source,
    engines: Sequence[Engine],
    report: VerdictReport,
    prepare: Callable[[Module], Module] | None = None,
) -> None:
    if source.format is Format.AIR and (rejections := expected_rejections(source.text)):
        report.add("verifier", judge_rejections(rejections, _codes(source), source.name))
        return
    if source.format is Format.WAST:
        from assay.bridges.wasm.script.judge import Script

        script = Script(source.text, source.name)
        for engine in engines:
            report.add(engine.name, script.check(engine))
        return
    module = module_from(source)
    module = prepare(module) if prepare else module
    for engine in engines:
        report.add(engine.name, check_assertions(module, engine))


def check_file(path: str, engines: Sequence[Engine], report: VerdictReport) -> None:
    try:
        check_source(read_source(path), engines, report)
    except InvalidInput as error:
        report.refuse(error)
