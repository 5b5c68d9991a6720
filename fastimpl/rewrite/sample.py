"""Code that matches a rule, made from its pattern: for the program generator and the firing tests.

Constants are searched for until the guard holds. A value that the guard asks about is first passed
through a clamp or a mask, so that the analyses know something of it.
"""

from collections.abc import Callable, Mapping
from random import Random
from typing import NamedTuple

from assay.fastimpl.analysis.facts import KnownFacts
from assay.fastimpl.rewrite.helpers import helper_evaluator
from assay.fastimpl.rewrite.model import (
    RANGES_AND_BITS,
    Apply,
    Call,
    Fact,
    Instance,
    Literal,
    Node,
    Rule,
    Variable,
)
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.ir.types import Signature, Type
from assay.spec.ops import table
from assay.spec.semantics import ieee
from assay.spec.semantics.concrete import evaluator

TRIES = 400
_REALS = (
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    -2.0,
    0.5,
    4.0,
    0.125,
    3.0,
    1.5,
    float("inf"),
    float("-inf"),
    float("nan"),
)

Steps = tuple[tuple[str, int], ...]  # operations, each with a constant for its second operand


class Sample(NamedTuple):
    instance: Instance
    constants: Mapping[Node, int]
    shaping: Mapping[Node, Steps]

    @property
    def inputs(self) -> list[Variable]:
        """The caller supplies these. One of type `POINTER` is any thin data pointer."""
        return [each for each in self.instance.variables if not each.constant]

    def build(self, cursor: Cursor, supply: Callable[[Variable], Value]) -> list[Value]:
        """Emit the pattern, and give the values of its roots."""
        values = self.values(cursor, supply)
        roots = (values[root] for root in self.instance.roots)
        return [result for root in roots if isinstance(root, Instruction) for result in root.results]

    def values(self, cursor: Cursor, supply: Callable[[Variable], Value]) -> dict[Node, Value]:
        values: dict[Node, Value] = {}
        for variable in self.inputs:
            value = supply(variable)
            for op, bits in self.shaping.get(variable, ()):
                value = cursor.emit(op, value, Constant(variable.type, bits))
            values[variable] = value
        for node in self.instance.pattern:
            if isinstance(node, Apply):
                values[node] = _emit(cursor, node, [values[each] for each in node.operands])
            elif node.constant:
                values[node] = Constant(
                    node.type, node.bits if isinstance(node, Literal) else self.constants[node]
                )
        return values


def _emit(cursor: Cursor, node: Apply, operands: list[Value]) -> Instruction:
    """An extending load is spelled as the load and the cast that it means, which any stage allows."""
    op = node.form.op
    if op.opcode in table.EXTENSION_OF:
        load = cursor.emit(f"load.{op.mode}", *operands, type=node.form.type)
        return cursor.emit(table.EXTENSION_OF[op.opcode].bare, load, type=node.type)
    return cursor.emit(op, *operands, type=node.type if op.reads or op.opcode.target else None)


def interesting(type: Type, rng: Random, others: list[int]) -> int:
    """A corner, or a close relative of one of the `others`."""
    if type.is_float:
        return (
            ieee.encode(rng.choice(_REALS), type.bits) if rng.random() < 0.9 else rng.getrandbits(type.bits)
        )
    width = type.bits
    if others and rng.random() < 0.45:
        other = rng.choice(others)
        count = other % width
        related = (other, other + 1, other - 1, -other, ~other, width - other, other * rng.randrange(2, 6))
        shifted = (-1 << count, type.mask >> count, (1 << count) - 1, other & rng.getrandbits(width))
        return rng.choice((*related, *shifted)) & type.mask
    power = 1 << rng.choice((rng.randrange(width), width - 1, width // 2, 8))
    small = (rng.randrange(width), rng.randrange(1, 16), rng.randrange(-9, 3), width - 1)
    return rng.choice((*small, power, power, power - 1, -power, rng.getrandbits(width))) & type.mask


def _shaping(type: Type, rng: Random, others: list[int]) -> Steps:
    first, second = (interesting(type, rng, others) for _ in range(2))
    low, high = sorted((first, second))
    signed_low, signed_high = sorted((first, second), key=type.signed)
    choices: tuple[Steps, ...] = (
        (("and", first),),
        (("or", first),),
        (("and", first), ("or", second)),
        (("umin", low),),
        (("smax", first),),
        (("umax", low), ("umin", high)),
        (("smax", signed_low), ("smin", signed_high)),
        (("lshr", rng.randrange(type.bits)),),
        (("ashr", rng.randrange(type.bits)),),
    )
    return rng.choice(choices)


def guard_holds(sample: Sample) -> bool:
    """Taking it that nothing else uses the matched values, and that each load is in bounds."""
    known = dict(sample.constants)
    values: dict[Node, Value] = {}
    facts = KnownFacts()
    for node in sample.instance.computed:
        operands = [known[each] for each in node.operands]
        if isinstance(node, Literal):
            known[node] = node.bits
        elif isinstance(node, Call):
            known[node] = helper_evaluator(node.helper.name, node.operands[0].type.bits)(*operands)
        elif isinstance(node, Apply):
            known[node] = evaluator(node.form)(*operands)
        elif isinstance(node, Fact) and node.question in RANGES_AND_BITS:
            scratch = Cursor(Block(Function("", Signature((), ()))))
            values = values or sample.values(scratch, lambda variable: Value(variable.type))
            known[node] = facts.fields(values[node.subject])[RANGES_AND_BITS.index(node.question)]
        elif isinstance(node, Fact):
            known[node] = 1
        if not isinstance(known[node], int) or (node in sample.instance.guards and not known[node]):
            return False
    return True


def sample_of(instance: Instance, rng: Random, tries: int = TRIES) -> Sample | None:
    asked = {
        node.subject
        for node in instance.computed
        if isinstance(node, Fact) and node.question in RANGES_AND_BITS
    }
    variables = instance.variables
    for _ in range(tries):
        others = [node.bits for node in instance.pattern if isinstance(node, Literal)]
        constants: dict[Node, int] = {}
        for variable in variables:
            if variable.constant:
                others.append(constants.setdefault(variable, interesting(variable.type, rng, others)))
        shaping: dict[Node, Steps] = {
            each: _shaping(each.type, rng, others)
            for each in variables
            if each in asked and not each.constant
        }
        sample = Sample(instance, constants, shaping)
        if guard_holds(sample):
            return sample
    return None


def instantiate(rule: Rule, rng: Random, tries: int = TRIES) -> Sample | None:
    """Some instance whose guard holds, or None if the search found none."""
    for _ in range(8):
        sample = sample_of(rng.choice(rule.instances), rng, max(1, tries // 8))
        if sample is not None:
            return sample
    return None
