"""Replaying a counterexample on the interpreter. Nothing is called refuted without this."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from string import digits
from typing import NamedTuple, TypeVar

from assay.proofs.core.replay.detailed_runner import DetailedRunner, unseen_difference
from assay.proofs.core.replay.fixed_choices import FixedChoices, fix_choices
from assay.proofs.core.replay.memory_limit import MOST_MEMORY, TooLarge, limited_interpreter, may_be_large
from assay.proofs.core.replay.model_run import FUEL, ModelRun
from assay.proofs.core.solving.portfolio import Portfolio, Result, Statement
from assay.proofs.core.state.environment import Domain
from assay.proofs.core.terms.samples import Model
from assay.proofs.report import Counterexample, Verdict
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type, spell_name
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.assertions import Bytes, Run, ScriptedCall
from assay.spec.run.data import AnyNaN, Buffer, lanes_of
from assay.spec.run.judge import describe
from assay.spec.run.outcome import Ending, Observation, Outcome, Snapshot
from assay.spec.run.record import recorded
from assay.spec.run.refine import Difference, difference
from assay.spec.run.script import ScriptRunner
from assay.spec.text.literals import format_place
from assay.spec.text.printer import print_module

W = TypeVar("W")

_MOST_ENDINGS = 32


class Replayed(NamedTuple):
    """`run` asserts what the source did. `target` is the module that fails it."""

    run: Run
    target: Module
    source_did: str
    target_did: str
    inputs: Mapping[str, str]
    source_chose: bool = False  # what the source did depends on an open choice
    fixed: Mapping[str, str] = {}  # the value of each open choice that had to be fixed
    has_caller: bool = False
    is_unusual: bool = False  # no ordinary input shows a difference


def _without_readonly_data(module: Module, observation: Observation) -> Observation:
    """It belongs to the program, and counts only where it is read."""
    if observation.memory is None:
        return observation
    readonly = (name for name, space in module.spaces.items() if space.readonly)
    blank: dict[str | int, Snapshot] = {
        name: Snapshot(bytes(len(observation.memory[name].data))) for name in readonly
    }
    return observation._replace(memory={**observation.memory, **blank})


def _share_externs(one: Module, other: Module) -> None:
    """Only after the runs, since each takes a function index."""
    for ours, theirs in ((one, other), (other, one)):
        for name, function in ours.functions.items():
            if name not in theirs.functions:
                theirs.functions[name] = Function(name, function.signature, external=True)


def _probed(model: Model, module: Module, run: Run) -> tuple[Bytes, ...]:
    """A check on each byte at which the solver compared a space, a global or a buffer."""
    labels: dict[str, str | int] = {
        f"buffer!{index}": index for index, each in enumerate(run.args) if isinstance(each, Buffer)
    }
    labels |= {f"space!{name}": name for name, space in module.spaces.items() if not space.readonly}
    labels |= {f"global!{name}": name for name in module.globals}
    return tuple(
        Bytes(target, at, b"\0")
        for label, target in labels.items()
        for variable, at in model.variables.items()
        if variable.lstrip(digits) == f"probe!{label}"
    )


def _difference_at_probes(
    run: Run, expected: Observation, actual: Observation
) -> tuple[Difference, Bytes] | None:
    for check, ours, theirs in zip(run.checks, expected.checked, actual.checked, strict=True):
        if ours and theirs and not ours.unknown and ours != theirs:
            wanted = f"{ours.data[0]:#04x} in {format_place(check.target, check.offset)}"
            got = "poison" if theirs.unknown else f"{theirs.data[0]:#04x}"
            return Difference("memory", wanted, got), check._replace(payload=ours.data)
    return None


def _sizes(runner: ScriptRunner) -> dict[str, int]:
    instance = runner.instance
    assert instance is not None
    return {name: instance.memory(name).size for name in instance.module.regions}


def _stays_small(module: Module, run: Run, fuel: int) -> bool:
    """Where its spaces could grow large, only a trial run can tell."""
    if not may_be_large(module):
        return True
    if sum(region.size for region in module.regions.values()) > MOST_MEMORY:
        return False
    runner = ScriptRunner(limited_interpreter(module, fuel))
    runner.play(run)
    return sum(_sizes(runner).values()) <= MOST_MEMORY


def _difference_in_sizes(first: ScriptRunner, second: ScriptRunner) -> Difference | None:
    theirs = _sizes(second)
    for name, size in _sizes(first).items():
        if size != theirs[name]:
            return Difference("memory", f"{size} bytes in @{spell_name(name)}", str(theirs[name]))
    return None


def _difference_in_nans(expected: Outcome, actual: Outcome, types: Sequence[Type]) -> Difference | None:
    """Of results that agree as assertions compare them, where a chosen NaN matches any other."""
    pairs = (
        pair
        for ours, theirs, type in zip(expected.values, actual.values, types, strict=True)
        for pair in zip(lanes_of(ours, type), lanes_of(theirs, type), strict=True)
    )
    differs = any(isinstance(ours, AnyNaN) and ours != theirs for ours, theirs in pairs)
    return Difference("results", "", "") if differs else None


def outcomes(
    found: Difference, function: Function, expected: Observation, actual: Observation
) -> tuple[str, str]:
    """What the source did, and what the target did."""
    if found.kind not in ("ending", "results"):
        return found.expected, found.actual
    types = function.signature.results
    return describe(expected.outcome, types, exact=True), describe(actual.outcome, types, exact=True)


def _play_both(one: Module, other: Module, run: Run, *, strict: bool, fuel: int | None) -> Replayed | None:
    """It may edit the modules. Of a large memory it compares only the bytes that the run checks."""
    first, second = (
        DetailedRunner(each) if fuel is None else ScriptRunner(limited_interpreter(each, fuel))
        for each in (one, other)
    )
    memory = all(_stays_small(each, run, FUEL if fuel is None else fuel) for each in (one, other))
    expected = _without_readonly_data(one, first.play(run, memory=memory))
    outcome = expected.outcome
    if outcome.ending not in (Ending.VALUES, Ending.TRAP) or outcome.inconclusive:
        return None
    if strict and outcome.depends_on_choice:
        return None
    actual = _without_readonly_data(other, second.play(run, memory=memory))
    if actual.outcome.inconclusive:
        return None
    _share_externs(one, other)
    found = None
    if actual.outcome.ending is Ending.CRASH:  # it left the script, and the events say where
        found = difference(one, run, expected, actual._replace(outcome=outcome, memory=None))
    found = found or difference(one, run, expected, actual) or _difference_in_sizes(first, second)
    asserted = recorded(one, run, expected)
    if found is None and (probed := _difference_at_probes(run, expected, actual)):
        found, asserted = probed[0], asserted._replace(checks=(probed[1],))
    if found is None and isinstance(first, DetailedRunner) and isinstance(second, DetailedRunner):
        found = unseen_difference(first, second)
    chose = outcome.depends_on_choice
    if found is None and not strict:
        types = one.functions[run.function].signature.results if outcome.values else ()
        found, chose = _difference_in_nans(outcome, actual.outcome, types), True
    if found is None:
        return None
    return Replayed(
        asserted, other, *outcomes(found, one.functions[run.function], expected, actual), {}, chose
    )


def _ended_early(run: Run) -> Iterator[Run]:
    """Ended by each of its external calls, so that the final memory is what that call saw."""
    for at, call in enumerate(run.calls[:_MOST_ENDINGS]):
        if call.trap is None:
            yield run._replace(calls=(*run.calls[:at], ScriptedCall(call.function, (), (), TrapKind.USER)))


def replay(
    model: Model,
    source: Module,
    target: Module,
    name: str,
    chosen: FixedChoices | None = None,
    *,
    strict: bool = False,
    fuel: int | None = None,
) -> Replayed | None:
    """The difference that the interpreter sees, if any, first as it is and then with `chosen` fixed.

    Unless the solver has shown that every choice of the source fails, the replay must be `strict`: no choice
    may matter. So is one that departs from the model, by ending early or by going without its fixed choices.
    With `fuel`, the run gets only a quick look of so many instructions.
    """
    try:
        example = ModelRun(model, source, source.functions[name], fuel or FUEL)
    except TooLarge:
        return None
    whole = example.run._replace(checks=_probed(model, source, example.run))
    for run in (whole, *(_ended_early(whole) if fuel is None else ())):
        for fixing in ({}, chosen) if chosen else ({},):
            one, other = example.prepared(source), example.prepared(target)
            fixed = fix_choices(source, one, fixing) | fix_choices(target, other, fixing)
            departs = run is not whole or fixing != (chosen or {})
            with suppress(TooLarge):
                if found := _play_both(one, other, run, strict=strict or departs, fuel=fuel):
                    found = found._replace(source_did=example.with_buffer_names(found.source_did))
                    return found._replace(inputs=example.inputs(), fixed=fixed, has_caller=example.has_caller)
    return None


def decide(
    portfolio: Portfolio,
    statement: Callable[[Domain], Statement],
    confirm: Callable[[Model], W | None],
    doubted: Callable[[W], bool] = lambda witness: False,
) -> Result[W]:
    """Solve over all inputs. If that finds a model, look for the plainest counterexample.

    A `doubted` witness counts only for a model of a smaller domain, all of which a replay sets up.
    """

    def beyond_doubt(model: Model) -> W | None:
        witness = confirm(model)
        return None if witness is None or doubted(witness) else witness

    result = portfolio.solve(statement(Domain.ALL), beyond_doubt)
    if result.verdict is Verdict.REFUTED or result.unconfirmed:
        for domain in (Domain.PLAIN, Domain.ORDINARY, *(Domain.SMALL,) * result.unconfirmed):
            plainer = portfolio.solve(statement(domain), confirm, all_rounds=result.unconfirmed)
            if plainer.verdict is Verdict.REFUTED:
                return plainer._replace(only_unusual=result.only_unusual)
            result = result._replace(
                only_unusual=domain is Domain.ORDINARY and plainer.verdict is Verdict.PROVED
            )
    return result


def counterexample(found: Replayed) -> Counterexample:
    found.target.runs = [found.run]
    return Counterexample(
        {**found.inputs, **found.fixed},
        found.source_did,
        found.target_did,
        program=print_module(found.target),
    )
