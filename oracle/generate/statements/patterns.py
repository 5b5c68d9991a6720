"""The patterns of rewrite rules, and near misses of them, on inputs that get through their checks.

A pattern is first built apart, where it can be altered and evaluated, and then copied into the
program with whatever it needs to be defined.
"""

from collections.abc import Sequence
from random import Random

from assay.fastimpl.rewrite.library import shipped_rule_makers
from assay.fastimpl.rewrite.model import Rule
from assay.fastimpl.rewrite.sample import instantiate
from assay.oracle.generate.boundaries import corner, extremes, near, number
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import Scope
from assay.oracle.generate.statements.arithmetic import can_fail, checked_op, safe_operand, succeeds
from assay.oracle.generate.statements.pointers import address, reach_of, reaching, some_space
from assay.oracle.generate.traits import PLAIN, Traits
from assay.spec.features import features_of_op, features_of_type
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Instruction, Value
from assay.spec.ir.types import I64
from assay.spec.ops import table
from assay.spec.ops.opcode import Mode, OnPoison
from assay.spec.semantics.concrete import Failure, poison_evaluator

_TRIES = 24  # at constants that satisfy the guard
_NEAR_MISSES, _POISONED = 25, 15  # percent


def _near_miss(rng: RandomSource, instructions: Sequence[Instruction], inputs: list[Value]) -> None:
    """Change one thing, so that a rule which is too eager fires and one which is right does not."""
    instruction = rng.choice(instructions)
    if instruction.op.opcode.meaning is None:
        return
    operands, kind = instruction.operands, rng.below(5)
    at = rng.below(len(operands))
    constants = [
        (each, i, x) for each in instructions for i, x in enumerate(each.operands) if isinstance(x, Constant)
    ]
    if kind < 2 and constants:
        user, at, old = rng.choice(constants)
        user.set_operand(
            at, Constant(old.type, old.bits + rng.among(-1, 1) if kind else number(rng, old.type))
        )
    elif kind == 2 and len(operands) > 1:
        instruction.set_operands([*operands[:-2], operands[-1], operands[-2]])
    elif kind == 3 and len(operands[at].uses) > 1:
        inputs.append(Value(operands[at].type))
        instruction.set_operand(at, inputs[-1])
    else:
        instruction.op = rng.choice(instruction.op.opcode.ops)


def _may_fail(instruction: Instruction) -> bool:
    """With one constant operand, an operation that fails at all does so at an extreme of the other."""
    if not can_fail(instruction.op) or instruction.op.opcode.meaning is None:
        return False
    operands = instruction.operands
    if len(operands) != 2 or not any(isinstance(each, Constant) for each in operands):
        return True
    passes = succeeds(instruction.form)
    left, right = ((each.bits,) if isinstance(each, Constant) else extremes(each.type) for each in operands)
    return not all(passes(x, y) for x in left for y in right)


class Pattern:
    def __init__(self, instructions: list[Instruction], inputs: list[Value]) -> None:
        self.instructions = instructions
        self.inputs = [each for each in inputs if not each.type.is_pointer]
        self.pointers = [each for each in inputs if each.type.is_pointer]
        self.failing = [each for each in instructions if _may_fail(each)]
        self._constants = [x for each in instructions for x in each.operands if isinstance(x, Constant)]
        # Poison must not reach these, so the checked form of its source goes first.
        strict: set[Value] = set()
        for each in reversed(instructions):
            if each in strict or each.op.on_poison is OnPoison.UNDEFINED or each.type.is_pointer:
                strict.update(each.operands)
        self.prechecked = [
            each
            for each in self.failing
            if each.op.mode is Mode.UNCHECKED and (each.op.may_be_undefined or each in strict)
        ]
        for each in reversed(instructions):
            if each in strict or each in self.prechecked or each.op.opcode is table.FREEZE:
                strict.update(each.operands)
        self.lenient = [each for each in self.inputs if each.type.is_int and each not in strict]  # to poison

    @property
    def may_trap(self) -> bool:
        return bool(self.prechecked) or any(each.op.traps for each in self.failing)

    def evaluate(self, bits: Sequence[int]) -> dict[Value, int | None] | None:
        """Its values on these inputs, or None unless it gives one. A load is taken to give 1."""
        values: dict[Value, int | None] = dict(zip(self.inputs, bits, strict=True))
        for each in self.instructions:
            if each.op.opcode.meaning is not None:
                operands = (x.bits if isinstance(x, Constant) else values.get(x, 1) for x in each.operands)
                result = poison_evaluator(each.form)(*operands)
                if isinstance(result, Failure) or (
                    result is None and (each in self.prechecked or not each.uses)
                ):
                    return None
                values[each] = None if each.several else result
        return values

    def corner(self, rng: RandomSource) -> list[int]:
        return [corner(rng, each.type) for each in self.inputs]

    def draw(self, rng: RandomSource, fail: bool) -> list[int]:
        for _ in range(12 if self.failing else 1):
            bits = self.corner(rng) if rng.percent(20) else []
            for each in self.inputs[len(bits) :]:
                kind, type = rng.below(8), each.type
                related = [*(x.bits for x in self._constants if x.type.is_int == type.is_int), *bits[-1:]]
                if kind < 2 and related:
                    bits.append(near(rng, rng.choice(related), type))
                else:
                    bits.append(rng.choice(extremes(type)) if kind < 4 else number(rng, type))
            if not self.failing or (self.evaluate(bits) is None) == fail:
                break
        return bits


