"""Structured control, straight into SSA.

The operand stack and the locals hold IR values. A branch records what it carries to its label: the
label's operands, and the locals that `liveness` names. A block's phis are made at its end, where
the records differ. A loop's are made at its start, and the branches fill them in. No local is
copied or looked up along a path, so the work is the size of the input and of those records.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from assay.bridges.wasm.binary.bodies import LocalTypes
from assay.bridges.wasm.binary.code import read_body
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.types import FunctionType, in_ir
from assay.bridges.wasm.refusal import Budget
from assay.bridges.wasm.translate import liveness, phis
from assay.bridges.wasm.translate.items import Cell, Locator, Scope
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Value
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Space
from assay.spec.ir.types import I1, I32, I64, VOID, Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, TrapKind

_BR, _PHI, _ZEXT, _NOT_EQUAL = table.BR.bare, table.PHI.bare, table.ZEXT.bare, table.OPS["icmp.ne"]
BEYOND = 1 << 40  # a 64-bit address or count is cut down to this: out of any bounds, and far from wrapping


class _Locals(dict[int, Value]):
    def __init__(self, types: LocalTypes) -> None:
        super().__init__()
        self._types = types

    def __missing__(self, index: int) -> Value:
        return Constant(in_ir(self._types[index]), 0)


class _Label:
    """`alternative` is an `if` whose second arm has not begun: its block, operands and locals."""

    __slots__ = ("alternative", "arity", "block", "carried", "edges", "height", "loop_phis")

    def __init__(self, block: Block, arity: int, height: int, carried: Sequence[int]) -> None:
        self.block = block
        self.arity = arity
        self.height = height
        self.carried = carried
        self.edges: list[tuple[Block, list[Value]]] = []
        self.loop_phis: list[Instruction] | None = None
        self.alternative: tuple[Block, list[Value], dict[int, Value]] | None = None


class Control:
    """The state of one function's translation. `block` means nothing while `reachable` is false."""

    def __init__(
        self,
        scope: Scope,
        place: int,
        locator: Locator,
        budget: Budget,
        into: Function,
        symbols: Mapping[Value, Value],
    ) -> None:
        self.scope = scope
        self.symbols = symbols
        body = scope.binary.bodies[place]
        self.code = read_body(scope.binary, body)
        self.place = place
        self.index = scope.binary.first_body + place
        self.signature = scope.functions[self.index].signature  # `function` has another if it is a step
        self.function = into
        self.operator, _, self.at = self.code[0]
        self.stack: list[Value] = []
        self.locals = _Locals(LocalTypes(self.signature.params, body))
        self.restart: tuple[Block, list[Instruction]] | None = None  # where it jumps to call itself
        self.block = self.function.add_block()
        self.reachable = True
        self.pointers: dict[tuple[int, Value], Value] = {}  # by memory and address; all dominate `block`
        self._locator = locator
        self._budget = budget
        self._constructs = liveness.analyse(body, self.code, budget)
        self._labels = [_Label(Block(self.function), len(self.signature.results), 0, ())]
        self._phis: list[Instruction] = []
        self._conversions: list[Instruction] = []

    def here(self) -> Locations:
        return self._locator(self.place, self.at)

    def emit(self, op: Op, type: Type | Sequence[Type], *operands: Value, attr: Any = None) -> Instruction:
        return self.block.append(Instruction(op, type, operands, attr, self.here() if op.traps else ()))

    def symbol(self, own: Value) -> Value:
        return self.symbols.get(own, own)

    def widened(self, value: Value, shift: int = 0) -> Value:
        """An address or a count as an i64 number of bytes, to which others can be added without wrapping."""
        if type(value) is Constant:
            return Constant(I64, min(value.bits, BEYOND) << shift)
        if value.type is I64:
            wide = self.emit(table.UMIN.bare, I64, value, Constant(I64, BEYOND))
        else:
            wide = self.emit(_ZEXT, I64, value)
        return self.emit(table.SHL.bare, I64, wide, Constant(I64, shift)) if shift else wide

    def pointer(self, space: Space, offset: Value) -> Value:
        return self.emit(table.ADDR.bare, pointer(space.name), self.symbol(space), offset)

    def cell(self, cell: Cell) -> Value:
        return self.pointer(cell.space, Constant(I64, cell.offset))

    def read(self, cell: Cell, type: Type = I64) -> Value:
        return self.emit(table.LOAD.bare, type, self.cell(cell))

    def pop_address(self, immediate: tuple[int, int, int]) -> Value:
        memory, _, offset = immediate
        space, address, offset = self.scope.memories[memory].space, self.stack.pop(), min(offset, BEYOND)
        if type(address) is Constant:
            return self.cell(Cell(space, min(address.bits, BEYOND) + offset))
        if address.type is I64 and not offset:
            return self.pointer(space, address)
        base = self.pointers.get((memory, address))
        if base is None:
            base = self.pointers[memory, address] = self.pointer(space, self.widened(address))
        return self.emit(table.OFFSET.bare, base.type, base, Constant(I64, offset)) if offset else base

    def take(self, count: int) -> list[Value]:
        start = len(self.stack) - count
        taken = self.stack[start:]
        del self.stack[start:]
        return taken

    def convert(self, op: Op, type: Type, value: Value) -> Value:
        """For the stack's sake. It is dropped if every user looks through it."""
        self._conversions.append(self.emit(op, type, value))
        return self._conversions[-1]

    def push_flag(self, flag: Value) -> None:
        self.stack.append(self.convert(_ZEXT, I32, flag))

    def pop_flag(self) -> Value:
        value = self.stack.pop()
        if type(value) is Instruction and value.op is _ZEXT and value.operands[0].type is I1:
            return value.operands[0]
        return self.emit(_NOT_EQUAL, I1, value, Constant(I32, 0))

    def begin(self, block: Block, *, continues: bool = False) -> None:
        """`continues` says that the block which has just ended dominates this one."""
        self.function.blocks.append(block)
        self.block, self.reachable = block, True
        if not continues:
            self.pointers = {}

    def fork(self, flag: Value) -> Block:
        """Go on where the flag is set, and give the block, not yet begun, for where it is clear."""
        first, second = Block(self.function), Block(self.function)
        self.emit(_BR, VOID, flag, first, second)
        self.begin(first, continues=True)
        return second

    def trap_unless(self, flag: Value, kind: TrapKind) -> None:
        passed, failed = Block(self.function), self.function.add_block()
        self.emit(_BR, VOID, flag, passed, failed)
        failed.append(Instruction(table.TRAP.bare, VOID, (), kind, self.here()))
        self.begin(passed, continues=True)

    def _carried(self, label: _Label) -> list[Value]:
        self._budget.spend(self.at, label.arity + len(label.carried))
        return [*self.stack[len(self.stack) - label.arity :], *map(self.locals.__getitem__, label.carried)]

    def _receive(self, label: _Label, values: Sequence[Value]) -> None:
        self.stack[label.height :] = values[: label.arity]
        self.locals.update(zip(label.carried, values[label.arity :], strict=True))

    def _edge(self, depth: int) -> Block:
        """Record an edge from the present block, which has at most one to each label."""
        label = self._labels[-1 - depth]
        if label.loop_phis is None:
            label.edges.append((self.block, self._carried(label)))
        else:
            for phi, value in zip(label.loop_phis, self._carried(label), strict=True):
                phi.add_incoming(value, self.block)
        return label.block

    def phi(self, values: Sequence[Value], sources: Sequence[Block]) -> Instruction:
        operands = [operand for pair in zip(values, sources, strict=True) for operand in pair]
        self._phis.append(self.emit(_PHI, values[0].type, *operands))
        return self._phis[-1]

    def _open(self, immediate: FunctionType | int) -> _Label:
        params, results = self.scope.binary.block_type(immediate).signature
        arity = len(params if self.operator.family is Family.LOOP else results)
        carried = self._constructs[self.at].carried
        self._labels.append(_Label(Block(self.function), arity, len(self.stack) - len(params), carried))
        return self._labels[-1]

    # The operators.

    def open_block(self, immediate: FunctionType | int) -> None:
        self._open(immediate)

    def open_loop(self, immediate: FunctionType | int) -> None:
        label, source = self._open(immediate), self.block
        self.emit(_BR, VOID, label.block)
        self.begin(label.block, continues=True)
        label.loop_phis = [self.phi([value], [source]) for value in self._carried(label)]
        self._receive(label, label.loop_phis)

    def open_if(self, immediate: FunctionType | int) -> None:
        flag = self.pop_flag()
        label = self._open(immediate)
        restored = {index: self.locals[index] for index in self._constructs[self.at].restored}
        label.alternative = self.fork(flag), self.stack[label.height :], restored

    def otherwise(self, _: object = None) -> None:
        label = self._labels[-1]
        assert label.alternative is not None
        if self.reachable:
            self.emit(_BR, VOID, self._edge(0))
        block, self.stack[label.height :], restored = label.alternative
        label.alternative = None
        self.locals.update(restored)
        self.begin(block)

    def end(self, _: object) -> None:
        label = self._labels[-1]
        if label.alternative is not None:
            self.otherwise()
        if label.edges:
            if self.reachable:
                self.emit(_BR, VOID, self._edge(0))
            self.begin(label.block)
            sources = [source for source, _ in label.edges]
            columns = zip(*(values for _, values in label.edges), strict=True)
            self._receive(label, [phis.sole_value(each) or self.phi(each, sources) for each in columns])
        self._labels.pop()

    def br(self, depth: int) -> None:
        if depth == len(self._labels) - 1:
            self.leave()
        else:
            self.emit(_BR, VOID, self._edge(depth))
            self.reachable = False

    def _branch_if(self, flag: Value, depth: int) -> None:
        following = Block(self.function)
        self.emit(_BR, VOID, flag, self._edge(depth), following)
        self.begin(following, continues=True)

    def br_if(self, depth: int) -> None:
        self._branch_if(self.pop_flag(), depth)

    def br_on_null(self, depth: int) -> None:
        reference = self.stack.pop()
        self._branch_if(self.emit(table.OPS["icmp.eq"], I1, reference, Constant(I64, 0)), depth)
        self.stack.append(reference)

    def br_on_non_null(self, depth: int) -> None:
        self._branch_if(self.emit(_NOT_EQUAL, I1, self.stack[-1], Constant(I64, 0)), depth)
        self.stack.pop()

    def br_table(self, depths: list[int]) -> None:
        index, default = self.stack.pop(), depths[-1]
        targets = {depth: self._edge(depth) for depth in dict.fromkeys(depths)}
        cases = {case: targets[depth] for case, depth in enumerate(depths) if depth != default}
        if cases:
            self.emit(table.SWITCH.bare, VOID, index, targets[default], *cases.values(), attr=tuple(cases))
        else:
            self.emit(_BR, VOID, targets[default])
        self.reachable = False

    def leave(self, _: object = None) -> None:
        self.emit(table.RET.bare, VOID, *self.take(len(self.signature.results)))
        self.reachable = False

    def unreachable(self, _: object) -> None:
        self.emit(table.TRAP.bare, VOID, attr=TrapKind.USER)
        self.reachable = False

    def finish(self) -> None:
        if self.reachable:
            self.leave()
        phis.prune(self._phis)
        for conversion in self._conversions:
            if not conversion.uses:
                conversion.erase()
