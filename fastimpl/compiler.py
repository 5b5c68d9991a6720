"""The JIT from end to end: graph passes on a copy of the module, then the back end."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from assay.fastimpl.config import Config, Fate, Remark
from assay.fastimpl.passes.checks.remarks import remark_on_other_checks
from assay.fastimpl.passes.flags import unmark_flow
from assay.fastimpl.passes.manager import Context
from assay.fastimpl.passes.pipeline import WITHOUT_COPIES, schedule
from assay.fastimpl.x86.backend import assemble_module
from assay.spec.abi.image import Image
from assay.spec.collector import collector_paused
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import Stage

DEFAULT = Config()


@contextmanager
def _timed(config: Config, stage: str) -> Iterator[None]:
    started = time.process_time()
    yield
    if config.stats is not None:
        config.stats.spent(stage, time.process_time() - started)


def drop_promises(function: Function, stage: Stage) -> None:
    """Ready a copy for the passes. `in` and `out` survive only on host pointers.

    On a pointer into a space the promise ends where the pointer is stored or made an integer, so
    forwarding such a value would extend it.
    """
    for param in function.params:
        if not param.type.is_host:
            param.direction = None
    if stage is Stage.LOWERED:
        unmark_flow(function)


def _working_copy(module: Module) -> Module:
    copy = copy_module(module)
    for function in copy.functions.values():
        drop_promises(function, module.stage)
    return copy


def optimise(module: Module, config: Config = DEFAULT) -> Module:
    """A lowered, optimised copy."""
    earlier = len(config.remarks or ())
    with collector_paused():
        passes = schedule(config, module.stage)
        with _timed(config, "copy"):
            context = Context(_working_copy(module), config, passes)
        for each in passes:
            context.run(each)
        if config.remarks is not None:
            remark_on_other_checks(module, context.module, config.remarks, earlier)
        return context.module


def failing_checks(module: Module) -> list[Remark]:
    """The checks that fail whenever they run, whoever calls their function."""
    remarks: list[Remark] = []
    optimise(module, Config(passes=WITHOUT_COPIES, remarks=remarks))
    return [remark for remark in remarks if remark.fate is Fate.FAILS]


def compile_module(module: Module, config: Config = DEFAULT) -> Image:
    with collector_paused():
        image = assemble_module(lowered := optimise(module, config), config)
        for function in lowered.functions.values():
            function.discard_body()
        return image
