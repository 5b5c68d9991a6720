"""The JIT from end to end: graph passes on a copy of the module, then the back end."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from assay.fastimpl.config import Config
from assay.fastimpl.passes.manager import Context
from assay.fastimpl.passes.pipeline import schedule
from assay.spec.abi.image import Image
from assay.spec.ir.clone import copy_module
from assay.spec.ir.module import Module

DEFAULT = Config()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that a compilation allocates lives until it ends, so a collection only wastes time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _timed(config: Config, stage: str) -> Iterator[None]:
    started = time.process_time()
    yield
    if config.stats is not None:
        config.stats.spent(stage, time.process_time() - started)


def _working_copy(module: Module) -> Module:
    """`in` and `out` survive only on host pointers.

    On a pointer into a space the promise ends where the pointer is stored or made an integer, so
    forwarding such a value would extend it.
    """
    copy = copy_module(module)
    for function in copy.functions.values():
        for param in function.params:
            if not param.type.is_host:
                param.direction = None
    return copy


def optimise(module: Module, config: Config = DEFAULT) -> Module:
    """A lowered, optimised copy."""
    with _collector_paused():
        with _timed(config, "copy"):
            context = Context(_working_copy(module), config)
        for each in schedule(config, module.stage):
            context.run(each)
        return context.module


def compile_module(module: Module, config: Config = DEFAULT) -> Image:
    """Raises `BufferOverflow` if a function does not fit the buffer even without inlining."""
    from assay.fastimpl.linear.buffer import BufferOverflow
    from assay.fastimpl.x86.backend import assemble_module

    with _collector_paused():
        try:
            lowered = optimise(module, config)
            with _timed(config, "back end"):
                return assemble_module(lowered, config)
        except BufferOverflow:
            config = replace(config, disabled_passes=config.disabled_passes | {"inline"})
            return assemble_module(optimise(module, config), config)
