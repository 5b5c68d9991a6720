"""The arithmetic of `semantics/pointers.py`, as instructions on a fat pointer's words.

An access of a constant size makes one comparison, `distance < limit`. The distance is from the start
of the bounds. The limit does not depend on the address, and takes in the size of a declared space
too, whose trap is the same. In a loop over one array the limit is therefore hoisted, and the
distance is an induction variable.

Host bounds are never more than 2**63 - 1 bytes apart, since only `bound` and the caller make them.
Bounds in a declared space may be any words at all: they can be loaded from ordinary bytes.
"""

from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import I1, I64, READ, TAG, WRITE, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Stage, TrapKind

Words = tuple[Value, ...]
_MIDDLE = 1 << 63


def word(bits: int) -> Constant:
    return Constant(I64, bits)


class Arithmetic:
    """Emits before one instruction."""

    def __init__(self, module: Module, at: Instruction) -> None:
        self._module = module
        self.emit = Cursor(at, Stage.LOWERED).emit

    def integer(self, address: Value) -> Value:
        if isinstance(address, Instruction) and address.op.opcode is table.ADDR:
            return address.operands[1]
        if isinstance(address, Constant):
            return word(address.bits)
        return self.emit("ptrtoint", address)

    def moved(self, address: Value, distance: int) -> Value:
        return self.emit("offset", address, word(distance)) if distance else address

    def distance(self, words: Words) -> Value:
        """From the start of the bounds to the address, wrapping."""
        if words[0].type.is_host:
            return self.emit("ptrdiff", words[0], words[1])
        return self.emit("sub", self.integer(words[0]), words[1])

    def _extent(self, words: Words) -> Value:
        """The size of host bounds."""
        end = words[2]
        if isinstance(end, Instruction) and end.op.opcode is table.OFFSET and end.operands[0] is words[1]:
            return end.operands[1]
        return self.emit("ptrdiff", end, words[1])

    def _reach(self, address: Value, length: Value) -> Value:
        """The sum, or all ones if it does not fit."""
        emit = self.emit
        return emit("add", address, emit("umin", length, emit("xor", address, word(-1))))

    def bound(self, type: Type, words: Words, length: Value) -> Words:
        """The new start and end."""
        emit = self.emit
        if not type.bounds:
            if type.is_host:
                return words[0], emit("offset", words[0], emit("umin", length, word(_MIDDLE - 1)))
            address = self.integer(words[0])
            return address, self._reach(address, length)
        if type.is_host:
            address = emit("xor", self.distance(words), word(_MIDDLE))
            start: Value = word(_MIDDLE)
            end: Value = emit("xor", self._extent(words), word(_MIDDLE))
        else:
            address, start, end = self.integer(words[0]), words[1], words[2]
        start = emit("umax", address, start)
        end = emit("umax", start, emit("umin", self._reach(address, length), end))
        if type.is_host:
            return tuple(emit("offset", words[1], emit("xor", edge, word(_MIDDLE))) for edge in (start, end))
        return start, end

    def length(self, words: Words) -> Value:
        emit = self.emit
        if words[0].type.is_host:
            address, end = self.distance(words), self._extent(words)
        else:
            address = self.integer(words[0])
            end = emit("select", emit("icmp.ult", address, words[1]), word(0), words[2])
        return emit("sub", emit("umax", end, address), address)

    def has(self, rights: Value, right: int) -> Value:
        return self.emit("icmp.ne", self.emit("and", rights, word(right)), word(0))

    def check_rights(self, type: Type, words: Words, write: bool) -> None:
        if type.cap:
            self.emit("check", self.has(words[-1], TAG), attr=TrapKind.TAG)
            self.emit("check", self.has(words[-1], WRITE if write else READ), attr=TrapKind.PERMISSION)
        if write and not type.is_host and self._module.spaces[type.space].readonly:
            self.emit("check", Constant(I1, 0), attr=TrapKind.PERMISSION)

    def _require(self, predicate: str, x: Value, y: Value) -> None:
        self.emit("check", self.emit(predicate, x, y), attr=TrapKind.BOUNDS)

    def _end_in_space(self, type: Type, words: Words) -> Value:
        space = self._module.spaces[type.space]
        size = word(space.size) if space.max == space.size else self.emit("size", space)
        return self.emit("umin", words[2], size) if type.bounds else size

    def within(self, type: Type, words: Words, distance: Value, size: int) -> Value:
        """`size` is not 0. Without bounds, `distance` is from the start of the space."""
        emit = self.emit
        if type.is_host:
            room = self._extent(words)
        else:
            room = self._end_in_space(type, words)
            if type.bounds:
                room = emit("sub", room, emit("umin", words[1], room))
        if size > 1:
            room = emit("smax", emit("sub", room, word(size - 1)), word(0))
        return emit("icmp.ult", distance, room)

    def check_range(self, type: Type, words: Words, size: Value) -> None:
        if type.is_host:
            if not type.bounds:
                return
            address, end = self.distance(words), self._extent(words)
        else:
            address, end = self.integer(words[0]), self._end_in_space(type, words)
            if type.bounds:
                self._require("icmp.uge", address, words[1])
        self._require("icmp.ule", address, end)
        self._require("icmp.ule", size, self.emit("sub", end, address))
