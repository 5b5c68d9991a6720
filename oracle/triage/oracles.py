"""Holding one engine to the interpreter on one program.

Every engine's runs are compared with the interpreter's. The JIT is also asked along the way: its IR
is interpreted after graph passes, with the debug values, and its register allocation is checked.
"""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from importlib import import_module
from typing import Any, NamedTuple

from assay.fastimpl import compiler
from assay.fastimpl.config import Config, Stats
from assay.fastimpl.passes.manager import BrokenPass
from assay.fastimpl.tiers import thresholds
from assay.fastimpl.trace.tuning import MODES
from assay.fastimpl.x86 import backend
from assay.fastimpl.x86.backend import Record
from assay.oracle.allocation.checker import check_record
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.engines import engine_for
from assay.oracle.foreign.crashes import Rejected
from assay.oracle.foreign.engine import ForeignEngine
from assay.oracle.generate.expect import FUEL, Case
from assay.oracle.triage.cpu_limit import TooSlow, cpu_limit
from assay.oracle.triage.execution_log import DebugValues, ExecutionLog, wrong_debug_value
from assay.oracle.triage.forms import shapes_of
from assay.runtime.compiled import compile_image, observe_image, options_for
from assay.runtime.engine_names import COMPILED
from assay.spec.abi.image import Image
from assay.spec.errors import ToolError, Unsupported
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.engine import Engine, PartlyUnsupported
from assay.spec.run.judge import format_call
from assay.spec.run.outcome import Observation
from assay.spec.run.refine import difference
from assay.spec.run.script import observe

BACK_END, ALLOCATOR = "back end", "register allocator"
_SPARE_FUEL, _GROWTH = 2000, 50  # lowering can turn one access into dozens of instructions
_COMPILE_SECONDS, _SECONDS_PER_INSTRUCTION = 3.0, 0.01  # of processor time: a hundred times what is usual


class Kind(StrEnum):
    WRONG_OUTCOME = "wrong outcome"
    CRASH = "crash"  # of the code: a signal, a stray access, a broken calling convention
    HANG = "hang"
    COMPILER_ERROR = "compiler error"
    COMPILER_HANG = "compiler hang"
    WRONG_IR = "wrong IR"
    INVALID_IR = "invalid IR"
    WRONG_DEBUG_VALUE = "wrong debug value"
    WRONG_ALLOCATION = "wrong allocation"
    WORKER_CRASH = "worker crash"
    WORKER_HANG = "worker hang"


class Variant(StrEnum):
    """How our compilers are set up. Each reaches code that the standard one does not."""

    STANDARD = "standard"
    UNOPTIMISED = "unoptimised"  # no graph pass but lowering
    BASELINE = "baseline"  # none of the optional instructions
    INTERRUPTIBLE = "interruptible"


# These need not show in any outcome.
INTERNAL = (Kind.WRONG_IR, Kind.INVALID_IR, Kind.WRONG_DEBUG_VALUE, Kind.WRONG_ALLOCATION)
_OF_DIFFERENCE = {"crash": Kind.CRASH, "hang": Kind.HANG}
_MODULES = {
    "ref": ("assay.refimpl.compiler", "keystone", "assay.runtime.emulator.machine"),
    "jit": ("assay.runtime.emulator.machine",),
    "trace": ("assay.runtime.tracing", "assay.runtime.emulator.machine"),
}


class Failure(NamedTuple):
    """`site` is the pass, or the place of an exception; with the kind, it says what "the same" means."""

    kind: Kind
    detail: str
    site: str = ""

    def same_as(self, other: Failure | None) -> bool:
        return other is not None and (self.kind, self.site) == (other.kind, other.site)


def of_exception(error: Exception) -> Failure:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    site = f"{type(error).__name__} in {frame.name} ({os.path.basename(frame.filename)})"
    return Failure(Kind.COMPILER_ERROR, f"{site}, line {frame.lineno}: {error}", site)


def _conclusive(case: Case, observed: Sequence[Observation | str]) -> dict[int, Observation]:
    """Not a run that is declined or out of stack, nor a later one in its memory, which is then unknown."""
    found, void = {}, False
    for index, (run, actual) in enumerate(zip(case.runs, observed, strict=True)):
        if isinstance(actual, str) or actual.outcome.trap is TrapKind.STACK:
            void = True
        elif run.fresh or not void:
            found[index], void = actual, False
    return found


