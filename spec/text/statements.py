"""Grouping lines into statements. A list that is left open at the end of a line goes on in the next."""

from collections.abc import Iterator, Sequence

from assay.spec.text.tokens import scan

KEYWORDS = ("func", "extern", "space", "global", "data", "record", "stage")
_OPEN_ENDS = frozenset((",", "(", "[", "{"))
_DEPTH = {"(": 1, "[": 1, ")": -1, "]": -1}
_RECORD_DEPTH = {"{": 1, "}": -1}


def _continues(head: str, last: str, depth: int, tokens: Sequence[str]) -> bool:
    """Whether a line goes on with an open statement. What clearly starts another one never does."""
    first, second = (*tokens, "")[:2]
    if (first in KEYWORDS and second[:1] == "@") or "=" in tokens or (first == "}" and head != "record"):
        return False
    if depth > 0:
        return last in _OPEN_ENDS or first in (")", "]", "}", ",")
    return last == "," and (head == "data" or first == "[")  # more data, or more of a phi


def statements(lines: Sequence[str]) -> Iterator[tuple[int, int, list[str]]]:
    """The numbers of each statement's first and last line, and its tokens."""
    pending: list[str] = []
    first = last = depth = 0
    for number, line in enumerate(lines, 1):
        tokens = scan(line) if line else None
        if not tokens:
            continue
        if pending and not _continues(pending[0], pending[-1], depth, tokens):
            yield first, last, pending
            pending = []
        if not pending:
            if tokens[-1] not in _OPEN_ENDS:
                yield number, number, tokens
                continue
            first, depth = number, 0
        pending += tokens
        last = number
        steps = _RECORD_DEPTH if pending[0] == "record" else _DEPTH
        depth += sum(steps.get(token, 0) for token in tokens)
    if pending:
        yield first, last, pending
