"""The grammar of rule files. It knows no operation and no type.

    rule NAME: EXPR, ... => EXPR, ... [if EXPR, ...] [from NAME]
    pattern HEAD, ... = EXPR, ... | EXPR, ... | ...

    EXPR = [NAME =] (NUMBER | NAME[<TYPE, ...>][(EXPR | EXPR, ...)]) [: TYPE]
    HEAD = NAME[(NAME, ...)]

A statement goes on over indented lines.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from assay.spec import limits
from assay.spec.diagnostics import closest, shown
from assay.spec.ir.location import Location

Item = TypeVar("Item")

_NUMBER = (
    r"[-+]?(?:nan:0x\w+|(?:nan|inf)(?![\w.'])"
    r"|0[xX][\w.]*(?:(?<=[pP])[-+]\w+)?|\.?\d[\w.]*(?:(?<=[eE])[-+]\w+)?)"
)
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<name>[A-Za-z_][\w.]*'*)|(?P<mark>=>|\S)", re.ASCII)
_KEYWORDS = ("if", "from")


class Token(NamedTuple):
    kind: str
    text: str
    at: Location


class RuleError(Exception):
    def __init__(self, code: str, message: str, at: Location, suggestion: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.at = at
        self.suggestion = suggestion


class Syntax(Enum):
    NUMBER = auto()
    NAME = auto()
    CALL = auto()
    PIN = auto()  # operands[0]: types[0]
    BIND = auto()  # text = operands[0]
    EITHER = auto()


class Expr(NamedTuple):
    kind: Syntax
    text: str
    at: Location
    operands: tuple[Expr, ...] = ()
    types: tuple[Token, ...] = ()

    def __str__(self) -> str:
        types = ", ".join(each.text for each in self.types)
        match self.kind:
            case Syntax.PIN:
                return f"{self.operands[0]}: {types}"
            case Syntax.BIND:
                return f"{self.text} = {self.operands[0]}"
            case Syntax.EITHER:
                return " | ".join(map(str, self.operands))
        operands = f"({', '.join(map(str, self.operands))})" if self.kind is Syntax.CALL else ""
        return self.text + (f"<{types}>" if types else "") + operands


class RuleSyntax(NamedTuple):
    name: Token
    roots: list[Expr]
    results: list[Expr]
    guards: list[Expr]
    start: Token | None
    text: str


class Family(NamedTuple):
    """Named patterns that are chosen together: a row for each alternative, a column for each head."""

    heads: list[Expr]
    rows: list[list[Expr]]
    text: str


class Statement(NamedTuple):
    tokens: list[Token]
    text: str


def statements(lines: list[str], filename: str) -> Iterator[Statement]:
    tokens: list[Token] = []
    text: list[str] = []
    for number, line in enumerate(lines, 1):
        code = line.partition(";")[0].rstrip()
        if not code:
            continue
        if tokens and (not code[0].isspace() or re.match(r"\s*(rule|pattern)\s+\w", code)):
            yield Statement(tokens, "\n".join(text))
            tokens, text = [], []
        text.append(code if text else code.lstrip())
        tokens += (
            Token(match.lastgroup or "", match[0], Location(filename, number, match.start() + 1))
            for match in _TOKEN.finditer(code)
        )
    if tokens:
        yield Statement(tokens, "\n".join(text))


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        last = tokens[-1]
        end = Token("end", "", last.at._replace(column=last.at.column + len(last.text)))
        self._tokens = [*tokens, end, end]
        self._at = 0
        self._depth = 0

    @property
    def next(self) -> Token:
        return self._tokens[self._at]

    def advance(self) -> Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def take(self, text: str) -> bool:
        found = self.next.text == text
        self._at += found
        return found

    def unexpected(self, wanted: str) -> RuleError:
        found = shown(self.next.text) if self.next.text else "the end of the statement"
        return RuleError("syntax", f"expected {wanted}, found {found}", self.next.at)

    def expect(self, text: str) -> None:
        if not self.take(text):
            raise self.unexpected(f"`{text}`")

    def name(self, wanted: str) -> Token:
        if self.next.kind != "name" or self.next.text in _KEYWORDS:
            raise self.unexpected(wanted)
        if len(self.next.text) > limits.NAME_CHARS:
            raise RuleError(
                "name-too-long", f"a name has at most {limits.NAME_CHARS} characters", self.next.at
            )
        return self.advance()

    def separated(self, item: Callable[[], Item], separator: str = ",") -> list[Item]:
        items = [item()]
        while self.take(separator):
            items.append(item())
        return items

    def either(self) -> Expr:
        options = self.separated(self.expression, "|")
        return options[0] if len(options) == 1 else Expr(Syntax.EITHER, "", options[0].at, tuple(options))

    def expression(self) -> Expr:
        self._depth += 1
        if self._depth > limits.NESTING:
            raise RuleError("nesting-too-deep", f"the nesting is deeper than {limits.NESTING}", self.next.at)
        if self.next.kind == "name" and self._tokens[self._at + 1].text == "=":
            name = self.name("a name")
            self.advance()
            found = Expr(Syntax.BIND, name.text, name.at, (self.expression(),))
        else:
            found = self.atom()
            if self.take(":"):
                found = Expr(Syntax.PIN, "", found.at, (found,), (self.name("a type"),))
        self._depth -= 1
        return found

    def atom(self) -> Expr:
        if self.next.kind == "number":
            number = self.advance()
            return Expr(Syntax.NUMBER, number.text, number.at)
        name = self.name("a name, a number or an operation")
        types: list[Token] = []
        if self.take("<"):
            types = self.separated(lambda: self.name("a type"))
            self.expect(">")
        if not self.take("("):
            return Expr(Syntax.NAME, name.text, name.at, (), tuple(types))
        operands = [] if self.next.text == ")" else self.separated(self.either)
        if not self.take(")"):
            raise self.unexpected("`,` or `)`")
        return Expr(Syntax.CALL, name.text, name.at, tuple(operands), tuple(types))

    def rule(self, text: str) -> RuleSyntax:
        name = self.name("the rule's name")
        self.expect(":")
        roots = self.separated(self.either)
        self.expect("=>")
        results = self.separated(self.expression)
        guards = self.separated(self.expression) if self.take("if") else []
        start = self.name("the name of an inner instruction") if self.take("from") else None
        return RuleSyntax(name, roots, results, guards, start, text)

    def head(self) -> Expr:
        head = self.atom()
        names = [each.text for each in head.operands if each.kind is Syntax.NAME and not each.types]
        if (
            head.kind is Syntax.NUMBER
            or head.types
            or "'" in head.text
            or len(set(names)) < len(head.operands)
        ):
            raise RuleError("syntax", "expected a pattern's name, and distinct names of parameters", head.at)
        return head

    def family(self, text: str) -> Family:
        heads = self.separated(self.head)
        self.expect("=")
        self.take("|")
        rows = self.separated(lambda: self.separated(self.expression), "|")
        for row in rows:
            if len(row) != len(heads):
                message = f"each alternative needs one entry for each of the {len(heads)} names"
                raise RuleError("syntax", message, row[0].at)
            for head, entry in zip(heads, row, strict=True):
                if head.kind is Syntax.NAME and (entry.kind is not Syntax.NAME or entry.types):
                    message = f"`{head.text}` has no parameters, so it must stand for an operation's name"
                    raise RuleError("syntax", message, entry.at)
        return Family(heads, rows, text)


def parse_statement(statement: Statement) -> RuleSyntax | Family:
    parser = _Parser(statement.tokens)
    found: RuleSyntax | Family
    if parser.take("rule"):
        found = parser.rule(statement.text)
    elif parser.take("pattern"):
        found = parser.family(statement.text)
    else:
        error = parser.unexpected("`rule` or `pattern` (indent a line that continues one)")
        error.suggestion = closest(parser.next.text, ("rule", "pattern"))
        raise error
    if parser.next.kind != "end":
        raise parser.unexpected("the end of the statement")
    return found