def compare(case: Case, observed: Sequence[Observation | str]) -> Failure | None:
    for index, actual in _conclusive(case, observed).items():
        run = case.runs[index]
        if found := difference(case.module, run, case.expected[index], actual):
            call = format_call(case.module, run.function, run.args)
            return Failure(_OF_DIFFERENCE.get(found.kind, Kind.WRONG_OUTCOME), f"{call}: {found}")
    return None


class _AfterPasses:
    """Interprets the module after the passes that `wanted` picks, and keeps the first failure."""

    def __init__(
        self, case: Case, debug: DebugValues | None, wanted: Callable[[str], bool], stats: Stats
    ) -> None:
        self._case = case
        self._debug = debug
        self._wanted = wanted
        self._stats = stats
        self._fired = stats.rules.copy()
        self.failure: Failure | None = None
        self.count = 0
        self.forms: frozenset[str] | None = None  # of the last module that was interpreted and right
        self.candidates: list[str] = []  # the rules that fired in the failing pass

    def since_last_pass(self) -> list[str]:
        return list(self._stats.rules - self._fired)

    def __call__(self, name: str, module: Module) -> None:
        if self.failure is None and self._wanted(name):
            self.count += 1
            self.failure = self._interpret(name, module)
            self.candidates = self.since_last_pass()
            self.forms = self.forms if self.failure else shapes_of(module)
        self._fired = self._stats.rules.copy()

    def _interpret(self, name: str, module: Module) -> Failure | None:
        case, fuel = self._case, _SPARE_FUEL + _GROWTH * self._case.steps
        if self._debug is None:
            original = ExecutionLog(case.module, fuel)
            observe(original.interpreter, case.runs)
            self._debug = original.debug_values
        log = ExecutionLog(module, fuel)
        if not self._debug:
            log.interpreter.watching = None
        if found := compare(case, observe(log.interpreter, case.runs, memory=True)):
            return Failure(Kind.WRONG_IR, found.detail, name)
        wrong = wrong_debug_value(self._debug, log.debug_values)
        return Failure(Kind.WRONG_DEBUG_VALUE, wrong, name) if wrong else None


class Verdict(NamedTuple):
    """`failure` is the one that a user would see first; `earliest` is one inside the compiler."""

    failure: Failure | None
    earliest: Failure | None = None
    candidates: Sequence[str] = ()  # the rules that fired where it went wrong, in order
    passes_interpreted: int = 0
    allocation_checked: bool = False
    forms: frozenset[str] | None = None  # that the stage at fault was given, if a pass had changed them
    compared: Sequence[int] = ()  # the indices of those runs
    declined: bool = False  # some others


def every_pass(name: str) -> bool:
    return True


def no_pass(name: str) -> bool:
    return False


def _config(spec: EngineSpec, rules: tuple[Any, ...], variant: Variant) -> Config:
    options = options_for(spec.on, interruptible=variant is Variant.INTERRUPTIBLE)
    if variant is Variant.BASELINE:
        options = options._replace(features=frozenset())
    passes: tuple[str, ...] | None = () if variant is Variant.UNOPTIMISED else None
    if spec.name == "jit" and spec.mode:
        return Config(options, passes, rules, tiers=thresholds.MODES[spec.mode])
    return Config(options, passes, rules, tracing=MODES[spec.mode if spec.mode in MODES else "eager"])


