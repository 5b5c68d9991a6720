"""The tasks of a campaign, and how a worker does each. Tasks and answers are plain data."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from assay.fastimpl.config import Stats
from assay.oracle.campaign.coverage import cell_of
from assay.oracle.campaign.tally import Tally
from assay.oracle.engines.choice import EngineSpec
from assay.oracle.generate.expect import Case, Generated, expect, fuel_for
from assay.oracle.generate.program import dice_for
from assay.oracle.generate.source import Source
from assay.oracle.triage.culprit import (
    attachment,
    check_apart,
    describe,
    disassembly,
    of_death,
    reduce_failure,
)
from assay.oracle.triage.finding import Finding
from assay.oracle.triage.oracles import Failure, Subject, every_pass, of_exception
from assay.oracle.triage.trace import Trace
from assay.oracle.triage.watchdog import Death
from assay.spec.errors import AssayError, Unsupported
from assay.spec.ops import table
from assay.spec.run.outcome import Ending, Outcome
from assay.spec.text.printer import print_module

_THOROUGH = 4  # percent of programs that are interpreted after every pass
_SAMPLED = 40  # and after one


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to know. `patience` is the seconds after which a silent one has hung."""

    source: Source
    engines: tuple[EngineSpec, ...]
    patience: float
    every_pass: bool = False


class Examine(NamedTuple):
    program: int


class Investigate(NamedTuple):
    """Make a finding of a program that a worker did not survive."""

    program: int
    death: Death
    seconds: float


class Reduce(NamedTuple):
    key: int
    finding: Finding
    seconds: float


Task = Examine | Investigate | Reduce


class Examined(NamedTuple):
    tally: Tally
    findings: list[Finding]


class Reduced(NamedTuple):
    """`attachment` is the suffix and text of a stand-alone file for the engine's own makers."""

    finding: Finding
    attachment: tuple[str, str] | None = None
    disassembly: str = ""


Answer = Examined | Reduced | Death | AssayError


def allowance(plan: Plan, task: Task) -> float:
    """The seconds that a task may take."""
    return (
        plan.patience if isinstance(task, Examine) else task.seconds + plan.patience * (len(plan.engines) + 1)
    )


def without_program(plan: Plan, program: int, failure: Failure) -> Finding:
    """For a program that could not even be made."""
    return Finding(EngineSpec("spec"), failure, "", origin=plan.source.origin(program))


def _outcome_name(outcome: Outcome) -> str:
    if outcome.depends_on_choice:
        return "open choice"
    return f"trap {outcome.trap}" if outcome.ending is Ending.TRAP else outcome.ending.value


def _count(case: Case, trace: Trace) -> Tally:
    tally, instructions = Tally(), [x for each in case.module.functions.values() for x in each.instructions()]
    runs, discarded = len(case.runs), len(case.discarded)
    tally.totals.update(
        instructions=len(instructions),
        looping=int(trace.looped()),
        runs=runs + discarded,
        discarded=discarded,
    )
    tally.outcomes.update(_outcome_name(each.outcome) for each in case.expected)
    tally.discards.update(_outcome_name(each.outcome) for each in case.discarded)
    if runs:
        present = (each for each in instructions if each.op.opcode is table.UNREACHABLE)
        tally.cells.update(
            " ".join(cell).rstrip() for cell in set(map(cell_of, (*trace.executed(), *present)))
        )
    return tally


class Workshop:
    """A worker's engines, which it keeps from task to task."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._subjects: dict[EngineSpec, Subject] = {}

    def _subject(self, spec: EngineSpec) -> Subject:
        if spec not in self._subjects:
            self._subjects[spec] = Subject(spec, self._plan.source.settings.rules)
        return self._subjects[spec]

    def do(self, task: Task) -> Answer:
        try:
            match task:
                case Examine():
                    return self._examine(task.program)
                case Investigate():
                    return self._investigate(task)
                case Reduce():
                    return self._reduce(task)
        except AssayError as error:
            return error

    def _passes(self, program: int) -> Callable[[str], bool]:
        """Interpreting after every pass would cost more than all the rest, so programs take turns.

        A wrong pass whose effect reaches the machine code is seen in any program.
        """
        dice = dice_for(self._plan.source.seed, program, "passes")
        if self._plan.every_pass or dice.percent(_THOROUGH):
            return every_pass
        chosen, changes = dice.below(8) if dice.percent(_SAMPLED) else -1, count()
        return lambda name: next(changes) == chosen

    def _examine(self, program: int) -> Examined:
        source = self._plan.source
        try:
            generated = source.program(program)
            trace = Trace(generated.module, fuel_for(generated.module))
            case = expect(trace.interpreter, generated.runs, generated.answers, trace.after_run)
        except Exception as error:
            return Examined(Tally(), [without_program(self._plan, program, of_exception(error))])
        tally, findings = _count(case, trace), []
        tally.totals["mutants"] += source.is_mutant(program)
        for spec in self._plan.engines if case.runs else ():
            subject, stats = self._subject(spec), Stats()
            try:
                verdict = subject.check(case, self._passes(program), debug=trace.debug_values, stats=stats)
            except Unsupported:
                tally.unsupported[spec.label] += 1
                continue
            tally.compared[spec.label] += len(case.runs)
            tally.totals["passes_interpreted"] += verdict.passes_interpreted
            tally.rules.update(stats.rules)
            if verdict.failure is not None:
                findings.append(describe(subject, case, verdict.failure, source.origin(program)))
        return Examined(tally, findings)

    def _investigate(self, task: Investigate) -> Examined:
        plan = self._plan
        case, origin = plan.source.program(task.program).case(), plan.source.origin(task.program)
        failure = of_death(task.death)
        body, rules = print_module(case.asserted()), tuple(rule.source for rule in plan.source.settings.rules)
        patience = min(plan.patience, task.seconds)
        for spec in plan.engines if patience > 0 else ():
            try:
                again = check_apart(self._subject(spec), case, patience)
            except Unsupported:
                continue
            if failure.same_as(again):
                return Examined(Tally(), [Finding(spec, failure, body, origin=origin, user_rules=rules)])
        failure = failure._replace(detail=f"{failure.detail}; no engine was seen to do that again")
        return Examined(Tally(), [Finding(plan.engines[-1], failure, body, origin=origin, user_rules=rules)])

    def _reduce(self, task: Reduce) -> Reduced:
        finding = task.finding
        spec = next(
            (each for each in self._plan.engines if each.label == finding.engine.label), finding.engine
        )
        subject = self._subject(spec)
        if task.seconds > 0 and not finding.reduced:
            case = Generated(finding.module, finding.module.runs).case()
            deadline, patience = time.monotonic() + task.seconds, min(self._plan.patience, task.seconds)
            finding = reduce_failure(subject, case, finding.failure, finding.origin, deadline, patience)
        return Reduced(finding, attachment(subject, finding), disassembly(subject, finding))
