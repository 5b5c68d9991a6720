"""The state of a run in progress: its frames, and what it needs to hold the program to its promises."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from assay.spec.interpreter.storage import Storage
from assay.spec.interpreter.values import Loan, Poison, Registers, Stop
from assay.spec.ir.graph import Function, Instruction

if TYPE_CHECKING:
    from assay.spec.interpreter.program import InterpretedInstance
    from assay.spec.interpreter.translate import Body

StepFunction = Callable[[Registers], None]


class Segment:
    """Instructions that run one after another: a block, or its part up to or after a call.

    `steps[i]` belongs to `instructions[i]`. `leave` performs the last instruction and gives the next
    segment, or None if the frame has changed. `cost` is its fuel: one for each phi, which the edge
    performed, and one for each other instruction.
    """

    __slots__ = ("cost", "instructions", "leave", "steps")
    leave: Callable[[Registers], Segment | None]

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.steps: list[StepFunction] = []
        self.cost = 0

    def add(self, instruction: Instruction, step: StepFunction) -> None:
        self.instructions.append(instruction)
        self.steps.append(step)


class Frame:
    """`call` is the call that the frame waits in, and `resume` where it goes on."""

    __slots__ = ("body", "call", "loans", "outer_floor", "registers", "resume", "slots")

    def __init__(self, body: Body, registers: Registers, outer_floor: int) -> None:
        self.body = body
        self.registers = registers
        self.resume = body.entry
        self.call: Instruction | None = None
        self.slots: list[Storage] = []
        self.loans: list[Loan] = []
        self.outer_floor = outer_floor

    @property
    def function(self) -> Function:
        return self.body.function


class Thread:
    def __init__(self, instance: InterpretedInstance, tracks_changes: bool) -> None:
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
