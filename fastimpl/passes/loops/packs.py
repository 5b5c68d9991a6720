"""Finding vector operations that compute several scalar values of a loop at once.

A *lane* is a value of the loop in some iteration of a round. A *pack* is a planned operation that gives
one lane in each of the first places of a vector. The rest of that vector is junk. Planning changes no IR.

Where only the low bits of an integer are wanted, it is computed in that narrower type.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from assay.fastimpl.passes.editing.edges import PHI
from assay.fastimpl.passes.loops.main_loop import MainLoop
from assay.fastimpl.passes.loops.spans import Need
from assay.fastimpl.passes.loops.streams import Stream
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import F32, F64, I1, I8, I16, I32, I64, VECTOR_OF, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op

VECTOR_BYTES = 16
_DEEPEST = 40
_INTEGERS, _FLOATS = (I8, I16, I32, I64), (F32, F64)
# The lane types at which SSE has an instruction for an opcode, or nearly.
CHEAP: dict[str, Sequence[Type]] = {
    **dict.fromkeys(("add", "sub", "and", "or", "xor"), _INTEGERS),
    **dict.fromkeys(("smin", "smax", "umin", "umax", "icmp"), (I8, I16, I32)),
    **dict.fromkeys(("mul", "ashr"), (I16, I32)),
    **dict.fromkeys(("shl", "lshr", "rotl", "rotr"), (I16, I32, I64)),
    **dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "fsqrt", "fneg", "fabs", "fcopysign", "fcmp"), _FLOATS),
    **dict.fromkeys(("fceil", "ffloor", "ftrunc", "fnearest"), _FLOATS),
    "freeze": _INTEGERS + _FLOATS,
}
_CASTS = (table.ZEXT, table.SEXT, table.TRUNC, table.BITCAST, table.FPEXT, table.FPTRUNC)
_SHIFTS = (table.SHL, table.LSHR, table.ASHR, table.ROTL, table.ROTR)
_LOGIC = (table.AND, table.OR, table.XOR)
_KEEP_LOW_BITS = (table.ADD, table.SUB, table.MUL, *_LOGIC)  # whose low bits need no higher ones
_EXTENSIONS = {table.ZLOAD: "zext", table.SLOAD: "sext"}


class Unpackable(Exception):
    """There is no good vector form."""


class Lane(NamedTuple):
    value: Value
    iteration: int


Lanes = tuple[Lane, ...]


class Address(NamedTuple):
    stream: Stream
    distance: int


class Pack:
    """A `phi` is a counter: its operands are its start and its step. A `fixed` one is loop-invariant."""

    def __init__(self, op: Op | str, type: Type, *operands: Operand) -> None:
        self.op = table.OPS[op] if isinstance(op, str) else op
        self.type = type
        self.operands = operands
        self.fixed: bool = self.op is not PHI and all(
            isinstance(each, Value) or (isinstance(each, Pack) and each.fixed) for each in operands
        )


Operand = Pack | Address | Value


def integer_of(type: Type) -> Type:
    return VECTOR_OF[type].integers.lane


class Packer:
    """For rounds of `factor` iterations. The guard must meet `needs`, as well as the streams' own."""

    def __init__(self, main: MainLoop, factor: int) -> None:
        self._main = main
        self._factor = factor
        self._packs: dict[tuple[Lanes, Type], Operand] = {}
        self._depth = 0
        self.needs: list[Need] = []

    def vector(self, type: Type, lanes: Lanes) -> Type:
        if type not in VECTOR_OF or len(lanes) * type.size > VECTOR_BYTES:
            raise Unpackable
        return VECTOR_OF[type]

    def pack(self, lanes: Lanes, type: Type) -> Operand:
        """The lanes in their own type, or their low bits in a narrower one. An `i1` gives a mask."""
        if (lanes, type) not in self._packs:
            self._depth += 1
            if self._depth > _DEEPEST or any(each.value.type is not lanes[0].value.type for each in lanes):
                raise Unpackable
            self._packs[lanes, type] = self._make(lanes, type, self.vector(type, lanes))
            self._depth -= 1
        return self._packs[lanes, type]

    def _make(self, lanes: Lanes, type: Type, vector: Type) -> Operand:
        values = [each.value for each in lanes]
        if all(map(self._main.induction.is_invariant, values)):
            return self._fixed(values, vector)
        if (counter := self._counter(lanes, vector)) is not None:
            return counter
        first = values[0]
        if not isinstance(first, Instruction) or not all(self._alike(first, each) for each in values):
            raise Unpackable
        if first in self._main.streams.members:
            return self._load(lanes, first, type)
        own = first.type
        if own is I1:
            return self._mask(lanes, first, type)
        if own is not type:
            return self._low_bits(lanes, first, type) or self._resized(self.pack(lanes, own), own, type, "")
        return self._operation(lanes, first, type)

    def _alike(self, first: Instruction, other: Value) -> bool:
        return (
            isinstance(other, Instruction)
            and not self._main.induction.is_invariant(other)
            and other.op is first.op
            and other.attr is first.attr
            and [each.type for each in other.operands] == [each.type for each in first.operands]
        )

    def _operand(self, lanes: Lanes, index: int) -> Lanes:
        return tuple(Lane(value.operands[index], at) for value, at in lanes if isinstance(value, Instruction))

    def _resized(self, x: Operand, source: Type, target: Type, extension: str) -> Operand:
        if source is target:
            return x
        return Pack("trunc" if target.bits < source.bits else extension, VECTOR_OF[target], x)

    def _fixed(self, values: Sequence[Value], vector: Type) -> Operand:
        own, lane = values[0].type, vector.lane
        constants = [each.bits for each in values if type(each) is Constant]
        if len(constants) == len(values):
            return Constant(vector, vector.join(-bits if own is I1 else bits for bits in constants))
        cast = "sext" if own is I1 else "trunc"
        scalars: list[Operand] = [each if own is lane else Pack(cast, lane, each) for each in values]
        made = Pack("splat", vector, scalars[0])
        for place, (value, scalar) in enumerate(zip(values, scalars, strict=True)):
            if value is not values[0]:
                made = Pack("insert", vector, made, scalar, Constant(I8, place))
        return made

    def _counter(self, lanes: Lanes, vector: Type) -> Pack | None:
        """Where each lane is one induction variable's multiple, plus a constant."""
        if lanes[0].value.type not in _INTEGERS:
            return None
        places, kinds = [], set()
        for value, iteration in lanes:
            span = self._main.spans.of(value)
            if span is None or span.spread or span.needs or not isinstance(span.stride, Constant):
                return None
            places.append(span.constant + span.stride.bits * iteration)
            kinds.add((self._main.build("add", span.start, 0), span.stride.bits))
        if len(kinds) > 1:
            return None
        ((start, stride),) = kinds
        first = Pack("add", vector, self._fixed([start], vector), Constant(vector, vector.join(places)))
        if type(start) is Constant:
            first = Pack("add", vector, Constant(vector, vector.repeated(start.bits)), first.operands[1])
        return Pack(PHI, vector, first, Constant(vector, vector.repeated(stride * self._factor)))

    def address(self, lanes: Lanes) -> Address:
        """Of accesses that lie one after the other."""
        members = self._main.streams.members
        placed = [(members.get(value), at) for value, at in lanes if isinstance(value, Instruction)]
        first, iteration = placed[0]
        assert first is not None
        for place, (member, at) in enumerate(placed):
            if member is None or member.stream is not first.stream or member.size != first.size:
                raise Unpackable
            if member.at(at) != first.at(iteration) + place * first.size:
                raise Unpackable
        return Address(first.stream, first.at(iteration))

    def _load(self, lanes: Lanes, first: Instruction, type: Type) -> Operand:
        stored = first.attr if first.op.opcode in _EXTENSIONS else first.type
        member, vector = self._main.streams.members[first], self.vector(stored, lanes)
        if not member.stream.stride and all(each.value is first for each in lanes):
            scalar = Pack("load.unchecked", stored, Address(member.stream, member.distance))
            loaded = Pack("splat", vector, scalar)
        else:
            loaded = Pack("load.unchecked", vector, self.address(lanes))
            if len(lanes) < vector.lanes:  # a narrower load would spread one lane's poison to the others
                if member.stream.first.type.is_host:
                    raise Unpackable
                (need,) = member.needs
                self.needs.append(need._replace(size=need.size - member.size + VECTOR_BYTES))
        return self._resized(loaded, stored, type, _EXTENSIONS.get(first.op.opcode, ""))

    def _lanewise(self, lanes: Lanes, first: Instruction, type: Type) -> Pack:
        opcode = first.op.opcode
        if type not in CHEAP.get(opcode.name, ()):
            raise Unpackable
        operands = [self.pack(self._operand(lanes, index), type) for index in range(len(first.operands))]
        if opcode in _SHIFTS:
            counts = {each.bits if isinstance(each, Constant) else -1 for each, _ in self._operand(lanes, 1)}
            if len(counts) > 1 or not 0 <= min(counts) < type.bits:
                raise Unpackable
            operands[1] = Constant(VECTOR_OF[type], VECTOR_OF[type].repeated(min(counts)))
        if opcode is table.ICMP or opcode is table.FCMP:
            return Pack(first.op, VECTOR_OF[type].integers, *operands)
        return Pack(opcode.bare, VECTOR_OF[type], *operands)

    def _select(self, lanes: Lanes, type: Type) -> Pack:
        mask = self.pack(self._operand(lanes, 0), integer_of(type))
        return Pack(
            "blend", VECTOR_OF[type], mask, *(self.pack(self._operand(lanes, k), type) for k in (1, 2))
        )

    def _mask(self, lanes: Lanes, first: Instruction, type: Type) -> Operand:
        opcode = first.op.opcode
        if opcode in _LOGIC:
            return self._lanewise(lanes, first, type)
        if opcode is not table.ICMP and opcode is not table.FCMP:
            raise Unpackable
        compared = first.operands[0].type
        return self._resized(self._lanewise(lanes, first, compared), integer_of(compared), type, "sext")

    def _low_bits(self, lanes: Lanes, first: Instruction, type: Type) -> Operand | None:
        opcode = first.op.opcode
        if opcode is table.SHL:
            count = first.operands[1]
            narrows = type is not I8 and isinstance(count, Constant) and count.bits < type.bits
        else:
            narrows = opcode in _KEEP_LOW_BITS and type in CHEAP[opcode.name]
        if narrows:
            return self._lanewise(lanes, first, type)
        if opcode is table.SELECT:
            return self._select(lanes, type)
        if opcode is table.ZEXT or opcode is table.SEXT or opcode is table.TRUNC:
            return self._integer_cast(lanes, first, type)
        return None

    def _integer_cast(self, lanes: Lanes, first: Instruction, type: Type) -> Operand:
        source, operand = first.operands[0].type, self._operand(lanes, 0)
        if source is I1:
            mask, vector = self.pack(operand, type), VECTOR_OF[type]
            return mask if first.op.opcode is table.SEXT else Pack("sub", vector, Constant(vector, 0), mask)
        if source.bits >= type.bits:
            return self.pack(operand, type)
        return self._resized(self.pack(operand, source), source, type, first.op.name)

    def _operation(self, lanes: Lanes, first: Instruction, type: Type) -> Operand:
        opcode = first.op.opcode
        if opcode is table.SELECT:
            return self._select(lanes, type)
        if opcode is table.ZEXT or opcode is table.SEXT or opcode is table.TRUNC:
            return self._integer_cast(lanes, first, type)
        if first.op is PHI or not first.operands:
            raise Unpackable
        source = first.operands[0].type
        if (
            opcode in _CASTS
            or (opcode is table.SITOFP and source is I32)
            or (opcode is table.FPTOSI and type is I32)
        ):
            return Pack(first.op, VECTOR_OF[type], self.pack(self._operand(lanes, 0), source))
        return self._lanewise(lanes, first, type)
