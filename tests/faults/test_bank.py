"""Every fault still applies and is a real one, and switching one on leaves nothing behind."""

import pytest

from assay.fastimpl.rewrite import ruleset
from assay.fastimpl.rewrite.library import shipped_rule_makers
from assay.fastimpl.rewrite.matcher import cache
from assay.oracle.triage.oracles import Kind, every_pass
from assay.runtime.native.loader import host_features
from assay.spec.abi.image import NATIVE_FEATURES
from assay.spec.cache import DiskCache
from assay.spec.text.parser import parse_module
from bench import faults as benchmark
from tests.faults.catalogue import ALL, FAULTS, ONLY_UNDEFINED
from tests.faults.hunt import hunt
from tests.faults.planting import Stale, replacing
from tests.support import KNOWN_MISCOMPILES


@pytest.mark.parametrize("fault", ALL, ids=lambda fault: fault.name)
def test_the_witness_is_miscompiled_only_while_the_fault_is_on(fault):
    if fault.machine == "native" and not host_features() >= NATIVE_FEATURES:
        pytest.skip("needs x86-64 Linux, with AVX2")
    subject, case = fault.subject(), fault.case()
    assert case.runs and not case.discarded
    with fault.on():
        if fault.name in ONLY_UNDEFINED:
            assert subject.check(case, every_pass).earliest.kind is Kind.WRONG_IR
        else:
            failure = subject.check(case).failure
            assert failure and failure.kind in (Kind.WRONG_OUTCOME, Kind.CRASH, Kind.HANG)
    assert subject.check(case, every_pass).failure is None


def test_the_bank_is_large_and_its_names_are_distinct():
    assert len(FAULTS) == len(ALL) >= 50
    assert FAULTS.keys().isdisjoint(fault.area for fault in ALL)


def test_every_known_mistake_of_a_back_end_has_a_fault():
    known = parse_module((KNOWN_MISCOMPILES / "back-end.air").read_text(), "known")
    assert {run.function for run in known.runs} == {fault.known for fault in ALL if fault.known}


def planted_rules():
    return {make().source for make in shipped_rule_makers()}


def test_a_wrong_rule_reaches_the_generator_and_never_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "disk", lambda: DiskCache(tmp_path))
    monkeypatch.setattr(ruleset.SHIPPED, "combine", ruleset.RuleSet(ruleset._shipped_code).combine)
    before = planted_rules()
    for fault in (FAULTS["adding-zero"], FAULTS["luajit_783"]):
        with fault.on():
            assert len(planted_rules() - before) == 1
            assert fault.subject().check(fault.case()).failure
        assert planted_rules() == before and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "old"),
    [
        ("fastimpl/x86/encode.py", "no such text"),
        ("fastimpl/x86/encode.py", "return "),
        ("fastimpl/x86/encode.py", "XMM0 = 16"),
        ("fastimpl/rules/floats.rules", "no such text"),
    ],
)
def test_a_replacement_that_would_do_nothing_or_too_much_is_refused(file, old):
    with pytest.raises(Stale), replacing(file, old, old + " "):
        pass


def test_the_benchmark_tells_a_find_from_a_miss(capsys, monkeypatch):
    monkeypatch.setattr(benchmark, "_warm", lambda *_: None)
    assert benchmark.main(["ref-xor-is-or"]) == 0
    assert "wrong outcome" in capsys.readouterr().out
    assert benchmark.main(["reference", "abi", "--engine", "ref", "--shard", "2/99", "--seconds", "0"]) == 1
    assert "missed: ref-xor-is-or\n" in capsys.readouterr().out


def test_a_failure_that_the_fault_did_not_cause_is_not_credited_to_it():
    with FAULTS["callee-saved-swapped"].on():
        result = hunt(FAULTS["adding-zero"], 1, 0.5)
    assert result.finding is None and result.unrelated == list(range(result.programs))
