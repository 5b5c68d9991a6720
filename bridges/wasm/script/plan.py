"""A script as modules of the IR and runs on them, which is all that an engine has to understand.

What a module's validity decides is judged here, once. Instances that import or are registered share
one store, so their calls run in the script's order on common memory. Each other has its own.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from assay.bridges.wasm.binary.syntax import Binary, Import
from assay.bridges.wasm.load import Origin, checked
from assay.bridges.wasm.refusal import Cause, Refusal
from assay.bridges.wasm.script import commands, linking
from assay.bridges.wasm.script.commands import Command, Results, Source
from assay.bridges.wasm.text import BadText, to_binary
from assay.bridges.wasm.translate.instance import Instance, instantiate
from assay.bridges.wasm.translate.items import Item
from assay.bridges.wasm.translate.store import Store
from assay.spec.diagnostics import shown
from assay.spec.ir.graph import Function
from assay.spec.ir.location import Location
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Run
from assay.spec.run.judge import Status, Verdict

_MODULE = "the module"
_NOT_JUDGED = (Cause.UNSUPPORTED, Cause.LIMIT)


class Step(NamedTuple):
    run: Run
    subject: str
    expected: Results | TrapKind | None
    doubt: str = ""  # why a failure may be no fault of the engine


@dataclass
class Session:
    """A store and its calls in order. If a translation stopped halfway, `spoiled` says why."""

    store: Store = field(default_factory=Store)
    steps: list[Step] = field(default_factory=list)
    spoiled: str = ""
    doubt: str = ""  # what keeps a module from running that may have changed this store

    def call(
        self,
        function: Function,
        args: tuple[int, ...],
        where: Location,
        subject: str,
        expected: Results | TrapKind | None,
    ) -> None:
        run = Run(function.name, args, fresh=not self.steps, location=where)
        self.steps.append(Step(run, subject, expected, self.doubt))


class _Live(NamedTuple):
    session: Session
    instance: Instance


class _Missing(Exception):
    """Why there is no module. It passes its status on to whatever needs the module."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause

    @classmethod
    def refused(cls, fault: Refusal) -> _Missing:
        plain = fault.cause is Cause.UNSUPPORTED
        return cls(fault.cause, str(fault) if plain else f"{fault}, at byte offset {fault.offset}")

    def verdict(self, where: Location, subject: str, expected: str) -> Verdict:
        status = Status.UNSUPPORTED if self.cause in _NOT_JUDGED else Status.FAILED
        return Verdict(status, where, subject, expected, str(self))


