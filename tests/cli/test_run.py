"""`assay run`, `assay test` and `assay ops`."""

import json
import os
import signal
import subprocess
import sys

import pytest

from assay.spec.ops.table import OPCODES
from tests.support import ROOT, command, native_only

ASKS = """\
space @ram size 8
extern @ask(i32) -> i32
func @f(%x: i32) -> i32 {
entry:
  %y = call @ask(%x)
  %p = addr @ram, 0
  store i32 %y, %p
  %q = udiv i32 %x, %y
  ret %q
}
func @spin(%x: i32) {
entry:
  %y = call @ask(%x)
  br again
again:
  br again
}
"""
ENGINES = [
    ["--engine", "spec"],
    ["--engine", "ref", "--on", "unicorn"],
    ["--engine", "jit", "--on", "unicorn"],
    pytest.param(["--on", "native"], marks=native_only),
    ["--adapter", f"{os.path.dirname(sys.executable)}/assay adapter"],
]


@pytest.mark.parametrize("engine", ENGINES, ids=" ".join)
def test_a_call_with_answers_and_memory_is_alike_on_every_engine(engine):
    done = command(
        "assay",
        "run",
        "-",
        "@f",
        "42",
        "--answer",
        "@ask = 6",
        "--show-memory",
        "--json",
        *engine,
        input=ASKS,
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["outcome"], report["events"]) == (0, "7", ["a call of @ask(42)"])
    assert report["memory"] == {"@ram at 0": "bytes 0600000000000000"}


def test_a_trap_exits_5_and_names_its_line():
    done = command("assay", "run", "-", "@f", "1", "--answer", "@ask = 0", input=ASKS)
    assert (done.returncode, done.stdout) == (5, "trap div_zero\n") and "<stdin>:8:3" in done.stderr


@pytest.mark.parametrize("engine", ["ref", "jit"])
def test_the_sanitiser_traps_at_the_faulty_line(engine):
    done = command(
        "assay", "run", "examples/modes.air", "@unchecked", "127", "1", "--sanitize", "--engine", engine
    )
    assert (done.returncode, done.stdout) == (5, "trap overflow\n") and "modes.air:22:3" in done.stderr


@pytest.mark.parametrize("engine", ["ref", "jit"])
def test_the_sanitiser_traps_where_unreachable_is_reached(engine):
    text = "func @f(%c: i1) -> i8 pure {\nentry:\n  br %c, no, yes\nno:\n  unreachable\nyes:\n  ret 1\n}\n"
    done = command("assay", "run", "-", "@f", "1", "--sanitize", "--engine", engine, input=text)
    assert (done.returncode, done.stdout) == (5, "trap user\n") and "<stdin>:5:3" in done.stderr


@pytest.mark.parametrize("on", ["unicorn", pytest.param("native", marks=native_only)])
def test_an_interrupt_ends_an_endless_loop(on, tmp_path):
    (tmp_path / "spin.air").write_text(ASKS)
    words = [
        os.path.join(os.path.dirname(sys.executable), "assay"),
        "run",
        tmp_path / "spin.air",
        "@spin",
        "0",
        "--on",
        on,
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, cwd=ROOT) as child:
        try:
            assert "@ask gives zeros" in child.stderr.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 130
        finally:
            child.kill()


def test_a_folder_is_tested_on_every_built_in_engine():
    done = command("assay", "test", "examples", "--json")
    engines = json.loads(done.stdout)["engines"]
    assert done.returncode == 0 and {"spec", "ref", "jit"} <= set(engines)
    assert engines["jit"]["passed"] + engines["jit"]["not_run"] == engines["spec"]["passed"] > 0


def test_a_wrong_assertion_exits_1_and_a_bad_file_2(tmp_path):
    (tmp_path / "wrong.air").write_text(";! run @f() => 2\nfunc @f() -> i8 {\nentry:\n  ret 1\n}\n")
    assert command("assay", "test", tmp_path, "--engine", "jit").returncode == 1
    (tmp_path / "bad.air").write_text("fnuc")
    done = command("assay", "test", tmp_path, "--engine", "spec")
    assert done.returncode == 2 and "bad.air:1:1" in done.stderr and "0 passed, 1 failed" in done.stdout


def test_ops_gives_the_whole_table():
    records = {each["name"]: each for each in json.loads(command("assay", "ops", "--json").stdout)["opcodes"]}
    assert list(records) == list(OPCODES) and records["zload"]["stages"] == ["lowered"]
    checked = next(each for each in records["add"]["variants"] if each["name"] == "add.checked.s")
    assert (checked["traps"], checked["commutative"], checked["pure"]) == (["overflow"], True, False)
    assert "umulh" in command("assay", "ops").stdout
