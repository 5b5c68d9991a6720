"""Operations on vectors, from the opcode table's to SSE instructions.

Many are one instruction, and the common ones of the rest are a few. Any other is done one lane at a time.
"""

from collections.abc import Callable, Collection

from assay.fastimpl.linear import ops, sse
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.lanes import LaneMoves
from assay.fastimpl.linear.numbers import Numbers
from assay.fastimpl.linear.ops import I8, TYPE_CODES, V128
from assay.fastimpl.linear.sse import SUFFIXES, ZERO
from assay.spec.ir.types import F32X4, F64X2, I8X16, I16X8, I32X4, I64X2, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Mode, Opcode
from assay.spec.semantics import ieee
from assay.spec.semantics.vectors import by_lanes, fold

_SWAPPED = {"slt": "sgt", "ogt": "olt", "oge": "ole", "ult": "ugt", "ule": "uge"}
_NEGATED = {"ne": "eq", "sle": "sgt", "sge": "slt", "ugt": "ule"}
_EITHER = {"one": ("olt", "ogt"), "ueq": ("oeq", "uno")}
_CHOOSERS = {table.SMIN: "slt", table.SMAX: "sgt", table.UMIN: "ult", table.UMAX: "ugt"}
_SHIFTS = {table.SHL: "psll", table.LSHR: "psrl", table.ASHR: "psra"}
_NIBBLE_COUNTS = I8X16.join(nibble.bit_count() for nibble in range(16))


class _Scalars:
    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers

    def constant(self, type: Type, bits: int) -> int:
        return self._numbers.folder.number(TYPE_CODES[type], bits)

    def operate(self, form: Form, *operands: int) -> int:
        x, y = (*operands, NONE)[:2]
        return self._numbers.operate(form.op, TYPE_CODES[form.type], TYPE_CODES[form.result_types[0]], x, y)

    def known(self, value: int) -> int | None:
        return self._numbers.folder.buffer.bits.get(value)


