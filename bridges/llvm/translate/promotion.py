"""Turning the simplest `alloca`s into values, so that unoptimised code costs a proof no more than other code.

One is promoted only where that changes nothing: its address is used just to load and store its own type, it
is alive at every store, and it has been written at every load. A load becomes a `copy`, with its metadata.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum

from assay.bridges.llvm.read.syntax import AccessTag, Function, Instruction, Local, Operand
from assay.bridges.llvm.read.types import Float, Int, Ptr
from assay.bridges.llvm.translate.attributes import HARMLESS_METADATA, ON_VALUES

_KNOWN_METADATA = HARMLESS_METADATA | ON_VALUES
START, END = "llvm.lifetime.start.p0", "llvm.lifetime.end.p0"


class _State(IntEnum):
    """What holds on every path."""

    NOTHING = 0
    ALIVE = 1
    WRITTEN = 2


_NEEDS = {"load": _State.WRITTEN, "store": _State.ALIVE}
_GIVES = {"store": _State.WRITTEN, START: _State.ALIVE, END: _State.NOTHING}


def _action(instruction: Instruction) -> tuple[str, str]:
    """What it does, and the name of the pointer that it may do so to."""
    place = instruction.operands[-1].value if instruction.operands else None
    name = place.name if isinstance(place, Local) else ""
    return instruction.callee if instruction.callee in (START, END) else instruction.opcode, name


def _is_plain(access: Instruction, alloca: Instruction) -> bool:
    type = access.operands[0].type if access.opcode == "store" else access.subject
    return (
        type == alloca.subject
        and not access.flags
        and access.alignment <= alloca.alignment
        and access.metadata.keys() <= _KNOWN_METADATA
    )


def _candidates(function: Function) -> dict[str, Instruction]:
    instructions = function.instructions()
    found = {
        x.name: x
        for x in next(iter(function.blocks.values()))
        if x.opcode == "alloca" and not x.operands and not x.flags
        if isinstance(x.subject, Ptr | Float) or (isinstance(x.subject, Int) and not x.subject.bits % 8)
    }
    uses = Counter(name for each in instructions for name in each.locals())
    types: dict[str, AccessTag] = {}
    for each in instructions:
        action, name = _action(each)
        if name not in found:
            continue
        if action in _NEEDS:
            type = each.tag
            uses[name] -= _is_plain(each, found[name]) and (not type or types.setdefault(name, type) == type)
        elif action in (START, END) or (action == "bitcast" and not uses[each.name]):
            uses[name] -= 1
    return {} if any(x.problem for x in instructions) else {x: y for x, y in found.items() if not uses[x]}


def _states(function: Function, initial: dict[str, _State]) -> tuple[dict[str, dict[str, _State]], set[str]]:
    """Those at the start of each block that can be reached, and the names that may lack what they need."""
    entry, failed = next(iter(function.blocks)), set[str]()
    starts, pending = {entry: initial}, [entry]
    while pending:
        states, block = dict(starts[label := pending.pop()]), function.blocks[label]
        for action, name in map(_action, block):
            if name in states:
                failed |= {name} if states[name] < _NEEDS.get(action, _State.NOTHING) else set()
                states[name] = _GIVES.get(action, states[name])
        for target in block[-1].labels:
            met = {name: min(state, starts.get(target, states)[name]) for name, state in states.items()}
            if met != starts.get(target):
                starts[target] = met
                pending.append(target)
    return starts, failed


def promoted(function: Function) -> Function:
    if not (allocas := _candidates(function)):
        return function
    actions = Counter(map(_action, function.instructions()))
    initial = {name: _State.NOTHING if actions[START, name] else _State.ALIVE for name in allocas}
    starts, failed = _states(function, initial)
    names = allocas.keys() - failed
    values = {  # a value that is stored just once needs no phi
        name: each.operands[0]
        for each in function.instructions()
        if each.opcode == "store" and (name := _action(each)[1]) in names and actions["store", name] == 1
    }
    varying = [name for name in allocas if name in names and name not in values]
    phis = {
        (label, name): Instruction(
            "phi", f'"{name} at {label}"', allocas[name].line, subject=allocas[name].subject
        )
        for label, states in starts.items()
        for name in varying
        if states[name] is _State.WRITTEN
    }

    def rewritten(label: str) -> Iterator[Instruction]:
        own = {name: phis[label, name] for name in varying if (label, name) in phis}
        values.update({name: Operand(phi.subject, Local(phi.name)) for name, phi in own.items()})
        yield from own.values()
        for each in function.blocks[label]:
            action, name = _action(each)
            if name in names and action == "store":
                values[name] = each.operands[0]
            elif name in names and action == "load":
                yield replace(each, opcode="copy", operands=[values[name]])
            elif name not in names and each.name not in names:
                yield each
        for target in function.blocks[label][-1].labels:
            for name in (each for each in varying if (target, each) in phis):
                phis[target, name].operands.append(values[name])
                phis[target, name].labels.append(label)

    return replace(function, blocks={label: list(rewritten(label)) for label in starts})
