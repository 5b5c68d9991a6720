"""Emitting SSE instructions, and the operations that move a vector's lanes."""

from assay.fastimpl.linear import ops, sse
from assay.fastimpl.linear.buffer import BIAS, NONE
from assay.fastimpl.linear.numbers import Numbers
from assay.fastimpl.linear.ops import I8, I32, TYPE_CODES, V128
from assay.fastimpl.linear.sse import FLOAT_PREDICATES, SUFFIXES, ZERO, Permutation, in_bytes
from assay.spec.ir.types import F32X4, I8X16, Type

_IDENTITY = tuple(range(16))
_CLEARS = 0x80  # as an index of `pshufb`
_MASKING = {  # a predicate of `cmpps`, and whether that takes the operands the other way round
    **{ops.CODES[f"fcmp.{each}"]: (each, False) for each in FLOAT_PREDICATES},
    ops.FOGT: ("olt", True), ops.FOGE: ("ole", True), ops.FULT: ("ugt", True), ops.FULE: ("uge", True),
}  # fmt: skip


class LaneMoves:
    def __init__(self, numbers: Numbers, has_avx: bool) -> None:
        self.has_avx = has_avx
        self.numbers = numbers
        self.folder = numbers.folder
        self.buffer = numbers.folder.buffer
        self.bits = self.buffer.bits
        self._splatted: dict[tuple[int, int], int] = {}  # by a vector and its lanes' width, the scalar

    def emit(self, name: str, x: int, y: int = NONE, immediate: int = 0, result: int = V128) -> int:
        instruction = sse.NAMED[name]
        if x < BIAS and instruction.shape is sse.Shape.COMMUTATIVE:
            x, y = y, x
        return self.folder.vector(sse.packed(instruction, immediate, result), x, y)

    def made_by(self, name: str, ref: int) -> bool:
        buffer = self.buffer
        return buffer.opcodes[ref] == ops.VECTOR and sse.unpacked(buffer.types[ref])[0].name == name

    def constant(self, bits: int) -> int:
        return self.folder.number(V128, bits)

    def uniform(self, type: Type, lane: int) -> int:
        return self.constant(type.repeated(lane))

    def scalar_of(self, type: Type, x: int) -> int:
        """The integer that every lane is known to be, or `NONE`."""
        if x >= BIAS:
            return self._splatted.get((x, type.lane.bits), NONE)
        same = self.bits[x] == type.repeated(self.bits[x])
        return self.folder.number(TYPE_CODES[type.lane], self.bits[x]) if same else NONE

    def blend(self, mask: int, if_set: int, if_clear: int) -> int:
        """Each byte of the mask is 0 or -1."""
        if self.has_avx:
            return self.emit("pblendvb", mask, self.buffer.chain((if_set, if_clear)))
        return self.emit("por", self.emit("pand", mask, if_set), self.emit("pandn", mask, if_clear))

    def choose_float(self, type: int, condition: int, if_set: int, if_clear: int) -> int:
        """A `select` that compares floats of its own type, without a branch. `NONE` for any other."""
        buffer, suffix = self.buffer, "ps" if type == ops.F32 else "pd"
        if buffer.opcodes[condition] not in _MASKING or buffer.types[condition] >> 4 != type:
            return NONE
        predicate, swapped = _MASKING[buffer.opcodes[condition]]
        x, y = buffer.first[condition], buffer.second[condition]
        if swapped:
            x, y = y, x
        if predicate == "uge":
            predicate, if_set, if_clear = "olt", if_clear, if_set
        if predicate == "olt" and {x, y} == {if_set, if_clear}:
            return self.emit(("min" if if_set == x else "max") + suffix, if_set, if_clear, result=type)
        if not self.has_avx:
            return NONE
        mask = self.emit("cmp" + suffix, x, y, FLOAT_PREDICATES.index(predicate))
        return self.emit("pblendvb", mask, buffer.chain((if_set, if_clear)), result=type)

    def permute(self, x: int, y: int, wanted: Permutation) -> int:
        sources = [ZERO if self.bits.get(each) == 0 else 0 if each == x else 16 for each in (x, y)]
        wanted = tuple(ZERO if at >= ZERO else min(sources[at // 16] + at % 16, ZERO) for at in wanted)
        swapped = tuple(at if at == ZERO else at ^ 16 for at in wanted)
        if _IDENTITY in (wanted, swapped):
            return x if wanted == _IDENTITY else y
        for first, second, order in ((x, y, wanted), (y, x, swapped)):
            if found := sse.permuting().get(order):
                binary = sse.NAMED[found[0]].shape is sse.Shape.BINARY
                return self.emit(found[0], first, second if binary else NONE, found[1])
        parts = [
            self.emit("pshufb", source, self.constant(I8X16.join(at if at < 16 else _CLEARS for at in order)))
            for source, order in ((x, wanted), (y, swapped))
            if min(order) < 16
        ]
        return self.emit("por", parts[0], parts[1]) if len(parts) == 2 else parts[0]

    def _look_up(self, table: int, indices: int) -> int:
        """The bytes at these indices, and 0 for any from 16 up."""
        return self.emit("pshufb", table, self.emit("paddusb", indices, self.uniform(I8X16, _CLEARS - 16)))

    def _first_bytes(self, type: Type, indices: int) -> int:
        """From the first byte of each lane, which is below 32, the indices of that lane's bytes."""
        size = type.lane.size
        if size == 1:
            return indices
        scaled = self.emit("psllw.i", indices, immediate=size.bit_length() - 1)
        spread = self.permute(scaled, scaled, tuple(at - at % size for at in range(16)))
        return self.emit("paddb", spread, self.constant(I8X16.join(at % size for at in range(16))))

    def shuffle(self, type: Type, x: int, y: int, indices: int) -> int:
        """A variable index of a lane wider than a byte is at most twice the number of lanes."""
        if indices < BIAS:
            return self.permute(x, y, in_bytes(type.split(self.bits[indices]), type.lane.size))
        indices = self._first_bytes(type, indices)
        first = self._look_up(x, indices)
        if self.bits.get(y) == 0:
            return first
        return self.emit("por", first, self._look_up(y, self.emit("psubb", indices, self.uniform(I8X16, 16))))

    def in_first_lane(self, x: int) -> int:
        """An integer, with zeros above it."""
        return self.emit("movq" if self.folder.type_of(x) == ops.I64 else "movd", x)

    def splat(self, type: Type, x: int) -> int:
        if x < BIAS:
            return self.uniform(type, self.bits[x])
        if type.lane.is_float:
            return self.permute(x, x, in_bytes([0] * type.lanes, type.lane.size))
        first = self.in_first_lane(x)
        made = self.permute(first, first, in_bytes([0] * type.lanes, type.lane.size))
        self._splatted[made, type.lane.bits] = x
        return made

    def _everywhere(self, type: Type, index: int) -> int:
        """A lane's index, modulo their number, in every byte."""
        return self.splat(I8X16, self.numbers.by(ops.AND, I8, index, type.lanes - 1))

    def extract(self, type: Type, x: int, index: int) -> int:
        result = TYPE_CODES[type.lane]
        if index >= BIAS:
            x, place = self.emit("pshufb", x, self._first_bytes(type, self._everywhere(type, index))), 0
        else:
            place = self.bits[index] % type.lanes
        if x < BIAS:
            return self.folder.number(result, type.split(self.bits[x])[place])
        if type.lane.is_int:
            return self.emit(f"pextr{SUFFIXES[type]}", x, immediate=place, result=result)
        return self.emit(
            "pshufd", x, immediate=place if type is F32X4 else 0x44 + 0xAA * place, result=result
        )

    def insert(self, type: Type, x: int, new: int, index: int) -> int:
        size = type.lane.size
        if index >= BIAS:
            places = self.constant(I8X16.join(at // size for at in range(16)))
            return self.blend(
                self.emit("pcmpeqb", self._everywhere(type, index), places), self.splat(type, new), x
            )
        place = self.bits[index] % type.lanes
        if type.lane.is_int and self.bits.get(x) == 0 and not place:
            return self.in_first_lane(new)
        if type.lane.is_int:
            return self.emit(f"pinsr{SUFFIXES[type]}", x, new, place)
        if type is F32X4:
            return self.emit("insertps", x, new, place << 4)
        return self.emit("punpcklqdq", x, new) if place else self.emit("pblendw", x, new, 0x0F)

    def count_register(self, type: Type, count: int) -> int:
        """A shift's count, modulo the lanes' width, as the shifts by a register read it."""
        return self.in_first_lane(
            self.numbers.by(ops.AND, I32, self.numbers.resize(count, I32), type.lane.bits - 1)
        )
