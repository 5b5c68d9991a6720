"""What is known at one point of a walk down the dominator tree: ranges, and order between values.

It extends the proved transfer functions with what the branches and checks on the way have said. Every
claim is about the bits that values would have if each unchecked operation wrapped. That is one
consistent run, and a value that is not poison has those bits, so a claim about the operand of a check
or a branch is true. Only a *checked* operation is trusted not to have wrapped.

Each question looks through a bounded number of operands and relations, so the calls here nest only a
few deep, whatever the function.
"""

from __future__ import annotations

from assay.fastimpl.analysis.facts import (
    WIDEST_PHI,
    Known,
    exact_function,
    join_function,
    tighten_function,
    transfer_function,
    unknown,
)
from assay.fastimpl.analysis.induction import NEGATED, SWAPPED, plus_constant
from assay.fastimpl.analysis.loops import Loops
from assay.fastimpl.analysis.transfer import TRANSFERS
from assay.spec.ir.graph import Constant, Instruction, Value, same_value
from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Mode, Op, Opcode

_DEPTH, _SHALLOW = (
    7,
    3,
)  # of the operands that are looked through, for a value and for what it is compared with
_MOST_RELATIONS = 5  # of one value, the latest
QUICK, THOROUGH = 2, 16  # the steps that one proof of order may take
_OPAQUE = frozenset((table.ADD.bare, table.SUB.bare, table.XOR.bare))  # unknown if either operand is
_AT_MOST_EITHER = {table.UMIN: False, table.AND: False, table.SMIN: True}  # and under which reading
_AT_LEAST_EITHER = {table.UMAX: False, table.SMAX: True}

Reading = tuple[Value, bool]  # a value as a number, and whether it is read as signed


def limits(type: Type, signed: bool) -> tuple[int, int]:
    return (-(type.mask >> 1) - 1, type.mask >> 1) if signed else (0, type.mask)


def _wrapping(op: Op) -> Op:
    return op.opcode.bare if op.mode is Mode.UNCHECKED else op


def _opcode(value: Value) -> Opcode | None:
    return value.op.opcode if type(value) is Instruction else None


def _operands(value: Value) -> list[Value]:
    return list(value.operands) if type(value) is Instruction else []


def _narrowed(known: Known, predicate: str, other: Known, type: Type) -> Known:
    """Add that the value stands so to another. A contradiction, in code that cannot run, adds nothing."""
    zeros, ones, umin, umax, smin, smax = known
    half = (type.mask >> 1) + 1  # flipping this bit turns signed order into unsigned order
    smin, smax, other_smin, other_smax = smin ^ half, smax ^ half, other[4] ^ half, other[5] ^ half
    strict = predicate[-1] == "t"
    if predicate == "ne":
        if other[2] == other[3]:
            umin, umax = umin + (umin == other[2]), umax - (umax == other[2])
            smin, smax = smin + (smin == other_smin), smax - (smax == other_smin)
    else:
        if predicate in ("ult", "ule", "eq"):
            umax = min(umax, other[3] - strict)
        if predicate in ("ugt", "uge", "eq"):
            umin = max(umin, other[2] + strict)
        if predicate in ("slt", "sle", "eq"):
            smax = min(smax, other_smax - strict)
        if predicate in ("sgt", "sge", "eq"):
            smin = max(smin, other_smin + strict)
    if umin > umax or smin > smax:
        return known
    return zeros, ones, umin, umax, smin ^ half, smax ^ half


