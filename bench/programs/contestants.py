"""The engines that are measured. Each prepares its input, untimed, and then compiles it to a function."""

import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from assay.fastimpl.config import Config, Stats
from assay.runtime.compiled import compile_image, load_image, options_for
from assay.spec.abi.image import RETURNED
from assay.spec.ir.clone import copy_module
from assay.spec.ir.module import Module
from assay.spec.ir.types import I64
from assay.spec.ops.opcode import Mode
from bench.programs.catalogue import ENTRY, Benchmark

Entry = Callable[[int], object]  # gives the result's bits, or something that says what went wrong
Compile = Callable[[], Entry]


class Contestant(NamedTuple):
    description: str
    prepare: Callable[[Benchmark], Compile]
    runs_c: bool = True
    runs_ir: bool = True

    def runs(self, benchmark: Benchmark) -> bool:
        return self.runs_c if benchmark.is_c else self.runs_ir


def without_checks(module: Module) -> Module:
    """A copy in which every checked operation that has an unchecked form takes it."""
    copy = copy_module(module)
    for function in copy.functions.values():
        for instruction in function.instructions():
            op = instruction.op
            if op.mode is Mode.CHECKED:
                flags = op.flags - {"checked"} | {"unchecked"}
                instruction.op = next((each for each in op.opcode.ops if each.flags == flags), op)
    return copy


def compiled_entry(compiler: str, module: Module, config: Config | None = None) -> Entry:
    image = compile_image(compiler, module, config or Config(options_for("native")))
    instance = load_image(module, image, "native", audited=False).instantiate()

    def entry(argument: int) -> object:
        outcome = instance.call(ENTRY, [argument])
        return outcome.values[0] if outcome.values else outcome

    return entry


def rule_firings(benchmark: Benchmark) -> dict[str, int]:
    stats = Stats()
    compile_image("jit", benchmark.module, Config(options_for("native"), stats=stats))
    return dict(stats.rules.most_common())


def _llvm(benchmark: Benchmark) -> Compile:
    """Writing the export is our work and not LLVM's, so it is not timed."""
    from assay.bridges.llvm.export.module import export_llvm
    from assay.oracle.foreign.llvm import compile_llvm
    from assay.oracle.foreign.native import NativeExport

    module = benchmark.module
    text, index = export_llvm(module, quiet_nans=False), module.function_indices()[module.functions[ENTRY]]

    def compile() -> Entry:
        loaded = NativeExport(module, compile_llvm(text, 2, vectorise=False))
        loaded.reset(lambda *_: 1)

        def entry(argument: int) -> object:
            status, words = loaded.call(index, [argument], {})
            return words[0] if status == RETURNED else f"the status {status}"

        return entry

    return compile


def _wasmtime(benchmark: Benchmark, *, explicit_checks: bool) -> Compile:
    import wasmtime

    config, data = wasmtime.Config(), benchmark.wasm.read_bytes()
    if explicit_checks:
        config.memory_reservation = config.memory_guard_size = 0
        config.signals_based_traps = False
    engine = wasmtime.Engine(config)

    def compile() -> Entry:
        store = wasmtime.Store(engine)
        function = wasmtime.Instance(store, wasmtime.Module(engine, data), []).exports(store)[ENTRY]
        assert isinstance(function, wasmtime.Func)
        return lambda argument: function(store, argument) & I64.mask

    return compile


def native_entry(library: Path) -> Entry:
    return ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint32)((ENTRY, ctypes.CDLL(str(library))))


def _clang(benchmark: Benchmark) -> Compile:
    return partial(native_entry, benchmark.library)


SUBJECT, COMPILE_PEER = "jit", "llvm"
CONTESTANTS = {
    SUBJECT: Contestant("the JIT", lambda each: partial(compiled_entry, "jit", each.module)),
    COMPILE_PEER: Contestant("LLVM -O2, no vectorisers", _llvm),
    "wasmtime-checks": Contestant(
        "wasmtime, explicit checks", partial(_wasmtime, explicit_checks=True), runs_ir=False
    ),
    "wasmtime": Contestant("wasmtime, defaults", partial(_wasmtime, explicit_checks=False), runs_ir=False),
    "clang": Contestant("native clang -O2", _clang, runs_ir=False),
    "ref": Contestant("the reference compiler", lambda each: partial(compiled_entry, "ref", each.module)),
    "unchecked": Contestant(
        "the JIT, every check off",
        lambda each: partial(compiled_entry, "jit", without_checks(each.module)),
        runs_c=False,
    ),
}
