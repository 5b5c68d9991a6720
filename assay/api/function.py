"""A function of an instance, as a Python callable."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Sequence
from typing import Any

from assay.api.errors import Frame, Trap, UndefinedBehaviour
from assay.api.host import Hosted
from assay.api.values import Exchange
from assay.runtime.instance import NumericCall
from assay.spec.diagnostics import counted
from assay.spec.errors import ToolError
from assay.spec.ir import graph
from assay.spec.ir.types import spell_name
from assay.spec.run.data import Datum
from assay.spec.run.engine import Ended
from assay.spec.run.outcome import Ending, Outcome


class Function:
    """A function of one instance. It gives None, one value, or a tuple of several."""

    def __init__(self, instance: Hosted, function: graph.Function) -> None:
        self.name = self.__name__ = function.name
        self._instance = instance
        self._function = function
        self._spelled = f"@{spell_name(function.name)}"
        types, self._results = instance._host.signature(function)
        is_source = len(function.params) == len(types)  # lowering splits fat parameters
        reads = [is_source and param.direction is graph.Direction.IN for param in function.params]
        self._params = [
            (type, f"argument {index + 1} of {self._spelled}", only_read)
            for index, (type, only_read) in enumerate(zip(types, reads, strict=False))
        ]
        is_plain = instance._native and instance._host.time_limit is None and instance._host.store is None
        self._numeric = NumericCall(function) if is_plain and NumericCall.suits(function) else None

    @property
    def params(self) -> tuple[str, ...]:
        """The types of the parameters, as the text form spells them."""
        return tuple(str(type) for type, _, _ in self._params)

    @property
    def results(self) -> tuple[str, ...]:
        return tuple(map(str, self._results))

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
            if host.depth or host.running or host.store:
                return self._call(args)
            try:
                host.depth, host.running = 1, True
                results = self._instance._engine.call_numeric(numeric, args)
            except Ended as ended:
                results = ended.outcome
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
        host = self._instance._host

        def arguments(exchange: Exchange) -> list[Datum]:
            return [
                exchange.datum(value, type, what, only_read=only_read)
                for value, (type, what, only_read) in zip(args, self._params, strict=True)
            ]

        with (lock := host.lock):
            if lock is not host.lock:  # the instance was linked while this thread waited
                return self._call(args)
            host.require_idle()
            exchange = host.begin_exchange()
            outcome = host.run(self._instance._engine, self.name, arguments)
            if outcome.ending is not Ending.VALUES:
                raise self._error(outcome)
            return exchange.results(outcome.values, self._results)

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
