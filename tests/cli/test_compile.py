"""`assay compile`, and the warning of `assay check`."""

import json
from functools import partial

import pytest

from tests.support import EXAMPLES, command_here

SOURCE = """space @m size 64
;! run @f(3, 1) => 3
;! run @f(3, 0) => ub
func @f(%x: i64, %y: i64) -> i64 {
entry:
  %i = and i64 %x, 7
  %p = addr @m, %i
  store i8 1, %p
  %q = addr @m, %x
  store i8 2, %q
  %same = add i64 %x, 0
  %r = udiv.unchecked i64 %same, %y
  ret %r
}
"""


@pytest.fixture
def assay(tmp_path, monkeypatch, capsys):
    (tmp_path / "a.air").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    return partial(command_here, capsys)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), "ret"),
        (("--engine", "ref"), "push rbp"),
        (("--emit", "linear"), "b0:"),
        (("--emit", "opt"), "stage lowered"),
    ],
)
def test_each_stage_is_written_to_standard_output(assay, flags, expected):
    code, out, err = assay("compile", "a.air", *flags)
    assert (code, err) == (0, "")
    assert expected in out


@pytest.mark.parametrize("path", ["a.air", EXAMPLES / "fat-pointers.air", EXAMPLES / "modes.air"])
def test_optimised_ir_passes_the_assertions_that_it_keeps(assay, path):
    assert assay("compile", path, "--emit", "opt", "-o", "opt.air", "--check-passes")[0] == 0
    assert assay("test", "opt.air", "--engine", "spec")[0] == 0


def test_an_object_comes_with_its_header(assay, tmp_path):
    code, out, _ = assay("compile", "a.air", "-o", "lib.o", "--json")
    assert (code, json.loads(out)["paths"]) == (0, ["lib.o", "lib.h"])
    assert (tmp_path / "lib.o").read_bytes().startswith(b"\x7fELF")
    assert "lib_f" in (tmp_path / "lib.h").read_text()


def test_a_header_replaces_only_one_of_its_kind(assay, tmp_path):
    assert [assay("compile", "a.air", "-o", "lib.o")[0] for _ in range(2)] == [0, 0]
    (tmp_path / "lib.h").write_text("int mine(void);")
    code, _, err = assay("compile", "a.air", "-o", "lib.o")
    assert code == 2 and "lib.h" in err and (tmp_path / "lib.h").read_text() == "int mine(void);"


def test_only_the_chosen_passes_run(assay):
    assert "add i64 %x, 0" in assay("compile", "a.air", "--emit", "opt", "--passes", "dead,number")[1]
    assert "add i64" not in assay("compile", "a.air", "--emit", "opt", "--passes", "combine")[1]


def test_print_after_shows_a_pass_even_if_it_changes_nothing(assay):
    out = assay("compile", "a.air", "--print-after", "inline,checks")[1]
    first, second = out.split("; after checks\n")
    assert first.startswith("; after inline\n")
    assert ("store.unchecked" in first, "store.unchecked" in second) == (False, True)
    assert "; after inline" not in assay("compile", "a.air", "--print-after", "all")[1]


def test_remarks_and_stats(assay):
    report = json.loads(assay("compile", "a.air", "--remarks", "--stats", "--json")[1])
    assert [(each["line"], each["check"], each["fate"]) for each in report["remarks"]] == [
        (8, "bounds", "removed"),
        (10, "bounds", "kept"),
    ]
    assert sum(report["stats"]["rules"].values()) >= 1
    assert report["stats"]["code_bytes"] > 0
    code, out, err = assay("compile", "a.air", "--remarks", "--emit", "opt")
    assert (code, "removed" in out) == (0, False)
    assert "a.air:8:3: in @f: bounds check removed: the address is from 0 to 7" in err


def test_sanitize_adds_checks(assay):
    assert "div_zero check kept" in assay("compile", "a.air", "--remarks", "--sanitize")[1]


def test_a_users_rule_is_counted(assay, tmp_path):
    (tmp_path / "my.rules").write_text("rule mine: add(x, 0) => x\n")
    out = assay("compile", "a.air", "--rules", "my.rules", "--unproved", "--stats", "--json")[1]
    assert json.loads(out)["stats"]["rules"]["mine"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--passes", "inlin"), "did you mean inline"),
        (("--passes", "dead", "--print-after", "inline"), "does not run"),
        (("--engine", "ref", "--emit", "opt"), "no `opt` stage"),
        (("--engine", "ref", "--remarks"), "needs --engine jit"),
        (("--emit", "obj"), "needs -o"),
        (("--emit", "obj", "-o", "a.h"), "cannot end in .h"),
        (("-o", "./a.air"), "is the input"),
    ],
)
def test_bad_usage(assay, tmp_path, flags, message):
    code, _, err = assay("compile", "a.air", *flags)
    assert code == 2
    assert message in err
    assert (tmp_path / "a.air").read_text() == SOURCE


def test_check_warns_of_a_check_that_always_fails(assay):
    assert assay("check", "a.air")[::2] == (0, "")
    code, out, err = assay("check", EXAMPLES / "fat-pointers.air", "--json")
    assert code == 0
    assert "fat-pointers.air:29:3: warning[always-fails]" in err
    assert [each["line"] for each in json.loads(out)["warnings"]] == [29]
