"""A module made ready to call, whichever engine runs it.

Nothing here refers back to what refers to it, so code and memory go with their last reference and
do not wait for the cycle collector.
"""

from __future__ import annotations

import inspect
import keyword
import operator
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakSet

from assay.api.errors import Frame, TimeLimitExceeded, Trap, UndefinedBehaviour
from assay.api.values import Exchange, integer_bits, raw_bytes
from assay.runtime import watchdog
from assay.runtime.instance import CompiledInstance, NumericCall
from assay.runtime.native.direct_calls import c_function, dispatcher
from assay.runtime.native.machine import NativeCode, host_call_address
from assay.runtime.wasi.settings import Wasi
from assay.spec.diagnostics import closest, counted
from assay.spec.errors import ProgramExit, ToolError
from assay.spec.ir import graph
from assay.spec.ir.types import I64, spell_name
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import THREADPTR
from assay.spec.run import engine
from assay.spec.run.data import Datum
from assay.spec.run.memory import Memory as EngineMemory
from assay.spec.run.outcome import Ending, Outcome

if TYPE_CHECKING:
    from assay.runtime.wasi.linking import System

Imports: TypeAlias = Mapping[str, Callable[..., Any]]

_START = "wasm.start"  # the WebAssembly front end's name for a start function


def _absent(what: str, name: str, known: Mapping[str, object]) -> str:
    suggestion = closest(str(name), known)
    return f"no {what} is named {name!r}" + (f" (did you mean {suggestion!r}?)" if suggestion else "")


class _Orphaned:
    """In a forked child, the lock of an instance that another thread of the parent was using."""

    def __enter__(self) -> None:
        raise ToolError(
            "another thread was in a call on this instance when the process forked, so its memory may be "
            "half written; `fresh` gives one that works"
        )

    def __exit__(self, *_: object) -> None: ...


_hosts: WeakSet[_Host] = WeakSet()


def _orphan_busy_instances() -> None:
    for host in _hosts:
        if isinstance(host.lock, _Orphaned) or not host.lock.acquire(blocking=False):
            host.lock = _Orphaned()
        else:
            host.lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_orphan_busy_instances)


class _Host:
    """Serves an instance's external calls. `exchange` is that of the outermost call in progress."""

    def __init__(self, imports: Imports, time_limit: float | None) -> None:
        if not isinstance(imports, Mapping):
            raise TypeError("imports must be a mapping from names to callables")
        for name, each in imports.items():
            if not callable(each):
                raise TypeError(f"the import {name!r} is not callable")
        self.imports = dict(imports)
        self.time_limit = time_limit
        self.system: System | None = None
        self.exchange: Exchange | None = None
        self.depth = 0  # of the calls in progress
        self.running = False  # the program's own code, and not an import
        self.lock: threading.RLock | _Orphaned = threading.RLock()
        _hosts.add(self)

    def begin_exchange(self) -> Exchange:
        self.exchange = self.exchange or Exchange()
        return self.exchange

    def end_exchange(self) -> None:
        exchange, self.exchange = self.exchange, None
        if exchange is not None:
            exchange.close()

    def require_idle(self) -> None:
        """The lock is held, so only a signal's handler or a finaliser can find the code running."""
        if self.running:
            raise RuntimeError("a signal's handler cannot call or grow the instance that it interrupted")

    def overdue(self) -> TimeLimitExceeded:
        return TimeLimitExceeded(f"the call ran for more than {self.time_limit} seconds")

    def __call__(self, caller: Any, function: graph.Function, args: Sequence[Datum]) -> list[Datum]:
        exchange, (params, results) = self.begin_exchange(), function.signature
        if function.name not in self.imports:
            if self.system is not None and function.name in self.system.handlers:
                answer = self.system(caller, function, args)
                if caller.interrupted:
                    raise self.overdue()
                return answer
            raise ToolError(
                f"the program calls an extern, but {_absent('import', function.name, self.imports)}"
            )
        self.running = False
        try:
            returned = self.imports[function.name](*map(exchange.value, args, params))
        finally:
            self.running = True
        if caller.interrupted:
            raise self.overdue()
        if not results:
            return []
        what = f"a result of the import {function.name!r}"
        if len(results) == 1:
            return [exchange.datum(returned, results[0], what)]
        if not isinstance(returned, tuple | list) or len(returned) != len(results):
            raise TypeError(f"the import {function.name!r} must return a tuple of {len(results)} values")
        return [exchange.datum(value, type, what) for value, type in zip(returned, results, strict=True)]


