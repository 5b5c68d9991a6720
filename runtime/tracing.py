"""A program under the tracing tier, and its instances.

Instances share traces, since a trace knows of memory only its layout. Each loaded copy of the code
grows its own.
"""

from __future__ import annotations

from collections.abc import Callable
from struct import unpack_from

from assay.fastimpl.trace.counters import HOT_CALL
from assay.fastimpl.trace.image import TracingImage
from assay.fastimpl.trace.points import FRAME_BYTES
from assay.fastimpl.trace.record.stopped import Span, StoppedProgram
from assay.fastimpl.trace.tier import Tier
from assay.fastimpl.x86.stubs import SAVED_BYTES
from assay.runtime.growing import GrowingInstance, GrowingProgram, blaming
from assay.runtime.instance import CompiledProgram
from assay.runtime.marshalling import Marshaller
from assay.runtime.trampoline import Frame
from assay.spec.run.engine import Externals


class TracingProgram(GrowingProgram[Tier]):
    def __init__(self, image: TracingImage, load: Callable[..., CompiledProgram]) -> None:
        """`load` takes an image, and the `room` that it may grow by."""
        self._image, self._load = image, load
        super().__init__()

    def _new_copy(self) -> tuple[CompiledProgram, Tier]:
        tier = Tier(self._image.baseline, self._image.report)
        program = self._load(tier.image, room=tier.room)
        tier.patch = program.patch
        return program, tier

    def instantiate(self, externals: Externals | None = None) -> TracingInstance:
        return TracingInstance(self, externals)


class TracingInstance(GrowingInstance[Tier]):
    def __init__(self, owner: TracingProgram, externals: Externals | None) -> None:
        super().__init__(owner, externals)
        self._memory = memoryview(self._context.pages)
        self._words = self._memory.cast("q")

    def _returned(self) -> None:
        """Collect the counts."""
        report, words = self.state.report, self._words
        for word, trace, exit in self.state.run_counters:
            if count := words[word // 8]:
                words[word // 8] = 0
                if trace is not None:
                    report.runs[trace] += count
                if exit is not None:
                    report.exits[exit] += count

    def _serve(self, marshaller: Marshaller, at: int, frame: Frame) -> None:
        if frame.rsi != HOT_CALL:
            super()._serve(marshaller, at, frame)
            return
        processor = marshaller.processor
        *registers, returns_to = unpack_from(
            f"<{SAVED_BYTES // 8 + 1}Q", processor.stack, frame.rdx - processor.stack_address
        )
        site = self.state.sites[returns_to - processor.code_address]
        rsp = frame.rdx + SAVED_BYTES + 8 - (0 if site.parent else FRAME_BYTES)
        spans = [
            Span(processor.context_address, self._memory),
            Span(processor.stack_address, processor.stack),
        ]
        spans += [Span(window.address, window.data) for window in marshaller.buffers]
        with blaming("the tracer", self.program.audited):
            count = self.state.on_hot(site, StoppedProgram(spans, registers, rsp, processor.context_address))
        self._words[site.counter.word // 8] = count
