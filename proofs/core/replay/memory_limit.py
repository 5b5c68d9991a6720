"""Keeping a replay from using up the machine's memory. A large space costs nothing until it is written."""

from __future__ import annotations

from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.storage import Pointer
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ops import table

MOST_MEMORY = 1 << 27


class TooLarge(Exception):
    """The model needs more memory or more calls than a replay may have."""


def may_be_large(module: Module) -> bool:
    return sum(region.max for region in module.regions.values()) > MOST_MEMORY


class WriteLimit(Watcher):
    """It raises `TooLarge` before a large module's fills and copies have written `MOST_MEMORY` bytes."""

    def __init__(self, module: Module) -> None:
        self._spaces = module.spaces
        self._applies = may_be_large(module)
        self._written = 0

    def _room(self, pointer: Value, view: View) -> int:
        if not pointer.type.is_host:
            return int(view.raw(self._spaces[pointer.type.space]).size)
        value = view.raw(pointer)
        return value.object.size if isinstance(value, Pointer) and value.object else 0

    def executing(self, instruction: Instruction, view: View) -> None:
        if self._applies and instruction.op.opcode in (table.COPY, table.FILL):
            target, source, count = instruction.operands
            pointers = (target, source) if instruction.op.opcode is table.COPY else (target,)
            length = view.datum(count)
            if isinstance(length, int) and all(length <= self._room(each, view) for each in pointers):
                self._written += length
            if self._written > MOST_MEMORY:
                raise TooLarge


def limited_interpreter(module: Module, fuel: int) -> Interpreter:
    """For one run. Only a large module pays for being watched."""
    return Interpreter(module, fuel, WriteLimit(module) if may_be_large(module) else None)
