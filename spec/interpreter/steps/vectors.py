"""Steps for operations on vectors. Each lane is a value as a scalar's register would hold it."""

from collections.abc import Sequence
from typing import Any

from assay.spec.interpreter.body import StepFunction
from assay.spec.interpreter.steps.numbers import evaluate
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Poison, Registers
from assay.spec.ir.graph import Instruction
from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.run.data import lanes_of, vector_of
from assay.spec.semantics.concrete import evaluator
from assay.spec.semantics.vectors import by_lanes


class _Interpreted:
    def __init__(self, thread: Thread, origin: Instruction, whole: tuple[Any, ...]) -> None:
        self._thread = thread
        self._origin = origin
        self._whole = whole  # the instruction's operands
        self._poison: Poison | None = None

    def constant(self, type: Type, bits: int) -> Any:
        return bits

    def operate(self, form: Form, *operands: Any) -> Any:
        if form.op.deterministic and all(type(each) is int for each in operands):
            result = evaluator(form)(*operands)
            if result is not None:
                return result
        lane = evaluate(self._thread, self._origin, form, operands)[0]
        if isinstance(lane, Poison) and not any(each is lane for each in operands):
            lane = self._poison = self._poison or Poison(self._origin, lane.reason, self._whole)
        return lane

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
        scalars = _Interpreted(r[0], instruction, tuple([r[at] for at in sources]))
        lanes = by_lanes(scalars, form, [lanes_of(r[at], each) for at, each in operands])
        r[to] = vector_of(lanes, result) if result.is_vector else lanes[0]

    return step
