"""Reading rule files, a user's or those that ship."""

from __future__ import annotations

import copyreg
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from assay.fastimpl.rewrite.language.expand import expansions
from assay.fastimpl.rewrite.language.infer import BUILT_IN
from assay.fastimpl.rewrite.language.instances import build_rule
from assay.fastimpl.rewrite.language.syntax import (
    Expr,
    Family,
    RuleError,
    RuleSyntax,
    Statement,
    Syntax,
    parse_statement,
    statements,
)
from assay.fastimpl.rewrite.matcher.cache import RULES
from assay.fastimpl.rewrite.model import Rule
from assay.spec.diagnostics import MOST_REPORTED
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location
from assay.spec.ops.opcode import Op
from assay.spec.ops.table import OPS
from assay.spec.text.source import read_text, shown_path, split_lines

PRELUDE = RULES / "patterns.rules"  # its named patterns are known in every file


class _File:
    """A file's own patterns hide the prelude's."""

    def __init__(self, text: str, filename: str, prelude: Mapping[str, Family]) -> None:
        self._lines = split_lines(text)
        self._diagnostics: list[Diagnostic] = []
        self._syntax: dict[str, RuleSyntax] = {}
        self._built: dict[str, Rule] = {}
        self.patterns: dict[str, Family] = {}
        for statement in statements(self._lines, filename):
            self._attempt(partial(self._declare, statement))
        hidden = {family.text for name, family in prelude.items() if name in self.patterns}
        self.patterns |= {name: family for name, family in prelude.items() if family.text not in hidden}

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except RuleError as error:
            line = self._lines[error.at.line - 1]
            self._diagnostics.append(Diagnostic(error.code, str(error), error.at, line, error.suggestion))
            if len(self._diagnostics) >= MOST_REPORTED:
                raise InvalidInput(self._diagnostics) from None

    def _declare(self, text: Statement) -> None:
        statement = parse_statement(text)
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

    def _build(self, name: str) -> None:
        self._built[name] = build_rule(self._syntax[name], self.patterns)

    def makers(self) -> dict[str, Callable[[], Rule]]:
        def rule(name: str) -> Rule:
            if name not in self._built:
                self._build(name)
            return self._built[name]

        return {name: partial(rule, name) for name in self._syntax}

    def rules(self, op: Op | None = None) -> tuple[Rule, ...]:
        """All of them, or at least those whose match can begin at `op`. Typing the rest is put off."""
        names = [name for name in self._syntax if op is None or op in self._beginnings[name]]
        for name in names:
            if name not in self._built:
                self._attempt(partial(self._build, name))
        if self._diagnostics:
            raise InvalidInput(sorted(self._diagnostics, key=lambda each: each.location or ()))
        return tuple(self._built[name] for name in names)

    @cached_property
    def _beginnings(self) -> dict[str, set[Op]]:
        def outermost(expr: Expr, deep: bool) -> Iterator[Op]:
            op = OPS.get(expr.text) if expr.kind is Syntax.CALL else None
            if op is not None:
                yield op
            for operand in expr.operands if deep or op is None else ():
                yield from outermost(operand, deep)

        found: dict[str, set[Op]] = {}
        for name, syntax in self._syntax.items():
            roots = (root for each in expansions(syntax, self.patterns) for root in each.rule.roots)
            found[name] = {op for root in roots for op in outermost(root, syntax.start is not None)}
        return found


@cache
def _prelude() -> dict[str, Family]:
    return _File(PRELUDE.read_text(encoding="utf-8"), "<prelude>", {}).patterns


def parse_rules(text: str, filename: str = "<rules>") -> tuple[Rule, ...]:
    """Raises `InvalidInput`, with a diagnostic for each statement that is wrong."""
    return _File(text, filename, _prelude()).rules()


def load_rules(path: str | os.PathLike[str]) -> tuple[Rule, ...]:
    return parse_rules(read_text(path), shown_path(path))


def load_rule_files(paths: Iterable[str]) -> tuple[Rule, ...]:
    """Their rules, whose names must differ."""
    named: dict[str, Rule] = {}
    for rule in (rule for path in dict.fromkeys(paths) for rule in load_rules(path)):
        if (first := named.setdefault(rule.name, rule)) is not rule:
            message = f"{first.location} already has a rule named `{rule.name}`"
            raise InvalidInput([Diagnostic("duplicate-name", message, rule.location)])
    return tuple(named.values())


@cache
def reread(source: str, location: Location) -> Rule:
    """How a rule crosses to another process."""
    return replace(parse_rules(source, location.file)[0], location=location)


copyreg.pickle(Rule, lambda rule: (reread, (rule.source, rule.location)))


def shipped_files() -> list[Path]:
    """In the order of their rules' priority."""
    return sorted(path for path in RULES.glob("*.rules") if path != PRELUDE)


@cache
def _shipped() -> list[_File]:
    return [_File(path.read_text(encoding="utf-8"), str(path), _prelude()) for path in shipped_files()]


@cache
def shipped_rules() -> tuple[Rule, ...]:
    return tuple(rule for file in _shipped() for rule in file.rules())


def shipped_rules_at(op: Op) -> list[Rule]:
    return [rule for file in _shipped() for rule in file.rules(op)]


@cache
def shipped_rule_makers() -> tuple[Callable[[], Rule], ...]:
    """For a caller that wants few of them: each is typed only when it is asked for."""
    return tuple(maker for file in _shipped() for maker in file.makers().values())


def shipped_rule_named(name: str) -> Rule | None:
    return next((makers[name]() for file in _shipped() if name in (makers := file.makers())), None)
