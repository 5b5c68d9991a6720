"""Holding an engine to a WebAssembly script. What is unsupported is counted by cause, and is no pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from assay.bridges.wasm.refusal import Cause, Refusal
from assay.bridges.wasm.script.commands import parse_script
from assay.bridges.wasm.script.plan import Missing, Plan, Planned, Step
from assay.bridges.wasm.script.values import spell
from assay.bridges.wasm.text import Text
from assay.bridges.wasm.translate.instance import Translated
from assay.runtime.growing import crash_reason
from assay.runtime.isolation import limit_processor_time, outcome_of
from assay.runtime.linking.instance import Item, LinkedInstance
from assay.runtime.linking.matching import check_import, translated_for, unknown
from assay.runtime.processes import Death, Worker
from assay.spec.errors import AssayError, Unsupported
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Run
from assay.spec.run.data import Datum
from assay.spec.run.engine import Ended, Engine, InProcess
from assay.spec.run.judge import Status, Verdict
from assay.spec.run.outcome import Ending, Outcome

_NO_LINKING = "linked instances, which an adapter cannot run"
_MOST_CROSSINGS = 1 << 20  # in one step. An engine's fuel bounds only each call into an instance.


def _entry(translated: Translated, step: Step) -> Function | None:
    return translated.start if step.export is None else translated.entries[step.export]


def _play_alone(translated: Translated, steps: Sequence[Step], engine: Engine) -> list[Verdict]:
    calls = [(step, entry) for step in steps if (entry := _entry(translated, step))]
    verdicts = [step.judge(Outcome(Ending.VALUES)) for step in steps if not _entry(translated, step)]
    runs = [
        Run(entry.name, step.args, fresh=not place, location=step.location)
        for place, (step, entry) in enumerate(calls)
    ]
    try:
        seen = engine.observe(translated.module, runs) if runs else []
    except Unsupported as error:
        return verdicts + [step.verdict(Status.UNSUPPORTED, str(error)) for step, _ in calls]
    return verdicts + [step.judge(each.outcome) for (step, _), each in zip(calls, seen, strict=True)]


class _Instance(LinkedInstance):
    def __init__(self, translated: Translated, session: _Session) -> None:
        self._session = session
        with session.engine.loaded(translated.module) as program:
            engine = program.instantiate(lambda _, function, args: self.serve(function, args))
        super().__init__(translated, engine)

    def run(self, function: Function, args: Sequence[Datum]) -> Outcome:
        self._session.crossings += 1
        if self._session.crossings > _MOST_CROSSINGS:
            return Outcome(Ending.NO_FUEL, reason=f"instances called each other {_MOST_CROSSINGS} times")
        return super().run(function, args)


class _Session:
    """The linked instances of one script, on one engine."""

    def __init__(self, engine: InProcess) -> None:
        self.engine = engine
        self.crossings = 0
        self._instances: dict[Planned, _Instance | Missing] = {}

    def _live(self, planned: Planned) -> _Instance:
        if isinstance(instance := self._instances[planned], Missing):
            raise Missing(
                Cause.INVALID if instance.status is Status.FAILED else instance.cause, str(instance)
            )
        return instance

    def _imports(self, planned: Planned) -> Iterator[Item]:
        binary = planned.module.binary
        for wanted in binary.imports:
            exporter = planned.exporters.get(wanted.module)
            if exporter is None or wanted.name not in exporter.module.exports:
                raise unknown(binary, wanted)
            item = self._live(exporter).item(*exporter.module.exports[wanted.name])
            check_import(binary, wanted, item)
            yield item

    def _link(self, planned: Planned) -> _Instance | Missing:
        try:
            items = list(self._imports(planned))
            instance = _Instance(translated_for(planned.module, items), self)
        except Refusal as fault:
            return Missing.refused(fault)
        except Missing as missing:
            return missing
        except Unsupported as error:
            return Missing(Cause.UNSUPPORTED, str(error))
        except Exception as error:
            if isinstance(error, AssayError | MemoryError):
                raise
            return Missing(Cause.INVALID, crash_reason("the compiler", error))
        instance.link(items)
        return instance

    def play(self, step: Step) -> Verdict:
        if step.export is None:
            self._instances[step.instance] = self._link(step.instance)
        instance = self._instances[step.instance]
        if isinstance(instance, Missing):
            return step.verdict(
                Status.PASSED if instance.cause is step.expected else instance.status, str(instance)
            )
        entry, self.crossings = _entry(instance.translated, step), 0
        try:
            return step.judge(instance.run(entry, step.args) if entry else Outcome(Ending.VALUES))
        except Ended as ended:
            return step.judge(ended.outcome)
        except RecursionError:
            return step.judge(Outcome(Ending.TRAP, trap=TrapKind.STACK))


def _play_unlinked(steps: Sequence[Step], engine: Engine) -> list[Verdict]:
    """Only the steps that no other instance can have influenced."""
    verdicts: list[Verdict] = []
    linked: set[Planned] = set()
    apart: dict[Planned, list[Step]] = {}
    for step in steps:
        if step.instance.unlinked is None:
            linked |= {step.instance, *step.instance.exporters.values()}
        if step.instance in linked:
            verdicts.append(step.verdict(Status.UNSUPPORTED, _NO_LINKING))
        else:
            apart.setdefault(step.instance, []).append(step)
    for instance, own in apart.items():
        assert instance.unlinked is not None
        verdicts += _play_alone(instance.unlinked, own, engine)
    return verdicts


def _play_linked(steps: Sequence[Step], engine: Engine) -> list[Verdict]:
    if not isinstance(engine, InProcess):
        return _play_unlinked(steps, engine)
    session, seconds = _Session(engine), engine.isolation
    if seconds is None or not steps:
        return list(map(session.play, steps))

    def play(place: int) -> Verdict:
        limit_processor_time(seconds)
        return session.play(steps[place])

    worker = Worker(play)
    verdicts: list[Verdict] = []
    try:
        for place in range(len(steps)):
            worker.send(place)
            if isinstance(answer := worker.receive(), Death):
                return verdicts + [step.judge(outcome_of(answer, seconds)) for step in steps[place:]]
            verdicts.append(answer)
    finally:
        worker.end()
    return verdicts


class Script:
    """Read and validated once, for any number of engines."""

    def __init__(self, source: str, name: str) -> None:
        self._plan = Plan(parse_script(Text(source, name)))

    @property
    def modules(self) -> list[Module]:
        linked = (step.instance.module.linked({}) for step in self._plan.linked if step.export is None)
        return [each.module for each in (*(each.alone for each in self._plan.alone), *linked) if each]

    @property
    def refusals(self) -> list[Verdict]:
        """The verdicts that need no engine."""
        return list(self._plan.verdicts)

    def check(self, engine: Engine) -> list[Verdict]:
        """A command that asserts nothing is counted only if it goes wrong."""
        played = _play_linked(self._plan.linked, engine)
        for instance in self._plan.alone:
            assert instance.alone is not None
            played += _play_alone(instance.alone, instance.steps, engine)
        quiet = (Status.PASSED, Status.UNSUPPORTED)
        counted = (each for each in played if each.expected != spell(None) or each.status not in quiet)
        return sorted([*self.refusals, *counted], key=lambda verdict: verdict.location or ())
