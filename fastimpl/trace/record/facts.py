"""What the guards and checks so far have established.

A trace has no joins and its values never change, so a fact holds from its guard to the end of the
trace, through every iteration of the loop.
"""

from __future__ import annotations

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, Buffer
from assay.fastimpl.linear.ops import EQ, FIRST_FLOAT_COMPARISON, I1, MASKS, NE

# Two integers are equal, or one is less or greater as signed and, apart from that, as unsigned.
_EQUAL, _BOTH_LESS, _ONLY_SIGNED_LESS, _ONLY_UNSIGNED_LESS, _BOTH_GREATER = (1 << n for n in range(5))
_ANY = 31
_HOLDS_FOR = {EQ: _EQUAL}
for _less, _at_most, _greater, _at_least, _outcomes in (
    (ops.SLT, ops.SLE, ops.SGT, ops.SGE, _BOTH_LESS | _ONLY_SIGNED_LESS),
    (ops.ULT, ops.ULE, ops.UGT, ops.UGE, _BOTH_LESS | _ONLY_UNSIGNED_LESS),
):
    _HOLDS_FOR.update({_less: _outcomes, _at_most: _outcomes | _EQUAL})
    _HOLDS_FOR.update({_greater: _ANY ^ _outcomes ^ _EQUAL, _at_least: _ANY ^ _outcomes})
_HOLDS_FOR[NE] = _ANY ^ _EQUAL


def _both_ways(*pairs: tuple[int, int]) -> dict[int, int]:
    return {one: other for pair in pairs for one, other in (pair, pair[::-1])}


_MIRRORED = _both_ways((ops.SLT, ops.SGT), (ops.SLE, ops.SGE), (ops.ULT, ops.UGT), (ops.ULE, ops.UGE))
NEGATED = _both_ways(
    (EQ, NE), (ops.SLT, ops.SGE), (ops.SLE, ops.SGT), (ops.ULT, ops.UGE), (ops.ULE, ops.UGT),
    (ops.FOEQ, ops.FUNE), (ops.FONE, ops.FUEQ), (ops.FOLT, ops.FUGE), (ops.FOLE, ops.FUGT),
    (ops.FOGT, ops.FULE), (ops.FOGE, ops.FULT), (ops.FORD, ops.FUNO),
)  # fmt: skip
_SIGNED = frozenset((ops.SLT, ops.SLE, ops.SGT, ops.SGE))

Range = tuple[int, int]  # both ends belong to it


def _narrowed(opcode: int, known: Range, bound: int) -> Range:
    """The part of a range for which a comparison with a constant holds. It may be empty."""
    low, high = known
    if opcode == EQ:
        return max(low, bound), min(high, bound)
    if opcode == NE:
        return low + (low == bound), high - (high == bound)
    strict = not _HOLDS_FOR[opcode] & _EQUAL
    if _HOLDS_FOR[opcode] & _BOTH_LESS:
        return low, min(high, bound - strict)
    return max(low, bound + strict), high


class Facts:
    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self.constants: dict[int, int] = {}  # the constant that a value is known to equal
        self._outcomes: dict[tuple[int, int], int] = {}  # those still possible for two values
        self._unsigned: dict[int, Range] = {}
        self._signed: dict[int, Range] = {}

    def unsigned(self, ref: int) -> Range:
        buffer = self._buffer
        if ref in self._unsigned:
            return self._unsigned[ref]
        if buffer.opcodes[ref] == ops.ZEXT:
            return self.unsigned(buffer.first[ref])
        if buffer.opcodes[ref] == ops.AND and buffer.second[ref] < BIAS:
            return 0, buffer.bits[buffer.second[ref]]
        return 0, MASKS[buffer.types[ref] & 15]

    def _range(self, opcode: int, type: int, ref: int, constant: int) -> tuple[Range, int]:
        """The value's range and the constant, as the comparison reads them."""
        unsigned, bits = self.unsigned(ref), self._buffer.bits[constant]
        if opcode not in _SIGNED:
            return unsigned, bits
        greatest = MASKS[type] >> 1
        low, high = self._signed.get(ref, (-greatest - 1, greatest))
        if unsigned[1] <= greatest:
            low, high = max(low, unsigned[0]), min(high, unsigned[1])
        return (low, high), ops.signed(bits, type)

    def decide(self, opcode: int, type: int, x: int, y: int) -> bool | None:
        """The result of a comparison, if it is known. At most one operand is a constant."""
        if opcode >= FIRST_FLOAT_COMPARISON:
            return None
        if x < y:
            opcode, x, y = _MIRRORED.get(opcode, opcode), y, x
        possible = _EQUAL if x == y else self._outcomes.get((x, y), _ANY)
        for answer, asked in ((False, opcode), (True, NEGATED[opcode])):
            if not possible & _HOLDS_FOR[asked]:
                return answer
            if y < BIAS:
                low, high = _narrowed(asked, *self._range(asked, type, x, y))
                if low > high:
                    return answer
        return None

    def resolve(self, ref: int) -> int:
        """The constant that a value is known to be, or else the value."""
        buffer = self._buffer
        if buffer.opcodes[ref] in _HOLDS_FOR:  # it may be older than the guard that decides it
            known = self.decide(
                buffer.opcodes[ref], buffer.types[ref] >> 4, buffer.first[ref], buffer.second[ref]
            )
            if known is not None:
                return buffer.constant(I1, known)
        return self.constants.get(ref, ref)

    def learn(self, condition: int) -> None:
        """The condition is 1 from here on."""
        buffer = self._buffer
        self.constants[condition] = buffer.constant(I1, 1)
        opcode, type = buffer.opcodes[condition], buffer.types[condition] >> 4
        if opcode not in _HOLDS_FOR:
            return
        x, y = buffer.first[condition], buffer.second[condition]
        if x < y:
            opcode, x, y = _MIRRORED.get(opcode, opcode), y, x
        self._outcomes[x, y] = self._outcomes.get((x, y), _ANY) & _HOLDS_FOR[opcode]
        if y >= BIAS:
            return
        low, high = _narrowed(opcode, *self._range(opcode, type, x, y))
        if opcode in _SIGNED:
            self._signed[x] = low, high
        if 0 <= low <= high:
            self._limit(x, low, high)

    def _limit(self, ref: int, low: int, high: int) -> None:
        buffer, known = self._buffer, self.unsigned(ref)
        low, high = self._unsigned[ref] = max(low, known[0]), min(high, known[1])
        if low == high:
            self.constants[ref] = buffer.constant(buffer.types[ref] & 15, low)
        if buffer.opcodes[ref] == ops.ZEXT:
            self._limit(buffer.first[ref], low, high)
