"""Certifying what the compilers emit: small versions of `tests/campaigns/certify.py`, and the commands."""

import json
from collections import Counter

import pytest

from assay.bridges.loading import load_module
from assay.cli.main import main
from assay.proofs.certify.image import certify_image
from assay.proofs.report import Verdict
from assay.runtime.compiled import compile_image
from assay.spec.text.parser import parse_module
from tests.campaigns import certify as campaign
from tests.campaigns.mutations import instructions_of
from tests.faults.catalogue import ALL
from tests.support import EXAMPLES, KNOWN_MISCOMPILES

ENGINES = pytest.mark.parametrize("engine", ["jit", "ref"])


def verdicts(module, engine):
    image = compile_image(engine, module)
    return {name: certify_image(module, image, name, 60, unroll=4).verdict for name in image.entries}


@ENGINES
def test_the_known_folds_are_proved(engine):
    found = verdicts(load_module(str(KNOWN_MISCOMPILES / "folds.air")), engine)
    assert Counter(found.values()) == {Verdict.PROVED: 20}


FEATURES = """
space @m size 64 max 4096
space @caps size 32 tagged
global @g size 16
extern @fill(ptr, i32) -> i32

func @table(%x: i32) -> i32 {
entry:
  switch i32 %x, other [0: a, 1: b, 2: a, 3: c, 5: b]
a:
  ret 10
b:
  %q = udiv i32 %x, 7
  ret %q
c:
  trap user
other:
  %r = sdiv i32 %x, -10
  ret %r
}

func @indirect(%f: ptr<code>, %x: i32) -> i32 {
entry:
  %r = call.indirect %f(i32 %x) -> i32
  ret %r
}

func @indexed_slot(%i: i64, %j: i64, %v: i16) -> i16 {
entry:
  %s = slot 8
  fill %s, 0, 8
  %b = bound %s, 8
  %p = offset %b, %i
  store i16 %v, %p
  %q = offset %b, %j
  %r = load i16 %q
  ret %r
}

func @lent_slot(%x: i32) -> i32 {
entry:
  %s = slot 8
  store i32 %x, %s
  store i32 %x, @g
  %n = call @fill(%s, %x)
  %a = load i32 %s
  %b = load i32 @g
  %c = sub i32 %a, %b
  %r = xor i32 %c, %n
  ret %r
}

func @slot_in_slot(%x: i32) -> i32 {
entry:
  %outer = slot 8
  %inner = slot 4
  store i32 %x, %inner
  store ptr %inner, %outer
  %n = call @fill(%outer, 1)
  %r = load i32 %inner
  ret %r
}

func @grown(%n: i64, %i: i64) -> i64, i32 {
entry:
  %old = grow @m, %n
  %p = addr @m, %i
  %r = load i32 %p
  ret %old, %r
}

func @capability(%p: ptr<@m, cap>) -> ptr<@m, cap> {
entry:
  %at = addr @caps, 8
  %old = load ptr<@m, cap> %at
  store ptr<@m, cap> %p, %at
  ret %old
}

func @buffers(%p: ptr<bounds>, %q: ptr, %i: i64) -> i1, i8 {
entry:
  %at = offset %p, %i
  store i8 3, %at
  %r = load i8 %q
  %same = icmp.eq ptr %q, @g
  ret %same, %r
}

func @foreign() -> i1, ptr {
entry:
  %p = load ptr @g
  %none = icmp.eq ptr %p, null
  ret %none, %p
}

func @reals(%x: f32, %y: f32, %n: i64) -> i16, f32 {
entry:
  %least = fmin f32 %x, %y
  %k = fptosi.sat f32 %least to i16
  %z = uitofp i64 %n to f32
  %r = fdiv f32 %z, %x
  ret %k, %r
}
"""


@ENGINES
@pytest.mark.slow
def test_each_feature_is_proved(engine):
    found = verdicts(parse_module(FEATURES, "features"), engine)
    assert found == dict.fromkeys(found, Verdict.PROVED)
    assert len(found) == 10


