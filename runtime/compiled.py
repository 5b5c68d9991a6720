"""Our compilers as engines: compile a module, load the image on a machine, and play the runs.

Whatever goes wrong in a compiler or in its code comes back as an outcome. Native code plays in a
child process, since a fault there kills the process that it is in.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial

from assay.fastimpl import compiler
from assay.fastimpl.config import Config
from assay.fastimpl.trace.image import TracingImage, tracing_image
from assay.runtime.growing import crash_reason
from assay.runtime.instance import CompiledProgram
from assay.runtime.isolation import observe_in_worker
from assay.runtime.machine import Machine
from assay.runtime.native.loader import has_addresses_to_spare, host_features, runs_natively
from assay.runtime.tiering import TieredImage, TieredProgram, tiered_image
from assay.spec.abi.image import FEATURES, NATIVE_FEATURES, Image, Options
from assay.spec.errors import AssayError
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Run
from assay.spec.run.engine import Program
from assay.spec.run.outcome import Ending, Observation, Outcome
from assay.spec.run.script import ScriptRunner, UnscriptedAnswers, observe

MACHINES = ("native", "unicorn")

# Fuel counts IR instructions. These turn it into limits that correct code stays well within.
_INSTRUCTIONS_PER_FUEL, _FEWEST_INSTRUCTIONS = 40, 1 << 22
_SECONDS_PER_FUEL, _FEWEST_SECONDS = 2e-7, 1.0
_COMPILING_SECONDS = 4.0  # more, for a run that may stop to compile
_UNCOUNTED_SECONDS = 0.1


def best_machine() -> str:
    return "native" if runs_natively() else "unicorn"


def options_for(on: str, *, interruptible: bool = False) -> Options:
    """What a compiler may assume of the machine."""
    if on != "native":
        return Options(FEATURES, interruptible)
    return Options(NATIVE_FEATURES & host_features(), interruptible, has_addresses_to_spare())


def compile_image(name: str, module: Module, config: Config | None = None) -> Image:
    config = config or Config()
    match name:
        case "ref":
            from assay.refimpl import compiler as reference

            return reference.compile_module(module, config.options)
        case "jit" if config.tiers is not None:
            return tiered_image(module, config, config.tiers)
        case "jit":
            return compiler.compile_module(module, config)
        case "trace":
            return tracing_image(module, config)
    raise ValueError(f"no compiler is named {name!r}")


def _budget(fuel: int | None) -> int | None:
    return None if fuel is None else _FEWEST_INSTRUCTIONS + _INSTRUCTIONS_PER_FUEL * fuel


def _seconds(fuel: int | None, *, compiling: bool) -> float | None:
    return (
        None if fuel is None else _FEWEST_SECONDS + _COMPILING_SECONDS * compiling + _SECONDS_PER_FUEL * fuel
    )


def _program(
    module: Module, image: Image, machine: Machine, memory_limit: int | None, audited: bool = True
) -> Program:
    load = partial(CompiledProgram, module, machine=machine, audited=audited, memory_limit=memory_limit)
    if isinstance(image, TieredImage):
        return TieredProgram(module, image.config, image.thresholds, load)
    if not isinstance(image, TracingImage):
        return load(image)
    from assay.runtime.tracing import TracingProgram

    return TracingProgram(image, load)


def load_image(
    module: Module,
    image: Image,
    on: str,
    *,
    fuel: int | None = None,
    audited: bool = True,
    memory_limit: int | None = None,
) -> Program:
    """The program runs in this process. Only unicorn can enforce `fuel`; None is no limit.

    `audited` looks for stray accesses and, in unicorn, reports volatile ones.
    """
    machine: Machine
    if on == "native":
        from assay.runtime.native.machine import NativeMachine

        machine = NativeMachine()
    elif on == "unicorn":
        from assay.runtime.emulator.machine import UnicornMachine

        machine = UnicornMachine(_budget(fuel), audited=audited)
    else:
        raise ValueError(f"no machine is named {on!r}")
    return _program(module, image, machine, memory_limit, audited)


def observe_image(
    module: Module,
    image: Image,
    runs: Sequence[Run],
    on: str,
    *,
    fuel: int | None,
    memory: bool = False,
    answer_unscripted: UnscriptedAnswers | None = None,
    memory_limit: int | None = None,
) -> list[Observation]:
    """Play runs on code that may crash or hang."""
    report = image.report if isinstance(image, TracingImage) else None
    if on == "native":
        program = load_image(module, image, on, memory_limit=memory_limit)
        seconds = _seconds(fuel, compiling=isinstance(image, TracingImage | TieredImage))
        return observe_in_worker(
            program, runs, memory=memory, seconds=seconds, answer_unscripted=answer_unscripted, report=report
        )
    from assay.runtime.emulator.machine import UncountedTimeout, UnicornMachine

    if answer_unscripted is None:  # scripted runs can be played again, so most need never be counted
        with suppress(UncountedTimeout):
            machine = UnicornMachine(_budget(fuel), uncounted_seconds=_UNCOUNTED_SECONDS)
            return observe(_program(module, image, machine, memory_limit), runs, memory=memory)
        if report is not None:
            report.take()
    runner = ScriptRunner(
        load_image(module, image, on, fuel=fuel, memory_limit=memory_limit), answer_unscripted
    )
    return [runner.play(run, memory=memory) for run in runs]


class CompiledEngine:
    """`fuel` bounds each run, in about the interpreter's units; None is no limit. `name` may have a mode."""

    detects_undefined = False

    def __init__(
        self,
        name: str,
        on: str,
        config: Config,
        fuel: int | None,
        memory_limit: int | None = None,
    ) -> None:
        self.memory_limit = memory_limit
        self.name = name
        self.on = on
        self.config = config
        self.fuel = fuel

    def compile(self, module: Module) -> Image:
        return compile_image(self.name.partition(":")[0], module, self.config)

    @property
    def isolation(self) -> float | None:
        return (_seconds(self.fuel, compiling=True) or 0) if self.on == "native" else None

    def loaded(self, module: Module) -> nullcontext[Program]:
        image = self.compile(module)
        return nullcontext(load_image(module, image, self.on, fuel=self.fuel, memory_limit=self.memory_limit))

    def observe(
        self,
        module: Module,
        runs: Sequence[Run],
        *,
        memory: bool = False,
        answer_unscripted: UnscriptedAnswers | None = None,
    ) -> list[Observation]:
        try:
            image = self.compile(module)
        except Exception as error:
            if isinstance(error, AssayError | MemoryError):
                raise
            return [Observation(Outcome(Ending.CRASH, reason=crash_reason("the compiler", error)))] * len(
                runs
            )
        return observe_image(
            module,
            image,
            runs,
            self.on,
            fuel=self.fuel,
            memory=memory,
            answer_unscripted=answer_unscripted,
            memory_limit=self.memory_limit,
        )
