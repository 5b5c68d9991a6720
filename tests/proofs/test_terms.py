"""The normal form and the translations to z3 keep the meaning of a term.

Terms are drawn at random, and each is also worked out on numbers, one operation at a time, with no rewriting.
"""

from random import Random

import pytest
import z3

from assay.proofs.core.corner_values import corner_values, draw
from assay.proofs.core.encoding.bitvectors import BitVectors
from assay.proofs.core.encoding.expressions import Theory, conjunction
from assay.proofs.core.encoding.integers import Integers, NoEncoding
from assay.proofs.core.solving.solver import Solver, Status
from assay.proofs.core.terms.algebra import Case, Terms
from assay.proofs.core.terms.copying import copy_truth
from assay.proofs.core.terms.node import DIVISIONS, FALSE, TRUE, Kind, Node, cone, contradict, meaning
from assay.proofs.core.terms.samples import Model, Samples
from assay.spec.ir.types import F32, F64, I64, NUMBER_NAMED
from assay.spec.ops import table
from assay.spec.semantics import ieee
from assay.spec.semantics.algebra import Rounding
from assay.spec.semantics.apply import Term, apply
from assay.spec.semantics.concrete import Failure, evaluator

SAMPLES = 24
_ALIKE = (Kind.PRODUCT, Kind.AND, Kind.OR, Kind.XOR)
_REALS = (Kind.FADD, Kind.FSUB, Kind.FMUL, Kind.FDIV, Kind.CHOOSE_NAN)
_LIMITS = (
    0.0,
    -0.0,
    1.0,
    -1.0,
    -128.0,
    0.1,
    -0.1,
    2.0**24,
    -(2.0**24),
    -(2.0**31),
    -(2.0**53),
    1e300,
    -1e300,
    1e-300,
)


