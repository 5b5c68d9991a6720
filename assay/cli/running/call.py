"""One call from the command line: its arguments and setting, and the report of its outcome."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from assay.cli.common import Exit, note, print_json, usage_error
from assay.spec.diagnostics import closest, counted
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import I64, Type, spell_name
from assay.spec.ops.opcode import TrapKind
from assay.spec.ops.table import SPECIALS
from assay.spec.run import record
from assay.spec.run.assertions import Bytes, Run, ScriptedCall
from assay.spec.run.data import Datum, Marker
from assay.spec.run.judge import describe
from assay.spec.run.outcome import Ending, Observation
from assay.spec.run.refine import format_event
from assay.spec.text.literals import format_datum, parse_datum, parse_payload

if TYPE_CHECKING:
    from assay.spec.interpreter.explain import Explanation

_EXITS = {
    Ending.VALUES: Exit.OK,
    Ending.TRAP: Exit.TRAPPED,
    Ending.UNDEFINED: Exit.UNDEFINED,
    Ending.NO_FUEL: Exit.INCONCLUSIVE,
    Ending.CRASH: Exit.CANNOT,
}
_CALL_FLAGS = ("given", "answer", "show_memory", "show_calls", "record")


def add_call_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a module, or - for standard input")
    parser.add_argument(
        "function",
        metavar="@FUNC",
        nargs="?",
        help="the function to call (default: check the file's assertions)",
    )
    parser.add_argument(
        "args", metavar="ARG", nargs="*", default=[], help="its arguments, as an assertion spells them"
    )
    add = parser.add_argument_group("for one call").add_argument
    add(
        "--given",
        action="append",
        metavar="SETTING",
        help="initial state: '@ram at 8 = i32 5' or 'threadptr = 64'; repeatable",
    )
    add(
        "--answer",
        action="append",
        metavar="ANSWER",
        help="what an external call gives: '@ext = 1, 2' or '@ext = trap user'; used in order, and the last"
        " repeats (default: zeros)",
    )
    add("--show-memory", action="store_true", help="show the bytes that the call changed")
    add("--show-calls", action="store_true", help="show external calls and volatile accesses")


def has_call_flags(options: argparse.Namespace) -> bool:
    return any(getattr(options, flag, None) for flag in _CALL_FLAGS)


def refuse_call_flags(options: argparse.Namespace) -> None:
    for flag in _CALL_FLAGS:
        if getattr(options, flag, None):
            raise usage_error(f"--{flag.replace('_', '-')} needs a function to call")


def _look_up(word: str, names: Iterable[str], what: str) -> str:
    known = {spelling: name for name in names for spelling in (name, f"@{spell_name(name)}")}
    name = known.get(word, known.get(word.removeprefix("@")))
    if name is None:
        close = closest(word, [spelling for spelling in known if spelling.startswith("@")])
        raise usage_error(f"the module has no {what} {word}", close)
    return name


def _data(words: Sequence[str], types: Sequence[Type], owner: str, noun: str) -> tuple[Datum, ...]:
    if len(words) != len(types):
        wanted = f"{counted(len(types), noun)} ({', '.join(type.name for type in types)})"
        raise usage_error(f"{owner} has {wanted if types else f'no {noun}s'}, not {len(words)}")
    data = []
    for place, (word, type) in enumerate(zip(words, types, strict=True), 1):
        try:
            data.append(parse_datum(word.strip(), type))
        except ValueError as error:
            raise usage_error(f"{noun} {place} of {owner}: {error}") from None
        if data[-1] is Marker.POINTER:
            raise usage_error(f"{noun} {place} of {owner}: give a host pointer as `null` or `bytes 01ff`")
    return tuple(data)


def _number(text: str, setting: str) -> int:
    (datum,) = _data([text], [I64], repr(setting), "number")
    if not isinstance(datum, int):
        raise usage_error(f"{setting!r} needs a number")
    return datum


def _given_bytes(module: Module, setting: str) -> Bytes:
    match = re.fullmatch(r"\s*(.+?)\s+at\s+(\S+?)\s*=\s*(.+)", setting)
    if match is None:
        raise usage_error(
            f"--given takes '@NAME at OFFSET = TYPE VALUES' or 'threadptr = N', not {setting!r}"
        )
    region = module.regions[_look_up(match[1], module.regions, "space or global")]
    offset = _number(match[2], setting)
    try:
        payload, type = parse_payload(match[3])
    except ValueError as error:
        raise usage_error(f"{setting!r}: {error}") from None
    if region.readonly or offset + len(payload) > region.size:
        why = "is readonly" if region.readonly else f"has only {region.size} bytes"
        raise usage_error(f"{setting!r}: {match[1]} {why}")
    return Bytes(region.name, offset, payload, type)


def requested_run(module: Module, options: argparse.Namespace) -> Run:
    spelled = re.fullmatch(r"(@?[\w.$]+)\((.*)\)", options.function)  # as in an assertion
    if spelled and options.function.removeprefix("@") not in module.functions:
        meant = f"{spelled[1]} {spelled[2].replace(',', ' ')}".split()
        raise usage_error("the function and each argument are separate words", " ".join(meant))
    function = module.functions[_look_up(options.function, module.functions, "function")]
    owner = f"@{spell_name(function.name)}"
    if function.external:
        raise usage_error(f"{owner} is external, so the module has no code for it")
    words: list[str] = []
    for word in options.args:  # the shell splits `bytes 01ff` in two
        words.append(f"{words.pop()} {word}" if words[-1:] == ["bytes"] else word)
    given, specials = [], {}
    for setting in options.given or ():
        name, _, value = map(str.strip, setting.partition("="))
        if name in (special.name for special in SPECIALS):
            specials[name] = _number(value, setting)
        else:
            given.append(_given_bytes(module, setting))
    args = _data(words, function.signature.params, owner, "argument")
    return Run(function.name, args, given=tuple(given), specials=tuple(specials.items()))


class Answers:
    """What external calls give, from `--answer`."""

    def __init__(self, module: Module, options: argparse.Namespace) -> None:
        self._queues: dict[str, list[ScriptedCall]] = {}
        externs = [name for name, function in module.functions.items() if function.external]
        for answer in options.answer or ():
            word, equals, text = map(str.strip, answer.rpartition("="))
            if not equals:
                raise usage_error(f"--answer takes '@NAME = RESULTS' or '@NAME = trap KIND', not {answer!r}")
            name = _look_up(word, externs, "external function")
            if text.startswith("trap"):
                kinds = {f"trap {kind}": kind for kind in TrapKind}
                if text not in kinds:
                    raise usage_error(f"{text!r} is no trap; the kinds are {', '.join(TrapKind)}")
                call = ScriptedCall(name, (), trap=kinds[text])
            else:
                words = [] if text in ("", "void") else text.split(",")
                call = ScriptedCall(
                    name, (), _data(words, module.functions[name].signature.results, word, "result")
                )
            self._queues.setdefault(name, []).append(call)

    def __call__(self, function: Function) -> ScriptedCall:
        if function.name not in self._queues:
            if function.signature.results:
                note(f"note: @{spell_name(function.name)} gives zeros; choose its results with --answer")
            self._queues[function.name] = [record.zero_answer(function)]
        queue = self._queues[function.name]
        return queue.pop(0) if len(queue) > 1 else queue[0]


def report_call(
    module: Module, run: Run, seen: Observation, options: argparse.Namespace, explanation: Explanation | None
) -> Exit:
    outcome, types = seen.outcome, module.functions[run.function].signature.results
    events = [format_event(module, event) for event in seen.events]
    changed = dict(record.changed_memory(module, run, seen)) if options.show_memory else {}
    lines = [describe(outcome, types)]
    recording = getattr(options, "record", False) and outcome.ending is not Ending.NO_FUEL
    if recording:
        from assay.spec.text.printer import format_run

        lines = format_run(record.recorded(module, run, seen), module)
        if outcome.depends_on_choice:
            lines = ["; This run may depend on an open choice, so another engine may differ.", *lines]
    if options.json:
        from assay.spec.interpreter.explain import location_json

        print_json(
            {
                "outcome": describe(outcome, types),
                "ending": outcome.ending.json_name,
                "values": list(map(format_datum, outcome.values, types)),
                "trap": outcome.trap,
                "reason": outcome.reason or None,
                "location": location_json(outcome.location),
                "depends_on_choice": outcome.depends_on_choice,
                "events": events,
                "memory": changed if options.show_memory else None,
                "assertions": lines if recording else None,
                "explanation": explanation and explanation.as_json(),
            }
        )
        return _EXITS[outcome.ending]
    if outcome.ending is Ending.CRASH:
        note(f"error: {outcome.reason}")
        return Exit.CANNOT
    print(*lines, sep="\n", flush=True)
    if explanation is not None:
        for line in explanation.lines():
            note(line)
    elif outcome.location is not None:
        note(f"{outcome.location}: {describe(outcome, types)}")
    if options.show_calls:
        note("\n  ".join(("events, in order:", *(events or ["none"]))))
    if options.show_memory:
        rows = [f"{place} => {found}" for place, found in changed.items()]
        note("\n  ".join(("final memory, where it differs from the initial:", *(rows or ["nowhere"]))))
    return _EXITS[outcome.ending]


def interpret_call(
    module: Module,
    options: argparse.Namespace,
    fuel: int | None,
    trace: bool = False,
    memory_limit: int | None = None,
) -> Exit:
    from assay.spec.interpreter.explain import Explanation, Tracer
    from assay.spec.interpreter.program import InterpretedInstance, Interpreter
    from assay.spec.run.script import ScriptRunner

    run, answers = requested_run(module, options), Answers(module, options)
    runner = ScriptRunner(Interpreter(module, fuel, Tracer(note) if trace else None, memory_limit), answers)
    seen = runner.play(run, memory=options.show_memory or getattr(options, "record", False))
    assert isinstance(runner.instance, InterpretedInstance)
    run = run._replace(calls=tuple(runner.answered))
    return report_call(module, run, seen, options, Explanation(runner.instance, seen.outcome))
