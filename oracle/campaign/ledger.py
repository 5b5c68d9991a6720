"""A campaign's findings, merged by cause, and their files.

A failure is written as soon as it is known, and the reduced program takes its place later. Once a
finding has been reported, its file is never removed. Where the cause is only a guess, merging or
reducing could hide a second fault, so each such program is also kept as it failed: its original.
"""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from assay.oracle.campaign.work import Reduced
from assay.oracle.triage.finding import Finding
from assay.spec.files import write_atomically

# Not `.air`, so that a folder of findings can serve as a suite, a corpus or `--known` without them.
ORIGINAL_SUFFIX = ".original"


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


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Against other campaigns that write there, if the file system has locks."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class Ledger:
    """`tag` is part of each file's name, so that the shards' files can lie in one folder."""

    def __init__(self, folder: str, known: Sequence[tuple[str, Finding]], tag: str = "") -> None:
        self.folder = folder
        self.tag = tag
        self.entries: list[Entry] = []
        self.known = [Entry(finding, path, count=0, known=True, settled=True) for path, finding in known]

    def _stem(self, finding: Finding) -> str:
        words = f"{finding.engine.name} {finding.rule or finding.pass_name} {finding.failure.kind}"
        return re.sub("[^a-z0-9_]+", "-", words.lower())[:80] + self.tag

    def _create(self, finding: Finding) -> str:
        """Write it under a name that nothing has yet."""
        with _locked(self.folder):
            number = 1
            while os.path.lexists(path := os.path.join(self.folder, f"{self._stem(finding)}-{number}.air")):
                number += 1
            write_atomically(path, finding.text(path))
        return path

    def originals(self, entry: Entry) -> str:
        """The folder for the programs that were counted towards it. It exists only if any were kept."""
        return os.path.join(self.folder, "originals", "known-" * entry.known + Path(entry.path).stem)

    def _keep(self, original: Finding, entry: Entry) -> None:
        if original.body and not (entry.finding.is_pinned and entry.finding.explains(original)):
            folder = self.originals(entry)
            Path(folder).mkdir(parents=True, exist_ok=True)
            path = os.path.join(folder, sha256(original.body.encode()).hexdigest()[:16] + ORIGINAL_SUFFIX)
            write_atomically(path, original.text(path))

    def admit(self, finding: Finding, seconds: float) -> Entry | None:
        """A new entry to reduce, or None if the failure was counted towards an earlier one.

        A match before reduction is only likely, unless the cause is pinned. So every failure that
        doubles an entry's count is reduced all the same, and so is each that would be excused.
        """
        for entry in (*self.known, *self.entries):
            if not entry.finding.explains(finding):
                continue
            doubles = entry.count & (entry.count - 1) == 0
            if entry.finding.is_pinned or (entry.settled and not entry.known and not doubles):
                self._keep(finding, entry)
                entry.count += 1
                return None
        self.entries.append(entry := Entry(finding, self._create(finding), seconds))
        return entry

    def _write(self, entry: Entry, reduced: Reduced) -> None:
        """Until it is reported, the file is named after what is known of the cause."""
        if entry.settled or self._stem(reduced.finding) == self._stem(entry.finding):
            write_atomically(entry.path, reduced.finding.text(entry.path))
        else:
            earlier, entry.path = entry.path, self._create(reduced.finding)
            Path(earlier).unlink(missing_ok=True)
        entry.finding, entry.disassembly = reduced.finding, reduced.disassembly
        if reduced.attachment is not None:
            suffix, text = reduced.attachment
            path = entry.path.removesuffix(".air") + suffix
            write_atomically(path, text)
            entry.attachment = path

    def settle(self, entry: Entry, reduced: Reduced) -> bool:
        """Whether it is a new finding, and not one more case of another."""
        original, finding = entry.finding, reduced.finding
        if entry.settled:  # before the campaign was resumed
            self._write(entry, reduced)
            return False
        other = next((each for each in (*self.known, *self.entries) if _takes_in(each, finding)), None)
        if other is None:
            self._write(entry, reduced)
            self._keep(original, entry)
            entry.settled = True
            return True
        self._keep(original, other)
        if not other.known and _size(finding) < _size(other.finding):
            self._write(other, reduced)
        self.entries.remove(entry)
        other.count += entry.count
        Path(entry.path).unlink(missing_ok=True)
        return False


def _takes_in(entry: Entry, finding: Finding) -> bool:
    theirs = entry.finding
    both_whole = theirs.place == finding.place and not (theirs.reduced or finding.reduced)
    return entry.settled and (
        theirs.explains(finding) or (not entry.known and (both_whole or finding.explains(theirs)))
    )


def _size(finding: Finding) -> int:
    return finding.module.instruction_count()
