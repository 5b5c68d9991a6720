"""Holding an engine to a module's assertions. Each `run`, `then`, `calls` and `bytes` line gets a verdict."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from assay.spec.errors import Unsupported
from assay.spec.ir.location import Location
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type, spell_name
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Bytes, Run, ScriptedCall
from assay.spec.run.data import Datum, allows, has_poison
from assay.spec.run.engine import Engine, PartlyUnsupported
from assay.spec.run.outcome import Ending, ExternalCall, Observation, Outcome, Snapshot
from assay.spec.text.literals import format_datum, format_outcome, format_payload, format_place


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"  # the fuel, the time or the stack ran out
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not_run"  # undefined behaviour, on an engine that does not detect it


class Verdict(NamedTuple):
    status: Status
    location: Location | None
    subject: str  # what was asked, such as `@f(1, 2)`
    expected: str = ""
    actual: str = ""  # for an assertion that was not judged, why not


def format_call(module: Module, function: str, args: Sequence[Datum]) -> str:
    types = module.functions[function].signature.params
    return f"@{spell_name(function)}({', '.join(map(format_datum, args, types))})"


def describe(outcome: Outcome, types: Sequence[Type], *, exact: bool = False) -> str:
    if outcome.ending is Ending.CRASH:
        return f"no outcome: {outcome.reason}"
    return format_outcome(outcome, types, exact=exact)


def all_allowed(
    expected: Sequence[Datum], actual: Sequence[Datum], types: Sequence[Type], exact: bool
) -> bool:
    return len(expected) == len(actual) and all(
        allows(wanted, got, type, exact_poison=exact)
        for wanted, got, type in zip(expected, actual, types, strict=True)
    )


def same_ending(expected: Outcome, actual: Outcome, types: Sequence[Type], exact: bool) -> bool:
    if (expected.ending, expected.trap) != (actual.ending, actual.trap):
        return False
    return expected.ending is not Ending.VALUES or all_allowed(expected.values, actual.values, types, exact)


def _status(passed: bool) -> Status:
    return Status.PASSED if passed else Status.FAILED


def _judge_call(module: Module, call: ScriptedCall, made: ExternalCall | None, exact: bool) -> Verdict:
    wanted = format_call(module, call.function, call.args)
    if made is None:
        return Verdict(Status.FAILED, call.location, "the external call", wanted, "no call")
    types = module.functions[call.function].signature.params
    passed = made.function == call.function and all_allowed(call.args, made.args, types, exact)
    return Verdict(_status(passed), call.location, "the external call", wanted, format_call(module, *made))


def _judge_bytes(check: Bytes, found: Snapshot | None, crashed: bool) -> Verdict:
    if found is None:
        actual = "nothing: the run had no outcome" if crashed else "nothing: those bytes are out of range"
    elif found.unknown:
        actual = f"poison, or part of a host pointer, at {check.offset + min(found.unknown)}"
    else:
        actual = format_payload(found.data, check.type)
    subject, expected = format_place(check.target, check.offset), format_payload(check.payload, check.type)
    return Verdict(_status(found == Snapshot(check.payload)), check.location, subject, expected, actual)


def unjudged(module: Module, run: Run, status: Status, why: str) -> list[Verdict]:
    subject = format_call(module, run.function, run.args)
    lines = [run.location, *(call.location for call in run.calls), *(check.location for check in run.checks)]
    return [Verdict(status, line, subject, actual=why) for line in lines]


def judge(module: Module, run: Run, observation: Observation, *, exact: bool) -> list[Verdict]:
    """`exact` is for an engine that must report poison exactly."""
    assert run.expected is not None
    types, outcome = module.functions[run.function].signature.results, observation.outcome
    wanted = describe(run.expected, types, exact=True)
    if outcome.ending is Ending.NO_FUEL or (outcome.inconclusive and run.expected.trap is not TrapKind.STACK):
        first, *rest = unjudged(module, run, Status.INCONCLUSIVE, describe(outcome, types))
        return [first._replace(expected=wanted), *rest]
    made = [event for event in observation.events if isinstance(event, ExternalCall)]
    passed = same_ending(run.expected, outcome, types, exact) and len(made) <= len(run.calls)
    subject = format_call(module, run.function, run.args)
    got = describe(outcome, types, exact=not passed)
    if outcome.depends_on_choice and not passed:
        got += ", which may depend on an open choice"
    crashed = outcome.ending is Ending.CRASH
    if len(made) > len(run.calls) and not crashed:
        got += f", after an unexpected call of {format_call(module, *made[len(run.calls)])}"
    verdicts = [Verdict(_status(passed), run.location, subject, wanted, got)]
    for index, call in enumerate(run.calls):
        verdicts.append(_judge_call(module, call, made[index] if index < len(made) else None, exact))
    checked = observation.checked or [None] * len(run.checks)
    return [*verdicts, *(_judge_bytes(*pair, crashed) for pair in zip(run.checks, checked, strict=True))]


def defined_runs(runs: Sequence[Run], *, without_poison: bool = False) -> Iterator[bool]:
    """Undefined behaviour voids its run, and every later one in the same memory. So may a poison result."""
    defined = True
    for run in runs:
        ending, values = run.expected[:2] if run.expected else (None, ())
        void = ending is Ending.UNDEFINED or (without_poison and any(map(has_poison, values)))
        defined = (defined or run.fresh) and not void
        yield defined


def judge_runs(module: Module, runs: Sequence[Run], engine: Engine) -> list[list[Verdict]]:
    """The verdicts of each run."""
    exact = engine.detects_undefined
    wanted = [exact or defined for defined in defined_runs(runs)]
    sent = [run for run, send in zip(runs, wanted, strict=True) if send]
    answers: Iterator[Observation | str]
    try:
        answers = iter(engine.observe(module, sent) if sent else ())
    except PartlyUnsupported as error:
        answers = iter(error.answers)
    except Unsupported as error:
        return [unjudged(module, run, Status.UNSUPPORTED, str(error)) for run in runs]
    verdicts = []
    for run, send in zip(runs, wanted, strict=True):
        if not send:
            why = "the engine does not detect undefined behaviour"
            verdicts.append(unjudged(module, run, Status.NOT_RUN, why))
        elif isinstance(answer := next(answers), str):
            verdicts.append(unjudged(module, run, Status.UNSUPPORTED, answer))
        else:
            verdicts.append(judge(module, run, answer, exact=exact))
    return verdicts


def check_assertions(module: Module, engine: Engine) -> list[Verdict]:
    return [verdict for verdicts in judge_runs(module, module.runs, engine) for verdict in verdicts]


def judge_rejections(
    expected: Sequence[tuple[str, Location]], codes: Sequence[str], file: str
) -> list[Verdict]:
    """`codes` are those of the diagnostics that the file got."""
    actual = f"reject {', '.join(dict.fromkeys(codes))}" if codes else "a valid module"
    return [
        Verdict(_status(code in codes), location._replace(file=file), "the module", f"reject {code}", actual)
        for code, location in expected
    ]
