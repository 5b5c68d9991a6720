"""`--assume`, and counterexamples that a caller could pass."""

import json

import pytest

from assay.cli.main import main
from tests.proofs.loops.test_induction import MIX, NUMBER, RECURSIVE, counted
from tests.proofs.pairs import PRELUDE, function

RANGE = "(%x: i32, %lo: i32, %hi: i32) -> i32"
CLAMPS = (
    "%a = smax i32 %x, %lo; %r = smin i32 %a, %hi; ret %r",
    "%a = smin i32 %x, %hi; %r = smax i32 %a, %lo; ret %r",
)
SELECTED = "%c = icmp.slt i32 %n, 0; %m = sub i32 0, %n; %r = select i32 %c, %m, %n; ret %r"
BRANCHED = "%c = icmp.slt i32 %n, 0; br %c, a, b; a:; %m = sub i32 0, %n; ret %m; b:; ret %n"


@pytest.fixture
def equiv(capsys, tmp_path, monkeypatch):
    """It gives the exit code, and the one result or else the error."""
    monkeypatch.chdir(tmp_path)

    def run(signature, source, target, *assumed, command=("equiv", "a.air", "b.air")):
        for name, body in (("a.air", source), ("b.air", target)):
            (tmp_path / name).write_text(PRELUDE + function(f"@f{signature}", body))
        code = main([*command, "--json", "-j", "1", *(f"--assume={each}" for each in assumed)])
        out, err = capsys.readouterr()
        return code, json.loads(out)["results"][0] if code != 2 else out + err

    return run


def test_a_condition_leaves_out_the_inputs_that_break_it(equiv):
    assert equiv(RANGE, *CLAMPS)[0] == 1
    assert equiv(RANGE, *CLAMPS, "lo <= hi")[0] == equiv(RANGE, *CLAMPS, "0 <= %lo < 9", "%hi > 8")[0] == 0
    code, result = equiv(RANGE, *CLAMPS, "icmp.ule(%lo, %hi)")
    assert code == 1 and int(result["counterexample"]["inputs"]["%hi"]) < 0


@pytest.mark.parametrize("body", ["ret %n", counted(MIX)])
@pytest.mark.parametrize("command", [("equiv", "a.air", "b.air"), ("certify", "a.air")])
def test_a_condition_that_nothing_meets_gets_a_warning(equiv, body, command):
    code, result = equiv(NUMBER, body, body, "n < 0 and n > 0", command=command)
    assert code == 0 and "undefined behaviour" in result["warnings"][0]
    assert not equiv(NUMBER, body, body, "n > 0", command=command)[1]["warnings"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("lo <=", "not an expression"),
        ("low <= hi", "no parameter %low"),
        ("lo + hi", "not true or false"),
        ("lo < 1 << 40", "not part of a condition"),
        ("lo < 5000000000", "no value of the type i32"),
        ("load(lo) > 0", "no operation on numbers"),
        ("udiv(lo, hi) > 0", "cannot be used so"),
        ("fcmp.oeq(lo, hi)", "cannot assume"),
        ("(" * 400 + "lo", "not an expression"),
    ],
)
def test_a_bad_condition_is_refused(equiv, text, complaint):
    code, message = equiv(RANGE, *CLAMPS, text)
    assert code == 2 and complaint in message


def test_a_difference_that_needs_poison_says_so(equiv):
    code, result = equiv(NUMBER, SELECTED, BRANCHED)
    assert code == 1 and result["counterexample"]["inputs"] == {"%n": "poison"}
    assert "--assume ordinary" in result["reason"]
    assert equiv(NUMBER, SELECTED, BRANCHED, "no-poison")[0] == 0


def test_a_recursive_call_may_still_pass_poison(equiv):
    source = RECURSIVE.replace("call @f(%m)", "call @f(%m, poison)").format("add i32 %v, 0")
    target = f"%k = icmp.eq i32 %x, 0; br %k, s, s; s:; {source}"
    assert equiv("(%n: i32, %x: i32) -> i32", source, target, "no-poison")[0] == 1


def test_a_condition_must_not_hide_what_a_recursive_call_does(equiv):
    source = RECURSIVE.format("add i32 %v, 1")
    code, message = equiv(NUMBER, source, source.replace("ret 1", "ret 2"), "n > 0")
    assert code == 2 and "may call itself" in message


def test_honest_bounds_lie_within_the_object(equiv):
    checked = "%v = load i8 %p; ret 1"
    probed = "%v = load i8 %p; %n = length %p; %k = sub i64 %n, 1; %q = offset %p, %k; %w = load i8 %q; ret 1"
    assert equiv("(%p: ptr<bounds>) -> i8", checked, probed)[0] == 1
    assert equiv("(%p: ptr<bounds>) -> i8", checked, probed, "honest-bounds")[0] == 0


def test_pointers_that_overlap_are_shown_as_offsets_in_one_buffer(equiv):
    first, second = "store i32 1, %p", "store i32 2, %q"
    code, result = equiv("(%p: ptr, %q: ptr)", f"{first}; {second}; ret", f"{second}; {first}; ret")
    inputs = result["counterexample"]["inputs"]
    (one, p), (other, q) = (inputs[name].split("+") for name in ("%p", "%q"))
    assert code == 1 and one == other and abs(int(p) - int(q)) < 4 and len(str(inputs)) < 200
    assert f" in {one} at " in result["counterexample"]["source"]
    assert main(["test", result["path"], "--engine", "spec"]) == 1
