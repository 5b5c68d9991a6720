"""Building code that may turn out not to be wanted."""

from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import I1, I64, Type
from assay.spec.ops import table
from assay.spec.semantics.concrete import evaluator

_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "udiv.unchecked": 1, "lshr": 0}


class Builder:
    """Makes detached instructions, folded and shared. Only those that `insert` reaches are ever inserted."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Value] = {}
        self._constants: dict[tuple[Type, int], Constant] = {}
        self._fresh: list[Instruction] = []

    def constant(self, type: Type, number: int) -> Constant:
        key = (type, number & type.mask)
        if key not in self._constants:
            self._constants[key] = Constant(*key)
        return self._constants[key]

    def __call__(self, name: str, *operands: Value | int, type: Type | None = None) -> Value:
        """An `int` takes the type of the first operand."""
        first = operands[0]
        assert isinstance(first, Value)
        values = [self._shared(each, first.type) for each in operands]
        op = table.OPS[name]
        if op.commutative and isinstance(values[0], Constant):
            values.reverse()
        last = values[-1]
        if isinstance(last, Constant) and len(values) == 2:
            if last.bits == _NEUTRAL.get(name):
                return values[0]
            if name == "mul" and not last.bits:
                return last
        key = (op, type, *values)
        if key not in self._made:
            made = Instruction(op, type or (I1 if op.opcode is table.ICMP else first.type), values)
            self._fresh.append(made)
            self._made[key] = made
            bits = [each.bits for each in values if isinstance(each, Constant)]
            if op.opcode.meaning is not None and len(bits) == len(values):
                self._made[key] = self.constant(made.type, evaluator(made.form)(*bits))
        return self._made[key]

    def _shared(self, value: Value | int, type: Type) -> Value:
        if isinstance(value, Constant):
            return self.constant(value.type, value.bits)
        return self.constant(type, value) if isinstance(value, int) else value

    def widen(self, value: Value, signed: bool = False) -> Value:
        return value if value.type is I64 else self("sext" if signed else "zext", value, type=I64)

    def insert(self, root: Value, position: Instruction) -> int:
        """Insert what `root` needs and is not yet inserted before a position, and count it."""
        needed = {root}
        for each in reversed(self._fresh):
            if each in needed:
                needed.update(each.operands)
        placed = [each.insert_before(position) for each in self._fresh if each in needed]
        self._fresh = [each for each in self._fresh if each not in needed]
        return len(placed)

    def discard(self) -> None:
        """Drop whatever was not inserted."""
        for each in self._fresh:
            each.set_operands(())
