"""Terms, encoded for z3, give the same answers as the concrete algebra."""

import itertools
import random
from functools import cache, reduce
from operator import and_, or_, xor

import pytest
import z3

from assay.proofs.core.corner_values import corner_values
from assay.proofs.core.encoding.bitvectors import BitVectors
from assay.proofs.core.encoding.expressions import Theory, conjunction
from assay.proofs.core.encoding.integers import Integers
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE
from assay.spec.ir.types import F32, I1, I8, I16, I64
from assay.spec.ops import table
from assay.spec.ops.opcode import Form
from assay.spec.semantics import ieee
from assay.spec.semantics.apply import Term, apply
from assay.spec.semantics.concrete import Failure, evaluator

FORMS = [form for code in table.OPCODES.values() if code.meaning for op in code.ops for form in op.forms()]


def on_integers(form):
    return all(type.is_int for type in (*form.operand_types, *form.result_types))


def effect_of(form):
    """The operands, results and faults, as bit-vectors."""
    a, encode = Terms(), BitVectors().encode
    words = [a.variable(f"x{at}", type.bits) for at, type in enumerate(form.operand_types)]
    results, faults = apply(a, form, [Term(word, FALSE) for word in words])
    return (
        list(map(encode, words)),
        [Term(*map(encode, each)) for each in results],
        [each._replace(condition=encode(each.condition)) for each in faults],
    )


# Every input at once. z3 turns its term into gates; a wire is an integer with a bit for each input.


@cache
def plane(place, inputs):
    """The wire that counts in binary: bit `place` of each input's number."""
    period = "1" * (1 << place) + "0" * (1 << place)
    return int(period * (inputs >> place + 1), 2)


def gates_of(truths, variables):
    marks = [z3.Bool(f"out{at}") for at in range(len(truths))]
    wires, pairs = [], []
    for word in reversed(variables):
        bits = [z3.Bool(f"{word}_{at}") for at in range(word.size())]
        wires += bits
        ones = [z3.If(bit, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1)) for bit in reversed(bits)]
        pairs.append((word, z3.Concat(ones) if len(ones) > 1 else ones[0]))
    keep = z3.Function("keep", *[z3.BoolSort()] * (len(marks) + 1))
    (goal,) = z3.Then("simplify", "bit-blast")(z3.substitute(keep(*truths), *pairs))
    return goal[0].children(), wires


def simulate(truths, variables):
    outputs, wires = gates_of(truths, variables)
    inputs = 1 << len(wires)
    everywhere = (1 << inputs) - 1
    values = {wire.get_id(): plane(place, inputs) for place, wire in enumerate(wires)}
    gates = {
        z3.Z3_OP_TRUE: lambda: everywhere,
        z3.Z3_OP_FALSE: lambda: 0,
        z3.Z3_OP_NOT: lambda p: p ^ everywhere,
        z3.Z3_OP_AND: lambda *ps: reduce(and_, ps),
        z3.Z3_OP_OR: lambda *ps: reduce(or_, ps),
        z3.Z3_OP_XOR: lambda *ps: reduce(xor, ps),
        z3.Z3_OP_EQ: lambda p, q: p ^ q ^ everywhere,
        z3.Z3_OP_ITE: lambda p, x, y: p & x | ~p & y,
    }

    def value(gate):
        key = gate.get_id()
        if key not in values:
            values[key] = gates[gate.decl().kind()](*map(value, gate.children()))
        return values[key]

    return list(map(value, outputs))


def wire_of(column, test):
    return int(column.translate(bytes(ord("01"[bool(test(byte))]) for byte in range(256)))[::-1], 2)


@pytest.mark.parametrize(
    "form", [form for form in FORMS if on_integers(form) and form.type in (I1, I8)], ids=str
)
def test_bit_vectors_agree_with_the_concrete_algebra_on_every_input(form):
    variables, results, faults = effect_of(form)
    bits = [z3.Extract(at, at, word) == 1 for word, _ in results for at in range(word.size())]
    wires = simulate([*(fault.condition for fault in faults), results[0].poison, *bits], variables)

    inputs = itertools.product(*(range(1 << type.bits) for type in form.operand_types))
    answers = list(itertools.starmap(evaluator(form), inputs))
    endings = [*(Failure(fault.trap, fault.reason) for fault in faults), None]
    numbers = {ending: at + 1 for at, ending in reversed(list(enumerate(endings)))}
    how = bytes(map(numbers.get, answers, itertools.repeat(0)))
    ended = 0
    for ending, wire in zip(endings, wires, strict=False):
        assert wire & ~ended == wire_of(how, numbers[ending].__eq__) & ~ended, ending
        ended |= wire
    found = iter(wires[len(endings) :])
    for index, type in enumerate(form.result_types):
        if len(results) > 1:
            words = [0 if end else answer[index] for end, answer in zip(how, answers, strict=True)]
        else:
            words = (
                [0 if end else answer for end, answer in zip(how, answers, strict=True)] if ended else answers
            )
        for low in range(0, type.bits, 8):
            column = bytes(words if type.bits <= 8 else (word >> low & 255 for word in words))
            for at in range(min(type.bits, 8)):
                assert next(found) & ~ended == wire_of(column, (1 << at).__and__), (index, low + at)


