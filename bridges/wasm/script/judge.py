"""Holding an engine to a script. What is unsupported is counted with its cause, and is never a pass."""

from collections.abc import Iterator, Sequence

from assay.bridges.wasm.refusal import Refusal
from assay.bridges.wasm.script.commands import Number, Results, parse_script
from assay.bridges.wasm.script.plan import Plan, Session, Step
from assay.bridges.wasm.text import Text
from assay.spec.errors import Unsupported
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.engine import Engine
from assay.spec.run.judge import Status, Verdict, describe
from assay.spec.run.outcome import Ending, Outcome


def _spell(expected: Results | TrapKind | None) -> str:
    if expected is None:
        return "no trap"
    if isinstance(expected, TrapKind):
        return f"trap {expected}"
    return ", ".join(" or ".join(map(str, choices)) for choices in expected) or "no result"


def _judge(step: Step, outcome: Outcome, types: Sequence[Type]) -> Verdict:
    expected = step.expected
    values = [
        Number(type, bits) for type, bits in zip(types, outcome.values, strict=False) if isinstance(bits, int)
    ]
    returned = outcome.ending is Ending.VALUES and len(values) == len(types)
    if isinstance(expected, TrapKind):
        passed = outcome.trap is expected
    elif expected is None or not returned:
        passed = returned
    else:
        passed = len(expected) == len(values) and all(
            any(choice.matches(found) for choice in choices)
            for choices, found in zip(expected, values, strict=True)
        )
    if step.doubt and not passed:
        return Verdict(Status.UNSUPPORTED, step.run.location, step.subject, actual=step.doubt)
    status = (
        Status.PASSED
        if passed
        else Status.INCONCLUSIVE
        if outcome.ending is Ending.NO_FUEL
        else Status.FAILED
    )
    actual = _spell(tuple((each,) for each in values)) if returned else describe(outcome, types)
    return Verdict(status, step.run.location, step.subject, _spell(expected), actual)


def _play(session: Session, module: Module, engine: Engine) -> Iterator[Verdict]:
    try:
        if session.spoiled:
            raise Unsupported(session.spoiled)
        seen = engine.observe(module, [step.run for step in session.steps])
    except Unsupported as error:
        for step in session.steps:
            if step.expected is not None:
                yield Verdict(Status.UNSUPPORTED, step.run.location, step.subject, actual=str(error))
        return
    for step, observation in zip(session.steps, seen, strict=True):
        verdict = _judge(step, observation.outcome, module.functions[step.run.function].signature.results)
        if step.expected is not None or verdict.status is not Status.PASSED:
            yield verdict


class Script:
    """Read and translated once, for any number of engines."""

    def __init__(self, source: str, name: str) -> None:
        self._plan = Plan(parse_script(Text(source, name)))
        for session in self._plan.sessions:
            try:
                session.store.finish()
            except Refusal as fault:
                session.spoiled = str(fault)

    @property
    def modules(self) -> list[Module]:
        return [session.store.module for session in self._plan.sessions if not session.spoiled]

    @property
    def refusals(self) -> list[Verdict]:
        """The verdicts that need no engine."""
        return list(self._plan.verdicts)

    def check(self, engine: Engine) -> list[Verdict]:
        verdicts = self.refusals
        for session in self._plan.sessions:
            if session.steps:
                verdicts += _play(session, session.store.module, engine)
        return sorted(verdicts, key=lambda verdict: verdict.location or ())
