"""Appending instructions to a function. Constants fold, so a constant expression becomes a number."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from assay.bridges.llvm.read.types import Unmodelled
from assay.bridges.llvm.translate.wide_integers import Halves, Word, by_halves, container
from assay.spec.ir.cursor import result_types
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.location import Locations
from assay.spec.ir.types import I1, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics.concrete import evaluator

_RIGHT_IDENTITY = {
    **dict.fromkeys(("add", "sub", "or", "xor", "shl", "lshr", "ashr"), 0),
    "mul": 1,
    "and": -1,
}


def bits_of(word: Word) -> int | None:
    """Those of a constant."""
    if isinstance(word, Halves):
        low, high = bits_of(word.low), bits_of(word.high)
        return None if low is None or high is None else low | high << word.low.type.bits
    return word.bits if isinstance(word, Constant) else None


def flattened(words: Iterable[Word]) -> Iterator[Value]:
    for word in words:
        yield from flattened((word.low, word.high)) if isinstance(word, Halves) else (word,)


class Emitter:
    """An integer of more than `widest` bits is split into halves."""

    def __init__(self, function: Function, widest: int) -> None:
        self.function = function
        self.block = function.add_block("entry")
        self.locations: Locations = ()
        self._widest = widest

    def value_types(self, types: Iterable[Type]) -> tuple[Type, ...]:
        return tuple(each.type for each in flattened(map(self.poison, types)))

    def gathered(self, type: Type, values: Iterator[Value]) -> Word:
        """The word that the next of these values make up."""
        if type.bits <= self._widest:
            return next(values)
        half = container(type.bits // 2)
        return Halves(self.gathered(half, values), self.gathered(half, values))

    def constant(self, type: Type, bits: int) -> Word:
        if type.bits <= self._widest:
            return Constant(type, bits)
        half = container(type.bits // 2)
        return Halves(self.constant(half, bits), self.constant(half, bits >> half.bits))

    def poison(self, type: Type) -> Word:
        if type.bits <= self._widest:
            return PoisonConstant(type)
        return Halves(*(self.poison(container(type.bits // 2)) for _ in range(2)))

    def emit(self, name: str, *operands: Word, type: Type | None = None, attr: Any = None) -> Instruction:
        """As it is, on the halves of any wide operand."""
        op, values = table.OPS[name], list(flattened(operands))
        return self.block.append(
            Instruction(op, result_types(op, values, type, attr), values, attr, self.locations)
        )

    def op(self, name: str, *operands: Word | int, to: Type | None = None) -> Word:
        """An operation on numbers. A plain number takes the type of the other operand."""
        type = next(each.type for each in reversed(operands) if not isinstance(each, int))
        words = [self.constant(type, each) if isinstance(each, int) else each for each in operands]
        known, op = [bits_of(each) for each in words], table.OPS[name]
        if name == "select" and known[0] is not None:
            return words[2 - known[0]]
        if None not in known and op.deterministic and (to is None or to.bits <= 64):
            folded = evaluator(Form(op, type, to))(*known)
            if isinstance(folded, int):
                return self.constant(to or (I1 if "cmp" in name else type), folded)
        if name in _RIGHT_IDENTITY:
            identity = _RIGHT_IDENTITY[name] & type.mask
            if known[1] == identity or (op.commutative and known[0] == identity):
                return words[known[1] != identity]
        if to is not None and max(type.bits, to.bits) > 64 and (type.is_float or to.is_float):
            raise Unmodelled("a conversion between a float and an integer of more than 64 bits")
        return by_halves(self, name, words) if type.bits > self._widest else self.emit(name, *words, type=to)

    def resize(self, x: Word, type: Type, signed: bool = False) -> Word:
        if x.type is type:
            return x
        if (bits := bits_of(x)) is not None:
            return self.constant(type, x.type.signed(bits) if signed else bits)
        if type.bits < x.type.bits:
            return self.resize(x.low, type) if isinstance(x, Halves) else self.op("trunc", x, to=type)
        if type.bits <= self._widest:
            return self.op("sext" if signed else "zext", x, to=type)
        low = self.resize(x, container(type.bits // 2), signed)
        return Halves(low, self.op("ashr", low, low.type.bits - 1) if signed else self.op("and", low, 0))

    def truth(self, holds: bool) -> Word:
        return Constant(I1, int(holds))

    def negate(self, p: Word) -> Word:
        return self.op("xor", p, 1)

    def both(self, first: Word, *others: Word) -> Word:
        """Poison in a later condition counts only if the earlier ones hold."""
        for other in others:
            if bits_of(other) is None:
                first = self.op("select", first, other, 0)
            elif not bits_of(other):
                return other
        return first

    def either(self, first: Word, *others: Word) -> Word:
        for other in others:
            if bits_of(other) is None:
                first = self.op("select", first, 1, other)
            elif bits_of(other):
                return other
        return first

    def has(self, x: Word, mask: int) -> Word:
        return self.op("icmp.ne", self.op("and", x, int(mask)), 0) if mask else self.truth(False)

    def poison_if(self, condition: Word, x: Word, reason: str) -> Word:
        """The operation that makes the poison has the reason as its name."""
        if bits_of(condition) == 0:
            return x
        flag = self.emit("add.unchecked.u", condition, self.truth(True))
        flag.name = f" {reason}"
        return self.op("select", flag, x, x)

    def phi(self, block: Block, type: Type) -> Word:
        phis = (
            Instruction(table.PHI.bare, each, (), None, self.locations) for each in self.value_types([type])
        )
        return self.gathered(type, map(block.append, phis))

    def feed(self, phis: Sequence[Word], values: Sequence[Word]) -> None:
        """Give phis their values for the edge from the present block."""
        for phi, value in zip(flattened(phis), flattened(values), strict=True):
            assert isinstance(phi, Instruction)
            phi.add_incoming(value, self.block)

    def jump(
        self, target: Block, phis: Sequence[Word], values: Sequence[Word], when: Word | None = None
    ) -> None:
        """With a condition, go on in a new block where it fails."""
        self.feed(phis, values)
        if when is None:
            self.emit("br", target)
        else:
            self.emit("br", when, target, rest := self.function.add_block())
            self.block = rest
