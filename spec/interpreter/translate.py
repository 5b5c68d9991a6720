"""Turns a function into segments of closures over a list of registers, once per program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from assay.spec.interpreter.steps import control, memory, pointers
from assay.spec.interpreter.steps.numbers import number_step
from assay.spec.interpreter.storage import null
from assay.spec.interpreter.thread import Segment, StepFunction
from assay.spec.interpreter.values import Pointer, Poison, Registers, Stop
from assay.spec.ir.graph import Block, Constant, Direction, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.module import Region
from assay.spec.ops import table
from assay.spec.ops.opcode import Opcode, Role

if TYPE_CHECKING:
    from assay.spec.interpreter.program import Interpreter


def _special_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    def step(r: Registers) -> None:
        r[targets[0]] = r[0].instance.specials.get(instruction.op.name, 0)

    return step


def _check_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    def step(r: Registers) -> None:
        if not r[0].settled(r[sources[0]], "the check's condition"):
            raise Stop(instruction.attr, "the check failed")

    return step


def _collect_step(targets: Sequence[int]) -> StepFunction:
    def step(r: Registers) -> None:
        for target, value in zip(targets, r[0].results, strict=True):
            r[target] = value

    return step


_STEPS: dict[Opcode, Callable[[Instruction, Sequence[int], Sequence[int]], StepFunction]] = {
    **dict.fromkeys(
        (table.OFFSET, table.FIELD, table.BOUND, table.GRANT, table.LENGTH), pointers.derive_step
    ),
    **dict.fromkeys((table.ADDR, table.FUNCADDR, table.PTRTOINT), pointers.convert_step),
    **dict.fromkeys((table.SIZE, table.GROW), memory.size_step),
    **dict.fromkeys(table.SPECIALS, _special_step),
    table.PTRDIFF: pointers.compare_step,
    table.SLOT: pointers.slot_step,
    table.CHECK: _check_step,
}
_ACCESS_STEPS = {
    **dict.fromkeys((table.LOAD, table.ZLOAD, table.SLOAD), memory.load_step),
    **dict.fromkeys((table.GETTAG, table.SETTAG), memory.tag_step),
    table.STORE: memory.store_step,
    table.COPY: memory.copy_step,
    table.FILL: memory.fill_step,
}


class Body:
    """Register 0 is the thread, and the parameters follow. Constants and regions have registers too."""

    def __init__(self, program: Interpreter, function: Function) -> None:
        self.program = program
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
        for block in function.blocks:
            self._translate(block)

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
            return self.program.indices[value]
        if isinstance(value, Region):
            self.regions.append((index, value))
        return None

    def _translate(self, block: Block) -> None:
        segment = self.segments[block]
        watching = self.program.watching
        for instruction in block.instructions:
            opcode = instruction.op.opcode
            segment.cost += 1
            if opcode is table.PHI:
                self.register(instruction)
                if watching:
                    segment.add(instruction, watching.step(self, instruction, lambda r: None))
            elif opcode.terminator:
                self._close(segment, instruction, control.TERMINATORS[opcode](self, instruction))
            elif opcode is table.CALL:
                resume = Segment()
                leave = control.call(instruction, self.registers(instruction.operands), resume)
                self._close(segment, instruction, leave)
                collect = _collect_step(self.registers(instruction.results))
                segment = resume
                segment.add(
                    instruction, watching.returned(self, instruction, collect) if watching else collect
                )
            else:
                step = self._step(instruction)
                segment.add(instruction, watching.step(self, instruction, step) if watching else step)

    def _close(self, segment: Segment, instruction: Instruction, leave: control.Leave) -> None:
        watching = self.program.watching
        segment.instructions.append(instruction)
        segment.leave = watching.leave(self, instruction, leave) if watching else leave

    def _step(self, instruction: Instruction) -> StepFunction:
        opcode = instruction.op.opcode
        sources, targets = self.registers(instruction.operands), self.registers(instruction.results)
        if opcode is table.ICMP and instruction.operands[0].type.is_pointer:
            return pointers.compare_step(instruction, sources, targets)
        if opcode.meaning is not None:
            return number_step(instruction, sources, targets)
        if opcode not in _ACCESS_STEPS:
            return _STEPS[opcode](instruction, sources, targets)
        module = self.program.module
        sites = []
        for index, role in enumerate(opcode.operands):
            if role is Role.POINTER:
                pointer = instruction.operands[index].type
                space = 0 if pointer.is_host else self.register(module.spaces[pointer.space])
                sites.append(memory.Site(module, instruction, index, sources[index], space))
        return _ACCESS_STEPS[opcode](instruction, sites, sources, targets[0] if targets else 0)
