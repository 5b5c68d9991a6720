"""Everything that a caller can choose about one compilation, and where it hears what happened."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from assay.fastimpl.tiers.thresholds import Thresholds
from assay.fastimpl.trace.report import Report
from assay.fastimpl.trace.tuning import NORMAL, Tuning
from assay.spec.abi.image import Options
from assay.spec.ir.location import Location
from assay.spec.ir.module import Module


class Fate(StrEnum):
    """What became of a check."""

    REMOVED = "removed"
    FAILS = "fails"
    MERGED = "merged"
    HOISTED = "hoisted"
    VERSIONED = "versioned"
    KEPT = "kept"


class Remark(NamedTuple):
    function: str
    location: Location | None
    check: str  # the kinds of trap that it guards against, such as `bounds` or `div_zero/overflow`
    fate: Fate
    reason: str


@dataclass
class Stats:
    """Filled in by a compilation. One object may collect several."""

    rules: Counter[str] = field(default_factory=Counter)  # firings, by the rule's name
    events: Counter[str] = field(default_factory=Counter)  # by `PASS.WHAT`, such as `inline.calls`
    seconds: dict[str, float] = field(default_factory=dict)  # CPU time, by pass or stage
    tracing: Report = field(default_factory=Report)  # filled in while the tracing tier's code runs

    def spent(self, stage: str, seconds: float) -> None:
        self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds


@dataclass(frozen=True)
class Config:
    """Derive one from another with `dataclasses.replace`."""

    options: Options = field(default_factory=Options)
    passes: tuple[str, ...] | None = None  # None is the standard pipeline
    rules: tuple[Any, ...] = ()  # a user's, already proved or accepted unproved
    disabled_passes: frozenset[str] = frozenset()
    disabled_rules: frozenset[str] = frozenset()
    checking: bool = False  # verify the IR and every cached analysis after each pass
    after_pass: Callable[[str, Module], None] | None = None  # must not edit the module
    after_unchanged: bool = False  # call `after_pass` even where the pass changed nothing
    stats: Stats | None = None
    remarks: list[Remark] | None = None
    tracing: Tuning = NORMAL  # only the tracing tier reads it
    tiers: Thresholds | None = None  # compile each function when it is called; None compiles all at once
    cache: bool = False  # keep tiered code on disk
