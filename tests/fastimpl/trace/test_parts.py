"""The parts of the recorder that can be checked on their own."""

import operator
import random
import struct

import pytest

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE, Buffer, Cases
from assay.fastimpl.linear.ops import AT_CONTEXT, AT_FRAME, AT_POINTER, F32, F64, I1, I8, I16, I32, I64
from assay.fastimpl.trace.record.facts import NEGATED, Facts
from assay.fastimpl.trace.record.meanings import meaning
from assay.fastimpl.trace.record.memory import Access
from assay.fastimpl.trace.record.recorder import cases_around
from assay.fastimpl.trace.record.stopped import Span, StoppedProgram
from assay.fastimpl.trace.report import GiveUp

ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
COMPARISONS = {
    ops.EQ: operator.eq,
    ops.NE: operator.ne,
    **{ops.CODES[f"icmp.u{name}"]: holds for name, holds in ORDERS.items()},
    **{
        ops.CODES[f"icmp.s{name}"]: lambda x, y, holds=holds: holds(x ^ 128, y ^ 128)
        for name, holds in ORDERS.items()
    },
}


def test_facts_decide_only_what_follows_from_the_guards():
    rng, decided = random.Random(1), 0
    edges = [0, 1, 2, 9, 10, 126, 127, 128, 129, 254, 255]
    for _ in range(120):
        buffer = Buffer()
        facts = Facts(buffer)
        x, y = (buffer.append(ops.PARAM, I8) for _ in range(2))
        worlds = [{x: a, y: b} | dict(buffer.bits) for a in range(256) for b in (0, 10, 128, 255)]
        for _ in range(6):
            opcode = rng.choice(list(COMPARISONS))
            pair = [x, y if rng.random() < 0.3 else buffer.constant(I8, rng.choice(edges))]
            rng.shuffle(pair)
            results = [
                COMPARISONS[opcode](*(world.get(ref, buffer.bits.get(ref)) for ref in pair))
                for world in worlds
            ]
            answer = facts.decide(opcode, I8, *pair)
            decided += answer is not None
            assert answer is None or set(results) <= {answer}
            if any(results):
                facts.learn(buffer.append(opcode, I8 << 4 | I1, *pair))
                worlds = [world for world, holds in zip(worlds, results, strict=True) if holds]
            low, high = facts.unsigned(x)
            assert all(low <= world[x] <= high for world in worlds)
            assert x not in facts.constants or {world[x] for world in worlds} == {
                buffer.bits[facts.constants[x]]
            }
    assert decided > 120


def test_a_negated_comparison_gives_the_opposite_even_for_nan():
    reals = [int.from_bytes(struct.pack("<d", each), "little") for each in (-1.0, 0.0, 2.0, float("nan"))]
    assert set(NEGATED) == set(range(ops.FIRST_COMPARISON, len(ops.NAMES)))
    for opcode, negated in NEGATED.items():
        type = (F64 if opcode >= ops.FIRST_FLOAT_COMPARISON else I64) << 4 | I1
        assert all(meaning(opcode, type)(x, y) != meaning(negated, type)(x, y) for x in reals for y in reals)


def test_every_operation_of_the_linear_ir_has_a_meaning():
    for opcode in range(ops.ADD, len(ops.NAMES)):
        name = ops.NAMES[opcode]
        casts = {
            "zext": (I8, I32),
            "sext": (I8, I32),
            "trunc": (I32, I8),
            "bitcast": (I32, F32),
            "sitofp": (I32, F32),
        }
        casts |= {"fpext": (F32, F64), "fptrunc": (F64, F32), "to_integer": (F32, I32)}
        type = F32 if name.startswith("f") else I32
        source, target = casts.get(name, (type, I1) if opcode >= ops.FIRST_COMPARISON else (0, type))
        assert opcode == ops.SELECT or callable(meaning(opcode, source << 4 | target)), name


@pytest.mark.parametrize(
    ("opcode", "type", "operands", "result"),
    [
        (ops.HIGHEST_BIT, I32, [0x50], 6),
        (ops.HIGHEST_BIT, I64, [1 << 40], 40),
        (ops.LOWEST_BIT, I32, [0x50], 4),
        (ops.FXOR, F32, [0x3F80_0000, 1 << 31], 0xBF80_0000),
        (ops.TO_INTEGER, F32 << 4 | I32, [0xC020_0000], 0xFFFF_FFFE),
    ],
)
def test_the_machine_s_own_operations(opcode, type, operands, result):
    assert meaning(opcode, type)(*operands) == result


def test_a_switch_is_guarded_by_the_widest_range_that_goes_the_same_way():
    rows = {0: 1, 3: 1, 4: 1, 5: 2, 6: 1, 20: 2, 21: 2, 31: 3}
    for bits in range(32):
        edge, low, high = cases_around(Cases(4, tuple(rows.items())), bits, 31)
        assert low <= bits <= high and {rows.get(each, 0) for each in range(low, high + 1)} == {edge}
        assert all(rows.get(each, 0) != edge for each in (low - 1, high + 1) if 0 <= each <= 31)


@pytest.mark.parametrize(
    ("other", "overlaps"),
    [
        (Access(None, AT_FRAME, BIAS, 11, I8), True),
        (Access(None, AT_FRAME, BIAS, 12, I8), False),
        (Access(None, AT_FRAME, BIAS, 7, I16), True),
        (Access(None, AT_FRAME, BIAS, 6, I16), False),
        (Access(None, AT_FRAME, NONE, 100, I8), True),
        (Access(None, AT_POINTER, BIAS, 100, I8), True),
        (Access(None, AT_CONTEXT, BIAS, 8, I32), False),
        (Access(64, AT_FRAME, BIAS, 8, I32), False),
    ],
)
def test_which_accesses_may_overlap(other, overlaps):
    word = Access(None, AT_FRAME, BIAS, 8, I32)
    assert word.may_overlap(other) == other.may_overlap(word) == overlaps


def test_the_recorder_s_writes_never_reach_the_program():
    memory = bytearray(b"abcdefgh")
    program = StoppedProgram([Span(100, memoryview(memory))], [], 0, 0)
    program.write(102, b"XY")
    assert (program.read(101, 4), memory) == (b"bXYe", b"abcdefgh")
    with pytest.raises(GiveUp):
        program.read(105, 4)
