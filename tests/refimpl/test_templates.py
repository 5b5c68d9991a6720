"""The templates against the interpreter. Neither was derived from the other."""

import itertools
import random

import pytest

from assay.proofs.core.corner_values import corner_values
from assay.refimpl.templates import TEMPLATES
from assay.runtime.compiled import best_machine, compile_image, load_image
from assay.spec.interpreter.program import Interpreter
from assay.spec.ops.opcode import Stage
from assay.spec.ops.table import OPCODES
from assay.spec.run.assertions import Run
from assay.spec.run.data import Buffer
from assay.spec.run.outcome import Ending
from assay.spec.run.refine import comparable, difference
from assay.spec.run.script import ScriptRunner
from assay.spec.semantics import ieee
from assay.spec.text.parser import parse_module
from tests.support import need_module

ARITHMETIC = [opcode for opcode in OPCODES.values() if opcode.meaning]
TOP = (1 << 64) - 1


@pytest.fixture(autouse=True)
def keystone():
    need_module("keystone", "pip install keystone-engine")


def endings(text, runs):
    """How the compared runs ended. Each must refine the interpreter's."""
    module = parse_module(text, "test")
    program = load_image(module, compile_image("ref", module), best_machine())
    runners, seen = (ScriptRunner(Interpreter(module)), ScriptRunner(program)), set()
    for run in runs:
        expected = runners[0].play(run, memory=True)
        if comparable(expected):
            assert difference(module, run, expected, runners[1].play(run, memory=True)) is None, (text, run)
            seen.add(expected.outcome.trap or expected.outcome.ending)
    return seen


def test_every_source_opcode_has_a_template():
    assert set(TEMPLATES) == {name for name, opcode in OPCODES.items() if Stage.SOURCE in opcode.stages}


def inputs(form, rng):
    columns = [corner_values(type) for type in form.operand_types]
    if form.type.is_float and form.target and form.target.is_int:
        limits = (1 << form.target.bits - 1, 1 << form.target.bits)
        near = [sign * limit + step for limit in limits for sign in (1, -1) for step in (-1, -0.5, 0, 0.5)]
        patterns = [ieee.encode(each, form.type.bits) for each in (*near, -0.9, -1.0)]
        columns = [
            [*columns[0], *((each + step) & form.type.mask for each in patterns for step in (-1, 0, 1))]
        ]
    every = list(itertools.product(*columns))
    plainest = itertools.product(*(column[:5] for column in columns))
    drawn = [tuple(rng.getrandbits(type.bits) for type in form.operand_types) for _ in range(4)]
    return [*plainest, *(every if len(columns) == 1 else rng.sample(every, min(len(every), 24))), *drawn]


@pytest.mark.parametrize("opcode", ARITHMETIC, ids=str)
def test_every_form_agrees_with_the_interpreter_at_the_corners(opcode):
    rng = random.Random(1)
    for form in (form for op in opcode.ops for form in op.forms()):
        params = ", ".join(f"%a{index}: {type}" for index, type in enumerate(form.operand_types))
        operands = ", ".join(f"%a{index}" for index in range(len(form.operand_types)))
        results = ", ".join(f"%r{index}" for index in range(len(form.result_types)))
        types = ", ".join(map(str, form.result_types))
        text = f"""func @f({params}) -> {types} {{
            entry:
              {results} = {form.op} {form.type} {operands} {f"to {form.target}" if form.target else ""}
              ret {results}
            }}"""
        assert Ending.VALUES in endings(text, [Run("f", args, fresh=False) for args in inputs(form, rng)])


WINDOW = """
space @s size 32
data @s at 0 i64 0x0807060504030201, 0x100f0e0d0c0b0a09
func @f(%buffer: ptr, %a: i64, %n: i64, %b: i64, %m: i64, %c: i64) -> i64, i16 {{
entry:
  %base = {base}
  %wide = bound %base, 32
  %p = offset {start}, %a
  %q = bound %p, %n
  %r = offset %q, %b
  %t = bound %r, %m
  %u = offset %t, %c
  %length = length %u
  %empty = icmp.eq i64 %length, 0
  br %empty, none, some
none:
  ret 0, 0
some:
  %v = load i16 %u
  store i16 -1, %u
  ret %length, %v
}}
"""


@pytest.mark.parametrize("start", ["%base", "%wide"])
@pytest.mark.parametrize("base", ["addr @s, 0", "offset %buffer, 0"])
def test_bounds_agree_at_the_ends_of_the_address_range(base, start):
    rng, values = random.Random(2), (0, 0, 0, 1, 2, 8, 31, 32, 33, TOP, TOP - 1, 1 << 63, (1 << 63) - 1)
    runs = [Run("f", (Buffer(bytearray(range(32))), *rng.choices(values, k=5))) for _ in range(600)]
    assert endings(WINDOW.format(base=base, start=start), runs) == {Ending.VALUES, "bounds"}


BLOCKS = """
space @s size 64 tagged
data @s at 0 i64 0x0807060504030201
func @f(%to: i64, %from: i64, %n: i64, %fill: i64) -> i8 {
entry:
  %first = addr @s, 3
  %key = grant.r %first
  %home = addr @s, 16
  store ptr<@s, cap> %key, %home
  %p = addr @s, %to
  %q = addr @s, %from
  copy %p, %q, %n
  fill %q, 0, %fill
  %again = load ptr<@s, cap> %home
  %v = load i8 %again
  ret %v
}
"""


def test_copies_and_fills_overlap_check_first_and_clear_tags():
    places = (0, 1, 15, 16, 31, 32, 64, 65, TOP)
    runs = [Run("f", args) for args in itertools.product(places, places, (0, 1, 9, TOP), (0, 1))]
    assert endings(BLOCKS, runs) == {Ending.VALUES, "bounds", "tag"}