class Subject:
    """An engine under test. Its methods raise `Unsupported`, and `ToolError` if it cannot work at all."""

    def __init__(
        self, spec: EngineSpec, rules: tuple[Any, ...] = (), variant: Variant = Variant.STANDARD
    ) -> None:
        self.spec = spec
        self.rules = rules if spec.name == "jit" else ()
        self.variant = variant
        self.config = _config(spec, self.rules, variant)
        self.engine: Engine = engine_for(spec, self.config)
        for name in _MODULES.get(spec.name, ()):  # now, and not again in each process that is forked later
            with suppress(ImportError):
                import_module(name)

    def image(self, module: Module, config: Config | None = None, record: Record | None = None) -> Image:
        """A `record` receives the JIT's notes on its allocation."""
        config = config or self.config
        with cpu_limit(_COMPILE_SECONDS + _SECONDS_PER_INSTRUCTION * module.instruction_count()):
            if record is not None:
                return backend.assemble_module(compiler.optimise(module, config), config, record)
            return compile_image(self.spec.name, module, config)

    def _observe(self, case: Case, reached: set[str] | None) -> list[Observation]:
        if isinstance(self.engine, ForeignEngine):
            return self.engine.compile_and_observe(case.module, case.runs, True, reached)
        return self.engine.observe(case.module, case.runs, memory=True)

    def _check_outcomes(self, case: Case, reached: set[str] | None) -> Verdict:
        """An engine that declines some runs is held to the others."""
        try:
            observed = self._observe(case, reached)
        except Rejected as error:
            kind = Kind.COMPILER_HANG if error.hung else Kind.COMPILER_ERROR
            failure = Failure(kind, f"{error.cause}: {error}", error.cause)
            return Verdict(failure, compared=list(range(len(case.runs))))
        except PartlyUnsupported as error:
            if not (compared := list(_conclusive(case, error.answers))):
                raise
            return Verdict(compare(case, error.answers), compared=compared, declined=True)
        return Verdict(compare(case, observed), compared=list(_conclusive(case, observed)))

    def check(
        self,
        case: Case,
        passes: Callable[[str], bool] = no_pass,
        *,
        allocation: bool = False,
        debug: DebugValues | None = None,
        stats: Stats | None = None,
        without: frozenset[str] = frozenset(),
        reached: set[str] | None = None,
    ) -> Verdict:
        """`without` names rules to disable. With `every_pass`, all is checked that can be.

        `reached` receives what the program reached in an outside compiler.
        """
        spec, thorough = self.spec, passes is every_pass
        if spec.name not in COMPILED:
            return self._check_outcomes(case, reached)
        stats = stats or Stats()
        after = _AfterPasses(case, debug, passes, stats)
        config = replace(
            self.config, stats=stats, after_pass=after, checking=thorough, disabled_rules=without
        )
        if config.tiers:  # its passes see one function at a time, and only once that runs
            config = replace(config, after_pass=None, checking=False)
        record: Record | None = {} if spec.label == "jit" and (allocation or thorough) else None
        compared = list(range(len(case.runs)))  # a compiler that fails, fails them all
        try:
            image = self.image(case.module, config, record)
        except Exception as error:
            failure: Failure | None = _of_compiler(error)
            record = None
        except TooSlow as error:
            failure, record = Failure(Kind.COMPILER_HANG, f"the compiler {error}"), None
        else:
            fuel = spec.fuel or max(FUEL, 2 * case.steps)
            observed = observe_image(case.module, image, case.runs, spec.on, fuel=fuel, memory=True)
            failure, compared = compare(case, observed), list(_conclusive(case, observed))
        earliest = after.failure or (failure if failure and failure.kind is Kind.INVALID_IR else None)
        candidates = after.candidates if after.failure else after.since_last_pass()
        if earliest is None and record and (faults := check_record(record)):
            earliest, candidates = Failure(Kind.WRONG_ALLOCATION, faults[0], ALLOCATOR), []
        return Verdict(
            failure or earliest, earliest, candidates, after.count, bool(record), after.forms, compared
        )

    def shows(self, case: Case, failure: Failure, without: frozenset[str] = frozenset()) -> Failure | None:
        """The same failure again, looked for with no more work than it needs."""
        match failure.kind:
            case Kind.WRONG_IR | Kind.WRONG_DEBUG_VALUE:
                found = self.check(case, lambda name: name == failure.site, without=without).earliest
            case Kind.INVALID_IR:
                found = self.check(case, every_pass, without=without).earliest
            case Kind.WRONG_ALLOCATION:
                found = self.check(case, allocation=True, without=without).earliest
            case _:
                found = self.check(case, without=without).failure
        return found if failure.same_as(found) else None


def _of_compiler(error: Exception) -> Failure:
    if isinstance(error, Unsupported | ToolError):
        raise error
    if isinstance(error, BrokenPass):
        return Failure(Kind.INVALID_IR, error.problem, error.pass_name)
    return of_exception(error)
