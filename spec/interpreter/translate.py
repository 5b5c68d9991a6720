"""Fills a function's `Body` with a closure for each instruction, once per program."""

from collections.abc import Callable, Sequence

from assay.spec.interpreter.body import Body, Segment, StepFunction
from assay.spec.interpreter.steps import control, memory, pointers
from assay.spec.interpreter.steps.numbers import number_step
from assay.spec.interpreter.steps.vectors import vector_step
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Registers, Stop
from assay.spec.interpreter.watch import Watching
from assay.spec.ir.graph import Block, Instruction
from assay.spec.ir.module import Module
from assay.spec.ops import table
from assay.spec.ops.opcode import Opcode, Role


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
        thread: Thread = r[0]
        for index, value in enumerate(thread.results):
            r[targets[index]] = value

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


def _step(module: Module, body: Body, instruction: Instruction) -> StepFunction:
    opcode = instruction.op.opcode
    sources, targets = body.registers(instruction.operands), body.registers(instruction.results)
    if opcode is table.ICMP and instruction.operands[0].type.is_pointer:
        return pointers.compare_step(instruction, sources, targets)
    if instruction.is_by_lanes:
        return vector_step(instruction, sources, targets)
    if opcode.meaning is not None:
        return number_step(instruction, sources, targets)
    if opcode not in _ACCESS_STEPS:
        return _STEPS[opcode](instruction, sources, targets)
    sites = []
    for index, role in enumerate(opcode.operands):
        if role is Role.POINTER:
            pointer = instruction.operands[index].type
            space = 0 if pointer.is_host else body.register(module.spaces[pointer.space])
            sites.append(memory.Site(module, instruction, index, sources[index], space))
    return _ACCESS_STEPS[opcode](instruction, sites, sources, targets[0] if targets else 0)


def translate_block(module: Module, body: Body, block: Block, watching: Watching | None) -> None:
    def close(instruction: Instruction, leave: control.Leave) -> None:
        segment.instructions.append(instruction)
        segment.leave = watching.leave(body, instruction, leave) if watching else leave

    segment = body.segments[block]
    for instruction in block.instructions:
        opcode = instruction.op.opcode
        segment.cost += 1
        if opcode is table.PHI:
            body.register(instruction)
            if watching:
                segment.add(instruction, watching.step(body, instruction, lambda r: None))
        elif opcode.terminator:
            close(instruction, control.TERMINATORS[opcode](body, instruction))
        elif opcode is table.CALL:
            resume = Segment()
            close(instruction, control.call(instruction, body.registers(instruction.operands), resume))
            collect = _collect_step(body.registers(instruction.results))
            segment = resume
            segment.add(instruction, watching.returned(body, instruction, collect) if watching else collect)
        else:
            step = _step(module, body, instruction)
            segment.add(instruction, watching.step(body, instruction, step) if watching else step)
