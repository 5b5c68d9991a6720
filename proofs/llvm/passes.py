"""Validating LLVM's own passes: finding the first at fault, and reducing the input."""

from __future__ import annotations

import re
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.lines import DEFINITION, Context, body_of
from assay.bridges.llvm.read.load import BITCODE, read_module
from assay.bridges.llvm.read.parser import NAME
from assay.bridges.llvm.read.releases import LAST_CHANGE, NEXT_CHANGE, as_of, is_changed_next
from assay.bridges.llvm.translate.known_functions import KNOWN_TO_LLVM
from assay.bridges.llvm.translate.pair import Side
from assay.proofs.core.solving.solver import Query
from assay.proofs.llvm.compare import Settings, compare
from assay.proofs.llvm.pipeline import Crash, Pipeline
from assay.proofs.llvm.reduction import Reduction
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.diagnostics import printable
from assay.spec.errors import AssayError

_UNSKIPPABLE = "a pass that `-opt-bisect-limit` cannot skip is at fault"
_REDUCTION_LIMITS = 3  # the time for a reduction, in time limits of one function
_LOCAL_LINKAGE = re.compile(
    rf"^(define |@{NAME} = )(?:internal|private|linkonce_odr) (?!.*\bconstant\b)", re.MULTILINE
)
_UNNAMED = re.compile(r'"[^"\n]*"|@(\d+)(?![-\w.$])')


def prepared(data: bytes, file: str, pipeline: Pipeline) -> str:
    """As text that the optimiser reads. Every function and variable is made external, and named.

    Otherwise a pass could rightly change one to suit its callers, and it could not be judged alone.
    """
    if pipeline.program and data.startswith(BITCODE):
        data = pipeline.filter(data)[0]
    text = _LOCAL_LINKAGE.sub(r"\1", "\n".join(read_module(data, file).lines))
    return _UNNAMED.sub(lambda match: f"@unnamed.{match[1]}" if match[1] else match[0], text)


def _smaller(text: str, name: str, fails: Callable[[str], bool], seconds: float) -> str:
    """A module that still fails: if it can be, only this function and what that mentions."""
    deadline, context = time.monotonic() + seconds, Context(text)
    own = next((each for each in DEFINITION.finditer(text) if each[1] == name), None)
    if own is None:
        return text

    def alone(function: object) -> str:
        return "\n".join((*context.needed_by(str(function)), str(function)))

    def in_place(function: object) -> str:
        return f"{text[: own.start()]}{function}{text[own.end() :]}"

    module, body = alone if fails(alone(own[0])) else in_place, body_of(own[0])
    if body is None or not fails(module(body := body.renamed())):
        return module(own[0])
    reduction = Reduction(body)
    reduction.run(lambda each: fails(module(each)), deadline)
    return module(reduction.body)


def compared(
    source: syntax.Module,
    target: syntax.Module,
    name: str,
    settings: Settings,
    release: int = LAST_CHANGE,
    queries: list[Query] | None = None,
) -> Report:
    """Of one function, before and after some passes of that release.

    It is refuted only if today's Language Reference, the next and the release's own all say so. Where
    they differ, LLVM changed the text in order to allow what its passes did.
    """
    if name not in target.functions or not target.functions[name].blocks:
        return Report(name.strip('"'), Kind.FUNCTION, Verdict.UNKNOWN, "the passes removed it")
    # The passes add what they know of the C library to its declarations. That is taken on trust.
    known = {
        key: each
        for key, each in target.functions.items()
        if not each.blocks and key in source.functions and KNOWN_TO_LLVM.fullmatch(key)
        if not source.functions[key].blocks
    }
    source = replace(source, functions=source.functions | known)
    report = compare(
        Side(source, source.functions[name]), Side(target, target.functions[name]), settings, queries
    )
    others = [NEXT_CHANGE] * any(map(is_changed_next, (source, target))) + [release] * (release < LAST_CHANGE)
    for other in others:
        if report.counterexample is None:
            break
        before, after = as_of(source, other), as_of(target, other)
        report = compare(
            Side(before, before.functions[name]), Side(after, after.functions[name]), settings, queries
        )
    return report


class Validation:
    """Of one module under one pipeline."""

    def __init__(self, data: bytes, file: str, pipeline: Pipeline, settings: Settings) -> None:
        self._pipeline, self._settings, self._file = pipeline, settings, file
        self._text = prepared(data, file, pipeline)
        self.source = self._read(self._text.encode(), file)
        self._target = self._read(pipeline.run(self._text)[0])

    def _read(self, data: bytes, file: str = "") -> syntax.Module:
        return read_module(data, file or f"<{self._file} after the passes>")

    def _is_refuted(self, text: str, name: str, pipeline: Pipeline, limit: int | None = None) -> bool:
        with suppress(AssayError):
            source = self._read(text.encode(), self._file)
            target = self._read(pipeline.run(text, limit)[0])
            return (
                compared(source, target, name, self._settings, self._pipeline.release).verdict
                is Verdict.REFUTED
            )
        return False

    def _is_wrong(self, text: str, name: str, pipeline: Pipeline, limit: int | None) -> bool:
        """Also if it is invalid so far, which a later pass can turn into a miscompile."""
        try:
            pipeline.run(text, limit)
        except AssayError as error:
            return isinstance(error, Crash)
        return self._is_refuted(text, name, pipeline, limit)

    def judge(self, name: str, queries: list[Query] | None = None) -> Report:
        report = compared(self.source, self._target, name, self._settings, self._pipeline.release, queries)
        if report.counterexample is None:
            return report
        small = _smaller(
            self._text,
            name,
            lambda text: self._is_refuted(text, name, self._pipeline),
            _REDUCTION_LIMITS * self._settings.seconds,
        )
        culprit = self._pipeline.first_at_fault(small, partial(self._is_wrong, small, name))
        blame = f"the first pass at fault is {culprit}" if culprit else _UNSKIPPABLE
        output = self._pipeline.run(small)[0]
        source = self._read(small.encode(), "<this file, without these comments>")
        again = compared(source, self._read(output), name, self._settings, self._pipeline.release)
        example = again.counterexample or report.counterexample
        after = next((x[0] for x in DEFINITION.finditer(output.decode(errors="replace")) if x[1] == name), "")
        program = shlex.join(self._pipeline.program) or "opt"
        notes = [
            f"RUN: {program} -S -passes={shlex.quote(self._pipeline.spelt)} %s",
            f"@{name} is miscompiled; {blame}.",
            *(f"  with {key} = {value}" for key, value in example.inputs.items()),
            f"  it gives {example.source}",
            f"  and after the passes {example.target}",
            *after.split("\n"),
        ]
        text = "".join(f"; {printable(each)}\n" for each in notes) + f"\n{small}\n"
        return report._replace(
            reason=blame, counterexample=report.counterexample._replace(program=text), suffix=".ll"
        )
