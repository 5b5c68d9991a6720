"""Showing on the interpreter that a run never ends, by finding a state that repeats (Brent's algorithm).

Only what can steer the run must repeat: the values that a branch, an access, a call or a check may come to
use, and memory if the cycle reads it. A sum that is only ever added to does not count.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from assay.proofs.core.replay.memory_limit import TooLarge, WriteLimit
from assay.proofs.loops.control_flow import headers
from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.storage import Pointer, Storage
from assay.spec.interpreter.values import Poison
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import Instruction, Value, definition
from assay.spec.ir.module import Module
from assay.spec.ir.types import spell_name
from assay.spec.ops import table
from assay.spec.run.assertions import Run
from assay.spec.run.script import ScriptRunner

_MOST_BYTES = 1 << 20  # of an object that the cycle writes


class _StateRepeats(Exception):
    """Its text describes the state."""


def _only_computes(instruction: Instruction) -> bool:
    op = instruction.op
    return op.opcode in (table.PHI, table.SELECT) or (op.opcode.meaning is not None and not op.traps)


def _steering(executed: Iterable[Instruction]) -> set[Value]:
    ran = set(executed)
    pending = [each for each in ran if not _only_computes(each)]
    found = set[Value]()
    for instruction in pending:
        new = [each for each in instruction.operands if each not in found]
        found.update(new)
        pending += [source for each in new if (source := definition(each)) and source in ran]
    return found


def _contents(storage: Storage) -> tuple[Any, ...]:
    if storage.size > _MOST_BYTES:
        raise TooLarge
    states = storage.states and bytes(storage.states[: storage.size])
    return bytes(storage.data[: storage.size]), states, dict(storage.pieces)


class _CycleDetector(Watcher):
    """It raises `_StateRepeats`. It saves the state at a loop's header whenever the rounds have doubled."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._write_limit = WriteLimit(module)
        bodies = (each for each in module.functions.values() if not each.external)
        self.starts = {
            block.instructions[len(block.phis)]: block for each in bodies for block in headers(each)
        }
        self._rounds = 0
        self._saved: tuple[Instruction, int] | None = None  # with the depth of its frame
        self._values: dict[Value, Any] = {}
        self._executed: set[Instruction] = set()
        self._overwritten: dict[Storage, tuple[Any, ...]] = {}

    def _registers(self, start: Instruction, view: View) -> dict[Value, Any]:
        function = self.starts[start].function
        raw = ((value, view.raw(value)) for each in function.instructions() for value in each.results)
        return {value: Poison if isinstance(held, Poison) else held for value, held in raw}

    def _note(self, instruction: Instruction, view: View) -> None:
        self._executed.add(instruction)
        opcode, callee = instruction.op.opcode, instruction.callee
        leaves = opcode is table.RET and self._saved is not None and view.depth == self._saved[1]
        if leaves or opcode is table.GROW or (opcode is table.CALL and (callee is None or callee.external)):
            self._saved = None
        elif instruction.op.writes and opcode is not table.CALL:
            for pointer in (each for each in instruction.operands if each.type.is_pointer):
                space = self._module.spaces.get(pointer.type.space)
                held = view.raw(space or pointer)
                storage = held.object if isinstance(held, Pointer) else held
                if isinstance(storage, Storage) and storage not in self._overwritten:
                    self._overwritten[storage] = _contents(storage)

    def _compare(self, start: Instruction, view: View) -> None:
        block, steering, now = self.starts[start], _steering(self._executed), self._registers(start, view)
        if any(now[each] != before for each, before in self._values.items() if each in steering):
            return
        reads = any(each.op.reads and each.op.opcode is not table.CALL for each in self._executed)
        if reads and any(each.live and _contents(each) != was for each, was in self._overwritten.items()):
            return
        shown = (
            f"%{spell_name(x.name)} = {now[x]}"
            for x in block.phis
            if x in steering and x.name and isinstance(now[x], int)
        )
        place = f"`{block.name}` in @{spell_name(block.function.name)}"
        raise _StateRepeats(f"its state repeats at {', '.join((place, *shown))}")

    def executing(self, instruction: Instruction, view: View) -> None:
        self._write_limit.executing(instruction, view)
        if instruction in self.starts:
            if self._saved == (instruction, view.depth):
                self._compare(instruction, view)
            self._rounds += 1
            if self._rounds.bit_count() == 1:
                self._saved, self._values = (instruction, view.depth), self._registers(instruction, view)
                self._executed, self._overwritten = set(), {}
        if self._saved is not None:
            self._note(instruction, view)


def repeating_state(module: Module, run: Run, fuel: int) -> str | None:
    """It is described, if one is found. Raises `TooLarge`."""
    if not (detector := _CycleDetector(module)).starts:
        return None
    try:
        ScriptRunner(Interpreter(module, fuel, detector)).play(run)
    except _StateRepeats as state:
        return str(state)
    return None
