"""Operations on numbers, read off the opcode table, so that a new one is generated at once.

An operation that can fail gets its operands in one of two ways. They are confined to ranges at whose
corners its meaning succeeds; or they are inputs, which the runs set on either side of its edge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from assay.oracle.generate.boundaries import corner, find_edge, near, number
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.control import join
from assay.oracle.generate.traits import ANYTHING, OPEN_NAN, PLAIN, Traits
from assay.spec.features import features_of_op
from assay.spec.ir.graph import Computed, Constant, DebugRecord, Instruction, PoisonConstant, Value
from assay.spec.ir.location import Location
from assay.spec.ir.types import I1, I64, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Mode, Op, Opcode, Stage
from assay.spec.semantics import ieee
from assay.spec.semantics.concrete import Failure, evaluator

NUMBER_OPCODES = tuple(
    each for each in table.OPCODES.values() if each.meaning is not None and Stage.SOURCE in each.stages
)
_UNCONSTRAINED = 40  # on a longer tape, operands that are neither confined nor aimed become rarer
_SHOWS_NAN_BITS = {table.BITCAST: 0, table.FCOPYSIGN: 1}  # the operand whose bits become visible


@cache
def forms_at(opcode: Opcode, type: Type, types: tuple[Type, ...], unchecked: bool) -> tuple[Form, ...]:
    """Those that take or give `type`. A form that cannot fail is there twice."""
    return tuple(
        form
        for op in opcode.ops
        for form in op.forms()
        if type in (form.type, form.target) and form.type in types and (form.target or type) in types
        if unchecked or "unchecked" not in features_of_op(op)
        for _ in range(1 if can_fail(op) else 1 + len(opcode.ops) // 2)
    )


def can_fail(op: Op) -> bool:
    return bool(op.traps) or op.may_poison or op.may_be_undefined


def succeeds(form: Form) -> Callable[..., bool]:
    meaning = evaluator(form)
    return lambda *bits: (result := meaning(*bits)) is not None and type(result) is not Failure


def safe_operand(s: Scope, opcode: Opcode, index: int, value: Value) -> Value:
    return s.settled(value) if _SHOWS_NAN_BITS.get(opcode) == index else value


class _Range(NamedTuple):
    """From `least` to `most`; `least` may be negative."""

    least: int
    most: int

    def corners(self, type: Type) -> set[int]:
        top = 1 << (type.bits - 1)
        points = (self.least, self.most, 0, -1, top - 1, top)
        return {each & type.mask for each in points if self.least <= each <= self.most}


def _draw_range(rng: RandomSource, type: Type) -> _Range:
    width = type.bits
    counts = width.bit_length() - 1
    bits = max(
        rng.among(counts, counts, width // 2 - 1, width // 2, width - 2, width - 1, rng.below(width)), 0
    )
    kind = rng.below(10)
    if kind < 3:
        return _Range(*(number(rng, type) if kind else rng.below(width),) * 2)
    if kind < 5:
        return _Range(0, (1 << bits) - 1)
    if kind == 5:
        return _Range(-1 << bits, (1 << bits) - 1)
    if kind == 6:
        return _Range(1 << bits, (2 << bits) - 1)
    return _Range(1, rng.among(type.mask, 1 << bits)) if kind == 7 else _Range(0, type.mask)


def _within(s: Scope, type: Type, wanted: _Range) -> Value:
    least, most = wanted
    if least == most:
        return Constant(type, least)
    if least < 0:
        bits = most.bit_length() + 1
        narrow = [each for each in s.style.types if each.is_int and each.bits == bits < type.bits]
        if narrow and s.rng.percent(60):
            return s.emit("sext", s.variable(narrow[0]), type=type)
        return s.emit("ashr", s.variable(type), Constant(type, type.bits - bits))
    if least == 0:
        return s.at_most(type, most)
    if most == 2 * least - 1:
        return s.emit(s.rng.among("or", "add"), s.at_most(type, least - 1), Constant(type, least))
    return s.emit("umax", s.at_most(type, most), Constant(type, least))


def _confined(s: Scope, form: Form, passes: Callable[..., bool]) -> Sequence[Value] | None:
    """Operands on which the operation cannot fail."""
    rng, types = s.rng, form.operand_types
    if form.type.is_float:
        assert form.target is not None
        value = s.variable(form.type)
        size = s.emit("fabs", value)
        signed = passes(ieee.encode(-1.0, form.type.bits))
        limit = Constant(form.type, ieee.encode(2.0 ** (form.target.bits - signed), form.type.bits))
        fits = s.emit("fcmp.olt", size, limit)
        return [s.emit("select", fits, value if signed else size, Constant(form.type, 0))]
    for tries_left in reversed(range(30)):
        ranges = [_draw_range(rng, type) for type in types]
        if tries_left < 8 or any(each.least != each.most for each in ranges):
            corners = product(*map(_Range.corners, ranges, types))
            if all(passes(*corner) for corner in corners):
                return [_within(s, *pair) for pair in zip(types, ranges, strict=True)]
    return None


def aimed(s: Scope, form: Form, passes: Callable[..., bool]) -> Sequence[Value] | None:
    """Operands that are inputs, or one input and a constant."""
    types = form.operand_types
    literal = s.rng.among(None, None, 1, 1, 0) if len(types) > 1 else None
    small = s.rng.among(form.type.bits, min(10, form.type.mask))
    fixed = [s.rng.below(small) if s.rng.percent(40) else number(s.rng, type) for type in types]
    free = [index for index in range(len(types)) if index != literal]

    def draw(rng: RandomSource, fail: bool) -> list[int]:
        bits = list(fixed)
        for _ in range(8 if rng.percent(30) else 0):
            for index in free:
                bits[index] = corner(rng, types[index])
            if passes(*bits) != fail:
                return bits
        for _ in range(6):
            for index in free:
                bits[index] = number(rng, types[index])
            if not fail and rng.percent(40) and passes(*bits):
                break
            at = rng.choice(free)
            edge = find_edge(rng, types[at], lambda x: passes(*bits[:at], x, *bits[at + 1 :]))  # noqa: B023
            if (found := edge[fail]) is not None:
                bits[at] = bits[at] if fail and rng.percent(25) and not passes(*bits) else found
                break
        return bits

    if not passes(*draw(s.rng, False)):
        return None
    params = iter(
        s.add_inputs([types[i] for i in free], lambda rng, fail: [*map(draw(rng, fail).__getitem__, free)])
    )
    return [Constant(type, fixed[i]) if i == literal else next(params) for i, type in enumerate(types)]


def clamped(s: Scope, value: Value, most: int) -> Value:
    """The value where it is from 0 to `most`, and some number in that range where it is not."""
    type = value.type
    ways = [("umin", most), *[("urem", most + 1)] * (most < type.mask)]
    name, amount = s.rng.choice(ways + [("and", most)] * 2 * (most & (most + 1) == 0))
    return s.emit(name, value, Constant(type, amount))


def guarded(s: Scope, form: Form, passes: Callable[..., bool]) -> bool:
    """A check under a comparison or a clamp that makes it redundant, or just fails to."""
    rng, type = s.rng, form.type
    other, first = rng.below(type.bits) if rng.percent(30) else number(rng, type), rng.percent(75)
    good, bad = find_edge(rng, type, lambda x: passes(x, other) if first else passes(other, x))
    if good is None or bad is None:
        return False
    value = s.input_from(type, (good, good, 2 * good - bad), (bad,))

    def check(operand: Value) -> None:
        operands = (operand, Constant(type, other))
        s.offer(*s.emit(form.op, *(operands if first else operands[::-1])).results)

    if rng.percent(40):
        limit = rng.among(good, bad, bad)
        name = rng.among("u", "s") + ("min" if good < bad else "max")
        unsigned = good < bad and name == "umin"
        check(clamped(s, value, limit) if unsigned else s.emit(name, value, Constant(type, limit)))
        return True
    test = s.emit(rng.choice(table.ICMP.ops), value, Constant(type, near(rng, rng.among(good, bad), type)))
    if rng.percent(35):
        test = s.emit(rng.among("and", "or"), *rng.shuffled((test, s.condition())))
    inside, after, mark = s.add_block(), s.add_block(), len(s.visible)
    skipped = s.leave(test, *rng.shuffled((inside, after)))
    s.block = inside
    check(value)
    join(s, after, [skipped, s.leave(after)], mark)
    return True


def checked_op(op: Op) -> Op:
    return table.OPS[op.name.replace("unchecked", "checked")]


def _fallible(s: Scope, form: Form) -> None:
    rng, op, passes = s.rng, form.op, succeeds(form)
    kind = rng.below(100)
    if kind < 20 and op.traps and form.type.is_int and s.can_add_input() and guarded(s, form, passes):
        return
    operands = aimed(s, form, passes) if kind < 60 and s.can_add_input(len(form.operand_types)) else None
    poison = False
    if operands is not None and op.mode is Mode.UNCHECKED:
        poison = op.may_poison and rng.percent(60)
        if not poison:
            s.emit(checked_op(op), *operands, type=form.target)
    elif kind >= 97 and not (op.may_be_undefined or s.pure) and rng.below(len(s.state.tape)) < _UNCONSTRAINED:
        operands, poison = [s.operand(type) for type in form.operand_types], op.may_poison
    elif operands is None:
        operands = _confined(s, form, passes)
    if operands is not None:
        made = s.emit(op, *operands, type=form.target)
        s.offer(*(s.note(each, Traits(poison=poison)) for each in made.results))


def operation(s: Scope, opcodes: Sequence[Opcode] = NUMBER_OPCODES) -> None:
    rng, types, unchecked = s.rng, tuple(s.style.types), "unchecked" in s.features
    for _ in range(8):
        if forms := forms_at(rng.choice(opcodes), s.style.type(rng), types, unchecked):
            break
    else:
        return
    form = rng.choice(forms)
    opcode = form.op.opcode
    if can_fail(form.op):
        _fallible(s, form)
        return
    traits = ANYTHING if rng.percent(5 if opcode is table.FREEZE else 25) else OPEN_NAN
    wanted = form.operand_types
    variable = rng.below(len(wanted)) if rng.percent(25) else 0 if rng.percent(95) else -1
    operands = [
        s.condition() if opcode is table.SELECT and index == 0
        else safe_operand(s, opcode, index, (s.variable if index == variable else s.operand)(type, traits))
        for index, type in enumerate(wanted)
    ]  # fmt: skip
    if len(operands) > 1 and operands[-1] is operands[-2] and rng.percent(85):
        operands[-1] = s.constant(wanted[-1])
    if isinstance(operands[-1], Constant):
        s.hint(operands[0], operands[-1].bits)
    s.offer(s.emit(form.op, *operands, type=form.target))


def repetition(s: Scope) -> None:
    """An earlier operation again: the same, for sharing, or with a difference that must prevent it."""
    found = [
        each
        for each in s.visible[-24:]
        if isinstance(each, Instruction) and each.op.opcode.meaning is not None
        if not each.type.is_pointer and all(x.type.is_number for x in each.operands)
    ]
    if not found:
        return
    rng = s.rng
    old = rng.choice(found)
    op, operands, target = old.op, list(old.operands), old.form.target
    if rng.percent(50):
        s.offer(s.note(s.emit(op, *operands, type=target), s.traits(old)))
        return
    if can_fail(op) or rng.percent(40):
        op = rng.choice([each for each in op.opcode.ops if not can_fail(each)] or [op])
    if not can_fail(op):
        if op.opcode not in _SHOWS_NAN_BITS and len(operands) > 1 and rng.percent(60):
            operands[-2:] = operands[-1], operands[-2]
        if target and op.opcode.accepts(old.form.type, other := rng.choice(s.style.types)):
            target = other
    s.offer(s.emit(op, *operands, type=target))


def unselected_poison(s: Scope) -> None:
    """Poison that is made, and then not chosen."""
    rng = s.rng
    type = rng.choice(s.style.integers)
    if rng.percent(25):
        poison = s.note(PoisonConstant(type), Traits(poison=True))
        s.offer(s.emit("select", s.condition(), *rng.shuffled((s.operand(type), poison))))
        return
    count = s.at_most(type, 2 * type.bits - 1)
    shifted: Value = s.emit(rng.among("shl", "lshr", "ashr") + ".unchecked", s.variable(type), count)
    s.note(shifted, Traits(poison=True))
    if rng.percent(30):
        shifted = s.emit("freeze", shifted)
    fits = s.emit("icmp.ult", count, Constant(type, type.bits))
    s.offer(s.note(s.emit("select", fits, shifted, s.operand(type)), PLAIN))


def extremum(s: Scope) -> None:
    """A choice between the two values that are compared. They are often equal, or one is NaN."""
    type = s.style.type(s.rng)
    if not s.can_add_input():
        return

    def setter(rng: RandomSource, fail: bool) -> list[int]:
        x = number(rng, type)
        odd = ieee.QUIET_NAN[type.bits] if type.is_float else corner(rng, type)
        return rng.shuffled([x, rng.among(x, x ^ 1 << type.bits - 1, odd, odd, number(rng, type))])

    pair = s.add_inputs([type, type], setter, False)
    condition = s.emit(s.rng.choice((table.FCMP if type.is_float else table.ICMP).ops), *pair)
    s.offer(s.emit("select", condition, *s.rng.shuffled(pair)))


def special(s: Scope) -> None:
    if not s.pure:
        s.offer(s.convert(s.emit(s.rng.choice(table.SPECIALS).bare), s.rng.among(I64, s.style.type(s.rng))))


def debug_record(s: Scope) -> None:
    rng = s.rng
    found = [each for each in s.visible[-6:] if each.type.is_number]
    for value in rng.shuffled(found)[:3]:
        type, name = value.type, s.state.name("x")
        negated = Computed(Form(table.SUB.bare, type), (Constant(type, 0), value))
        record = DebugRecord(
            name, type, negated if type.is_int and type is not I1 and rng.percent(15) else value
        )
        s.block.trailing_debug += (record,)
        if isinstance(value, Instruction):
            value.locations = (Location("source", s.state.position, 1, True),)
