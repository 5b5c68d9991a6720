"""The tier under the API and the commands: threads, imports, time limits, and what it shows."""

import json
import os
import threading
from pathlib import Path

import pytest

import assay
from assay.cli.main import main
from assay.fastimpl.trace import tier
from assay.fastimpl.trace.report import Reason
from assay.fastimpl.trace.tuning import EAGER, NORMAL
from assay.runtime.native import loader
from assay.spec.collector import collector_paused
from assay.spec.run.outcome import Ending
from tests.fastimpl.trace.tracing import PROGRAMS, gave_up, load
from tests.support import command, native_only

SOURCE = """
extern @host(i64) -> i64

func @sum(%n: i64, %every: i64) -> i64 {
entry:
  %third = umin i64 %n, 3
  %same = funcaddr %third
  br loop
loop:
  %i = phi i64 [1, entry], [%next, latch]
  %total = phi i64 [0, entry], [%grown, latch]
  %rest = urem i64 %i, %every
  %asks = icmp.eq i64 %rest, 0
  br %asks, ask, latch
ask:
  %answer = call @host(%i)
  br latch
latch:
  %term = phi i64 [%i, loop], [%answer, ask]
  %kept = call.indirect %same(i64 %term) -> i64
  %grown = add i64 %total, %kept
  %next = add i64 %i, 1
  %more = icmp.ule i64 %next, %n
  br %more, loop, done
done:
  ret %grown
}

func @same(%x: i64) -> i64 {
entry:
  ret %x
}
"""
MODULE = assay.parse(SOURCE)
HOT, NEVER = 3 * NORMAL.hot_loop, -1


def triangle(n):
    return n * (n + 1) // 2


@pytest.fixture
def grown(monkeypatch):
    """The sites that get hot."""
    sites, on_hot = [], tier.Tier.on_hot
    monkeypatch.setattr(tier.Tier, "on_hot", lambda *args: sites.append(args[1]) or on_hot(*args))
    return sites


@pytest.mark.parametrize("on", ["unicorn", pytest.param("native", marks=native_only)])
def test_the_api_traces_only_what_is_hot_and_instances_share_it(on, grown):
    instance = assay.jit(MODULE, {"host": abs}, tracing=True, on=on)
    assert instance["sum"](100, NEVER) == 5050 and not grown
    assert instance["sum"](HOT, NEVER) == triangle(HOT) and len(grown) == 1
    assert instance.fresh()["sum"](HOT, 1000) == triangle(HOT) and len(grown) == 1


def test_a_loop_with_no_indirect_call_runs_the_jit_s_code(grown):
    direct = assay.parse(SOURCE.replace("call.indirect %same(i64 %term) -> i64", "call @same(%term)"))
    assert assay.jit(direct, {"host": abs}, tracing=True)["sum"](HOT, NEVER) == triangle(HOT) and not grown


def test_a_trace_that_passes_by_the_indirect_call_is_given_up():
    rare = SOURCE.replace("call.indirect %same(i64 %term) -> i64", "add i64 %term, 0")
    rare = rare.replace("call @host(%i)", "call.indirect %same(i64 %i) -> i64")
    program, report = load(assay.parse(rare), EAGER._replace(selective=True))
    assert program.instantiate().call("sum", [40, 99]).values == (triangle(40),)
    assert gave_up(report)[Reason.NO_GAIN] and (report.root_traces, report.loops_left_alone) == (0, 1)


def test_an_external_call_is_made_once_and_from_the_baseline():
    program, report = load(MODULE)
    asked = []
    outcome = program.instantiate(lambda _, __, args: asked.extend(args) or [0]).call("sum", [40, 4])
    assert (outcome.values, asked) == ((triangle(40) - 4 * triangle(10),), list(range(4, 41, 4)))
    assert gave_up(report)[Reason.EXTERNAL_CALL] and report.exits.total() == 10


def test_an_import_may_grow_traces_beneath_a_suspended_call(grown):
    instance = assay.jit(MODULE, {"host": lambda _: instance["sum"](HOT, NEVER)}, tracing=True)
    assert instance["sum"](10, 10) == triangle(9) + triangle(HOT) and grown


def test_nothing_of_a_recording_holds_on_to_the_caller_s_buffer(grown):
    module = assay.parse("""
    func @bump(%x: i8) -> i8 {
    entry:
      %y = add i8 %x, 1
      ret %y
    }
    func @count(%p: ptr<bounds>, %n: i64) {
    entry:
      %first = umin i64 %n, 1
      %bump = funcaddr %first
      br loop
    loop:
      %i = phi i64 [0, entry], [%next, loop]
      %at = offset %p, %i
      %old = load i8 %at
      %new = call.indirect %bump(i8 %old) -> i8
      store i8 %new, %at
      %next = add i64 %i, 1
      %more = icmp.ult i64 %next, %n
      br %more, loop, done
    done:
      ret
    }
    """)
    data = bytearray(HOT)
    with collector_paused():
        with pytest.raises(assay.Trap, match="bounds"):
            assay.jit(module, tracing=True)["count"](data, HOT + 1)
        data.append(1)
    assert grown and set(data) == {1}


def test_a_time_limit_stops_a_trace(grown):
    instance = assay.jit(MODULE, {"host": abs}, tracing=True, time_limit=0.5)
    with pytest.raises(assay.TimeLimitExceeded):
        instance["sum"](-2, NEVER)
    assert grown


