"""A failure is excused or merged only on evidence, and coverage counts only what an engine ran."""

import shlex
import sys
from functools import partial
from pathlib import Path

import pytest

from assay.oracle.engine_spec import EngineSpec
from assay.oracle.triage.finding import Finding, read_finding
from assay.oracle.triage.oracles import Failure, Kind
from assay.spec.interpreter.program import SpecEngine
from assay.spec.run.engine import PartlyUnsupported
from tests.faults.adapter import faulty_adapter
from tests.support import need_tool

WIDE, NARROW = ("= ashr i64", "= lshr i64"), ("= ashr i32", "= lshr i32")
BY_LITERAL = (r"= ashr (i64 %\w+, -?\d)", r"= lshr \1")
BY_VARIABLE = (r"= ashr (i64 %\w+, %)", r"= lshr \1")
SHIFTS = """
;! run @f(-8, -8, 1) => -4, -4, -4
func @f(%x: i64, %y: i32, %n: i64) -> i64, i32, i64 {
entry:
  %a = ashr i64 %x, 1
  %b = ashr i32 %y, 1
  %c = ashr i64 %x, %n
  ret %a, %b, %c
}
"""
TO_SPACE = """
space @ram size 8
;! run @f(1) => void
func @f(%x: i32) {
entry:
  store i32 %x, ptr<@ram> 4
  ret
}
"""
THROUGH_SLOT = """
;! run @f(1) => 1
func @f(%x: i32) -> i32 {
entry:
  %p = slot 4
  store i32 %x, %p
  %y = load i32 %p
  ret %y
}
"""
WRAPPER = """
import os, pathlib, sys
source = next(pathlib.Path(each) for each in sys.argv if each.endswith(".c"))
signed = f"(int{pathlib.Path(sys.argv[1]).read_text()}_t)"
lines = source.read_text().splitlines(keepends=True)
source.write_text("".join(x.replace(signed, "(u" + signed[1:]) if " >> (" in x else x for x in lines))
os.execvp("cc", ["cc", *sys.argv[2:]])
"""


@pytest.fixture
def shifts(fuzz_one):
    return partial(fuzz_one, SHIFTS)


def shifts_in(findings):
    lines = (line for each in findings for line in Path(each["path"]).read_text().splitlines())
    return sorted(line.split()[3] for line in lines if "= ashr" in line)


@pytest.mark.slow
def test_a_fixed_finding_excuses_nothing(shifts):
    need_tool("cc", "apt-get install gcc")
    Path("wrapper.py").write_text(WRAPPER)
    engine = "--engine", "cc:O0", "--cc", shlex.join([sys.executable, "-S", "wrapper.py", "width"])
    Path("width").write_text("64")
    (old,) = shifts(*engine, "--out", "known")[1]["findings"]
    Path("width").write_text("32")
    code, report = shifts(*engine, "--known", "known")
    assert (code, shifts_in(report["findings"]), report["known"]) == (1, ["i32"], [])
    assert report["fixed"] == [old["path"]]


@pytest.mark.parametrize(
    ("first", "second", "types"), [(WIDE, NARROW, ["i32", "i64"]), (BY_LITERAL, BY_VARIABLE, ["i64", "i64"])]
)
def test_a_known_fault_does_not_hide_another_in_the_same_program(shifts, first, second, types):
    shifts(*faulty_adapter(".", [first]), "--out", "known")
    assert shifts(*faulty_adapter(".", [first]), "--known", "known")[0] == 0
    code, report = shifts(*faulty_adapter(".", [first, second]), "--known", "known")
    assert (code, shifts_in(report["findings"])) == (1, types[:1])


def test_two_faults_that_share_an_opcode_are_both_reported(shifts):
    assert shifts_in(shifts(*faulty_adapter(".", [WIDE, NARROW]))[1]["findings"]) == ["i32", "i64"]


def test_a_fault_at_every_width_is_one_finding(fuzz, plant):
    plant("ref-xor-is-or")
    (found,) = fuzz("--engine", "ref", "--count", 20, "--vectors", 0)[1]["findings"]
    assert found["forms"] == ["xor i*"] and found["count"] > 4


def test_a_known_fault_that_spreads_fails_the_campaign(shifts):
    shifts(*faulty_adapter(".", [WIDE]), "--out", "known")
    assert shifts(*faulty_adapter(".", [("= ashr ", "= lshr ")]), "--known", "known")[0] == 1


def test_a_known_store_is_excused_wherever_it_writes_but_hides_no_load(fuzz_one):
    store, load = (r"store i32 \S+,", "store i32 7,"), (r"load i32 %\w+", "add i32 3, 4")
    fuzz_one(TO_SPACE, *faulty_adapter(".", [store]), "--out", "known")
    code, report = fuzz_one(THROUGH_SLOT, *faulty_adapter(".", [store]), "--known", "known")
    assert (code, len(report["known"])) == (0, 1)
    assert fuzz_one(THROUGH_SLOT, *faulty_adapter(".", [store, load]), "--known", "known")[0] == 1


def test_a_form_with_commas_is_read_back_whole():
    forms = frozenset(("offset ptr<@s, bounds, cap>", "bound ptr<bounds, cap>", "store i32"))
    finding = Finding(EngineSpec("jit"), Failure(Kind.WRONG_OUTCOME, ""), TO_SPACE, forms=forms)
    assert read_finding(finding.text("f.air"), "f.air").forms == forms


def test_programs_avoid_what_an_engine_declines(fuzz):
    engine = faulty_adapter(".", declined=r"= (xor|mul) |  switch ")
    code, report = fuzz(*engine, "--engine", "spec", "--count", 8, "--features", "none")
    own, whole = (report["coverage"]["engines"][name] for name in (engine[1], "spec"))
    assert (code, report["unsupported"][engine[1]]) == (0, 0)
    assert {form.split()[0] for form in own["declined"]} == {"xor", "mul", "switch"}
    assert set(own["declined"]) <= set(own["missing"]) <= set(report["coverage"]["missing"])
    assert not whole["declined"] and set(own["declined"]) - set(whole["missing"])


def test_a_declined_program_covers_nothing(fuzz):
    code, report = fuzz(*faulty_adapter(".", declined="func"), "--count", 2, "--size", 10)
    assert (code, report["coverage"]["executed"]) == (3, 0)


class Choosy(SpecEngine):
    """It declines every run but the first, and gets that wrong."""

    def observe(self, module, runs, *, memory=False):
        first, *others = super().observe(module, runs, memory=memory)
        wrong = first._replace(outcome=first.outcome._replace(values=(*first.outcome.values, 0)))
        if others:
            raise PartlyUnsupported([wrong, *["no"] * len(others)])
        return [wrong]


def test_a_declined_run_does_not_hide_a_wrong_one(fuzz, monkeypatch):
    monkeypatch.setattr("assay.oracle.triage.oracles.engine_for", lambda *_: Choosy())
    code, report = fuzz("--engine", "spec", "--count", 1)
    assert (code, report["compared"]) == (1, {"spec": 1})
