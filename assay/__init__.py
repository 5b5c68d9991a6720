"""Assay: a typed SSA IR with an executable specification, and compilers that are held to it.

The names in `__all__` and `assay.strategies` are public; every other module is internal. Each name
is imported when it is first used, so that the commands start quickly.
"""

_HOMES = {
    "api.modules": ("load", "parse", "unparse"),
    "api.engines": ("interpret", "jit"),
    "api.instance": ("Instance",),
    "api.function": ("Function",),
    "api.memory": ("Memory",),
    "api.tables": ("Global", "Table"),
    "api.values": ("POISON", "Pointer"),
    "api.errors": ("FallbackWarning", "TimeLimitExceeded", "Trap", "UndefinedBehaviour"),
    "runtime.wasi.settings": ("Wasi",),
    "spec.builder": ("Builder", "FunctionBuilder"),
    "spec.errors": ("AssayError", "InvalidInput", "ProgramExit"),
    "spec.ir.graph": ("Block", "Value"),
    "spec.ir.module": ("Module",),
}

__all__ = [
    "POISON",
    "AssayError",
    "Block",
    "Builder",
    "FallbackWarning",
    "Function",
    "FunctionBuilder",
    "Global",
    "Instance",
    "InvalidInput",
    "Memory",
    "Module",
    "Pointer",
    "ProgramExit",
    "Table",
    "TimeLimitExceeded",
    "Trap",
    "UndefinedBehaviour",
    "Value",
    "Wasi",
    "interpret",
    "jit",
    "load",
    "parse",
    "unparse",
]

TYPE_CHECKING = False  # type checkers take this name as true, and `typing` need not be imported
if TYPE_CHECKING:
    from assay.api.engines import interpret, jit
    from assay.api.errors import FallbackWarning, TimeLimitExceeded, Trap, UndefinedBehaviour
    from assay.api.function import Function
    from assay.api.instance import Instance
    from assay.api.memory import Memory
    from assay.api.modules import load, parse, unparse
    from assay.api.tables import Global, Table
    from assay.api.values import POISON, Pointer
    from assay.runtime.wasi.settings import Wasi
    from assay.spec.builder import Builder, FunctionBuilder
    from assay.spec.errors import AssayError, InvalidInput, ProgramExit
    from assay.spec.ir.graph import Block, Value
    from assay.spec.ir.module import Module
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "strategies":
            return import_module("assay.strategies")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"assay.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'assay' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "strategies"]
