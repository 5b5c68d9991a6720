"""The value graph.

An instruction is the value that it defines, and operands point straight at values. Every edit
goes through the methods here, which keep each value's use list exact, so predecessors and callers
are read off the use lists and need no side table.

Debug records hang off the instruction that they precede, outside the instruction stream and the
use lists. No pass can see one by accident, so they cannot change the code that is generated.
A record is right or unavailable, never wrong. When an instruction is erased, the records that
mention it are rewritten in terms of its operands where that gives the same value.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias, cast

from assay.spec.ir.location import Location, Locations, best_location
from assay.spec.ir.types import CODE, LABEL, SEVERAL, VOID, Signature, Type
from assay.spec.ops.opcode import Form, OnPoison, Op, Role
from assay.spec.ops.table import CALL, EXTENSION_OF, PHI

Use = tuple["Instruction", int]  # a user, and the index of the operand


class Value:
    """Anything that can be an operand. `name` is a hint: the printer makes names unique."""

    __slots__ = ("debug_uses", "name", "type", "uses")

    def __init__(self, type: Type, name: str = "") -> None:
        self.type = type
        self.name = name
        self.uses: dict[Use, None] = {}  # an ordered set; read it, never write it
        self.debug_uses: dict[DebugRecord, None] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.type}>"

    @property
    def users(self) -> list[Instruction]:
        return list({user: None for user, _ in self.uses})

    def replace_all_uses_with(self, other: Value) -> None:
        if other is self:
            return
        for user, index in self.uses:
            user._operands[index] = other
        other.uses.update(self.uses)
        self.uses.clear()
        if self.debug_uses:
            for record in list(self.debug_uses):
                record.replace(self, other)


class Constant(Value):
    """A bit pattern. A host pointer can only be 0, `null`, and a fat pointer only all zeros.

    Constants are not interned: compare `type` and `bits`, or use `same_value`.
    """

    __slots__ = ("bits",)

    def __init__(self, type: Type, bits: int) -> None:
        self.type = type
        self.name = ""
        self.uses = {}
        self.debug_uses = None
        self.bits = bits & type.mask

    def __repr__(self) -> str:
        return f"<{self.type} {self.bits:#x}>"


class PoisonConstant(Value):
    """The operand `poison`."""

    __slots__ = ()


def same_value(x: Value, y: Value) -> bool:
    return x is y or (type(x) is Constant and type(y) is Constant and x.bits == y.bits and x.type is y.type)


class Direction(StrEnum):
    IN = "in"
    OUT = "out"
    INOUT = "inout"


class Parameter(Value):
    __slots__ = ("direction", "function")

    def __init__(self, function: Function, type: Type, name: str, direction: Direction | None = None) -> None:
        super().__init__(type, name)
        self.function = function
        self.direction = direction


class Result(Value):
    """One result of an instruction that has several."""

    __slots__ = ("index", "instruction")

    def __init__(self, instruction: Instruction, index: int, type: Type) -> None:
        super().__init__(type)
        self.instruction = instruction
        self.index = index


class Instruction(Value):
    """Operands follow the opcode's record. Where that says `...`, and for `attr`:

    | opcode | operands | `attr` |
    |---|---|---|
    | `phi` | value, block, value, block...; each predecessor once | |
    | `br` | target; or condition, if 1, if 0 | |
    | `switch` | value, default, a block per case | the cases' bit patterns, a tuple |
    | `call` | a `Function`, arguments | |
    | `call.indirect` | a `ptr<code>`, arguments | the source `Signature` that it expects |
    | `ret` | the results | |
    | `trap`, `check` | | the `TrapKind` |
    | `slot` | | its size in bytes |
    | `field` | | the `Field` |
    | `zload`, `sload` | | the `Type` in memory |
    | `gettag`, `settag` | | the capability's `Type` |

    `op`, `attr` and `locations` may be assigned. `type` is `VOID` with no result and `SEVERAL`
    with more than one.
    """

    __slots__ = (
        "_operands",
        "attr",
        "block",
        "debug",
        "locations",
        "next",
        "op",
        "operands",
        "prev",
        "several",
    )

    def __init__(
        self,
        op: Op,
        type: Type | Sequence[Type],
        operands: Iterable[Value] = (),
        attr: Any = None,
        locations: Locations = (),
        name: str = "",
    ) -> None:
        self.several: tuple[Result, ...] = ()
        if isinstance(type, Type):
            self.type = type
        elif len(type) > 1:
            self.type = SEVERAL
            self.several = tuple(Result(self, index, each) for index, each in enumerate(type))
        else:
            self.type = type[0] if type else VOID
        self.name = name
        self.uses = {}
        self.debug_uses = None
        self.op = op
        self.attr = attr
        self.locations = locations
        self.debug: tuple[DebugRecord, ...] = ()
        self.block: Block | None = None
        self.prev: Instruction | None = None
        self.next: Instruction | None = None
        self._operands = own = list(operands)
        self.operands: Sequence[Value] = own  # the same list, read-only
        for index, operand in enumerate(own):
            operand.uses[self, index] = None

    def __repr__(self) -> str:
        return f"<%{self.name} = {self.op.name} {self.type}>"

    @property
    def results(self) -> Sequence[Value]:
        return self.several or (() if self.type is VOID else (self,))

    @property
    def is_used(self) -> bool:
        return bool(self.uses) or any(result.uses for result in self.several)

    @property
    def location(self) -> Location | None:
        return best_location(self.locations)

    @property
    def is_by_lanes(self) -> bool:
        """Whether it computes on vectors, and does not just move them whole."""
        return self.op.on_poison is OnPoison.BY_LANE or (self.op.lanewise and self.type.is_vector)

    @property
    def form(self) -> Form:
        """The operation with its T and U. Only for opcodes that have a T."""
        opcode = self.op.opcode
        target = self.type if opcode.target else None
        if Role.T in opcode.operands:
            return Form(self.op, self.operands[opcode.operands.index(Role.T)].type, target)
        return Form(self.op, self.attr if opcode in EXTENSION_OF else self.type, target)

    # Operands.

    def set_operand(self, index: int, value: Value) -> None:
        """`index` is not negative."""
        use = (self, index)
        del self._operands[index].uses[use]
        self._operands[index] = value
        value.uses[use] = None

    def set_operands(self, values: Iterable[Value]) -> None:
        new = list(values)
        for index, operand in enumerate(self._operands):
            del operand.uses[self, index]
        self._operands[:] = new
        for index, operand in enumerate(new):
            operand.uses[self, index] = None

    def add_operand(self, value: Value) -> None:
        value.uses[self, len(self._operands)] = None
        self._operands.append(value)

    # Phis.

    @property
    def incoming(self) -> list[tuple[Value, Block]]:
        blocks = cast("list[Block]", self._operands[1::2])
        return list(zip(self._operands[::2], blocks, strict=True))

    def add_incoming(self, value: Value, block: Block) -> None:
        self.add_operand(value)
        self.add_operand(block)

    def incoming_index(self, block: Block) -> int:
        """The index of the value that comes from `block`. Fast however wide the phi is."""
        if len(self._operands) > len(block.uses):
            for user, index in block.uses:
                if user is self:
                    return index - 1
        return self._operands.index(block) - 1

    def value_from(self, block: Block) -> Value:
        return self._operands[self.incoming_index(block)]

    def remove_incoming(self, block: Block) -> None:
        """The last entry takes the place of the one removed."""
        index, operands = self.incoming_index(block), self._operands
        self.set_operand(index, operands[-2])
        self.set_operand(index + 1, operands[-1])
        for _ in range(2):
            last = operands.pop()
            del last.uses[self, len(operands)]

    # Calls.

    @property
    def callee(self) -> Function | None:
        """The function that a direct call calls; None for anything else."""
        return cast("Function", self._operands[0]) if self.op is CALL.bare else None

    @property
    def bindings(self) -> list[tuple[Parameter, Value]]:
        """A direct call's arguments, each with its formal."""
        return list(zip(cast("Function", self._operands[0]).params, self._operands[1:], strict=True))

    # Place.

    def insert_before(self, position: Instruction) -> Instruction:
        """Put this detached instruction before `position`, and before its debug records."""
        block = self.block = position.block
        assert block is not None
        self.prev, self.next = position.prev, position
        if position.prev is None:
            block.first = self
        else:
            position.prev.next = self
        position.prev = self
        return self

    def detach(self) -> Instruction:
        """Take it out of its block, to be inserted elsewhere. Its debug records stay behind."""
        block, before, after = self.block, self.prev, self.next
        assert block is not None
        if before is None:
            block.first = after
        else:
            before.next = after
        if after is None:
            block.last = before
            block.trailing_debug = self.debug + block.trailing_debug
        else:
            after.prev = before
            if self.debug:
                after.debug = self.debug + after.debug
        self.block = self.prev = self.next = None
        self.debug = ()
        return self

    def erase(self) -> None:
        """Remove it for good. Any remaining user must be erased too, as in a dead cycle."""
        if self.debug_uses or self.several:
            salvage(self)
        self.detach()
        self.set_operands(())


