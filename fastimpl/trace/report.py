"""What the tier did while a program ran. It is plain data, so a worker can send it back."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from assay.spec.abi.image import Image
from assay.spec.ir.location import Location


class Reason(StrEnum):
    """Why a recording gave up. The names are public: JSON has them in lower case."""

    LEFT_LOOP = "the loop ended"
    RETURNED = "the function returned"
    TRAP = "the iteration traps"
    EXTERNAL_CALL = "an external call"
    TOO_DEEP = "calls nest too deeply"
    LARGE_FRAME = "a frame is too large"
    LARGE_BLOCK = "a long copy or fill"
    STRAY_ACCESS = "an access outside every object"
    NO_GAIN = "the trace would inline no indirect call"
    TOO_LONG = "the trace is too long"
    TOO_MANY_SPILLS = "too many live values"
    TOO_MANY_SIDE_TRACES = "the loop has all its side traces"
    FULL = "no room for more traces"


class GiveUp(Exception):
    """Nothing has changed: recording only reads the program's state."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Failure(NamedTuple):
    """Why a recording gave up, and where it had begun."""

    reason: Reason
    function: str
    location: Location | None


class Listing(NamedTuple):
    """One trace as it was first installed. The image's code starts at its first symbol."""

    lines: list[str]
    image: Image


@dataclass
class Report:
    """`runs` and `exits` are filled only under `Tuning.counted`, and `listings` under `Tuning.listed`."""

    root_traces: int = 0
    side_traces: int = 0
    loops_left_alone: int = 0
    code_bytes: int = 0
    seconds: float = 0.0  # of processor time, recording and assembling
    killed_runs: int = 0  # whose process died, and took its part of the report along
    failures: Counter[Failure] = field(default_factory=Counter)
    runs: Counter[int] = field(default_factory=Counter)  # entries, by the trace's number
    exits: Counter[tuple[int, int]] = field(default_factory=Counter)  # taken, by trace and exit
    listings: list[Listing] = field(default_factory=list)

    def add(self, other: Report) -> None:
        for name, theirs in vars(other).items():
            setattr(self, name, getattr(self, name) + theirs)

    def take(self) -> Report:
        """A copy. This one starts afresh."""
        taken = Report(**vars(self))
        vars(self).update(vars(Report()))
        return taken
