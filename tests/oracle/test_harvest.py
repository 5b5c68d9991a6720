import json

import pytest

import assay
from assay.oracle.harvest.campaign import heaviest
from assay.oracle.harvest.expressions import Expression, Found, gather, operation
from assay.oracle.harvest.generalise import best_rule
from assay.spec.ir.types import I8, I32
from tests.support import command

X, Y, C1, C2 = (Expression(I32, name) for name in ("x", "y", "C1", "C2"))
RARELY = operation("icmp.eq", operation("mul", X, C1), C2)
SOURCE = """
func @f(%a: i32, %b: i32) -> i32, i32 {
entry:
  %sum = add i32 %a, %b
  %outside = rotl i32 %sum, 5
  br loop
loop:
  %i = phi i32 [%a, entry], [%next, loop]
  %either = or i32 %i, %b
  %differ = xor i32 %i, %b
  %next = xor i32 %either, %differ
  %more = icmp.ne i32 %next, %i
  br %more, loop, done
done:
  ret %next, %outside
}
"""


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        (operation("add", operation("add", X, C1), C2), (3, 40), "add(add(x, C1), C2) => add(x, add("),
        (operation("lshr", operation("shl", X, C1), C2), (5, 5), "lshr(shl(x, C1), C2) => and(x, lshr(-1, "),
        (operation("zext", operation("trunc", X, to=I8), to=I32), (), None),  # no constant is 255
        (operation("xor", operation("add", X, Y), C1), (77,), None),
        # It differs from `x` at one input, which no sample finds.
        (operation("xor", X, operation("zext", RARELY, to=I32)), (0x9E3779B1, 12345), None),
    ],
)
def test_the_rule_for_an_expression(expression, values, expected):
    rule = best_rule(Found(expression, values), 5)
    assert rule is None if expected is None else rule.startswith(expected)


def test_a_loop_weighs_more():
    weights = gather([assay.parse(SOURCE)])
    assert sorted(weights.values()) == [1, 4, 4, 4]
    assert [weights[each] for each in heaviest(weights, 2)] == [4, 4]


def test_harvested_rules_are_accepted_and_fire(tmp_path):
    (tmp_path / "m.air").write_text(SOURCE)
    done = command("assay", "harvest", "m.air", "-o", "m.rules", "--json", "-j", 1, cwd=tmp_path)
    assert [each["weight"] for each in json.loads(done.stdout)["rules"]] == [4]
    compiled = command("assay", "compile", "m.air", "--rules", "m.rules", "--emit", "opt", cwd=tmp_path)
    assert " = and i32 " in compiled.stdout and " = xor " not in compiled.stdout
