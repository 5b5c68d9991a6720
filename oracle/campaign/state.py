"""How far a campaign has come, and the file from which it resumes.

`campaign.json` belongs to the campaign that saved last. Saving moves any other campaign's state into the
folder `campaigns`, from which it resumes just as well.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from assay.oracle.campaign.counters import Counters, form_key
from assay.oracle.campaign.finding_store import Entry, FindingStore
from assay.oracle.campaign.fingerprint import generator_fingerprint
from assay.oracle.campaign.work import Plan
from assay.oracle.triage.finding import read_finding
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.files import write_atomically
from assay.spec.ir.location import Location
from assay.spec.text.source import read_text

VERSION = 2
_MOST_POINTS = 120
_MOST = 2**63
_OTHERS = "campaigns"
_DAMAGED = "this is not the state of a campaign, or it is damaged"


@dataclass
class State:
    """A shard numbers its own programs from 0."""

    identity: dict[str, Any]
    store: FindingStore
    counters: Counters = field(default_factory=Counters)
    done_below: int = 0
    also_done: set[int] = field(default_factory=set)
    seconds: float = 0.0
    timeline: list[tuple[float, int]] = field(default_factory=list)  # seconds, and programs by then
    finished: bool = False  # it came to its count or its time
    name: str = field(default_factory=lambda: os.urandom(6).hex())

    def finish(self, number: int) -> None:
        self.also_done.add(number)
        while self.done_below in self.also_done:
            self.also_done.remove(self.done_below)
            self.done_below += 1

    def advance(self, seconds: float) -> None:
        """The timeline thins out as it grows."""
        self.seconds = seconds
        last = self.timeline[-1][0] if self.timeline else 0.0
        if seconds - last >= max(0.5, seconds / _MOST_POINTS):
            self.timeline.append((round(seconds, 3), self.counters.totals["programs"]))
            if len(self.timeline) > _MOST_POINTS:
                del self.timeline[-2::-2]

    def save(self) -> None:
        store = self.store
        stored = {
            "version": VERSION,
            "name": self.name,
            "finished": self.finished,
            "identity": self.identity,
            "done_below": self.done_below,
            "also_done": sorted(self.also_done),
            "seconds": self.seconds,
            "timeline": self.timeline,
            "tally": self.counters.by_name(),
            "findings": [
                {
                    "file": os.path.basename(each.path),
                    "count": each.count,
                    "seconds": each.seconds,
                    "reported": each.settled,
                    "origin": each.finding.origin,
                    "left_out": each.left_out,
                }
                for each in store.entries
            ],
            "known": {each.path: each.count for each in store.known},
            "known_left_out": {each.path: each.left_out for each in store.known},
        }
        with store.writing():
            path, others = _path(store.folder, store.tag), Path(store.folder, _OTHERS)
            if os.path.exists(path) and (name := _name_in(path)) != self.name:
                others.mkdir(exist_ok=True)
                os.replace(path, others / f"{name}{store.tag}.json")
            write_atomically(path, json.dumps(stored) + "\n")
            (others / f"{self.name}{store.tag}.json").unlink(missing_ok=True)

    def discard(self) -> None:
        """Remove the state, and the folder if that leaves it empty."""
        with self.store.writing(), suppress(OSError):
            if _name_in(path := _path(self.store.folder, self.store.tag)) == self.name:
                os.unlink(path)
                os.rmdir(self.store.folder)

    def restore(self, path: str, stored: dict[str, Any]) -> None:
        """A finding whose file has been deleted, or is now another campaign's, is forgotten."""
        store, self.name = self.store, _name_in(path)
        try:
            self.done_below = _count(stored["done_below"])
            self.also_done = set(map(_count, stored["also_done"]))
            self.seconds = _seconds(stored["seconds"])
            self.timeline = [(_seconds(at), _count(programs)) for at, programs in stored["timeline"]]
            counters = stored["tally"] if stored["version"] == VERSION else _upgraded(stored)
            for name, counter in self.counters.by_name().items():
                counter.update({key: _count(count) for key, count in counters[name].items()})
            for entry in store.known:
                entry.count = _count(stored["known"].get(entry.path, 0))
                entry.left_out = _count(stored.get("known_left_out", {}).get(entry.path, 0))
            for each in stored["findings"]:
                file = os.path.join(store.folder, os.path.basename(each["file"]))
                seconds, count = _seconds(each["seconds"]), _count(each["count"])
                if os.path.exists(file):
                    finding = read_finding(read_text(file), file)
                    if finding is None:
                        raise _refusal(file, "this finding has lost its header")
                    entry = Entry(finding, file, seconds, count, settled=bool(each["reported"]))
                    entry.left_out = _count(each.get("left_out", 0))
                    if each.get("origin", finding.origin) == finding.origin:
                        store.entries.append(entry)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise _refusal(path, _DAMAGED) from None
        times = [0.0, *(at for at, _ in self.timeline)]
        done = self.done_below + len(self.also_done)
        if times != sorted(set(times)) or done != self.counters.totals["programs"]:
            raise _refusal(path, _DAMAGED)


