"""The code that a program starts in: the JIT's, with notes.

The notes are each function's placed code, which the recorder follows, and the allocator's state at
every point. The machine code differs from the JIT's in two ways. The header of a loop that may be
traced starts with five bytes that can become a jump. And that loop counts as touching every register, since
its traces may.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.fastimpl.linear import ops
from assay.fastimpl.linear.emit import Emitter, Unit
from assay.fastimpl.linear.flow import Block
from assay.fastimpl.linear.memory import Address, Memory, Region, Spaces
from assay.fastimpl.linear.numbers import Numbers
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.trace.points import Point, Routine
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.allocate.registers import Pairs
from assay.fastimpl.x86.assembler import HANDLERS, Assembled, Assembler
from assay.fastimpl.x86.backend import Stages, assemble_module
from assay.fastimpl.x86.fragments import Fragment
from assay.fastimpl.x86.linkage import Linkage, Pinned
from assay.fastimpl.x86.select.operands import Handler, Selector
from assay.spec.abi.image import Image, TrapSite
from assay.spec.collector import collector_paused
from assay.spec.ir import graph
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Location, best_location
from assay.spec.ir.module import Global, Module
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind

# For testing, nothing that inlines, moves code out of loops or copies them: traces do that.
_LIGHT = "user-rules promote lower constants combine number rotate checks dead select cfg"
PATCH = x.nops(len(x.JUMP))


class _NotingMemory(Memory):
    def __init__(self, numbers: Numbers, spaces: Spaces) -> None:
        super().__init__(numbers, spaces)
        self.regions: dict[int, Region] = {}

    def _read(self, region: Region, address: Address, type: int) -> int:
        top = self._buffer.top
        ref = super()._read(region, address, type)
        if ref >= top:
            self.regions[ref] = region
        return ref

    def _write(self, region: Region, address: Address, value: int, opcode: int = ops.STORE) -> None:
        super()._write(region, address, value, opcode)
        self.regions[self._buffer.top - 1] = region


class _State(NamedTuple):
    """The allocator's, with the number of the block's bytes that come after it."""

    held: Pairs
    needed: int
    after: int


class _NotingSelector(Selector):
    def __init__(self, placed: Placed, linkage: Linkage, passed_bytes: int, slot_bytes: int) -> None:
        super().__init__(placed, linkage, passed_bytes, slot_bytes)
        self.returns: dict[int, _State] = {}
        self.dispatches: dict[int, _State] = {}

    def state(self) -> _State:
        held = [(register, ref) for register, ref in enumerate(self.holders) if ref]
        return _State(held, self.needed, sum(map(len, self._pieces)))

    def take_results(self, results: Pairs, clobbered: int) -> None:
        super().take_results(results, clobbered)
        if self.opcodes[self.position] in (ops.CALL, ops.CALL_INDIRECT):
            self.returns[self.position] = self.state()


def _noting_dispatch(handler: Handler) -> Handler:
    """An indirect call's point lies before the check of its index, which a guard makes needless."""

    def handle(s: Selector, ref: int) -> None:
        handler(s, ref)
        assert isinstance(s, _NotingSelector)
        call = ref
        if s.opcodes[ref] == ops.CHECK:
            if s.sites[ref].kind is not TrapKind.SIGNATURE:
                return
            call += 1
            while s.opcodes[call] == ops.CARG:
                call += 1
            if s.opcodes[call] != ops.CALL_INDIRECT:
                return
            if s.first[s.first[ref]] != s.placed.buffer.unchain(s.first[call])[-1]:
                return
            del s.dispatches[call]
        s.dispatches[ref] = s.state()

    return handle


_NOTING_HANDLERS = HANDLERS | {
    opcode: _noting_dispatch(HANDLERS[opcode]) for opcode in (ops.CHECK, ops.CALL_INDIRECT)
}


class _NotingAssembler(Assembler):
    @property
    def notes(self) -> _NotingSelector:
        assert isinstance(self.selector, _NotingSelector)
        return self.selector

    def __init__(self, placed: Placed, linkage: Linkage, slot_bytes: int, function: Function) -> None:
        super().__init__(placed, linkage, slot_bytes, _NotingSelector)
        self.handlers = _NOTING_HANDLERS
        self.routine = Routine(function, placed.buffer, placed.blocks, self.selector.slots)
        self.places: list[tuple[Point, Fragment, int]] = []  # each point's distance into its fragment

    def _terminator(self, block: Block, fragment: Fragment) -> None:
        super()._terminator(block, fragment)
        s = self.notes
        if s.opcodes[block.last] == ops.SWITCH:
            s.dispatches[block.last] = s.state()
        if block in self.routine.traced:
            s.touched |= s.allocatable

    def block(self, block: Block) -> None:
        super().block(block)
        s, routine, fragment = self.notes, self.routine, self.edges.fragments[block]
        if block in routine.traced:
            fragment.code = PATCH + fragment.code
            fragment.links = [(len(PATCH) + position, link) for position, link in fragment.links]
        entry = self.edges.entry(block)
        point = Point(routine, block, block.body, [*entry.registers, *entry.slots], entry.needed)
        routine.entries[block] = point
        self.places.append((point, fragment, 0))
        for states, points in ((s.returns, routine.returns), (s.dispatches, routine.dispatches)):
            for ref, (held, needed, after) in states.items():
                point = points[ref] = Point(routine, block, ref, held, needed)
                self.places.append((point, fragment, len(fragment.code) - after))
            states.clear()

    def run(self, entry: Fragment, overflow: TrapSite) -> Assembled:
        assembled = super().run(entry, overflow)
        self.routine.frame_size, self.routine.slots_at = self.frame_size, self.selector.slots_at
        if not self.placed.reducible:
            self._find_live_slots()
        return assembled

    def _find_live_slots(self) -> None:
        """Where a cycle has two entries, the allocator does not know which slots are live.

        There a spilled value is in its slot from its definition on, so liveness by blocks will do.
        """
        s, blocks = self.selector, self.placed.blocks

        def spilled(refs: Iterable[int]) -> int:
            return sum(s.slots.bits.get(ref, 0) for ref in set(refs))

        defined, live = {}, {}
        for block in blocks:
            span = slice(block.start, block.last + 1)
            defined[block] = spilled(range(span.start, span.stop))
            live[block] = spilled(s.first[span] + s.second[span]) & ~defined[block]
        changed = True
        while changed:
            changed = False
            for block in reversed(blocks):
                for edge in block.edges:
                    if more := live[edge.target] & ~defined[block] & ~live[block]:
                        live[block] |= more
                        changed = True
        for point, _, _ in self.places:
            block, within = point.block, point is not self.routine.entries[point.block]
            point.needed = live[block] | (spilled(range(block.start, point.position)) if within else 0)


