"""Deep expressions over a few inputs, built from the result down, for a compiler's peepholes and selectors.

Such code looks through several operations at once, so it needs operands that recur, constants of particular
shapes, and the idioms that stand for one instruction. Nothing here can fail, or be poison.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from assay.oracle.generate.boundaries import near, number
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.arithmetic import NUMBER_OPCODES, can_fail, safe_operand
from assay.oracle.generate.statements.vectors import permutation
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.types import I1, I8, I8X16, I32, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Mode, Opcode, Role

_COUNTED = (table.SHL, table.LSHR, table.ASHR, table.ROTL, table.ROTR)
_DIVISIONS = (table.SDIV, table.UDIV, table.SREM, table.UREM)
_COMMON = (table.ADD, table.SUB, table.AND, table.OR, table.XOR, table.ICMP, table.SELECT, table.SHUFFLE)
_CASTS = (table.BITCAST, table.ZEXT, table.SEXT, table.TRUNC)
OPCODES = (*NUMBER_OPCODES, *table.ON_LANES, *_COMMON, *_COMMON, *_COUNTED[:3], *_CASTS, *_CASTS)
REDUCING = ("add", "add", "sub", "and", "or", "xor", "mul", "smin", "smax", "umin", "umax")


@cache
def _forms(opcode: Opcode, result: Type, types: tuple[Type, ...]) -> list[Form]:
    return [
        form
        for op in opcode.ops
        if not can_fail(op) or (opcode in _DIVISIONS and op.mode is not Mode.UNCHECKED)
        for form in op.forms(types)
        if tuple(form.result_types) == (result,) and form.type in types
    ]


class Expressions:
    """Every node may become an operand again.

    `leaf` gives an input of any of the types but `i1`, and for the same draws another if its number differs.
    """

    def __init__(
        self, s: Scope, types: Sequence[Type], opcodes: Sequence[Opcode], leaf: Callable[[Type, int], Value]
    ) -> None:
        self._s = s
        self._types = tuple(dict.fromkeys([*types, I1]))
        self._numbers = [each for each in types if not each.is_vector]
        self._opcodes = opcodes
        self._leaf = leaf
        self._twin = 0
        self._nodes: list[Value] = []
        self._lanes: list[int] = []  # of earlier constants

    def _lane(self, type: Type) -> int:
        rng = self._s.rng
        if type.is_int and self._lanes and rng.percent(25):
            earlier = rng.choice(self._lanes)
            return rng.among(near(rng, earlier, type), ~earlier, -earlier, type.bits - earlier) & type.mask
        self._lanes.append(number(rng, type))
        return self._lanes[-1]

    def constant(self, type: Type) -> Value:
        rng, lane = self._s.rng, type.lane
        if not type.is_vector:
            return Constant(type, self._lane(type))
        first, kind = self._lane(lane), rng.below(8)
        if kind < 2:
            return Constant(type, number(rng, type))
        few = [first] if kind < 5 else [0, lane.mask] if kind < 7 else [first, rng.among(0, 1, lane.mask)]
        period = [rng.choice(few) for _ in range(rng.among(2, 4, type.lanes))]
        return Constant(type, type.join([period[at % len(period)] for at in range(type.lanes)]))

    def _uniform(self, type: Type, bits: int) -> Value:
        bits &= type.lane.mask
        return Constant(type, type.repeated(bits) if type.is_vector else bits)

    def _other(self, type: Type, depth: int) -> Value:
        return self.constant(type) if self._s.rng.percent(40) else self.value(type, depth)

    def _count(self, type: Type, depth: int) -> Value:
        rng, bits = self._s.rng, type.lane.bits
        kind = rng.below(10)
        if kind < 6:
            return self._uniform(
                type, rng.among(1, 8 % bits, bits // 2, bits - 1, rng.below(bits), rng.below(2 * bits))
            )
        if type.is_vector and kind < 8:
            return self._s.emit("splat", self.value(type.lane, depth), type=type)
        return self._other(type, depth)

    def _divisor(self, type: Type, depth: int) -> Value:
        """Neither 0 nor -1."""
        bits = self._lane(type)
        if 0 < bits < type.mask and self._s.rng.percent(80):
            return Constant(type, bits)
        halved = self._s.emit("lshr", self.value(type, depth), Constant(type, 1))
        return self._s.emit("umax", halved, Constant(type, 1))

    def _indices(self, type: Type, lanes: Sequence[int]) -> Value:
        return Constant(type.integers, type.integers.join(lanes))

    def _operand(self, form: Form, index: int, depth: int) -> Value:
        rng, opcode, type = self._s.rng, form.op.opcode, form.operand_types[index]
        role = opcode.operands[index]
        if role is Role.I8 and rng.percent(85):
            return Constant(I8, rng.below(form.type.lanes))
        if role is Role.INTEGERS and opcode is table.SHUFFLE and rng.percent(97):
            return self._indices(type, permutation(rng, type.lanes))
        if role is Role.INTEGERS and rng.percent(70):
            return self._comparison(self.value(form.type, depth), self._other(form.type, 0))
        if index == 1 and opcode in _COUNTED:
            return self._count(type, depth)
        if index == 1 and opcode in _DIVISIONS:
            return self._divisor(type, depth)
        may_be_constant = index or (len(form.operand_types) > 1 and type is not I1 and rng.percent(12))
        value = self._other(type, depth) if may_be_constant else self.value(type, depth)
        return (
            self._s.settled(value) if opcode is table.FREEZE else safe_operand(self._s, opcode, index, value)
        )

    def _comparison(self, x: Value, y: Value) -> Value:
        s, floats = self._s, x.type.lane.is_float
        y = self.constant(x.type) if y is x and not floats else y
        if floats and s.rng.percent(40):
            return s.emit("fcmp.olt", x, y)
        return s.emit(s.rng.choice((table.FCMP if floats else table.ICMP).ops), x, y)

    def _choice(self, type: Type, depth: int) -> Value:
        """Between the values that are compared, or what is made of them."""
        s, x, y = self._s, self.value(type, depth), self._other(type, 0)
        self._nodes += [x, x]
        arms = [x, s.rng.among(y, y, self.constant(type)) if s.rng.percent(60) else self.value(type, 1)]
        return s.emit("blend" if type.is_vector else "select", self._comparison(x, y), *s.rng.shuffled(arms))

    def _bitwise(self, type: Type, depth: int) -> Value:
        s, rng, x = self._s, self._s.rng, self.value(type, depth)
        kind = rng.below(7)
        if kind < 2:
            negated = s.emit("sub", self._uniform(type, 0), x)
            return s.emit(rng.among("smax", "smax", "smin", "and"), x, negated) if kind else negated
        if kind == 2:
            names = rng.shuffled(("shl", rng.among("lshr", "ashr")))
            first = s.emit(names[0], x, count := self._count(type, 0))
            return s.emit(names[1], first, count if rng.percent(60) else self._count(type, 0))
        if kind == 3:
            return self._shifted_pair(x)
        inverse = s.emit("xor", x, self._uniform(type, -1))
        without = s.emit("and", self._other(type, depth), inverse) if kind > 4 else inverse
        return s.emit("or", s.emit("and", self._other(type, depth), x), without) if kind == 6 else without

    def _widened(self, type: Type, depth: int) -> Value | None:
        """Arithmetic on narrower values, of which a vector has two halves, or even and odd lanes."""
        s, rng = self._s, self._s.rng
        found = [x for x in self._types if _forms(table.ZEXT, type, (x, type)) and x is not I1]
        if not found:
            return None
        narrow, name, part = rng.choice(found), rng.among("sext", "zext"), rng.below(3)
        values = [self.value(narrow, depth)]
        values.append(values[0] if part == 2 else self._other(narrow, depth))
        if type.is_vector and part:
            for at, each in enumerate(values):
                lanes = (
                    range(type.lanes, type.lanes + narrow.lanes)
                    if part == 1
                    else range(at, 2 * narrow.lanes, 2)
                )
                values[at] = s.emit("shuffle", each, each, self._indices(narrow, lanes))
        wide = [s.emit(name, each, type=type) for each in values]
        made = wide[0] if rng.percent(20) else s.emit(rng.among("mul", "mul", "add", "add", "sub"), *wide)
        if rng.percent(30):
            rounded = s.emit("add", made, self._uniform(type, 1)) if rng.percent(40) else made
            return s.emit(
                rng.among("lshr", "ashr"), rounded, self._uniform(type, rng.among(1, narrow.lane.bits))
            )
        return made

    def _saturated(self, type: Type, depth: int) -> Value | None:
        s, rng = self._s, self._s.rng
        found = [each for each in self._numbers if each.is_int and each.bits > type.bits]
        if not found:
            return None
        wide, signed = rng.choice(found), rng.percent(50)
        least, most = (-1 << (type.bits - 1), type.mask >> 1) if signed else (0, type.mask)
        x = (self._widened(wide, depth) if rng.percent(60) else None) or self.value(wide, depth)
        for name, limit in rng.shuffled((("smax", least), (rng.among("smin", "smin", "umin"), most))):
            x = s.emit(name, x, self._uniform(wide, limit + rng.among(0, 0, 0, 0, 0, 0, 1, -1)))
        return s.emit("trunc", x, type=type)

    def _across_lanes(self, type: Type, depth: int) -> Value:
        s, rng, count = self._s, self._s.rng, type.lanes
        x, kind = self.value(type, depth), rng.below(4)
        name = rng.among("fadd", "fsub") if type.lane.is_float else rng.choice(REDUCING)
        if kind == 0:
            y = self.value(type, depth)
            return s.emit(
                name,
                *[s.emit("shuffle", x, y, self._indices(type, range(at, 2 * count, 2))) for at in (0, 1)],
            )
        if kind == 1:
            for step in rng.shuffled([each for each in (1, 2, 4, 8) if each < count]):
                x = s.emit(
                    name, x, s.emit("shuffle", x, x, self._indices(type, [at ^ step for at in range(count)]))
                )
            return x
        if kind == 2 and type is I8X16:
            return s.emit("shuffle", x, Constant(type, 0), self._other(type, depth))
        for at in rng.shuffled(range(count))[: rng.between(2, 4)]:
            x = s.emit("insert", x, self._other(type.lane, min(depth, 1)), Constant(I8, at))
        return x

    def _twins(self, type: Type, depth: int) -> Value:
        """An operation on two values that were made alike, so that it may be moved to before them."""
        s, rng, nodes, twin = self._s, self._s.rng, self._nodes, self._twin
        seed, made, depth = rng.data(8), list[Value](), min(depth, rng.among(0, 0, 1))
        shapes = [each for each in self._types if each.is_vector and each.lane.is_int == type.lane.is_int]
        for at in range(2):
            own = rng.choice(shapes) if type.is_vector and rng.percent(40) else type
            s.rng, self._nodes, self._twin = RandomSource(seed), [], twin + at
            made.append(s.convert(self._by_opcode(own, depth) or self.value(own, 0), type))
        s.rng, self._nodes, self._twin = rng, nodes + made, twin
        if type.is_vector and rng.percent(50):
            return s.emit("shuffle", *made, self._indices(type, permutation(rng, type.lanes)))
        if rng.percent(25) and not type.is_vector:
            return s.emit("select", self.value(I1, 0), *made)
        return s.emit(rng.choice(("fadd", "fmul") if type.lane.is_float else REDUCING), *made)

    def _in_part(self, x: Value) -> Value:
        """Only some of its bits or lanes, so that what makes it may be simplified."""
        s, rng, type = self._s, self._s.rng, x.type
        kind, bits = rng.below(4), type.lane.bits
        if type.is_vector and (kind < 2 or type.lane.is_float):
            few = [rng.below(type.lanes), rng.below(2 * type.lanes + 1), 2 * type.lanes]
            lanes = [rng.among(at, rng.choice(few)) if kind else few[0] for at in range(type.lanes)]
            return s.emit("shuffle", x, self._other(type, 0), self._indices(type, lanes))
        narrow = [each for each in self._numbers if each.is_int and each.bits < bits]
        if type.is_int and narrow and kind < 2:
            return s.emit(rng.among("sext", "zext"), s.emit("trunc", x, type=rng.choice(narrow)), type=type)
        if type.is_float:
            return x
        width = rng.among(1, 8, 16, bits // 2, rng.between(1, bits))
        field = ((1 << width) - 1) << rng.among(0, 0, 8, bits // 2, rng.below(bits))
        return s.emit(rng.among("and", "and", "or"), x, self._uniform(type, rng.among(field, field, ~field)))

    def _shifted_pair(self, x: Value) -> Value:
        """A rotation, a funnel shift or a swap of bytes, or nearly."""
        s, rng, type = self._s, self._s.rng, x.type
        count, parts = self._count(type, 0), []
        whole = self._uniform(type, type.lane.bits)
        if isinstance(count, Constant):
            rest = self._uniform(type, type.lane.bits - (count.bits & type.lane.mask))
        else:
            rest = s.emit("sub", rng.among(whole, self._uniform(type, 0)), count)
        names = rng.shuffled(("shl", rng.among("lshr", "lshr", "lshr", "ashr")))
        for name, places in zip(names, (count, rng.among(rest, rest, count)), strict=True):
            source = x if rng.percent(75) else self._in_part(x) if rng.percent(60) else self.value(type, 0)
            shifted = s.emit(name, source, places)
            parts.append(self._in_part(shifted) if rng.percent(20) else shifted)
        return s.emit(rng.among("or", "or", "or", "add", "xor"), *parts)

    def _test(self, depth: int) -> Value:
        s, rng = self._s, self._s.rng
        type = rng.choice([each for each in self._types if each is not I1])
        x = self.value(type, depth)
        if not type.is_vector:
            return self._comparison(x, self._other(type, depth))
        zeros = type.lane.is_int and rng.percent(50)
        mask = s.emit("icmp.eq", x, Constant(type, 0)) if zeros else self._comparison(x, self._other(type, 0))
        wanted = Constant(I32, rng.among(0, (1 << type.lanes) - 1))
        return s.emit(rng.among("icmp.eq", "icmp.ne"), s.emit("bitmask", mask), wanted)

    def _idiom(self, type: Type, depth: int) -> Value | None:
        kind = self._s.rng.below(8)
        if kind < 2:
            return self._twins(type, depth)
        if kind == 2 and type.is_vector:
            return self._across_lanes(type, depth)
        if kind == 3 or type.lane.is_float:
            return self._choice(type, depth)
        if kind == 2:
            return self._saturated(type, depth)
        return self._widened(type, depth) if kind == 4 else self._bitwise(type, depth)

    def _operation(self, type: Type, depth: int) -> Value | None:
        s, rng = self._s, self._s.rng
        if type is I1:
            if depth == 0 or rng.percent(70):
                return self._test(depth)
            return s.emit(rng.among("and", "or", "xor"), self.value(I1, depth), self.value(I1, depth))
        if rng.percent(35) and (made := self._idiom(type, depth)):
            return made
        return self._by_opcode(type, depth)

    def _by_opcode(self, type: Type, depth: int) -> Value | None:
        s, rng = self._s, self._s.rng
        for _ in range(12):
            if forms := _forms(rng.choice(self._opcodes), type, self._types):
                form = rng.choice(forms)
                operands = [self._operand(form, at, depth) for at in range(len(form.operand_types))]
                if len(operands) > 1 and operands[-1] is operands[-2] and rng.percent(85):
                    operands[-1] = self._operand(form, len(operands) - 1, 1)
                return s.emit(form.op, *operands, type=type)
        return None

    def value(self, type: Type, depth: int) -> Value:
        rng = self._s.rng
        earlier = [each for each in self._nodes[-8:] if each.type is type]
        if earlier and rng.percent(15 if depth else 45):
            return rng.choice(earlier)
        made = None
        if type in self._types and (depth > 0 or type is I1):
            made = self._operation(type, max(depth - rng.among(1, 1, 1, 2), 0))
            made = self._in_part(made) if made and type is not I1 and rng.percent(12) else made
        self._nodes.append(made or self._leaf(type, self._twin))
        return self._nodes[-1]
