"""Replaying a counterexample on the interpreter. Nothing is called refuted without this.

The interpreter picks one value for each open choice. Where a counterexample needs another, the
instruction that chooses is *pinned*: replaced by the value that the model gave it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from assay.proofs.execution.example import FUEL, Example, TooLarge
from assay.proofs.execution.world import Reach
from assay.proofs.ladder import Finding, Ladder, Model, Statement
from assay.proofs.report import Verdict
from assay.spec.interpreter.edge import HostReference
from assay.spec.interpreter.program import InterpretedInstance, Interpreter
from assay.spec.interpreter.values import Pointer
from assay.spec.ir.graph import Constant, Function, Instruction
from assay.spec.ir.module import Module
from assay.spec.ops import table
from assay.spec.run.assertions import Run
from assay.spec.run.data import Datum
from assay.spec.run.engine import Instance
from assay.spec.run.judge import describe
from assay.spec.run.outcome import Ending, Observation, Snapshot
from assay.spec.run.record import recorded
from assay.spec.run.refine import Difference, difference
from assay.spec.run.script import Player
from assay.spec.semantics.ieee import is_quiet_nan
from assay.spec.text.literals import format_bits

W = TypeVar("W")


class Replayed(NamedTuple):
    """`run` asserts what the source did. `target` is the module that fails it."""

    run: Run
    target: Module
    source_did: str
    target_did: str
    pinned: Mapping[str, str]  # the value of each open choice that had to be pinned


class _Glimpse(NamedTuple):
    """Where a host pointer led as it left the run, which no `Observation` shows."""

    object: str
    offset: int
    contents: Snapshot | None = None


class _Witness(Player):
    def __init__(self, module: Module) -> None:
        super().__init__(Interpreter(module, FUEL))
        self.glimpses: list[_Glimpse | None] = []

    def _glimpse(self, pointer: Any, with_contents: bool) -> None:
        if not isinstance(pointer, Pointer) or (storage := pointer.object) is None:
            self.glimpses.append(None)
        elif storage.serial:
            contents = storage.snapshot(0, storage.size) if with_contents and storage.live else None
            self.glimpses.append(_Glimpse("a slot", pointer.words[0], contents))
        else:
            self.glimpses.append(_Glimpse(storage.name, pointer.words[0]))

    def _external(self, instance: Instance, function: Function, args: Sequence[Datum]) -> Sequence[Datum]:
        for argument in args:
            self._glimpse(argument.pointer if isinstance(argument, HostReference) else None, True)
        return super()._external(instance, function, args)

    def watch(self, run: Run) -> Observation:
        observation = self.play(run, memory=True)
        assert isinstance(self.instance, InterpretedInstance)
        for result in self.instance.results:
            self._glimpse(result, False)
        return observation


def _unseen_difference(source: _Witness, target: _Witness) -> Difference | None:
    for x, y in zip(source.glimpses, target.glimpses, strict=False):
        if x is None or y is None:
            continue
        if x[:2] != y[:2]:
            return Difference("events", *(f"a pointer to {each.object} at {each.offset}" for each in (x, y)))
        if x.contents and y.contents:
            for at, (wanted, got) in enumerate(zip(x.contents.data, y.contents.data, strict=False)):
                if at not in x.contents.unknown and (wanted != got or at in y.contents.unknown):
                    found = "poison" if at in y.contents.unknown else f"{got:#04x}"
                    return Difference(
                        "events", f"{wanted:#04x} at {at} in a slot that a call is given", found
                    )
    return None


def pins(model: Model, instructions: Iterable[Instruction]) -> dict[Instruction, int]:
    """Those that made the same open choice each time that they ran, and what they chose."""
    found = {}
    for instruction in instructions:
        made = [
            (counts, bits)
            for (_, ran, counts), bits in model.tables.get(f"chosen!{id(instruction)}", {}).items()
            if ran
        ]
        if len(set(made)) == 1 and made[0][0]:
            bits = made[0][1]
            if instruction.op.opcode is table.FREEZE or is_quiet_nan(bits, instruction.type.bits):
                found[instruction] = bits
    return found


def _instructions(module: Module) -> list[Instruction]:
    return [each for function in module.functions.values() for each in function.instructions()]


def _pin(original: Module, copy: Module, chosen: Mapping[Instruction, int]) -> dict[str, str]:
    shown = {}
    for instruction, twin in zip(_instructions(original), _instructions(copy), strict=False):
        if instruction in chosen:
            twin.replace_all_uses_with(Constant(twin.type, chosen[instruction]))
            name = f"%{twin.name} = {twin.op.name}" if twin.name else twin.op.name
            shown[f"the choice of `{name}`"] = format_bits(chosen[instruction], twin.type)
    return shown


def replay(
    model: Model,
    source: Module,
    target: Module,
    name: str,
    chosen: Mapping[Instruction, int] = {},
    *,
    strict: bool = False,
) -> Replayed | None:
    """The difference that the interpreter sees, if any, first as it is and then with `chosen` pinned.

    With `strict`, the solver has not shown that every choice of the source fails, so none may matter.
    """
    try:
        example = Example(model, source, source.functions[name])
    except TooLarge:
        return None
    run, results = example.run, source.functions[name].signature.results
    for pinning in ({}, chosen) if chosen else ({},):
        one, other = example.prepared(source), example.prepared(target)
        pinned = _pin(source, one, pinning) | _pin(target, other, pinning)
        first, second = _Witness(one), _Witness(other)
        expected = first.watch(run)
        outcome = expected.outcome
        if (
            outcome.ending not in (Ending.VALUES, Ending.TRAP)
            or outcome.inconclusive
            or (strict and outcome.depends_on_choice)
        ):
            continue
        actual = second.watch(run)
        if actual.outcome.inconclusive:
            continue
        if found := difference(one, run, expected, actual) or _unseen_difference(first, second):
            if found.kind in ("ending", "results"):
                did = (describe(each.outcome, results, exact=True) for each in (expected, actual))
                found = Difference(found.kind, *did)
            return Replayed(recorded(one, run, expected), other, found.expected, found.actual, pinned)
    return None


def decide(
    ladder: Ladder, statement: Callable[[Reach], Statement], confirm: Callable[[Model], W | None]
) -> Finding[W]:
    """Climb over all inputs. If that finds a model, look for the plainest counterexample."""
    finding = ladder.climb(statement(Reach.ALL), confirm)
    if finding.verdict is Verdict.REFUTED or finding.unconfirmed:
        for reach in (Reach.PLAIN, Reach.SMALL) if finding.unconfirmed else (Reach.PLAIN,):
            plainer = ladder.climb(statement(reach), confirm, patient=finding.unconfirmed)
            if plainer.verdict is Verdict.REFUTED:
                return plainer
    return finding
