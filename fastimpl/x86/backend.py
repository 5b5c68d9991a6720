"""A lowered module as an image: emit, place and assemble each function, callees first, then link."""

from __future__ import annotations

import time
from collections.abc import Iterable

from assay.fastimpl.config import Config
from assay.fastimpl.linear import ops
from assay.fastimpl.linear.dump import dump
from assay.fastimpl.linear.emit import Emitter, Unit
from assay.fastimpl.linear.memory import NEAR
from assay.fastimpl.linear.place import Placed, place
from assay.fastimpl.x86 import stubs
from assay.fastimpl.x86.assembler import Assembler
from assay.fastimpl.x86.fragments import Fragment
from assay.fastimpl.x86.link import Linker
from assay.fastimpl.x86.linkage import Guarded, Linkage, Pinned
from assay.spec.abi.image import Image, TrapSite
from assay.spec.abi.layout import Layout
from assay.spec.ir.graph import Function
from assay.spec.ir.location import best_location
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type, flatten, spell_name
from assay.spec.ops.opcode import TrapKind

Record = dict[str, list[Fragment]]  # by symbol, each function's and each routine's


class Stages:
    """What emits and assembles each function. The tracing tier's own take notes on the way."""

    def emitter(self, unit: Unit, function: Function) -> Emitter:
        return Emitter(unit, function)

    def assembler(self, placed: Placed, linkage: Linkage, emitter: Emitter) -> Assembler:
        return Assembler(placed, linkage, emitter.slot_bytes)


def _callees_first(functions: Iterable[Function]) -> list[Function]:
    """As far as recursion allows."""
    callees: dict[Function, list[Function]] = {function: [] for function in functions}
    for function in callees:
        for call in function.callers:
            if call.block is not None:
                callees[call.block.function].append(function)
    order: dict[Function, None] = {}
    stack = list(callees)[::-1]
    entered = set()
    while stack:
        function = stack[-1]
        if function in entered:
            order[stack.pop()] = None
        else:
            entered.add(function)
            stack += [callee for callee in dict.fromkeys(callees[function]) if callee not in entered]
    return list(order)


def origin_of(layout: Layout) -> int:
    """The offset in the context that the register `CONTEXT` points to."""
    start = layout.regions[layout.paged].start if layout.paged else 0
    return start if start < NEAR else 0


def pinned_of(unit: Unit) -> Pinned:
    _, layout, space = unit.spaces
    if layout.paged:
        has_segment = "gsbase" in unit.config.options.features
        return Pinned(origin_of(layout), layout.regions[layout.paged].start if has_segment else None)
    return Pinned(guarded=Guarded(layout.regions[space.name].size_word, space.size) if space else None)


def overflow_site(function: Function) -> TrapSite:
    return TrapSite(TrapKind.STACK, best_location(function.locations))


def word_types(types: Iterable[Type]) -> tuple[int, ...]:
    return tuple(ops.TYPE_CODES[type] for type in flatten(types))


def assemble_module(
    module: Module, config: Config, record: Record | None = None, stages: Stages | None = None
) -> Image:
    """A `record` receives the code with the allocator's notes."""
    unit, stages = Unit.of(module, config), stages or Stages()
    layout, pinned = unit.spaces.layout, pinned_of(unit)
    linkage = Linkage(config.options.features, pinned, record is not None)
    linker, leave = Linker(linkage), stubs.leave(pinned)
    seconds = dict.fromkeys(("emit", "place", "assemble", "link"), 0.0)
    clock = time.process_time if config.stats is not None else float
    last = clock()

    def spent(stage: str) -> None:
        nonlocal last
        started, last = last, clock()
        seconds[stage] += last - started

    def add(name: str, fragments: list[Fragment], function: str | None = None) -> None:
        if record is not None:
            record[name] = fragments
        linker.add(name, fragments, function)
        spent("link")

    entries = {}
    for function in _callees_first(unit.functions):
        index, name = unit.indices[function], f"@{spell_name(function.name)}"
        start, (params, results) = linkage.function(index), map(word_types, function.signature)
        overflow = overflow_site(function)
        if function.external:
            add(name, stubs.external(start, index, params, results, pinned, leave, overflow))
            continue
        emitter = stages.emitter(unit, function)
        buffer = emitter.run()
        spent("emit")
        placed = place(buffer, linkage.features)
        spent("place")
        fragments, linkage.clobbers[index] = stages.assembler(placed, linkage, emitter).run(start, overflow)
        spent("assemble")
        add(name, fragments, function.name)
        entries[function.name] = stubs.entry(start, params, results, pinned, leave)
    for opcode, start in linkage.routines.items():
        add(ops.NAMES[opcode], stubs.routine(opcode, start, pinned, leave))
    for name, entry in entries.items():
        linker.add(f"entry @{spell_name(name)}", [entry])
    linker.add("leave", [leave])
    linker.finish(
        leave, [(unit.signatures[each.signature], linkage.function(at)) for each, at in unit.indices.items()]
    )
    spent("link")
    if config.stats is not None:
        for stage, total in seconds.items():
            config.stats.spent(stage, total)
    offsets = {name: entries[name].offset for name in module.functions if name in entries}
    return linker.image(offsets, layout, leave)._replace(code=bytes(linker.code))


def dump_module(module: Module, config: Config) -> str:
    """The linear IR of a lowered module, as the assembler receives it."""
    unit = Unit.of(module, config)
    sections = []
    for function in unit.functions:
        if not function.external:
            lines = dump(place(Emitter(unit, function).run(), config.options.features).buffer)
            sections.append(
                "\n".join((f"func @{spell_name(function.name)} ; index {unit.indices[function]}", *lines, ""))
            )
    return "\n".join(sections)
