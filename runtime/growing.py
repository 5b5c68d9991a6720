"""Programs whose code grows while they run.

Code is never running while it is writable, so a call borrows a loaded copy of the code for as long as it
runs. If another thread has every copy, one more is loaded.
"""

from __future__ import annotations

import os
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

from assay.runtime.instance import CompiledInstance, CompiledProgram, NumericCall
from assay.runtime.machine import Stopped
from assay.spec.errors import AssayError
from assay.spec.run.data import Datum
from assay.spec.run.engine import Externals
from assay.spec.run.outcome import Ending, Outcome

State = TypeVar("State")


class GrowingProgram(ABC, Generic[State]):
    """A copy is a loaded program, with what its kind needs in order to grow it."""

    def __init__(self) -> None:
        self.first = self._new_copy()
        self.module = self.first[0].module
        self.idle = [self.first]  # each use of it is one atomic list operation

    @abstractmethod
    def _new_copy(self) -> tuple[CompiledProgram, State]: ...

    def borrow(self) -> tuple[CompiledProgram, State]:
        try:
            return self.idle.pop()
        except IndexError:
            return self._new_copy()


class GrowingInstance(CompiledInstance, Generic[State]):
    def __init__(self, owner: GrowingProgram[State], externals: Externals | None) -> None:
        program, self.state = owner.first
        super().__init__(program, externals)
        self._owner = owner

    def call(self, function: str, args: Sequence[Datum]) -> Outcome:
        if self._marshaller is not None:
            return super().call(function, args)
        self.program, self.state = copy = self._owner.borrow()
        try:
            return super().call(function, args)
        finally:
            self._owner.idle.append(copy)
            self._returned()

    def call_numeric(self, call: NumericCall, args: Sequence[float]) -> tuple[float, ...] | Outcome | None:
        self.program, self.state = copy = self._owner.borrow()
        try:
            return CompiledInstance.call_numeric(self, call, args)
        finally:
            self._owner.idle.append(copy)
            self._returned()

    def _returned(self) -> None:
        """The outermost call is over."""


def crash_reason(who: str, error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.name} ({os.path.basename(frame.filename)}:{frame.lineno})"
    return f"{who} raised {type(error).__name__} in {where}: {error}"


@contextmanager
def blaming(who: str, audited: bool) -> Iterator[None]:
    """Under audit, a compiler's exception is the run's outcome. Otherwise it may be a signal handler's."""
    try:
        yield
    except Exception as error:
        if not audited or isinstance(error, AssayError | MemoryError | RecursionError):
            raise
        raise Stopped(Ending.CRASH, crash_reason(who, error)) from error
