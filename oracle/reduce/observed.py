"""What the values of a program were when it ran. An edit that keeps them keeps the course of the run."""

from __future__ import annotations

from collections.abc import Sequence

from assay.oracle.generate.expect import Case
from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.run.data import Datum
from assay.spec.run.script import observe

_MOST_SAMPLES = 36
_CONE_DEPTH = 6


def computes(value: Value) -> bool:
    """Whether it is an operation on numbers or vectors."""
    return (
        isinstance(value, Instruction)
        and (value.is_by_lanes or bool(value.op.opcode.meaning))
        and all(each.type.lane.is_number for each in value.operands)
    )


def cone(root: Instruction) -> tuple[list[Instruction], list[Value]]:
    """The operations that lead to one, operands first, and the other values that they use."""
    inner: dict[Instruction, None] = {}
    depths: dict[Value, int] = {root: 0}
    waiting = [root]
    for instruction in waiting:
        for operand in instruction.operands:
            if operand not in depths and computes(operand) and depths[instruction] < _CONE_DEPTH:
                assert isinstance(operand, Instruction)
                depths[operand] = depths[instruction] + 1
                waiting.append(operand)

    def visit(instruction: Instruction) -> None:
        for operand in instruction.operands:
            if isinstance(operand, Instruction) and operand in depths and operand not in inner:
                visit(operand)
        inner[instruction] = None

    visit(root)
    used = (operand for each in inner for operand in each.operands)
    return list(inner), list(
        dict.fromkeys(each for each in used if each not in depths and type(each) is not Constant)
    )


def _plain(datum: Datum) -> Datum:
    return int(datum) if isinstance(datum, int) else datum


class Observed(Watcher):
    def __init__(self, case: Case) -> None:
        self.values: dict[Value, Datum] = {}  # the last of each
        self.edges: set[tuple[Block | None, Block | None]] = set()
        self.inputs: dict[Instruction | Function, dict[tuple[Datum, ...], None]] = {}  # of cones and calls
        self._leaves: dict[Instruction, list[Value]] = {}
        self._jump: Instruction | None = None
        observe(Interpreter(case.module, None, self), case.runs)

    def _sample(self, key: Instruction | Function, values: Sequence[Value], view: View) -> None:
        samples = self.inputs.setdefault(key, {})
        if len(samples) >= _MOST_SAMPLES:
            samples.popitem()
        samples[tuple(_plain(view.datum(each)) for each in values)] = None

    def executing(self, instruction: Instruction, view: View) -> None:
        block = instruction.block
        assert block is not None
        if self._jump is not None:
            self.edges.add((self._jump.block, block))
        self._jump = instruction if instruction.op.terminator else None
        if instruction is block.function.entry.first:
            self._sample(block.function, block.function.params, view)
            self.values.update((each, _plain(view.datum(each))) for each in block.function.params)
        if computes(instruction):
            if instruction not in self._leaves:
                self._leaves[instruction] = cone(instruction)[1]
            self._sample(instruction, self._leaves[instruction], view)

    def executed(self, instruction: Instruction, view: View) -> None:
        self.values.update((each, _plain(view.datum(each))) for each in instruction.results)