class Memory:
    """A space or a global of one instance. A range outside it is an `IndexError`."""

    def __init__(self, memory: EngineMemory, host: _Host) -> None:
        self._memory = memory
        self._host = host

    @property
    def size(self) -> int:
        return self._memory.size

    def read(self, offset: int, size: int) -> bytes:
        return self._memory.read(operator.index(offset), operator.index(size))

    def write(self, offset: int, data: Any) -> None:
        """As an ordinary store, it clears tags. A readonly space raises `PermissionError`."""
        self._memory.write(operator.index(offset), bytes(raw_bytes(data)))

    def grow(self, amount: int) -> int:
        """Add zeroed bytes and give the old size, or give -1 past `max` or the memory limit."""
        with self._host.lock:
            self._host.require_idle()
            return self._memory.grow(operator.index(amount))

    def view(self) -> memoryview:
        """The present bytes, without a copy. Memory never moves, so the view survives growth.

        It is read-only for a readonly or tagged space.
        """
        return self._memory.view()


class Function:
    """A function of one instance. It gives None, one value, or a tuple of several."""

    def __init__(self, instance: Instance, function: graph.Function) -> None:
        self.name = self.__name__ = function.name
        self._instance = instance
        self._function = function
        self._spelled = f"@{spell_name(function.name)}"
        types = function.signature.params
        is_source = len(function.params) == len(types)  # lowering splits fat parameters
        reads = [is_source and param.direction is graph.Direction.IN for param in function.params]
        self._params = [
            (type, f"argument {index + 1} of {self._spelled}", only_read)
            for index, (type, only_read) in enumerate(zip(types, reads, strict=False))
        ]
        self._numeric = instance._numeric_call(function)

    @property
    def params(self) -> tuple[str, ...]:
        """The types of the parameters, as the text form spells them."""
        return tuple(map(str, self._function.signature.params))

    @property
    def results(self) -> tuple[str, ...]:
        return tuple(map(str, self._function.signature.results))

    @property
    def __signature__(self) -> inspect.Signature:
        """The parameters keep their names if Python allows them all."""
        names = [each.name for each in self._function.params]
        usable = {name for name in names if name.isidentifier() and not keyword.iskeyword(name)}
        if not len(usable) == len(names) == len(self.params):
            names = [f"arg{index}" for index in range(len(self.params))]
        params = [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY, annotation=type)
            for name, type in zip(names, self.params, strict=True)
        ]
        results = self.results
        return inspect.Signature(
            params, return_annotation=results[0] if len(results) == 1 else results or None
        )

    def __repr__(self) -> str:
        params, results = ", ".join(self.params), ", ".join(self.results)
        return f"<assay.Function {self._spelled}({params}){results and f' -> {results}'}>"

    def __call__(self, *args: Any) -> Any:
        numeric, host = self._numeric, self._instance._host
        if numeric is None or (
            numeric.floats and not all(type(args[at]) is float for at in numeric.floats if at < len(args))
        ):
            return self._call(args)
        with host.lock:
            if host.depth or host.running:
                return self._call(args)
            try:
                host.depth, host.running = 1, True
                results = self._instance._engine.call_numeric(numeric, args)
            finally:
                host.depth, host.running = 0, False
                if host.exchange is not None:
                    host.end_exchange()
        if type(results) is tuple:
            return results[0] if len(results) == 1 else results or None
        if results is None:
            return self._call(args)
        raise self._error(results)

    def _call(self, args: Sequence[Any]) -> Any:
        if len(args) != len(self._params):
            raise TypeError(
                f"{self._spelled} takes {counted(len(self._params), 'argument')}, not {len(args)}"
            )
        instance, host = self._instance, self._instance._host
        with host.lock:
            host.require_idle()
            depth = host.depth
            limit = None if depth else host.time_limit
            try:
                host.depth, exchange = depth + 1, host.begin_exchange()
                data = [
                    exchange.datum(value, type, what, only_read=only_read)
                    for value, (type, what, only_read) in zip(args, self._params, strict=True)
                ]
                if limit is not None:
                    watchdog.arm(instance._engine, limit)
                host.running = True
                outcome = instance._engine.call(self.name, data)
            except RecursionError:
                if not depth:
                    raise
                raise Trap(TrapKind.STACK) from None  # recursion through an import fills Python's stack first
            finally:
                host.depth, host.running = depth, False
                if limit is not None:
                    watchdog.disarm(instance._engine)
                if not depth:
                    host.end_exchange()
        if outcome.ending is not Ending.VALUES:
            raise self._error(outcome)
        return exchange.results(outcome.values, self._function.signature.results)

    def _error(self, outcome: Outcome) -> Exception:
        file, line, column = outcome.location[:3] if outcome.location else (None, None, None)
        if outcome.trap is not None or outcome.ending is Ending.UNDEFINED:
            kind = UndefinedBehaviour if outcome.trap is None else Trap
            error = kind(outcome.trap or outcome.reason, file, line, column)
            error.stack = tuple(Frame(name, *at[:3]) if at else Frame(name) for name, at in outcome.stack)
            return error
        if outcome.ending is Ending.NO_FUEL:
            return self._instance._host.overdue()
        return ToolError(f"{self._spelled} crashed: {outcome.reason}")


