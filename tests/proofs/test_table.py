"""Passes trust the opcode table, so each record on numbers is held against its meaning.

A property that a record claims is proved. One that it does not claim is shown to fail, so that the
table is not merely cautious.
"""

import itertools
from functools import reduce

import pytest

from assay.proofs.core.corner_values import corner_values
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, TRUE
from assay.spec.ops import table
from assay.spec.ops.opcode import OnPoison
from assay.spec.semantics.apply import Term, apply
from assay.spec.semantics.concrete import Failure, evaluator, poison_evaluator

OPS = [op for opcode in table.OPCODES.values() if opcode.meaning for op in opcode.ops]
SOLVER = Solver(600)


def impossible(truth):
    return SOLVER.check(truth, None).status is Status.UNSAT


def operands(a, form):
    return [Term(a.variable(f"x{at}", type.bits), FALSE) for at, type in enumerate(form.operand_types)]


def corner_inputs(form):
    return itertools.product(*map(corner_values, form.operand_types))


def corner_results(op):
    return [evaluator(form)(*inputs) for form in op.forms() for inputs in corner_inputs(form)]


@pytest.mark.parametrize("op", OPS, ids=str)
def test_traps_poison_and_undefined_behaviour_are_exactly_those_declared(op):
    for form in op.forms():
        a = Terms()
        results, faults = apply(a, form, operands(a, form))
        for fault in faults:
            declared = op.may_be_undefined if fault.trap is None else fault.trap in op.traps
            assert declared or impossible(fault.condition), (str(form), fault.reason)
        assert op.may_poison or impossible(results[0].poison), str(form)
    seen = corner_results(op)
    failures = {result.trap for result in seen if isinstance(result, Failure)}
    assert failures == {*op.traps, *([None] if op.may_be_undefined else [])}
    assert (None in seen) == op.may_poison
    assert op.removable == op.pure == (not failures - {None})
    assert op.speculatable == (not failures)
    assert not (op.reads or op.writes or op.terminator)


@pytest.mark.parametrize("op", [op for op in OPS if len(op.opcode.operands) == 2], ids=str)
def test_commutative_means_that_the_operands_may_swap(op):
    swaps = all(
        evaluator(form)(x, y) == evaluator(form)(y, x) for form in op.forms() for x, y in corner_inputs(form)
    )
    assert swaps == op.commutative
    for form in op.forms() if op.commutative else ():
        a = Terms()
        one = apply(a, form, operands(a, form))
        a.choices.clear()  # so that the other makes the same ones
        other = apply(a, form, operands(a, form)[::-1])
        differences = [
            a.negate(a.same(one.results[0].bits, other.results[0].bits)),
            a.just_one(one.results[0].poison, other.results[0].poison),
            *(a.just_one(x.condition, y.condition) for x, y in zip(one.faults, other.faults, strict=True)),
        ]
        assert impossible(reduce(a.either, differences)), str(form)


@pytest.mark.parametrize("op", OPS, ids=str)
def test_deterministic_means_that_no_choice_is_open(op):
    for form in op.forms():
        a = Terms()
        apply(a, form, [Term(word, TRUE) for word, _ in operands(a, form)])
        assert op.deterministic == (not a.choices), str(form)


@pytest.mark.parametrize("op", OPS, ids=str)
def test_a_poison_operand_does_what_the_record_says(op):
    for form in op.forms():
        for place in range(len(form.operand_types)):
            inputs = [None if at == place else 1 for at in range(len(form.operand_types))]
            result = poison_evaluator(form)(*inputs)
            match op.on_poison:
                case OnPoison.UNDEFINED:
                    assert isinstance(result, Failure) and result.trap is None
                case OnPoison.FROZEN:
                    assert isinstance(result, int)
                case OnPoison.CHOSEN_ARM:
                    assert result == (1 if place == 2 else None)
                case _:
                    assert result is None
    assert (op.on_poison is OnPoison.UNDEFINED) == bool(op.traps or op.may_be_undefined)
