"""Compiled code against the interpreter, where the back end has a case of its own."""

import itertools
import random

import pytest

from assay.fastimpl.linear.memory import MARGIN
from assay.runtime.compiled import best_machine, load_image
from assay.spec.ir.types import F32, F64
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import FCMP
from assay.spec.run.assertions import Bytes, Growth, Run, ScriptedCall
from assay.spec.run.outcome import Ending
from assay.spec.semantics import ieee
from assay.spec.text.parser import parse_module
from tests.fastimpl.backend.compiling import (
    BASELINE,
    FORMS,
    PLAIN,
    assembled,
    check_form,
    check_generated,
    check_random_function,
    endings,
)

TOP = 2**64
BOTH = {Ending.VALUES, TrapKind.BOUNDS}


@pytest.mark.slow
def test_every_operation_at_every_type():
    rng = random.Random(0)
    assert sum(check_form(form, rng, rng.choice((PLAIN, BASELINE)), 8) for form in FORMS) > 8 * len(FORMS)


@pytest.mark.slow
def test_generated_programs_with_few_registers():
    assert sum(check_generated(1, index) for index in range(24)) > 48


@pytest.mark.slow
def test_random_control_flow():
    assert sum(check_random_function(0, index) for index in range(60)) == 180


SPACES = {
    "fixed": "space @m size 3000",
    "guarded": "space @m size 2000 max 3000",
    "guarded and at first empty": "space @m size 0 max 3000",
    "the less busy of two": "space @m size 2 max 3000\nspace @busy size 8 max 16",
}
INDICES = {
    "wide": "%i = add i64 %x, 0",
    "extended": "%n = trunc i64 %x to i32\n%i = zext i32 %n to i64",
    "scaled": "%n = trunc i64 %x to i32\n%s = shl i32 %n, 1\n%i = zext i32 %s to i64",
    "masked": "%n = trunc i64 %x to i32\n%a = and i32 %n, 255\n%s = shl i32 %a, 2\n"
    "%t = add i32 %s, 9\n%i = zext i32 %t to i64",
}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("space", SPACES)
def test_accesses_at_the_edges_of_a_space(space, index):
    busy = "%b = addr @busy, 0\n" + "store i8 0, %b\n" * 4 if "busy" in space else ""
    seen = set()
    for first, second in ((0, 4), (16, 0), (-8, 0), (MARGIN - 8, MARGIN - 7), (1500, 1990), (2**32 - 1, 0)):
        text = f"""{SPACES[space]}
            func @f(%x: i64, %more: i64) -> i64 {{
            entry:
              {busy}%old = grow @m, %more
              {INDICES[index]}
              %p = addr @m, %i
              %q = offset %p, {first}
              store i64 -2, %q
              %r = offset %p, {second}
              %v = load i64 %r
              ret %v
            }}"""
        edges = {
            2000 - MARGIN,
            *(size - 8 - offset for size in (8, 2000, 3000) for offset in (first, second)),
        }
        values = {(edge + step) // divisor % TOP for edge in edges for step in (0, 1) for divisor in (1, 2)}
        values |= {0, 255, 2**31, 2**32 - 1, 2**63, TOP - 1, TOP - 8}
        growths = (0,) if space == "fixed" else (0, 1000 if space == "guarded" else 2998)
        seen.update(endings(text, [Run("f", each) for each in itertools.product(sorted(values), growths)]))
    assert seen == BOTH


def test_growth_by_the_host_or_a_callee_is_seen():
    text = """
        space @m size 16 max 8192
        extern @e()
        func @more() {
        entry:
          %old = grow @m, 4096
          ret
        }
        func @f(%x: i64) -> i64, i64 {
        entry:
          %before = size @m
          call @e()
          call @more()
          %p = addr @m, %x
          store i8 1, %p
          %after = size @m
          ret %before, %after
        }"""
    calls = (ScriptedCall("e", (), effects=(Growth("m", 2000),)),)
    assert endings(text, [Run("f", (at,), calls=calls) for at in (0, 5000, 6111, 6112)]) == [
        Ending.VALUES
    ] * 3 + [TrapKind.BOUNDS]


def test_a_space_beyond_the_reach_of_a_displacement():
    text = """
        space @a size 16 max 0xc0000000
        space @b size 16 max 0xc0000001
        func @f(%x: i64) -> i32 {
        entry:
          %p = addr @b, %x
          %q = addr @b, 4
          %r = addr @a, 8
          store i32 7, %p
          copy %r, %q, %x
          %v = load i32 %r
          ret %v
        }"""
    assert set(endings(text, [Run("f", (at,)) for at in (0, 4, 12, 13)])) == BOTH


LENGTHS = (*range(35), 47, 48, 49, 64, 255, 256, 257, 300)


@pytest.mark.parametrize("constant", [False, True])
def test_copy_and_fill_at_every_short_length_and_overlap(constant):
    def function(name, length):
        return f"""
            func @copy{name}(%to: ptr<@m>, %from: ptr<@m>, %n: i64) {{
            entry:
              copy %to, %from, {length}
              ret
            }}
            func @fill{name}(%to: ptr<@m>, %byte: i8, %n: i64) {{
            entry:
              fill %to, %byte, {length}
              ret
            }}"""

    functions = [function(each, each) for each in LENGTHS] if constant else [function("", "%n")]
    given = (Bytes("m", 0, random.Random(0).randbytes(700)),)
    runs = []
    for length in LENGTHS:
        name = length if constant else ""
        for distance in {0, 1, 15, 16, 17, length - 1, length}:
            runs += [
                Run(f"copy{name}", (350 + sign * distance, 350, length), given=given) for sign in (1, -1)
            ]
        runs += [
            Run(f"copy{name}", pair, given=given)
            for pair in ((701 - length, 0, length), (0, 701 - length, length))
        ]
        runs += [
            Run(f"fill{name}", (at, 0xA7, length), given=given) for at in (3, 700 - length, 701 - length)
        ]
    assert set(endings("\n".join(("space @m size 700", *functions)), runs)) == BOTH


@pytest.mark.parametrize("type", ["i1", "i8", "i16", "i32", "i64"])
def test_switches(type):
    rng, bits = random.Random(type), int(type[1:])
    for _ in range(12):
        centres = [
            rng.choice((0, 3, 2 ** (bits - 1), 2**31, 2**32, rng.getrandbits(bits)))
            for _ in range(rng.randrange(4))
        ]
        cases = {
            (each + rng.randrange(-9, 9)) % 2**bits for each in centres for _ in range(rng.randrange(12))
        }
        table = ", ".join(f"{value}: {rng.choice(('a', 'b', 'join'))}" for value in cases)
        targets = [name for name in "ab" if f": {name}" in table]
        arms = "".join(f"{name}:\n br join\n" for name in targets)
        inputs = "".join(f", [{ord(name)}, {name}]" for name in targets)
        text = f"""func @f(%x: {type}) -> i32, {type} {{
            entry:
              switch {type} %x, join [{table}]
            {arms}join:
              %r = phi i32 [0, entry]{inputs}
              ret %r, %x
            }}"""
        values = {(value + step) % 2**bits for value in (0, *cases) for step in (-1, 0, 1, 2**32)}
        assert len(endings(text, [Run("f", (each,)) for each in values])) == len(values)


def test_more_arguments_and_results_than_registers():
    rng = random.Random(2)
    types = [*["i1", "i8", "i16", "i32", "i64", "f32", "f64", "f32", "f64"] * 3]
    rng.shuffle(types)
    order = rng.sample(range(len(types)), len(types))

    def listed(prefix, indices=None):
        return ", ".join(f"%{prefix}{index}" for index in indices or range(len(types)))

    params = ", ".join(f"%a{index}: {type}" for index, type in enumerate(types))
    typed = ", ".join(f"{type} %a{index}" for index, type in enumerate(types))
    results = ", ".join(types[index] for index in order)
    text = f"""
        func @g({params}) -> {results} {{
        entry:
          ret {listed("a", order)}
        }}
        extern @e({", ".join(types)}) -> {results}
        func @f({params}, %callee: ptr<code>) -> {", ".join(types)}, {results} {{
        entry:
          {listed("b", order)} = call @g({listed("a")})
          {listed("c", order)} = call.indirect %callee({typed}) -> {results}
          ret {listed("b")}, {listed("c", order)}
        }}"""
    args = tuple(rng.getrandbits(int(type[1:]) - (type[0] == "f") * 2) for type in types)
    calls = (ScriptedCall("e", args, tuple(args[index] ^ 1 for index in order)),)
    runs = [
        Run("f", (*args, index), calls=calls if index == 2 else ())
        for index in (1, 2, 0, 3, 4, 2**32 + 1, TOP - 1)
    ]
    assert endings(text, runs) == [Ending.VALUES] * 2 + [TrapKind.SIGNATURE] * 5


@pytest.mark.parametrize("size", [8, 600, 1 << 20])
def test_unbounded_recursion_traps_whatever_the_frame(size):
    text = f"""
        func @f(%p: ptr) {{
        entry:
          %s = slot {size}
          store i64 1, %s
          call @f(%s)
          ret
        }}"""
    module = parse_module(text, "test")
    instance = load_image(module, assembled(module), best_machine()).instantiate()
    assert instance.call("f", [0]).trap is TrapKind.STACK


def test_a_branch_on_a_result_beside_an_induction_variable():
    """The step sinks towards the end of its block, but may not part a call from its results."""
    text = """
        func @small(%x: i32) -> i1 {
        entry:
          %c = icmp.ult i32 %x, 9
          ret %c
        }
        func @f(%n: i32) -> i32 {
        entry:
          br loop
        loop:
          %i = phi i32 [%n, entry], [%next, loop]
          %next = add i32 %i, 2
          %more = call @small(%i)
          br %more, loop, done
        done:
          ret %next
        }"""
    assert endings(text, [Run("f", (each,)) for each in (0, 1, 50)]) == [Ending.VALUES] * 3


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        ("%c = funcaddr 9\n%r = call.indirect %c(i64 %x) -> i64", TrapKind.SIGNATURE),
        ("%c = funcaddr 1\n%r = call.indirect %c() -> i64", TrapKind.SIGNATURE),
        ("%c = funcaddr %x\n%r = call.indirect %c(f32 1.0) -> i64", TrapKind.SIGNATURE),
        ("%p = addr @small, %x\n%r = load i64 %p", TrapKind.BOUNDS),
        ("%p = addr @rom, %x\nstore i8 0, %p\n%r = size @rom", TrapKind.PERMISSION),
        ("%p = addr @rom, %x\nfill %p, 0, %x\n%r = size @rom", TrapKind.PERMISSION),
    ],
)
def test_what_always_traps(lines, kind):
    spaces = "space @small size 4\nspace @rom size 8 readonly"
    text = f"{spaces}\nfunc @f(%x: i64) -> i64 {{\nentry:\n{lines}\nret %r\n}}"
    assert endings(text, [Run("f", (each,)) for each in (0, 1, TOP - 4)]) == [kind] * 3


