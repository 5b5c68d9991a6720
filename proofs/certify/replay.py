"""Replaying inputs on the interpreter and on the very bytes. Nothing is called refuted without this."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy

from assay.proofs.certify.machine.environment import HIGHEST, LOWEST, private_regions
from assay.proofs.core.replay.interpreted import Replayed, outcomes
from assay.proofs.core.replay.memory_limit import TooLarge, limited_interpreter
from assay.proofs.core.replay.model_run import MOST_GROWTH, ModelRun
from assay.proofs.core.terms.samples import Model
from assay.runtime.compiled import observe_image
from assay.spec.abi.image import Image
from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.storage import Pointer
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Instruction
from assay.spec.ir.module import PAGE, Data, Global, Module
from assay.spec.ir.types import I64, spell_name
from assay.spec.ops import table
from assay.spec.run.assertions import Run
from assay.spec.run.data import Datum, Marker
from assay.spec.run.outcome import ExternalCall, Observation
from assay.spec.run.record import recorded
from assay.spec.run.refine import comparable, difference
from assay.spec.run.script import observe


class _Work(Watcher):
    """Fuel, and more for each instruction whose code takes time in proportion to some length."""

    done = 0

    def executing(self, instruction: Instruction, view: View) -> None:
        self.done += max(len(instruction.operands), 1)

    def executed(self, instruction: Instruction, view: View) -> None:
        if instruction.op.opcode in (table.COPY, table.FILL):
            length = view.datum(instruction.operands[2])
            assert isinstance(length, int)
            self.done += length


class _FarPointers(Watcher):
    """Whether a call or a return passes a pointer so far before its object that its address may be 0."""

    seen = False

    def executing(self, instruction: Instruction, view: View) -> None:
        if instruction.op.opcode in (table.CALL, table.RET):
            pointers = (view.raw(each) for each in instruction.operands if each.type.is_host)
            self.seen |= any(
                isinstance(each, Pointer) and LOWEST <= -I64.signed(each.words[0]) <= HIGHEST
                for each in pointers
            )


def _interpreted(module: Module, run: Run, fuel: int) -> Observation:
    return observe(limited_interpreter(module, fuel), [run], memory=True)[0]


def _is_brief(module: Module, run: Run, fuel: int) -> bool:
    """Whether right code is sure to finish the run within the emulator's budget."""
    work = _Work()
    observe(Interpreter(module, fuel, work), [run])
    return work.done <= fuel


def _may_give_address_zero(module: Module, run: Run, fuel: int) -> bool:
    far_pointers = _FarPointers()
    observe(Interpreter(module, fuel, far_pointers), [run])
    return far_pointers.seen


def _with_nulls_as_pointers(expected: Observation, actual: Observation) -> Observation:
    """`actual`, with a pointer wherever it has 0 and one is expected."""

    def read(wanted: Sequence[Datum], got: Sequence[Datum]) -> tuple[Datum, ...]:
        pointers = {at for at, each in enumerate(wanted) if each is Marker.POINTER}
        return tuple(Marker.POINTER if at in pointers and each == 0 else each for at, each in enumerate(got))

    calls = (each.args for each in expected.events if isinstance(each, ExternalCall))
    events = tuple(
        each._replace(args=read(next(calls, ()), each.args)) if isinstance(each, ExternalCall) else each
        for each in actual.events
    )
    values = read(expected.outcome.values, actual.outcome.values)
    return actual._replace(outcome=actual.outcome._replace(values=values), events=events)


def _cold_and_hot(module: Module, image: Image) -> Iterator[Module]:
    """Tiered code is run again with its counters high, so that each function is optimised from the start."""
    yield module
    for name, place in private_regions(image, module).items():
        hot, counters = copy(module), Global(name, place.reserved)
        counters.data.append(Data(0, b"\x7f" * counters.size))
        hot.globals = module.globals | {name: counters}
        yield hot


def replay(
    source: Module, compiled: Module, name: str, image: Image, on: str, model: Model, fuel: int
) -> Replayed | bool:
    """The difference that a plain model shows, or else whether the runs ended.

    `source` may have preconditions. A space that has grown is declared at that size, which leaves its place
    in the context as it was.
    """
    variables, grown, sizes = dict(model.variables), source, dict[str, str]()
    for label, space in source.spaces.items():
        growth = variables.pop(f"growth!{label}", 0)
        if 0 < growth <= min(space.max - space.size, MOST_GROWTH) and not (space.paged and growth % PAGE):
            grown = copy_module(source) if grown is source else grown
            grown.spaces[label].size += growth
            sizes[f"the size of @{spell_name(label)}"] = str(space.size + growth)
    try:
        example = ModelRun(Model(variables, model.tables), grown, grown.functions[name], fuel)
        if not comparable(expected := _interpreted(grown, example.run, fuel)):
            return not expected.outcome.inconclusive
        for loaded in _cold_and_hot(grown, image):
            actual = observe_image(loaded, image, [example.run], on, fuel=fuel, memory=True)[0]
            found = difference(grown, example.run, expected, actual)
            if found and _may_give_address_zero(grown, example.run, fuel):
                found = difference(grown, example.run, expected, _with_nulls_as_pointers(expected, actual))
            if found:
                break
        if found is None or (found.kind == "hang" and not _is_brief(grown, example.run, fuel)):
            return found is None
        inputs = example.inputs() | sizes
        if grown is not source:  # what is saved must grow the space itself
            example = ModelRun(model, source, source.functions[name], fuel)
        saved = example.prepared(compiled)
        asserted = recorded(
            saved, example.run, _interpreted(saved, example.run, fuel + len(sizes) * MOST_GROWTH)
        )
    except TooLarge:
        return True
    return Replayed(asserted, saved, *outcomes(found, source.functions[name], expected, actual), inputs)
