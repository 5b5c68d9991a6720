"""JSON with positions, and reading an object's members with a located fault for anything unexpected."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate
from types import TracebackType, UnionType
from typing import Any, Self, TypeVar

from assay.spec import limits
from assay.spec.diagnostics import Fault, closest, shown
from assay.spec.ir.location import Location
from assay.spec.text.tokens import check_name

Item = TypeVar("Item")

DEEPEST = 2 * limits.NESTING + 16  # a level of a debug expression is an object and a list
_REQUIRED: Any = object()
_NOUNS: dict[object, str] = {
    str: "a string",
    str | None: "a string or null",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
# Skips to the next bracket, or to a number that is too long.
_STRUCTURE = re.compile(
    rf"""(?:[^"{{}}\[\]0-9]++ | "(?:[^"\\]++|\\.)*+"?
    | [0-9]{{1,{limits.LITERAL_CHARS}}}+(?![0-9]))*+ (.?)""",
    re.VERBOSE | re.DOTALL,
)


class _Object(dict[str, Any]):
    __slots__ = ("location",)
    location: Location


def _located(fault: Fault, location: Location | None) -> Fault:
    fault.location = location
    return fault


def load(lines: Sequence[str], filename: str) -> object:
    """The standard decoder completes objects in the order of their closing braces, which places them."""
    text = "\n".join(lines)
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def place(offset: int) -> Location:
        line = bisect_right(starts, offset)
        return Location(filename, line, offset - starts[line - 1] + 1)

    opened: list[int] = []
    closed = []
    for match in _STRUCTURE.finditer(text):
        char = match[1]
        if char == "{" or char == "[":
            opened.append(match.start(1))
            if len(opened) > DEEPEST:
                raise _located(Fault("nesting-too-deep", f"JSON may nest {DEEPEST} deep"), place(opened[-1]))
        elif char.isdigit():
            fault = Fault("literal-too-long", f"a number may have {limits.LITERAL_CHARS} digits")
            raise _located(fault, place(match.start(1)))
        elif char and opened:
            start = opened.pop()
            if char == "}":
                closed.append(start)
    pending = iter(closed)

    def make(pairs: list[tuple[str, Any]]) -> _Object:
        made = _Object(pairs)
        made.location = place(next(pending))
        if len(made) != len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise _located(Fault("json-shape", f"the member {shown(key)} is there twice"), made.location)
        return made

    try:
        return json.loads(text, object_pairs_hook=make)
    except json.JSONDecodeError as error:
        raise _located(Fault("json-syntax", f"this is not JSON: {error.msg}"), place(error.pos)) from None


class Node:
    """An object being read, as a context. At its end, a member that nobody asked for is a fault."""

    __slots__ = ("_asked", "_members", "_what", "location")

    def __init__(self, value: object, what: str) -> None:
        if not isinstance(value, dict):
            raise Fault("json-shape", f"{what} must be an object")
        self._members = value
        self._what = what
        self._asked: set[str] = set()
        self.location = value.location if isinstance(value, _Object) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None and not self._asked.issuperset(self._members):
            key = next(key for key in self._members if key not in self._asked)
            message = f"{self._what} has no member {shown(key)}"
            raise _located(Fault("json-shape", message, "", closest(key, self._asked)), self.location)
        if isinstance(error, Fault) and error.location is None:
            error.location = self.location

    def has(self, key: str) -> bool:
        return key in self._members

    def get(self, key: str, kind: type | UnionType, default: Any = _REQUIRED) -> Any:
        self._asked.add(key)
        value = self._members.get(key, _REQUIRED)
        if value is _REQUIRED:
            if default is _REQUIRED:
                raise Fault("json-shape", f"{self._what} needs the member `{key}`")
            return default
        if kind is int and isinstance(value, float) and value.is_integer():
            return int(value)  # to JSON, 16.0 is 16
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise Fault("json-shape", f"`{key}` of {self._what} must be {_NOUNS[kind]}")
        return value

    def name(self, key: str = "name") -> str:
        return check_name(self.get(key, str))

    def count(self, key: str) -> int:
        value: int = self.get(key, int)
        if value < 0:
            raise Fault("literal-range", f"`{key}` cannot be negative")
        return value

    def choice(self, key: str, choices: Sequence[str], default: Any = _REQUIRED) -> Any:
        value = self.get(key, str if default is not None else str | None, default)
        if value is not default and value not in choices:
            message = f"`{key}` of {self._what} is one of {', '.join(choices)}, not {shown(value)}"
            raise Fault("json-shape", message, "", closest(value, choices))
        return value

    def each(self, key: str, read: Callable[[Any], Item]) -> tuple[Item, ...]:
        """A list, which may be left out if it is empty."""
        return tuple(map(read, self.get(key, list, ())))
