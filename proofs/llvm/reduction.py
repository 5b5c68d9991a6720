"""Shrinking a function of LLVM IR for as long as it still fails. An edit need not leave it valid."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from assay.bridges.llvm.read.lines import ATTRIBUTE, METADATA, PREDICATES, Body, Line, shape_of

_PROMISE = re.compile(f"{ATTRIBUTE} |{METADATA}")
_VECTOR = re.compile(r"<((?:\w+ [^,<>x][^,<>]*, )+\w+ [^,<>]+)>")


def _without_edges(line: Line, edges: Sequence[str]) -> str:
    """A phi with only these predecessors, as often as they are listed."""
    values = {label: use.value for use, label in zip(line.operands, line.labels, strict=True)}
    if not values or sorted(edges) == sorted(line.labels):
        return line.text
    return line.text[: line.text.rindex(f"[ {line.operands[0].value}, {line.labels[0]} ]")] + ", ".join(
        f"[ {values.get(each, 'poison')}, {each} ]" for each in edges
    )


def _tidied(body: Body) -> Body:
    """Without blocks that nothing reaches, and values that nothing uses."""
    blocks: dict[str, list[Line]] = {}
    for line in body.lines:
        blocks.setdefault(line.name if line.opcode == "label" else next(reversed(blocks)), []).append(line)
    reached = list(blocks)[:1]
    for label in reached:
        reached += (
            each for each in dict.fromkeys(blocks[label][-1].labels) if each in blocks and each not in reached
        )
    texts = []
    for label in (each for each in blocks if each in reached):
        edges = [each for each in reached for target in blocks[each][-1].labels if target == label]
        texts += [_without_edges(x, edges) if x.opcode == "phi" else x.text for x in blocks[label]]
    return body._replace(texts=tuple(texts)).without_dead_code()


def _whole_edits(body: Body) -> Iterator[tuple[str, Body]]:
    header, text = body.header, "\n".join(body.texts)
    yield "undef", body._replace(texts=tuple(re.sub(r"(?<= )undef\b", "poison", text).split("\n")))
    if " x " in text and not re.search(
        r"element|shufflevector|vector\.reduce|bitcast|load|store|alloca", text
    ):
        for lane in range(4):

            def scalar(text: str, lane: int = lane) -> str:
                text = _VECTOR.sub(lambda x: (x[1].split(", ") * 4)[lane].rpartition(" ")[2], text)
                text = re.sub(r"splat \(\w+ (\S+)\)", r"\1", re.sub(r"<\d+ x (\w+)>", r"\1", text))
                return re.sub(r"\.v\d+(?=[if]\d)", ".", text)

            flat = header._replace(
                result=scalar(header.result), parameters=tuple(map(scalar, header.parameters))
            )
            yield f"lane {lane}", Body(flat, tuple(map(scalar, body.texts)))
    if [each.opcode for each in body.lines].count("ret") == 1 and body.lines[-1].opcode == "ret":
        last = max(at for at, each in enumerate(body.lines) if each.opcode == "label")
        for line in (each for each in body.lines[last:-1] if each.name and each.type):
            returning = body.spliced(len(body.texts) - 1, 1, f"ret {line.type} {line.name}")
            if returning != body:
                yield f"return {line.name}", returning._replace(header=header.returning(line.type))


def _removals(body: Body, at: int, line: Line) -> Iterator[Body]:
    rest = body.spliced(at, 1)
    if line.opcode in ("br", "switch") and line.operands:
        yield from (body.spliced(at, 1, f"br label {each}") for each in dict.fromkeys(line.labels))
        for use, label in zip(line.operands[1:], line.labels[1:], strict=False):
            yield body.spliced(at, 1, line.text.replace(f" {use.type} {use.value}, label {label} ", " "))
    elif line.opcode == "br" and line.labels:
        label, own = line.labels[0], next(x.name for x in reversed(body.lines[:at]) if x.opcode == "label")
        following = body.lines[at + 1 : at + 3]
        is_only = sum(label in x.labels for x in body.lines if x.opcode != "phi") == 1
        if is_only and following and following[0].name == label and following[1].opcode != "phi":
            yield body.spliced(at, 2).substituted({label: own})
    elif not line.name:
        yield from [rest] * (line.opcode not in ("ret", "unreachable", "switch", "invoke", "resume"))
    elif line.opcode != "label":
        if line.type and line.type[0] != "{":
            parameters = (f"{line.type} {line.name}", *body.header.parameters)
            yield rest._replace(header=body.header._replace(parameters=parameters))
        operands = line.operands if line.type else line.operands[:1] * (len(line.operands) == 2)
        defined = {each.name for each in body.lines} if line.opcode == "phi" and line.labels[1:] else ()
        alike = (x.value for x in operands if line.type in ("", x.type) and x.value not in defined)
        for value in list(dict.fromkeys(alike))[:3] or [
            "0" if line.type[1:].isdigit() else "zeroinitializer"
        ]:
            yield rest.substituted({line.name: value})


def _weakenings(text: str) -> Iterator[str]:
    for promise in _PROMISE.finditer(text):
        yield text[: promise.start()] + text[promise.end() :]


def _simplifications(line: Line) -> Iterator[str]:
    for flag in (each for each in line.flags if each not in PREDICATES):
        yield line.with_flags([each for each in line.flags if each != flag])
    yield from _weakenings(line.text)
    for use in line.operands:
        if shape_of(use.type).lanes and (listed := _VECTOR.fullmatch(use.value)):
            lanes = listed[1].split(", ")
            plain = [each for each in lanes if not each.endswith(("undef", "poison"))]
            if plain and len(set(lanes)) > 1:
                filled = (
                    plain[:1] * len(lanes)
                    if plain == lanes
                    else [x if x in plain else plain[0] for x in lanes]
                )
                yield line.with_operand(use, f"<{', '.join(filled)}>")


def _edits(body: Body) -> Iterator[tuple[object, Body]]:
    """Each with a key that outlasts other edits. The boldest come first."""
    yield from _whole_edits(body)
    lines, header = list(enumerate(body.lines))[::-1], body.header
    for at, line in lines:
        yield from (((line.text, number), each) for number, each in enumerate(_removals(body, at, line)))
    for at, line in lines:
        yield from ((text, body.spliced(at, 1, text)) for text in _simplifications(line))
    used = set(body.locals())
    needed = tuple(
        text for text, use in zip(header.parameters, header.uses, strict=True) if use.value in used
    )
    yield "parameters", body._replace(header=header._replace(parameters=needed))
    yield "attributes", body._replace(header=header._replace(after=" {"))
    for before in _weakenings(header.before):
        yield before, body._replace(header=header._replace(before=before))
    for at, parameter in enumerate(header.parameters):
        for text in _weakenings(parameter):
            parameters = (*header.parameters[:at], text, *header.parameters[at + 1 :])
            yield text, body._replace(header=header._replace(parameters=parameters))


class Reduction:
    """Of a function that has been `renamed`. `body` is the smallest so far that fails."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self._tried, self._seen = set[object](), {body}
        self._offered: list[tuple[object, Body]] = []
        self._is_stale = False  # an edit that was tried before the last success may work now

    def candidates(self, most: int) -> list[Body]:
        """There are none once no edit is left."""
        fresh = ((key, _tidied(each)) for key, each in _edits(self.body) if key not in self._tried)
        self._offered = list(islice(((key, each) for key, each in fresh if each not in self._seen), most))
        if not self._offered and self._is_stale:
            self._tried, self._is_stale = set(), False
            return self.candidates(most)
        return [each for _, each in self._offered]

    def settle(self, first_failing: int | None) -> None:
        """Among the last candidates."""
        for key, each in self._offered[: None if first_failing is None else first_failing + 1]:
            self._tried.add(key)
            self._seen.add(each)
        if first_failing is not None:
            self.body, self._is_stale = self._offered[first_failing][1], True

    def run(self, fails: Callable[[Body], bool], deadline: float) -> bool:
        """One candidate at a time, until a `time.monotonic()`. It says whether no edit is left."""
        while time.monotonic() < deadline:
            if not (offered := self.candidates(1)):
                return True
            self.settle(0 if fails(offered[0]) else None)
        return False
