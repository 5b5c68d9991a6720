"""Every shipped rule fires in a program made from its pattern, and the JIT's code is then right."""

from random import Random

import pytest

from assay.fastimpl.config import Config, Stats
from assay.fastimpl.rewrite.library import shipped_rules
from assay.oracle.engines.registry import make_engine
from tests.fastimpl.rewrite.firing import PASSES, compare, firing_program, runs_of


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
