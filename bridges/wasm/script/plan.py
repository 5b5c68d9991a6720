"""A script as instances and the steps to take on them. What a module's validity decides is judged here, once.

An instance that neither imports nor is registered stands alone, as a module of the IR and runs on it, which
any engine understands. The others are linked, so their steps are in one list, in the script's order.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from assay.bridges.wasm.binary.syntax import Import, Sort
from assay.bridges.wasm.binary.types import ValueType, in_ir
from assay.bridges.wasm.load import Linkable, Origin, checked
from assay.bridges.wasm.refusal import Cause, Refusal
from assay.bridges.wasm.script import commands
from assay.bridges.wasm.script.commands import Command, Source
from assay.bridges.wasm.script.values import Expected, all_match, spell, value_of
from assay.bridges.wasm.text import BadText, to_binary
from assay.bridges.wasm.translate.instance import Translated, translate
from assay.spec.diagnostics import shown
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.location import Location
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.data import bits_of, every_lane
from assay.spec.run.judge import Status, Verdict, describe
from assay.spec.run.outcome import Ending, Outcome

MODULE, _START = "the module", "the start of the module"
_NOT_JUDGED = (Cause.UNSUPPORTED, Cause.LIMIT)
_SPECTEST = """(module
  (func (export "print"))
  (func (export "print_i32") (param i32))
  (func (export "print_i64") (param i64))
  (func (export "print_f32") (param f32))
  (func (export "print_f64") (param f64))
  (func (export "print_i32_f32") (param i32 f32))
  (func (export "print_f64_f64") (param f64 f64))
  (global (export "global_i32") i32 (i32.const 666))
  (global (export "global_i64") i64 (i64.const 666))
  (global (export "global_f32") f32 (f32.const 666.6))
  (global (export "global_f64") f64 (f64.const 666.6))
  (table (export "table") 10 20 funcref)
  (table (export "table64") i64 10 20 funcref)
  (memory (export "memory") 1 2))"""


class Planned:
    """An instance. `exporters` has the registered ones that it imports from, by their names."""

    def __init__(self, module: Linkable, exporters: Mapping[str, Planned], *, alone: bool) -> None:
        self.module = module
        self.exporters = exporters
        self.alone: Translated | None = module.alone if alone else None
        self.steps: list[Step] = []  # if it stands alone

    def _does_nothing(self, wanted: Import) -> bool:
        exporter = self.exporters.get(wanted.module)
        if exporter is None or wanted.sort is not Sort.FUNCTION:
            return False
        binary = exporter.module.binary
        sort, index = exporter.module.exports.get(wanted.name, (None, 0))
        return (
            sort is Sort.FUNCTION
            and index >= binary.first_body
            and binary.summaries[index - binary.first_body].instructions == 1
            and binary.type_of(index) == self.module.binary.type_of(wanted.number)
        )

    @cached_property
    def unlinked(self) -> Translated | None:
        """For an engine that cannot link. None unless each import is an empty function, as `print` is."""
        if not all(map(self._does_nothing, self.module.binary.imports)):
            return None
        translated = translate(self.module.binary, self.module.origin.locate)
        for function in translated.scope.functions[: self.module.binary.first_body]:
            if function.external:
                function.external = False
                Cursor(function.add_block()).emit("ret")
        return translated


class Step(NamedTuple):
    """It calls an export, or with None for that, makes the instance. A `Cause` expects that to be refused."""

    location: Location
    instance: Planned
    export: str | None
    subject: str
    expected: Expected | Cause
    args: tuple[int, ...] = ()
    results: Sequence[ValueType] = ()
    doubt: str = ""  # why a failure may be no fault of the engine

    def verdict(self, status: Status, actual: str) -> Verdict:
        if status is Status.FAILED and self.doubt:
            status, actual = Status.UNSUPPORTED, self.doubt
        expected = self.expected.name.lower() if isinstance(self.expected, Cause) else spell(self.expected)
        return Verdict(status, self.location, self.subject, expected, actual)

    def judge(self, outcome: Outcome) -> Verdict:
        expected = self.expected
        if outcome.ending is not Ending.VALUES:
            status = Status.INCONCLUSIVE if outcome.ending is Ending.NO_FUEL else Status.FAILED
            trapped = isinstance(expected, TrapKind) and outcome.trap is expected
            return self.verdict(Status.PASSED if trapped else status, describe(outcome, ()))
        types = [in_ir(each) for each in self.results]
        if not all(isinstance(lane, int) for lane in every_lane(outcome.values)):
            return self.verdict(Status.FAILED, describe(outcome, types))
        bits = list(map(bits_of, outcome.values, types))
        passed = expected is None or (isinstance(expected, tuple) and all_match(expected, self.results, bits))
        actual = spell(tuple((each,) for each in map(value_of, self.results, bits)))
        return self.verdict(
            Status.PASSED if passed else Status.FAILED, "an instance" if self.export is None else actual
        )


class Missing(Exception):
    """Why there is no module. It passes its status on to whatever needs the module."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause
        self.status = Status.UNSUPPORTED if cause in _NOT_JUDGED else Status.FAILED

    @classmethod
    def refused(cls, fault: Refusal) -> Missing:
        plain = fault.cause is Cause.UNSUPPORTED
        return cls(fault.cause, str(fault) if plain else f"{fault}, at byte offset {fault.offset}")

    def verdict(self, where: Location, subject: str, expected: str) -> Verdict:
        return Verdict(self.status, where, subject, expected, str(self))


