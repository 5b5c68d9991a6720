"""Operations on vectors, read off the opcode table, with the operands that back ends treat apart.

Vectors also flow through the other statements' phis, calls and memory, by way of `Style.value_type`.
"""

from functools import cache

from assay.fastimpl.rewrite.library import shipped_rule_makers
from assay.oracle.generate.boundaries import corner, near, number
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.arithmetic import safe_operand
from assay.oracle.generate.statements.patterns import pattern_of
from assay.oracle.generate.traits import ANYTHING, OPEN_NAN
from assay.spec.features import features_of_op
from assay.spec.ir.graph import Constant, Value
from assay.spec.ir.types import I8, VECTOR_OF, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Opcode, Role
from assay.spec.semantics import ieee

_LANEWISE = [each for each in table.OPCODES.values() if any(op.lanewise for op in each.ops)]
_COMMON = (table.SHUFFLE, table.SHUFFLE, table.INSERT, table.EXTRACT, table.ICMP, table.FCMP, table.BITCAST)
_OPCODES = (*_LANEWISE, *table.ON_LANES, *_COMMON * 2, table.SELECT)
_COUNTED = (table.SHL, table.LSHR, table.ASHR, table.ROTL, table.ROTR)
_WITH_CORNERS = [
    table.OPCODES[name] for name in ("fmin", "fmax", "fptosi", "fptoui", "mulq", "dot", "narrow")
]
_RULES_TRIED = 4


@cache
def _forms(opcode: Opcode, type: Type, types: tuple[Type, ...], unchecked: bool) -> list[Form]:
    ops = (op for op in opcode.ops if unchecked or "unchecked" not in features_of_op(op))
    return [form for op in ops for form in op.forms(types) if type in (form.type, form.target)]


