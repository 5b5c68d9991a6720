"""What every engine offers. Those in this process also hand out instances."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, runtime_checkable

from assay.spec.errors import Unsupported
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Run
from assay.spec.run.data import Datum
from assay.spec.run.memory import Memory
from assay.spec.run.outcome import Observation, Outcome, VolatileAccess


class Halt(Exception):
    """Raised by an external call to end the run in a trap. Any other exception reaches the caller."""

    def __init__(self, kind: TrapKind) -> None:
        super().__init__(kind)
        self.kind = kind


class Ended(Exception):
    """An external call ran another instance, which gave no results. The outermost call ends as that did."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__()
        self.outcome = outcome


class PartlyUnsupported(Unsupported):
    """An engine declined some runs. `answers` has each run's observation, or why it has none."""

    def __init__(self, answers: Sequence[Observation | str]) -> None:
        super().__init__(answers)
        self.answers = answers

    def __str__(self) -> str:
        return next(each for each in self.answers if isinstance(each, str))


class Instance(Protocol):
    """A module's memory, and the means to call into it. It may be re-entered from an external call."""

    module: Module
    specials: dict[str, int]  # by opcode name; 0 where absent
    on_volatile: Callable[[VolatileAccess], None] | None
    embedded: bool  # asks that outcomes have their stack, and a `Reference` for a pointer into a global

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


@runtime_checkable
class InProcess(Protocol):
    """An engine that can also hand out instances."""

    @property
    def isolation(self) -> float | None:
        """If its code may crash or hang, the seconds that a child may take over one run, or 0 for any."""

    def loaded(self, module: Module) -> AbstractContextManager[Program]:
        """An instance that is made within may be used afterwards too."""
