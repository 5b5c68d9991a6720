"""From one rewrite that seems right to the most general rule that z3 proves.

It tries every width and any constants first, under a guard that is learned from examples. Then it keeps
the types, and at last the constants too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice, product

from assay.fastimpl.rewrite.library import parse_rules
from assay.oracle.generate.boundaries import number
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.harvest.expressions import Expression, Found, literal, operation
from assay.oracle.harvest.search import Sample, cheaper, constant_terms, samples, types_in
from assay.proofs.report import Verdict
from assay.proofs.rules.folding import folding_problem
from assay.proofs.rules.prove import prove_rule
from assay.spec.errors import InvalidInput
from assay.spec.ir.types import I1

_MOST_CANDIDATES = 3
_MOST_GUARDS = 3
_FAIR_SHARE = 0.25  # of the right examples, for one guard that admits no wrong one to be preferred
_EXAMPLES, _SAMPLES_EACH = 400, 48


def _other_constants(found: Found) -> list[Sample]:
    rng, constants = RandomSource(b"constants"), found.expression.constants
    examples = []
    for _ in range(_EXAMPLES):
        values = found.constants
        for each in constants:
            small, mask = rng.below(each.type.bits + 2), each.type.mask
            choices = (small, 1 << small, (1 << small) - 1, -1 << small, number(rng, each.type))
            values[each.name] = (
                rng.choice((*choices, values[each.name], rng.choice([*values.values()]))) & mask
            )
        examples.append(values)
    return examples


def _conditions(found: Found) -> Iterator[Expression]:
    expression = found.expression
    for term, constant in product(constant_terms(expression), expression.constants):
        if term.type is constant.type and term is not constant:
            yield from (operation(f"icmp.{name}", term, constant) for name in ("eq", "ult", "ule", "ugt"))
    for term in (each for each in constant_terms(expression) if each.constants):
        yield operation("icmp.eq", term, literal(term.type, 0))
        yield operation("icmp.ult", term, Expression(term.type, str(term.type.bits), None))
    for constant, bits in zip(expression.constants, found.values, strict=True):
        yield operation("icmp.eq", constant, literal(constant.type, bits))


def learn_guards(found: Found, result: Expression) -> list[Expression] | None:
    """Conditions on the constants that admit these, and many others, but none that was seen to be wrong."""
    expression, right, wrong = found.expression, list[Sample](), list[Sample]()
    for values in _other_constants(found) if found.values else ():
        rows = samples(expression, values, _SAMPLES_EACH)
        agrees = all(expression.evaluate(row) == result.evaluate(row) for row in rows)
        (right if agrees else wrong).append(values)
    conditions = [each for each in _conditions(found) if each.evaluate(found.constants)]

    def merit(condition: Expression) -> float:
        kept, missed = (sum(map(condition.evaluate, each)) / (len(each) or 1) for each in (right, wrong))
        return (kept + 0.01) * (1 - missed) + (not missed and kept > _FAIR_SHARE)

    guards: list[Expression] = []
    while wrong and len(guards) < _MOST_GUARDS:
        guards.append(best := max(conditions, key=merit))
        right, wrong = (list(filter(best.evaluate, each)) for each in (right, wrong))
    is_general = not guards or any(each != found.constants for each in right)
    return guards if is_general and not wrong else None


def _spelled(of: Expression, typed: bool, constants: Mapping[str, int] | None = None) -> str:
    """A result or a guard. With `constants`, what has no variable is a literal."""
    if constants is not None and not of.variables:
        return literal(of.type, of.evaluate(constants)).name
    if of.form is None:
        return "WIDTH" if not typed and of.name == str(of.type.bits) != "1" else of.name
    target = f"<{of.type}>" if of.form.target else ""
    return f"{of.form.op.name}{target}({', '.join(_spelled(each, typed, constants) for each in of.operands)})"


def _pattern(found: Found, typed: bool, fixed: bool, one_use: bool) -> str:
    unmentioned = set(found.expression.variables)

    def spell(of: Expression) -> str:
        if of.form is None:
            name = _spelled(of, typed, found.constants if fixed else None)
            is_first = of in unmentioned
            unmentioned.discard(of)
            return f"{name}: {of.type}" if typed and is_first else name
        target = f"<{of.type}>" if of.form.target else ""
        text = f"{of.form.op.name}{target}({', '.join(map(spell, of.operands))})"
        return f"one_use({text})" if one_use and of is not found.expression else text

    return spell(found.expression)


def _rule(found: Found, result: Expression, guards: list[Expression] | None, typed: bool) -> str:
    """Without `guards`, for these constants alone."""
    constants = found.constants if guards is None else None
    conditions = [_spelled(each, typed) for each in guards or ()]
    if not typed:
        conditions[:0] = [
            f"wider({each.name}, i1)" for each in found.expression.variables if each.type is not I1
        ][:1]
    text = (
        f"{_pattern(found, typed, guards is None, result.cost > 1)} => {_spelled(result, typed, constants)}"
    )
    return f"{text} if {', '.join(conditions)}" if conditions else text


def _is_proved(text: str, seconds: float) -> bool:
    try:
        (rule,) = parse_rules(f"rule candidate: {text}")
    except InvalidInput:  # its types may be left open
        return False
    return folding_problem(rule) is None and prove_rule(rule, seconds).verdict is Verdict.PROVED


def best_rule(found: Found, seconds: float) -> str | None:
    """A proved rule, without its name, that makes this cheaper. `seconds` are for each proof."""
    has_one_width = len(set(types_in(found.expression)) - {I1}) == 1
    for result in islice(cheaper(found), _MOST_CANDIDATES):
        if _is_proved(special := _rule(found, result, None, typed=True), seconds):
            guards = learn_guards(found, result)
            typings = () if guards is None else (False, True)[not has_one_width :]
            general = (_rule(found, result, guards, typed) for typed in typings)
            return next((each for each in general if _is_proved(each, seconds)), special)
    return None
