"""Proving that machine code refines a function with loops, for every trip count.

The IR gets its looping callees inlined, and the code's calls are followed. Where the IR is cut is a guess:
code that is compiled as it is written starts its loops at the headers, and for optimised code the JIT's
passes show where they will start.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, takewhile
from typing import Any

from assay.fastimpl.compiler import optimise
from assay.proofs.certify.machine.environment import MachineEnvironment
from assay.proofs.certify.machine.executor import Code, MachineRun
from assay.proofs.certify.machine.segments import STACK, MachineSide, SegmentRunner
from assay.proofs.certify.machine.value_sets import ValueSets
from assay.proofs.certify.refinement import MachineRefinement
from assay.proofs.core.open_choices import Instantiation
from assay.proofs.core.refinement import ObjectView, Refinement
from assay.proofs.core.solving.solver import Solver
from assay.proofs.core.state.environment import Assumed
from assay.proofs.core.state.execution import Behaviour, State
from assay.proofs.core.state.memory import Address, Byte, Bytes, address
from assay.proofs.core.state.values import Object, OutsideModel
from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import FALSE, Node, Truth, cone
from assay.proofs.core.terms.samples import Samples
from assay.proofs.ir.refinement import IrRefinement
from assay.proofs.loops.attempts import PACINGS, Attempts
from assay.proofs.loops.calls import CallGraph, inline_all, working_copy
from assay.proofs.loops.control_flow import cuts_after_tests, cuts_named_like, headers, name_apart
from assay.proofs.loops.functions import FunctionProduct, going_on
from assay.proofs.loops.product import (
    Configuration,
    Cuts,
    Guess,
    Location,
    Memory,
    MemoryKey,
    Segment,
    Side,
    Start,
)
from assay.proofs.loops.segments import FunctionSide
from assay.spec.abi.image import Symbol
from assay.spec.ir.graph import Block
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type

_LARGEST_SLOT = 512  # bytes, whose place in the stack is guessed

Pairing = Callable[[Block, int], bool]  # whether a block's code seems to start at an offset


def is_optimised(body: Symbol) -> bool:
    """A hint: the JIT names such a body as the IR does, and its baseline code otherwise."""
    return body.name.startswith("@")


class _MemoryRefinement(IrRefinement):
    """Between an object of the IR and the code's bytes for it, with their shadow."""

    def __init__(self, environment: MachineEnvironment, state: State, shadow: Bytes) -> None:
        super().__init__(going_on(state), going_on(state))
        self._is_tagged = partial(environment.is_tagged, shadow)

    def _byte(self, x: Byte, y: Byte) -> Truth:
        return self.a.either(x.poison, self.a.unless(self.a.same(x.bits, y.bits), x.known(self.a)))

    def target_tag(self, object: Object, theirs: ObjectView, at: Address, type: Type) -> Truth:
        return self._is_tagged(at, type)


class MachineProduct(FunctionProduct):
    environment: MachineEnvironment
    target: MachineSide

    def __init__(
        self,
        source: FunctionSide,
        target: MachineSide,
        pairing: Pairing,
        assumed: Assumed,
        solver: Solver,
        a: Terms,
    ) -> None:
        super().__init__(MachineEnvironment(a, source.module, target.code.image, assumed), source, target)
        self._pairing = pairing
        self._solver = solver
        self._depth = 0

    def segments(
        self, start: Start | None, rounds: Sequence[int], given: Truth, samples: Samples
    ) -> tuple[Segment, Segment]:
        source = self.segment(self.source, start, rounds[0])
        relevant = self.a.unless(self.a.both(self.premise, given), source.undefined)
        guesses = ValueSets(self.a.graph, samples, self._solver, relevant)
        runner = SegmentRunner(self.environment, self.target, source.run.state, guesses, start)
        target = runner.segment(self.source.function, self.arguments)
        self._depth = max(self._depth, runner.memory.depth)
        return source, target

    def choices(self, source: Segment, target: Segment, samples: Samples) -> Mapping[Node, Any]:
        return Instantiation(source.run.state, target.run.memory.state, samples).images

    def refinement(self, source: Behaviour, target: MachineRun) -> Refinement:
        return MachineRefinement(self.environment, source, target)

    def are_alike(self, cuts: Cuts) -> bool:
        return self._pairing(cuts[0], cuts[1].at)

    def assumptions(self, truths: Sequence[Truth]) -> Truth:
        return self.environment.placement(cone(truths), self._depth)

    # Memory.

    def any_memory(self, key: MemoryKey, label: str, epoch: Node, is_steady: bool) -> Memory:
        """The IR's tags are those that some shadow stands for, and the code may then share that."""
        memory = super().any_memory(key, label, epoch, is_steady)
        memory.contents.shadow = self.environment.shadow(label, epoch)
        return memory

    def relation(self, side: Side, memory: Memory) -> Refinement:
        if side is self.source:
            return super().relation(side, memory)
        return _MemoryRefinement(self.environment, self.between, memory.contents.shadow)

    def stand_in(self, object: Object, shared: Memory, own: Memory) -> Memory:
        """Where the IR has poison, the code has bytes of its own."""
        a, ours, theirs = self.a, shared.contents, own.contents
        is_tagged = object in self.environment.tagged
        if ours.bytes(self.anywhere).poison is FALSE and not is_tagged:
            return shared

        def read(at: Address) -> Byte:
            byte = ours.bytes(at)
            return (
                byte
                if byte.poison is FALSE
                else Byte(a.choose(byte.poison, theirs.bytes(at).bits, byte.bits))
            )

        return self.memory(read, ours.tags, ours.shadow or theirs.shadow)

    def _slots(
        self, made: Configuration, changing: Collection[Any]
    ) -> Iterator[tuple[Object, dict[int, Byte]]]:
        """Those that a round may change, each with its numbers' bytes."""
        a, side = self.a, self.source
        for slot, object in side.slots.items():
            if slot in side.variables:
                cells = [
                    Location(side, cell, 0)
                    for cell in side.variables[slot]
                    if not (cell.type.is_pointer or cell.type.is_vector)
                ]
                numbers = {cell.holder: made.words[cell] for cell in cells if cell in changing}
                if len(side.variables[slot]) > 1 or any(cell.offset % 8 for cell in side.variables[slot]):
                    yield object, {
                        cell.offset + at: Byte(a.byte(numbers[cell].bits, at), numbers[cell].poison)
                        for cell in side.variables[slot]
                        if cell in numbers
                        for at in range(cell.type.size)
                    }  # fmt: skip
            elif (side, object) in changing and object.size.data <= _LARGEST_SLOT:
                read = made.memories[side, object].contents.bytes
                yield object, {at: read(address(a, a.word(at, 64))) for at in range(object.size.data)}

    def facts(
        self, start: Configuration, made: Configuration, changing: Collection[Any]
    ) -> Iterator[tuple[Guess, Callable[[], Truth]]]:
        """Each place in the stack at which a slot may lie, and which a round may write."""
        yield from super().facts(start, made, changing)
        a = self.a

        def word(at: int) -> Location:
            return Location(self.target, (STACK, at & -8))

        def lies_at(place: int, bytes: Mapping[int, Byte]) -> Truth:
            return a.all_of(
                a.either(x.poison, a.same(x.bits, a.byte(made.words[word(place + at)].bits, at % 8)))
                for at, x in bytes.items()
            )

        for slot, bytes in self._slots(made, changing):
            for place in takewhile(lambda at: word(at) in made.words, count(-8, -8)):
                words = {word(place + at) for at in bytes}
                if words <= made.words.keys() and any(each in changing for each in words):
                    yield Guess(slot, place, True), partial(lies_at, place, bytes)


