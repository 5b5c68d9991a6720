"""The value graph as a matcher sees it, with the answers that only the graph can give.

A matcher leaves its new instructions in `created`, outside any block, for the combiner to place.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from assay.fastimpl.analysis.facts import KnownFacts
from assay.fastimpl.rewrite.model import POINTER
from assay.spec.ir.graph import Constant, Instruction, Value, definition, same_value
from assay.spec.ir.module import Module
from assay.spec.ir.types import I1, SEVERAL, Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Stage, TrapKind

WINDOW = 32  # how far apart the instructions of a match within one block may be
MOST_USERS = 8
_MOST_OFFSETS = 4
_STEPS = (attrgetter("prev"), attrgetter("next"))


def _shape(value: Value) -> int | Op | None:
    if type(value) is Instruction:
        return value.op
    return value.bits if type(value) is Constant else None


class GraphView:
    """`anchor` is the instruction being matched. `gather` sets `roots` and `removed` if there are more."""

    anchor: Instruction

    def __init__(self, module: Module, disabled: frozenset[str]) -> None:
        self._module = module
        self._disabled = disabled
        self.lowered = module.stage is Stage.LOWERED
        self.known = KnownFacts()
        self.created: list[Instruction] = []
        self.roots: Sequence[Instruction] = ()
        self.removed: Sequence[Instruction] = ()  # in the order of the block
        self.rule: str | None = None
        self._gathered: tuple[Sequence[Instruction], Sequence[Instruction]] = (), ()
        # Attributes rather than methods, since these are what matching spends its time on.
        self.shape, self.same, self.constant, self.facts = _shape, same_value, Constant, self.known.fields
        self.operands: Callable[[Value], Any] = attrgetter("operands")
        self.type: Callable[[Value], Any] = attrgetter("type")
        self.loaded: Callable[[Value], Any] = attrgetter("attr")

    def fires(self, rule: str) -> bool:
        gathered, self._gathered = self._gathered, ((), ())
        if rule in self._disabled:
            return False
        self.rule = rule
        self.roots, self.removed = gathered
        return True

    def emit(self, op: Op, result: Type, *operands: Value, loaded: Type | None = None) -> Instruction:
        count = len(op.opcode.results)
        self.created.append(Instruction(op, result if count == 1 else [result] * count, operands, loaded))
        return self.created[-1]

    def trap(self, kind: TrapKind, result: Type) -> Value:
        self.created.append(Instruction(table.CHECK.bare, (), (Constant(I1, 0),), kind))
        return Constant(result, 0)

    def one_use(self, value: Value) -> bool:
        return len(value.uses) == 1

    def in_block(self, instructions: list[Instruction]) -> bool:
        """One use in another block, such as a loop's body, may run many times."""
        return all(each.block is self.anchor.block for each in instructions)

    def in_bounds(self, load: Instruction) -> bool:
        """A space never shrinks, and an access through a thin host pointer has nothing to check."""
        pointer = load.operands[0]
        if pointer.type.is_host:
            return True
        end = load.form.type.size
        for _ in range(_MOST_OFFSETS):
            if type(pointer) is not Instruction or pointer.op.opcode not in (table.OFFSET, table.ADDR):
                break
            end += self.known.of(pointer.operands[1]).umax
            if pointer.op.opcode is table.ADDR:
                return end <= self._module.spaces[pointer.type.space].size
            pointer = pointer.operands[0]
        return False

    def is_a(self, instruction: Instruction, op: Op, result: Type) -> bool:
        if instruction.op is not op:
            return False
        own = instruction.several[0].type if instruction.type is SEVERAL else instruction.type
        return own.is_pointer and not own.is_fat if result is POINTER else own is result

    def some_user(self) -> Op | None:
        for user, _ in self.anchor.uses:
            return user.op
        return None

    def users(self, steps: int) -> list[Instruction]:
        """The instructions so many uses above the anchor."""
        found = [self.anchor]
        for _ in range(steps):
            found = [user for each in found if len(each.uses) <= MOST_USERS for user in each.users]
        return found

    def nearby(self) -> Iterator[Instruction]:
        for step in _STEPS:
            at = step(self.anchor)
            for _ in range(WINDOW):
                if at is None:
                    break
                yield at
                at = step(at)

    def _span(self, members: set[Instruction]) -> list[Instruction] | None:
        """The block from the first member to the last, if nothing else in it has an effect."""
        missing = members - {self.anchor}
        sides = []
        for step in _STEPS:
            side: list[Instruction] = []
            reach = 0
            at = step(self.anchor)
            while missing and at is not None and len(side) < WINDOW and (at in missing or at.op.removable):
                side.append(at)
                if at in missing:
                    missing.remove(at)
                    reach = len(side)
                at = step(at)
            sides.append(side[:reach])
        return None if missing else [*reversed(sides[0]), self.anchor, *sides[1]]

    def gather(
        self,
        roots: list[Instruction],
        removed: list[Instruction],
        inner: list[Instruction],
        needed: list[Value],
    ) -> bool:
        """Whether the result may stand where the first removed instruction does, as its proof supposes.

        Every load must see the same memory, the inner operations that can fail must have run, and
        the `needed` values must exist.
        """
        gone = set(removed)
        if len(gone) < len(removed):
            return False
        if any(user not in gone for each in removed if each not in roots for user, _ in each.uses):
            return False
        span = self._span(gone | {each for each in inner if each.op.reads})
        if span is None:
            return False
        in_order = [each for each in span if each in gone]
        later = set(span[span.index(in_order[0]) :])
        if any(definition(each) in later for each in needed):
            return False
        if any(each in later for each in inner if not each.op.speculatable):
            return False
        self._gathered = roots, in_order
        return True
