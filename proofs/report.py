"""What a proof concludes. This module is light: reading a cached report does not load z3."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from assay.spec.files import write_atomically

DEFAULT_UNROLL = 8  # how many iterations a `bounded` verdict covers


class Verdict(StrEnum):
    PROVED = "proved"
    REFUTED = "refuted"
    BOUNDED = "bounded"
    UNKNOWN = "unknown"


class Kind(StrEnum):
    RULE = "rule"
    TRANSFER = "transfer"  # a transfer function of known bits and ranges
    CONTRACT = "contract"
    FUNCTION = "function"
    CODE = "code"  # a function's machine code


class Counterexample(NamedTuple):
    """As it was replayed on the interpreter. Values are spelt as in an assertion."""

    inputs: Mapping[str, str]
    source: str  # the outcome of the left side, or of the source function
    target: str
    typing: str = ""  # of a rule
    program: str = ""  # for a function: the target, with assertions that the source passes and it fails


class Report(NamedTuple):
    name: str
    kind: Kind
    verdict: Verdict
    reason: str = ""  # why it is not proved, or a caveat on its counterexample
    steps: tuple[str, ...] = ()  # those of the portfolio that were needed
    typings: int = 0
    counterexample: Counterexample | None = None
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0  # of CPU time
    cached: bool = False
    vacuous: bool = False  # a rule that can never fire, which is an error in it
    suffix: str = ".air"  # of the file that the counterexample's program goes in

    def to_json(self) -> dict[str, Any]:
        """What is absent is null."""
        members = {**self._asdict(), "reason": self.reason or None, "seconds": round(self.seconds, 3)}
        del members["suffix"]
        if example := self.counterexample:
            optional = {"typing": example.typing or None, "program": example.program or None}
            members["counterexample"] = example._asdict() | optional
        return members


def count_verdicts(reports: Iterable[Report]) -> dict[Verdict, int]:
    verdicts = [report.verdict for report in reports]
    return {verdict: verdicts.count(verdict) for verdict in Verdict if verdict in verdicts}


def file_stem(name: str) -> str:
    """A short, harmless file name, which is another for each name."""
    plain = re.sub(r"[^A-Za-z0-9_.]|^\.", "_", name)[:100]
    return plain if plain == name else f"{plain}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def save_counterexample(report: Report, directory: Path) -> Path | None:
    """That of a function, if it has one, under a name that no other has."""
    if report.counterexample is None or not report.counterexample.program:
        return None
    program = report.counterexample.program
    path = (
        directory
        / f"{file_stem(report.name)}-{hashlib.sha256(program.encode()).hexdigest()[:8]}{report.suffix}"
    )
    directory.mkdir(parents=True, exist_ok=True)
    write_atomically(path, program)
    return path
