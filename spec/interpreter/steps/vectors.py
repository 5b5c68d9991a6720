"""Steps for operations on vectors. Each lane is a value as a scalar's register would hold it."""

from collections.abc import Sequence
from typing import Any

from assay.spec.interpreter.body import StepFunction
from assay.spec.interpreter.steps.numbers import evaluate
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Registers
from assay.spec.ir.graph import Instruction
from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.run.data import lanes_of, vector_of
from assay.spec.semantics.concrete import evaluator
from assay.spec.semantics.vectors import by_lanes


class _Interpreted:
    def __init__(self, thread: Thread, origin: Instruction) -> None:
        self._thread = thread
        self._origin = origin

    def constant(self, type: Type, bits: int) -> Any:
        return bits

    def operate(self, form: Form, *operands: Any) -> Any:
        if form.op.deterministic and all(type(each) is int for each in operands):
            result = evaluator(form)(*operands)
            if result is not None:
                return result
        return evaluate(self._thread, self._origin, form, operands)[0]

    def known(self, value: Any) -> int | None:
        return value if type(value) is int else None


def vector_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    form, result, to = instruction.form, instruction.type, targets[0]
    operands = list(zip(sources, form.operand_types, strict=True))
    keeps_bits = form.op.opcode is table.BITCAST

    def step(r: Registers) -> None:
        if keeps_bits and type(r[sources[0]]) is int:
            r[to] = r[sources[0]]
            return
        lanes = by_lanes(
            _Interpreted(r[0], instruction), form, [lanes_of(r[at], each) for at, each in operands]
        )
        r[to] = vector_of(lanes, result) if result.is_vector else lanes[0]

    return step
