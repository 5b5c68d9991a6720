"""Named patterns: a rule becomes one plain rule for each way of choosing among its alternatives.

Every mention of a family in one rule takes the same row, which is how a result depends on what
matched. A primed mention, such as `extend'`, chooses apart from the unprimed ones.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from assay.fastimpl.rewrite.language.syntax import Expr, Family, RuleError, RuleSyntax, Syntax, Token
from assay.spec import limits
from assay.spec.diagnostics import counted
from assay.spec.ir.location import Location

MOST_ALTERNATIVES = 512
MOST_NODES = 2000

Choice = tuple[Location, str]  # where the alternatives are written, and the primes of the mention


class Expansion(NamedTuple):
    rule: RuleSyntax
    alternatives: tuple[str, ...]
    families: list[Family]


class _Undecided(Exception):
    def __init__(self, choice: Choice, count: int) -> None:
        self.choice = choice
        self.count = count


class _Scope(NamedTuple):
    """Inside a named pattern: its arguments, and the mention, which is where errors are shown."""

    arguments: Mapping[str, Expr]
    primes: str
    mention: Location | None


class _Expander:
    def __init__(self, patterns: Mapping[str, Family], chosen: dict[Choice, int]) -> None:
        self._patterns = patterns
        self._chosen = chosen
        self._matching = True
        self._budget = MOST_NODES
        self._taken: dict[Choice, str] = {}
        self._used: dict[str, Family] = {}

    def run(self, rule: RuleSyntax) -> Expansion:
        top = _Scope({}, "", None)
        roots = [self._expand(each, top, 0) for each in rule.roots]
        self._matching = False
        results = [self._expand(each, top, 0) for each in rule.results]
        guards = [self._expand(each, top, 0) for each in rule.guards]
        plain = rule._replace(roots=roots, results=results, guards=guards)
        return Expansion(plain, tuple(self._taken.values()), list(self._used.values()))

    def _choose(self, choice: Choice, options: list[Expr], at: Location) -> int:
        if len(options) == 1:
            return 0
        if choice not in self._chosen:
            if not self._matching:
                raise RuleError("rule-form", "the pattern does not choose among these alternatives", at)
            raise _Undecided(choice, len(options))
        self._taken[choice] = str(options[self._chosen[choice]])
        return self._chosen[choice]

    def _spend(self, expr: Expr, depth: int, at: Location) -> None:
        self._budget -= 1
        if depth > limits.NESTING or self._budget < 0:
            message = "the rule is too large once its named patterns are written out; does one use itself?"
            raise RuleError("nesting-too-deep", message, at)

    def _spend_all(self, expr: Expr, depth: int, at: Location) -> None:
        self._spend(expr, depth, at)
        for operand in expr.operands:
            self._spend_all(operand, depth + 1, at)

    def _expand(self, expr: Expr, scope: _Scope, depth: int) -> Expr:
        at = scope.mention or expr.at
        self._spend(expr, depth, at)
        if expr.kind is Syntax.EITHER:
            index = self._choose((expr.at, scope.primes), list(expr.operands), at)
            return self._expand(expr.operands[index], scope, depth)
        if expr.kind is Syntax.NAME and expr.text in scope.arguments:
            self._spend_all(scope.arguments[expr.text], depth, at)
            return scope.arguments[expr.text]
        operands = tuple(self._expand(each, scope, depth + 1) for each in expr.operands)
        types = tuple(self._type(each, scope) for each in expr.types)
        expr = expr._replace(at=at, operands=operands, types=types)
        name = expr.text.rstrip("'")
        if expr.kind is Syntax.CALL and name in self._patterns:
            return self._mention(expr, name, expr.text[len(name) :] + scope.primes, depth)
        return expr

    @staticmethod
    def _type(token: Token, scope: _Scope) -> Token:
        argument = scope.arguments.get(token.text)
        while argument is not None and argument.kind is Syntax.PIN:
            argument = argument.operands[0]
        return Token(token.kind, argument.text if argument else token.text, scope.mention or token.at)

    def _mention(self, call: Expr, name: str, primes: str, depth: int) -> Expr:
        family = self._used[name] = self._patterns[name]
        column = [head.text for head in family.heads].index(name)
        head = family.heads[column]
        index = self._choose((family.heads[0].at, primes), [row[0] for row in family.rows], call.at)
        body = family.rows[index][column]
        if head.kind is Syntax.NAME:
            self._spend(call, depth, call.at)
            renamed = call._replace(text=body.text)
            return (
                self._mention(renamed, body.text, primes, depth + 1)
                if body.text in self._patterns
                else renamed
            )
        if len(call.operands) != len(head.operands):
            message = f"`{name}` takes {counted(len(head.operands), 'operand')}, not {len(call.operands)}"
            raise RuleError("rule-form", message, call.at)
        arguments = {param.text: operand for param, operand in zip(head.operands, call.operands, strict=True)}
        found = self._expand(body, _Scope(arguments, primes, call.at), depth + 1)
        if len(call.types) > 1:
            raise RuleError("rule-form", f"`{name}` can only be given the type of its result", call.at)
        return Expr(Syntax.PIN, "", call.at, (found,), call.types) if call.types else found


def expansions(rule: RuleSyntax, patterns: Mapping[str, Family]) -> Iterator[Expansion]:
    """In the order in which the alternatives are written."""
    pending: list[dict[Choice, int]] = [{}]
    count = 1
    while pending:
        chosen = pending.pop()
        try:
            yield _Expander(patterns, chosen).run(rule)
        except _Undecided as fork:
            count += fork.count - 1
            if count > MOST_ALTERNATIVES:
                message = f"the rule has more than {MOST_ALTERNATIVES} combinations of alternatives"
                raise RuleError("size-limit", message, rule.name.at) from None
            pending += ({**chosen, fork.choice: index} for index in reversed(range(fork.count)))