def permutation(rng: RandomSource, count: int) -> list[int]:
    """Indices of the kinds that processors have instructions for, or near misses of those."""
    group = rng.choice([each for each in (1, 2, 4, 8) if each < count])
    units, kind = count // group, rng.below(7)
    start = rng.below(2 * units)
    order = (
        [start // units * units // 2 + at // 2 + at % 2 * units for at in range(units)] if kind == 0
        else [(start + at) % rng.among(units, 2 * units, 4 * units) for at in range(units)] if kind == 1
        else [start - units + at for at in range(units)] if kind == 2
        else [at + units * rng.below(2) for at in range(units)] if kind == 3
        else [rng.below(units) + units * (start % 2) * (2 * at >= units) for at in range(units)] if kind == 4
        else [rng.below(units // 2) + at - at % (units // 2) if (2 * at < units) == start % 2 else at
              for at in range(units)] if kind == 5
        else [rng.below(2 * units + 2) for _ in range(units)]
    )  # fmt: skip
    indices = [unit * group + at for unit in order for at in range(group)]
    if rng.percent(15):
        indices[rng.below(count)] = rng.below(2 * count + 1)
    return indices


def _indices(s: Scope, type: Type) -> Value:
    if s.rng.percent(70):
        return Constant(type, type.join(permutation(s.rng, type.lanes)))
    value = s.variable(type)
    return (
        s.emit("and", value, Constant(type, type.repeated(4 * type.lanes - 1)))
        if s.rng.percent(75)
        else value
    )


def _operand(s: Scope, form: Form, index: int) -> Value:
    rng, opcode, type = s.rng, form.op.opcode, form.operand_types[index]
    role = opcode.operands[index]
    if role is Role.COND:
        return s.condition()
    if role is Role.I8 and rng.percent(70):
        return Constant(I8, rng.below(form.type.lanes) if rng.percent(90) else number(rng, I8))
    if role is Role.INTEGERS and opcode is table.SHUFFLE:
        return _indices(s, type)
    if role is Role.INTEGERS and rng.percent(60):
        return _comparison(s, form.type)[0]
    if index == 1 and opcode in _COUNTED and rng.percent(75):
        count = (
            Constant(type.lane, rng.below(type.lane.bits + 2)) if rng.percent(50) else s.variable(type.lane)
        )
        return s.emit("splat", count, type=type)
    if opcode in (table.SHUFFLE, table.INSERT) and role is Role.T and rng.percent(15):
        return Constant(type, 0)
    traits = ANYTHING if opcode is not table.FREEZE and rng.percent(20) else OPEN_NAN
    return safe_operand(
        s, opcode, index, (s.operand if index or rng.percent(8) else s.variable)(type, traits)
    )


def operation(s: Scope) -> None:
    rng, types = s.rng, tuple(s.style.vectors)
    for _ in range(8):
        if forms := _forms(rng.choice(_OPCODES), s.style.vector(rng), types, "unchecked" in s.features):
            form = rng.choice(forms)
            operands = [_operand(s, form, index) for index in range(len(form.operand_types))]
            made = s.emit(form.op, *operands, type=form.result_types[0])
            s.offer(s.note(made, s.traits(made)._replace(poison=True)) if form.op.may_poison else made)
            return


def _corner(rng: RandomSource, form: Form, type: Type) -> int:
    """Each lane is one of a few, or for a conversion to integers, at the end of their range."""
    lane, target = type.lane, form.result_types[0].lane
    if lane.is_float and target.is_int and form.target is not None and rng.percent(50):
        limits = [
            ieee.encode(rng.among(1.0, 2.0, -1.0) * 2 ** (target.bits - 1), lane.bits)
            for _ in range(type.lanes)
        ]
        return type.join(near(rng, each, lane) for each in limits)
    return type.join(corner(rng, lane) for _ in range(type.lanes))


def at_corners(s: Scope) -> None:
    """An operation on inputs whose lanes meet the combinations of extreme values."""
    rng, types = s.rng, tuple(s.style.vectors)
    opcode = rng.choice(rng.among(_OPCODES, _WITH_CORNERS))
    forms = [form for type in types for form in _forms(opcode, type, types, False)]
    if not forms or opcode is table.FREEZE or not s.can_add_input(2):
        return
    form = rng.choice(forms)
    inputs = s.add_inputs(
        form.operand_types, lambda rng, _: [_corner(rng, form, each) for each in form.operand_types], False
    )
    s.offer(s.emit(form.op, *inputs, type=form.result_types[0]))


def _comparison(s: Scope, type: Type) -> tuple[Value, Value, Value]:
    x, y = s.variable(type), s.operand(type)
    ops = (table.FCMP if type.lane.is_float else table.ICMP).ops
    return s.emit("fcmp.olt" if type.lane.is_float and s.rng.percent(50) else s.rng.choice(ops), x, y), x, y


def idiom(s: Scope) -> None:
    """A few operations that are together one instruction, or nearly."""
    rng, type = s.rng, s.style.vector(s.rng)
    kind = 0 if type.lane.is_float else rng.among(0, 1, 2, 3, 3, 4)
    if kind == 0:
        mask, x, y = _comparison(s, type)
        s.offer(s.emit("blend", mask, *rng.shuffled((x, y if rng.percent(85) else s.operand(type)))))
    elif kind == 1:
        x = s.variable(type)
        negated = s.emit(
            "sub", Constant(type, rng.among(0, 0, 0, 1)), x if rng.percent(85) else s.variable(type)
        )
        s.offer(s.emit(rng.among("smax", "smax", "smin", "umax"), *rng.shuffled((x, negated))))
    elif kind == 2:
        inverted = s.emit("xor", s.variable(type), Constant(type, rng.among(-1, -1, -1, -2)))
        s.offer(s.emit("and", *rng.shuffled((inverted, s.operand(type)))))
    elif kind == 3:
        mask = _comparison(s, type)[0] if rng.percent(50) else s.variable(type)
        x, y = s.variable(type), s.variable(type)
        if rng.percent(50):
            parts = [s.emit("and", *rng.shuffled((mask, s.emit("xor", x, y)))), y]
        else:
            parts = [s.emit("and", mask, x), s.emit("and", s.emit("xor", mask, Constant(type, -1)), y)]
        s.offer(s.emit(rng.among("xor", "xor", "or"), *rng.shuffled(parts)))
    elif halves := [each for each in s.style.vectors if each.lanes == 2 * type.lanes and each.lane.is_int]:
        names = [rng.among("sext", "zext")] * 2 if rng.percent(75) else ["sext", "zext"]
        s.offer(s.emit("mul", *(s.emit(name, s.variable(halves[0]), type=type) for name in names)))


def rule_pattern(s: Scope) -> None:
    """The pattern of a scalar rule, or a near miss, in every lane."""
    rng, own = s.rng, s.state.settings.rules
    for _ in range(_RULES_TRIED):
        pattern = pattern_of(
            s, rng.choice(own) if own and rng.percent(75) else rng.choice(shipped_rule_makers())()
        )
        if pattern is None or not all(each.op.lanewise for each in pattern.instructions):
            continue
        lanes = {x.type for each in pattern.instructions for x in (each, *each.operands)}
        type = VECTOR_OF.get(lanes.pop())
        if not lanes and type in s.style.vectors:
            break
    else:
        return
    values: dict[Value, Value] = {each: s.variable(type) for each in pattern.inputs}

    def lifted(x: Value) -> Value:
        if not isinstance(x, Constant):
            return values[x]
        odd = 1 << type.lane.bits * rng.below(type.lanes) if rng.percent(15) else 0
        return Constant(type, type.repeated(x.bits) ^ odd)

    for old in pattern.instructions:
        operands = [safe_operand(s, old.op.opcode, at, lifted(x)) for at, x in enumerate(old.operands)]
        values[old] = new = s.emit(old.op, *operands)
        if old.op.may_poison:
            s.note(new, s.traits(new)._replace(poison=True))
        s.offer(*() if old.uses else (new,))
