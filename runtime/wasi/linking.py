"""Matching a module's imports with the calls, and serving them."""

from __future__ import annotations

import errno
from collections.abc import Sequence

from assay.bridges.wasm.refusal import Cause
from assay.runtime.wasi import descriptor_calls, path_calls, polling, process_calls  # noqa: F401
from assay.runtime.wasi.abi import MODULE, failure, guest_error
from assay.runtime.wasi.process import CALLS, NO_MEMORY, Handler, Process, SystemCall
from assay.runtime.wasi.settings import Wasi
from assay.spec.diagnostics import shown
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import I32, Signature
from assay.spec.run.data import Datum
from assay.spec.run.engine import Instance

_MEMORY = "memory"


def _not_supported(*_: object) -> None:
    raise failure(errno.ENOTSUP)


def handler_for(name: str, signature: Signature) -> Handler | None:
    """None if the call has another type. One that is unknown, or is for sockets, answers `notsup`."""
    call = CALLS.get(name, SystemCall(Signature(signature.params, (I32,)), _not_supported))
    return call.handler if call.signature == signature else None


def incompatible(name: str) -> str:
    return f"incompatible import type of {shown(MODULE)} {shown(name)}"


class System:
    """The external functions of one instance. `handlers` has those that are WASI's, by their names."""

    def __init__(self, module: Module, wasi: Wasi) -> None:
        if not isinstance(wasi, Wasi):
            raise TypeError(f"`wasi` is an `assay.Wasi`, not {wasi!r}")
        self.handlers: dict[str, Handler] = {}
        for function in module.functions.values():
            if function.external and function.name.startswith(f"{MODULE}."):
                name = function.name.split(".")[1]  # a suffix follows if the name was taken
                handler = handler_for(name, function.signature)
                if handler is None:
                    raise InvalidInput([Diagnostic(Cause.UNLINKABLE.value, incompatible(name))])
                self.handlers[function.name] = handler
        self._has_memory = _MEMORY in module.spaces
        self._process = Process(wasi)

    def __call__(self, instance: Instance, function: Function, args: Sequence[Datum]) -> list[Datum]:
        process = self._process
        process.caller = instance
        process.memory = instance.memory(_MEMORY).view() if self._has_memory else NO_MEMORY
        try:
            self.handlers[function.name](process, *args)
        except descriptor_calls.ReaderGone:
            raise
        except OSError as error:
            if error.errno is None:  # not the system's: a signal's handler or a file object raised it
                raise
            return [guest_error(error.errno)]
        finally:
            process.caller, process.memory = None, NO_MEMORY
        return [0]
