"""A module made ready to call, whichever engine runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from assay.api.function import Function
from assay.api.host import Host, Hosted, Importable, Imports, absent
from assay.api.memory import Memory
from assay.api.values import integer_bits
from assay.runtime.native.direct_calls import c_function, dispatcher
from assay.runtime.native.machine import host_call_address
from assay.runtime.wasi.settings import Wasi
from assay.spec.diagnostics import counted
from assay.spec.errors import ProgramExit
from assay.spec.ir.module import Module
from assay.spec.ir.types import I64
from assay.spec.ops.table import THREADPTR
from assay.spec.run.engine import Program

if TYPE_CHECKING:
    from assay.api.tables import Global, Table

_START = "wasm.start"  # the WebAssembly front end's name for a start function


def _may_link(module: Module, imports: Imports) -> bool:
    source: Any = module.front_end
    return source is not None and (source.links or any(isinstance(each, Hosted) for each in imports.values()))


def _callables(module: Module, imports: Imports, linked: bool) -> dict[str, Callable[..., Any]]:
    """One mapping may serve several modules, so what this one does not import need not be callable."""
    for name, each in imports.items():
        is_extern = name in module.functions and module.functions[name].external
        if not callable(each) and (is_extern or not (linked or isinstance(each, Importable))):
            raise TypeError(f"the import {name!r} is not callable")
    return {name: each for name, each in imports.items() if callable(each)}


class Instance(Hosted, Importable):
    """A module's memory and its functions, by name. `interpret` and `jit` make one.

    Any thread may call it, one at a time: the others wait. An import may call back into it.
    """

    def __init__(
        self,
        module: Module,
        load: Callable[[Module], Program],
        imports: Imports | None,
        time_limit: float | None,
        wasi: Wasi | None,
    ) -> None:
        if not isinstance(imports, Mapping | None):
            raise TypeError("imports must be a mapping from names to callables")
        self._source, self._load, self._imports, self._wasi = module, load, dict(imports or {}), wasi
        resolved = None
        if _may_link(module, self._imports):
            from assay.api.imports import resolve

            resolved = resolve(module, self._imports)
            module = resolved.translated.module
        host = Host(_callables(module, self._imports, resolved is not None), time_limit)
        if wasi is not None:
            from assay.runtime.wasi.linking import System

            host.system = System(module, wasi)
        self._program, self._functions = load(module), module.functions
        super().__init__(host, self._program.instantiate(host))
        self._engine.embedded = True
        if self._native:
            self._link_c_functions()
        if resolved is not None:
            resolved.link(self)
        if _START in self and not self._functions[_START].params:
            self[_START]()

    def _link_c_functions(self) -> None:
        imports, found = self._host.imports, {}
        for index, function in self._engine.program.externs.items():
            if direct := c_function(imports.get(function.name), function.signature):
                found[index] = direct, function.signature
        layout = self._engine.program.image.layout
        self._host.dispatcher = code = dispatcher(found, host_call_address(), layout) if found else None
        self._engine.host_call = code.address if code else 0

    def __repr__(self) -> str:
        return f"<assay.Instance with {counted(sum(1 for _ in self), 'function')}>"

    def __getitem__(self, name: str) -> Function:
        if name not in self:
            raise KeyError(absent("function", name, dict.fromkeys(self)))
        return Function(self, self._functions[name])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._functions and not self._functions[name].external

    def __iter__(self) -> Iterator[str]:
        return (name for name, function in self._functions.items() if not function.external)

    def memory(self, name: str) -> Memory:
        """A space or a global."""
        regions = self._program.module.regions
        if name not in regions:
            raise KeyError(absent("space or global", name, regions))
        return Memory._of(self, name)

    def table(self, name: str) -> Table:
        """One that a WebAssembly module exports."""
        from assay.api.tables import Table

        return Table._exported(self, name)

    def global_(self, name: str) -> Global:
        """One that a WebAssembly module exports."""
        from assay.api.tables import Global

        return Global._exported(self, name)

    def run(self) -> int:
        """Call a WASI program's `_start`, and give its exit status."""
        try:
            self["_start"]()
        except ProgramExit as ended:
            return ended.status
        return 0

    def fresh(self, imports: Imports | None = None, *, wasi: Wasi | None = None) -> Instance:
        """Another instance of the same code, with fresh memory. What is not given is as for this one."""
        imports = self._imports if imports is None else imports
        wasi = self._wasi if wasi is None else wasi
        return Instance(self._source, self._load, imports, self._host.time_limit, wasi)

    @property
    def thread_pointer(self) -> int:
        """What `threadptr` gives. It starts as 0."""
        return I64.signed(self._engine.specials.get(THREADPTR.name, 0))

    @thread_pointer.setter
    def thread_pointer(self, value: int) -> None:
        with self._host.lock:
            if self._host.depth:
                raise RuntimeError("the thread pointer cannot change during a call")
            self._engine.specials[THREADPTR.name] = integer_bits(value, I64)
