"""What every engine offers. Those in this process also hand out instances."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Run
from assay.spec.run.data import Datum
from assay.spec.run.outcome import Observation, Outcome, Snapshot, VolatileAccess


class Halt(Exception):
    """Raised by an external call to end the run in a trap. Any other exception reaches the caller."""

    def __init__(self, kind: TrapKind) -> None:
        super().__init__(kind)
        self.kind = kind


class Memory(Protocol):
    """A space or a global of one instance. A range outside it is an `IndexError`."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes: ...

    def snapshot(self, offset: int, size: int) -> Snapshot: ...

    def write(self, offset: int, data: bytes) -> None:
        """As an ordinary store: it clears tags. A `PermissionError` for a readonly space."""

    def grow(self, amount: int) -> int:
        """The old size, or -1 past `max`."""

    def view(self) -> memoryview:
        """The present bytes, without a copy. It stays valid across growth.

        It is read-only for a readonly or tagged space.
        """


class Instance(Protocol):
    """A module's memory, and the means to call into it. It may be re-entered from an external call."""

    module: Module
    specials: dict[str, int]  # by opcode name; 0 where absent
    on_volatile: Callable[[VolatileAccess], None] | None

    @property
    def sees_volatile(self) -> bool:
        """Whether `on_volatile` is ever called."""

    def call(self, function: str, args: Sequence[Datum]) -> Outcome:
        """The arguments must already fit the signature."""

    def memory(self, name: str) -> Memory: ...


Externals = Callable[[Instance, Function, Sequence[Datum]], Sequence[Datum]]


class Program(Protocol):
    """A module made ready to run: interpreted, or compiled for a machine."""

    module: Module

    def instantiate(self, externals: Externals | None = None) -> Instance:
        """Fresh memory. Without `externals`, an external call raises `ToolError`."""


class Engine(Protocol):
    """Anything that can be held to the specification."""

    @property
    def name(self) -> str: ...

    @property
    def detects_undefined(self) -> bool:
        """Whether it reports poison and undefined behaviour exactly. If not, `ub` runs are not sent."""

    def observe(self, module: Module, runs: Sequence[Run], *, memory: bool = False) -> list[Observation]:
        """One observation per run, with all final memory if asked. May raise `Unsupported`."""
