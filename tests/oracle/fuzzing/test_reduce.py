import json
import math
from pathlib import Path

import pytest

from assay.oracle.generate.expect import Generated
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.oracle.reduce.reducer import reduce_case
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.outcome import Ending, ExternalCall
from assay.spec.text.parser import parse_module
from assay.spec.verify.module import verify
from tests.support import EXAMPLES

GUARDED = """
;! run @f(6, 0) => 0
func @f(%x: i32, %y: i32) -> i32 {
entry:
  %zero = icmp.eq i32 %y, 0
  br %zero, none, some
none:
  ret 0
some:
  %q = udiv.unchecked i32 %x, %y
  %r = xor i32 %q, %x
  ret %r
}
"""


def has(case, name):
    return any(x.op.opcode.name == name for f in case.module.functions.values() for x in f.instructions())


PROPERTIES = {
    "a bounds trap": (lambda case: any(each.outcome.trap is TrapKind.BOUNDS for each in case.expected), 5),
    "an external call": (
        lambda case: any(type(x) is ExternalCall for each in case.expected for x in each.events),
        3,
    ),
    "a switch": (lambda case: has(case, "switch"), 3),
    "a phi": (lambda case: has(case, "phi"), 5),
}


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_program_shrinks_to_what_a_property_needs(name):
    holds, most = PROPERTIES[name]
    case = next(filter(holds, (generate(4, index, Settings(80)).case() for index in range(99))))

    def interesting(candidate):
        verify(candidate.asserted())
        assert candidate.runs and all(
            each.outcome.ending in (Ending.VALUES, Ending.TRAP) for each in candidate.expected
        )
        return holds(candidate)

    smallest, finished = reduce_case(case, interesting, math.inf)
    assert finished and holds(smallest) and smallest.module.instruction_count() <= most


def test_a_reduction_does_not_drift_into_undefined_behaviour():
    module = parse_module(GUARDED, "guarded")

    def unchecked(case):
        return any(x.op.name == "udiv.unchecked" for x in case.module.functions["f"].instructions())

    smallest, _ = reduce_case(Generated(module, module.runs).case(), unchecked, math.inf)
    assert unchecked(smallest) and not Generated(smallest.module, smallest.runs).case().discarded


def test_a_command_is_the_predicate(assay):
    Path("a b.air").write_text(GUARDED)
    for test in ("grep -q xor", "cat {} | grep -q xor"):
        code, out, _ = assay("reduce", "a b.air", "--test", test, "-o", "small.air", "--json")
        assert code == 0 and json.loads(out)["instructions"] == 2 and "xor" in Path("small.air").read_text()
    assert Path("a b.air").read_text() == GUARDED and assay("test", "small.air", "--engine", "spec")[0] == 0


def test_an_engine_is_the_predicate(assay, plant):
    Path("f.air").write_text(GUARDED.replace("(6, 0) => 0", "(6, 1) => 0"))
    assert assay("reduce", "f.air")[0] == 3
    plant("ref-xor-is-or")
    code, out, err = assay("reduce", "f.air")
    assert code == 0 and "; engine: ref" in out and "6 instructions reduced to 2" in err


def test_a_predicate_that_rejects_the_input_is_an_error(assay):
    code, _, err = assay("reduce", EXAMPLES / "floats.air", "--test", "echo no; false")
    assert code == 3 and "it said: no" in err


def test_a_reduction_that_runs_out_of_time_says_so(assay):
    code, out, _ = assay("reduce", EXAMPLES / "floats.air", "--test", "true", "--time", "0.000000001")
    assert code == 4 and "func @" in out