def inlined(module: Module, name: str, summarised: Collection[str] = ()) -> tuple[Module, dict[Block, Block]]:
    """A copy in which the function has no other callee that loops, and the originals of its blocks."""
    graph, function = CallGraph(module), module.functions[name]
    graph.refuse_gettag(function)
    followed = graph.below(function, summarised)
    if any(graph.recurs(each) for each in followed):
        raise OutsideModel("it does not cover this recursion in machine code")
    copy = working_copy(graph, module, name)
    looping = {copy.functions[each.name] for each in followed if graph.repeats(each)}
    originals = {
        block: original
        for each in (function, *followed)
        for block, original in zip(copy.functions[each.name].blocks, each.blocks, strict=True)
    }
    originals |= {block: originals[x] for block, x in inline_all(copy.functions[name], looping).items()}
    if not looping.isdisjoint(CallGraph(copy).below(copy.functions[name], summarised)):
        raise OutsideModel("it does not cover an indirect call of a function that loops")
    for each in looping:
        each.discard_body()
        each.external = True
    name_apart([copy.functions[name]])
    return copy, originals


def _guesses_at_cuts(module: Module, name: str, code: Code) -> Iterator[dict[bool, list[Block]]]:
    function, kinds = (
        module.functions[name],
        {is_optimised(each) for each in code.image.symbols if each.function},
    )
    plain = {False: headers(function)} if False in kinds else {}
    if True not in kinds:
        yield plain
        return
    yield plain | {True: cuts_named_like(function, headers(optimise(module).functions[name]))}
    yield plain | {True: headers(function)}
    yield plain | {True: cuts_after_tests(function)}


def _product(
    module: Module,
    name: str,
    code: Code,
    starts: Mapping[bool, list[Block]],
    assumed: Assumed,
    solver: Solver,
    a: Terms,
) -> MachineProduct:
    """`starts` has the IR's cuts for the loops of optimised code, and for the others."""

    def pairing(block: Block, at: int) -> bool:
        body = code.body_at(at)
        return body is not None and block in starts.get(is_optimised(body), ())

    cuts = list(dict.fromkeys(block for each in starts.values() for block in each))
    source = FunctionSide(module, name, cuts, {}, is_target=False)
    return MachineProduct(source, MachineSide(code), pairing, assumed, solver, a)


def induce(module: Module, name: str, code: Code, assumed: Assumed, attempts: Attempts) -> bool:
    """Whether the function's entry is proved."""
    source, guesses = inlined(module, name)[0], list[dict[bool, list[Block]]]()
    for starts in _guesses_at_cuts(source, name, code):
        if starts in guesses:
            continue
        guesses.append(starts)
        product = partial(_product, source, name, code, starts, assumed, attempts.clock)
        if any(attempts.succeeds(product, pacing) for pacing in PACINGS[len(starts) - 1 : 2]):
            return True
    return False
