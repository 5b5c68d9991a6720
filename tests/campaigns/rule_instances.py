"""Apply every typing and alternative of every shipped rule, and interpret the result.

The proofs cover the instances. This covers the Python that the rule compiler makes of each.
Run it as `python -m tests.campaigns.rule_instances [RULE...]`.
"""

import sys
from random import Random

from assay.fastimpl.rewrite.library import shipped_rules
from assay.fastimpl.rewrite.sample import sample_of
from assay.runtime.engines import make_engine
from tests.fastimpl.rewrite.firing import compare, fires, module_of, runs_of


def main(names):
    rules = [rule for rule in shipped_rules() if not names or rule.name in names]
    # A sample spells an extending load as a load and a cast.
    making_loads = [rule for rule in shipped_rules() if rule.name in ("extend_load", "extend_unchecked_load")]
    interpreter = make_engine("spec")
    total = fired = compared = 0
    silent = []
    for rule in rules:
        rng = Random(rule.name)
        config = {"passes": ("lower", "user-rules"), "rules": (rule, *making_loads), "checking": True}
        before = fired
        for instance in rule.instances:
            total += 1
            for _ in range(8):
                sample = sample_of(instance, rng, 2000)
                if sample is None:
                    break
                module = module_of(sample, rng)
                if optimised := fires(rule, module, config):
                    runs = runs_of(module, sample, rng, 16)
                    compared += compare(module, runs, interpreter.observe(optimised, runs))
                    fired += 1
                    break
        if fired == before:
            silent.append(rule.name)
    print(f"{len(rules)} rules, {total} instances, {fired} fired, {compared} runs compared, no difference")
    if silent:
        print("never fired:", *silent)
    return 1 if silent or not compared else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
