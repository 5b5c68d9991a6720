"""The state of a run in progress: its frames, and what it needs to hold the program to its promises."""

from typing import Any, Protocol

from assay.spec.interpreter.body import Body
from assay.spec.interpreter.storage import Storage
from assay.spec.interpreter.values import Poison, Promise, Registers, Stop
from assay.spec.ir.graph import Function, Instruction
from assay.spec.run.engine import Externals, Instance


class Frame:
    """`call` is the call that the frame waits in, and `resume` where it goes on."""

    __slots__ = ("body", "call", "outer_floor", "promises", "registers", "resume", "slots")

    def __init__(self, body: Body, registers: Registers, outer_floor: int) -> None:
        self.body = body
        self.registers = registers
        self.resume = body.entry
        self.call: Instruction | None = None
        self.slots: list[Storage] = []
        self.promises: list[Promise] = []
        self.outer_floor = outer_floor

    @property
    def function(self) -> Function:
        return self.body.function


class RunningInstance(Instance, Protocol):
    """What a run needs from its instance."""

    by_index: list[Function]
    externals: Externals | None
    region_names: dict[Storage, str]

    def prepared(self, function: Function) -> tuple[Body, Registers]: ...

    def must_stop(self) -> bool: ...


class Thread:
    def __init__(self, instance: RunningInstance, tracks_changes: bool) -> None:
        self.instance = instance
        self.frames: list[Frame] = []
        self.base = 0  # the frames below this belong to a call that an external call re-entered
        self.results: list[Any] = []
        self.buffers: dict[Any, Storage] = {}
        self.slot_count = 0
        self.slot_bytes = self.register_bytes = 0  # of all frames
        self.pure_floor = 0  # within a pure function, the serial of the first slot that it may touch
        self.marked = False  # the outcome may depend on an open choice
        self.tracks_changes = tracks_changes  # the module has invariant loads

    def settled(self, value: Any, role: str) -> int:
        """A number on which the course of the run depends."""
        if isinstance(value, Poison):
            raise Stop(None, f"{role} is poison", value)
        if type(value) is not int:
            self.marked = True
        return int(value)

    def forbid_in_pure(self, deed: str) -> None:
        if self.pure_floor:
            raise Stop(None, f"a pure function {deed}")