def _source_of(block: graph.Block) -> Location | None:
    """That of its label or, for a block that a pass has made, of its first instruction that has one."""
    return best_location(block.locations) or next((each.location for each in block if each.locations), None)


def _dispatches(block: graph.Block, callers: Collection[Function]) -> bool:
    calls = (each for each in block if each.op.opcode is table.CALL)
    return any(each.callee is None or each.callee in callers for each in calls)


def _dispatchers(module: Module, depth: int) -> set[Function]:
    """The functions that are within so many calls of an indirect one."""
    found: set[Function] = set()
    for _ in range(depth):
        more = {x for x in module.functions.values() if any(_dispatches(block, found) for block in x.blocks)}
        if more == found:
            break
        found = more
    return found


class _NotingStages(Stages):
    def __init__(self, dispatchers: Collection[Function] | None) -> None:
        """With `dispatchers`, a loop is traced only if it may make an indirect call."""
        self._dispatchers = dispatchers
        self.unit: Unit | None = None
        self.linkage: Linkage | None = None
        self.routines: dict[Function, Routine] = {}
        self.places: list[list[tuple[Point, Fragment, int]]] = []

    def emitter(self, unit: Unit, function: Function) -> Emitter:
        emitter = Emitter(unit, function)
        emitter.memory = self._memory = _NotingMemory(emitter.numbers, unit.spaces)
        # The recorder follows no instruction of three operands.
        emitter.moves.has_avx = False
        self.unit, self._function, self._blocks = unit, function, emitter.loops.order
        self._sources = [_source_of(block) for block in emitter.loops.order]
        return emitter

    def assembler(self, placed: Placed, linkage: Linkage, emitter: Emitter) -> Assembler:
        self.linkage = linkage
        assembler = _NotingAssembler(placed, linkage, emitter.slot_bytes, self._function)
        assembler.routine.regions = {
            placed.moved[ref]: region for ref, region in self._memory.regions.items()
        }
        assembler.routine.sources = self._sources
        if (callers := self._dispatchers) is not None:
            loops = {
                x: self._blocks[x.number : x.loop_end] or self._blocks for x in assembler.routine.headers
            }
            assembler.routine.traced = {
                header for header, blocks in loops.items() if any(_dispatches(x, callers) for x in blocks)
            }
        self.routines[self._function] = assembler.routine
        self.places.append(assembler.places)
        return assembler


class Baseline(NamedTuple):
    image: Image
    unit: Unit
    linkage: Linkage
    routines: dict[Function, Routine]
    headers: list[Point]
    counters: range  # the offsets, in the context, of the words that the tier counts in


def _add_counters(lowered: Module, config: Config) -> Global:
    """The words are a global that the program cannot name: one for a loop, and two for an exit."""
    blocks = sum(len(function.blocks) for function in lowered.functions.values())
    words = blocks + 2 * config.tracing.most_exits + 1
    return lowered.add_private_global("trace.counters", 8 * words)


def compile_baseline(module: Module, config: Config) -> Baseline:
    narrow = config.options.features - {"avx2"}  # the recorder reads placed code, and knows no pairs
    config = replace(config, options=config.options._replace(features=narrow))
    tuning = config.tracing
    whole = tuning.optimised or config.passes is not None
    with collector_paused():
        lowered = optimise(module, config if whole else replace(config, passes=tuple(_LIGHT.split())))
        stages = _NotingStages(_dispatchers(lowered, tuning.most_calls) if tuning.selective else None)
        counters = _add_counters(lowered, config)
        image = assemble_module(lowered, config, stages=stages)
    for places in stages.places:
        for point, fragment, distance in places:
            while fragment.offset < 0 and fragment.next is not None:  # it was empty, and has been left out
                fragment = fragment.next
            point.offset = fragment.offset + distance
    start = image.layout.regions[counters.name].start
    return Baseline(
        image,
        stages.unit or Unit.of(lowered, config),
        stages.linkage or Linkage(config.options.features, Pinned()),
        stages.routines,
        [point for places in stages.places for point, _, _ in places if point.is_header],
        range(start, start + counters.size, 8),
    )