class Drawing:
    """`made` has each term with the values that it must have."""

    def __init__(self, seed, widths, floats=False):
        self.rng, self.graph, self.widths, self.floats = Random(seed), Terms().graph, widths, floats
        self.inputs, self.made = {}, []
        self.samples = Samples(lambda index, node, keys: self.inputs[node.data][index], [Model({})] * SAMPLES)

    def bits(self, width):
        rng = self.rng
        if self.floats and width in (32, 64) and rng.random() < 0.8:
            near = ieee.encode(rng.choice(_LIMITS) + rng.choice((0, 0, -1, -0.5)), width) + rng.randrange(
                -1, 2
            )
            return near % (1 << width) if rng.random() < 0.5 else draw(NUMBER_NAMED[f"f{width}"], rng)
        repeating = ((1 << width) - 1) // 255
        return rng.choice(
            (draw(I64, rng), draw(I64, rng), 1 << width - 1, (1 << width - 1) - 1, repeating)
        ) % (1 << width)

    def term(self, width):
        rng, old = self.rng, [each for each in self.made if each[0] == width]
        if old and rng.random() < 0.7:
            return rng.choice(old[-4:])
        if not width:
            return self.compare()
        if rng.random() < 0.35:
            return width, self.graph.word(bits := self.bits(width), width), [bits] * SAMPLES
        if (narrower := [each for each in self.widths if each < width]) and rng.random() < 0.5:
            x = self.term(rng.choice(narrower))
            zeros = width - x[0], self.graph.word(0, width - x[0]), [0] * SAMPLES
            return (
                self.apply(Kind.SEXT, width, [x])
                if rng.random() < 0.5
                else self.apply(Kind.CONCAT, width, [x, zeros])
            )
        values = self.inputs[name := f"x{len(self.inputs)}"] = [self.bits(width) for _ in range(SAMPLES)]
        self.made.append((width, self.graph.input(name, width), values))
        return self.made[-1]

    def apply(self, kind, width, args, data=None):
        widths, terms, columns = zip(*args, strict=True)
        values = list(map(meaning(kind, width, widths, data), *columns))
        self.made.append((width, self.graph.make(kind, width, terms, data), values))
        return self.made[-1]

    def compare(self):
        width = self.rng.choice(self.widths)
        return self.apply(
            self.rng.choice((Kind.EQUAL, Kind.BELOW, Kind.LESS)), 0, [self.term(width), self.term(width)]
        )

    def integer(self):
        rng, term, apply = self.rng, self.term, self.apply
        width, other = rng.choice(self.widths), rng.choice(self.widths)
        low, high = sorted((width, other))
        match rng.randrange(12):
            case 0 | 1:
                times = tuple(self.bits(width) for _ in range(rng.randint(1, 2)))
                apply(
                    Kind.SUM, width, [term(width) for _ in times], (rng.choice((0, self.bits(width))), times)
                )
            case 2 | 3:
                apply(rng.choice(_ALIKE), width, [term(width), term(width)])
            case 4:
                apply(rng.choice(DIVISIONS), rng.choice(self.widths), [term(width), term(other)])
            case 5:
                apply(rng.choice((Kind.SHL, Kind.LSHR, Kind.ASHR)), width, [term(width), term(other)])
            case 6:
                apply(rng.choice((Kind.CLZ, Kind.CTZ, Kind.POPCNT)), width, [term(width)])
            case 7:
                apply(Kind.EXTRACT, low, [term(high)], rng.choice((0, rng.randint(0, high - low))))
            case 8 if low < high:
                x = term(high)
                parts = [
                    apply(Kind.EXTRACT, low, [x], 0),
                    apply(Kind.EXTRACT, high - low, [x], rng.choice((0, low))),
                ]
                apply(Kind.CONCAT, high, parts)
            case 9:
                x, y = term(width), term(width)
                test = apply(Kind.BELOW, 0, [x, y]) if rng.random() < 0.3 else term(0)
                apply(Kind.CHOOSE, width, [test, *rng.sample([x, y], 2)])
            case 10:
                apply(
                    Kind.BOTH, 0, [apply(Kind.NOT, 0, [term(0)]) if rng.random() < 0.5 else term(0), term(0)]
                )
            case _:
                self.compare()

    def real(self):
        rng, term, apply = self.rng, self.term, self.apply
        width = rng.choice((32, 64))
        match rng.randrange(7):
            case 0:
                x = term(width)
                apply(rng.choice(_REALS), width, [x, rng.choice((x, term(width)))])
            case 1:
                apply(Kind.ROUND, width, [term(width)], rng.choice((*Rounding, *[Rounding.TOWARD_ZERO] * 4)))
            case 2:
                apply(Kind.REFORMAT, width, [term(96 - width)])
            case 3:
                whole = self.apply(Kind.CONCAT, 65, [term(64), (1, self.graph.word(0, 1), [0] * SAMPLES)])
                apply(Kind.TO_FLOAT, width, [rng.choice((whole, term(32), term(64)))])
            case 4:
                apply(rng.choice((Kind.TO_SIGNED, Kind.TO_UNSIGNED)), 64, [term(width)])
            case 5:
                apply(rng.choice((Kind.FLESS, Kind.FLESS, Kind.FEQUAL)), 0, [term(width), term(width)])
            case _:
                apply(Kind.IS_NAN, 0, [term(width)])
                apply(Kind.FSQRT, width, [term(width)])


def drawn(seed, steps):
    floats = seed % 3 == 0
    drawing = Drawing(
        seed, (32, 64) if floats else Random(seed).choice(((1, 2, 3, 4, 8), (1, 8, 16, 32, 64))), floats
    )
    for _ in range(steps):
        drawing.real() if floats else drawing.integer()
    return drawing


def test_the_normal_form_keeps_values_and_bounds():
    for seed in range(300):
        drawing = drawn(seed, 30)
        for width, term, values in drawing.made:
            assert drawing.samples.column(term) == values, f"seed {seed}: {term}"
            assert type(term) is not Node or (term.width == width and (not width or max(values) <= term.most))


def test_bit_vectors_give_the_same_values():
    kinds = set()
    for seed in range(45):
        drawing = drawn(seed, 25)
        nodes = cone(term for _, term, _ in drawing.made)
        kinds |= {node.kind for node in nodes}
        bits = BitVectors()
        terms = list(map(bits.encode, nodes))
        for index in range(3):
            model = z3.Model()
            for name, _, word, _ in bits.reported:
                model.update_value(word, z3.BitVecVal(drawing.inputs[name][index], word.size()))
            for node, term in zip(nodes, terms, strict=True):
                value = model.eval(term, True)
                assert (value.as_long() if node.width else z3.is_true(value)) == drawing.samples.column(node)[
                    index
                ], node
    assert kinds == set(Kind) - {Kind.ENTRY}


