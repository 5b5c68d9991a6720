"""Proving many things at once: in parallel, through the cache, and with their queries written out.

z3 is loaded only if something is not in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from assay.fastimpl.rewrite.model import Apply, Rule
from assay.proofs.cache import Cache
from assay.proofs.report import Kind, Report, Verdict
from assay.proofs.rules.folding import folding_problem
from assay.runtime.processes import run_jobs

DEFAULT_SECONDS = 120  # of CPU time, for one rule at all its typings
_DIED = "the process that worked on it died"


class Goal(NamedTuple):
    name: str
    kind: Kind
    rule: Rule | None = None

    @property
    def text(self) -> str:
        return f"{self.kind} {self.name}\n{self.rule.source if self.rule else ''}"

    @property
    def hard(self) -> bool:
        """A guess: whether it multiplies, divides, shifts or computes with floats."""
        if self.rule is None:
            return True
        instance = self.rule.instances[-1]
        forms = [node.form for node in (*instance.pattern, *instance.created) if isinstance(node, Apply)]
        return any(
            form.type.is_float or any(word in form.op.name for word in ("mul", "div", "rem", "sh", "rot"))
            for form in forms
        )


def rule_goals(rules: Sequence[Rule]) -> list[Goal]:
    return [Goal(rule.name, Kind.RULE, rule) for rule in rules]


def foundation_goals() -> list[Goal]:
    """The transfer functions, and the contracts if CrossHair is installed."""
    from assay.proofs.contracts import arithmetic, confirm
    from assay.proofs.rules import transfers

    contracts = arithmetic.CONTRACTS if confirm.available() else ()
    return [
        *(Goal(name, Kind.TRANSFER) for name in transfers.names()),
        *(Goal(f"contract.{name}", Kind.CONTRACT) for name in contracts),
    ]


def _prove(goal: Goal, seconds: float, smt: Path | None) -> Report:
    from assay.proofs.contracts.confirm import confirm
    from assay.proofs.core.solving.smtlib import with_queries_written
    from assay.proofs.rules.prove import prove_rule
    from assay.proofs.rules.transfers import prove_transfer

    if goal.kind is Kind.CONTRACT:
        return confirm(goal.name.removeprefix("contract."), seconds)._replace(name=goal.name)
    prove = partial(prove_rule, goal.rule) if goal.rule else partial(prove_transfer, goal.name)
    return with_queries_written(partial(prove, seconds), smt)


def run_proofs(
    proofs: Sequence[tuple[Goal, Callable[[], Report]]], workers: int, smt: Path | None
) -> Iterator[tuple[int, Report]]:
    """Each index and report, as it finishes in a worker. `smt` is made first, for the queries."""
    if smt is not None:
        smt.mkdir(parents=True, exist_ok=True)
    for index, report in run_jobs([prove for _, prove in proofs], workers):
        goal = proofs[index][0]
        yield index, report or Report(goal.name, goal.kind, Verdict.UNKNOWN, _DIED)


def prove_all(
    goals: Sequence[Goal],
    cache: Cache,
    workers: int,
    seconds: float = DEFAULT_SECONDS,
    smt: Path | None = None,
    advance: Callable[[], None] = lambda: None,
) -> list[Report]:
    """A report for each goal, in order. With `smt`, nothing is taken from the cache."""
    reports: dict[int, Report] = {}
    for index, goal in enumerate(goals):
        if smt is None and (kept := cache.get(goal.text)) is not None:
            steps, typings, warnings = kept
            report = Report(goal.name, goal.kind, Verdict.PROVED, typings=typings, cached=True)
            reports[index] = report._replace(steps=tuple(steps), warnings=tuple(warnings))
            advance()
    # The hard ones go first, so that the workers finish together. CrossHair's go last: it patches Python.
    open_goals = sorted(
        set(range(len(goals))) - set(reports),
        key=lambda at: (goals[at].kind is Kind.CONTRACT, not goals[at].hard, at),
    )
    proofs = [(goals[at], partial(_prove, goals[at], seconds, smt)) for at in open_goals]
    for job, report in run_proofs(proofs, workers, smt):
        goal, reports[open_goals[job]] = proofs[job][0], report
        if report.verdict is Verdict.PROVED:
            cache.put(goal.text, [report.steps, report.typings, report.warnings])
        advance()
    return [reports[index] for index in range(len(goals))]


def unless_folded(goal: Goal, report: Report) -> Report:
    """A proof about constants that folding removes is not shown as a proof of the rule."""
    problem = folding_problem(goal.rule) if goal.rule and report.verdict is Verdict.PROVED else None
    return report._replace(verdict=Verdict.UNKNOWN, reason=problem) if problem else report


def overlap_warnings(rules: Sequence[Rule], cache: Cache) -> dict[str, list[str]]:
    text = "overlap\n" + "\n".join(rule.source for rule in rules)
    found: dict[str, list[str]] | None = cache.get(text)
    if found is None:
        from assay.proofs.rules.overlap import warnings

        found = warnings(rules)
        cache.put(text, found)
    return found