def _binary(source: Source, bad_text: Cause = Cause.MALFORMED) -> Binary:
    try:
        return checked(source.data if source.is_binary else to_binary(source.data))
    except BadText as error:
        raise _Missing(bad_text, f"the text does not convert: {error}") from None
    except Refusal as fault:
        raise _Missing.refused(fault) from None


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
        self._linked = Session()
        self.sessions = [self._linked]
        self._registered = _registered(script)
        self._definitions: dict[str, Source] = {}
        self._instances: dict[str, _Live | _Missing] = {}
        self._aliases: dict[str, _Live | _Missing] = {}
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
            case commands.AssertRefused():
                self.verdicts.append(self._refused(command))
            case commands.AssertStartTraps():
                self._start_traps(command)
            case commands.Skip(where, cause):
                self.verdicts.append(Verdict(Status.UNSUPPORTED, where, "the assertion", actual=cause))

    def _instance(self, name: str) -> _Live | _Missing:
        return self._instances.get(name) or _Missing(
            Cause.UNLINKABLE, f"no module {name or 'comes before it'}"
        )

    def _link(self, binary: Binary, wanted: Import) -> Item:
        if wanted.module == "spectest" and wanted.module not in self._aliases:
            source = Source(linking.SPECTEST.encode(), False, Origin(wanted.module))
            self._aliases[wanted.module] = self._instantiate(source, shared=True)
        exporter = self._aliases.get(wanted.module)
        if isinstance(exporter, _Missing):
            raise _Missing(exporter.cause if exporter.cause in _NOT_JUDGED else Cause.INVALID, str(exporter))
        return linking.resolve(exporter.instance.exports if exporter else {}, binary, wanted)

    def _instantiate(self, source: Source, *, shared: bool = False) -> _Live:
        try:
            return self._linked_instance(source, shared)
        except _Missing as missing:
            exporters = ("spectest", *self._aliases)
            if missing.cause in _NOT_JUDGED and any(_mentions(source, each) for each in exporters):
                self._linked.doubt = self._linked.doubt or str(missing)
            raise

    def _linked_instance(self, source: Source, shared: bool) -> _Live:
        binary = _binary(source)
        try:
            imported = [self._link(binary, wanted) for wanted in binary.imports]
        except Refusal as fault:
            raise _Missing.refused(fault) from None
        session = self._linked if shared or imported else Session()
        if session is not self._linked:
            self.sessions.append(session)
        try:
            links = imported if session is self._linked else None
            return _Live(session, instantiate(session.store, binary, source.origin.locate, links))
        except Refusal as fault:
            session.spoiled = str(fault)
            raise _Missing.refused(fault) from None

    def _define(self, where: Location, name: str, source: Source | None, instantiates: bool) -> None:
        try:
            if source is None:
                raise _Missing(Cause.UNLINKABLE, "no such definition")
            if not instantiates:
                _binary(source)
                return
            live = self._instances[name] = self._instances[""] = self._instantiate(
                source, shared=where in self._registered
            )
            if live.instance.start is not None:
                live.session.call(live.instance.start, (), where, "the start of the module", None)
        except _Missing as missing:
            if instantiates:
                self._instances[name] = self._instances[""] = missing
            if missing.cause not in _NOT_JUDGED:  # otherwise only the assertions that need it are counted
                self.verdicts.append(missing.verdict(where, _MODULE, "a module that can be instantiated"))

    def _act(self, act: commands.Act) -> None:
        subject = shown(act.export) + (f"({', '.join(map(str, act.args))})" if act.is_call else "")
        live = self._instance(act.instance)
        if isinstance(live, _Missing):
            if act.expected is not None or live.cause not in _NOT_JUDGED:
                self.verdicts.append(live.verdict(act.location, subject, "a module to act on"))
            return
        entry = live.instance.entries.get(act.export)
        if entry is None or isinstance(live.instance.exports[act.export], Function) != act.is_call:
            wanted = f"an exported {'function' if act.is_call else 'global'}"
            self.verdicts.append(Verdict(Status.FAILED, act.location, subject, wanted, "none of that name"))
        elif entry.signature.params != tuple(each.type for each in act.args):
            found = f"({', '.join(map(str, entry.signature.params))})"
            self.verdicts.append(
                Verdict(Status.FAILED, act.location, subject, "parameters of these types", found)
            )
        else:
            args = tuple(each.value for each in act.args if isinstance(each.value, int))
            live.session.call(entry, args, act.location, subject, act.expected)

    def _refused(self, assertion: commands.AssertRefused) -> Verdict:
        """The format's versions disagree on which faults are malformed and which invalid: either will do.

        But text that does not convert never reaches the validator, and so says nothing about it.
        """
        where, source, cause, message = assertion
        expected = f"{cause.name.lower()}: {message}"
        accepted = (cause,) if cause is Cause.UNLINKABLE else (Cause.MALFORMED, Cause.INVALID)
        try:
            binary = _binary(source, Cause.UNSUPPORTED if cause is Cause.INVALID else Cause.MALFORMED)
            for wanted in binary.imports if cause is Cause.UNLINKABLE else ():
                self._link(binary, wanted)
        except (_Missing, Refusal) as error:
            missing = error if isinstance(error, _Missing) else _Missing.refused(error)
            if missing.cause not in accepted:
                return missing.verdict(where, _MODULE, expected)
            return Verdict(
                Status.PASSED, where, _MODULE, expected, f"{missing.cause.name.lower()}: {missing}"
            )
        return Verdict(Status.FAILED, where, _MODULE, expected, "a module without a fault")

    def _start_traps(self, assertion: commands.AssertStartTraps) -> None:
        where, source, trap = assertion
        try:
            session, instance = self._instantiate(source)
        except _Missing as missing:
            self.verdicts.append(missing.verdict(where, _MODULE, f"trap {trap}"))
            return
        if instance.start is None:
            self.verdicts.append(Verdict(Status.FAILED, where, _MODULE, f"trap {trap}", "an instance"))
        else:
            session.call(instance.start, (), where, "the start of the module", trap)
