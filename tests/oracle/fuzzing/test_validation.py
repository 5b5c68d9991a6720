"""`assay fuzz --equiv`, on an optimiser that is a few lines of `sed` with faults of our choosing."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import need_module, need_tool

HEAD = """#!/bin/sh
case "$*" in *--version*) echo "LLVM version 99.1"; exit;; *"<O0>"*|*strip-debug*) exec cat;; esac
"""
ADDS_A_FLAG = "sed -E 's/= xor (i[0-9]+ )/= or disjoint \\1/'"
HARMLESS = "sed -E 's/ (nuw|nsw|exact)//g'"
IN_SECOND_PASS = f"""case "$*" in *limit=0*|*limit=1) fault=cat;; *) fault=wrong;; esac
wrong() {{ {ADDS_A_FLAG}; }}
echo "BISECT: running pass (1) SROAPass on f" >&2
[ $fault = cat ] || echo "BISECT: running pass (2) InstCombinePass on f" >&2
$fault"""


def on_division(fault):
    return f'text=$(cat); case "$text" in *"= sdiv"*) {fault};; esac; echo "$text"'


@pytest.fixture(autouse=True)
def _small_programs(monkeypatch):
    need_module("llvmlite", "pip install llvmlite")
    monkeypatch.setattr("assay.oracle.validation.runner._FUNCTIONS", 30)
    monkeypatch.setattr("assay.oracle.validation.runner._LARGER_FUNCTIONS", 10)
    monkeypatch.setattr("assay.oracle.validation.search._GENERATIONS", 2)
    monkeypatch.setattr("assay.oracle.validation.search._MOST_SUSPECTS", 3)


def optimiser(script):
    Path("opt").write_text(HEAD + script + "\n")
    Path("opt").chmod(0o755)
    return "./opt"


@pytest.fixture
def validate(fuzz):
    def run(script, *words):
        passes = () if "--passes" in words else ("--passes", "bdce")
        return fuzz("--equiv", "--opt", optimiser(script), "--count", 1, *passes, *words)

    return run


def test_a_wrong_pass_is_found_reduced_and_replayed(assay, validate):
    code, report = validate(
        IN_SECOND_PASS, "--passes", "O2", "--seed", 2, "--junit", "a.xml", "--html", "a.html"
    )
    found = report["findings"][0]
    assert (code, found["kind"], found["pass"], found["reduced"]) == (1, "wrong IR", "instcombine", True)
    assert found["forms"] == ["to or", "xor"] and found["instructions"] == 2
    assert found["compiler"].startswith("LLVM 99.1: ./opt -S '-passes=instcombine<")
    assert found["path"] == "findings/llvm-instcombine-wrong-ir-1.ll" and not report["findings"][1:]
    assert ElementTree.parse("a.xml").getroot().get("failures") == "1"
    assert f'id="functions">{report["validation"]["functions"]}<' in Path("a.html").read_text()
    assert assay("replay", "findings")[0] == 1
    assert json.loads(assay("reduce", found["path"], "--json")[1])["instructions"] == 2
    optimiser(HARMLESS)
    assert assay("replay", "findings")[0] == 0


@pytest.mark.slow
def test_a_known_finding_excuses_its_cause_until_it_is_fixed(validate):
    validate(ADDS_A_FLAG, "--out", "known")
    code, report = validate(ADDS_A_FLAG, "--known", "known")
    assert (code, report["findings"], len(report["known"])) == (0, [], 1)
    code, report = validate(HARMLESS, "--known", "known")
    assert (code, report["fixed"]) == (0, ["known/llvm-bdce-wrong-ir-1.ll"])
    assert report["validation"]["verdicts"]["agreed on samples"] and "refuted" not in report["outcomes"]


def test_shards_and_resuming_give_the_same_functions(validate):
    whole = validate("cat", "--count", 2, "--out", "whole")[1]["validation"]["functions"]
    shards = [validate("cat", "--count", 2, "--shard", f"{at}/2")[1] for at in (1, 2)]
    assert sum(each["validation"]["functions"] for each in shards) == whole
    validate("cat", "--out", "parts")
    code, report = validate("cat", "--count", 2, "--out", "parts", "--resume")
    assert report["validation"]["functions"] == whole
    assert code == 3  # the passes changed nothing


@pytest.mark.parametrize(
    ("fault", "kind", "detail"),
    [
        ("kill -SEGV $$", "compiler error", "Segmentation fault"),
        ("echo 'LLVM ERROR: Broken module' >&2; exit 1", "compiler error", "Broken module"),
        pytest.param("sleep 60", "compiler hang", "did not finish", marks=pytest.mark.slow),
    ],
)
def test_a_crash_or_a_hang_is_a_finding(validate, fault, kind, detail):
    code, report = validate(on_division(fault), "--timeout", 1 if "hang" in kind else 10)
    (found,) = report["findings"]
    assert (code, found["kind"], found["instructions"]) == (1, kind, 2) and detail in found["detail"]
    assert "= sdiv" in Path(found["path"]).read_text()


@pytest.mark.slow
def test_a_corpus_is_mutated(validate, monkeypatch):
    monkeypatch.setattr("assay.oracle.generate.source._MUTANTS", 100)
    Path("corpus").mkdir()
    Path("corpus/broken.ll").write_text("define")
    Path("corpus/f.ll").write_text(
        "@unused = global i8 0\n@g = global i19 0\n"
        "define internal i19 @f(i19 %0) {\n  %2 = load i19, ptr @g\n  %3 = xor i19 %0, %2\n  ret i19 %3\n}\n"
    )
    found = validate(ADDS_A_FLAG, "--corpus", "corpus")[1]["findings"][0]
    text = Path(found["path"]).read_text()
    assert "a mutant of f.ll" in found["origin"] and "xor i19" in text and "@unused" not in text


def test_a_finding_runs_no_command_that_was_not_given_here(assay, validate):
    path = Path(validate(ADDS_A_FLAG)[1]["findings"][0]["path"])
    path.write_text(path.read_text().replace("; opt: ./opt", "; opt: ./other"))
    code, _, errors = assay("replay", path)
    assert code == 2 and "--opt ./other" in errors
    assert assay("replay", path, "--opt", "./opt")[0] == 1


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (("--engine", "jit"), 2, "--engine does not concern"),
        (("--passes", "no-such-pass"), 2, "llvmlite has no pass"),
        (("--opt", "./absent"), 3, "cannot be run"),
        (("--opt", "false", "--passes", "gvn"), 3, "failed with the status 1"),
        (("--corpus", "absent"), 2, "is not a folder"),
    ],
)
def test_wrong_flags_are_refused(assay, words, code, message):
    result = assay("fuzz", "--equiv", *words)
    assert result[0] == code and message in result[2]


def test_llvmlite_is_the_default_optimiser(fuzz):
    code, report = fuzz("--equiv", "--passes", "sccp", "--count", 1)
    assert code == 0 and report["validation"]["changed"] and not report["validation"]["refused"]


@pytest.mark.slow
def test_a_bug_of_llvm_14_is_found(fuzz, monkeypatch):
    monkeypatch.setattr("assay.oracle.validation.runner._FUNCTIONS", 500)
    opt = need_tool("opt-14", "apt-get install llvm-14")
    code, report = fuzz("--equiv", "--opt", opt, "--passes", "jump-threading", "--count", 1)
    assert code == 1 and report["findings"][0]["compiler"].startswith("LLVM 14.")
