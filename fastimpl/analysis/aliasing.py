"""Which accesses may touch the same bytes. For the lowered stage, where fields have become offsets.

Two accesses are apart if they are in different spaces, in different host objects, or at different
constant distances from one pointer. A slot is *captured* if its address may be kept anywhere: stored,
returned, merged by a phi, or passed to a function that may do so. Until then no other pointer and no
call can reach it, but for a call that it is passed to, and that one is held to `in` and `out`.
"""

from __future__ import annotations

from typing import NamedTuple

from assay.fastimpl.analysis.cache import Analyses, Analysis
from assay.fastimpl.analysis.calls import CALL_GRAPH, HOST, called
from assay.fastimpl.analysis.loops import LOOPS
from assay.spec.ir.effects import accesses
from assay.spec.ir.graph import Constant, Direction, Function, Instruction, Parameter, Value
from assay.spec.ir.module import Global, Module
from assay.spec.ops import table

_OFFSET, _ADDR, _ADD, _SLOT = table.OFFSET.bare, table.ADDR.bare, table.ADD, table.SLOT.bare
_MOST_STEPS = 6
_WRAP, _HALF = 1 << 64, 1 << 63


class Place(NamedTuple):
    """The address `base + index + offset`, wrapping. Where `base` is None, the start of the space."""

    space: str
    base: Value | None
    index: Value | None  # type: ignore[assignment]
    offset: int  # signed


def locate(pointer: Value) -> Place:
    base: Value | None = pointer
    index = None
    offset = 0
    for _ in range(_MOST_STEPS):
        if type(base) is not Instruction or not (base.op is _OFFSET or base.op is _ADDR):
            break
        step = base.operands[1]
        if type(step) is Constant:
            offset += step.bits
        elif index is not None:
            break
        elif type(step) is Instruction and step.op.opcode is _ADD and type(step.operands[1]) is Constant:
            index = step.operands[0]
            offset += step.operands[1].bits
        else:
            index = step
        base = base.operands[0] if base.op is _OFFSET else None
    if type(base) is Constant and not base.type.is_host:
        offset += base.bits
        base = None
    return Place(pointer.type.space, base, index, (offset + _HALF) % _WRAP - _HALF)


def always_there(place: Place, size: int, module: Module) -> bool:
    """Whether these bytes exist wherever their address does."""
    base = place.base
    if base is None:
        extent = module.spaces[place.space].size
    elif type(base) is Global:
        extent = base.size
    elif type(base) is Instruction and base.op is _SLOT:
        extent = base.attr
    else:
        return False
    return place.index is None and 0 <= place.offset <= extent - size


class _Uses(NamedTuple):
    """What becomes of a host pointer and those derived from it."""

    accessed: bool
    escapes: list[tuple[Instruction, int]]


def _uses_of(pointer: Value) -> _Uses:
    accessed = False
    escapes = []
    derived = [pointer]
    for each in derived:
        for user, index in each.uses:
            opcode = user.op.opcode
            if opcode is table.OFFSET:
                derived.append(user)
            elif accesses(user) and not (opcode is table.STORE and index == 0):
                accessed = True
            elif opcode is not table.ICMP and opcode is not table.PTRDIFF:
                escapes.append((user, index))
    return _Uses(accessed, escapes)


class Aliasing:
    """It stays true while a pass only removes, moves and shares instructions."""

    def __init__(self, function: Function, analyses: Analyses) -> None:
        self._function = function
        self._analyses = analyses
        self._objects: dict[Value, Value] = {}
        self._formals: dict[Parameter, _Uses] = {}
        self.captures: dict[Value, set[Instruction]] = {}  # by slot, the instructions that capture it
        at = function.entry.first
        while at is not None:
            if at.op is _SLOT:
                self.captures[at] = {user for user, index in _uses_of(at).escapes if self._keeps(user, index)}
            at = at.next

    def _formal(self, parameter: Parameter) -> _Uses:
        if parameter not in self._formals:
            self._formals[parameter] = _uses_of(parameter)
        return self._formals[parameter]

    def _keeps(self, user: Instruction, index: int) -> bool:
        callee = user.callee
        return callee is None or callee.external or bool(self._formal(callee.params[index - 1]).escapes)

    def object_of(self, pointer: Value) -> Value:
        """The host pointer that this one is an offset of."""
        path = []
        while type(pointer) is Instruction and pointer.op is _OFFSET:
            path.append(pointer)
            pointer = self._objects.get(pointer) or pointer.operands[0]
        self._objects.update(dict.fromkeys(path, pointer))
        return pointer

    def slot_of(self, place: Place) -> Value | None:
        if place.space != HOST or place.base is None or not self.captures:
            return None
        found = self.object_of(place.base)
        return found if found in self.captures else None

    def _different_objects(self, x: Value, y: Value) -> bool:
        x, y = self.object_of(x), self.object_of(y)
        if x is y:
            return False
        for one, other in ((x, y), (y, x)):
            if one in self.captures and (
                not self.captures[one] or other in self.captures or type(other) in (Global, Parameter)
            ):
                return True
        return type(x) is Global and type(y) is Global

    def may_overlap(self, place: Place, size: int, pointer: Value, other_size: int | Value) -> bool:
        if pointer.type.space != place.space:
            return False
        other = locate(pointer)
        if other.base is place.base and other.index is place.index:
            if type(other_size) is Constant:
                other_size = other_size.bits
            distance = (other.offset - place.offset) % _WRAP
            return not isinstance(other_size, int) or distance < size or distance + other_size > _WRAP
        if place.space != HOST or place.base is None or other.base is None:
            return True
        return not self._different_objects(place.base, other.base)

    def _call_reaches(self, call: Instruction, place: Place, write: bool) -> bool:
        callee = call.callee
        if callee is not None and callee.pure:
            return False
        graph = self._analyses.get(CALL_GRAPH, self._function)
        effects = graph.effects[called(call)]
        if not (effects.writes if write else effects.reads) & graph.bit[place.space]:
            return False
        slot = self.slot_of(place)
        if slot is None or (self.captures[slot] and not self._captures_first(call, slot)):
            return True
        excluded = Direction.IN if write else Direction.OUT
        for index, argument in enumerate(call.operands[1:]):
            if argument.type.is_host and self.object_of(argument) is slot:
                if callee is None or callee.external:
                    return True
                formal = callee.params[index]
                if formal.direction is not excluded and any(self._formal(formal)):
                    return True
        return False

    def _captures_first(self, call: Instruction, slot: Value) -> bool:
        """Whether the slot is sure to be uncaptured when the call starts."""
        if self.captures[slot] != {call}:
            return False
        loops = self._analyses.get(LOOPS, self._function)
        return not loops.irreducible and call.block not in loops.innermost

    def may_touch(self, instruction: Instruction, place: Place, size: int, write: bool) -> bool:
        """Whether an instruction may write these bytes, or, if not `write`, read them."""
        if instruction.op.opcode is table.CALL:
            return self._call_reaches(instruction, place, write)
        for pointer, length, writes in accesses(instruction):
            if writes is write and self.may_overlap(place, size, pointer, length):
                return True
        return False

    def may_grow(self, instruction: Instruction, space: Value) -> bool:
        if instruction.op.opcode is table.CALL:
            graph = self._analyses.get(CALL_GRAPH, self._function)
            return bool(graph.effects[called(instruction)].grows & graph.bit[space.name])
        return instruction.op.opcode is table.GROW and instruction.operands[0] is space


ALIASING: Analysis[Aliasing] = Analysis("aliasing", Aliasing, lambda aliasing, _: aliasing.captures)
