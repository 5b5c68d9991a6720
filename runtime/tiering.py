"""A program under tiered compilation, and its code cache.

All instances and threads share one `TieredCode`. Each loaded copy catches up with it whenever its own code
asks for a function. The whole of it is one entry of the cache, so a second run starts where the first ended.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from struct import pack_into, unpack_from

from assay.fastimpl.config import Config
from assay.fastimpl.tiers.code import COMPILE_CALL, TieredCode
from assay.fastimpl.tiers.thresholds import Thresholds
from assay.fastimpl.x86.encode import R11
from assay.runtime import watchdog
from assay.runtime.growing import GrowingInstance, GrowingProgram, blaming
from assay.runtime.instance import CompiledProgram
from assay.runtime.marshalling import Marshaller
from assay.runtime.trampoline import Frame
from assay.spec.abi.image import Image
from assay.spec.abi.layout import layout_of
from assay.spec.cache import DiskCache, user_folder
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.run.engine import Externals


class TieredImage(Image):
    """It has no code: only the settings with which a program compiles its own."""

    config: Config
    thresholds: Thresholds


def tiered_image(module: Module, config: Config, thresholds: Thresholds) -> TieredImage:
    image = TieredImage(b"", {}, (), (), layout_of(module))
    image.config, image.thresholds = config, thresholds
    return image


class _SharedCode:
    def __init__(self, module: Module, config: Config, thresholds: Thresholds) -> None:
        self._new = partial(TieredCode, module, config, thresholds)
        self.code = self._new()
        self.lock = threading.RLock()
        self.compiling = False
        self.counts = b""  # of the last instance to go, from which the next one counts on
        features, *options = config.options
        self._key = repr((module.digest, sorted(features), options, thresholds))
        self._cache = (
            DiskCache(user_folder("code")) if config.cache and module.digest and not config.rules else None
        )
        if self._cache and (saved := self._cache.get(self._key)):
            self.code.load(saved)
        self._saved_bytes = len(self.code.image.code)
        _all_shared.add(self)

    def grow(self, step: Callable[[], object]) -> None:
        if self.compiling:
            raise RuntimeError(
                "a signal's handler cannot compile in a program whose compilation it interrupted"
            )
        self.compiling = True
        try:
            step()
        except BaseException:
            self.code.start_afresh()
            raise
        finally:
            self.compiling = False

    def reload(self) -> None:
        saved, self.code = self.code.save(), self._new()
        self.code.load(saved)

    def save(self, growth: float = 0.0) -> None:
        """If the code has grown by more than this part since it was last saved."""
        size = len(self.code.image.code)
        if self._cache and size > self._saved_bytes * (1 + growth) and self.lock.acquire(blocking=False):
            try:
                if not self.compiling:
                    self._cache.put(self._key, self.code.save())
                    self._saved_bytes = size
            finally:
                self.lock.release()


_all_shared: weakref.WeakSet[_SharedCode] = weakref.WeakSet()


def _after_fork() -> None:
    """Another thread of the parent may have been compiling."""
    for shared in _all_shared:
        shared.lock = threading.RLock()
        if shared.compiling:
            shared.compiling = False
            shared.code.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@dataclass
class _Progress:
    """How much of the shared code one copy has."""

    size: int
    patches: int
    entries: dict[str, int]


class TieredProgram(GrowingProgram[_Progress]):
    def __init__(
        self, module: Module, config: Config, thresholds: Thresholds, load: Callable[..., CompiledProgram]
    ) -> None:
        """`load` takes an image, and the `room` that it may grow by."""
        self.shared = _SharedCode(module, config, thresholds)
        self._through_cache = thresholds.stress
        self._load = load
        super().__init__()
        weakref.finalize(self, self.shared.save)

    def _new_copy(self) -> tuple[CompiledProgram, _Progress]:
        with self.shared.lock:
            code = self.shared.code
            image, size = code.image, len(code.image.code)
            linked = 0 if self.shared.compiling else size  # a signal's handler may find the end unfinished
            progress = _Progress(linked, len(code.patches), dict(image.entries))
            return self._load(image, room=code.capacity - size), progress

    def extend(self, program: CompiledProgram, progress: _Progress, step: Callable[[], object]) -> None:
        """Add to the shared code, and bring one copy up to date."""
        with self.shared.lock, blaming("the compiler", program.audited):
            self.shared.grow(step)
            code = self.shared.code
            image = code.image
            added = progress.size, bytes(image.code[progress.size :])
            program.patch(image, [added, *code.patches[progress.patches :]])
            progress.size, progress.patches = len(image.code), len(code.patches)

    def returned(self) -> None:
        if self._through_cache:
            self.shared.reload()
            self.idle[:] = [self._new_copy()]
        self.shared.save(growth=0.25)

    def instantiate(self, externals: Externals | None = None) -> TieredInstance:
        return TieredInstance(self, externals)


class TieredInstance(GrowingInstance[_Progress]):
    def __init__(self, owner: TieredProgram, externals: Externals | None) -> None:
        super().__init__(owner, externals)
        self._tiers = owner
        self._compiled = False
        start, size = owner.shared.code.counters[:2]
        self._counts = counts = memoryview(self._context.pages)[start : start + size]
        counts[: len(owner.shared.counts)] = owner.shared.counts
        weakref.finalize(self, _keep_counts, owner.shared, counts).atexit = False

    def _extend(self, step: Callable[[], object]) -> None:
        self._compiled = True
        with watchdog.paused(self):
            self._tiers.extend(self.program, self.state, step)

    def _entry(self, function: Function) -> int:
        entries, name = self.state.entries, function.name
        if name not in entries:
            code = self._tiers.shared.code
            self._extend(lambda: code.entry(name))
            entries[name] = code.image.entries[name]
        return entries[name]

    def _serve(self, marshaller: Marshaller, at: int, frame: Frame) -> None:
        if frame.rsi != COMPILE_CALL:
            super()._serve(marshaller, at, frame)
            return
        processor, code = marshaller.processor, self._tiers.shared.code
        saved = frame.rdx - processor.stack_address + 8 * R11
        (target,) = unpack_from("<Q", processor.stack, saved)
        self._extend(
            lambda: pack_into(
                "<Q", processor.stack, saved, processor.code_address + code.compile(target, self._counts)
            )
        )

    def _returned(self) -> None:
        if self._compiled:
            self._compiled = False
            self._tiers.returned()


def _keep_counts(shared: _SharedCode, counts: memoryview) -> None:
    shared.counts = bytes(counts[: shared.code.counted_bytes])