class Conditions:
    def __init__(self, loops: Loops | None) -> None:
        """Without `loops`, nothing may be assumed."""
        self._loops = loops
        self._said: dict[Value, list[tuple[str, Value]]] = {}
        self._undo: list[Value] = []
        self._cache: dict[Value, Known] = {}
        self._depths: dict[Value, int] = {}  # at which each was cached
        self._timeless = self if loops is None else Conditions(None)
        self._steps = 0

    # Learning.

    def mark(self) -> int:
        return len(self._undo)

    def forget_since(self, mark: int) -> None:
        undo = self._undo
        if len(undo) > mark:
            self._cache.clear()
            while len(undo) > mark:
                self._said[undo.pop()].pop()

    def relate(self, x: Value, predicate: str, y: Value) -> None:
        self._cache.clear()
        for one, relation, other in ((x, predicate, y), (y, SWAPPED[predicate], x)):
            if type(one) is not Constant:
                self._said.setdefault(one, []).append((relation, other))
                self._undo.append(one)

    def assume(self, condition: Value, truth: bool, depth: int = 3) -> None:
        opcode = _opcode(condition)
        if opcode is table.ICMP:
            assert type(condition) is Instruction
            x, y = condition.operands
            if x.type.is_int:
                self.relate(x, condition.op.suffix if truth else NEGATED[condition.op.suffix], y)
        elif depth and opcode is (table.AND if truth else table.OR):
            for operand in _operands(condition):
                self.assume(operand, truth, depth - 1)
        if len(condition.uses) > 1:
            self.relate(condition, "eq", Constant(condition.type, truth))

    def concerns(self, condition: Value) -> bool:
        """Whether anything was said of a condition or its operands."""
        said = self._said
        return bool(said.get(condition)) or any(said.get(operand) for operand in _operands(condition))

    # Ranges.

    def facts(self, value: Value, depth: int = _DEPTH) -> Known:
        if type(value) is Constant:
            return exact_function(value.type)(value.bits)
        known = self._cache.get(value)
        if known is not None and depth - self._depths[value] <= _SHALLOW:
            return known
        self._depths[value] = depth
        kind = value.type
        known = self._cache[value] = unknown(kind)  # what a cycle sees
        if depth > 0 and type(value) is Instruction:
            known = self._cache[value] = self._derived(value, known, depth - 1)
        if said := self._said.get(value):
            before = known
            for predicate, other in said[-_MOST_RELATIONS:]:
                if depth >= _SHALLOW or type(other) is Constant:
                    theirs = self.facts(other, _SHALLOW if depth > _SHALLOW else 1)
                    known = _narrowed(known, predicate, theirs, kind)
            if known != before:
                known = self._cache[value] = tighten_function(kind)(known)
        return known

    def _derived(self, value: Instruction, nothing: Known, depth: int) -> Known:
        op, operands = _wrapping(value.op), value.operands
        if op.opcode in TRANSFERS:
            first = self.facts(operands[0], depth)
            if first is nothing and op in _OPAQUE:
                return nothing
            rest = [self.facts(each, depth) for each in operands[1:]]
            return transfer_function(op, operands[-1].type, value.type)(first, *rest)
        if op.opcode in table.EXTENSION_OF:
            extension = table.EXTENSION_OF[op.opcode].bare
            return transfer_function(extension, value.attr, value.type)(unknown(value.attr))
        if op.opcode is not table.PHI or len(operands) > 2 * WIDEST_PHI:
            return nothing
        # An input from an earlier iteration is not the one that the present conditions speak of.
        source = self._timeless if self._closes_cycle(value) else self
        known = source.facts(operands[0], depth)
        for each in operands[2::2]:
            if known != nothing:
                known = join_function(value.type)(known, source.facts(each, depth))
        return nothing if known == nothing else known

    def _closes_cycle(self, phi: Instruction) -> bool:
        """Whether an edge leads back to it. A cycle with two entries has such an edge, but no header."""
        if self._loops is None or phi.block is None:
            return False
        position = self._loops.position
        here = position.get(phi.block, 0)
        return any(position.get(source, -1) >= here for _, source in phi.incoming)

    def range(self, value: Value, signed: bool) -> tuple[int, int]:
        known = self.facts(value)
        return (value.type.signed(known[4]), value.type.signed(known[5])) if signed else (known[2], known[3])

    def exact_range(self, instruction: Instruction, signed: bool) -> tuple[int, int]:
        """Of a sum, a difference, a product or a left shift, before it wraps."""
        opcode, (x, y) = instruction.op.opcode, instruction.operands
        x_low, x_high = self.range(x, signed)
        y_low, y_high = self.range(y, signed and opcode is not table.SHL)
        if opcode is table.ADD:
            return x_low + y_low, x_high + y_high
        if opcode is table.SUB:
            return x_low - y_high, x_high - y_low
        if opcode is table.SHL:
            width = x.type.bits
            y_low, y_high = (1 << y_low, 1 << y_high) if y_high < width else (1, 1 << (width - 1))
        corners = (x_low * y_low, x_low * y_high, x_high * y_low, x_high * y_high)
        return min(corners), max(corners)

    def is_exact(self, instruction: Instruction, signed: bool) -> bool:
        """Whether one of those four has run without wrapping."""
        op = instruction.op
        if op.mode is Mode.CHECKED and (op.signed if signed else op.unsigned):
            return True
        (low, high), (least, most) = self.exact_range(instruction, signed), limits(instruction.type, signed)
        return least <= low and high <= most

    # Order.

    def _reads_alike(self, reading: Reading, signed: bool) -> bool:
        return reading[1] is signed or self.facts(reading[0])[3] <= reading[0].type.mask >> 1

    def _unwrapped(self, reading: Reading) -> tuple[Reading, int] | None:
        """Another reading and a constant, whose exact sum this is."""
        value, signed = reading
        if type(value) is not Instruction:
            return None
        if value.op.opcode is table.ZEXT:
            return (value.operands[0], False), 0
        if value.op.opcode is table.SEXT and self._reads_alike(reading, True):
            return (value.operands[0], True), 0
        source, amount = plus_constant(value)
        if not amount:
            return None
        for way in (signed, not signed):
            (low, high), (least, most) = self.range(source, way), limits(value.type, way)
            checked = value.op.mode is Mode.CHECKED and value.op.signed and way
            if (checked or least - amount <= low <= high <= most - amount) and self._reads_alike(
                reading, way
            ):
                return (source, way), amount
        return None

    def _scaled(self, reading: Reading) -> tuple[Reading, int] | None:
        """Another reading and a positive constant, whose exact product this is."""
        value, signed = reading
        if type(value) is Instruction and value.op.opcode in (table.MUL, table.SHL):
            source, amount = value.operands
            if type(amount) is Constant and 0 < amount.bits <= value.type.mask >> 1:
                factor = amount.bits if value.op.opcode is table.MUL else 1 << amount.bits % value.type.bits
                for way in (signed, not signed):
                    if self._reads_alike(reading, way) and self.is_exact(value, way):
                        return (source, way), factor
        return None

    def _neighbours(self, reading: Reading, direction: str) -> list[tuple[Reading, int]]:
        """Readings that are at least this far above it (`l`) or below it (`g`)."""
        value = reading[0]
        found = []
        for predicate, other in reversed(self._said.get(value, [])[-_MOST_RELATIONS:]):
            if type(other) is not Constant:
                if predicate == "eq":
                    found.append(((other, reading[1]), 0))
                elif predicate[1] == direction and self._reads_alike(reading, predicate[0] == "s"):
                    found.append(((other, predicate[0] == "s"), int(predicate[2] == "t")))
        opcode = _opcode(value)
        extremes = _AT_MOST_EITHER if direction == "l" else _AT_LEAST_EITHER
        if opcode in extremes and self._reads_alike(reading, extremes[opcode]):
            found += [
                ((each, extremes[opcode]), 0) for each in _operands(value) if type(each) is not Constant
            ]
        elif direction == "l" and opcode is table.UREM and self._reads_alike(reading, False):
            found.append(((_operands(value)[1], False), 1))
        elif direction == "l" and opcode in (table.LSHR, table.UDIV) and self._reads_alike(reading, False):
            found.append(((_operands(value)[0], False), 0))
        elif direction == "l" and opcode is table.ADD and not reading[1]:
            found += self._ends(*_operands(value)) + self._ends(*_operands(value)[::-1])
        return found

    def _ends(self, start: Value, index: Value) -> list[tuple[Reading, int]]:
        """If an index is below the length `umax(end, start) - start`, then `start + index` is below `end`."""
        found = []
        for predicate, length in self._said.get(index, [])[-_MOST_RELATIONS:]:
            below = predicate[1:] == "lt" and self._reads_alike((index, False), predicate[0] == "s")
            if below and _opcode(length) is table.SUB and _operands(length)[1] is start:
                top = _operands(length)[0]
                if _opcode(top) is table.UMAX and start in (ends := _operands(top)):
                    found.append(((ends[ends[0] is start], False), 1))
        return found

    def _ordered(self, x: Reading, y: Reading, gap: int) -> bool:
        """Whether `x + gap <= y` is sure, in exact arithmetic."""
        if x[0] is y[0] and self._reads_alike(x, y[1]):
            return gap <= 0
        if self.range(*x)[1] + gap <= self.range(*y)[0]:
            return True
        if type(x[0]) is Constant or type(y[0]) is Constant:  # the ranges have said all that there is
            return False
        above = self._neighbours(x, "l")
        if any(other == y and gap <= room for other, room in above):
            return True
        self._steps -= 1
        if self._steps < 0:
            return False
        if (parts := self._unwrapped(y)) and self._ordered(x, parts[0], gap - parts[1]):
            return True
        if (parts := self._unwrapped(x)) and self._ordered(parts[0], y, gap + parts[1]):
            return True
        if (left := self._scaled(x)) and (right := self._scaled(y)) and left[1] == right[1]:
            return self._ordered(left[0], right[0], -(-gap // left[1]))
        if _opcode(y[0]) is table.UMIN and self._reads_alike(y, False):
            return all(self._ordered(x, (each, False), gap) for each in _operands(y[0]))
        pairs = [(other, y, room) for other, room in above]
        pairs += [(x, other, room) for other, room in self._neighbours(y, "g")]
        return any(self._steps >= 0 and self._ordered(low, high, gap - room) for low, high, room in pairs)

    def _differ(self, x: Value, y: Value) -> bool:
        first, second = self.facts(x), self.facts(y)
        if first[0] & second[1] or first[1] & second[0] or first[3] < second[2] or second[3] < first[2]:
            return True
        signed = x.type.signed
        if signed(first[5]) < signed(second[4]) or signed(second[5]) < signed(first[4]):
            return True
        return any(
            (predicate == "ne" or predicate[-1] == "t") and same_value(other, y)
            for predicate, other in self._said.get(x, [])[-_MOST_RELATIONS:]
        )

    def holds(self, x: Value, predicate: str, y: Value, effort: int = THOROUGH) -> bool:
        """Whether a comparison is sure to be true."""
        if predicate == "eq":
            return self.holds(x, "ule", y, 0) and self.holds(y, "ule", x, 0)
        if predicate == "ne":
            return self._differ(x, y)
        if predicate[1] == "g":
            x, y = y, x
        self._steps = effort
        signed = predicate[0] == "s"
        return self._ordered((x, signed), (y, signed), predicate[2] == "t")

    def decide(self, condition: Value, effort: int = THOROUGH) -> bool | None:
        if type(condition) is Constant or self._said.get(condition) or _opcode(condition) is not table.ICMP:
            known = self.facts(condition)
            if known[2] == known[3]:
                return bool(known[2])
        if type(condition) is Instruction and condition.op.opcode is table.ICMP:
            (x, y), predicate = condition.operands, condition.op.suffix
            if x.type.is_int and self.holds(x, predicate, y, effort):
                return True
            if x.type.is_int and self.holds(x, NEGATED[predicate], y, min(effort, QUICK)):
                return False
        return None
