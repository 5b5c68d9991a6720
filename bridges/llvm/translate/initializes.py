"""Whether a function plainly keeps the promise of `initializes`, which then changes nothing that it does.

On every path, each byte of the ranges must be stored through the parameter before the function returns, and
before the parameter is used in any other way that could read the byte.
"""

from __future__ import annotations

from assay.bridges.llvm.read.syntax import Function, Instruction, Local, Module, Operand, Parameter
from assay.bridges.llvm.read.types import Int, Unmodelled
from assay.bridges.llvm.translate.attributes import numbers

_MOST_BYTES = 1 << 16


def _bytes(start: int, end: int) -> int:
    """A bit for each."""
    return (1 << min(end, _MOST_BYTES)) - (1 << start) if 0 <= start < min(end, _MOST_BYTES) else 0


class _Analysis:
    def __init__(self, module: Module, function: Function, parameter: Parameter) -> None:
        self._module, self._offsets = module, {parameter.name: 0}
        for each in function.instructions():
            if each.opcode == "getelementptr" and each.subject == Int(8) and len(each.operands) == 2:
                start, step = self._offset(each.operands[0]), each.operands[1].value
                if (
                    start is not None
                    and isinstance(step, int)
                    and step < _MOST_BYTES
                    and each.operands[1].type == Int(64)
                ):
                    self._offsets[each.name] = start + step

    def _offset(self, operand: Operand) -> int | None:
        return self._offsets.get(operand.value.name) if isinstance(operand.value, Local) else None

    def access(self, instruction: Instruction) -> tuple[int, int]:
        """The bytes that it may read, and those that it surely writes."""
        operands, uses = instruction.operands, sum(each in self._offsets for each in instruction.locals())
        if instruction.opcode == "ret" or instruction.problem:
            return -1, 0
        if not uses or instruction.name in self._offsets or instruction.opcode == "icmp":
            return 0, 0
        if uses > 1 or "volatile" in instruction.flags or "atomic" in instruction.flags:
            return -1, 0
        if instruction.opcode in ("load", "store") and (at := self._offset(operands[-1])) is not None:
            if instruction.opcode == "load":
                return _bytes(at, at + self._module.layout.store_size(instruction.subject)), 0
            return 0, _bytes(at, at + self._module.layout.store_size(operands[0].type))
        if instruction.callee.startswith(("llvm.memset.", "llvm.memcpy.", "llvm.memmove.")):
            at, size = self._offset(operands[1]), operands[3].value
            if at is not None and isinstance(size, int) and operands[-1].value == 0:
                return 0, _bytes(at, at + size)
        return -1, 0


def keeps_initializes(module: Module, function: Function, parameter: Parameter) -> bool:
    ends, entry = numbers(parameter.attributes["initializes"]), next(iter(function.blocks))
    if not all(0 <= each <= _MOST_BYTES for each in ends):
        return False
    analysis, unwritten, pending = (
        _Analysis(module, function, parameter),
        {entry: sum(map(_bytes, ends[::2], ends[1::2]))},
        [entry],
    )
    while pending:
        left, block = unwritten[label := pending.pop()], function.blocks[label]
        for instruction in block:
            try:
                read, written = analysis.access(instruction)
            except Unmodelled:
                return False
            if read & left:
                return False
            left &= ~written
        for target in (each for each in block[-1].labels if left & ~unwritten.get(each, 0)):
            unwritten[target] = unwritten.get(target, 0) | left
            pending.append(target)
    return True
