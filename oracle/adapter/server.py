"""Our own interpreter on the other end of the protocol: the reference for an adapter's author."""

import json
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from assay.oracle.adapter import messages
from assay.spec.diagnostics import Fault
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import Interpreter
from assay.spec.ir.module import Module
from assay.spec.json_form.nodes import Node
from assay.spec.json_form.reader import parse_json
from assay.spec.json_form.values import Json
from assay.spec.run.outcome import Ending
from assay.spec.run.script import ScriptRunner
from assay.spec.text.parser import parse_module


class _Server:
    def __init__(self, format: str) -> None:
        self._profile = messages.Profile(
            "assay spec", version("assay-ir"), format, frozenset(messages.DECLARABLE)
        )
        self._loaded: tuple[Module, ScriptRunner] | None = None

    def _load(self, source: object) -> Json:
        self._loaded = None
        try:
            module = parse_module(source) if isinstance(source, str) else parse_json(json.dumps(source))
        except InvalidInput as error:
            return {"type": "rejected", "codes": [diagnostic.code for diagnostic in error.diagnostics]}
        self._loaded = module, ScriptRunner(Interpreter(module))
        return {"type": "loaded"}

    def _run(self, request: Json) -> Json:
        if self._loaded is None:
            return {"type": "error", "reason": "no module is loaded"}
        module, runner = self._loaded
        run = messages.requested_run(module, request)
        seen = runner.play(run, memory=request["memory"])
        if seen.outcome.ending in (Ending.CRASH, Ending.NO_FUEL):
            return {"type": "error", "reason": seen.outcome.reason}
        return messages.run_reply(module, run, seen)

    def answer(self, request: Json) -> Json:
        match Node(request, "a request").choice("type", ("hello", "load", "run")):
            case "hello":
                return self._profile.as_json()
            case "load":
                return self._load(request["module"])
        return self._run(request)


def serve(lines: Iterable[bytes], format: str) -> Iterator[str]:
    server = _Server(format)
    for line in lines:
        number = None
        try:
            request = json.loads(line)
            number = Node(request, "a request").get("id", int)
            answer = server.answer(request)
        except Fault as fault:
            answer = {"type": "error", "reason": str(fault)}
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            answer = {"type": "error", "reason": f"the request is malformed: {error!r}"}
        yield json.dumps({"id": number, **answer})
