"""A write that keeps an invariant load's promise only by the luck of an open choice marks the run."""

import pytest

from assay.spec.interpreter.program import Interpreter
from assay.spec.run.outcome import Ending
from assay.spec.text.parser import parse_module

LOAD = "%v = load.invariant i8 @g"


def outcome(*lines):
    head = ("global @g size 8", "func @f() {", "entry:", "%z = freeze i8 poison", "%next = offset @g, 1")
    tail = ("store i64 0, @g", "ret", "}")  # a choice left in a global would mark any run
    module = parse_module("\n".join((*head, *lines, *tail)), "test")
    return Interpreter(module).instantiate().call("f", [])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("write", "ending", "marked"),
    [
        ("store i8 %z, @g", Ending.VALUES, True),
        ("%y = xor i8 %z, 1\nstore i8 %y, @g", Ending.UNDEFINED, True),
        ("store i8 %z, %next", Ending.VALUES, False),
        ("store i8 0, @g", Ending.VALUES, False),
        ("store i8 poison, @g", Ending.UNDEFINED, False),
    ],
)
def test_a_write_before_or_after_the_load(write, ending, marked, order):
    result = outcome(*(write, LOAD)[::order])
    assert (result.ending, result.depends_on_choice) == (ending, marked)
