"""Validating LLVM's own passes: running them, finding the first at fault, and reducing the input."""

from __future__ import annotations

import re
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.load import BITCODE, read_module
from assay.bridges.llvm.read.parser import NAME
from assay.bridges.llvm.translate.known_functions import KNOWN_TO_LLVM
from assay.bridges.llvm.translate.pair import Side
from assay.proofs.core.solving.solver import Query
from assay.proofs.llvm.compare import Settings, compare
from assay.proofs.llvm.pipeline import Pipeline
from assay.proofs.report import Kind, Report, Verdict
from assay.spec.diagnostics import printable
from assay.spec.errors import AssayError

_UNSKIPPABLE = "a pass that `-opt-bisect-limit` cannot skip is at fault"
_REDUCTION_LIMITS = 3  # the time for a reduction, in time limits of one function
_LOCAL_LINKAGE = re.compile(
    rf"^(define |@{NAME} = )(?:internal|private|linkonce_odr) (?!.*\bconstant\b)", re.MULTILINE
)
_DEFINITION = re.compile(rf"^define ([^@]*@({NAME})\(.*\))[^)]*?\{{.*\n(?s:.*?)^\}}", re.MULTILINE)
_LINKAGE = re.compile(r"^(?:internal|private|available_externally|linkonce\w*|weak\w*) ")
_UNNAMED = re.compile(r'"[^"\n]*"|@(\d+)(?![-\w.$])')
_BRANCH = re.compile(r"(\s*br i1 )[^,]+(, label .*)")


def prepared(data: bytes, file: str, pipeline: Pipeline) -> str:
    """As text that the optimiser reads. Every function and variable is made external, and named.

    Otherwise a pass could rightly change one to suit its callers, and it could not be judged alone.
    """
    if pipeline.program and data.startswith(BITCODE):
        data = pipeline.filter(data)[0]
    text = _LOCAL_LINKAGE.sub(r"\1", "\n".join(read_module(data, file).lines))
    return _UNNAMED.sub(lambda match: f"@unnamed.{match[1]}" if match[1] else match[0], text)


def _without_other_bodies(text: str, name: str) -> str:
    def declared(definition: re.Match[str]) -> str:
        header = _LINKAGE.sub("", definition[1]).partition(" personality")[0]
        return definition[0] if definition[2] == name else f"declare {header}"

    return _DEFINITION.sub(declared, text)


def _edits(lines: Sequence[str], at: int) -> Iterator[list[str]]:
    """Ways to do without one line."""
    line, rest = lines[at], [*lines[:at], *lines[at + 1 :]]
    if branch := _BRANCH.match(line):
        for constant in (each for each in ("true", "false") if f" {each}," not in line):
            yield [*lines[:at], f"{branch[1]}{constant}{branch[2]}", *lines[at + 1 :]]
    elif defined := re.match(rf"\s+(%{NAME}) = (.*)", line):
        use = re.compile(rf"{re.escape(defined[1])}(?![-\w.$])")
        for other in (*dict.fromkeys(re.findall(rf"%{NAME}", defined[2])[:2]), "zeroinitializer"):
            yield [use.sub(other.replace("\\", r"\\"), each) for each in rest]
    elif re.match(r"\s+(store|(tail )?call) ", line):
        yield rest


def _tidied(text: str) -> Iterator[str]:
    """Without comments, and the declarations and definitions that nothing mentions."""
    lines = [each for each in text.split("\n") if each.strip() and not each.startswith(";")]
    named = re.compile(rf"(?:declare [^@]*|attributes )?([@%]{NAME}|#\d+)")

    def is_needed(line: str) -> bool:
        found = named.match(line)
        return not found or len(re.findall(rf"{re.escape(found[1])}(?![-\w.$])", text)) > 1

    yield "\n".join(filter(is_needed, lines))


def reduced(text: str, name: str, fails: Callable[[str], bool], seconds: float) -> str:
    """A smaller module that still fails."""
    end = time.monotonic() + seconds
    if fails(alone := _without_other_bodies(text, name)):
        text = alone
    for _ in range(2):
        text = next(filter(fails, _tidied(text)), text)
    header = next(each for each in _DEFINITION.finditer(text) if each[2] == name)
    before, after = text[: header.start()], text[header.end() :]
    # Numbered values must stay in order, so they get names.
    body = re.sub(
        r"(?<![\w.\"])%(\d+)\b", r"%v\1", re.sub(r"^(\d+):", r"v\1:", header[0], flags=re.MULTILINE)
    )
    first, _, rest = body.partition("\n")
    if not re.match(rf"{NAME}:", rest):
        body = f"{first}\nv{len(re.findall(r'%v[0-9]+', first))}:\n{rest}"
    lines = (body if fails(before + body + after) else header[0]).split("\n")
    for at in reversed(range(len(lines))):
        if time.monotonic() < end:
            lines = next((x for x in _edits(lines, at) if fails(before + "\n".join(x) + after)), lines)
    text = before + "\n".join(lines) + after
    return next(filter(fails, _tidied(text)), text)


class Validation:
    """Of one module under one pipeline."""

    def __init__(self, data: bytes, file: str, pipeline: Pipeline, settings: Settings) -> None:
        self._pipeline, self._settings, self._file = pipeline, settings, file
        self._text = prepared(data, file, pipeline)
        self.source = read_module(self._text.encode(), file)
        self._target = self._read(pipeline.run(self._text)[0])

    def _read(self, output: bytes) -> syntax.Module:
        return read_module(output, f"<{self._file} after the passes>")

    def _compare(
        self, source: syntax.Module, target: syntax.Module, name: str, queries: list[Query] | None = None
    ) -> Report:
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
        ours, theirs = (Side(each, each.functions[name]) for each in (source, target))
        return compare(ours, theirs, self._settings, queries)

    def _is_refuted(self, text: str, name: str, pipeline: Pipeline, limit: int | None = None) -> bool:
        with suppress(AssayError):
            source = read_module(text.encode(), self._file)
            target = self._read(pipeline.run(text, limit)[0])
            return self._compare(source, target, name).verdict is Verdict.REFUTED
        return False

    def judge(self, name: str, queries: list[Query] | None = None) -> Report:
        report = self._compare(self.source, self._target, name, queries)
        if report.counterexample is None:
            return report
        small = reduced(
            self._text,
            name,
            lambda text: self._is_refuted(text, name, self._pipeline),
            _REDUCTION_LIMITS * self._settings.seconds,
        )
        culprit = self._pipeline.first_at_fault(small, partial(self._is_refuted, small, name))
        blame = f"the first pass at fault is {culprit}" if culprit else _UNSKIPPABLE
        output = self._pipeline.run(small)[0]
        source = read_module(small.encode(), "<this file, without these comments>")
        example = self._compare(source, self._read(output), name).counterexample or report.counterexample
        after = next(
            (x[0] for x in _DEFINITION.finditer(output.decode(errors="replace")) if x[2] == name), ""
        )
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
