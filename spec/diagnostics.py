"""The diagnostic codes of modules, and collecting several diagnostics from one input.

A code is stable once released: `;! reject CODE` and other tools name it.
"""

from collections.abc import Callable, Iterable
from itertools import islice

from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location

CODES = {
    "unreadable": "The file cannot be opened or read.",
    "encoding": "The file is not valid UTF-8, or not valid in the encoding that its first bytes show.",
    "file-too-large": "The file is beyond the limit on size.",
    "literal-too-long": "A literal is beyond the limit on length.",
    "name-too-long": "A name is beyond the limit on length.",
    "nesting-too-deep": "Records, a debug expression or JSON are nested beyond the limit.",
    "size-limit": "A space, global, slot, frame or record, or all memory together, is beyond its limit.",
    "syntax": "The text does not follow the grammar.",
    "bad-name": "A name is empty, or has a bad escape or a lone surrogate.",
    "bad-literal": "A literal is not one of the type that is needed here.",
    "literal-range": "A literal does not fit its type.",
    "unknown-type": "No type has this name.",
    "unknown-opcode": "No operation has this name.",
    "illegal-flags": "The operation does not take these flags, or needs some.",
    "undefined-value": "No parameter or instruction of the function defines this `%name`.",
    "undefined-label": "No block of the function has this label.",
    "undefined-symbol": "No space, global, record or function has this `@name`.",
    "undefined-field": "The record has no such field.",
    "duplicate-name": "A symbol, value, label or field is defined twice.",
    "wrong-kind": "A name is of the wrong kind, such as a space where a function is needed.",
    "bad-space": "A space's `max` is below its size.",
    "data-range": "Initial data lie outside their space or global.",
    "recursive-record": "A record contains itself.",
    "bad-promise": "Something other than a data pointer has a direction, or an `extern` makes a promise.",
    "type-mismatch": "An operand or result does not have the type that is needed.",
    "illegal-type": "The operation, field or payload does not exist at this type.",
    "operand-count": "There are too many or too few operands, arguments or returned values.",
    "result-count": "The number of names before `=` is not the number of results.",
    "wrong-stage": "The operation or type does not exist in this module's stage.",
    "pointer-storage": "This kind of pointer cannot be kept in this kind of memory.",
    "bad-trap-kind": "The trap kind is unknown, or is `stack`.",
    "empty-function": "A function has no block.",
    "missing-terminator": "A block does not end in a terminator.",
    "after-terminator": "Something follows a terminator in its block.",
    "entry-predecessor": "A branch leads to the entry block.",
    "misplaced-phi": "A phi is in the entry block, or follows an instruction that is no phi.",
    "phi-predecessors": "A phi does not list each predecessor of its block exactly once.",
    "misplaced-slot": "A slot is outside the entry block.",
    "duplicate-case": "Two cases of a switch have the same bits.",
    "dominance": "A value is used where its definition may not have run.",
    "bad-debug": "A debug record's expression is not a computation on numbers with one result.",
    "bad-assertion": "An assertion is out of place, or asks for something that cannot be done.",
    "json-syntax": "The file is not JSON.",
    "json-version": "The file is not a module in a version of the JSON form that is known.",
    "json-shape": "A member is missing, unknown, repeated or of the wrong type.",
    "malformed-graph": "A module that a program built refers to something that is no part of it.",
}

MOST_REPORTED = 50
_MOST_CANDIDATES = 5000
_LONGEST_SHOWN = 60


class Fault(ValueError):
    """A diagnostic that may not know its line yet. `focus` is the token to point at."""

    location: Location | None = None  # where known, it is closer than any that a caller could give

    def __init__(self, code: str, message: str, focus: str = "", suggestion: str | None = None) -> None:
        assert code in CODES, code
        super().__init__(message)
        self.code = code
        self.focus = focus
        self.suggestion = suggestion


class AlreadyReported(Exception):
    """Something depends on a definition whose fault has been reported, so it is skipped in silence."""


def shown(text: str) -> str:
    """A piece of the input, made safe to put in a message."""
    cut = text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."
    return "`" + "".join(char if char.isprintable() else f"\\u{{{ord(char):x}}}" for char in cut) + "`"


def printable(text: str) -> str:
    """Words from a file or an engine must not steer the terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """What a misspelt word may have meant."""
    from difflib import get_close_matches

    if len(word) > _LONGEST_SHOWN:
        return None
    near = (each for each in candidates if abs(len(each) - len(word)) <= 8 and each != word)
    folded = {each.lower(): each for each in islice(near, _MOST_CANDIDATES)}
    found = get_close_matches(word.lower(), folded, 1)
    return folded[found[0]] if found else None


# Given a statement's place and a token in it, the token's place and the source line.
Locator = Callable[[Location, str], tuple[Location, str | None]]


class Reporter:
    """Collects diagnostics, and gives up once there are more than anyone would read."""

    def __init__(self, locator: Locator | None = None) -> None:
        self._locator = locator
        self.diagnostics: list[Diagnostic] = []

    def report(self, fault: Fault, where: Location | None, context: str = "") -> None:
        """`context` names the place in words. It is shown where there is no source line to show."""
        where, line = fault.location or where, None
        if where is not None and self._locator is not None:
            where, line = self._locator(where, fault.focus)
        message = f"{context}: {fault}" if context and line is None else str(fault)
        self.diagnostics.append(Diagnostic(fault.code, message, where, line, fault.suggestion))
        if len(self.diagnostics) >= MOST_REPORTED:
            self.finish()

    def finish(self) -> None:
        """Raise what was reported, if anything, in the order of the input."""
        if self.diagnostics:
            distinct = dict.fromkeys(self.diagnostics)
            raise InvalidInput(sorted(distinct, key=lambda each: each.location[1:3] if each.location else ()))