def test_the_looser_translations_allow_the_true_values():
    """They may have more models than the terms have, but none fewer."""
    solver, asked = Solver(600), 0
    for seed in range(60):
        drawing = drawn(seed, 8)
        g, truth = drawing.graph, drawing.graph.negate(FALSE)
        for node in cone(term for _, term, _ in drawing.made):
            bits = drawing.samples.column(node)[0]
            truth = g.both(
                truth,
                g.equal(node, g.word(bits, node.width)) if node.width else node if bits else g.negate(node),
            )
        abstract = BitVectors(abstract=True)
        formula = conjunction([abstract.encode(truth), *abstract.facts])
        assert solver.ask(formula, Theory.TABLES, None).status is Status.SAT
        case = Case(tuple((name, values[0]) for name, values in drawing.inputs.items()))
        assert copy_truth(Terms(case=case), truth, ()) is TRUE
        try:
            assert solver.check(truth, 200_000, Integers(signed=bool(seed & 1))).status is not Status.UNSAT
        except NoEncoding:
            continue
        asked += 1
    assert asked > 20


@pytest.mark.parametrize("type", [F32, F64])
def test_comparisons_as_logic_are_those_of_ieee(type):
    a = Terms()
    x, y, bits = a.variable("x", type.bits), a.variable("y", type.bits), BitVectors().encode
    p, q = (z3.fpBVToFP(bits(each), z3.Float32() if type is F32 else z3.Float64()) for each in (x, y))
    pairs = (
        (a.real_less(x, y), z3.fpLT(p, q)),
        (a.real_equal(x, y), z3.fpEQ(p, q)),
        (a.is_nan(x), z3.fpIsNaN(p)),
    )
    differ = z3.Or([bits(ours) != theirs for ours, theirs in pairs])
    assert Solver(600).ask(differ, Theory.FLOATS, None).status is Status.UNSAT


def test_the_ir_means_the_same_over_terms():
    rng, checked = Random(0), 0
    for form in (form for op in table.OPS.values() if op.opcode.meaning for form in op.forms()):
        a, types = Terms(), form.operand_types
        rows = [
            [rng.choice((draw(each, rng), rng.choice(corner_values(each)))) for each in types]
            for _ in range(16)
        ]
        results, faults = apply(
            a, form, [Term(a.variable(str(at), each.bits), FALSE) for at, each in enumerate(types)]
        )
        models = [Model({str(at): bits for at, bits in enumerate(row)}) for row in rows]
        samples = Samples(lambda *_: 0, models)
        for index, row in enumerate(rows):
            failed = [fault.trap for fault in faults if samples.column(fault.condition)[index]]
            values = tuple(
                None if samples.column(x.poison)[index] else samples.column(x.bits)[index] for x in results
            )
            wanted = evaluator(form)(*row)
            if isinstance(wanted, Failure):
                assert failed[:1] == [wanted.trap], (form, row)
            else:
                assert (failed, values) == ([], wanted if isinstance(wanted, tuple) else (wanted,)), (
                    form,
                    row,
                )
            checked += 1
    assert checked > 5000


def test_truths_that_plainly_contradict_each_other_have_no_model():
    rng, found = Random(0), 0
    rows = [Model({f"p{at}": row >> at & 1 for at in range(4)}) for row in range(16)]
    for _ in range(400):
        g = Terms().graph
        truths = [g.is_set(g.input(f"p{at}", 1)) for at in range(4)]
        for _ in range(8):
            truths.append(rng.choice((g.both, g.either))(g.negate(rng.choice(truths)), rng.choice(truths)))
        chosen, samples = rng.sample(truths, 4), Samples(lambda *_: 0, rows)
        if contradict(chosen):
            found += 1
            assert not set.intersection(*(set(samples.where(each)) for each in chosen))
    assert found > 50
