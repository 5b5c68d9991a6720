"""Debug records: "here, the source variable `name` has this value".

A record is right or unavailable, never wrong. When an instruction is erased, the records that
mention it are rewritten in terms of its operands where that gives the same value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from assay.spec.ir.types import Type
from assay.spec.ops.opcode import Form

if TYPE_CHECKING:
    from assay.spec.ir.graph import Instruction, Value

MOST_LEAVES_AND_NODES = 32  # a larger expression becomes unavailable


class Computed(NamedTuple):
    """A one-result operation on numbers, applied to expressions. If it fails, there is no value."""

    form: Form
    operands: tuple[Expression, ...]


Expression: TypeAlias = "Value | Computed"


def nodes(expression: Expression | None) -> Iterator[Expression]:
    if expression is not None:
        yield expression
        if isinstance(expression, Computed):
            for operand in expression.operands:
                yield from nodes(operand)


def substitute(expression: Expression, leaf: Callable[[Value], Expression]) -> Expression:
    if isinstance(expression, Computed):
        return Computed(expression.form, tuple(substitute(each, leaf) for each in expression.operands))
    return leaf(expression)


class DebugRecord:
    """An integer or float variable. `expression` is None where its value is unavailable."""

    __slots__ = ("expression", "name", "type")

    def __init__(self, name: str, type: Type, expression: Expression | None) -> None:
        self.name = name
        self.type = type
        self.expression: Expression | None = None
        self.set(expression)

    @property
    def leaves(self) -> list[Value]:
        return [node for node in nodes(self.expression) if not isinstance(node, Computed)]

    def set(self, expression: Expression | None) -> None:
        for leaf in self.leaves:
            if leaf.debug_uses:
                leaf.debug_uses.pop(self, None)
        self.expression = expression
        for leaf in self.leaves:
            if leaf.debug_uses is None:
                leaf.debug_uses = {}
            leaf.debug_uses[self] = None

    def replace(self, old: Value, new: Expression | None) -> None:
        if new is None or self.expression is None:
            self.set(None)
            return
        expression = substitute(self.expression, lambda leaf: new if leaf is old else leaf)
        too_large = sum(1 for _ in nodes(expression)) > MOST_LEAVES_AND_NODES
        self.set(None if too_large else expression)


def salvage(instruction: Instruction) -> None:
    """Make every record independent of an instruction that is about to be erased or sunk."""
    op = instruction.op
    recomputable = (
        op.opcode.meaning is not None
        and not instruction.several
        and all(operand.type.is_int or operand.type.is_float for operand in instruction.operands)
    )
    expression = Computed(instruction.form, tuple(instruction.operands)) if recomputable else None
    for result in instruction.results:
        for record in list(result.debug_uses or ()):
            record.replace(result, expression)
