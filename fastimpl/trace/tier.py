"""One copy of a program's code, and the traces that have grown in it.

The code only grows, up to a fixed room: the baseline, its counters, then each trace with its exits.
Nothing is ever moved or freed, so a return address that an exit has made stays good. A trace is built
aside, and is patched in only once it is whole.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from assay.fastimpl.linear.place import place
from assay.fastimpl.trace.assemble import LINK_BYTES, Exit, Plan, TraceAssembler
from assay.fastimpl.trace.baseline import PATCH, Baseline
from assay.fastimpl.trace.counters import (
    HOT_CALL,
    Counter,
    increment,
    label_at,
)
from assay.fastimpl.trace.dump import dump_trace, format_point
from assay.fastimpl.trace.points import FRAME_BYTES, Origin, Point, Snapshot, origins_at
from assay.fastimpl.trace.record.builder import Builder
from assay.fastimpl.trace.record.recorder import Recorder
from assay.fastimpl.trace.record.stopped import StoppedProgram
from assay.fastimpl.trace.report import Failure, GiveUp, Listing, Reason, Report
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.fragments import Fragment, Label
from assay.fastimpl.x86.link import Linker, Patch, jump_at
from assay.fastimpl.x86.linkage import Linkage
from assay.fastimpl.x86.select.memory import compare_with_stack_limit
from assay.fastimpl.x86.stubs import move_stack, suspend
from assay.spec.abi.image import Image, TrapSite
from assay.spec.collector import collector_paused
from assay.spec.ir.location import best_location
from assay.spec.ops.opcode import TrapKind


class Trace(NamedTuple):
    number: int
    offset: int
    depth: int  # 0 for a root trace


class Loop:
    """`links` are the exits that lead into it, and wait to jump straight to its trace. `linked` do."""

    def __init__(self, header: Point) -> None:
        self.header = header
        self.root: Trace | None = None
        self.side_traces = 0
        self.links: list[int] = []
        self.linked: list[int] = []


class TraceSite(NamedTuple):
    """A place that may grow a trace: a loop's header, or else an exit of one of that loop's traces."""

    counter: Counter
    loop: Loop
    points: tuple[Point, ...]
    origins: tuple[Origin, ...] = ()
    parent: Trace | None = None
    exit: int = 0


class RunCounter(NamedTuple):
    """A word that counts a trace's runs, an exit's, or both."""

    word: int
    trace: int | None
    exit: tuple[int, int] | None


def _ends_of(fragments: Sequence[Fragment]) -> dict[Label, list[int]]:
    """For each label, where the linked jumps to it end."""
    ends: dict[Label, list[int]] = {}
    for fragment in fragments:
        for position, link in fragment.links:
            if isinstance(link, Label):
                ends.setdefault(link, []).append(fragment.offset + position)
    return ends


class Tier:
    """Only one call at a time may run in it, besides the calls that this one's externs make."""

    patch: Callable[[Image, Sequence[Patch]], None]  # whoever loads `image` sets this

    def __init__(self, baseline: Baseline, report: Report) -> None:
        self.baseline = baseline
        self.tuning = tuning = baseline.unit.config.tracing
        self.report = report
        self.sites: dict[int, TraceSite] = {}  # by the return address of the counter's call
        self.traces: list[Trace] = []
        self.run_counters: list[RunCounter] = []
        self._loops = {header: Loop(header) for header in baseline.headers}
        self._words: Iterator[int] = iter(baseline.counters[1:])
        self._exits = 0
        self._pinned = pinned = baseline.linkage.pinned
        self._open_frame = (
            move_stack(x.SUB, FRAME_BYTES) + compare_with_stack_limit(x.RSP, pinned) + x.JUMP_IF[x.BELOW]
        )
        self.image = baseline.image
        self._leave = label_at(self.image.fault_exit)
        linker = self._linker(self._linkage())
        routine = suspend(HOT_CALL, pinned, self._leave)
        linker.add("hot", routine)
        self._hot = routine[0]
        for header, loop in self._loops.items():
            if header.block not in header.routine.traced:
                continue
            counter = Counter(next(self._words), tuning.hot_loop, pinned)
            stub = counter.start(self._hot).add(x.JUMP, label_at(header.offset + len(PATCH)))
            linker.add(f"counter of {format_point(header)}", [stub])
            counter.jumps.append(header.offset + len(PATCH))
            linker.code[header.offset : counter.jumps[0]] = jump_at(header.offset, stub.offset).code
            self.sites[counter.return_offset] = TraceSite(counter, loop, (header,))
        linker.finish(self._leave, ())
        self._adopt(linker)
        self.room = tuning.code_bytes if self.sites else 0
        self._limit = len(self.image.code) + self.room

    # The code.

    def _linkage(self) -> Linkage:
        shared = self.baseline.linkage
        linkage = Linkage(shared.features, shared.pinned)
        linkage.routines = shared.routines
        return linkage

    def _linker(self, linkage: Linkage) -> Linker:
        """It goes on from the end of the image."""
        image, linker = self.image, Linker(linkage)
        linker.code += image.code
        linker.symbols += image.symbols
        linker.trap_sites += image.trap_sites
        linker.volatile_sites += image.volatile_sites
        linker.fault_sites += image.fault_sites
        return linker

    def _adopt(self, linker: Linker) -> None:
        image = linker.image(self.image.entries, self.image.layout, self._leave)
        self.image = image._replace(code=bytes(linker.code))

    def _write(self, patches: Sequence[Patch]) -> None:
        self.patch(self.image, patches)

    # Growth.

    def on_hot(self, site: TraceSite, program: StoppedProgram) -> int:
        """Grow a trace there, or not. Gives the counter's new value."""
        started = time.process_time()
        try:
            self._require_room(site)
            with collector_paused():
                self._grow(site, program)
        except GiveUp as failure:
            self._fail(site, failure.reason)
        self.report.seconds += time.process_time() - started
        return site.counter.backed_off()

    def _require_room(self, site: TraceSite) -> None:
        tuning, parent = self.tuning, site.parent
        if len(self.traces) >= tuning.most_traces:
            raise GiveUp(Reason.FULL)
        if parent and (parent.depth >= tuning.most_depth or site.loop.side_traces >= tuning.most_side_traces):
            raise GiveUp(Reason.TOO_MANY_SIDE_TRACES)

    def _fail(self, site: TraceSite, reason: Reason) -> None:
        counter, is_loop, start = site.counter, site.parent is None, site.points[-1]
        self.report.failures[Failure(reason, start.routine.function.name, start.source)] += 1
        counter.failures += 1
        attempts = self.tuning.loop_attempts if is_loop else self.tuning.exit_attempts
        if counter.failures >= attempts or reason in (Reason.FULL, Reason.TOO_MANY_SIDE_TRACES):
            self.report.loops_left_alone += is_loop
            unpatched = [Patch(site.loop.header.offset, PATCH)] if is_loop else []
            self._write([*counter.redirect(counter.cold_offset), *unpatched])
        if reason is Reason.TOO_MANY_SIDE_TRACES and not self.tuning.stress:
            self._drop(site.loop)

    def _drop(self, loop: Loop) -> None:
        """Its paths are too many: each iteration would fail a chain of guards, and then leave anyway."""
        if loop.root is not None:
            closing = move_stack(x.ADD, FRAME_BYTES)
            self._write([Patch(loop.header.offset, PATCH), *[Patch(each, closing) for each in loop.linked]])
            loop.root = None
            self.report.loops_left_alone += 1

    def _grow(self, site: TraceSite, program: StoppedProgram) -> None:
        builder, is_root = Builder(self.baseline.unit), site.parent is None
        origins = origins_at(site.loop.header) if is_root else site.origins
        Recorder(self.baseline, builder, program).record(site.points, origins, is_root)
        placed = place(builder.buffer)
        moved = placed.moved
        plan = Plan(
            {moved[ref]: origin for ref, origin in builder.params.items()},
            {
                moved[ref]: Snapshot(points, tuple(moved[value] for value in values))
                for ref, (points, values) in builder.guards.items()
            },
            moved[builder.end],
        )
        linkage = self._linkage()
        self._install(site, TraceAssembler(placed, linkage, plan), self._linker(linkage))

    def _install(self, site: TraceSite, assembler: TraceAssembler, linker: Linker) -> None:
        tuning, number, parent = self.tuning, len(self.traces) + 1, site.parent
        start, symbols, entry = len(linker.code), len(linker.symbols), Fragment()
        if parent is None:
            function = site.loop.header.routine.function
            entry.add(self._open_frame, TrapSite(TrapKind.STACK, best_location(function.locations)))
        fragments = assembler.trace(entry)
        exits, last = assembler.guard_exits, assembler.guards.last_exit
        if self._exits + len(exits) >= tuning.most_exits:
            raise GiveUp(Reason.FULL)
        self._exits += len(exits) + 1
        run_counters: list[RunCounter] = []

        def counting(trace: int | None, exit: tuple[int, int] | None) -> bytes:
            if not tuning.counted:
                return b""
            run_counters.append(RunCounter(next(self._words), trace, exit))
            return increment(run_counters[-1].word, self._pinned)

        entry.add(counting(number, parent and (parent.number, site.exit)))
        linker.add(f"trace {number}", fragments)
        stubs = []
        for index, exit in enumerate(exits):
            if not exit.points[-1].is_header:  # where a side trace would end at once
                exit.counter = Counter(next(self._words), tuning.hot_exit, self._pinned)
            stub = exit.counter.start(self._hot) if exit.counter else Fragment()
            stubs.append(assembler.stub(exit, stub.add(counting(None, (number, index)))))
            linker.add(f"exit {index} of trace {number}", stubs[-1:])
            exit.label.offset = stub.offset
        linker.finish(self._leave, ())
        if len(linker.code) > self._limit:
            raise GiveUp(Reason.FULL)

        trace = Trace(number, entry.offset, parent.depth + 1 if parent else 0)
        ends = _ends_of([*fragments, *stubs])
        # Each step from here leaves the code sound, should Ctrl-C come after it.
        self._write([Patch(start, bytes(linker.code[start:]))])
        self._adopt(linker)
        self.traces.append(trace)
        self.run_counters += run_counters
        for index, exit in enumerate(exits):
            if exit.counter is not None:
                exit.counter.jumps = ends[exit.label]
                self.sites[exit.counter.return_offset] = TraceSite(
                    exit.counter, site.loop, exit.points, exit.origins, trace, index
                )
        if parent is None:
            site.loop.root = trace
            self.report.root_traces += 1
        else:
            site.loop.side_traces += 1
            self.report.side_traces += 1
        links = self._link(site.loop, [each for each in (*exits, last) if each], ends)
        self._write([*links, *site.counter.redirect(trace.offset)])
        self.report.code_bytes += len(linker.code) - start
        if tuning.listed:
            self._list(site, trace, assembler, symbols)

    def _list(self, site: TraceSite, trace: Trace, assembler: TraceAssembler, first_symbol: int) -> None:
        source = f"exit {site.exit} of trace {site.parent.number}" if site.parent else "the loop"
        title = f"trace {trace.number}, from {source} at {format_point(site.points[-1])}"
        if location := site.points[-1].source:
            title += f" ; {location}"
        lines = dump_trace(assembler.placed.buffer, assembler.guards.plan, assembler.guard_exits)
        image = self.image
        own = image._replace(code=image.code[trace.offset :], symbols=image.symbols[first_symbol:])
        self.report.listings.append(Listing([title, *lines], own))

    def _link(self, own: Loop, exits: Sequence[Exit], ends: dict[Label, list[int]]) -> list[Patch]:
        """An exit into a loop of the same frame keeps the trace's frame, and skips the baseline."""
        loops, patches = {own: None}, []
        for exit in exits:
            if exit.header is not None:
                loop = self._loops[exit.header]
                loop.links += [end - LINK_BYTES for end in ends[exit.target]]
                loops[loop] = None
        for loop in loops:
            while loop.root is not None and loop.links:
                loop.linked.append(loop.links.pop())
                patches.append(jump_at(loop.linked[-1], loop.root.offset + len(self._open_frame)))
        return patches
