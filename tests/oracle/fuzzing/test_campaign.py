import errno
import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from assay.oracle.campaign import finding_store, run, work
from assay.oracle.campaign.state import State
from assay.oracle.campaign.work import TaskRunner
from assay.oracle.generate.source import Source
from assay.oracle.report.campaign import plain_lines
from assay.oracle.triage.finding import read_finding
from assay.refimpl.emitter import Emitter
from assay.spec.errors import Unsupported
from assay.spec.features import features_of
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.outcome import Ending, Observation, Outcome
from tests.support import EXAMPLES, native_only

SPEC, REF = ("--engine", "spec"), ("--engine", "ref")
TIMED = ("seconds", "programs_per_second")


def untimed(report):
    return {key: value for key, value in report.items() if key not in TIMED}


@pytest.mark.parametrize("machine", ["unicorn", pytest.param("native", marks=native_only)])
def test_both_compilers_pass_and_nothing_is_left_behind(fuzz, machine):
    code, report = fuzz("--count", 10, "--on", machine, "--thorough")
    assert (code, report["programs"], report["findings"]) == (0, 10, [])
    assert report["compared"] == dict.fromkeys(("ref", "jit"), report["runs"] - report["discarded"])
    assert report["passes_interpreted"] > 15 and report["rules"] and not os.listdir()


def test_jobs_shards_and_resuming_do_not_change_the_programs(fuzz):
    whole = fuzz(*SPEC, "--count", 24)[1]
    assert untimed(fuzz(*SPEC, "--count", 24, "--jobs", 3)[1]) == untimed(whole)
    parts = [fuzz(*SPEC, "--count", 24, "--shard", f"{index}/5")[1] for index in range(1, 6)]
    assert [sum(part[key] for part in parts) for key in ("programs", "runs", "traps")] == [
        24,
        whole["runs"],
        whole["traps"],
    ]
    fuzz(*SPEC, "--count", 10, "--out", "out", "--resume")
    assert untimed(fuzz(*SPEC, "--count", 24, "--out", "out", "--resume")[1]) == untimed(whole)


def test_resuming_another_campaign_is_refused(assay):
    flags = ("fuzz", *SPEC, "--count", 1, "--out", "out", "--resume")
    assert assay(*flags, "--seed", 1)[0] == 0
    code, _, err = assay(*flags, "--seed", 2, "--size", 9)
    assert code == 2 and "differs in: seed, size" in err
    stored = json.loads(Path("out/campaign.json").read_text())
    changes = {
        "needs a newer Assay": [{"version": 3}],
        "damaged": [{"tally": 3}, {"done_below": 7}, {"seconds": math.nan}, {"timeline": [[0, 0]]}],
    }
    texts = [(message, json.dumps(stored | each)) for message in changes for each in changes[message]]
    for message, text in (*texts, ("damaged", "[]"), ("campaign.json:2:1:", "{\n")):
        Path("out/campaign.json").write_text(text)
        code, _, err = assay(*flags)
        assert code == 2 and message in err and Path("out/campaign.json").read_text() == text


def test_shards_that_share_a_folder_keep_their_own_state_and_findings(fuzz, plant, monkeypatch):
    plant("ref-xor-is-or")
    monkeypatch.setattr(run, "_REDUCE_SECONDS", 0.0)
    shards = [(*REF, "--count", 8, "--resume", "--shard", f"{index}/2") for index in (1, 2)]
    first = [fuzz(*flags)[1] for flags in shards]
    assert [untimed(fuzz(*flags)[1]) for flags in shards] == list(map(untimed, first))
    assert {each.name for each in Path("findings").glob("*.*")} >= {
        name
        for index in (1, 2)
        for name in (f"campaign-shard{index}of2.json", f"ref-wrong-outcome-shard{index}of2-1.air")
    }


def test_the_state_stays_small():
    state = State({}, finding_store.FindingStore("", ()))
    for number in range(100_000):
        state.finish(number ^ 1)
        state.advance(number)
    assert state.done_below == 100_000 and not state.also_done and len(state.timeline) <= 120


