"""The linear buffer: its format and limits, folding and sharing on the way in, placement, and the dump."""

import re

import pytest

from assay.fastimpl.compiler import compile_module
from assay.fastimpl.config import Config, Stats
from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE, Buffer
from assay.runtime.compiled import best_machine, load_image
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant
from assay.spec.ir.types import I64
from assay.spec.text.parser import parse_module
from tests.fastimpl.backend.compiling import PLAIN, linear


def test_an_instruction_has_a_place_in_each_column():
    buffer = Buffer()
    seven = buffer.constant(ops.I32, 7)
    param = buffer.append(ops.PARAM, ops.I32)
    first = buffer.append(ops.ADD, ops.I32, param, seven)
    second = buffer.append(ops.ADD, ops.I32, first, param)
    assert (seven, param, first, second) == (-1, 1, 2, 3)
    fields = buffer.first, buffer.second, buffer.types, buffer.opcodes, buffer.previous
    assert [field[first] for field in fields] == [param, seven, ops.I32, ops.ADD, NONE]
    assert list(buffer.every(ops.ADD)) == [second, first]


def test_constants_are_interned_by_type_and_bits():
    buffer = Buffer()
    keys = [(ops.I32, 0), (ops.I64, 0), (ops.F64, 0), (ops.F64, 1 << 63), (ops.I64, 1 << 63)]
    refs = [buffer.constant(*key) for key in keys]
    assert refs == [-1, -2, -3, -4, -5]
    assert [buffer.constant(*key) for key in keys] == refs


def test_a_chain_keeps_its_values_in_order():
    buffer = Buffer()
    values = [buffer.constant(ops.I8, each) for each in (3, 1, 2, 1)]
    assert buffer.unchain(buffer.chain(values)) == values
    assert buffer.top - BIAS == 3
    assert buffer.chain(values[:1]) == values[0] and buffer.unchain(values[0]) == values[:1]
    assert buffer.chain([]) == NONE and buffer.unchain(NONE) == []


def test_both_ends_keep_their_contents_as_the_columns_grow():
    buffer = Buffer()
    types = buffer.types
    pairs = [(buffer.constant(ops.I32, each), buffer.append(ops.PARAM, ops.I64)) for each in range(500)]
    assert [(buffer.bits[low], types[low], types[high]) for low, high in pairs] == [
        (each, ops.I32, ops.I64) for each in range(500)
    ]


def long_function(steps, step):
    module = parse_module("func @f(%x: i64) -> i64 {\nentry:\n  ret %x\n}", "test")
    ret = module.functions["f"].entry.terminator
    emit, (value,) = Cursor(ret).emit, ret.operands
    for index in range(steps):
        value = step(emit, value, index)
    ret.set_operand(0, value)
    return module


def test_a_function_may_outgrow_sixteen_bit_references():
    def mix(emit, value, index):
        return emit("add" if index % 2 else "xor", value, Constant(I64, index << 8 | 1))

    steps, expected = 0x8000 + 100, 5  # instructions, and as many constants
    for index in range(steps):
        expected = expected + (index << 8 | 1) if index % 2 else expected ^ (index << 8 | 1)
    module = long_function(steps, mix)
    instance = load_image(module, compile_module(module, PLAIN), best_machine()).instantiate()
    assert instance.call("f", [5]).values == (expected,)


@pytest.mark.parametrize("arm", ["ret {}", "br join"])
def test_a_switch_of_ten_thousand_cases_fits(arm):
    cases = range(10_000)
    lines = [
        "func @f(%x: i32) -> i32 {",
        "entry:",
        f"switch i32 %x, join [{', '.join(f'{n}: c{n}' for n in cases)}]",
    ]
    lines += [f"c{n}:\n{arm.format(n % 7)}" for n in cases]
    inputs = "".join(f", [{n % 7}, c{n}]" for n in cases if arm == "br join")
    module = parse_module(
        "\n".join((*lines, "join:", f"%r = phi i32 [9, entry]{inputs}", "ret %r", "}")), "test"
    )
    instance = load_image(module, compile_module(module, PLAIN), best_machine()).instantiate()
    assert [instance.call("f", [each]).values for each in (0, 9_999, 10_000)] == [(0,), (3,), (9,)]


