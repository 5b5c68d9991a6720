"""Every shipped rule fires in a program made from its pattern, and the JIT's code is then right."""

import json
from random import Random

import pytest

from assay.fastimpl.config import Config, Stats
from assay.fastimpl.rewrite.library import shipped_rules
from assay.fastimpl.rewrite.matcher.rows import needs_graph
from assay.runtime.engines import make_engine
from tests.fastimpl.rewrite.firing import PASSES, compare, firing_program, runs_of
from tests.support import command


@pytest.mark.parametrize("rule", shipped_rules(), ids=lambda rule: rule.name)
def test_fires_and_agrees_with_the_interpreter(rule):
    rng = Random(rule.name)
    for _ in range(20):  # some constants make every run undefined
        module, sample = firing_program(rule, rng)
        runs = runs_of(module, sample, rng, 24)
        stats = Stats()
        jit = make_engine("jit", config=Config(passes=PASSES, checking=True, stats=stats))
        compared = compare(module, runs, jit.observe(module, runs))
        assert stats.rules[rule.name]
        assert not stats.events["combine.step_limit"]
        if compared:
            return
    pytest.fail("no run could be compared")


@pytest.mark.slow
def test_the_same_rules_fire_at_emit():
    rules = [rule for rule in shipped_rules() if not any(map(needs_graph, rule.instances))]
    fired = 0
    for rule in rules:
        rng = Random(rule.name)
        module, sample = firing_program(rule, rng)
        runs = runs_of(module, sample, rng, 12)
        stats = Stats()
        compare(module, runs, make_engine("jit", config=Config(passes=(), stats=stats)).observe(module, runs))
        fired += rule.name in stats.rules
    # Not all: the buffer stores some operations, such as `fneg`, in forms that no pattern names.
    assert fired > 200


def test_rules_are_many_and_distinct():
    rules = shipped_rules()
    assert len({rule.name for rule in rules}) == len(rules) >= 250
    instances = [str(instance) for rule in rules for instance in rule.instances]
    assert len(set(instances)) == len(instances)


def test_each_feature_of_the_language_has_a_shipped_rule():
    instances = [instance for rule in shipped_rules() for instance in rule.instances]
    assert any(instance.alternatives for instance in instances)
    assert any(len(instance.roots) > 1 for instance in instances)
    assert any(instance.start for instance in instances)
    assert any(instance.lowered_only for instance in instances)


def test_a_wrong_variant_of_each_feature_is_refuted(tmp_path):
    rules = {rule.name: rule for rule in shipped_rules()}
    edits = {
        "junction_with_neutral": ("or, and, 0, -1", "or, and, -1, -1"),  # only the second alternative
        "quotient_with_remainder": ("| sdivrem, sdiv, srem", "| udivrem, sdiv, srem"),
        "extend_load": ("| sext, sload,", "| sext, zload,"),
        "widen_sload": ("=> any_sload", "=> any_zload"),
    }
    for name, (old, new) in edits.items():
        assert old in rules[name].source
        (tmp_path / f"{name}.rules").write_text(rules[name].source.replace(old, new))
    done = command("assay", "prove", "--json", "-j", 1, *tmp_path.glob("*.rules"))
    verdicts = {each["name"]: each["verdict"] for each in json.loads(done.stdout)["results"]}
    assert (done.returncode, verdicts) == (1, dict.fromkeys(edits, "refuted"))
