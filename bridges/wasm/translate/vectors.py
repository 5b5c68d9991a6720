"""Translating SIMD. Every `v128` on the stack has one type, which an operator casts to its own shape."""

from __future__ import annotations

from collections.abc import Callable

from assay.bridges.wasm.binary.types import V128
from assay.bridges.wasm.simd import FORMS, SHIFTS
from assay.bridges.wasm.translate.calls import Calls
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import (
    I1,
    I8,
    I8X16,
    I16X8,
    I32,
    I64,
    I64X2,
    NUMBER_NAMED,
    VECTOR_OF,
    VOID,
    Type,
)
from assay.spec.ops import table
from assay.spec.ops.table import OPS

_BITCAST = table.BITCAST.bare
_EXTENSIONS = {"s": "sext", "u": "zext"}  # by the last letter of an operator


def _uniform(type: Type, lane: int) -> Constant:
    return Constant(type, type.repeated(lane))


def _widened(type: Type) -> Type:
    return VECTOR_OF[NUMBER_NAMED[f"i{2 * type.lane.bits}"]]


class Vectors(Calls):
    def _cast(self, value: Value, target: Type) -> Value:
        """From a value on the stack to an operand, or back."""
        if type(value) is Instruction and value.op is _BITCAST and value.type.is_vector:
            value = value.operands[0]
        if value.type is target:
            return value
        if type(value) is Constant:
            return Constant(target, value.bits & target.mask)
        return self.convert(_BITCAST, target, value) if target.is_vector else self._do("trunc", target, value)

    def _do(self, name: str, type: Type, *operands: Value) -> Value:
        return self.emit(OPS[name], type, *operands)

    def _push(self, value: Value) -> None:
        self.stack.append(self._cast(value, V128) if value.type.is_vector else value)

    def _pop(self, type: Type) -> Value:
        return self._cast(self.stack.pop(), type)

    # Operators with immediates.

    def shuffle(self, indices: bytes) -> None:
        x, y = [self._cast(each, I8X16) for each in self.take(2)]
        self._push(self._do("shuffle", I8X16, x, y, Constant(I8X16, I8X16.join(indices))))

    def extract_lane(self, lane: int) -> None:
        type = self.operator.narrow
        value = self._do("extract", type.lane, self._pop(type), Constant(I8, lane))
        extension = _EXTENSIONS.get(self.operator.name[-1])
        self._push(self._do(extension, I32, value) if extension else value)

    def replace_lane(self, lane: int) -> None:
        type = self.operator.narrow
        new = self._pop(type.lane)
        self._push(self._do("insert", type, self._pop(type), new, Constant(I8, lane)))

    def load_part(self, immediate: tuple[int, int, int]) -> None:
        part, action = self.operator.narrow, self.operator.ir
        type, value = VECTOR_OF[part], self._do("load", part, self.pop_address(immediate))
        if action.endswith("splat"):
            self._push(self._do("splat", type, value))
            return
        value = self._do("insert", type, Constant(type, 0), value, Constant(I8, 0))
        if extension := _EXTENSIONS.get(action[-1]):
            lanes = VECTOR_OF[NUMBER_NAMED[action.replace("load", "i").partition("x")[0]]]
            value = self._do(extension, _widened(lanes), self._cast(value, lanes))
        self._push(value)

    def load_lane(self, immediate: tuple[tuple[int, int, int], int]) -> None:
        part = self.operator.narrow
        vector = self._pop(VECTOR_OF[part])
        new = self.emit(table.LOAD.bare, part, self.pop_address(immediate[0]))
        self._push(self._do("insert", vector.type, vector, new, Constant(I8, immediate[1])))

    def store_lane(self, immediate: tuple[tuple[int, int, int], int]) -> None:
        part = self.operator.narrow
        value = self._do("extract", part, self._pop(VECTOR_OF[part]), Constant(I8, immediate[1]))
        self.emit(table.STORE.bare, VOID, value, self.pop_address(immediate[0]))

    # The others. Each is given the operator's shape, and its operands in that shape.

    def vector(self, _: object) -> None:
        operator = self.operator
        type, operands = operator.narrow, self.take(len(operator.params))
        operands = [self._cast(each, type) if each.type is V128 else each for each in operands]
        self._push(_EXPANSIONS[operator.ir](self, type, operands))

    def _lane(self, type: Type, number: Value) -> Value:
        return (
            self._do("zext", I64, number)
            if number.type.bits < type.lane.bits
            else self._cast(number, type.lane)
        )

    def direct(self, type: Type, operands: list[Value]) -> Value:
        form = FORMS[self.operator.name]
        operands = [each if each.type.is_vector else self._lane(type, each) for each in operands]
        return self.emit(form.op, form.result_types[0], *operands)

    def shift(self, type: Type, operands: list[Value]) -> Value:
        x, count = operands
        if isinstance(count, Constant):
            counts: Value = _uniform(type, count.bits % type.lane.bits)
        else:
            counts = self._do("splat", type, self._lane(type, count))
        return self._do(SHIFTS[self.operator.name.partition(".")[2]], type, x, counts)

    def swizzle(self, type: Type, operands: list[Value]) -> Value:
        return self._do("shuffle", type, operands[0], Constant(type, 0), operands[1])

    def bitwise(self, type: Type, operands: list[Value]) -> Value:
        return self._do(self.operator.ir, type, *operands)

    def inverse(self, type: Type, operands: list[Value]) -> Value:
        return self._do("xor", type, operands[0], Constant(type, type.mask))

    def without(self, type: Type, operands: list[Value]) -> Value:
        return self._do("and", type, operands[0], self.inverse(type, operands[1:]))

    def select_bits(self, type: Type, operands: list[Value]) -> Value:
        x, y, mask = operands
        return self._do("or", type, self._do("and", type, x, mask), self.without(type, [y, mask]))

    def test_lanes(self, type: Type, operands: list[Value]) -> Value:
        zeros = self._do("bitmask", I32, self._do("icmp.eq", type, operands[0], Constant(type, 0)))
        test, bits = ("icmp.eq", 0) if self.operator.ir == "all" else ("icmp.ne", (1 << type.lanes) - 1)
        return self.convert(table.ZEXT.bare, I32, self._do(test, I1, zeros, Constant(I32, bits)))

    def negation(self, type: Type, operands: list[Value]) -> Value:
        return self._do("sub", type, Constant(type, 0), operands[0])

    def magnitude(self, type: Type, operands: list[Value]) -> Value:
        return self._do("smax", type, operands[0], self.negation(type, operands))

    def pseudo_extreme(self, type: Type, operands: list[Value]) -> Value:
        x, y = operands
        order = (y, x) if self.operator.ir == "pmin" else (x, y)
        return self._do("blend", type, self._do("fcmp.olt", type.integers, *order), y, x)

    def extension(self, type: Type, operands: list[Value]) -> Value:
        name, x = self.operator.name, operands[0]
        if "high" in name:
            upper = Constant(I64X2, I64X2.repeated(1))
            x = self._cast(self._do("shuffle", I64X2, halves := self._cast(x, I64X2), halves, upper), type)
        return self._do(_EXTENSIONS[name[-1]], _widened(type), x)

    def extended_product(self, type: Type, operands: list[Value]) -> Value:
        return self._do("mul", _widened(type), *[self.extension(type, [each]) for each in operands])

    def pairwise_sum(self, type: Type, operands: list[Value]) -> Value:
        wide, signed = _widened(type), self.operator.name[-1] == "s"
        if signed and type is I16X8:
            return self._do("dot", wide, operands[0], _uniform(type, 1))
        x, half, shift = (
            self._cast(operands[0], wide),
            _uniform(wide, type.lane.bits),
            "ashr" if signed else "lshr",
        )
        low = self._do(shift, wide, self._do("shl", wide, x, half), half)
        return self._do("add", wide, low, self._do(shift, wide, x, half))


_EXPANSIONS: dict[str, Callable[[Vectors, Type, list[Value]], Value]] = {
    name: expansion
    for names, expansion in (
        ("direct", Vectors.direct),
        ("shift", Vectors.shift),
        ("swizzle", Vectors.swizzle),
        ("and or xor", Vectors.bitwise),
        ("not", Vectors.inverse),
        ("andnot", Vectors.without),
        ("bitselect", Vectors.select_bits),
        ("any all", Vectors.test_lanes),
        ("neg", Vectors.negation),
        ("abs", Vectors.magnitude),
        ("pmin pmax", Vectors.pseudo_extreme),
        ("extend", Vectors.extension),
        ("extmul", Vectors.extended_product),
        ("extadd", Vectors.pairwise_sum),
    )
    for name in names.split()
}