class Instance:
    """A module's memory and its functions, by name. `interpret` and `jit` make one.

    Any thread may call it, one at a time: the others wait. An import may call back into it.
    """

    def __init__(
        self, program: engine.Program, imports: Imports | None, time_limit: float | None, wasi: Wasi | None
    ) -> None:
        self._program = program
        self._wasi = wasi
        self._functions = program.module.functions
        self._host = _Host({} if imports is None else imports, time_limit)
        if wasi is not None:
            from assay.runtime.wasi.linking import System

            self._host.system = System(program.module, wasi)
        self._engine: Any = program.instantiate(self._host)
        self._engine.embedded = True
        self._native = isinstance(self._engine, CompiledInstance) and isinstance(
            self._engine.program.code, NativeCode
        )
        self._dispatcher = self._link_c_functions() if self._native else None
        if _START in self and not self._functions[_START].params:
            self[_START]()

    def _link_c_functions(self) -> object:
        imports, found = self._host.imports, {}
        for index, function in self._engine.program.externs.items():
            if direct := c_function(imports.get(function.name), function.signature):
                found[index] = direct, function.signature
        code = dispatcher(found, host_call_address()) if found else None
        self._engine.host_call = code.address if code else 0
        return code

    def _numeric_call(self, function: graph.Function) -> NumericCall | None:
        suits = self._native and self._host.time_limit is None and NumericCall.suits(function)
        return NumericCall(function) if suits else None

    def __repr__(self) -> str:
        return f"<assay.Instance with {counted(sum(1 for _ in self), 'function')}>"

    def __getitem__(self, name: str) -> Function:
        if name not in self:
            raise KeyError(_absent("function", name, dict.fromkeys(self)))
        return Function(self, self._functions[name])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._functions and not self._functions[name].external

    def __iter__(self) -> Iterator[str]:
        return (name for name, function in self._functions.items() if not function.external)

    def memory(self, name: str) -> Memory:
        """A space or a global."""
        regions = self._program.module.regions
        if name not in regions:
            raise KeyError(_absent("space or global", name, regions))
        return Memory(self._engine.memory(name), self._host)

    def run(self) -> int:
        """Call a WASI program's `_start`, and give its exit status."""
        try:
            self["_start"]()
        except ProgramExit as ended:
            return ended.status
        return 0

    def fresh(self, imports: Imports | None = None, *, wasi: Wasi | None = None) -> Instance:
        """Another instance of the same code, with fresh memory. What is not given is as for this one."""
        imports = self._host.imports if imports is None else imports
        return Instance(self._program, imports, self._host.time_limit, self._wasi if wasi is None else wasi)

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