def identity_of(plan: Plan, shard: tuple[int, int]) -> dict[str, Any]:
    """What decides a campaign's programs and their engines."""
    source = plan.source
    return {
        "seed": source.seed,
        "generator": generator_fingerprint(),
        "size": source.settings.size,
        "shard": "{}/{}".format(*shard),
        "engines": [spec.label for spec in plan.engines],
        "engine_flags": [spec.flags for spec in plan.engines],
        "features": sorted(source.settings.features),
        "vectors": source.settings.vector_percent,
        "expressions": source.settings.expression_percent,
        "vary": any(spec.varied for spec in plan.engines),
        "rules": sha256(ascii([rule.source for rule in source.settings.rules]).encode()).hexdigest(),
        "corpus": sha256(ascii(source.corpus).encode()).hexdigest(),
    }


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 counted the interpreter's forms, which hold for an engine that declined nothing."""
    counters = stored["tally"]
    engines = [each for each in stored["identity"]["engines"] if not counters["unsupported"].get(each)]
    covered = {
        form_key(engine, form): count for engine in engines for form, count in counters["cells"].items()
    }
    return {**counters, "covered": covered, "declined": {}}


def _name_in(path: str) -> str:
    """A state that has none, being older or damaged, is named after its bytes."""
    data = Path(path).read_bytes()
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if re.fullmatch("[0-9a-f]{12}", name := json.loads(data)["name"]):
            return str(name)
    return sha256(data).hexdigest()[:12]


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
    message += "; without --resume, a new campaign starts and this one's files stay"
    return InvalidInput([Diagnostic("usage", message, Location(path, line, column))])


def _read(path: str) -> dict[str, Any]:
    try:
        stored: dict[str, Any] = json.loads(read_text(path))
        if (version := _count(stored["version"])) > VERSION:
            raise _refusal(path, f"this campaign's state is of version {version}, and needs a newer Assay")
        if version and type(stored["identity"]["seed"]) is int:
            _count(stored["done_below"])
            return stored
    except json.JSONDecodeError as error:
        raise _refusal(path, _DAMAGED, error.lineno, error.colno) from None
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise _refusal(path, _DAMAGED)


def _differences(identity: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """A campaign outlasts an upgrade, which may change the generator and add features."""
    theirs = {"vectors": identity.get("vectors"), "expressions": 0, "vary": False} | theirs
    changed = [key for key, value in identity.items() if theirs.get(key) != value]
    features = theirs.get("features")
    kept = isinstance(features, list) and all(each in identity["features"] for each in features)
    excused = ("generator", *["features"] * kept) if "generator" in changed else ()
    return [key for key in changed if key not in excused]


def find_stored(folder: str, tag: str, identity: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The path and state of the campaign to resume. None if none has run there.

    `identity` may lack the seed. An unfinished campaign comes first, and then the latest, or of several
    with its seed the one that has come furthest.
    """
    latest = _path(folder, tag)
    states = {latest: _read(latest)} if os.path.exists(latest) else {}
    for path in sorted(
        Path(folder, _OTHERS).glob(f"{'?' * 12}{tag}.json"), key=os.path.getmtime, reverse=True
    ):
        with suppress(InvalidInput):  # it was damaged when it was moved, and must not block the others
            states[str(path)] = _read(str(path))
    fitting = [each for each in states.items() if not _differences(identity, each[1]["identity"])]
    if unfinished := [each for each in fitting if not each[1].get("finished")]:
        alike = (each for each in unfinished if each[1]["identity"] == unfinished[0][1]["identity"])
        return max(alike, key=lambda each: each[1]["done_below"])
    if states and not fitting:
        changes = {path: _differences(identity, stored["identity"]) for path, stored in states.items()}
        closest = min(changes, key=lambda path: len(changes[path]))
        raise _refusal(closest, f"the campaign to resume differs in: {', '.join(changes[closest])}")
    return next(iter(fitting), None)
