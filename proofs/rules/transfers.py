"""Proving the transfer functions of known bits and ranges, from the code that the JIT runs.

Each field of a result is a claim of its own, in the words that a rule's guard may assume of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

from assay.fastimpl.analysis import transfer as code
from assay.fastimpl.analysis.transfer import Facts
from assay.proofs.core.encoding.bitvectors import BitVectors
from assay.proofs.core.encoding.expressions import Expr
from assay.proofs.core.solving.claim import Claim
from assay.proofs.core.solving.portfolio import Portfolio
from assay.proofs.core.solving.solver import Query, Solver
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import TRUE
from assay.proofs.core.terms.samples import Model
from assay.proofs.report import Counterexample, Kind, Report, Verdict
from assay.proofs.rules.encoding import one_fact
from assay.spec.ir.types import INTEGERS
from assay.spec.ops.opcode import Form, OnPoison
from assay.spec.ops.table import OPCODES
from assay.spec.semantics.algebra import Algebra, is_zero
from assay.spec.semantics.apply import Term, apply
from assay.spec.semantics.concrete import CONCRETE, function_of, tuple_of

Inputs = Callable[[str, int], Any]  # the word of a name and a width


class Situation(NamedTuple):
    """If `given` and `succeeds` hold, then `facts` must hold of `value`."""

    given: Any
    succeeds: Any
    facts: Facts[Any]
    value: Any


Setting = Callable[[Algebra[Any], Inputs], Situation]


def _described(a: Algebra[Any], inputs: Inputs, name: str, width: int, value: Any) -> tuple[Any, Facts[Any]]:
    """Any facts, and the truth that they hold of the value."""
    facts = Facts(*(inputs(f"{name}.{field}", width) for field in Facts._fields))
    return reduce(a.both, (one_fact(a, *each, value, width) for each in facts._asdict().items())), facts


def _operation(form: Form, a: Algebra[Any], inputs: Inputs) -> Situation:
    terms, known, premises = [], [], []
    survives = form.op.on_poison not in (OnPoison.PROPAGATES, OnPoison.UNDEFINED)
    for name, type in zip("xyz", form.operand_types, strict=False):
        poison = a.negate(is_zero(a, inputs(f"{name} is poison", 1), 1)) if survives else a.truth(False)
        terms.append(Term(inputs(name, type.bits), poison))
        true, facts = _described(a, inputs, name, type.bits, terms[-1].bits)
        premises.append(a.either(poison, true))
        known.append(facts)
    (result,), faults = apply(a, form, terms)
    fails = reduce(a.either, (fault.condition for fault in faults), result.poison)
    return Situation(reduce(a.both, premises), a.negate(fails), code.transfer(a, form, *known), result.bits)


def _general(name: str, width: int, a: Algebra[Any], inputs: Inputs) -> Situation:
    x = inputs("x", width)
    always = a.truth(True)
    if name in ("exactly", "unknown"):
        facts = code.exactly(a, width, x) if name == "exactly" else code.Words(a, width).unknown
        return Situation(always, always, facts, x)
    true, facts = _described(a, inputs, "first", width, x)
    if name == "tighten":
        return Situation(true, always, code.tighten(a, width, facts), x)
    also, others = _described(a, inputs, "second", width, x)
    return Situation(a.either(true, also), always, code.join(a, width, facts, others), x)


def names() -> list[str]:
    return [f"facts.{name}" for name in ("unknown", "exactly", "join", "tighten", *map(str, code.TRANSFERS))]


def _settings(name: str) -> Iterator[tuple[str, int, Setting]]:
    """Each with its typing, and the width of its result."""
    if name not in OPCODES:
        for type in INTEGERS:
            yield type.name, type.bits, partial(_general, name, type.bits)
        return
    forms = (form for op in OPCODES[name].ops for form in op.forms() if form.type.is_int)
    for form in sorted(forms, key=lambda form: form.type.bits):
        yield str(form), form.result_types[0].bits, partial(_operation, form)


def _claim(setting: Setting, field: str, width: int, a: Terms) -> Claim:
    given, succeeds, facts, value = setting(a, a.variable)
    wrong = a.negate(one_fact(a, field, getattr(facts, field), value, width))
    return Claim(wrong, a.both(given, succeeds))


def _confirm(setting: Setting, field: str, width: int, typing: str, model: Model) -> Counterexample | None:
    assumed, succeeds, facts, value = setting(
        CONCRETE, lambda name, bits: CONCRETE.word(model.variables[name], bits)
    )
    premise = CONCRETE.both(assumed, succeeds)
    true = one_fact(CONCRETE, field, getattr(facts, field), value, width)
    given, holds, answer, result = function_of(
        (), (), tuple_of([premise, true, getattr(facts, field), value])
    )()
    if holds or not given:
        return None
    inputs = {name: hex(bits) for name, bits in model.variables.items()}
    return Counterexample(inputs, hex(result), f"{field} = {answer:#x}", typing)


def prove_transfer(name: str, seconds: float, queries: list[Query] | None = None) -> Report:
    solver = Solver(seconds, queries)
    portfolios = {field: Portfolio(solver) for field in Facts._fields}
    settings, steps = list(_settings(name.removeprefix("facts."))), set[str]()

    def report(verdict: Verdict, reason: str = "", example: Counterexample | None = None) -> Report:
        spent = solver.seconds_spent
        return Report(
            name, Kind.TRANSFER, verdict, reason, tuple(sorted(steps)), len(settings), example, seconds=spent
        )

    settled: dict[int, Expr] = {}  # what was proved of a mode that cannot fail serves the other modes too
    for typing, width, setting in settings:
        a = Terms()
        given, succeeds, facts, value = setting(a, a.variable)
        for field, portfolio in portfolios.items():
            true = one_fact(a, field, getattr(facts, field), value, width)
            goal = BitVectors().encode(a.any_of((a.unless(given, true), *a.count_errors)))
            if goal.get_id() in settled:
                continue
            if succeeds is TRUE:
                settled[goal.get_id()] = goal
            result = portfolio.solve(
                partial(_claim, setting, field, width), partial(_confirm, setting, field, width, typing)
            )
            steps |= result.steps
            if result.verdict is not Verdict.PROVED:
                reason = "" if result.witness else f"the solver gave up on `{field}` of {typing}"
                return report(result.verdict, reason, result.witness)
    return report(Verdict.PROVED)
