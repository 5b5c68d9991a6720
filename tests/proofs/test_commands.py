"""`assay prove`, `assay equiv`, `--rules` and `--validate`, as a user meets them."""

import json
import os
from pathlib import Path

import pytest
import z3

from assay.cli.main import main
from assay.fastimpl.passes import pipeline
from assay.fastimpl.passes.combine import USER_RULES
from assay.runtime.processes import run_jobs

DOUBLE = "func @f(%x: i8) -> i8 {\nentry:\n  %r = mul i8 %x, 2\n  ret %r\n}\n"
GOOD, BAD = "rule good: mul(x: i8, 2) => add(x, x)\n", "rule bad: mul(x: i8, 2) => shl(x, 2)\n"


@pytest.fixture
def assay(tmp_path, monkeypatch, capsys):
    """Runs a command in a fresh folder with a cold cache, after writing the files that it is given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(line, **files):
        for name, text in files.items():
            Path(name.replace("_", ".")).write_text(text)
        code = main(line.split())
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in line else out, err

    return run


def test_each_verdict_has_its_exit_code(assay):
    code, report, _ = assay("prove a.rules --json", a_rules=GOOD + BAD)
    assert code == 1
    assert [(each["name"], each["verdict"]) for each in report["results"]] == [
        ("good", "proved"),
        ("bad", "refuted"),
    ]
    assert report["results"][0]["reason"] is report["results"][0]["counterexample"] is None
    assert assay("prove a.rules --only good")[0] == 0
    assert "is a module" in assay("prove f.air", f_air=DOUBLE)[2]
    assert assay("prove a.rules --only bad --timeout 1e-9")[0] == 4
    assert assay("prove a.rules --only god")[0] == 2
    assert assay("prove b.rules", b_rules="; nothing\n")[0] == 3
    code, _, err = assay("prove c.rules", c_rules="\nrule never: add(x, C) => x if icmp.ult(C, 0)")
    assert code == 2 and "c.rules:2:" in err and "can never hold" in err


def test_a_counterexample_shows_the_typing_the_inputs_and_both_outcomes(assay):
    _, out, _ = assay("prove a.rules", a_rules="rule r: add.checked.s(x: i8, 1) => add(x, 1)")
    assert out.splitlines()[:5] == [
        "refuted  r",
        "  with x: i8",
        "  at x = 127",
        "  the left side gives trap overflow",
        "  the right side gives -128",
    ]


def test_the_cache_serves_only_the_same_rule_and_survives_damage(assay):
    def outcome(text, flags=""):
        (result,) = assay(f"prove a.rules --json {flags}", a_rules=text)[1]["results"]
        return result["verdict"], result["cached"]

    assert [outcome(GOOD), outcome(GOOD)] == [("proved", False), ("proved", True)]
    assert outcome(GOOD, "--no-cache") == ("proved", False)
    assert outcome(BAD.replace("bad", "good")) == ("refuted", False)
    for path in Path("cache/assay/proofs").iterdir():
        path.write_bytes(path.read_bytes()[:-2] + b"\xff")
    assert outcome(GOOD) == ("proved", False)
    named = "pattern twice(x) = add(x, {})\nrule r: mul(x: i8, 2) => twice(x)"
    assert [outcome(named.format(each))[0] for each in "x1"] == ["proved", "refuted"]


def test_queries_are_written_with_their_answers(assay):
    assay(
        "prove a.rules --smt out",
        a_rules=BAD + "rule floats: fneg(fneg(fsqrt(x: f32))) => fabs(x)\nrule r: or(and(x: i8, y), x) => x",
    )
    answers = set()
    for path in Path("out").iterdir():
        solver = z3.Solver()
        solver.from_file(str(path))
        answers.add(answer := str(solver.check()))
        assert f"(set-info :status {answer})" in path.read_text() and "to_ieee_bv" not in path.read_text()
    assert answers == {"sat", "unsat"}


def test_an_unproved_rule_is_refused_unless_asked_for(assay):
    files = {"f_air": DOUBLE, "good_rules": GOOD, "bad_rules": BAD}
    line = "run f.air @f 3 --engine jit --on unicorn --rules"
    assert assay(f"{line} good.rules", **files)[:2] == (0, "6\n")
    code, out, err = assay(f"{line} bad.rules")
    assert (code, out) == (2, "") and "bad.rules:1:" in err and "--unproved" in err
    assert assay(f"{line} bad.rules --unproved")[:2] == (0, "12\n")


def test_equiv_saves_a_counterexample_that_the_target_fails(assay):
    assert assay("equiv f.air f.air", f_air=DOUBLE)[0] == 0
    code, report, _ = assay("equiv f.air g.air --json", g_air=DOUBLE.replace("mul", "shl"))
    assert code == 1
    assert assay(f"run {report['results'][0]['path']} --engine spec")[0] == 1
    quoted = DOUBLE.replace("@f", '@"a/b"')
    assert assay('equiv q.air q.air --only @"a/b"', q_air=quoted)[0] == 0
    code, _, err = assay("equiv f.air h.air", h_air=DOUBLE.replace("@f", "@h"))
    assert code == 2 and "no function @f" in err


def test_validation_names_the_first_pass_that_is_refuted(assay):
    code, report, _ = assay("compile f.air --validate --json", f_air=DOUBLE)
    assert (code, {each["verdict"] for each in report["results"]}) == (0, {"proved"})
    code, report, _ = assay("compile f.air --validate --rules a.rules --unproved -o f.o --json", a_rules=BAD)
    assert code == 1 and report["refuted_pass"] == report["results"][0]["pass"] == USER_RULES.name
    assert not Path("f.o").exists()


def test_validation_does_not_believe_a_pass_that_says_it_changed_nothing(assay, monkeypatch):
    quiet = USER_RULES._replace(run=lambda *arguments: USER_RULES.run(*arguments) and False)
    monkeypatch.setattr(pipeline, "STANDARD", (quiet, *pipeline.STANDARD[1:]))
    line = "compile f.air --validate --rules a.rules --unproved --json"
    assert assay(line, f_air=DOUBLE, a_rules=BAD)[1]["refuted_pass"] == USER_RULES.name


def test_a_worker_that_dies_costs_only_its_own_job():
    jobs = [lambda: 1, lambda: os._exit(9), lambda: 3]
    assert dict(run_jobs(jobs, 1)) == {0: 1, 1: None, 2: 3}


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("select(Cond, X: i1, 0) => and(Cond, X)", "`cond`, `x`"),
        ("or(y, select(Cond, X: i1, 0)) => or(y, and(Cond, X))", "`cond`, `x`"),
        ("freeze(X) => X", "`x`"),
    ],
)
def test_a_rule_that_folding_leaves_nothing_to_match_is_not_proved_but_loads(assay, rule, advice):
    for _ in ("cold", "cached"):
        code, out, _ = assay("prove a.rules", a_rules=f"rule r: {rule}")
        assert code == 4 and "proved" not in out
        assert "nothing to match" in out and f"lower case for any value: {advice}" in out
    code, out, err = assay("run f.air @f 3 --engine jit --on unicorn --rules a.rules", f_air=DOUBLE)
    assert (code, out) == (0, "6\n") and "lower case" in err
    assert assay("prove b.rules", b_rules=f"rule r: {rule.lower()}")[0] == 1