def test_bit_vectors_agree_at_corner_values_of_the_wider_types():
    rng = random.Random(1)
    for form in FORMS:
        if form.type in (I1, I8) and on_integers(form):
            continue
        variables, results, faults = effect_of(form)
        for _ in range(6 if on_integers(form) else 24):
            inputs = [rng.choice(corner_values(type)) for type in form.operand_types]
            model = z3.Model()
            for word, bits in zip(variables, inputs, strict=True):
                model.update_value(word, z3.BitVecVal(bits, word.size()))
            fault = next((fault for fault in faults if model.eval(fault.condition, True)), None)
            if fault or model.eval(results[0].poison, True):
                found = fault and Failure(fault.trap, fault.reason)
            else:
                found = tuple(model.eval(word, True).as_long() for word, _ in results)
                found = found if len(found) > 1 else found[0]
            assert found == evaluator(form)(*inputs), (str(form), inputs)


def test_a_nan_is_an_open_choice_among_exactly_the_quiet_ones():
    (operand,), ((result, _),), _ = effect_of(Form(table.FSQRT.bare, F32))
    of_minus_one = operand == ieee.encode(-1.0, 32)
    for bits, possible in ((0x7FC00000, True), (0xFFC12345, True), (0x7F800001, False), (0x7F800000, False)):
        answer = Solver(60).ask(z3.And(of_minus_one, result == bits), Theory.FLOATS, None)
        assert answer.status is (Status.SAT if possible else Status.UNSAT)


def random_chain(rng, type):
    """Operations that each take the last result, with the concrete value at each step."""
    inputs = {name: rng.choice(corner_values(type)) for name in "xyz"}
    steps, value = [], inputs["x"]
    while len(steps) < 4:
        form = rng.choice([form for form in FORMS if on_integers(form) and form.type is type])
        if form.op.opcode in (table.SELECT, table.FREEZE):
            continue
        others = []
        for _ in form.operand_types[1:]:
            others.append(
                rng.choice([*"xyz", rng.choice(corner_values(type))]) if len(steps) < 2 else value // 3
            )
        others = [other & type.mask if isinstance(other, int) else other for other in others]
        if any(isinstance(other, str) for other in others) and steps and type is not steps[0][0].type:
            continue
        result = evaluator(form)(value, *(inputs.get(other, other) for other in others))
        if isinstance(result, int):
            steps.append((form, others))
            value, type = result, form.result_types[0]
    return inputs, steps, value


@pytest.mark.parametrize("signed", [False, True])
def test_integers_allow_the_true_result_and_no_other_unless_they_approximate(signed):
    rng, solver, exact = random.Random(2), Solver(200), 0
    for _ in range(30):
        type = rng.choice([I8, I16, I64])
        inputs, steps, expected = random_chain(rng, type)
        a, integers = Terms(), Integers(signed)
        words = {name: a.variable(name, type.bits) for name in inputs}
        given = [a.equal(a.unsigned(words[name], type.bits), a.number(inputs[name])) for name in inputs]
        word, failed = words["x"], FALSE
        for form, others in steps:
            operands = [word, *(words.get(other) or a.word(other, form.type.bits) for other in others)]
            ((word, poison),), faults = apply(a, form, [Term(each, FALSE) for each in operands])
            failed = reduce(a.either, (fault.condition for fault in faults), a.either(failed, poison))
        value = integers.arithmetic.unsigned(integers.encode(word), word.width)
        assert value.low <= expected <= value.high
        right, stated = a.unless(a.same(word, a.word(expected, word.width)), failed), a.all_of(given)
        assert solver.check(a.both(stated, right), 100_000, integers).status is not Status.UNSAT, (
            inputs,
            steps,
        )
        if not any(name in conjunction(integers.facts).sexpr() for name in ("and!", "ctz!", "popcnt!")):
            status = solver.check(a.unless(stated, right), 100_000, integers).status
            assert status is not Status.SAT, (inputs, steps)
            exact += status is Status.UNSAT
    assert exact > 15
