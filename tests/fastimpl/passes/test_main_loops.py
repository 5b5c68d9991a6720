"""The vectoriser and the unroller: what they take, and that they keep its meaning.

For a long run: python -m tests.fastimpl.passes.test_main_loops FIRST_SEED LAST_SEED
"""

import sys
from collections import Counter

import pytest

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config, Stats
from assay.fastimpl.passes.pipeline import STANDARD
from assay.oracle.generate.inputs import arguments
from assay.oracle.generate.program import ENTRY
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.scope import ProgramState, Scope
from assay.oracle.generate.settings import Settings, Style
from assay.oracle.generate.statements import array_kernels, calls
from assay.spec.ir.types import NUMBERS
from assay.spec.run.assertions import Run
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module
from tests.fastimpl.passes.harness import disagreement, optimised

LOOP = """
space @m size 256
global @g size 256
func @f(%n: i64, %to: i64, %from: i64) -> {type} {{
entry:
  fill @g, 3, 256
  %ones = addr @m, 0
  fill %ones, 1, 100
  br loop
loop:
  %i = phi i64 [0, entry], [%next, loop]
  %sum = phi {type} [{zero}, entry], [%total, loop]
  %at = mul i64 %i, {size}
  %a = add i64 %from, %at
  %b = add i64 %to, %at
  %p = addr @m, %a
  %q = addr @m, %b
  %x = load {type} %p
  {body}
  %next = add i64 %i, 1
  %more = icmp.slt i64 %next, %n
  br %more, loop, done
done:
  ret %total
}}
"""
RUNS = [
    f"@f({n}, {to}, {source})"
    for n in (1, 8, 9, 32)
    for to, source in ((128, 0), (0, 0), (4, 0), (0, 4), (15, 0), (16, 0), (132, 0), (0, 225))
]


@pytest.mark.parametrize(
    ("type", "body", "taken_by"),
    [
        ("i32", "%total = add i32 %sum, %x", "vectorise"),
        ("i8", "%total = umax i8 %sum, %x\n store i8 %x, %q", "vectorise"),
        ("i16", "%y = mul i16 %x, 3\n store i16 %y, %q\n %total = xor i16 %sum, %y", "vectorise"),
        ("f32", "%total = fadd f32 %sum, %x", "unroll"),  # would be reassociated
        ("i32", "%total = add i32 %sum, %x\n store i32 %total, %q", "unroll"),  # a prefix sum
        ("i8", "%total = add.checked.s i8 %sum, %x", "unroll"),
        ("i32", "%total = add i32 %sum, %x\n store.volatile i32 %x, %q", "unroll"),
        ("i32", "%r = offset %p, 4\n store i32 %x, %r\n %total = add i32 %sum, 1", "unroll"),  # feeds itself
    ],
)
def test_which_pass_takes_a_loop(type, body, taken_by):
    stats, zero = Stats(), "0.0" if type[0] == "f" else "0"
    text = LOOP.format(type=type, zero=zero, size=int(type[1:]) // 8, body=body)
    optimised(text, " ".join(each.name for each in STANDARD), RUNS, stats=stats)
    assert [name for name in ("vectorise", "unroll") if stats.events[f"{name}.loops"]] == [taken_by]


def test_a_loop_for_what_a_front_end_left_over_gets_no_main_loop():
    stats, text = Stats(), LOOP.format(type="i32", zero=0, size=4, body="%total = add i32 %sum, %x")
    short = text.replace("  br loop", "  %few = and i64 %n, 7\n  br loop").replace("%next, %n", "%next, %few")
    optimise(parse_module(short, "short"), Config(stats=stats))
    assert not stats.events["vectorise.loops"] and not stats.events["unroll.loops"]


def kernel(seed):
    rng, settings = RandomSource(f"kernel {seed}".encode()), Settings()
    style = Style(rng, settings, False)
    style.types = list(NUMBERS)
    state = ProgramState((), settings, style, None)
    scope = Scope(state, ENTRY, rng)
    array_kernels.array_kernel(scope)
    calls.finish(scope)
    inputs = [scope.entry_input_of[param] for param in scope.function.params]
    source = parse_module(print_module(state.module), "kernel.air")
    return source, [Run(ENTRY, arguments(state.input_groups, inputs, rng.data(8))) for _ in range(8)]


def check_kernels(seeds):
    events = Counter()
    for seed in seeds:
        (source, runs), stats = kernel(seed), Stats()
        disabled = frozenset(["vectorise"] * (seed % 5 == 0))
        config = Config(checking=seed % 4 == 0, stats=stats, disabled_passes=disabled)
        result = optimise(source, config)
        assert disagreement(source, result, runs) == (None, len(runs)), seed
        events.update({name: stats.events[f"{name}.loops"] for name in ("vectorise", "unroll")})
    return events


def test_generated_kernels_keep_their_meaning():
    events = check_kernels(range(60))
    assert events["vectorise"] >= 10 and events["unroll"] >= 10


if __name__ == "__main__":
    print(check_kernels(range(int(sys.argv[1]), int(sys.argv[2]))))
