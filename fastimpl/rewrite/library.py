"""Reading rule files, a user's or those that ship."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from assay.fastimpl.rewrite.language.infer import BUILT_IN
from assay.fastimpl.rewrite.language.instances import build_rule
from assay.fastimpl.rewrite.language.syntax import Family, RuleError, RuleSyntax, parse_statement, statements
from assay.fastimpl.rewrite.model import Rule
from assay.spec.diagnostics import MOST_REPORTED
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location
from assay.spec.text.source import decode_source, read_bytes, split_lines

DIRECTORY = Path(__file__).parent.parent / "rules"
PRELUDE = DIRECTORY / "patterns.rules"  # its named patterns are known in every file


class _File:
    """A file's own patterns hide the prelude's."""

    def __init__(self, text: str, filename: str) -> None:
        self._lines = split_lines(text)
        self._diagnostics: list[Diagnostic] = []
        self._syntax: dict[str, RuleSyntax] = {}
        self.patterns: dict[str, Family] = {}
        for statement in statements(self._lines, filename):
            self._attempt(lambda: self._declare(parse_statement(statement)))  # noqa: B023

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except RuleError as error:
            line = self._lines[error.at.line - 1]
            self._diagnostics.append(Diagnostic(error.code, str(error), error.at, line, error.suggestion))
            if len(self._diagnostics) >= MOST_REPORTED:
                raise InvalidInput(self._diagnostics) from None

    def _declare(self, statement: RuleSyntax | Family) -> None:
        if isinstance(statement, RuleSyntax):
            name = statement.name
            first = self._syntax.setdefault(name.text, statement)
            if first is not statement:
                message = f"line {first.name.at.line} already has a rule named `{name.text}`"
                raise RuleError("duplicate-name", message, name.at)
            return
        for head in statement.heads:
            if head.text in self.patterns or head.text in BUILT_IN:
                raise RuleError("duplicate-name", f"`{head.text}` is already defined", head.at)
            self.patterns[head.text] = statement

    def rules(self, prelude: Mapping[str, Family]) -> tuple[Rule, ...]:
        hidden = {family.text for name, family in prelude.items() if name in self.patterns}
        patterns = {name: family for name, family in prelude.items() if family.text not in hidden}
        patterns |= self.patterns
        rules: list[Rule] = []
        for syntax in self._syntax.values():
            self._attempt(lambda: rules.append(build_rule(syntax, patterns)))  # noqa: B023
        if self._diagnostics:
            raise InvalidInput(sorted(self._diagnostics, key=lambda each: each.location or ()))
        return tuple(rules)


@cache
def _prelude() -> dict[str, Family]:
    return _File(PRELUDE.read_text(encoding="utf-8"), "<prelude>").patterns


def parse_rules(text: str, filename: str = "<rules>") -> tuple[Rule, ...]:
    """Raises `InvalidInput`, with a diagnostic for each statement that is wrong."""
    return _File(text, filename).rules(_prelude())


def load_rules(path: str | os.PathLike[str]) -> tuple[Rule, ...]:
    filename = "<stdin>" if os.fspath(path) == "-" else os.fspath(path)
    return parse_rules(decode_source(read_bytes(path), filename), filename)


@cache
def reread(source: str, location: Location) -> Rule:
    """How a rule crosses to another process."""
    return replace(parse_rules(source, location.file)[0], location=location)


def shipped_files() -> list[Path]:
    """In the order of their rules' priority."""
    return sorted(path for path in DIRECTORY.glob("*.rules") if path != PRELUDE)


@cache
def shipped_rules() -> tuple[Rule, ...]:
    return tuple(rule for path in shipped_files() for rule in load_rules(path))