def test_time_alone_ends_a_campaign(fuzz):
    code, report = fuzz(*SPEC, "--time", "0.5s")
    assert code in (0, 3) and not report["interrupted"]


def test_a_corpus_is_mutated(fuzz):
    code, report = fuzz(*REF, "--count", 30, "--corpus", EXAMPLES)
    assert code == 0 and 0 < report["mutants"] < 30


def test_a_known_finding_excuses_only_its_own_cause(fuzz, plant):
    plant("ref-xor-is-or")
    assert fuzz(*REF, "--count", 8, "--out", "known")[0] == 1
    code, report = fuzz(*REF, "--count", 8, "--seed", 2, "--known", "known", "--out", "new")
    assert (code, report["findings"], len(report["known"])) == (0, [], 1) and not list(
        Path("new").glob("*.air")
    )
    plant("refimpl/templates/integers.py", "e.emit(as_unsigned)", 'e.emit(as_unsigned.replace("sub", "add"))')
    # Without loops, since this fault can make them endless, and a hang is slow to reduce.
    assert fuzz(*REF, "--count", 8, "--seed", 2, "--features", "none", "--known", "known")[0] == 1


def test_a_worker_that_crashes_costs_one_program_and_is_reduced(fuzz, assay, monkeypatch):
    emit = Emitter.emit

    def fatal(emitter, *lines):
        if any(line.startswith("rol ") for line in lines):
            os.kill(os.getpid(), signal.SIGSEGV)
        emit(emitter, *lines)

    monkeypatch.setattr(Emitter, "emit", fatal)
    code, report = fuzz(*REF, "--count", 16, "--features", "none")
    (finding,) = report["findings"]
    assert (code, report["programs"], finding["kind"]) == (1, 16, "worker crash")
    assert finding["instructions"] <= 3 and "rotl" in Path(finding["path"]).read_text()
    assert assay("replay", finding["path"])[0] == 1


def test_a_worker_that_hangs_costs_one_program(fuzz, monkeypatch, tmp_path):
    program = Source.program

    def stuck(source, number):
        if number == 2 and not (tmp_path / "stuck").exists():
            (tmp_path / "stuck").touch()
            time.sleep(600)
        return program(source, number)

    monkeypatch.setattr(Source, "program", stuck)
    code, report = fuzz(*SPEC, "--count", 5, "--timeout", 0.4)
    (finding,) = report["findings"]
    assert (code, report["programs"], finding["kind"]) == (1, 5, "worker hang")
    assert finding["origin"].startswith("program 2 ") and finding["instructions"] > 0


@pytest.mark.parametrize(("silence", "kinds"), [(0.0, ["worker hang"]), (600.0, [])])
def test_a_worker_that_hangs_until_the_time_is_up_is_reported(assay, monkeypatch, silence, kinds):
    examine, receive = TaskRunner._examine, run.Campaign._receive

    def time_is_up(campaign, task, answer):
        receive(campaign, task, answer)
        campaign._deadline = -math.inf

    monkeypatch.setattr(TaskRunner, "_examine", lambda shop, n: time.sleep(600) if n else examine(shop, n))
    monkeypatch.setattr(run.Campaign, "_receive", time_is_up)
    monkeypatch.setattr(run, "final_time_limit", lambda plan: silence)
    monkeypatch.setattr(work, "_MAKE_SECONDS", 60.0)
    code, out, _ = assay("fuzz", *SPEC, "--seed", 1, "--size", 30, "--jobs", 1, "--time", "1h", "--json")
    report = json.loads(out)
    assert (code, [each["kind"] for each in report["findings"]]) == (len(kinds), kinds)
    assert (report["programs"], report["unfinished"]) == (1 + len(kinds), 1 - len(kinds))
    assert all(
        each["instructions"] and each["origin"].startswith("program 1 ") for each in report["findings"]
    )


