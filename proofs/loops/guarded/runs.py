"""Running the rounds of a guarded loop and of its original, so that both arrive at the same terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from assay.proofs.core.state.execution import State
from assay.proofs.core.state.memory import Address
from assay.proofs.core.state.paths import Path
from assay.proofs.core.state.values import Object, OutsideModel
from assay.proofs.core.terms.node import FALSE, Node, Truth
from assay.proofs.ir.access import Accesses, Place
from assay.proofs.ir.executor import Values
from assay.proofs.loops.blocks import CutExecutor
from assay.proofs.loops.product import Arrival, Configuration
from assay.proofs.loops.segments import FunctionSide
from assay.proofs.loops.simulation import NotInductive
from assay.spec.ir.graph import Block, Instruction
from assay.spec.ops import table
from assay.spec.ops.opcode import Op

IDEMPOTENT = tuple(table.OPS[name] for name in ("and", "or", "smin", "smax", "umin", "umax"))
ASSOCIATIVE = (table.XOR.bare, *IDEMPOTENT)  # and commutative; a sum has a normal form already

Rebased = Callable[[Node], Node]
Parts = dict[Op, dict[Node, tuple[Node, Node]]]  # the operands that gave each result of such an operation


class Stop(NamedTuple):
    path: Path
    known: Values


class _Rebasing(Accesses):
    """It takes each address to be what `rebased` says. `doubts` has the truths that this is wrong.

    `within` has the truth that a base points into an object, and `checked` those of accesses that may trap.
    """

    def __init__(self, state: State, rebased: Rebased) -> None:
        super().__init__(state)
        self._rebased = rebased
        self.doubts: list[Truth] = []
        self.within: dict[tuple[Object, Node], Truth] = {}
        self.checked: set[Node] = set()

    def _differences(self, base: Node, guess: Node) -> list[Truth]:
        """For a widened index, they say that the guess has other low bits, or that the index wraps."""
        g, index = self._a.graph, self._a.graph.narrow(base)
        if guess is base or index.width == 64:
            return [g.negate(g.equal(base, guess))]
        wraps = g.below(g.word((1 << index.width) - 1, 64), guess)
        return [g.negate(g.equal(index, g.extract(guess, 0, index.width))), wraps]

    def _reach(self, path: Path, op: Op, place: Place, size: Node, write: bool) -> tuple[Path, Address]:
        a, pointer = self._a, place.pointer
        _, base, offset = a.split(pointer.bits)
        guess = self._rebased(base)
        self.doubts += (a.unless(each, pointer.poison) for each in self._differences(base, guess))
        place = place._replace(pointer=pointer._replace(words=(a.graph.add(guess, offset),)))
        path, at = super()._reach(path, op, place, size, write)
        self.checked.update([base] if op.traps else ())
        for object, truth in self._objects(place).items():
            before = self.within.get((object, at.base), FALSE)
            self.within[object, at.base] = a.either(before, a.unless(truth, pointer.poison))
        return path, at


class Run(CutExecutor):
    """Each block of `forced` goes on to its value there, whatever its branch says."""

    memory: _Rebasing

    def __init__(
        self,
        side: FunctionSide,
        state: State,
        parts: Parts,
        rebased: Rebased,
        forced: Mapping[Block, Block],
    ) -> None:
        super().__init__(state.environment, side.module, 0)
        self.side, self.state, self.memory = side, state, _Rebasing(state, rebased)
        self._parts, self._forced = parts, forced
        self.computed: Values = {}
        self.stops: dict[Block, Stop] = {}  # in the last round

    def _straight(self, path: Path, block: Block, known: Values, slots: list[Object]) -> Path:
        path = super()._straight(path, block, known, slots)
        self.computed |= known
        for each in (each for each in block if each.op in ASSOCIATIVE and not path.dead):
            columns = (self._value(known, value).words for value in (each, *each.operands))
            for result, x, y in zip(*columns, strict=True):
                if result.id > max(x.id, y.id):
                    self._parts[each.op][result] = x, y
        return path

    def _edges(self, path: Path, last: Instruction, known: Values) -> Iterator[tuple[Path, Block]]:
        if last.block is not None and last.block in self._forced:
            return iter([(path, self._forced[last.block])])
        return super()._edges(path, last, known)

    def arrival(self, path: Path, block: Block, rounds: int, known: Values) -> Arrival:
        events = self.state.event_count.get(path)
        return Arrival(block, rounds, path.truth, events, Stop(path, dict(known)), Configuration({}, {}))

    def run(self, start: Block, known: Values, rounds: int = 1) -> Run:
        arrivals, _ = self.run_to_cuts(self.state.root, start, dict(known), rounds)
        self.stops = {each.cut: each.run for each in arrivals if each.rounds == rounds}
        if self.state.outside:
            raise OutsideModel(next(iter(self.state.outside)))
        return self

    def stop(self, block: Block) -> Stop:
        if block not in self.stops:
            raise NotInductive(f"`{block.name}` is not reached when it should be")
        return self.stops[block]
