"""The built-in engines, by name."""

from __future__ import annotations

from dataclasses import replace

from assay.fastimpl.config import Config
from assay.fastimpl.tiers import thresholds
from assay.fastimpl.trace.tuning import MODES, NORMAL
from assay.runtime.compiled import MACHINES, CompiledEngine, compile_image, load_image, options_for
from assay.runtime.engine_names import BUILT_IN
from assay.spec.abi.image import FEATURES
from assay.spec.interpreter.program import DEFAULT_FUEL, Interpreter, SpecEngine
from assay.spec.ir.module import Module
from assay.spec.run.engine import Engine, Program

UNLIMITED = 0  # as `fuel`


def load_program(
    name: str, module: Module, config: Config | None, on: str, fuel: int | None, memory_limit: int | None
) -> Program:
    """A module made ready to run in this process, unaudited. Without `fuel` there is no limit."""
    if name == "spec":
        return Interpreter(module, fuel, memory_limit=memory_limit)
    on = "unicorn" if fuel else on  # only the emulator can count
    image = compile_image(name, module, replace(config or Config(), options=options_for(on)))
    return load_image(module, image, on, fuel=fuel, audited=False, memory_limit=memory_limit)


def make_engine(
    name: str,
    *,
    on: str = "unicorn",
    config: Config | None = None,
    fuel: int | None = None,
    mode: str = "",
    memory_limit: int | None = None,
) -> Engine:
    """`fuel` bounds each run, in IR instructions; None is the interpreter's default.

    `mode` tunes the tracing tier, unless `config` does. Without either, traces form at once. For `jit`
    it chooses tiered compilation.
    """
    if name not in BUILT_IN or on not in MACHINES:
        raise ValueError(f"no built-in engine {name!r} runs on {on!r}")
    limit = DEFAULT_FUEL if fuel is None else None if fuel == UNLIMITED else fuel
    if name == "spec":
        return SpecEngine(limit, memory_limit=memory_limit)
    config = config or Config()
    if name == "jit" and mode:
        config = replace(config, tiers=thresholds.MODES[mode])
    elif config.tracing is NORMAL:
        config = replace(config, tracing=MODES[mode or "eager"])
    options = options_for(on, interruptible=config.options.interruptible)
    if config.options.features != FEATURES:
        options = options._replace(features=config.options.features & options.features)
    return CompiledEngine(
        f"{name}:{mode}" if mode else name,
        on,
        replace(config, options=options),
        limit,
        memory_limit,
    )
