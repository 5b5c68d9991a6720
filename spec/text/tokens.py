"""Tokens, and a cursor over those of one statement.

A token is just its text. Its column is worked out only for a diagnostic, by scanning its line again.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from assay.spec import limits
from assay.spec.diagnostics import Fault, Locator, closest, shown
from assay.spec.ir.location import Location
from assay.spec.ir.types import CODE, NUMBER_NAMED, VECTOR_NAMED, Type, pointer
from assay.spec.text.numbers import parse_whole

Item = TypeVar("Item")

# No alternative backtracks, and a string needs no closing quote here, so scanning is linear.
TOKEN = re.compile(
    r"""[%@][A-Za-z0-9_.$]++
    | [,=:()\[\]](?!>)
    | [-+]?nan:0x[A-Za-z0-9_.$]*+
    | [-+]?\.?[0-9](?:[eEpP][-+]|[A-Za-z0-9_.$])*+
    | [-+]?[A-Za-z0-9_.$]++
    | [%@]?"(?:[^"\\]++|\\.)*+"?
    | -> | => | ;.* | \S""",
    re.VERBOSE,
)
END = ""  # follows the last token of every statement
TYPE_WORDS = frozenset((*NUMBER_NAMED, "ptr"))
_WORD = re.compile(r"[A-Za-z0-9_.$]+")
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,6})\}|(.))")
_FOREIGN_TYPES = {"float": "f32", "double": "f64", "int": "i32", "long": "i64", "bool": "i1"}
_LLVM_FLAGS = {"nsw": "`.unchecked.s`", "nuw": "`.unchecked.u`"}


def _unescaped(match: re.Match[str]) -> str:
    if match[2] in ('"', "\\"):
        return match[2]
    if match[1] and (code := int(match[1], 16)) < 0x110000 and not 0xD800 <= code < 0xE000:
        return chr(code)
    message = f'{shown(match[0])} is no escape; they are \\", \\\\ and \\u{{HEX}} for a character'
    raise Fault("bad-name", message)


def unquote(token: str) -> str:
    match = _STRING.fullmatch(token)
    if match is None:
        raise Fault("syntax", "the string has no closing quote")
    return _ESCAPE.sub(_unescaped, match[1])


def check_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise Fault("bad-name", "a name is a string of at least one character")
    if len(name) > limits.NAME_CHARS:
        message = f"a name may have {limits.NAME_CHARS} characters, and this has {len(name)}"
        raise Fault("name-too-long", message)
    if not name.isascii() and any("\ud800" <= char <= "\udfff" for char in name):
        raise Fault("bad-name", f"the name {shown(name)} has a lone surrogate")
    return name


def assertion_start(line: str) -> int:
    """Where the tokens of a line begin: after the mark of an assertion, or else at 0."""
    return line.index(";") + 2 if line.lstrip().startswith(";!") else 0


def scan(line: str, start: int = 0) -> list[str]:
    """The tokens, without the comment."""
    tokens: list[str] = TOKEN.findall(line, start)
    if tokens and tokens[-1][0] == ";":
        tokens.pop()
    return tokens


def _matches(line: str) -> Iterator[re.Match[str]]:
    return (match for match in TOKEN.finditer(line, assertion_start(line)) if match[0][0] != ";")


def locator(lines: Sequence[str], filename: str) -> Locator:
    def locate(where: Location, focus: str) -> tuple[Location, str | None]:
        if where.declared or where.file != filename or not 1 <= where.line <= len(lines):
            return where, None
        line = lines[where.line - 1]
        if focus:
            found = [
                match for match in _matches(line) if match[0] == focus and match.start() + 1 >= where.column
            ]
            # A name that is both defined and used on the line is at fault where it is used.
            if len(found) > 1 and found[0].start() + 1 == where.column:
                del found[0]
            if found:
                where = where._replace(column=found[0].start() + 1)
        return where, line

    return locate


class Tokens:
    """The tokens of one line, and of those that continue it. `at` is the next one's index."""

    __slots__ = ("at", "tokens")

    def __init__(self, tokens: list[str]) -> None:
        tokens.append(END)
        self.tokens = tokens
        self.at = 0

    def place(self, lines: Sequence[str], first: Location) -> Location:
        """Where the cursor is, given that the tokens start on the line of `first`."""
        index = min(self.at, len(self.tokens) - 2)
        number = first.line
        matches = ((at, match) for at in range(number, len(lines) + 1) for match in _matches(lines[at - 1]))
        for number, match in islice(matches, max(index, 0), None):
            return Location(first.file, number, (match.start() if index == self.at else match.end()) + 1)
        return first

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead] if self.at + ahead < len(self.tokens) else END

    def take(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def expected(self, what: str, choices: Iterable[str] = ()) -> Fault:
        token = self.tokens[self.at]
        found = shown(token) if token else "the end of the line"
        if token in ("%", "@") or not token.isascii():
            found += ' (a name with anything but ASCII letters, digits and `_.$` needs quotes: %"a name")'
        elif token in ("#", "/"):
            found += " (a comment starts with `;`)"
        return Fault("syntax", f"expected {what}, found {found}", suggestion=closest(token, choices))

    def expect(self, token: str) -> None:
        if self.tokens[self.at] != token:
            raise self.expected(f"`{token}`", (token,) * token.isalpha())
        self.at += 1

    def finish(self, choices: Iterable[str] = ()) -> None:
        if self.tokens[self.at]:
            raise self.expected("the end of the line", choices)

    def string(self) -> str:
        token = self.tokens[self.at]
        if token[:1] != '"':
            raise self.expected("a string in double quotes")
        text = check_name(unquote(token))
        self.at += 1
        return text

    def name(self, sigil: str) -> str:
        """What follows `%` or `@`."""
        token = self.tokens[self.at]
        if token[:1] != sigil or len(token) == 1:
            raise self.expected(f"a name that starts with `{sigil}`")
        name = check_name(unquote(token[1:]) if token[1] == '"' else token[1:])
        self.at += 1
        return name

    def word(self, what: str) -> str:
        """A label, or a field's name."""
        token = self.tokens[self.at]
        if token[:1] == '"':
            return self.string()
        if not _WORD.fullmatch(token):
            raise self.expected(what)
        check_name(token)
        self.at += 1
        return token

    def literal(self, what: str) -> str:
        """Its type may not be known yet, so it stays text."""
        if not self.take("<"):
            return self._scalar(what)
        lanes = self.separated(lambda: self._scalar("a lane"))
        self.expect(">")
        return f"<{', '.join(lanes)}>"

    def _scalar(self, what: str) -> str:
        token = self.tokens[self.at]
        if not _WORD.match(token, token[:1] in "-+"):
            raise self.expected(what)
        self.at += 1
        return token

    def count(self, what: str) -> int:
        """A size, an offset or a line number. The verifier knows its limit."""
        token = self._scalar(what)
        self.at -= 1
        value = parse_whole(token, what)
        if value < 0:
            raise Fault("literal-range", f"{what} cannot be negative")
        self.at += 1
        return value

    def at_type(self) -> bool:
        """Whether a type comes next, and not an operand."""
        token = self.tokens[self.at]
        return token in TYPE_WORDS or (token == "<" and self.peek(2) == "x")

    def _vector_type(self) -> Type:
        spelled = "<{} {} {}{}".format(*map(self.peek, range(1, 5)))
        if spelled not in VECTOR_NAMED:
            message = f"{shown(spelled.rstrip())} is not a type; the vectors are {', '.join(VECTOR_NAMED)}"
            raise Fault("unknown-type", message)
        self.at += 5
        return VECTOR_NAMED[spelled]

    def type(self) -> Type:
        token = self.tokens[self.at]
        if token == "<":
            return self._vector_type()
        if token not in TYPE_WORDS:
            if not token[:1].isalpha() or not token.isascii():
                raise self.expected("a type")
            if token in _LLVM_FLAGS:
                raise Fault(
                    "unknown-type", f"`{token}` is not a type; LLVM's flag is {_LLVM_FLAGS[token]} here"
                )
            suggestion = _FOREIGN_TYPES.get(token) or closest(token, (*NUMBER_NAMED, "ptr"))
            raise Fault("unknown-type", f"{shown(token)} is not a type", suggestion=suggestion)
        self.at += 1
        if token != "ptr":
            return NUMBER_NAMED[token]
        if not self.take("<"):
            return pointer()
        if self.take("code"):
            self.expect(">")
            return CODE
        space = self.name("@") if self.peek()[:1] == "@" else None
        wanted = ["bounds", "cap"]
        more = space is None or self.take(",")
        while more:
            if self.peek() not in wanted:
                raise self.expected(" or ".join(f"`{each}`" for each in wanted), (*wanted, "code"))
            wanted.remove(self.peek())
            self.at += 1
            more = bool(wanted) and self.take(",")
        self.expect(">")
        return pointer(space, "bounds" not in wanted, "cap" not in wanted)

    def separated(self, item: Callable[[], Item]) -> list[Item]:
        """One or more, with commas between."""
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def enclosed(self, opening: str, closing: str, item: Callable[[], Item]) -> list[Item]:
        """Any number. A comma may follow the last."""
        self.expect(opening)
        items = []
        while not self.take(closing):
            items.append(item())
            if not self.take(",") and self.tokens[self.at] != closing:
                raise self.expected(f"`,` or `{closing}`")
        return items

    def results(self) -> tuple[Type, ...]:
        """`-> TYPE, ...`, or nothing."""
        return tuple(self.separated(self.type)) if self.take("->") else ()

    def locations(self) -> tuple[Location, ...]:
        found = []
        while self.take("!"):
            file = self.string()
            self.expect(":")
            line = self.count("a line number")
            self.expect(":")
            found.append(Location(file, line, self.count("a column"), True))
        return tuple(found)