def test_a_thread_never_patches_code_that_another_runs():
    program, report = load(MODULE)
    inside, finished = threading.Event(), threading.Event()

    def wait(*_):
        inside.set()
        return [finished.wait(60)]

    results = []
    first = threading.Thread(
        target=lambda: results.append(program.instantiate(wait).call("sum", [9, 9]).values)
    )
    first.start()
    assert inside.wait(60)
    assert program.instantiate().call("sum", [9, 99]).values == (45,)
    finished.set()
    first.join()
    assert results == [(37,)] and report.root_traces == 2


@native_only
def test_code_is_never_writable_and_executable_at_once(monkeypatch):
    seen, protect = set(), loader.protect

    def watched(pages, first, last, protection):
        assert protect(pages, first, last, protection)
        address, size = loader.address_of(pages) + first, last - first
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if start < address + size and address < end:
                seen.add(line.split()[1][:3])
        return True

    monkeypatch.setattr(loader, "protect", watched)
    program, report = load(MODULE, on="native")
    assert program.instantiate().call("sum", [9, 99]).values == (45,) and report.runs
    assert seen == {"rw-", "r-x"}


@pytest.mark.parametrize("step", ["_adopt", "_link"])
def test_ctrl_c_while_a_trace_is_installed_leaves_the_program_sound(step, monkeypatch):
    program, report = load(MODULE)
    instance, original = program.instantiate(), getattr(tier.Tier, step)

    def interrupted(*args):
        original(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tier.Tier, step, interrupted)
        instance.call("sum", [9, 99])
    assert instance.call("sum", [9, 99]).values == (45,) and report.runs


def test_an_exception_in_the_tracer_is_a_crash(monkeypatch):
    monkeypatch.setattr(tier, "origins_at", lambda _: 1 // 0)
    outcome = load(MODULE)[0].instantiate().call("sum", [9, 99])
    assert outcome.ending is Ending.CRASH and "the tracer raised ZeroDivisionError" in outcome.reason


CALL = (PROGRAMS / "dispatch.air", "@calls", 50, 99)


def test_the_dump_and_the_stats_leave_the_outcome_alone():
    done = command("assay", "run", *CALL, "--engine", "trace:eager", "--dump", "traces", "--stats")
    assert (done.returncode, done.stdout) == (0, "1889785681\n")
    for part in (
        f"trace 1, from the loop at @calls b1 ; {CALL[0]}:25:1",
        "guard %",
        "exit 0 of trace 1:",
        "jmp",
        "1 root trace and",
    ):
        assert part in done.stderr


def test_the_stats_as_json():
    done = command(
        "assay", "run", *CALL[:2], 100_000, -1, "--engine", "trace", "--stats", "--json", "--on", "unicorn"
    )
    stats = json.loads(done.stdout)["stats"]
    assert stats["root_traces"] == 1 and 20_000 < sum(each["taken"] for each in stats["exits"]) < 80_000
    assert stats["complete"]


def run_here(*words):
    return main(["run", *map(str, words)])


def test_the_stats_say_where_a_recording_gave_up(tmp_path, capsys):
    path = tmp_path / "sum.air"
    path.write_text(SOURCE)
    words = path, "@sum", 9, 1, "--engine", "trace:eager", "--on", "unicorn", "--stats"
    assert run_here(*words) == 0
    assert f"3  an external call, from @sum at {path}:9:1\n" in capsys.readouterr().err
    assert run_here(*words, "--json") == 0
    location = {"file": str(path), "line": 9, "column": 1}
    assert json.loads(capsys.readouterr().out)["stats"]["gave_up"] == [
        {"reason": "external_call", "function": "sum", "location": location, "times": 3}
    ]


def test_an_empty_dump_says_why(capsys):
    assert run_here(*CALL, "--engine", "trace", "--on", "unicorn", "--dump", "traces") == 0
    assert "no loop reached 20,000 iterations" in capsys.readouterr().err


@native_only
def test_the_stats_of_a_killed_run_are_marked_as_incomplete(monkeypatch, capsys):
    monkeypatch.setattr(tier.Tier, "on_hot", lambda *_: os._exit(1))  # only the forked worker gets here
    words = *CALL, "--engine", "trace:eager", "--on", "native", "--stats"
    assert run_here(*words) and "what the tier did in it is lost" in capsys.readouterr().err
    assert run_here(*words, "--json") and not json.loads(capsys.readouterr().out)["stats"]["complete"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--stats"], "--stats needs --engine trace"), (["--engine", "trace:O2"], "normal, eager, stress")],
)
def test_bad_usage(flags, message):
    done = command("assay", "run", *CALL, *flags)
    assert done.returncode == 2 and message in done.stderr


def test_a_campaign_counts_the_programs_that_traced(tmp_path):
    done = command(
        "assay", "fuzz", "--engine", "trace", "--count", 8, "--seed", 1, "--jobs", 1, "--json", cwd=tmp_path
    )
    counts = json.loads(done.stdout)["tracing"]
    assert done.returncode == 0 and 8 >= counts["ran_a_trace"] >= counts["took_a_side_exit"] > 0


def test_the_name_of_a_mode_is_not_taken_for_true():
    with pytest.raises(TypeError, match="True or False"):
        assay.jit(assay.parse(SOURCE), tracing="stress")
