"""Operations on numbers, from the opcode table's to the linear IR's.

Most become one instruction. The rest are expanded here: narrow arithmetic is done at 32 bits, the
checks of divisions, shifts and conversions become `CHECK`s, and what the processor lacks is made
of what it has. An expansion folds its constants but applies no rules, which could undo it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.fold import Folder
from assay.fastimpl.linear.ops import BITS, F32, I1, I8, I16, I32, I64, MASKS, SOURCE_TYPES
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Mode, Op, Opcode, TrapKind
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import value_range
from assay.spec.semantics.concrete import evaluator

OVERFLOW = TrapKind.OVERFLOW
_CHOOSERS = {table.SMIN: ops.SLT, table.SMAX: ops.SGT, table.UMIN: ops.ULT, table.UMAX: ops.UGT}
_SIGNED_ORDER = range(ops.SLT, ops.SGE + 1)


def _meaning(code: int) -> Op | None:
    """The operation of the table that an opcode of the linear IR carries out, if there is one."""
    op = table.OPS.get(ops.NAMES[code])
    if op is None or op.opcode.meaning is None:
        return None
    return table.OPS[f"{op.name}.unchecked"] if TrapKind.DIV_ZERO in op.traps else op


MEANINGS = [_meaning(code) for code in range(len(ops.NAMES))]


def _direct() -> dict[Op, list[int]]:
    """By type, the one instruction that an operation is, or 0."""
    found = {op: [0] * len(SOURCE_TYPES) for op in table.OPS.values()}
    wide, floats = (I32, I64), (F32, ops.F64)
    groups = (
        ("and or xor", (I1, I8, I16, *wide)),
        ("add sub", (I8, I16, *wide)),
        ("mul shl lshr ashr rotl rotr bswap", wide),
        ("umulh smulh", (I64,)),
        ("fadd fsub fmul fdiv fmin fmax fsqrt fceil ffloor ftrunc fnearest", floats),
    )
    for names, types in groups:
        for name in names.split():
            for op in table.OPCODES[name].ops:
                for type in () if op.traps else types:
                    found[op][type] = ops.CODES[name]
    return found


DIRECT = _direct()


class Numbers:
    """`operate` is the way in. `type` is always the operands' type, and `target` a cast's result's."""

    def __init__(self, folder: Folder, features: Collection[str]) -> None:
        self.folder = folder
        self._bits = folder.buffer.bits
        self._number = folder.number
        self._features = features

    def operate(self, op: Op, type: int, target: int, x: int, y: int = NONE) -> int:
        """One result, with its checks."""
        if x < BIAS and y < BIAS and (known := self._evaluate(op, type, target, x, y)):
            return known
        if code := DIRECT[op][type]:
            return self.folder.share(code, type, x, y)
        return _EXPANSIONS[op.opcode](self, op, type, target, x, y)

    def _evaluate(self, op: Op, type: int, target: int, x: int, y: int) -> int:
        """The constant result, or `NONE` where the operation fails."""
        form = Form(op, SOURCE_TYPES[type], SOURCE_TYPES[target] if op.opcode.target else None)
        bits = self._bits
        result = evaluator(form)(bits[x], bits[y]) if y else evaluator(form)(bits[x])
        return self._number(target, result) if isinstance(result, int) else NONE

    # The pieces of expansions. Each takes only types that its instruction has.

    def plain(self, code: int, type: int, x: int, y: int = NONE) -> int:
        op = MEANINGS[code]
        if x < BIAS and y < BIAS and op and (known := self._evaluate(op, type, type, x, y)):
            return known
        return self.folder.share(code, type, x, y)

    def by(self, code: int, type: int, x: int, value: int) -> int:
        return self.plain(code, type, x, self._number(type, value))

    def compare(self, code: int, type: int, x: int, y: int) -> int:
        op = MEANINGS[code]
        if x < BIAS and y < BIAS and op:
            return self._evaluate(op, type, I1, x, y)
        return self.folder.compare(code, type, x, y)

    def require(self, code: int, type: int, x: int, y: int, kind: TrapKind) -> None:
        self.folder.check(self.compare(code, type, x, y), kind)

    def resize(self, x: int, target: int, signed: bool = False) -> int:
        folder = self.folder
        type = folder.type_of(x)
        if type == target:
            return x
        if x < BIAS:
            return self._number(target, ops.signed(self._bits[x], type) if signed else self._bits[x])
        if target < type:
            return folder.cast(ops.TRUNC, x, target)
        if not signed:
            return folder.cast(ops.ZEXT, x, target)
        wide = max(target, I32)
        if type == I1:
            return self.resize(self.plain(ops.SUB, wide, self._number(wide, 0), self.resize(x, wide)), target)
        return self.resize(folder.cast(ops.SEXT, x, wide), target)

    def _real(self, type: int, value: float) -> int:
        return self._number(type, ieee.encode(value, BITS[type]))

    # Integers.

    def arithmetic(self, op: Op, type: int, _: int, x: int, y: int) -> int:
        code, folder, resize = ops.CODES[op.opcode.name], self.folder, self.resize
        if not op.traps:
            return resize(self.plain(code, I32, resize(x, I32), resize(y, I32)), type)
        if code != ops.MUL and type != I1:
            return folder.may_trap(folder.share(ops.CODES[op.name], type, x, y), OVERFLOW)
        result = NONE
        if op.unsigned and type == I64:
            self.require(ops.EQ, I64, self.plain(ops.UMULH, I64, x, y), self._number(I64, 0), OVERFLOW)
            result = self.plain(code, I64, x, y)
        elif op.unsigned:
            exact = self.plain(code, I64, resize(x, I64), resize(y, I64))
            self.require(ops.ULE, I64, exact, self._number(I64, MASKS[type]), OVERFLOW)
            result = resize(exact, type)
        if op.signed and type >= I32:
            result = folder.may_trap(folder.share(ops.MUL_S, type, x, y), OVERFLOW)
        elif op.signed:
            exact = self.plain(code, I32, resize(x, I32, True), resize(y, I32, True))
            result = resize(exact, type)
            self.require(ops.EQ, I32, exact, resize(result, I32, True), OVERFLOW)
        return result

    def high_half(self, op: Op, type: int, _: int, x: int, y: int) -> int:
        signed = op.opcode is table.SMULH
        exact = self.plain(ops.MUL, I64, self.resize(x, I64, signed), self.resize(y, I64, signed))
        high = self.by(ops.LSHR, I64, exact, BITS[type])
        return self.resize(high, type)

    def _guard_division(self, op: Op, type: int, x: int, y: int, quotient: bool) -> None:
        if op.traps:
            self.require(ops.NE, type, y, self._number(type, 0), TrapKind.DIV_ZERO)
        least = 1 << (BITS[type] - 1)
        bits = self._bits
        possible = bits.get(x, least) == least and bits.get(y, MASKS[type]) == MASKS[type]
        if quotient and possible and OVERFLOW in op.traps:
            differs = self.plain(
                ops.OR, type, self.by(ops.XOR, type, x, least), self.by(ops.XOR, type, y, -1)
            )
            self.require(ops.NE, type, differs, self._number(type, 0), OVERFLOW)

    def _divided(self, code: int, type: int, x: int, y: int) -> int:
        wide, signed = max(type, I32), code in (ops.SDIV, ops.SREM)
        return self.resize(
            self.plain(code, wide, self.resize(x, wide, signed), self.resize(y, wide, signed)), type
        )

    def division(self, op: Op, type: int, _: int, x: int, y: int) -> int:
        code = ops.CODES[op.opcode.name]
        self._guard_division(op, type, x, y, code == ops.SDIV)
        if code == ops.SREM and type >= I32:  # the processor faults on MIN and -1; dividing by 1 gives 0 too
            harmless = self.compare(ops.NE, type, y, self._number(type, -1))
            y = self.folder.select(type, harmless, y, self._number(type, 1))
        return self._divided(code, type, x, y)

    def divide_twice(self, op: Op, type: int, x: int, y: int) -> tuple[int, int]:
        """The quotient and the remainder. The assembler makes one division of two that are adjacent."""
        signed = op.opcode is table.SDIVREM
        self._guard_division(op, type, x, y, signed)
        wide = max(type, I32)
        x, y = self.resize(x, wide, signed), self.resize(y, wide, signed)
        codes = (ops.SDIV, ops.SREM) if signed else (ops.UDIV, ops.UREM)
        quotient, remainder = [self.plain(code, wide, x, y) for code in codes]
        return self.resize(quotient, type), self.resize(remainder, type)

    def _shifted(self, code: int, type: int, x: int, count: int) -> int:
        if type >= I32:
            return self.plain(code, type, x, count)
        count = self.by(ops.AND, I32, self.resize(count, I32), BITS[type] - 1)
        return self.resize(self.plain(code, I32, self.resize(x, I32, code == ops.ASHR), count), type)

    def shift(self, op: Op, type: int, _: int, x: int, count: int) -> int:
        result = self._shifted(ops.CODES[op.opcode.name], type, x, count)
        if op.traps:
            self.require(ops.ULE, type, count, self._number(type, BITS[type] - 1), OVERFLOW)
            for wanted, back in ((op.signed, ops.ASHR), (op.unsigned, ops.LSHR)):
                if wanted:
                    self.require(ops.EQ, type, self._shifted(back, type, result, count), x, OVERFLOW)
        return result

    def rotation(self, op: Op, type: int, _: int, x: int, count: int) -> int:
        """A narrow value, repeated to fill 32 bits, rotates as they do."""
        repeated = self.by(ops.MUL, I32, self.resize(x, I32), MASKS[I32] // MASKS[type])
        return self.resize(self.plain(ops.CODES[op.name], I32, repeated, self.resize(count, I32)), type)

    def leading_zeros(self, op: Op, type: int, _: int, x: int, __: int) -> int:
        wide = max(type, I32)
        x, width = self.resize(x, wide), BITS[wide]
        if "lzcnt" in self._features:
            count = self.plain(ops.CLZ, wide, x)
        else:
            index = self._unless_zero(wide, x, ops.HIGHEST_BIT, 2 * width - 1)
            count = self.by(ops.XOR, wide, index, width - 1)
        return count if type == wide else self.resize(self.by(ops.SUB, I32, count, width - BITS[type]), type)

    def trailing_zeros(self, op: Op, type: int, _: int, x: int, __: int) -> int:
        if type < I32:
            x = self.by(ops.OR, I32, self.resize(x, I32), 1 << BITS[type])
            return self.resize(self.plain(ops.LOWEST_BIT, I32, x), type)
        if "bmi1" in self._features:
            return self.plain(ops.CTZ, type, x)
        return self._unless_zero(type, x, ops.LOWEST_BIT, BITS[type])

    def _unless_zero(self, type: int, x: int, code: int, otherwise: int) -> int:
        index = self.plain(code, type, x)
        nonzero = self.compare(ops.NE, type, x, self._number(type, 0))
        return self.folder.select(type, nonzero, index, self._number(type, otherwise))

    def count_ones(self, op: Op, type: int, _: int, x: int, __: int) -> int:
        wide, by = max(type, I32), self.by
        x = self.resize(x, wide)
        if "popcnt" in self._features:
            return self.resize(self.plain(ops.POPCNT, wide, x), type)
        each_byte = MASKS[wide] // 0xFF
        for width, mask in ((1, 0x55), (2, 0x33), (4, 0x0F)):
            low, high = (
                by(ops.AND, wide, part, mask * each_byte) for part in (x, by(ops.LSHR, wide, x, width))
            )
            x = self.plain(ops.ADD, wide, low, high)
        return self.resize(by(ops.LSHR, wide, by(ops.MUL, wide, x, each_byte), BITS[wide] - 8), type)

    def swap_bytes(self, op: Op, type: int, _: int, x: int, __: int) -> int:
        if type == I8:
            return x
        return self.resize(self.by(ops.LSHR, I32, self.plain(ops.BSWAP, I32, self.resize(x, I32)), 16), type)

    def _ordered(self, code: int, type: int, x: int, y: int) -> int:
        if type == I1 and code in _SIGNED_ORDER:  # 1 is -1, so the order is the unsigned one reversed
            return self.compare(code + ops.ULT - ops.SLT, type, y, x)
        return self.compare(code, type, x, y)

    def comparison(self, op: Op, type: int, _: int, x: int, y: int) -> int:
        return self._ordered(_PREDICATES[op], type, x, y)

    def extreme(self, op: Op, type: int, _: int, x: int, y: int) -> int:
        return self.folder.select(type, self._ordered(_CHOOSERS[op.opcode], type, x, y), x, y)

    def resized(self, op: Op, _: int, target: int, x: int, __: int) -> int:
        return self.resize(x, target, op.opcode is table.SEXT)

    def frozen(self, op: Op, _: int, __: int, x: int, ___: int) -> int:
        return x

    # Floats.

    def converted(self, op: Op, _: int, target: int, x: int, __: int) -> int:
        return self.folder.cast(ops.CODES[op.name], x, target)

    def sign(self, op: Op, type: int, _: int, x: int, y: int) -> int:
        bit = 1 << (BITS[type] - 1)
        if op.opcode is table.FNEG:
            return self.by(ops.FXOR, type, x, bit)
        magnitude = self.by(ops.FAND, type, x, bit - 1)
        return self.plain(ops.FOR, type, magnitude, self.by(ops.FAND, type, y, bit)) if y else magnitude

    def to_float(self, op: Op, type: int, target: int, x: int, _: int) -> int:
        folder = self.folder
        if op.opcode is table.SITOFP:
            return folder.cast(ops.SITOFP, self.resize(x, max(type, I32), True), target)
        if type < I64:
            return folder.cast(ops.SITOFP, self.resize(x, I64), target)
        # Halve a large value, keeping its lowest bit so that it still rounds the same way.
        half = self.plain(ops.OR, I64, self.by(ops.LSHR, I64, x, 1), self.by(ops.AND, I64, x, 1))
        small = self.compare(ops.SGE, I64, x, self._number(I64, 0))
        real = folder.cast(ops.SITOFP, folder.select(I64, small, x, half), target)
        return folder.select(target, small, real, self.plain(ops.FADD, target, real, real))

    def to_integer(self, op: Op, type: int, target: int, x: int, _: int) -> int:
        folder, compare = self.folder, self.compare
        signed = op.opcode is table.FPTOSI
        least, greatest = value_range(BITS[target], signed)
        # Where the format cannot hold `least - 1`, it holds nothing between that and `least` either.
        exact = BITS[target] <= ieee.FRACTION_BITS[BITS[type]] + 1 or not signed
        low = (ops.FOGT if exact else ops.FOGE, type, x, self._real(type, float(least - exact)))
        high = (ops.FOLT, type, x, self._real(type, float(greatest + 1)))
        if op.traps:
            self.require(ops.FORD, type, x, x, TrapKind.INVALID_CONVERSION)
            self.require(*low, OVERFLOW)
            self.require(*high, OVERFLOW)
        result = folder.cast(ops.TO_INTEGER, x, I32 if target < I32 or (signed and target == I32) else I64)
        if target == I64 and not signed:
            middle = self._real(type, float(1 << 63))
            excess = folder.cast(ops.TO_INTEGER, self.plain(ops.FSUB, type, x, middle), I64)
            large = self.by(ops.XOR, I64, excess, 1 << 63)
            result = folder.select(I64, compare(ops.FOLT, type, x, middle), result, large)
        result = self.resize(result, target)
        if op.mode is Mode.SAT:
            result = folder.select(target, compare(*high), result, self._number(target, greatest))
            result = folder.select(target, compare(*low), result, self._number(target, least))
            if signed:
                result = folder.select(target, compare(ops.FORD, type, x, x), result, self._number(target, 0))
        return result


_PREDICATES = {op: ops.CODES[op.name] for op in (*table.ICMP.ops, *table.FCMP.ops)}
_Expansion = Callable[[Numbers, Op, int, int, int, int], int]
_EXPANSIONS: dict[Opcode, _Expansion] = {
    table.OPCODES[name]: expansion
    for names, expansion in (
        ("add sub mul", Numbers.arithmetic),
        ("umulh smulh", Numbers.high_half),
        ("sdiv udiv srem urem", Numbers.division),
        ("shl lshr ashr", Numbers.shift),
        ("rotl rotr", Numbers.rotation),
        ("clz", Numbers.leading_zeros),
        ("ctz", Numbers.trailing_zeros),
        ("popcnt", Numbers.count_ones),
        ("bswap", Numbers.swap_bytes),
        ("icmp fcmp", Numbers.comparison),
        ("smin smax umin umax", Numbers.extreme),
        ("zext sext trunc", Numbers.resized),
        ("freeze", Numbers.frozen),
        ("bitcast fpext fptrunc", Numbers.converted),
        ("fneg fabs fcopysign", Numbers.sign),
        ("sitofp uitofp", Numbers.to_float),
        ("fptosi fptoui", Numbers.to_integer),
    )
    for name in names.split()
}