class Vectors:
    """`operate` is the way in. An expansion gives `NONE` for a case that it has nothing good for."""

    def __init__(self, moves: LaneMoves, features: Collection[str]) -> None:
        self._numbers = moves.numbers
        self._buffer = moves.buffer
        self._moves = moves
        self._features = features
        self._comparisons: dict[int, tuple[Form, int, int]] = {}  # by their results

    def operate(self, form: Form, *operands: int) -> int:
        made = self._lower(form, *operands)
        if form.op.opcode is table.ICMP or form.op.opcode is table.FCMP:
            self._comparisons.setdefault(made, (form, operands[0], operands[1]))
        return made

    def _lower(self, form: Form, *operands: int) -> int:
        moves, result = self._moves, form.result_types[0]
        if max(operands) < BIAS:
            bits = fold(form, *[moves.bits[each] for each in operands])
            return moves.folder.number(TYPE_CODES[result], bits)
        x, y, z = (*operands, NONE, NONE)[:3]
        expansion = _EXPANSIONS.get(form.op.opcode)
        if expansion and (made := expansion(self, form, x, y, z)):
            return made
        if form in sse.DIRECT and (sse.DIRECT[form][0].name != "pcmpgtq" or "sse4.2" in self._features):
            instruction, immediate = sse.DIRECT[form]
            return moves.emit(instruction.name, x, y, immediate, TYPE_CODES[result])
        places = [moves.folder.number(I8, place) for place in range(16)]
        lanes = [
            [moves.extract(form.type, each, at) for at in places[: form.type.lanes]] for each in operands
        ]
        made = moves.constant(0)
        for place, lane in enumerate(by_lanes(_Scalars(self._numbers), form, lanes)):
            made = made if moves.bits.get(lane) == 0 else moves.insert(result, made, lane, places[place])
        return made

    def _do(self, name: str, type: Type, *operands: int) -> int:
        return self.operate(Form(table.OPS[name], type), *operands)

    def _by(self, name: str, type: Type, x: int, lane: int) -> int:
        return self._do(name, type, x, self._moves.uniform(type, lane))

    def _cast(self, name: str, type: Type, target: Type, x: int) -> int:
        return self.operate(Form(table.OPS[name], type, target), x)

    def _real(self, type: Type, value: float) -> int:
        return self._moves.uniform(type, ieee.encode(value, type.lane.bits))

    def _inverted(self, x: int) -> int:
        return self._by("xor", I8X16, x, -1)

    # Moving lanes.

    def same_bits(self, form: Form, x: int, _: int, __: int) -> int:
        return x

    def splat(self, form: Form, x: int, _: int, __: int) -> int:
        return self._moves.splat(form.type, x)

    def extract(self, form: Form, x: int, index: int, _: int) -> int:
        return self._moves.extract(form.type, x, index)

    def insert(self, form: Form, x: int, new: int, index: int) -> int:
        return self._moves.insert(form.type, x, new, index)

    def shuffle(self, form: Form, x: int, y: int, indices: int) -> int:
        type = form.type
        indices = indices if type is I8X16 else self._by("umin", type.integers, indices, 2 * type.lanes)
        return self._moves.shuffle(type, x, y, indices)

    def swap_bytes(self, form: Form, x: int, _: int, __: int) -> int:
        return self._moves.permute(x, x, tuple(at ^ form.type.lane.size - 1 for at in range(16)))

    def truncate(self, form: Form, x: int, _: int, __: int) -> int:
        size, kept = form.type.lane.size, form.result_types[0].lane.size
        return self._moves.permute(x, x, (*(at for at in range(16) if at % size < kept), *(ZERO,) * 16)[:16])

    def blend(self, form: Form, mask: int, x: int, y: int) -> int:
        """A choice between two floats by their own comparison is the processor's `min` or `max`."""
        type, compared = form.type, self._comparisons.get(mask)
        if compared is None or compared[0].type.lanes > type.lanes:
            return self._moves.blend(self._by("icmp.slt", type.integers, mask, 0), x, y)
        for stem, order in (("min", (x, y)), ("max", (y, x))):
            if type.lane.is_float and compared == (Form(table.OPS["fcmp.olt"], type), *order):
                return self._moves.emit(stem + SUFFIXES[type], x, y)
        return self._moves.blend(mask, x, y)

    def bitmask(self, form: Form, x: int, _: int, __: int) -> int:
        if form.type is not I16X8:
            return NONE
        return self._do("bitmask", I8X16, self._moves.emit("packsswb", x, self._moves.constant(0)))

    # Integers.

    def conjunction(self, form: Form, x: int, y: int, _: int) -> int:
        moves, buffer = self._moves, self._buffer
        for inverse, other in ((x, y), (y, x)):
            if moves.made_by("pxor", inverse) and moves.bits.get(buffer.second[inverse]) == ops.MASKS[V128]:
                return moves.emit("pandn", buffer.first[inverse], other)
        return NONE

    def _parts(self, name: str, ref: int) -> list[tuple[int, int]]:
        """Its operands in both orders, if it is this instruction."""
        pair = self._buffer.first[ref], self._buffer.second[ref]
        return [pair, (pair[1], pair[0])] if self._moves.made_by(name, ref) else []

    def choice_of_bits(self, form: Form, x: int, y: int, _: int) -> int:
        """`a & m | b & ~m`, or `(a ^ b) & m ^ b`. If m is a comparison, it chooses whole bytes."""
        for masked, other in ((x, y), (y, x)):
            for mask, kept in self._parts("pand", masked):
                if mask not in self._comparisons:
                    continue
                if self._moves.made_by("pandn", other) and self._buffer.first[other] == mask:
                    return self._moves.blend(mask, kept, self._buffer.second[other])
                for if_set, if_clear in self._parts("pxor", kept) if form.op.opcode is table.XOR else ():
                    if if_clear == other:
                        return self._moves.blend(mask, if_set, if_clear)
        return NONE

    def product(self, form: Form, x: int, y: int, _: int) -> int:
        moves, by = self._moves, self._by
        if form.type is I8X16:
            odd = self._do("mul", I16X8, by("lshr", I16X8, x, 8), by("and", I16X8, y, 0xFF00))
            return self._do("or", I16X8, by("and", I16X8, self._do("mul", I16X8, x, y), 0xFF), odd)
        if form.type is not I64X2:
            return NONE
        for extension, name in (("pmovsxdq", "pmuldq"), ("pmovzxdq", "pmuludq")):
            if moves.made_by(extension, x) and moves.made_by(extension, y):
                return moves.emit(name, x, y)
        crossed = [moves.emit("pmuludq", by("lshr", I64X2, high, 32), low) for high, low in ((x, y), (y, x))]
        high = by("shl", I64X2, self._do("add", I64X2, crossed[0], crossed[1]), 32)
        return self._do("add", I64X2, moves.emit("pmuludq", x, y), high)

    def fixed_point_product(self, form: Form, x: int, y: int, _: int) -> int:
        """The processor wraps the one product that does not fit."""
        wrapped = self._moves.emit("pmulhrsw", x, y)
        return self._do("xor", I16X8, wrapped, self._by("icmp.eq", I16X8, wrapped, 0x8000))

    def shift(self, form: Form, x: int, counts: int, _: int) -> int:
        moves, type, opcode = self._moves, form.type, form.op.opcode
        count, width = moves.scalar_of(type, counts), type.lane.bits
        if not count:
            if opcode is not table.SHL or counts >= BIAS:
                return NONE
            factors = type.join([1 << each % width for each in type.split(moves.bits[counts])])
            return self._do("mul", type, x, moves.constant(factors))
        if opcode is table.ASHR and (type is I8X16 or type is I64X2):
            sign = self._do("lshr", type, moves.uniform(type, 1 << width - 1), counts)
            return self._do("sub", type, self._do("xor", type, self._do("lshr", type, x, counts), sign), sign)
        name = _SHIFTS[opcode] + SUFFIXES[I16X8 if type is I8X16 else type]
        if count < BIAS:
            shifted = moves.emit(f"{name}.i", x, immediate=moves.bits[count] % width)
        else:
            shifted = moves.emit(name, x, moves.count_register(type, count))
        if type is not I8X16:
            return shifted
        kept = self._numbers.operate(opcode.bare, I8, I8, moves.folder.number(I8, -1), count)
        return self._do("and", type, shifted, moves.splat(type, kept))

    def rotation(self, form: Form, x: int, counts: int, _: int) -> int:
        moves, type = self._moves, form.type
        count = moves.scalar_of(type, counts)
        if not count:
            return NONE
        lane = TYPE_CODES[type.lane]
        rest = moves.splat(type, self._numbers.plain(ops.SUB, lane, moves.folder.number(lane, 0), count))
        left, right = (counts, rest) if form.op.opcode is table.ROTL else (rest, counts)
        return self._do("or", type, self._do("shl", type, x, left), self._do("lshr", type, x, right))

    def count_ones(self, form: Form, x: int, _: int, __: int) -> int:
        if form.type is not I8X16:
            return NONE
        nibbles = self._by("and", I8X16, x, 15), self._by("lshr", I8X16, x, 4)
        low, high = [
            self._moves.emit("pshufb", self._moves.constant(_NIBBLE_COUNTS), each) for each in nibbles
        ]
        return self._do("add", I8X16, low, high)

    def comparison(self, form: Form, x: int, y: int, _: int) -> int:
        type, stem, predicate = form.type, form.op.opcode.name, form.op.suffix
        if predicate in _SWAPPED:
            return self._do(f"{stem}.{_SWAPPED[predicate]}", type, y, x)
        if type.lane.is_float:
            parts = [self._do(f"fcmp.{each}", type, x, y) for each in _EITHER.get(predicate, ())]
            return self._do("or", type.integers, parts[0], parts[1]) if parts else NONE
        if type is I64X2 and predicate[0] == "u":
            x, y = [self._by("xor", type, each, 1 << 63) for each in (x, y)]
            return self._do(f"icmp.s{predicate[1:]}", type, x, y)
        if predicate in _NEGATED:
            return self._inverted(self._do(f"icmp.{_NEGATED[predicate]}", type, x, y))
        return self._do("icmp.eq", type, self._do("umax", type, x, y), x) if predicate == "uge" else NONE

    def extreme(self, form: Form, x: int, y: int, _: int) -> int:
        moves, buffer, type, opcode = self._moves, self._buffer, form.type, form.op.opcode
        if type is I64X2:
            return moves.blend(self._do(f"icmp.{_CHOOSERS[opcode]}", type, x, y), x, y)
        for negated, other in ((x, y), (y, x)) if opcode is table.SMAX else ():
            is_difference = moves.made_by(f"psub{SUFFIXES[type]}", negated)
            if (
                is_difference
                and moves.bits.get(buffer.first[negated]) == 0
                and buffer.second[negated] == other
            ):
                return moves.emit(f"pabs{SUFFIXES[type]}", other)
        return NONE

    # Floats.

    def sign(self, form: Form, x: int, y: int, _: int) -> int:
        type, bit = form.type.integers, 1 << form.type.lane.bits - 1
        if form.op.opcode is table.FNEG:
            return self._by("xor", type, x, bit)
        magnitude = self._by("and", type, x, bit - 1)
        return self._do("or", type, magnitude, self._by("and", type, y, bit)) if y else magnitude

    def float_extreme(self, form: Form, x: int, y: int, _: int) -> int:
        """The processor's own gives its second operand for a NaN or two zeros, so it is asked both ways."""
        moves, type, least = self._moves, form.type, form.op.opcode is table.FMIN
        name, unordered = ("min" if least else "max") + SUFFIXES[type], self._do("fcmp.uno", type, x, y)
        ordered = moves.emit("por" if least else "pand", moves.emit(name, x, y), moves.emit(name, y, x))
        width = type.lane.bits
        payload = self._by("lshr", type.integers, unordered, width + 1 - ieee.FRACTION_BITS[width])
        return moves.emit("pandn", payload, moves.emit("por", ordered, unordered))

    def to_float(self, form: Form, x: int, _: int, __: int) -> int:
        type, target, signed = form.type, form.result_types[0], form.op.opcode is table.SITOFP
        if type.lanes > I32X4.lanes:
            return self._cast(
                "sitofp", I32X4, target, self._cast("sext" if signed else "zext", type, I32X4, x)
            )
        if signed or type is I64X2:
            return NONE
        if target is F64X2:  # under the exponent of 2**52, the fraction's bits are an integer
            bias = self._real(target, 2.0**52)
            return self._do(
                "fsub", target, self._do("or", I64X2, self._cast("zext", type, I64X2, x), bias), bias
            )
        halves = self._by("lshr", type, x, 16), self._by("and", type, x, 0xFFFF)
        high, low = [self._cast("sitofp", type, target, each) for each in halves]
        return self._do("fadd", target, self._do("fmul", target, high, self._real(target, 2.0**16)), low)

    def _clamped_above(self, x: int) -> int:
        """`f32` to `i32`. Where the processor gives the least integer for too large a float, the greatest."""
        beyond = self._do("fcmp.ole", F32X4, self._real(F32X4, 2.0**31), x)
        return self._do("xor", I32X4, self._moves.emit("cvttps2dq", x), beyond)

    def to_integer(self, form: Form, x: int, _: int, __: int) -> int:
        moves, type, signed = self._moves, form.type, form.op.opcode is table.FPTOSI
        if form.target is not I32X4 or (signed and form.op.mode is Mode.UNCHECKED):
            return NONE
        if signed:
            x = self._do("and", type.integers, x, self._do("fcmp.ord", type, x, x))
            if type is F32X4:
                return self._clamped_above(x)
            return moves.emit("cvttpd2dq", moves.emit("minpd", x, self._real(type, 2.0**31 - 1)))
        x = moves.emit(f"max{SUFFIXES[type]}", x, moves.constant(0))
        if type is F32X4:
            excess = self._clamped_above(self._do("fsub", type, x, self._real(type, 2.0**31)))
            return self._do("add", I32X4, moves.emit("cvttps2dq", x), self._by("smax", I32X4, excess, 0))
        whole = self._do("ftrunc", type, moves.emit("minpd", x, self._real(type, 2.0**32 - 1)))
        return self._cast("trunc", I64X2, I32X4, self._do("fadd", type, whole, self._real(type, 2.0**52)))


