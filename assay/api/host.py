"""The host's side of one instance: whose turn it is, the time limit, and the imports that Python serves.

Nothing here refers back to what refers to it, so code and memory go with their last reference and
do not wait for the cycle collector.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias
from weakref import WeakSet

from assay.api.errors import TimeLimitExceeded, Trap
from assay.api.values import Exchange, ValueTypes
from assay.runtime import watchdog
from assay.runtime.instance import CompiledInstance
from assay.runtime.native.machine import NativeCode
from assay.spec.diagnostics import closest
from assay.spec.errors import ToolError
from assay.spec.ir import graph
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import Datum
from assay.spec.run.engine import Ended
from assay.spec.run.outcome import Outcome

if TYPE_CHECKING:
    from assay.runtime.linking.shared import SharedSpace
    from assay.runtime.linking.store import Store
    from assay.runtime.wasi.linking import System

Imports: TypeAlias = Mapping[str, Any]
Signature: TypeAlias = tuple[ValueTypes, ValueTypes]


def absent(what: str, name: str, known: Mapping[str, object]) -> str:
    suggestion = closest(str(name), known)
    return f"no {what} is named {name!r}" + (f" (did you mean {suggestion!r}?)" if suggestion else "")


def require_idle(running: bool) -> None:
    """The lock is held, so only a signal's handler or a finaliser can find the code running."""
    if running:
        raise RuntimeError("a signal's handler cannot call or grow the instance that it interrupted")


def call_python(
    exchange: Exchange, callee: Callable[..., Any], name: str, signature: Signature, args: Sequence[Datum]
) -> Sequence[Datum]:
    params, results = signature
    returned = callee(*map(exchange.value, args, params))
    if not results:
        return []
    what = f"a result of the import {name!r}"
    if len(results) == 1:
        return [exchange.datum(returned, results[0], what)]
    if not isinstance(returned, tuple | list) or len(returned) != len(results):
        raise TypeError(f"the import {name!r} must return a tuple of {len(results)} values")
    return [exchange.datum(value, type, what) for value, type in zip(returned, results, strict=True)]


class Importable:
    """What `imports` may hold besides callables."""


class Link(Protocol):
    """What a WebAssembly instance has once it may be linked with others."""

    spaces: dict[str, SharedSpace]

    def signature(self, function: graph.Function) -> Signature: ...

    def serves(self, function: graph.Function) -> bool: ...

    def serve(self, function: graph.Function, args: Sequence[Datum]) -> Sequence[Datum]: ...

    def take_shared(self) -> None: ...


class _Orphaned:
    """In a forked child, the lock of an instance that another thread of the parent was using."""

    def __enter__(self) -> None:
        raise ToolError(
            "another thread was in a call on this instance when the process forked, so its memory may be "
            "half written; `fresh` gives one that works"
        )

    def __exit__(self, *_: object) -> None: ...


_hosts: WeakSet[Host] = WeakSet()


def _orphan_busy_instances() -> None:
    for host in _hosts:
        if host.store is None:
            if isinstance(host.lock, _Orphaned) or not host.lock.acquire(blocking=False):
                host.lock = _Orphaned()
            else:
                host.lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_orphan_busy_instances)


class Host:
    """Serves an instance's external calls. `exchange` is that of the outermost call in progress.

    Once the instance shares anything it has a `store`, which is its lock from then on.
    """

    def __init__(self, imports: Mapping[str, Callable[..., Any]], time_limit: float | None) -> None:
        self.imports = imports
        self.time_limit = time_limit
        self.system: System | None = None
        self.dispatcher: object = None  # the code that calls C functions
        self.exchange: Exchange | None = None
        self.depth = 0  # of the calls in progress
        self.running = False  # the program's own code, and not an import
        self.lock: Any = threading.RLock()
        self.link: Callable[[], Link | None] | None = None  # a weak reference
        self.store: Store | None = None
        self._entered: Store | None = None  # for the rest of a call that began without it
        _hosts.add(self)

    def enter_store(self, store: Store) -> None:
        with self.lock:
            if self.store is None:
                self.require_idle()
                if self.depth:
                    self._entered = store.__enter__()
                self.lock = self.store = store

    def begin_exchange(self) -> Exchange:
        self.exchange = self.exchange or Exchange()
        return self.exchange

    def end_exchange(self) -> None:
        exchange, self.exchange = self.exchange, None
        if exchange is not None:
            exchange.close()
        if (store := self._entered) is not None:
            self._entered, store.root.running = None, False
            store.__exit__()

    def require_idle(self) -> None:
        require_idle(self.running if self.store is None else self.store.root.running)

    def _resume(self, store: Store) -> None:
        """The code of an instance that shares something starts, or goes on."""
        store.root.running = True
        if link := self.link and self.link():
            link.take_shared()

    def overdue(self) -> TimeLimitExceeded:
        return TimeLimitExceeded(f"the call ran for more than {self.time_limit} seconds")

    def signature(self, function: graph.Function) -> Signature:
        link = self.store and self.link and self.link()
        return link.signature(function) if link else function.signature

    def run(self, engine: Any, name: str, arguments: Callable[[Exchange], Sequence[Datum]]) -> Outcome:
        """The lock is held, and the instance is idle."""
        depth = self.depth
        limit = None if depth else self.time_limit
        try:
            self.depth = depth + 1
            data = arguments(self.begin_exchange())
            if limit is not None:
                watchdog.arm(engine, limit)
            self.running = True
            if self.store is not None:
                self._resume(self.store)
            outcome: Outcome = engine.call(name, data)
            return outcome
        except Ended as ended:
            return ended.outcome
        except RecursionError:
            if not depth:
                raise
            raise Trap(TrapKind.STACK) from None  # recursion through an import fills Python's stack first
        finally:
            self.depth, self.running = depth, False
            if self.store is not None:
                self.store.root.running = False
            if limit is not None:
                watchdog.disarm(engine)
            if not depth:
                self.end_exchange()

    def __call__(self, caller: Any, function: graph.Function, args: Sequence[Datum]) -> Sequence[Datum]:
        exchange = self.exchange or self.begin_exchange()
        name, link = function.name, self.link and self.link()
        is_linked = link and link.serves(function)
        if not (is_linked or name in self.imports):
            if self.system is None or name not in self.system.handlers:
                raise ToolError(f"the program calls an extern, but {absent('import', name, self.imports)}")
            results: Sequence[Datum] = self.system(caller, function, args)
        else:
            self.running = False
            if self.store is not None:
                self.store.root.running = False
            try:
                if link and is_linked:
                    results = link.serve(function, args)
                else:
                    signature = self.signature(function) if link else function.signature
                    results = call_python(exchange, self.imports[name], name, signature, args)
            finally:
                self.running = True
                if self.store is not None:
                    self._resume(self.store)
        if caller.interrupted:
            raise self.overdue()
        return results


class Hosted:
    """An engine's instance with its host, and its link if it has one. Their users hold one of these."""

    def __init__(self, host: Host, engine: Any, link: Link | None = None) -> None:
        self._host = host
        self._engine = engine
        self._link = link
        self._native = isinstance(engine, CompiledInstance) and isinstance(engine.program.code, NativeCode)
