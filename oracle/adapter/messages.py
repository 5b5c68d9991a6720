"""The messages of the protocol, in both directions. `protocol.schema.json` states the same.

A request never holds what is expected of it: no outcome, no arguments of external calls, no bytes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from assay.spec.diagnostics import Fault, closest, shown
from assay.spec.features import FEATURES
from assay.spec.ir.module import Module
from assay.spec.json_form.nodes import Node
from assay.spec.json_form.values import (
    Json,
    data_from_json,
    data_to_json,
    outcome_from_json,
    outcome_to_json,
    run_from_json,
    run_to_json,
)
from assay.spec.run.assertions import Run
from assay.spec.run.outcome import ExternalCall, Observation, Snapshot
from assay.spec.run.record import zero

PROTOCOL = 1
VALIDATION, UNDEFINED = "validation", "undefined"
# What an implementation can declare: parts of the IR, and two things that it can find out.
DECLARABLE = {
    **FEATURES,
    VALIDATION: "refusing invalid modules, with their diagnostic codes",
    UNDEFINED: "reporting poison and undefined behaviour exactly",
}
HELLO = {"type": "hello", "protocol": PROTOCOL, "features": list(DECLARABLE)}

_BYTES = re.compile(r"(?:[0-9a-fA-F]{2}|\?\?)*+")


class Profile(NamedTuple):
    """The answer to `hello`."""

    name: str
    version: str
    format: str
    features: frozenset[str]

    def as_json(self) -> Json:
        return {"type": "ready", "protocol": PROTOCOL, **self._asdict(), "features": sorted(self.features)}


def _feature(value: object) -> str:
    if not isinstance(value, str) or value not in DECLARABLE:
        raise Fault("json-shape", f"{shown(str(value))} is no feature", "", closest(str(value), DECLARABLE))
    return value


def profile_from(node: Node) -> Profile:
    if node.get("protocol", int) != PROTOCOL:
        raise Fault("json-shape", f"only version {PROTOCOL} of the protocol is known")
    name, version = node.get("name", str), node.get("version", str, "")
    features = frozenset(map(_feature, node.get("features", list)))
    return Profile(name, version, node.choice("format", ("json", "text")), features)


def _place(target: str | int) -> Json:
    return {"argument" if isinstance(target, int) else "region": target}


def run_request(module: Module, run: Run, memory: bool) -> Json:
    request = run_to_json(run._replace(expected=None, checks=()), module)
    for call in request["calls"]:
        del call["args"]
    del request["checks"]
    reads = [{**_place(each.target), "offset": each.offset, "size": len(each.payload)} for each in run.checks]
    return {"type": "run", **request, "reads": reads, "memory": memory}


def requested_run(module: Module, request: Json) -> Run:
    """The inverse, for an adapter in Python. Zeros stand for what the request keeps back."""
    fields = {key: value for key, value in request.items() if key not in ("type", "id", "reads", "memory")}
    fields["calls"] = []
    for call in request["calls"]:
        params = module.functions[call["function"]].signature.params
        fields["calls"].append({**call, "args": data_to_json(list(map(zero, params)), params)})
    fields["checks"] = [
        {**{key: read[key] for key in read if key != "size"}, "bytes": "00" * read["size"]}
        for read in request["reads"]
    ]
    return run_from_json(fields, module, needs_outcome=False)


def _spelled(snapshot: Snapshot) -> str:
    digits = bytearray(snapshot.data.hex(), "ascii")
    for offset in snapshot.unknown:
        digits[2 * offset : 2 * offset + 2] = b"??"
    return digits.decode()


def _snapshot(value: object) -> Snapshot:
    if not isinstance(value, str) or not _BYTES.fullmatch(value):
        raise Fault("bad-literal", f"{shown(str(value))} is not pairs of hexadecimal digits, such as 01ff")
    unknown = frozenset(match.start() // 2 for match in re.finditer(r"\?\?", value))
    return Snapshot(bytes.fromhex(value.replace("??", "00")), unknown)


def run_reply(module: Module, run: Run, seen: Observation) -> Json:
    def call(made: ExternalCall) -> Json:
        params = module.functions[made.function].signature.params
        return {"function": made.function, "args": data_to_json(made.args, params)}

    return {
        "type": "ran",
        "outcome": outcome_to_json(seen.outcome, module.functions[run.function].signature.results),
        "calls": [call(event) for event in seen.events if isinstance(event, ExternalCall)],
        "reads": [snapshot and _spelled(snapshot) for snapshot in seen.checked],
        "memory": [
            {**_place(target), "bytes": _spelled(each)} for target, each in (seen.memory or {}).items()
        ],
    }


def observation_from(node: Node, module: Module, run: Run, memory: bool) -> Observation:
    def call(value: object) -> ExternalCall:
        with Node(value, "an external call") as made:
            function = module.functions.get(made.name("function"))
            if function is None or not function.external:
                raise Fault("undefined-symbol", f"{shown(made.name('function'))} is no external function")
            return ExternalCall(function.name, data_from_json(made, "args", function.signature.params))

    def contents(value: object) -> tuple[str | int, Snapshot]:
        with Node(value, "a part of memory") as part:
            target = part.count("argument") if part.has("argument") else part.name("region")
            return target, _snapshot(part.get("bytes", str))

    outcome = outcome_from_json(node.get("outcome", dict), module.functions[run.function].signature.results)
    reads: Sequence[Any] = node.get("reads", list, [])
    if len(reads) != len(run.checks):
        raise Fault("json-shape", f"`reads` needs {len(run.checks)} entries, not {len(reads)}")
    checked = tuple(None if each is None else _snapshot(each) for each in reads)
    final = dict(node.each("memory", contents))
    return Observation(outcome, node.each("calls", call), checked, final if memory else None)