_Expansion = Callable[[Vectors, Form, int, int, int], int]
_EXPANSIONS: dict[Opcode, _Expansion] = {
    table.OPCODES[name]: expansion
    for names, expansion in (
        ("bitcast freeze", Vectors.same_bits),
        ("splat", Vectors.splat),
        ("extract", Vectors.extract),
        ("insert", Vectors.insert),
        ("shuffle", Vectors.shuffle),
        ("bswap", Vectors.swap_bytes),
        ("trunc", Vectors.truncate),
        ("bitmask", Vectors.bitmask),
        ("and", Vectors.conjunction),
        ("or xor", Vectors.choice_of_bits),
        ("blend", Vectors.blend),
        ("mul", Vectors.product),
        ("mulq", Vectors.fixed_point_product),
        ("shl lshr ashr", Vectors.shift),
        ("rotl rotr", Vectors.rotation),
        ("popcnt", Vectors.count_ones),
        ("icmp fcmp", Vectors.comparison),
        ("smin smax umin umax", Vectors.extreme),
        ("fneg fabs fcopysign", Vectors.sign),
        ("fmin fmax", Vectors.float_extreme),
        ("sitofp uitofp", Vectors.to_float),
        ("fptosi fptoui", Vectors.to_integer),
    )
    for name in names.split()
}
