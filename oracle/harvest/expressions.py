"""Small trees of integer operations, and gathering those that the optimiser leaves in a module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from assay.fastimpl.analysis.loops import Loops
from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics.concrete import evaluator

_MOST_OPERATIONS = 3
_VARIABLES = "xyz"
_PER_LOOP, _DEEPEST = 4, 3  # an occurrence counts so many times more for each loop around it
_COSTS = {table.MUL: 3, table.UMULH: 3, table.SMULH: 3, table.SELECT: 2}
_LEFT_OUT = frozenset(("version",))  # it copies loops


class Expression(NamedTuple):
    """An operation, or else a leaf: a variable, a named constant, or a literal, whose name is its digits."""

    type: Type
    name: str = ""
    form: Form | None = None
    operands: tuple[Expression, ...] = ()

    @property
    def leaves(self) -> list[Expression]:
        """The variables and the named constants."""
        found = [leaf for each in self.operands for leaf in each.leaves]
        return list(dict.fromkeys(found)) if self.form else [self] * self.name[0].isalpha()

    @property
    def variables(self) -> list[Expression]:
        return [each for each in self.leaves if each.name.islower()]

    @property
    def constants(self) -> list[Expression]:
        return [each for each in self.leaves if each.name.isupper()]

    @property
    def cost(self) -> int:
        """About its latency. What has no variable is folded."""
        if self.form is None or not self.variables:
            return 0
        return _COSTS.get(self.form.op.opcode, 1) + sum(each.cost for each in self.operands)

    def nodes(self) -> Iterator[Expression]:
        yield self
        for each in self.operands:
            yield from each.nodes()

    def evaluate(self, values: Mapping[str, int]) -> int:
        if self.form is None:
            return values[self.name] if self.name[0].isalpha() else int(self.name) & self.type.mask
        result: int = evaluator(self.form)(*(each.evaluate(values) for each in self.operands))
        return result


def literal(type: Type, bits: int) -> Expression:
    return Expression(type, str(type.signed(bits & type.mask) if type.bits > 1 else bits & 1))


def operation(name: str, *operands: Expression, to: Type | None = None) -> Expression:
    form = Form(table.OPS[name], operands[-1].type, to)
    return Expression(form.result_types[0], "", form, operands)


class Found(NamedTuple):
    """An expression with the values of its constants."""

    expression: Expression
    values: tuple[int, ...]

    @property
    def constants(self) -> dict[str, int]:
        return dict(zip((each.name for each in self.expression.constants), self.values, strict=True))


def _computes(value: Value) -> bool:
    """On integers, with no trap, no poison and no choice."""
    if not isinstance(value, Instruction) or value.several or value.op.opcode.meaning is None:
        return False
    op, types = value.op, [each.type for each in value.operands]
    plain = op.speculatable and op.deterministic and not op.may_poison
    return plain and all(each.is_int for each in types) and not (value.type.is_float or value.type.is_vector)


def _trees(root: Instruction, most: int) -> Iterator[tuple[Instruction, ...]]:
    """Each set of operations that would all go with the root."""
    choices = [
        [(), *_trees(each, most - 1)]
        for each in root.operands
        if most > 1 and isinstance(each, Instruction) and len(each.uses) == 1 and _computes(each)
    ]
    for parts in product(*choices):
        if len(tree := (root, *(each for part in parts for each in part))) <= most:
            yield tree


def _abstracted(tree: tuple[Instruction, ...]) -> Found | None:
    variables: dict[Value, int] = {}
    values: list[int] = []

    def copy(value: Value) -> Expression:
        if isinstance(value, Instruction) and value in tree:
            return Expression(value.form.result_types[0], "", value.form, tuple(map(copy, value.operands)))
        if type(value) is Constant:
            values.append(value.bits)
            return Expression(value.type, f"C{len(values)}")
        return Expression(
            value.type, _VARIABLES[variables.setdefault(value, len(variables)) % len(_VARIABLES)]
        )

    expression = copy(tree[0])
    return Found(expression, tuple(values)) if 0 < len(variables) <= len(_VARIABLES) else None


def gather(modules: Iterable[Module]) -> Counter[Found]:
    """With weights, which guess how often each runs."""
    weights = Counter[Found]()
    for module in modules:
        for function in optimise(module, Config(disabled_passes=_LEFT_OUT)).functions.values():
            if function.blocks:
                loops = Loops(Dominators(function))
                for block in loops.order:
                    trees = (
                        tree for each in block if _computes(each) for tree in _trees(each, _MOST_OPERATIONS)
                    )
                    for found in filter(None, (_abstracted(tree) for tree in trees if len(tree) > 1)):
                        weights[found] += _PER_LOOP ** min(loops.depth(block), _DEEPEST)
    return weights
