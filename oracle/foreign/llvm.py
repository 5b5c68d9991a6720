"""LLVM, through llvmlite: optimise our export for this processor and load it with MCJIT."""

import ctypes
import ctypes.util
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding

from assay.oracle.foreign.crashes import Rejected
from assay.oracle.foreign.instance import Loaded
from assay.oracle.foreign.native import NativeExport
from assay.spec.ir.module import Module


@cache
def _target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    ctypes.CDLL(ctypes.util.find_library("m"), ctypes.RTLD_GLOBAL)  # for rounding, where it is no instruction
    return binding.Target.from_default_triple()


def compile_llvm(text: str, level: int, *, vectorise: bool = True, cpu: str = "") -> Callable[[str], int]:
    """The addresses of the module's symbols. The code lives as long as the result does."""
    name, _, features = cpu.partition(",")
    machine = _target().create_target_machine(
        cpu=name or binding.get_host_cpu_name(),
        features=features if cpu else binding.get_host_cpu_features().flatten(),
        opt=level,
        jit=True,
    )
    try:
        module = binding.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
    except RuntimeError as error:
        raise Rejected(str(error)) from None
    tuning = binding.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = vectorise
    builder = binding.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return lambda name: int(engine.get_global_value_address(name))


def loader(module: Module, text: str, level: int, cpu: str) -> Callable[[], Loaded]:
    _target()
    return lambda: NativeExport(module, compile_llvm(text, level, cpu=cpu))