def definition(value: Value) -> Instruction | None:
    """The instruction that defines a value, if one does."""
    if type(value) is Instruction:
        return value
    return value.instruction if type(value) is Result else None


MOST_LEAVES_AND_NODES = 32  # a larger expression becomes unavailable


class Computed(NamedTuple):
    """A one-result operation on numbers, applied to expressions. If it fails, there is no value."""

    form: Form
    operands: tuple[Expression, ...]


Expression: TypeAlias = "Value | Computed"


def nodes(expression: Expression | None) -> Iterator[Expression]:
    if expression is not None:
        yield expression
        if isinstance(expression, Computed):
            for operand in expression.operands:
                yield from nodes(operand)


def substitute(expression: Expression, leaf: Callable[[Value], Expression]) -> Expression:
    if isinstance(expression, Computed):
        return Computed(expression.form, tuple(substitute(each, leaf) for each in expression.operands))
    return leaf(expression)


class DebugRecord:
    """Here, a source variable has this number as its value. `expression` is None if it is unavailable."""

    __slots__ = ("expression", "name", "type")

    def __init__(self, name: str, type: Type, expression: Expression | None) -> None:
        self.name = name
        self.type = type
        self.expression: Expression | None = None
        self.set(expression)

    @property
    def leaves(self) -> list[Value]:
        return [node for node in nodes(self.expression) if not isinstance(node, Computed)]

    def set(self, expression: Expression | None) -> None:
        for leaf in self.leaves:
            if leaf.debug_uses:
                leaf.debug_uses.pop(self, None)
        self.expression = expression
        for leaf in self.leaves:
            if leaf.debug_uses is None:
                leaf.debug_uses = {}
            leaf.debug_uses[self] = None

    def replace(self, old: Value, new: Expression | None) -> None:
        if new is None or self.expression is None:
            self.set(None)
            return
        expression = substitute(self.expression, lambda leaf: new if leaf is old else leaf)
        too_large = sum(1 for _ in nodes(expression)) > MOST_LEAVES_AND_NODES
        self.set(None if too_large else expression)


