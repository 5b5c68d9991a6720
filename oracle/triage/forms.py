"""Forms by name: an opcode in a mode at a type, such as `ashr.checked i64`. All declared spaces count as one.

The shape of an operation on numbers also says whether its last operand is a literal, which compilers
treat apart. A pattern is a form or a shape in which `.*` may stand for every mode, `i*` for every integer
type, and `<*>` for every vector.
"""

import re
from collections.abc import Collection, Iterable
from functools import cache

from assay.oracle.reduce.observed import computes
from assay.spec.ir.graph import Constant, Instruction
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Role

SPACE = "s"
EVERY_MODE, EVERY_INTEGER, EVERY_VECTOR = ".*", "i*", "<*>"
LITERAL, NO_LITERAL = " with a literal", " with no literal"


@cache
def form_name(op: Op, type: Type | None, target: Type | None) -> str:
    if type is not None and type.space:
        type = pointer(SPACE, type.bounds, type.cap)
    return f"{op.name} {type or ''}{f' to {target}' if target else ''}".rstrip()


def form_of(instruction: Instruction) -> str:
    opcode = instruction.op.opcode
    if opcode.domain is not None:
        return form_name(*instruction.form)
    return form_name(
        instruction.op, instruction.operands[0].type if Role.POINTER in opcode.operands else None, None
    )


def shape_of(instruction: Instruction) -> str:
    literal = any(isinstance(each, Constant) for each in instruction.operands[-1:])
    return form_of(instruction) + (LITERAL if literal else NO_LITERAL) * computes(instruction)


def works_alone(instruction: Instruction) -> bool:
    """Whether it needs no other instruction to show a fault: an operation on numbers, or a store of one."""
    is_store = instruction.op.opcode is table.STORE
    return computes(instruction) or (is_store and instruction.operands[0].type.is_number)


def form_in(shape: str) -> str:
    return shape.removesuffix(LITERAL).removesuffix(NO_LITERAL)


def shapes_of(module: Module) -> frozenset[str]:
    """Jumps and returns are in every program, so they count only where there is nothing else."""
    instructions = module.instructions()
    telling = (each for each in instructions if each.op.opcode not in (table.RET, table.BR))
    return frozenset(map(shape_of, telling)) or frozenset(
        form_name(each.op, operand.type, None) for each in instructions for operand in each.operands
    )


@cache
def matches(pattern: str, form: str) -> bool:
    """`form` may be a shape, or a pattern too, and matches one that is at least as wide."""
    expression = re.escape(pattern).replace(re.escape(EVERY_MODE), r"(\.\S+)?")
    expression = expression.replace(re.escape(EVERY_INTEGER), r"i(\d+|\*)")
    expression = expression.replace(re.escape(EVERY_VECTOR), r"<(\d+ x \w+|\*)>")
    return any(re.fullmatch(expression, each) for each in (form, form_in(form)))


def matches_any(patterns: Iterable[str], form: str) -> bool:
    return any(matches(pattern, form) for pattern in patterns)


def all_match(patterns: Collection[str], forms: Iterable[str]) -> bool:
    return all(matches_any(patterns, form) for form in forms)


def all_occur(patterns: Iterable[str], forms: Collection[str]) -> bool:
    return all(any(matches(pattern, form) for form in forms) for pattern in patterns)
