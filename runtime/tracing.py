"""A program under the tracing tier, and its instances.

Instances share traces, since a trace knows of memory only its layout. A call borrows a `Tier` for as
long as it runs. If another thread has that one, it gets a copy of its own: code is therefore never
running while it is writable.
"""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from struct import unpack_from
from typing import NamedTuple

from assay.fastimpl.trace.baseline import TracingImage
from assay.fastimpl.trace.counters import HOT_CALL
from assay.fastimpl.trace.points import FRAME_BYTES
from assay.fastimpl.trace.record.stopped import Span, StoppedProgram
from assay.fastimpl.trace.tier import Tier
from assay.fastimpl.x86.convention import STACK
from assay.fastimpl.x86.stubs import SAVED_BYTES
from assay.runtime.instance import CompiledInstance, CompiledProgram
from assay.runtime.machine import Stopped
from assay.runtime.marshalling import Edge
from assay.runtime.trampoline import Frame
from assay.spec.errors import AssayError
from assay.spec.run.data import Datum
from assay.spec.run.engine import Externals
from assay.spec.run.outcome import Ending, Outcome


class _Copy(NamedTuple):
    tier: Tier
    program: CompiledProgram


class TracingProgram:
    def __init__(self, image: TracingImage, load: Callable[..., CompiledProgram]) -> None:
        """`load` takes an image, and the `room` that it may grow by."""
        self._image, self._load = image, load
        self._idle: list[_Copy] = []  # each use of it is one atomic list operation
        self._first = self.borrow()
        self.module = self._first.program.module
        self.release(self._first)

    def borrow(self) -> _Copy:
        with suppress(IndexError):
            return self._idle.pop()
        tier = Tier(self._image.baseline, self._image.report)
        program = self._load(tier.image, room=tier.room)
        tier.patch = program.patch
        return _Copy(tier, program)

    def release(self, copy: _Copy) -> None:
        self._idle.append(copy)

    def instantiate(self, externals: Externals | None = None) -> TracingInstance:
        return TracingInstance(self, self._first, externals)


class TracingInstance(CompiledInstance):
    def __init__(self, owner: TracingProgram, copy: _Copy, externals: Externals | None) -> None:
        super().__init__(copy.program, externals)
        self._owner = owner
        self._tier = copy.tier
        self._memory = memoryview(self._context.pages)
        self._words = self._memory.cast("q")

    def call(self, function: str, args: Sequence[Datum]) -> Outcome:
        if self._edge is not None:
            return super().call(function, args)
        self._tier, self.program = copy = self._owner.borrow()
        try:
            return super().call(function, args)
        finally:
            self._collect_tallies()
            self._owner.release(copy)

    def _collect_tallies(self) -> None:
        report, words = self._tier.report, self._words
        for word, trace, exit in self._tier.tallies:
            if count := words[word // 8]:
                words[word // 8] = 0
                if trace is not None:
                    report.runs[trace] += count
                if exit is not None:
                    report.exits[exit] += count

    def _serve(self, edge: Edge, at: int, frame: Frame) -> None:
        if frame.rsi != HOT_CALL:
            super()._serve(edge, at, frame)
            return
        processor = edge.processor
        *registers, returns_to = unpack_from(
            f"<{STACK + 1}Q", processor.stack, frame.rdx - processor.stack_address
        )
        spot = self._tier.spots[returns_to - processor.code_address]
        rsp = frame.rdx + SAVED_BYTES + 8 - (0 if spot.parent else FRAME_BYTES)
        spans = [
            Span(processor.context_address, self._memory),
            Span(processor.stack_address, processor.stack),
        ]
        spans += [Span(window.address, window.data) for window in edge.buffers]
        try:
            count = self._tier.on_hot(spot, StoppedProgram(spans, registers, rsp, processor.context_address))
        except (AssayError, MemoryError, RecursionError):
            raise
        except Exception as error:
            source = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{source.name} ({os.path.basename(source.filename)}:{source.lineno})"
            raise Stopped(
                Ending.CRASH, f"the tracer raised {type(error).__name__} in {where}: {error}"
            ) from error
        self._words[spot.counter.word // 8] = count