def salvage(instruction: Instruction) -> None:
    """Make every record independent of an instruction that is about to be erased or sunk."""
    op = instruction.op
    recomputable = (
        op.opcode.meaning is not None
        and not instruction.several
        and all(operand.type.is_number for operand in instruction.operands)
    )
    expression = Computed(instruction.form, tuple(instruction.operands)) if recomputable else None
    for result in instruction.results:
        for record in list(result.debug_uses or ()):
            record.replace(result, expression)


class Block(Value):
    """A linked list of instructions: phis, then the rest, then one terminator."""

    __slots__ = ("first", "function", "last", "locations", "runs", "trailing_debug")

    def __init__(self, function: Function, name: str = "") -> None:
        super().__init__(LABEL, name)
        self.function = function
        self.first: Instruction | None = None
        self.last: Instruction | None = None
        self.locations: Locations = ()
        self.runs = -1  # how often it has been entered, if that was counted
        self.trailing_debug: tuple[DebugRecord, ...] = ()  # wait for the next instruction appended

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self.instructions)

    @property
    def instructions(self) -> list[Instruction]:
        """A snapshot, so the block may be edited meanwhile. An erased instruction has no `block`."""
        found = []
        at = self.first
        while at is not None:
            found.append(at)
            at = at.next
        return found

    @property
    def phis(self) -> list[Instruction]:
        found = []
        at = self.first
        while at is not None and at.op.opcode is PHI:
            found.append(at)
            at = at.next
        return found

    @property
    def terminator(self) -> Instruction:
        assert self.last is not None
        return self.last

    @property
    def successors(self) -> list[Block]:
        """Each once, in operand order."""
        last = self.last
        if last is None or not last.op.terminator:
            return []
        return list({target: None for target in last.operands if type(target) is Block})

    @property
    def predecessors(self) -> list[Block]:
        """Each once."""
        return list({user.block: None for user, _ in self.uses if user.op.terminator and user.block})

    def append(self, instruction: Instruction) -> Instruction:
        instruction.block = self
        instruction.prev = self.last
        if self.last is None:
            self.first = instruction
        else:
            self.last.next = instruction
        self.last = instruction
        if self.trailing_debug:
            instruction.debug = self.trailing_debug + instruction.debug
            self.trailing_debug = ()
        return instruction

    def prepend(self, instruction: Instruction) -> Instruction:
        return instruction.insert_before(self.first) if self.first else self.append(instruction)


