"""The text format. `wasmtime` converts a module to binary; the S-expressions around modules are read here."""

from __future__ import annotations

import re
import sys
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from assay.spec.errors import Diagnostic, InvalidInput, ToolError
from assay.spec.ir.location import Location
from assay.spec.text.source import split_lines

SYNTAX = "wasm-syntax"

_TOKEN = re.compile(r'\s+|;;.*|(\(;)|(\()|(\))|((?:"(?:[^"\\\n]|\\.)*+"|[^\s()";])++)|(.)')
_BLOCK_COMMENT, _OPEN, _CLOSE, _ATOM, _STRAY = range(1, 6)
_COMMENT_EDGE = re.compile(r"\(;|;\)")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_ESCAPE = re.compile(rb"\\(?:([0-9a-fA-F]{2})|u\{([0-9a-fA-F][0-9a-fA-F_]*)\}|(.))")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b'"': b'"', b"'": b"'", b"\\": b"\\"}
# A direction mark, with any backslash that stands before it. An escaped backslash is matched to skip it.
_DIRECTION_MARK = re.compile(rb"\\\\|(\\?)(\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xaf])")
_ESCAPED_MARK = re.compile(r"\\u\{0_20..\}")
_NO_FIELDS = "expected at least one module field"
_CONVERTER_ERROR = re.compile(r"(.*?)(?:\s+-->| at) <anon>:(\d+):(\d+)", re.DOTALL)


class Node(NamedTuple):
    """An atom, whose `text` is not empty, or a list. It is the source's `start:end`."""

    start: int
    end: int
    text: str
    items: list[Node]

    @property
    def head(self) -> str:
        return self.items[0].text if self.items else ""


class Text:
    """A file, and the means to say where in it something is."""

    def __init__(self, source: str, name: str) -> None:
        self.name = name
        self._lines = split_lines(source)
        self.source = "\n".join(self._lines)
        self._starts = [0, *(match.end() for match in re.finditer("\n", self.source))]

    def location(self, position: int) -> Location:
        line = bisect_right(self._starts, position)
        return Location(self.name, line, position - self._starts[line - 1] + 1)

    def diagnostic(self, code: str, message: str, where: Location) -> Diagnostic:
        return Diagnostic(code, message, where, self._lines[min(where.line, len(self._lines)) - 1])

    def error(self, position: int, message: str) -> InvalidInput:
        return InvalidInput([self.diagnostic(SYNTAX, message, self.location(position))])

    def _after_comment(self, start: int) -> int:
        depth = 0
        for edge in _COMMENT_EDGE.finditer(self.source, start):
            depth += 1 if edge[0] == "(;" else -1
            if not depth:
                return edge.end()
        raise self.error(start, "this comment is never closed")

    def _after_annotation(self, start: int) -> int:
        """Any tokens may stand in one, so long as its parentheses match."""
        depth, at = 0, start
        while token := _TOKEN.match(self.source, at):
            at = self._after_comment(at) if token.lastindex == _BLOCK_COMMENT else token.end()
            depth += (token.lastindex == _OPEN) - (token.lastindex == _CLOSE)
            if not depth:
                return at
        raise self.error(start, "this annotation is never closed")

    def nodes(self) -> list[Node]:
        """Those at the top level, less annotations."""
        items: list[Node] = []
        outer: list[tuple[int, list[Node]]] = []
        at = 0
        while token := _TOKEN.match(self.source, at):
            start, at = token.span()
            if token.lastindex == _ATOM:
                items.append(Node(start, at, token[0], []))
            elif token.lastindex == _OPEN and self.source.startswith("@", at):
                at = self._after_annotation(start)
            elif token.lastindex == _OPEN:
                outer.append((start, items))
                items = []
            elif token.lastindex == _CLOSE and outer:
                inner, (opened, items) = items, outer.pop()
                items.append(Node(opened, at, "", inner))
            elif token.lastindex == _BLOCK_COMMENT:
                at = self._after_comment(start)
            elif token.lastindex is not None:
                problem = "this string is never closed" if token[0] == '"' else f"unexpected `{token[0]}`"
                raise self.error(start, problem)
        if outer:
            raise self.error(outer[-1][0], "this `(` is never closed")
        return items

    def string(self, node: Node) -> bytes:
        def unescape(match: re.Match[bytes]) -> bytes:
            byte, code_point, other = match.groups()
            if byte:
                return bytes([int(byte, 16)])
            return chr(int(code_point, 16)).encode() if code_point else _ESCAPED[other]

        if (literal := _STRING.fullmatch(node.text)) is None:
            raise self.error(node.start, "a string is needed here")
        try:
            return _ESCAPE.sub(unescape, literal[1].encode())
        except (KeyError, ValueError, OverflowError):
            raise self.error(node.start, "this string has a bad escape") from None


class BadText(Exception):
    """The converter's complaint, at a line and column of the text that it was given."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


def _escape_mark(match: re.Match[bytes]) -> bytes:
    """Strings and comments may hold direction marks, but the converter takes them only escaped."""
    backslash, mark = match.groups()
    if mark is None:
        return match[0]
    return rb"\?" if backslash else rb"\u{0_%x}" % ord(mark.decode())  # a bad escape must stay bad


@contextmanager
def _rounding_to_nearest() -> Iterator[None]:
    """The converter reads a short decimal with the host's floats, so in the host's rounding mode."""
    import ctypes

    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    environment = ctypes.create_string_buffer(64)  # room for a `fenv_t`
    library.fegetenv(environment)
    try:
        library.fesetround(0)  # FE_TONEAREST
        yield
    finally:
        library.fesetenv(environment)


def to_binary(text: str | bytes, *, may_be_empty: bool = False) -> bytes:
    """The grammar allows a text without fields, but a file like that is surely a mistake."""
    try:
        import wasmtime
    except ImportError:
        message = "WebAssembly text needs the wasmtime package; install it with: pip install 'assay-ir[wasm]'"
        raise ToolError(message) from None
    escaped = _DIRECTION_MARK.sub(_escape_mark, text.encode() if isinstance(text, str) else text)
    try:
        with _rounding_to_nearest():
            return bytes(wasmtime.wat2wasm(escaped))
    except wasmtime.WasmtimeError as error:
        if may_be_empty and str(error).startswith(_NO_FIELDS):
            return to_binary("(module)")
        if found := _CONVERTER_ERROR.match(str(error)):
            line, column = int(found[2]), int(found[3])
            before = b"".join(escaped.split(b"\n")[line - 1 : line]).decode(errors="replace")[: column - 1]
            column -= sum(len(each) - 1 for each in _ESCAPED_MARK.findall(before))
            raise BadText(found[1], line, column) from None
        raise BadText(str(error), 1, 1) from None


def function_starts(fields: list[Node]) -> list[int]:
    """Where each function that has a body begins."""
    functions = (field for field in fields if field.head == "func")
    return [each.start for each in functions if all(item.head != "import" for item in each.items)]
