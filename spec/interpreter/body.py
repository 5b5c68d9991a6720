"""A function as the interpreter runs it: segments of closures over a list of registers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from assay.spec.interpreter.storage import Pointer, null
from assay.spec.interpreter.values import Poison, Registers
from assay.spec.ir.graph import Block, Constant, Direction, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.module import Region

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


class Body:
    """Register 0 is the thread, and the parameters follow. Constants and regions have registers too."""

    def __init__(self, function: Function, indices: dict[Function, int]) -> None:
        self._indices = indices
        self.function = function
        self.template: Registers = [None]
        self.regions: list[tuple[int, Region]] = []  # filled in by each instance
        self.index: dict[Value, int] = {}
        self.registers(function.params)
        self.promises = [
            (index, param.direction)
            for index, param in enumerate(function.params)
            if param.direction is Direction.IN or param.direction is Direction.OUT
        ]
        self.segments: dict[Value, Segment] = {block: Segment() for block in function.blocks}
        self.entry = self.segments[function.entry]
        self.phi_moves: dict[tuple[Block | None, Value], list[tuple[int, int]]] = {}
        for block in function.blocks:
            for phi in block.phis:
                for value, source in phi.incoming:
                    move = (self.register(phi), self.register(value))
                    self.phi_moves.setdefault((source, block), []).append(move)

    def register(self, value: Value) -> int:
        index = self.index.get(value)
        if index is None:
            index = self.index[value] = len(self.template)
            self.template.append(self._initial(value, index))
        return index

    def registers(self, values: Iterable[Value]) -> list[int]:
        return [self.register(value) for value in values]

    def _initial(self, value: Value, index: int) -> Any:
        if type(value) is Constant:
            if value.type.is_host:
                return null(value.type)
            return Pointer(None, (0,) * len(value.type.words)) if value.type.is_fat else value.bits
        if type(value) is PoisonConstant:
            return Poison(None, "it was written as `poison`")
        if type(value) is Function:
            return self._indices[value]
        if isinstance(value, Region):
            self.regions.append((index, value))
        return None
