"""Searching for cheaper expressions that agree with one on samples. None is yet known to be right.

Their constants are written in terms of the original's, so that they may hold for other values too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, permutations, product

from assay.oracle.generate.boundaries import near, number
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.harvest.expressions import Expression, Found, literal, operation
from assay.spec.ir.types import I1, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics.concrete import evaluator

_SAMPLES = 96
_ARITHMETIC = ("add", "sub", "and", "or", "xor", "shl", "lshr", "ashr", "mul")
_BINARY = (*_ARITHMETIC, "rotl", "smin", "smax", "umin", "umax")
_COMPARISONS = tuple(op.name for op in table.ICMP.ops)

Sample = dict[str, int]
Column = tuple[int, ...]  # a value for each sample


def _casts(x: Expression, types: Sequence[Type]) -> Iterator[Expression]:
    for type in (each for each in types if each is not x.type):
        yield from (
            operation(name, x, to=type) for name in (("zext", "sext"), ("trunc",))[type.bits < x.type.bits]
        )


def types_in(expression: Expression) -> list[Type]:
    return list(dict.fromkeys(each.type for each in expression.nodes()))


def constant_terms(expression: Expression) -> list[Expression]:
    """What can be made from its constants in a step or two, the simplest first."""
    types, own = types_in(expression), expression.constants
    named = [*own, *(cast for each in own for cast in _casts(each, types))]
    pairs = [(x, y) for x, y in permutations(named, 2) if x.type is y.type and x.leaves != y.leaves]
    terms = [*named, *(operation(name, x, y) for x, y in pairs for name in _ARITHMETIC)]
    for x in named:
        zero, one, ones = (literal(x.type, bits) for bits in (0, 1, -1))
        terms += (operation("sub", zero, x), *(operation(name, x, ones) for name in ("xor", "add")))
        terms += (operation("add", x, one), operation("shl", one, x))
        terms += (operation(name, ones, x) for name in ("shl", "lshr"))
    return terms + [literal(type, bits) for type in types for bits in (0, 1, -1)]


def samples(expression: Expression, constants: Mapping[str, int], count: int = _SAMPLES) -> list[Sample]:
    """The first ones are random, and so tell most expressions apart at once."""
    rng, values = RandomSource(b"samples"), [*constants.values(), 0]

    def draw(type: Type, index: int) -> int:
        if index < 4:
            return int.from_bytes(rng.data(8), "little") & type.mask
        if index % 2:
            return number(rng, type)
        return near(rng, (rng.choice(values) + rng.among(0, 1, -1) * rng.choice(values)) & type.mask, type)

    variables = expression.variables
    return [
        {each.name: draw(each.type, index) for each in variables} | dict(constants) for index in range(count)
    ]


def _forms(type: Type, result: Type | None) -> list[Form]:
    forms = [Form(table.OPS[name], type) for name in (*_BINARY, *_COMPARISONS * (type is not I1))]
    return [each for each in forms if result in (None, each.result_types[0])]


def cheaper(found: Found) -> Iterator[Expression]:
    """Of no more than two operations, the fewest first."""
    expression, rows = found.expression, samples(found.expression, found.constants)
    types, cost = types_in(expression), expression.cost

    def column(of: Expression) -> Column:
        return tuple(of.evaluate(row) for row in rows)

    wanted, variables = column(expression), expression.variables
    terms = {
        (each.type, each.evaluate(found.constants)): each for each in reversed(constant_terms(expression))
    }
    leaves = {each: column(each) for each in variables}
    leaves |= {each: (bits,) * len(rows) for (_, bits), each in terms.items()}

    def grown(inner: Expression, type: Type | None) -> Iterator[tuple[Form, Expression, Expression]]:
        others = [each for each in leaves if each.type is inner.type]
        for form, leaf in product(_forms(inner.type, type), others):
            yield form, inner, leaf
            if not form.op.commutative and form.op.opcode is not table.ICMP:
                yield form, leaf, inner

    def finishes(inner: Expression, values: Column) -> Iterator[Expression]:
        columns = {inner: values}
        for form, x, y in grown(inner, expression.type):
            apply, xs, ys = evaluator(form), columns.get(x) or leaves[x], columns.get(y) or leaves[y]
            if apply(xs[0], ys[0]) == wanted[0] and all(map(int.__eq__, map(apply, xs, ys), wanted)):
                yield Expression(expression.type, "", form, (x, y))
        yield from (each for each in _casts(inner, [expression.type]) if column(each) == wanted)

    def of_two() -> Iterator[Expression]:
        seen = {(each.type, values) for each, values in leaves.items()}
        for variable in variables:
            inners = {each: column(each) for each in _casts(variable, types)}
            for form, x, y in grown(variable, None):
                made = Expression(form.result_types[0], "", form, (x, y))
                inners[made] = tuple(map(evaluator(form), leaves[x], leaves[y]))
            for inner, values in inners.items():
                if inner.cost + 1 < cost and (inner.type, values) not in seen and len(set(values)) > 1:
                    seen.add((inner.type, values))
                    yield from finishes(inner, values)

    alone = (each for each, values in leaves.items() if each.type is expression.type and values == wanted)
    of_one = (made for each in variables for made in finishes(each, leaves[each]))
    return (each for each in chain(alone, of_one, of_two()) if each.cost < cost)