def _allowed(s: Scope, instruction: Instruction) -> bool:
    settings = s.state.settings
    types = {each.type for each in (*instruction.operands, *instruction.results)}
    needed = features_of_op(instruction.op).union(*map(features_of_type, types))
    numbers = all(type in settings.types or type.bits == 1 or type.is_pointer for type in types)
    if instruction.type.is_pointer and instruction.op.opcode is not table.OFFSET:
        return False  # nothing would be known of its reach
    return needed <= settings.features and numbers and not (s.pure and "spaces" in needed)


def _exposed(s: Scope, value: Value) -> Value:
    """A float often goes on as its bits, since further arithmetic would hide the sign of a zero."""
    same_width = [each for each in s.state.settings.types if each.is_int and each.bits == value.type.bits]
    if value.type.is_float and same_width and s.rng.percent(60):
        return s.emit("bitcast", s.settled(value), type=same_width[0])
    return value


def copy_pattern(s: Scope, pattern: Pattern, values: dict[Value, Value]) -> list[Value]:
    """Gives the results that nothing in it uses. `values` has its inputs, and gains the rest."""
    results: list[Value] = []
    for old in pattern.instructions:
        op = old.op
        operands = [
            safe_operand(s, op.opcode, at, Constant(x.type, x.bits) if isinstance(x, Constant) else values[x])
            for at, x in enumerate(old.operands)
        ]
        if op.opcode is table.OFFSET:
            reach = reach_of(s, operands[0])
            if s.traits(operands[1]).most > reach.room - I64.size:
                operands[1] = Constant(I64, s.rng.between(0, reach.room - I64.size))
            values[old] = reaching(s, s.emit(op, *operands), reach.moved(0, s.traits(operands[1]).most))
            continue
        type = None if old.several else old.type
        if old in pattern.prechecked:
            s.emit(checked_op(op), *operands, type=type)
        values[old] = new = s.emit(op, *operands, type=type)
        if old in pattern.failing and op.may_poison and old not in pattern.prechecked:
            s.note(new, s.traits(new)._replace(poison=True))
        results += () if old.uses else new.results
    return results


def pattern_of(s: Scope, rule: Rule) -> Pattern | None:
    """An instance of the rule or a near miss, if the settings allow it and it can give a value."""
    rng = s.rng
    sample = instantiate(rule, Random(rng.below(1 << 32)), _TRIES)
    if sample is None:
        return None
    scratch, inputs = Block(s.function), {each: Value(each.type) for each in sample.inputs}
    sample.build(Cursor(scratch), inputs.__getitem__)
    instructions, variables = scratch.instructions, list(inputs.values())
    if rng.percent(_NEAR_MISSES):
        _near_miss(rng, instructions, variables)
    if not all(_allowed(s, each) for each in instructions):
        return None
    pattern = Pattern(instructions, variables)
    return None if pattern.failing and pattern.evaluate(pattern.draw(rng, False)) is None else pattern


def _poisoned(s: Scope, value: Value) -> Value:
    """The value, or in some runs poison, in a way that no fold sees through."""
    count = s.input_from(value.type, (0, 0, value.type.bits))
    return s.note(s.emit("lshr.unchecked", value, count), Traits(poison=True))


def plant(s: Scope, rule: Rule, aimed: int) -> None:
    """`aimed` is how often, in percent, it gets inputs of its own and not the program's values."""
    rng, pattern = s.rng, pattern_of(s, rule)
    if pattern is None:
        return
    types = [each.type for each in pattern.inputs]
    if s.can_add_input(len(types)) and (pattern.failing or rng.percent(aimed)):
        given: Sequence[Value] = s.add_inputs(types, pattern.draw, pattern.may_trap)
    elif pattern.may_trap:
        return
    else:
        given = [s.variable(type, PLAIN) for type in types]
    values = dict(zip(pattern.inputs, given, strict=True))
    if rng.percent(_POISONED) and pattern.lenient and "unchecked" in s.features and s.can_add_input():
        chosen = rng.choice(pattern.lenient)
        values[chosen] = _poisoned(s, values[chosen])
    values.update((each, address(s, some_space(s), 16)) for each in pattern.pointers)
    results = copy_pattern(s, pattern, values)
    inner = [values[each] for each in pattern.instructions if each.uses and not each.type.is_pointer]
    s.offer(*(_exposed(s, each) for each in (*(each for each in inner if rng.percent(8)), *results)))


def plant_shipped(s: Scope) -> None:
    plant(s, s.rng.choice(shipped_rule_makers())(), 60)


def plant_users(s: Scope) -> None:
    plant(s, s.rng.choice(s.state.settings.rules), 90)
