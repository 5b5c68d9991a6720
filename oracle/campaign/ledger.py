"""A campaign's findings, merged by cause, and their files.

A failure is written as soon as it is known, and the file is replaced by the reduced program later.
Once a finding has been reported, its file is never removed.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.oracle.campaign.work import Reduced
from assay.oracle.triage.finding import Finding
from assay.spec.files import write_atomically


@dataclass(eq=False)
class Entry:
    finding: Finding
    path: str
    seconds: float = 0.0  # into the campaign
    count: int = 1  # the programs that failed in this way
    known: bool = False
    settled: bool = False  # its reduction is over, and it has been reported
    attachment: str = ""  # a path
    disassembly: str = ""


class Ledger:
    def __init__(self, folder: str, known: Sequence[tuple[str, Finding]]) -> None:
        self.folder = folder
        self.entries: list[Entry] = []
        self.known = [Entry(finding, path, count=0, known=True, settled=True) for path, finding in known]

    def _free_path(self, finding: Finding) -> str:
        engine = finding.engine
        words = f"{engine.name} {finding.rule or finding.pass_name} {finding.failure.kind}"
        stem = re.sub("[^a-z0-9_]+", "-", words.lower())[:80]
        number = 1
        while os.path.lexists(path := os.path.join(self.folder, f"{stem}-{number}.air")):
            number += 1
        return path

    def admit(self, finding: Finding, seconds: float) -> Entry | None:
        """A new entry to reduce, or None if the failure was counted towards an earlier one.

        A match before reduction is only likely, unless the cause is pinned. So every failure that
        doubles an entry's count is reduced all the same, and so is each that would be excused.
        """
        for entry in (*self.known, *self.entries):
            if not entry.finding.explains(finding):
                continue
            doubles = entry.count & (entry.count - 1) == 0
            if finding.is_pinned or (entry.settled and not entry.known and not doubles):
                entry.count += 1
                return None
        Path(self.folder).mkdir(parents=True, exist_ok=True)
        entry = Entry(finding, self._free_path(finding), seconds)
        write_atomically(entry.path, finding.text(entry.path))
        self.entries.append(entry)
        return entry

    def _write(self, entry: Entry, reduced: Reduced) -> None:
        write_atomically(entry.path, reduced.finding.text(entry.path))
        entry.finding, entry.disassembly = reduced.finding, reduced.disassembly
        if reduced.attachment is not None:
            suffix, text = reduced.attachment
            path = entry.path.removesuffix(".air") + suffix
            write_atomically(path, text)
            entry.attachment = path

    def settle(self, entry: Entry, reduced: Reduced) -> bool:
        """Whether it is a new finding, and not one more case of another."""
        finding = reduced.finding
        if entry.settled:  # before the campaign was resumed
            self._write(entry, reduced)
            return False
        for other in (*self.known, *self.entries):
            theirs = other.finding
            if not other.settled:
                continue
            both_whole = theirs.place == finding.place and not (theirs.reduced or finding.reduced)
            if theirs.explains(finding) or (not other.known and (both_whole or finding.explains(theirs))):
                if not other.known and _size(finding) < _size(theirs):
                    self._write(other, reduced)
                self.entries.remove(entry)
                if other.known and not (finding.reduced or finding.is_pinned):
                    # A whole program has most opcodes, so the match is a guess, and the file stays.
                    self._write(entry, reduced)
                    entry.known = entry.settled = True
                    self.known.append(entry)
                else:
                    other.count += entry.count
                    os.unlink(entry.path)
                return False
        self._write(entry, reduced)
        entry.settled = True
        return True


def _size(finding: Finding) -> int:
    return finding.module.instruction_count()