def test_the_dump_hides_constants_and_chains():
    text = linear("""
        func @g(%a: i32, %b: f64, %c: i8) -> i32, i32 {
        entry:
          ret %a, 9
        }
        func @f(%n: i32) -> i32 {
        entry:
          br loop
        loop:
          %i = phi i32 [%n, entry], [%a, loop]
          %a, %b = call @g(%i, 1.5, -1)
          %more = icmp.slt i32 %b, 10
          br %more, loop, done
        done:
          ret %a
        }""")
    assert text.split("\n\n")[1].splitlines() == [
        "func @f ; index 2",
        "b0:",
        "  %1 = param i32",
        "  jump b1(%1)",
        "b1: ; loop to b1",
        "  %4 = phi i32",
        "  call 1, %4, 1.5, -1",
        "  %8 = result i32 %7",
        "  %9 = result i32 %7",
        "  %10 = icmp.slt i32 %9, 10",
        "  branch %10, b1(%8), b2",
        "b2:",
        "  ret %8",
    ]


def test_the_dump_of_memory_and_of_a_switch():
    text = linear("""
        space @m size 8 max 64
        func @f(%p: ptr<@m>, %c: i1) -> i64 {
        entry:
          %s = slot 8
          %q = offset %p, 2
          %v = load i8 %q
          %w = sext i8 %v to i64
          %t = select ptr %c, %s, null
          store i64 %w, %t
          switch i8 %v, other [-1: one]
        one:
          trap user
        other:
          ret 0
        }""")
    assert [re.sub(r"%\d+", "%", line.strip()) for line in text.splitlines()[4:]] == [
        "guard % + 2, 1 bytes ; bounds",
        "% = load i8 [context + % + 194]",
        "% = sext i8 % to i64",
        "% = select i64 %, frame+0, 0",
        "store i64 [% + 0], %",
        "switch i8 %, b1, 255: b2",
        "b1:",
        "ret 0",
        "b2:",
        "trap ; user",
    ]


FOLDING = """
    func @f(%x: i32, %y: i32) -> i32 {
    entry:
      %six = mul i32 2, 3
      %same = add i32 %x, 0
      %a = mul i32 %same, %y
      %b = mul i32 %x, %y
      %none = sub i32 %a, %b
      %r = add i32 %none, %six
      ret %r
    }"""


def test_rules_and_sharing_act_before_an_instruction_is_stored():
    stats = Stats()
    assert linear(FOLDING, Config(passes=(), stats=stats)).splitlines()[-2:] == [
        "  %2 = param i32",
        "  ret 6",
    ]
    assert stats.rules["add_zero"] == 1
    assert "add i32 %1, 0" in linear(FOLDING, Config(passes=(), disabled_rules=frozenset(stats.rules)))


def test_only_a_dominating_instruction_is_shared():
    text = linear("""
        func @f(%c: i1, %x: i64, %y: i64) -> i64, i64 {
        entry:
          %early = xor i64 %x, %y
          br %c, arm, join
        arm:
          %in_arm = mul i64 %early, %y
          br join
        join:
          %either = phi i64 [%in_arm, arm], [0, entry]
          %again = xor i64 %x, %y
          %after = mul i64 %again, %y
          ret %either, %after
        }""")
    assert (text.count("xor"), text.count("mul")) == (1, 2)


@pytest.mark.parametrize(
    ("between", "loads"),
    [("", 1), ("store i32 1, %other", 1), ("store i8 1, %p", 2), ("call @e()", 2), ("store i32 %x, %p", 1)],
)
def test_a_load_is_shared_unless_its_region_may_have_been_written(between, loads):
    text = linear(f"""
        space @a size 8
        space @b size 8
        extern @e()
        func @f(%x: i32) -> i32, i32 {{
        entry:
          %p = addr @a, 0
          %other = addr @b, 0
          %first = load i32 %p
          {between}
          %second = load i32 %p
          ret %first, %second
        }}""")
    assert text.count("load") == loads


def test_placement_drops_a_dead_cycle_of_phis():
    text = linear("""
        func @f(%n: i32) {
        entry:
          br loop
        loop:
          %i = phi i32 [%n, entry], [%less, loop]
          %dead = phi i64 [1, entry], [%squared, loop]
          %squared = mul i64 %dead, %dead
          %less = sub i32 %i, 1
          %more = icmp.ne i32 %less, 0
          br %more, loop, done
        done:
          ret
        }""")
    assert text.count("phi") == 1 and "i64" not in text