def _valid(source: Source, bad_text: Cause = Cause.MALFORMED) -> Linkable:
    try:
        data = source.data if source.is_binary else to_binary(source.data, may_be_empty=True)
        return Linkable(checked(data), source.origin)
    except BadText as error:
        raise Missing(bad_text, f"the text does not convert: {error}") from None
    except Refusal as fault:
        raise Missing.refused(fault) from None


def _mentions(source: Source, name: str) -> bool:
    """For a module that cannot be decoded, this is how to tell that it may import from `name`."""
    return (name if source.is_binary else f'"{name}"').encode() in source.data


def _registered(script: list[Command]) -> set[Location]:
    """The commands whose instances are registered later."""
    made: dict[str, Location] = {}
    found = set()
    for command in script:
        if isinstance(command, commands.Instantiate) or (
            isinstance(command, commands.Define) and command.instantiate
        ):
            made[command.name] = made[""] = command.location
        elif isinstance(command, commands.Register) and command.instance in made:
            found.add(made[command.instance])
    return found


class Plan:
    """In the tables by name, the empty name is the latest."""

    def __init__(self, script: list[Command]) -> None:
        self.verdicts: list[Verdict] = []
        self.alone: list[Planned] = []
        self.linked: list[Step] = []
        self._doubt = ""  # what keeps a module from running that may have changed the linked instances
        self._registered = _registered(script)
        self._definitions: dict[str, Source] = {}
        self._instances: dict[str, Planned | Missing] = {}
        self._aliases: dict[str, Planned | Missing] = {}
        for command in script:
            self._add(command)

    def _add(self, command: Command) -> None:
        match command:
            case commands.Define(_, name, source, instantiates):
                self._definitions[name] = self._definitions[""] = source
                self._define(command.location, name, source, instantiates)
            case commands.Instantiate(where, name, definition):
                self._define(where, name, self._definitions.get(definition), True)
            case commands.Register(_, alias, instance):
                self._aliases[alias] = self._instance(instance)
            case commands.Act():
                self._act(command)
            case commands.AssertRefused(where, source, Cause.UNLINKABLE):
                self._fails_to_start(where, source, Cause.UNLINKABLE)
            case commands.AssertRefused():
                self.verdicts.append(_refused(command))
            case commands.AssertStartTraps():
                self._fails_to_start(*command)
            case commands.Skip(where, cause):
                self.verdicts.append(Verdict(Status.UNSUPPORTED, where, "the assertion", actual=cause))

    def _instance(self, name: str) -> Planned | Missing:
        return self._instances.get(name) or Missing(
            Cause.UNLINKABLE, f"no module {name or 'comes before it'}"
        )

    def _take(self, step: Step) -> None:
        if step.instance.alone is None:
            self.linked.append(step._replace(doubt=self._doubt))
        else:
            step.instance.steps.append(step)

    def _exporters(self, where: Location, module: Linkable) -> dict[str, Planned]:
        found = {}
        for name in dict.fromkeys(wanted.module for wanted in module.binary.imports):
            if name == "spectest" and name not in self._aliases:
                source = Source(_SPECTEST.encode(), False, Origin(name))
                self._aliases[name] = self._instantiate(where, source, None, registered=True)
            exporter = self._aliases.get(name)
            if isinstance(exporter, Missing):
                raise Missing(
                    exporter.cause if exporter.cause in _NOT_JUDGED else Cause.INVALID, str(exporter)
                )
            if exporter is not None:
                found[name] = exporter
        return found

    def _instantiate(
        self, where: Location, source: Source, expected: TrapKind | Cause | None, *, registered: bool = False
    ) -> Planned:
        try:
            module = _valid(source)
            alone = not (registered or module.binary.imports)
            instance = Planned(module, self._exporters(where, module), alone=alone)
        except (Missing, Refusal) as error:
            missing = error if isinstance(error, Missing) else Missing.refused(error)
            may_write = any(_mentions(source, each) for each in ("spectest", *self._aliases))
            if missing.cause in _NOT_JUDGED and may_write and expected is not Cause.UNLINKABLE:
                self._doubt = self._doubt or str(missing)
            raise missing from None
        if alone:
            self.alone.append(instance)
        self._take(Step(where, instance, None, MODULE if isinstance(expected, Cause) else _START, expected))
        return instance

    def _define(self, where: Location, name: str, source: Source | None, instantiates: bool) -> None:
        try:
            if source is None:
                raise Missing(Cause.UNLINKABLE, "no such definition")
            if instantiates:
                instance = self._instantiate(where, source, None, registered=where in self._registered)
                self._instances[name] = self._instances[""] = instance
            else:
                _valid(source)
        except Missing as missing:
            if instantiates:
                self._instances[name] = self._instances[""] = missing
            if missing.cause not in _NOT_JUDGED:  # otherwise only the assertions that need it are counted
                self.verdicts.append(missing.verdict(where, MODULE, "a module that can be instantiated"))

    def _fails_to_start(self, where: Location, source: Source, expected: TrapKind | Cause) -> None:
        try:
            self._instantiate(where, source, expected)
        except Missing as missing:
            self.verdicts.append(missing.verdict(where, MODULE, "a valid module"))

    def _act(self, act: commands.Act) -> None:
        subject = shown(act.export) + (f"({', '.join(map(str, act.args))})" if act.is_call else "")
        instance = self._instance(act.instance)
        if isinstance(instance, Missing):
            if act.expected is not None or instance.cause not in _NOT_JUDGED:
                self.verdicts.append(instance.verdict(act.location, subject, "a module to act on"))
            return
        wanted = Sort.FUNCTION if act.is_call else Sort.GLOBAL
        sort, index = instance.module.exports.get(act.export, (None, 0))
        if sort is not wanted:
            self.verdicts.append(
                Verdict(Status.FAILED, act.location, subject, f"an exported {wanted}", "none of that name")
            )
            return
        params, results, _, _ = instance.module.binary.entry_type(wanted, index)
        if len(params) != len(act.args) or not all(
            each.fits(type) for each, type in zip(act.args, params, strict=True)
        ):
            found = f"({', '.join(map(str, params))})"
            self.verdicts.append(
                Verdict(Status.FAILED, act.location, subject, "parameters of these types", found)
            )
        else:
            args = tuple(each.value for each in act.args if isinstance(each.value, int))
            self._take(Step(act.location, instance, act.export, subject, act.expected, args, results))


def _refused(assertion: commands.AssertRefused) -> Verdict:
    """The format's versions disagree on which faults are malformed and which invalid: either will do.

    But text that does not convert never reaches the validator, and so says nothing about it.
    """
    where, source, cause, message = assertion
    expected = f"{cause.name.lower()}: {message}"
    try:
        _valid(source, Cause.UNSUPPORTED if cause is Cause.INVALID else Cause.MALFORMED)
    except Missing as missing:
        if missing.cause in _NOT_JUDGED:
            return missing.verdict(where, MODULE, expected)
        return Verdict(Status.PASSED, where, MODULE, expected, f"{missing.cause.name.lower()}: {missing}")
    return Verdict(Status.FAILED, where, MODULE, expected, "a module without a fault")