def test_the_first_excused_programs_are_kept_and_the_others_counted(fuzz, assay, plant, monkeypatch):
    plant("ref-xor-is-or")
    fuzz(*REF, "--count", 8, "--vectors", 0, "--out", "known")
    monkeypatch.setattr(finding_store, "_MOST_ORIGINALS", 2)
    report = fuzz(*REF, "--count", 12, "--vectors", 0, "--known", "known", "--out", "new")[1]
    (known,) = report["known"]
    assert known["originals_left_out"] == known["count"] - 2 > 0
    assert list(plain_lines(report))[-1].endswith(f"left out of {known['originals']}")
    results = json.loads(assay("replay", known["originals"], "--json")[1])["results"]
    assert [each["failed"] for each in results] == [True, True]


def test_a_full_disk_stops_the_campaign_and_loses_no_finding(assay, plant, monkeypatch):
    plant("ref-xor-is-or")
    write, left = finding_store.write_atomically, iter(range(2))

    def filling(path, text):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        write(path, text)

    monkeypatch.setattr(finding_store, "write_atomically", filling)
    code, _, err = assay("fuzz", *REF, "--seed", 1, "--count", 50, "--jobs", 1)
    files = list(Path("findings").glob("*.air"))
    assert code == 3 and "No space left" in err and files
    assert all(read_finding(each.read_text(), each.name) for each in files)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_loses_no_reported_finding_and_the_campaign_resumes(fuzz, number):
    Path("wrong.rules").write_text("rule wrong: rotl(x: i32, y) => rotr(x, y)\n")
    flags = ["--engine", "jit", "--rules", "wrong.rules", "--unproved"]
    words = [
        Path(sys.executable).with_name("assay"),
        "fuzz",
        *flags,
        "--seed",
        "1",
        "--size",
        "30",
        "--time",
        "5m",
        "--jobs",
        "1",
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            path = next(line for line in process.stderr if line.startswith("finding:")).split()[-1]
        finally:
            process.send_signal(number)
        assert process.wait() == (130 if number == signal.SIGINT else -number)
    done = json.loads(Path("findings/campaign.json").read_text())["tally"]["totals"]["programs"]
    code, report = fuzz(*flags, "--resume", "--count", done + 8)
    assert (code, report["programs"], [each["path"] for each in report["findings"]]) == (1, done + 8, [path])


class Narrow(SpecEngine):
    features = frozenset({"loops"})

    def observe(self, module, runs, *, memory=False):
        assert features_of(module, runs) <= self.features
        return super().observe(module, runs, memory=memory)


def test_the_programs_keep_to_the_engines_features(fuzz, monkeypatch):
    monkeypatch.setattr("assay.oracle.triage.oracles.engine_for", lambda *_: Narrow())
    code, report = fuzz(*SPEC, "--count", 15)
    assert (code, report["features"]) == (0, ["loops"])


def test_runs_that_are_out_of_stack_are_not_counted_as_compared(fuzz, monkeypatch):
    exhausted = Observation(Outcome(Ending.TRAP, trap=TrapKind.STACK))
    monkeypatch.setattr(Narrow, "observe", lambda self, module, runs, memory: [exhausted] * len(runs))
    monkeypatch.setattr("assay.oracle.triage.oracles.engine_for", lambda *_: Narrow())
    code, report = fuzz(*SPEC, "--count", 3)
    assert (code, report["compared"]) == (3, {"spec": 0})


def test_a_campaign_that_compares_nothing_does_not_pass(fuzz, monkeypatch):
    def refuse(*_, **__):
        raise Unsupported("not this")

    monkeypatch.setattr(SpecEngine, "observe", refuse)
    code, report = fuzz(*SPEC, "--count", 3)
    assert (code, report["unsupported"]) == (3, {"spec": 3})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time soon", "not a length of time"),
        ("--time 0s", "not a length of time"),
        ("--shard 0/2", "I from 1 to N"),
        ("--features flaots", "did you mean floats?"),
        ("--size 999999", "the most is"),
        ("--corpus absent", "not a folder"),
        ("--known .", "lacks the header"),
        ("--out plain.air/below", "can be written"),
        ("--html .", "is a folder"),
        ("--scheduler x --jobs 2", "the cluster decides"),
    ],
)
def test_bad_usage_is_refused_before_any_work(assay, flags, message):
    Path("plain.air").write_text("")
    code, out, err = assay("fuzz", *SPEC, *flags.split())
    assert (code, out) == (2, "") and message in err