def test_what_faults_of_the_bank_miscompile_is_refuted():
    faults = [each for each in ALL if each.area in ("selection", "allocation", "abi", "reference")][::4]
    found = Counter(report.verdict for fault in faults for _, report in campaign.miscompiled(fault, []))
    assert found[Verdict.REFUTED] >= 6 and not found[Verdict.PROVED]


@pytest.mark.parametrize("name", campaign.SINGLE_INPUT_FAULTS)
def test_a_fault_that_needs_one_input_is_refuted_at_that_input(name):
    report, exact = campaign.certify_single_input_fault(name)
    assert report.verdict is Verdict.REFUTED and exact


@pytest.fixture
def assay(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rarely_one = "zext<i64>(icmp.eq(rotl(x, 17), 0x3C6EF372FE94F82B))"
    (tmp_path / "rare.rules").write_text(
        f"rule rare: umin(x: i64, y) => add(select(icmp.ult(x, y), x, y), {rarely_one})\n"
    )
    (tmp_path / "least.air").write_text(
        "func @f(%x: i64, %y: i64) -> i64 {\nentry:\n  %r = umin i64 %x, %y\n  ret %r\n}\n"
    )
    (tmp_path / "endless.air").write_text("func @f(%n: i8) {\nentry:\n  call @f(%n)\n  ret\n}\n")
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())


RARE_FAULT = ("--rules", "rare.rules", "--unproved")


@pytest.mark.slow
def test_the_command_gives_each_verdict_its_exit_code(assay):
    assert assay("certify", "least.air", "--baseline")[:2] == (0, "proved   @f\n1 function: 1 proved\n")
    assert assay("certify", EXAMPLES / "control.air", "--only", "@factorial", "--interruptible")[0] == 0
    assert assay("certify", "endless.air")[0] == 0
    code, out, _ = assay("certify", "endless.air", "--engine", "ref", "--json")
    assert (code, [each["verdict"] for each in json.loads(out)["results"]]) == (4, ["bounded"])
    assert assay("certify", "least.air", "--only", "@g")[0] == 2
    assert assay("certify", "least.air", "--engine", "ref", *RARE_FAULT)[0] == 2


def test_a_saved_counterexample_fails_on_the_engine_and_passes_on_the_interpreter(assay):
    code, out, _ = assay("certify", "least.air", *RARE_FAULT, "--json")
    (result,) = json.loads(out)["results"]
    assert (code, result["verdict"], result["kind"]) == (1, "refuted", "code")
    assert assay("test", result["path"], "--engine", "jit", *RARE_FAULT)[0] == 1
    assert assay("test", result["path"], "--engine", "spec")[0] == 0


def test_a_campaign_finds_a_rare_fault_only_when_it_certifies(assay):
    words = (
        "fuzz",
        "--engine",
        "jit",
        "--count",
        4,
        "--seed",
        1,
        "--size",
        12,
        "--features",
        "none",
        "--jobs",
        1,
    )
    assert assay(*words, *RARE_FAULT)[0] == 0
    code, out, _ = assay(*words, *RARE_FAULT, "--certify", "--json")
    report = json.loads(out)
    assert code == 1 and report["certified"]["refuted"]
    assert [each["rule"] for each in report["findings"]] == ["rare"]
    assert assay("replay", report["findings"][0]["path"])[0] == 1
    assert assay("fuzz", "--engine", "spec", "--certify")[0] == 2


GROWING = """
space @m size 8 max 1000000
func @f(%n: i64, %x: f64) -> i64, f64 {
entry:
  %y = fneg f64 %x
  %old = grow @m, %n
  ret %old, %y
}
"""


@pytest.mark.parametrize("engine", ["jit", "ref"])
def test_the_code_that_asks_the_host_for_memory_is_certified_too(engine):
    module = parse_module(GROWING, "growing")
    image = compile_image(engine, module)
    assert certify_image(module, image, "f", 60).verdict is Verdict.PROVED
    (call,) = (each for each in instructions_of(image) if each.is_call_near_indirect)
    for replacement in (b"\xcc", b"\x90"):  # a crash, and a request that is never made
        code = image.code[: call.ip] + replacement * call.len + image.code[call.next_ip :]
        assert campaign.certify_untried(module, image._replace(code=code), "f").verdict is Verdict.REFUTED
