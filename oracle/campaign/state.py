"""How far a campaign has come, and the file from which it resumes."""

from __future__ import annotations

import json
import os
from collections import Counter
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

FILE, VERSION = "campaign.json", 1
_MOST_POINTS = 120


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
            "mark": self.mark,
            "ahead": sorted(self.ahead),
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
        write_atomically(os.path.join(ledger.folder, FILE), json.dumps(stored) + "\n")

    def restore(self, stored: dict[str, Any]) -> None:
        """A finding whose file has been deleted is forgotten."""
        ledger = self.ledger
        path = os.path.join(ledger.folder, FILE)
        changed = [key for key, value in self.identity.items() if stored["identity"].get(key) != value]
        if changed:
            raise _refusal(path, f"the campaign to resume differs in: {', '.join(changed)}")
        try:
            self.mark, self.ahead = int(stored["mark"]), set(map(int, stored["ahead"]))
            self.seconds = float(stored["seconds"])
            self.timeline = [(float(at), int(programs)) for at, programs in stored["timeline"]]
            for name, counter in self.tally.counters().items():
                counter.update(Counter({key: int(count) for key, count in stored["tally"][name].items()}))
            for entry in ledger.known:
                entry.count = int(stored["known"].get(entry.path, 0))
            for each in stored["findings"]:
                file = os.path.join(ledger.folder, os.path.basename(each["file"]))
                if os.path.exists(file) and (
                    finding := read_finding(decode_source(read_bytes(file), file), file)
                ):
                    seconds, count = float(each["seconds"]), int(each["count"])
                    ledger.entries.append(
                        Entry(finding, file, seconds, count, settled=bool(each["reported"]))
                    )
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise _refusal(path, "this is not the state of a campaign") from None


def _refusal(path: str, message: str) -> InvalidInput:
    return InvalidInput([Diagnostic("usage", message, Location(path, 1, 1))])


def read_stored(folder: str) -> dict[str, Any] | None:
    """None if no campaign has run there."""
    path = os.path.join(folder, FILE)
    if not os.path.exists(path):
        return None
    try:
        stored: dict[str, Any] = json.loads(read_bytes(path))
        if stored["version"] == VERSION and type(stored["identity"]["seed"]) is int:
            return stored
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise _refusal(path, f"this is not the state of a campaign, in version {VERSION}")
