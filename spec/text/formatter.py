"""The layout that `assay fmt` gives a file.

Only the space between tokens changes, so comments, assertions, order and the spelling of literals all stay.
"""

from collections.abc import Iterator, Sequence

from assay.spec.text.source import split_lines
from assay.spec.text.statements import statements
from assay.spec.text.tokens import TOKEN, assertion_start

_NO_SPACE_BEFORE = frozenset(",)]:>")
_NO_SPACE_AFTER = frozenset("([<!")
_INDENT = "  "


def _joined(tokens: Sequence[str], in_assertion: bool) -> str:
    if in_assertion and tokens[:1] == ["reject"]:
        return f"reject {''.join(tokens[1:])}"
    parts = []
    for index, token in enumerate(tokens):
        before = tokens[index - 1] if index else "("
        in_location = before == ":" and "!" in (tokens[max(index - 3, 0)], tokens[max(index - 5, 0)])
        tight = (
            token in _NO_SPACE_BEFORE
            or before in _NO_SPACE_AFTER
            or (before, token) == ("ptr", "<")
            or (before == ":" and (in_assertion or in_location))
            or (in_assertion and before.endswith("..") and token[0] in "-+")  # the end of some bounds
            or (token == "(" and _is_callee(tokens, index - 1))
            or (before, token) == ("{", "}")
        )
        parts.append(token if tight else " " + token)
    return "".join(parts)


def _is_callee(tokens: Sequence[str], index: int) -> bool:
    return tokens[index][0] in "%@" or (index > 0 and tokens[index - 1] == "call.indirect")


def _respaced(line: str) -> str:
    start = assertion_start(line)
    tokens: list[str] = TOKEN.findall(line, start)
    comment = tokens.pop().rstrip() if tokens and tokens[-1][0] == ";" else ""
    code = (";! " * bool(start) + _joined(tokens, bool(start))).rstrip()
    return f"{code}  {comment}" if code and comment else code or comment


def _depths(lines: Sequence[str]) -> Iterator[int]:
    """Each line's level of indentation. A comment takes that of the statement below it."""
    in_function = False
    done = 0
    for first, last, tokens in statements(lines):
        is_label = tokens[1:2] == [":"]
        depth = int(in_function and not is_label)
        yield from [depth] * (first - 1 - done)
        yield depth * (tokens[0] != "}")
        for line in lines[first:last]:
            yield depth + (line.lstrip()[:1] not in (")", "]", "}"))
        in_function = (in_function or tokens[0] == "func") and tokens[-1] != "}"
        done = last
    yield from [0] * (len(lines) - done)


def format_source(text: str) -> str:
    lines = split_lines(text)
    formatted = [""]
    for line, depth in zip(lines, _depths(lines), strict=True):
        if respaced := _respaced(line):
            formatted.append(_INDENT * depth + respaced)
        elif formatted[-1]:
            formatted.append("")
    body = "\n".join(formatted).strip("\n")
    return body and body + "\n"
