"""Whatever traces form, a program does what the interpreter does."""

import pytest

from assay.fastimpl.config import Stats
from assay.fastimpl.trace.tuning import EAGER, STRESS
from assay.oracle.engine_spec import EngineSpec
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.oracle.triage.oracles import Subject, Variant
from assay.spec.ops.opcode import TrapKind
from assay.spec.text.parser import parse_module
from tests.fastimpl.trace.driven import check_driven
from tests.fastimpl.trace.tracing import PROGRAMS, load, traced
from tests.support import native_only

FILES = sorted(PROGRAMS.glob("*.air"))
TUNINGS = {
    "eager": EAGER,
    "stress": STRESS,
    "later": EAGER._replace(hot_loop=6, hot_exit=1, most_side_traces=20, optimised=True),
}


@pytest.mark.parametrize("on", ["unicorn", pytest.param("native", marks=native_only)])
@pytest.mark.parametrize("passes", [None, ()], ids=["light", "unoptimised"])
@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_programs(path, tuning, passes, on):
    report = traced(path.read_text(), TUNINGS[tuning], on, passes)
    assert report.runs and report.exits


def test_generated_programs():
    ran = grew = 0
    for index in range(24):
        spec = EngineSpec("trace", mode="stress" if index % 2 else "eager")
        subject, stats = Subject(spec, variant=list(Variant)[index // 2 % len(Variant)]), Stats()
        assert subject.check(generate(9, index, Settings()).case(), stats=stats).failure is None, index
        ran += bool(stats.tracing.runs)
        grew += bool(stats.tracing.side_traces)
    assert ran >= 8 and grew


@pytest.mark.slow
def test_generated_programs_in_a_hot_loop():
    assert sum(bool(check_driven(9, index).side_traces) for index in range(20)) >= 12


def test_stress_takes_exits_that_the_program_never_would():
    text = """
    ;! run @f(500) => 500
    func @f(%n: i32) -> i32 {
    entry:
      br loop
    loop:
      %i = phi i32 [0, entry], [%next, loop]
      %next = add i32 %i, 1
      %more = icmp.ult i32 %next, %n
      br %more, loop, done
    done:
      ret %next
    }
    """
    assert traced(text).exits.total() == 1
    assert traced(text, STRESS).exits.total() > 30


@native_only
def test_unbounded_recursion_through_traces_reaches_the_stack_limit():
    program, report = load(parse_module((PROGRAMS / "recursion.air").read_text(), "<test>"), on="native")
    assert program.instantiate().call("down", [1 << 62]).trap is TrapKind.STACK and report.runs.total() > 1000
