"""Another implementation as an engine. One that misbehaves fails the module at hand, and is restarted."""

import json
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from assay.oracle.adapter import messages
from assay.oracle.adapter.process import LineProcess, Misbehaved, TimedOut, excerpt
from assay.spec.diagnostics import Fault
from assay.spec.errors import ToolError, Unsupported
from assay.spec.features import features_of
from assay.spec.ir.clone import copy_module
from assay.spec.ir.module import Module
from assay.spec.json_form.nodes import Node
from assay.spec.json_form.values import Json
from assay.spec.json_form.writer import to_json
from assay.spec.run.assertions import Run
from assay.spec.run.engine import PartlyUnsupported
from assay.spec.run.outcome import Ending, Observation, Outcome
from assay.spec.text.printer import print_module

Answer = TypeVar("Answer")

DECLINED = "the adapter says"  # how the reason starts when it answers `unsupported`
_LINE_BYTES = 1 << 24  # besides what the final memory takes
_ALL_MEMORY_BYTES = 1 << 28
_COMMENTS_AND_REJECTS = re.compile(r"^[ \t]*;(?:![ \t]*reject\b|(?!!)).*", re.MULTILINE)


def _code(value: object) -> str:
    if not isinstance(value, str):
        raise Fault("json-shape", "a diagnostic code must be a string")
    return value


def _without_paging(module: Module) -> Module:
    """`paged` is only a promise, so an adapter need not know the word."""
    if any(space.paged for space in module.spaces.values()):
        module = copy_module(module)
        for space in module.spaces.values():
            space.paged = False
    return module


class AdapterEngine:
    def __init__(self, command: str, seconds: float) -> None:
        self.name = command
        self._seconds = seconds
        self._requests = 0
        self._process: LineProcess | None = None
        self.profile = self._start()
        self.features = self.profile.features
        self.detects_undefined = messages.UNDEFINED in self.features

    def _start(self) -> messages.Profile:
        self._process = LineProcess(self.name)
        try:
            return self._ask(messages.HELLO, {"ready": messages.profile_from})
        except Misbehaved as error:
            raise ToolError(f"the adapter {self.name!r} did not complete the handshake: it {error}") from None

    def _ask(self, request: Json, readers: dict[str, Callable[[Node], Answer]], room: int = 0) -> Answer:
        if self._process is None:
            self._start()
        assert self._process is not None
        self._requests += 1
        numbered = json.dumps({"id": self._requests, **request}).encode()
        try:
            return self._read(self._process.exchange(numbered, self._seconds, _LINE_BYTES + room), readers)
        except Unsupported:
            raise
        except BaseException as error:  # even an interrupt leaves an answer unread
            process, self._process = self._process, None
            said = process.recent_errors
            process.kill()
            if isinstance(error, Misbehaved) and said:
                raise type(error)(f"{error}; its standard error ends:\n{said}") from None
            raise

    def _read(self, line: bytes, readers: dict[str, Callable[[Node], Answer]]) -> Answer:
        try:
            reply = json.loads(line)
        except (ValueError, RecursionError):
            raise Misbehaved(f"said {excerpt(line)}, which is not JSON") from None
        try:
            with Node(reply, "the answer") as node:
                others = () if "ready" in readers else ("unsupported", "error")
                type = node.choice("type", (*readers, *others))
                if node.get("id", int) != self._requests:
                    raise Fault("json-shape", f"the `id` must be {self._requests}")
                if type in readers:
                    return readers[type](node)
                reason = excerpt(node.get("reason", str).encode(errors="replace"))
        except Fault as fault:
            hint = f" (did you mean {fault.suggestion}?)" if fault.suggestion else ""
            raise Misbehaved(f"said {excerpt(line)}, but {fault}{hint}") from None
        if type == "unsupported":
            raise Unsupported(f"{DECLINED} {reason}")
        raise Misbehaved(f"reported the error {reason}")

    def _load(self, module: Json | str) -> tuple[str, ...] | None:
        """The codes with which it is refused, or None if it is taken."""
        readers: dict[str, Callable[[Node], tuple[str, ...] | None]] = {
            "loaded": lambda node: None,
            "rejected": lambda node: node.each("codes", _code),
        }
        return self._ask({"type": "load", "module": module}, readers)

    def diagnose(self, text: str) -> Sequence[str] | None:
        """For a module that may be invalid, perhaps in an assertion. May raise `Misbehaved`."""
        if messages.VALIDATION not in self.features:
            raise Unsupported(f"it does not declare {messages.VALIDATION}")
        if self.profile.format != "text":
            raise Unsupported("invalid modules exist only as text, and it takes JSON")
        return self._load(_COMMENTS_AND_REJECTS.sub("", text))  # they would give the answer away

    def _observe(self, module: Module, run: Run, memory: bool) -> Observation:
        room = min(2 * sum(region.max for region in module.regions.values()), _ALL_MEMORY_BYTES) * memory
        readers = {"ran": lambda node: messages.observation_from(node, module, run, memory)}
        return self._ask(messages.run_request(module, run, memory), readers, room)

    def _answers(self, module: Module, runs: Sequence[Run], memory: bool) -> list[Observation | str]:
        """For a run that is declined, and those that go on in its memory, the reason."""
        as_json = self.profile.format == "json"
        seen: list[Observation | str] = []
        try:
            sent = _without_paging(module)
            codes = self._load(to_json(sent, runs=False) if as_json else print_module(sent, ()))
            if codes is None:
                for run in runs:
                    if not run.fresh and seen and isinstance(seen[-1], str):
                        seen.append(seen[-1])
                        continue
                    try:
                        seen.append(self._observe(module, run, memory))
                    except Unsupported as error:
                        seen.append(str(error))
                return seen
            given = excerpt(", ".join(codes).encode(errors="replace"))
            failure = Outcome(
                Ending.CRASH, reason=f"the adapter refused a valid module, with the codes {given}"
            )
        except Misbehaved as error:
            failure = Outcome(Ending.CRASH, reason=f"the adapter {error}", hung=isinstance(error, TimedOut))
        seen.append(Observation(failure))
        skipped = Observation(Outcome(Ending.CRASH, reason="the adapter failed earlier in this module"))
        return (seen + [skipped] * len(runs))[: len(runs)]

    def observe(self, module: Module, runs: Sequence[Run], *, memory: bool = False) -> list[Observation]:
        if missing := features_of(module, runs) - self.features:
            raise Unsupported(f"it does not declare {', '.join(sorted(missing))}")
        answers = self._answers(module, runs, memory)
        observations = [each for each in answers if not isinstance(each, str)]
        if len(observations) < len(answers):
            raise PartlyUnsupported(answers)
        return observations
