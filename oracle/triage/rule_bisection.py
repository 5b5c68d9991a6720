"""Naming the rule at fault.

A failure that goes away without a rule need not be that rule's fault: it may only make the shape that
a pass or the back end then gets wrong. So a rule is blamed only if the prover agrees. The damage may
also come to light late, as when a later pass exploits poison that the rule has added.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from assay.fastimpl.rewrite.library import parse_rules, shipped_rule_named
from assay.fastimpl.rewrite.model import Rule
from assay.proofs.report import Verdict
from assay.runtime.processes import Death, isolated

FailsWithout = Callable[[frozenset[str]], object]

_PROOF_SECONDS = 2.0  # of processor time; a counterexample comes much sooner than a proof
_WAIT_SECONDS = 8.0


def trigger_among(candidates: Sequence[str], fails_without: FailsWithout) -> str:
    """The first whose presence brings the failure back. Those that merely prepare for it fire earlier."""
    if not candidates or fails_without(frozenset(candidates)):
        return ""
    too_few, enough = 0, len(candidates)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if fails_without(frozenset(candidates[middle:])):
            enough = middle
        else:
            too_few = middle
    return candidates[too_few]


@cache
def _verdict(source: str) -> Verdict:
    """In a child process, since this one goes on to fork and z3 has threads."""

    def prove() -> Verdict:
        from assay.proofs.rules.prove import prove_rule

        return prove_rule(parse_rules(source)[0], _PROOF_SECONDS).verdict

    with suppress(Exception):  # the finding matters more than the name of its rule
        if not isinstance(verdict := isolated(prove, _WAIT_SECONDS), Death):
            return verdict
    return Verdict.UNKNOWN


def faulty_rule(
    trigger: str,
    fired: Sequence[str],
    fails_without: FailsWithout,
    own: Sequence[Rule],
    *,
    in_a_pass: bool,
    shipped_too: bool,
) -> str:
    """A wrong rule that the failure needs, if there is one. `own` are the user's rules.

    If the prover gives up on one of those, it is enough that the IR went wrong `in_a_pass` as it fired.
    """
    users = {rule.name: rule for rule in own}
    for name in sorted(fired, key=lambda name: (name != trigger, name not in users)):
        if not (shipped_too or name in users) or (name != trigger and fails_without(frozenset({name}))):
            continue
        rule = users.get(name) or shipped_rule_named(name)
        verdict = _verdict(rule.source) if rule else Verdict.UNKNOWN
        unproved = verdict is not Verdict.PROVED and name in users
        if verdict is Verdict.REFUTED or (unproved and in_a_pass and name == trigger):
            return name
    return ""
