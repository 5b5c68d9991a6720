"""How far a campaign has come, and the file from which it resumes."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from assay.oracle.campaign.ledger import Entry, Ledger
from assay.oracle.campaign.tally import Tally
from assay.oracle.triage.finding import read_finding
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.files import write_atomically
from assay.spec.ir.location import Location
from assay.spec.text.source import decode_source, read_bytes

VERSION = 1
_MOST_POINTS = 120
_MOST = 2**63
_DAMAGED = "this is not the state of a campaign, or it is damaged"


@dataclass
class State:
    """A shard numbers its own programs from 0. All below `mark` are done, and so are those in `ahead`."""

    identity: dict[str, Any]  # what decides the programs and their engines
    ledger: Ledger
    tally: Tally = field(default_factory=Tally)
    mark: int = 0
    ahead: set[int] = field(default_factory=set)
    seconds: float = 0.0
    timeline: list[tuple[float, int]] = field(default_factory=list)  # seconds, and programs by then

    def finish(self, number: int) -> None:
        self.ahead.add(number)
        while self.mark in self.ahead:
            self.ahead.remove(self.mark)
            self.mark += 1

    def advance(self, seconds: float) -> None:
        """The timeline thins out as it grows."""
        self.seconds = seconds
        last = self.timeline[-1][0] if self.timeline else 0.0
        if seconds - last >= max(0.5, seconds / _MOST_POINTS):
            self.timeline.append((round(seconds, 3), self.tally.totals["programs"]))
            if len(self.timeline) > _MOST_POINTS:
                del self.timeline[-2::-2]

    def save(self) -> None:
        ledger = self.ledger
        stored = {
            "version": VERSION,
            "identity": self.identity,
            "done_below": self.mark,
            "also_done": sorted(self.ahead),
            "seconds": self.seconds,
            "timeline": self.timeline,
            "tally": self.tally.counters(),
            "findings": [
                {
                    "file": os.path.basename(each.path),
                    "count": each.count,
                    "seconds": each.seconds,
                    "reported": each.settled,
                }
                for each in ledger.entries
            ],
            "known": {each.path: each.count for each in ledger.known},
        }
        Path(ledger.folder).mkdir(parents=True, exist_ok=True)
        write_atomically(_path(ledger.folder, ledger.tag), json.dumps(stored) + "\n")

    def restore(self, stored: dict[str, Any]) -> None:
        """A finding whose file has been deleted is forgotten."""
        ledger = self.ledger
        path = _path(ledger.folder, ledger.tag)
        changed = [key for key, value in self.identity.items() if stored["identity"].get(key) != value]
        if changed:
            raise _refusal(path, f"the campaign to resume differs in: {', '.join(changed)}")
        try:
            self.mark, self.ahead = _count(stored["done_below"]), set(map(_count, stored["also_done"]))
            self.seconds = _seconds(stored["seconds"])
            self.timeline = [(_seconds(at), _count(programs)) for at, programs in stored["timeline"]]
            for name, counter in self.tally.counters().items():
                counter.update({key: _count(count) for key, count in stored["tally"][name].items()})
            for entry in ledger.known:
                entry.count = _count(stored["known"].get(entry.path, 0))
            for each in stored["findings"]:
                file = os.path.join(ledger.folder, os.path.basename(each["file"]))
                seconds, count = _seconds(each["seconds"]), _count(each["count"])
                if os.path.exists(file):
                    finding = read_finding(decode_source(read_bytes(file), file), file)
                    if finding is None:
                        raise _refusal(file, "this finding has lost its header")
                    ledger.entries.append(
                        Entry(finding, file, seconds, count, settled=bool(each["reported"]))
                    )
        except (LookupError, TypeError, ValueError, AttributeError):
            raise _refusal(path, _DAMAGED) from None
        times = [0.0, *(at for at, _ in self.timeline)]
        if times != sorted(set(times)) or self.mark + len(self.ahead) != self.tally.totals["programs"]:
            raise _refusal(path, _DAMAGED)


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value < _MOST:
        raise ValueError
    return value


def _seconds(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < _MOST:
        raise ValueError
    return float(value)


def _path(folder: str, tag: str) -> str:
    return os.path.join(folder, f"campaign{tag}.json")


def _refusal(path: str, message: str, line: int = 1, column: int = 1) -> InvalidInput:
    message += "; without --resume, a new campaign starts and the findings stay"
    return InvalidInput([Diagnostic("usage", message, Location(path, line, column))])


def read_stored(folder: str, tag: str) -> dict[str, Any] | None:
    """None if no campaign has run there. `tag` is the ledger's."""
    path = _path(folder, tag)
    if not os.path.exists(path):
        return None
    try:
        stored: dict[str, Any] = json.loads(decode_source(read_bytes(path), path))
        if (version := _count(stored["version"])) > VERSION:
            raise _refusal(path, f"this campaign's state is of version {version}, and needs a newer Assay")
        if version == VERSION and type(stored["identity"]["seed"]) is int:
            return stored
    except json.JSONDecodeError as error:
        raise _refusal(path, _DAMAGED, error.lineno, error.colno) from None
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise _refusal(path, _DAMAGED)
