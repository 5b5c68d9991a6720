"""The `llvm`, `cc` and `wasmtime` engines. Compiler and code run in a worker, so a crash is an outcome."""

import importlib.util
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from assay.bridges.export.standalone import self_checking
from assay.bridges.targets import TARGETS
from assay.oracle.foreign import cc
from assay.oracle.foreign.instance import ForeignProgram, Loaded, Rejected
from assay.runtime.isolation import observe_in_worker
from assay.spec.errors import ToolError
from assay.spec.features import ALL_FEATURES
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Run
from assay.spec.run.outcome import Ending, Observation, Outcome

_TARGET_OF = {"llvm": "llvm", "cc": "c", "wasmtime": "wasm"}
_PACKAGE_OF = {"llvm": "llvmlite", "wasmtime": "wasmtime"}
_MESSAGE_CHARS = 600


def _check_package(name: str) -> None:
    package = _PACKAGE_OF[name]
    if importlib.util.find_spec(package) is None:
        raise ToolError(f"the {name} engine needs {package}; install it with: pip install {package}")


def _compiler(command: str, level: int) -> str:
    program = shlex.split(command)[0]
    if shutil.which(program) is None:
        raise ToolError(
            f"the cc engine cannot find {program!r}; install a C compiler with: apt-get install gcc, "
            "or name one with --cc"
        )
    try:
        return cc.usable_command(command, level)
    except Rejected as error:
        raise ToolError(f"{command!r} cannot build a shared library that loads here: {error}") from None


class ForeignEngine:
    detects_undefined = False
    features = ALL_FEATURES

    def __init__(self, compiler: str, label: str, level: int, command: str, seconds: float) -> None:
        if compiler in _PACKAGE_OF:
            _check_package(compiler)
        self.name = label
        self._compiler = compiler
        self._level = level
        self._command = _compiler(command, level) if compiler == "cc" else command
        self.isolation = seconds

    def _loader(self, module: Module, folder: Path) -> Callable[[], Loaded]:
        if self._compiler == "llvm":
            from assay.oracle.foreign import llvm

            return llvm.loader(module, self._level)
        if self._compiler == "wasmtime":
            from assay.oracle.foreign import wasm

            return wasm.loader(module, self._level)
        return cc.loader(module, self._level, self._command, folder)

    @contextmanager
    def loaded(self, module: Module) -> Iterator[ForeignProgram]:
        """In this process, so only for a module that cannot crash it."""
        with tempfile.TemporaryDirectory(prefix="assay-") as folder:
            try:
                yield ForeignProgram(module, self._loader(module, Path(folder)))
            except Rejected as error:
                raise ToolError(f"the compiler failed: {str(error)[:_MESSAGE_CHARS]}") from None

    def observe(self, module: Module, runs: Sequence[Run], *, memory: bool = False) -> list[Observation]:
        with tempfile.TemporaryDirectory(prefix="assay-") as folder:
            try:
                program = ForeignProgram(module, self._loader(module, Path(folder)))
                return observe_in_worker(program, runs, memory=memory, seconds=self.isolation)
            except Rejected as error:
                reason = f"the compiler failed: {str(error)[:_MESSAGE_CHARS]}"
                return [Observation(Outcome(Ending.CRASH, reason=reason))] * len(runs)

    def standalone(self, module: Module, runs: Sequence[Run]) -> tuple[str, str]:
        """The suffix and text of a file that checks these runs without Assay. They carry their outcomes."""
        target = TARGETS[_TARGET_OF[self._compiler]]
        harness, steps = self_checking(module, runs)
        return target.suffix, target.export(harness, steps=steps)
