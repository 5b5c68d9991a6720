"""The two ways to make an instance."""

from __future__ import annotations

import platform
import sys
import warnings
from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Literal

from assay.api.errors import FallbackWarning
from assay.api.host import Imports
from assay.api.instance import Instance
from assay.api.modules import check_module
from assay.runtime.wasi.settings import Wasi
from assay.spec.ir.module import Module
from assay.spec.run.engine import Program


def _check(module: Module, time_limit: float | None, memory_limit: int | None) -> None:
    check_module(module)
    if not isinstance(memory_limit, Integral | None):
        raise TypeError(f"the memory limit is a whole number of bytes, not {memory_limit!r}")
    if memory_limit is not None and memory_limit < 0:
        raise ValueError(f"the memory limit cannot be negative, as {memory_limit!r} is")
    if not isinstance(time_limit, Real | None):
        raise TypeError(f"the time limit is a number of seconds, not {time_limit!r}")
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"the time limit must be above 0 seconds, not {time_limit!r}")


def interpret(
    module: Module,
    imports: Imports | None = None,
    *,
    wasi: Wasi | None = None,
    time_limit: float | None = None,
    memory_limit: int | None = None,
) -> Instance:
    """An instance that the specification runs. It also reports poison and undefined behaviour.

    `imports` supplies the externs, by name, and `wasi` those of WASI that remain. `time_limit` is the
    seconds that each call may take, and `memory_limit` the bytes that all spaces and globals may hold.
    """
    from assay.spec.interpreter.program import Interpreter

    _check(module, time_limit, memory_limit)
    load = partial(Interpreter, fuel=None, memory_limit=memory_limit)
    return Instance(module, lru_cache(load), imports, time_limit, wasi)


def jit(
    module: Module,
    imports: Imports | None = None,
    *,
    wasi: Wasi | None = None,
    time_limit: float | None = None,
    memory_limit: int | None = None,
    on: Literal["native", "unicorn"] | None = None,
    tracing: bool = False,
    eager: bool = False,
    cache: bool = True,
) -> Instance:
    """An instance of compiled code. Unless `on` says otherwise, it is native where the host allows.

    `imports` supplies the externs, by name, and `wasi` those of WASI that remain. `time_limit` is the
    seconds that each call may take, and `memory_limit` the bytes that all spaces and globals may hold.
    Each function is compiled when it is first called, and optimised once it is hot. With `cache`, that
    code is kept on disk for later runs. With `eager`, all of the module is optimised at once instead.
    With `tracing`, the code starts lightly optimised, and its hot loops are compiled as they run.
    """
    from assay.fastimpl.config import Config
    from assay.fastimpl.tiers.thresholds import NORMAL
    from assay.runtime.compiled import best_machine, compile_image, load_image, options_for

    _check(module, time_limit, memory_limit)
    if on not in (None, "native", "unicorn"):
        raise ValueError(f"`on` is 'native', 'unicorn' or None, not {on!r}")
    for name, flag in {"tracing": tracing, "eager": eager, "cache": cache}.items():
        if not isinstance(flag, bool):
            raise TypeError(f"`{name}` is True or False, not {flag!r}")
    machine = best_machine() if on is None else on
    if on is None and machine != "native" and (sys.platform, platform.machine()) == ("linux", "x86_64"):
        warnings.warn(
            "the system forbids native code, so it runs in an emulator", FallbackWarning, stacklevel=2
        )
    config = Config(
        options_for(machine, interruptible=time_limit is not None),
        tiers=None if eager else NORMAL,
        cache=cache,
    )

    @lru_cache
    def load(translation: Module) -> Program:
        image = compile_image("trace" if tracing else "jit", translation, config)
        return load_image(translation, image, machine, audited=False, memory_limit=memory_limit)

    return Instance(module, load, imports, time_limit, wasi)