def test_a_trap_names_the_line_of_its_own_instruction():
    lines = [
        "func @f(%x: i8, %y: i8) -> i8 {",
        "entry:",
        "%a = add.checked.s i8 %x, 1",
        "%b = add.checked.s i8 %y, 1",
    ]
    module = parse_module("\n".join((*lines, "%c = udiv i8 %a, %b", "ret %c", "}")), "test")
    instance = load_image(module, assembled(module), best_machine()).instantiate()
    assert [instance.call("f", args).location.line for args in ([127, 127], [0, 127], [0, 255])] == [3, 4, 5]


@pytest.mark.parametrize("type", [F32, F64])
@pytest.mark.parametrize("config", [PLAIN, BASELINE])
def test_a_choice_by_a_comparison_of_floats(type, config):
    arms = ("%x, %y", "%y, %x", "%x, 1.5")
    lines = [f"%c{at} = {op} {type} %x, %y" for at, op in enumerate(FCMP.ops)]
    names = {f"%r{at}.{k}": f"%c{at}, {each}" for at in range(len(lines)) for k, each in enumerate(arms)}
    lines += [f"{name} = select {type} {operands}" for name, operands in names.items()]
    head = f"func @f(%x: {type}, %y: {type}) -> {', '.join([str(type)] * len(names))} {{\nentry:"
    values = [ieee.encode(each, type.bits) for each in (0.0, -0.0, 1.0, -2.0)] + [type.mask >> 1]
    runs = [Run("f", (x, y)) for x in values for y in values]
    assert len(endings("\n".join((head, *lines, f"ret {', '.join(names)}", "}")), runs, config)) == len(runs)
