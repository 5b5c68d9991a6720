"""`spec-run`, as a user meets it."""

import json
import resource
import subprocess
import sys

import pytest

from tests.support import EXAMPLES, KNOWN_MISCOMPILES, command

PROGRAM = """\
space @ram size 16
extern @ask(i32) -> i32

func @inner(%x: i32, %y: i32) -> i32 {
entry:
  %q = sdiv i32 %x, %y
  ret %q
}

func @outer(%x: i32) -> i32 {
entry:
  %y = call @ask(%x)
  %p = addr @ram, 4
  %old = load i32 %p
  %sum = add i32 %old, %x
  store i32 %sum, %p
  %q = call @inner(%sum, %y)
  ret %q
}

func @frozen() -> i8 {
entry:
  %x = freeze i8 poison
  ret %x
}

func @spin() {
entry:
  br again
again:
  br again
}

func @depth(%n: i64) -> i64 {
entry:
  %done = icmp.eq i64 %n, 0
  br %done, base, more
base:
  ret 0
more:
  %less = sub i64 %n, 1
  %below = call @depth(%less)
  %here = add i64 %below, 1
  ret %here
}
"""


def spec_run(*args, text=PROGRAM):
    return command("spec-run", "-", *args, input=text)


def test_a_call_prints_its_outcome_and_takes_negative_arguments():
    done = command("spec-run", "examples/control.air", "@divmod", "-7", "2")
    assert (done.returncode, done.stdout, done.stderr) == (0, "-3, -1\n", "")


@pytest.mark.parametrize(
    "path", [EXAMPLES / "modes.air", KNOWN_MISCOMPILES / "folds.air"], ids=lambda path: path.name
)
def test_without_a_function_it_checks_the_assertions(path):
    count = sum(line.startswith(";!") for line in path.read_text().splitlines())
    done = command("spec-run", path)
    assert (done.returncode, done.stdout) == (0, f"{count} passed, 0 failed\n")


def test_a_wrong_assertion_exits_1_and_shows_both_outcomes():
    done = spec_run(text=";! run @inner(7, 2) => 4\n" + PROGRAM)
    assert done.returncode == 1
    assert "<stdin>:1:1: failed on spec: @inner(7, 2): expected 4, got 3" in done.stderr


def test_a_file_without_assertions_exits_3():
    assert spec_run().returncode == 3


def test_a_trap_shows_the_instruction_its_operands_and_the_stack():
    done = spec_run("@outer", "5", "--answer", "@ask = 0")
    assert (done.returncode, done.stdout) == (5, "trap div_zero\n")
    for part in (
        "<stdin>:6:3: %q = sdiv i32 %x, %y",
        "%x = 5, %y = 0",
        "@inner at",
        "@outer at <stdin>:17:3",
    ):
        assert part in done.stderr


def test_undefined_behaviour_names_where_the_poison_arose():
    done = command("spec-run", "examples/modes.air", "@branch_on_poison", "0x7fffffff", "--json")
    explanation = json.loads(done.stdout)["explanation"]
    assert done.returncode == 6
    assert explanation["at"]["instruction"] == "br %grew, yes, no"
    assert explanation["poison"][0]["at"]["instruction"] == "%next = add.unchecked.s i32 %x, 1"
    assert explanation["poison"][0]["at"]["operands"] == {"%x": "2147483647"}


def test_an_open_choice_is_named():
    assert "open choice" in spec_run("@frozen").stderr


def test_fuel_ends_an_endless_loop():
    done = spec_run("@spin", "--fuel", "1000")
    assert (done.returncode, done.stdout) == (4, "no fuel\n")


@pytest.mark.slow
def test_deep_recursion_does_not_use_pythons_stack():
    assert spec_run("@depth", "50000").stdout == "50000\n"
    assert spec_run("@depth", "-1").stdout == "trap stack\n"


def test_memory_can_be_set_and_shown_with_the_calls():
    settings = ("--given", "@ram at 4 = i32 10", "--answer", "@ask = 3")
    done = spec_run("@outer", "5", *settings, "--show-memory", "--show-calls")
    assert done.stdout == "5\n"
    assert "a call of @ask(5)" in done.stderr
    assert "@ram at 0 => bytes 000000000f0000000000000000000000" in done.stderr


def test_a_recorded_run_passes_as_assertions():
    recorded = spec_run(
        "@outer", "5", "--given", "@ram at 4 = i32 10", "--answer", "@ask = 3", "--record"
    ).stdout
    assert ";! run @outer(5) => 5" in recorded and ";! calls @ask(5) => 3" in recorded
    assert spec_run(text=recorded + PROGRAM).stdout == "3 passed, 0 failed\n"


def test_assertions_say_when_they_depend_on_a_choice():
    recorded = spec_run("@frozen", "--record").stdout
    assert recorded.startswith("; This run may depend on an open choice")
    assert spec_run(text=recorded + PROGRAM).returncode == 0
    failed = spec_run(text=";! run @frozen() => 5\n" + PROGRAM)
    assert "expected 5, got 0, which may depend on an open choice" in failed.stderr


def test_an_inconclusive_assertion_keeps_what_it_expected():
    done = spec_run("--fuel", "5", "--json", text=";! run @depth(9) => 9\n" + PROGRAM)
    (result,) = json.loads(done.stdout)["results"]
    assert (done.returncode, result["expected"], result["actual"]) == (4, "9", "no fuel")


def test_watching_invariant_bytes_takes_little_memory():
    text = """\
space @s size 0x1000008
;! run @f(0) => 0
;! run @f(7) => 0
;! run @f(8) => ub
;! run @f(0x1000007) => ub
func @f(%at: i64) -> i8 {
entry:
  %rest = addr @s, 8
  fill %rest, 1, 0x1000000
  %p = addr @s, %at
  %x = load.invariant i8 %p
  ret %x
}
"""
    done = command(
        "spec-run", "-", input=text, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 29,) * 2)
    )
    assert done.stdout == "4 passed, 0 failed\n"


def test_a_trace_has_each_step():
    lines = spec_run("@inner", "7", "2", "--trace").stderr.splitlines()
    assert lines == ["@inner entry: %q = sdiv i32 %x, %y  ; %q = 3", "@inner entry: ret %q  ; %q = 3"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["@iner", "1", "2"], "did you mean @inner?"),
        (["@inner", "1"], "has 2 arguments (i32, i32), not 1"),
        (["@inner", "1", "4294967296"], "argument 2 of @inner"),
        (["@outer", "1", "--given", "@ram at 15 = i32 1"], "has only 16 bytes"),
        (["--record"], "needs a function to call"),
    ],
)
def test_bad_usage_exits_2_with_a_reason(args, message):
    done = spec_run(*args)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_bad_input_is_located_with_its_line():
    done = spec_run(text=PROGRAM.replace("%q = sdiv", "%q = sdvi"))
    assert done.returncode == 2
    assert "<stdin>:6:8: error[" in done.stderr and "%q = sdvi i32 %x, %y" in done.stderr


def test_it_imports_no_heavy_library():
    script = (
        "import sys; from assay.cli.spec_run import main; main(['examples/control.air']);"
        "print({'z3', 'hypothesis', 'unicorn', 'keystone', 'rich', 'jinja2'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=EXAMPLES.parent)
    assert done.stdout.endswith("set()\n")