class DeferredBody(NamedTuple):
    """A body that a front end builds only when it is needed. It has no slots and makes no promises.

    `build` appends its blocks to a function, with the module's values replaced as a mapping says.
    """

    size: int  # about its number of instructions
    build: Callable[[Function, Mapping[Value, Value]], None]


_building = threading.RLock()


class Function(Value):
    """A function, or an `extern` if `external`. As an operand it is its `ptr<code>`.

    `signature` is always the source's. In the lowered stage the parameters, arguments and results
    are the words of its types. A `private` one is a tool's own: it has no index, and is only called directly.
    """

    __slots__ = ("_blocks", "deferred", "external", "locations", "params", "private", "pure", "signature")

    def __init__(
        self,
        name: str,
        signature: Signature,
        *,
        param_names: Sequence[str] = (),
        external: bool = False,
        pure: bool = False,
        private: bool = False,
    ) -> None:
        super().__init__(CODE, name)
        self.private = private
        self.signature = signature
        self.external = external
        self.pure = pure
        names = param_names or [""] * len(signature.params)
        self.params = [Parameter(self, *each) for each in zip(signature.params, names, strict=True)]
        self._blocks: list[Block] = []
        self.deferred: DeferredBody | None = None
        self.locations: Locations = ()

    @property
    def blocks(self) -> list[Block]:
        """The entry first; may be reordered freely after it. Use lists know only of bodies already built."""
        if self.deferred is not None:
            self._build()
        return self._blocks

    @blocks.setter
    def blocks(self, blocks: list[Block]) -> None:
        self._blocks = blocks

    def _build(self) -> None:
        """Aside, so that no other thread sees half a body."""
        with _building:
            if self.deferred is not None:
                aside = Function(self.name, self.signature)
                aside.params = self.params
                self.deferred.build(aside, {})
                for block in aside._blocks:
                    block.function = self
                self._blocks, self.deferred = aside._blocks, None

    @property
    def size(self) -> int:
        """Its number of instructions, or about that if the body is deferred."""
        deferred = self.deferred
        return deferred.size if deferred else sum(len(block.instructions) for block in self._blocks)

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    @property
    def callers(self) -> list[Instruction]:
        """The direct calls of this function."""
        return [user for user, index in self.uses if index == 0 and user.op is CALL.bare]

    def instructions(self) -> list[Instruction]:
        return [instruction for block in self.blocks for instruction in block.instructions]

    def add_block(self, name: str = "") -> Block:
        block = Block(self, name)
        self.blocks.append(block)
        return block

    def discard_body(self) -> None:
        """Break its cycles, so that it is freed now and the cycle collector need not search it."""
        for block in self._blocks:
            at, block.first, block.last = block.first, None, None
            while at is not None:
                at.set_operands(())
                following, at.prev, at.next, at.block = at.next, None, None, None
                at = following
        self._blocks = []

    def remove_blocks(self, dead: Collection[Block]) -> None:
        """Erase blocks that nothing else jumps to, and their entries in the phis that remain."""
        gone = set(dead)
        for block in dead:
            for successor in block.successors:
                if successor not in gone:
                    for phi in successor.phis:
                        phi.remove_incoming(block)
        for block in dead:
            for instruction in block.instructions:
                for record in instruction.debug:
                    record.set(None)
                instruction.debug = ()
                instruction.erase()
        self.blocks = [block for block in self.blocks if block not in gone]
