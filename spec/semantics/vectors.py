"""The meanings of the operations on vectors, as scalar operations on their lanes.

A lane-wise operation has no definition here: it is its scalar form, once for each lane. The others are
short scalar programs. So poison and open choices need no rules of their own, and whoever can perform
a scalar operation, on numbers, terms or code, can perform these.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Generic, Protocol, TypeVar

from assay.spec.ir.types import I1, I8, I32, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Opcode
from assay.spec.semantics.algebra import value_range
from assay.spec.semantics.concrete import evaluator

V = TypeVar("V")


class Scalars(Protocol[V]):
    def constant(self, type: Type, bits: int) -> V: ...
    def operate(self, form: Form, *operands: V) -> V: ...

    def known(self, value: V) -> int | None:
        """Its bits, if they are certain. It is only a short cut."""


class _Lanes(Generic[V]):
    """Each operand and result is a list of lanes. A scalar has one."""

    def __init__(self, scalars: Scalars[V], form: Form) -> None:
        self._scalars = scalars
        self._form = form
        self._lane = form.type.lane
        self._target = form.target or form.type

    def _do(self, name: str, type: Type, *operands: V) -> V:
        return self._scalars.operate(Form(table.OPS[name], type), *operands)

    def _by(self, name: str, type: Type, x: V, bits: int) -> V:
        return self._do(name, type, x, self._scalars.constant(type, bits & type.mask))

    def _cast(self, name: str, x: V, source: Type, target: Type) -> V:
        return x if source is target else self._scalars.operate(Form(table.OPS[name], source, target), x)

    def lanewise(self, *operands: Sequence[V]) -> list[V]:
        """A comparison gives all ones for 1. A cast converts as many lanes as both types have."""
        op, type, target = self._form
        form, count = Form(op, type.lane, target and target.lane), self._target.lanes
        lanes = [self._scalars.operate(form, *each) for each in list(zip(*operands, strict=True))[:count]]
        if op.opcode is table.ICMP or op.opcode is table.FCMP:
            return [self._cast("sext", each, form.result_types[0], type.integers.lane) for each in lanes]
        return lanes + [self._scalars.constant(self._target.lane, 0)] * (count - len(lanes))

    def bitcast(self, x: Sequence[V]) -> list[V]:
        source, target = self._form.type.integers.lane, self._target.integers.lane
        lanes = [self._cast("bitcast", each, self._lane, source) for each in x]
        if target.bits < source.bits:
            places = range(0, source.bits, target.bits)
            parts = [self._by("lshr", source, each, place) for each in lanes for place in places]
            lanes = [self._cast("trunc", each, source, target) for each in parts]
        elif target.bits > source.bits:
            wide, count = (
                [self._cast("zext", each, source, target) for each in lanes],
                target.size // source.size,
            )
            parts = [self._by("shl", target, each, at % count * source.bits) for at, each in enumerate(wide)]
            lanes = [self._any(target, parts[at : at + count]) for at in range(0, len(parts), count)]
        return [self._cast("bitcast", each, target, self._target.lane) for each in lanes]

    def _any(self, type: Type, parts: Sequence[V]) -> V:
        return reduce(lambda x, y: self._do("or", type, x, y), parts)

    # Moving lanes.

    def _at(self, type: Type, index: V, place: int, there: V, elsewhere: V) -> V:
        known = self._scalars.known(index)
        if known is not None:
            return there if known == place else elsewhere
        return self._do("select", self._lane, self._by("icmp.eq", type, index, place), there, elsewhere)

    def _pick(self, type: Type, index: V, lanes: Sequence[V]) -> V:
        """0 if there is no such lane."""
        found = self._scalars.constant(self._lane, 0)
        for place, lane in enumerate(lanes):
            found = self._at(type, index, place, lane, found)
        return found

    def _wrapped(self, index: V) -> V:
        known, last = self._scalars.known(index), self._form.type.lanes - 1
        return self._by("and", I8, index, last) if known is None else self._scalars.constant(I8, known & last)

    def splat(self, x: Sequence[V]) -> list[V]:
        return [x[0]] * self._form.type.lanes

    def extract(self, x: Sequence[V], index: Sequence[V]) -> list[V]:
        return [self._pick(I8, self._wrapped(index[0]), x)]

    def insert(self, x: Sequence[V], new: Sequence[V], index: Sequence[V]) -> list[V]:
        wrapped = self._wrapped(index[0])
        return [self._at(I8, wrapped, place, new[0], old) for place, old in enumerate(x)]

    def shuffle(self, x: Sequence[V], y: Sequence[V], indices: Sequence[V]) -> list[V]:
        return [self._pick(self._form.type.integers.lane, each, [*x, *y]) for each in indices]

    def blend(self, mask: Sequence[V], x: Sequence[V], y: Sequence[V]) -> list[V]:
        signs = [self._by("icmp.slt", self._form.type.integers.lane, each, 0) for each in mask]
        return [self._do("select", self._lane, sign, x[at], y[at]) for at, sign in enumerate(signs)]

    def bitmask(self, x: Sequence[V]) -> list[V]:
        signs = [self._cast("zext", self._by("icmp.slt", self._lane, each, 0), I1, I32) for each in x]
        return [self._any(I32, [self._by("shl", I32, each, place) for place, each in enumerate(signs)])]

    # Arithmetic on short lanes, which is exact in 32 bits.

    def _exact(self, name: str, x: Sequence[V], y: Sequence[V], signed: bool) -> list[V]:
        wide = [
            [self._cast("sext" if signed else "zext", each, self._lane, I32) for each in v] for v in (x, y)
        ]
        return [self._do(name, I32, left, right) for left, right in zip(wide[0], wide[1], strict=True)]

    def _saturated(self, lanes: Sequence[V], type: Type, signed: bool) -> list[V]:
        least, greatest = value_range(self._target.lane.bits, signed)
        clamped = [self._by("smin", type, self._by("smax", type, each, least), greatest) for each in lanes]
        return [self._cast("trunc", each, type, self._target.lane) for each in clamped]

    def _rounded(self, lanes: Sequence[V], places: int) -> list[V]:
        return [self._by("ashr", I32, self._by("add", I32, each, 1 << places - 1), places) for each in lanes]

    def saturating(self, x: Sequence[V], y: Sequence[V]) -> list[V]:
        op = self._form.op
        return self._saturated(
            self._exact(op.opcode.name.removesuffix("sat"), x, y, op.signed), I32, op.signed
        )

    def average(self, x: Sequence[V], y: Sequence[V]) -> list[V]:
        return self._saturated(self._rounded(self._exact("add", x, y, False), 1), I32, False)

    def fixed_point_product(self, x: Sequence[V], y: Sequence[V]) -> list[V]:
        return self._saturated(self._rounded(self._exact("mul", x, y, True), 15), I32, True)

    def dot(self, x: Sequence[V], y: Sequence[V]) -> list[V]:
        products = self._exact("mul", x, y, True)
        return [self._do("add", I32, products[at], products[at + 1]) for at in range(0, len(products), 2)]

    def narrow(self, x: Sequence[V], y: Sequence[V]) -> list[V]:
        return self._saturated([*x, *y], self._lane, self._form.op.signed)


_MEANINGS: dict[Opcode, str] = {
    table.BITCAST: "bitcast",
    table.SPLAT: "splat",
    table.EXTRACT: "extract",
    table.INSERT: "insert",
    table.SHUFFLE: "shuffle",
    table.BLEND: "blend",
    table.BITMASK: "bitmask",
    table.ADDSAT: "saturating",
    table.SUBSAT: "saturating",
    table.AVERAGE: "average",
    table.MULQ: "fixed_point_product",
    table.DOT: "dot",
    table.NARROW: "narrow",
}


def by_lanes(scalars: Scalars[V], form: Form, operands: Sequence[Sequence[V]]) -> list[V]:
    """The lanes of the result of an instruction that `is_by_lanes`."""
    meaning: Callable[..., list[V]] = getattr(
        _Lanes(scalars, form), _MEANINGS.get(form.op.opcode, "lanewise")
    )
    return meaning(*operands)


class _Bits:
    def constant(self, type: Type, bits: int) -> int:
        return bits

    def operate(self, form: Form, *operands: int) -> int:
        bits: int | None = evaluator(form)(*operands)
        return bits or 0

    def known(self, value: int) -> int:
        return value


def fold(form: Form, *operands: int) -> int:
    """The result's bits, from the operands'. A poison lane may be any value, and becomes 0."""
    lanes = [type.split(bits) for type, bits in zip(form.operand_types, operands, strict=True)]
    return form.result_types[0].join(by_lanes(_Bits(), form, lanes))
