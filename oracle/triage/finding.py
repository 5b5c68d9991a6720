"""A finding, and its file: a module with assertions, under a header of comments.

The header is `; assay finding 1` and then `; KEY: VALUE` lines. A value that is not plain text on one
line is written as a JSON string, so nothing that an engine said can become an assertion or code.
"""

from __future__ import annotations

import dataclasses
import json
import re
import shlex
from collections.abc import Sequence
from functools import cached_property

from assay.fastimpl.trace.tuning import MODES
from assay.oracle.engines.choice import ADAPTER, BUILT_IN, DEFAULT_CC, DEFAULT_LEVEL, FOREIGN, EngineSpec
from assay.oracle.triage.oracles import BACK_END, Failure, Kind, Variant
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.location import Location
from assay.spec.ir.module import Module
from assay.spec.text.parser import parse_module
from assay.spec.text.source import split_lines

VERSION = 1
_OPENING = "; assay finding "
_MOST_DETAIL = 600


@dataclasses.dataclass(frozen=True)
class Finding:
    """`body` is the module with its assertions. `user_rules` is the source of each that it needs."""

    engine: EngineSpec
    failure: Failure
    body: str
    pass_name: str = ""
    rule: str = ""
    origin: str = ""
    reduced: bool = False
    user_rules: tuple[str, ...] = ()
    variant: Variant = Variant.STANDARD
    opcodes: frozenset[str] = frozenset()  # in what the stage at fault was given

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached: a graph is too deep to pickle."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @cached_property
    def module(self) -> Module:
        return parse_module(self.body, "<finding>")

    @property
    def culprit(self) -> str:
        if self.rule:
            return f"the rule {self.rule}"
        return (
            f"the {self.pass_name}"
            if " " in self.pass_name
            else self.pass_name and f"the pass {self.pass_name}"
        )

    @property
    def title(self) -> str:
        return f"{self.engine.label}: {self.failure.kind}" + (
            f", from {self.culprit}" if self.culprit else ""
        )

    @property
    def _by_rule(self) -> bool:
        """In the back end, a rule may only have made the shape that is then compiled wrongly."""
        return bool(self.rule) and self.pass_name != BACK_END

    @property
    def place(self) -> tuple[str, ...]:
        """Findings with different places have different causes."""
        if self._by_rule:
            return self.engine.label, self.rule
        kind, _, site = self.failure
        symptom = site if kind is Kind.COMPILER_ERROR else kind if kind in _OWN_CAUSE else ""
        return self.engine.label, "" if kind is Kind.COMPILER_ERROR else self.pass_name, symptom

    @property
    def is_pinned(self) -> bool:
        """Whether the place alone settles the cause."""
        return self._by_rule or self.failure.kind is Kind.COMPILER_ERROR

    def explains(self, other: Finding) -> bool:
        """Whether the other probably has this one's cause: it has the place, and all the same opcodes."""
        alike = self.opcodes <= other.opcodes if self.opcodes else not (other.reduced and other.opcodes)
        return self.place == other.place and (self.is_pinned or alike)

    def replay_command(self, path: str) -> str:
        safe = f"./{path}" if path.startswith("-") else path
        return shlex.join(
            ["assay", "replay", safe, *(self.engine.flags if runs_command(self.engine) else ())]
        )

    def text(self, path: str) -> str:
        engine, (kind, detail, site) = self.engine, self.failure
        fields = [
            ("engine", engine.name),
            ("on", engine.on if engine.name in BUILT_IN else ""),
            ("level", str(engine.level) if engine.name in FOREIGN else ""),
            ("mode", engine.mode),
            ("command", engine.command if runs_command(engine) else ""),
            ("variant", "" if self.variant is Variant.STANDARD else self.variant),
            ("kind", kind),
            ("detail", detail if len(detail) <= _MOST_DETAIL else f"{detail[:300]} ... {detail[-300:]}"),
            ("site", site),
            ("pass", self.pass_name),
            ("rule", self.rule),
            ("opcodes", " ".join(sorted(self.opcodes))),
            ("origin", self.origin),
            ("reduced", "yes" if self.reduced else "no"),
            *(("user rule", source) for source in self.user_rules),
            ("replay", self.replay_command(path)),
        ]
        header = "".join(f"; {key}: {_spelled(value)}\n" for key, value in fields if value)
        return f"{_OPENING}{VERSION}\n{header}\n{self.body}"


_OWN_CAUSE = (Kind.WRONG_DEBUG_VALUE, Kind.COMPILER_HANG, Kind.WORKER_CRASH, Kind.WORKER_HANG)


def runs_command(engine: EngineSpec) -> bool:
    """Whether the engine is a command of the user's choosing."""
    return engine.name == ADAPTER or (engine.name == "cc" and engine.command != DEFAULT_CC)


def _spelled(value: str) -> str:
    plain = value.isprintable() and value == value.strip() and not value.startswith('"')
    return value if plain else json.dumps(value)


def _malformed(message: str, name: str, lines: Sequence[str], index: int) -> InvalidInput:
    return InvalidInput([Diagnostic("bad-finding", message, Location(name, index + 1, 1), lines[index])])


_CHOICES: dict[str, Sequence[str]] = {
    "engine": (*BUILT_IN, *FOREIGN, ADAPTER),
    "on": ("native", "unicorn"),
    "level": ("0", "1", "2", "3"),
    "mode": tuple(MODES),
    "kind": tuple(Kind),
    "variant": tuple(Variant),
}


def read_finding(text: str, name: str) -> Finding | None:
    """None if the text has no header. The module is checked too."""
    lines = split_lines(text)
    if not text.startswith(_OPENING):
        return None
    if lines[0].rstrip() != f"{_OPENING}{VERSION}":
        raise _malformed(f"this Assay reads findings of version {VERSION}", name, lines, 0)
    fields: dict[str, str] = {}
    rules, end = [], 1
    while end < len(lines) and (match := re.fullmatch(r"; ([a-z ]+): (.*?)\s*", lines[end])):
        key, value = match.groups()
        try:
            fields[key] = json.loads(value) if value.startswith('"') else value
        except ValueError:
            raise _malformed(
                "a value that starts with a quote must be a JSON string", name, lines, end
            ) from None
        if key in _CHOICES and fields[key] not in _CHOICES[key]:
            raise _malformed(f"`{key}` is one of: {', '.join(_CHOICES[key])}", name, lines, end)
        rules += [fields[key]] * (key == "user rule")
        end += 1
    for key in ("engine", "kind", *["command"] * (fields.get("engine") == ADAPTER)):
        if key not in fields:
            raise _malformed(f"the header lacks `{key}`", name, lines, 0)
    parse_module(text, name)
    get = fields.get
    return Finding(
        EngineSpec(
            fields["engine"],
            get("on", "unicorn"),
            int(get("level", DEFAULT_LEVEL)),
            get("command", DEFAULT_CC),
            mode=get("mode", ""),
        ),
        Failure(Kind(fields["kind"]), get("detail", ""), get("site", "")),
        "\n".join(lines[end:]).strip("\n") + "\n",
        get("pass", ""),
        get("rule", ""),
        get("origin", ""),
        get("reduced") == "yes",
        tuple(rules),
        Variant(get("variant", Variant.STANDARD)),
        frozenset(get("opcodes", "").split()),
    )
