"""From a lowered function's graph into the buffer.

Blocks are emitted in reverse postorder with each loop together, so every operand points backwards.
Poison becomes 0. A comparison of type `flow` is emitted at each instruction that it steers.
Locations reach only the trap sites, and debug records are never read.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

from assay.fastimpl.analysis.loops import Loops
from assay.fastimpl.config import Config
from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, NONE, Buffer, Cases
from assay.fastimpl.linear.fold import Folder
from assay.fastimpl.linear.lanes import LaneMoves
from assay.fastimpl.linear.memory import Memory, Spaces, Writes, busiest_space
from assay.fastimpl.linear.numbers import Numbers
from assay.fastimpl.linear.ops import I1, I64, TYPE_CODES, VOID
from assay.fastimpl.linear.rules import Rules
from assay.fastimpl.linear.vectors import Vectors
from assay.spec.abi.layout import SPECIAL_AT, layout_of
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ir.module import Global, Module, Space
from assay.spec.ir.types import FLOW, Signature
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Opcode, TrapKind

_SLOT_ALIGNMENT = 8


class Unit(NamedTuple):
    """What the functions of one module share."""

    spaces: Spaces
    config: Config
    functions: Sequence[Function]  # by index, less one
    indices: dict[Function, int]
    signatures: dict[Signature, int]  # numbered from 1

    @classmethod
    def of(cls, module: Module, config: Config, guarded: Space | None = None) -> Unit:
        functions = list(module.functions.values())
        signatures = dict.fromkeys(function.signature for function in functions)
        layout = layout_of(module, config.options.guard_pages)
        spaces = Spaces(module, layout, None if layout.paged else guarded or busiest_space(module))
        numbered = {signature: number for number, signature in enumerate(signatures, 1)}
        return cls(spaces, config, functions, module.function_indices(), numbered)


class _References(dict[Value, int]):
    """Each value's reference. Those that are no instruction's result are made when they are asked for."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter

    def __missing__(self, value: Value) -> int:
        emitter = self.emitter
        if type(value) is Constant:
            return emitter.buffer.constant(TYPE_CODES[value.type], value.bits)
        if type(value) is Instruction and value.type is FLOW:
            return emitter.compute(value)
        if type(value) is Function:
            return emitter.buffer.constant(I64, emitter.unit.indices[value])
        if type(value) is Global:
            return emitter.memory.in_context(emitter.unit.spaces.layout.regions[value.name].start)
        if type(value) is PoisonConstant:
            return emitter.buffer.constant(TYPE_CODES[value.type], 0)
        raise KeyError(value)


class Emitter:
    def __init__(self, unit: Unit, function: Function, counters: Mapping[Block, int] | None = None) -> None:
        """Baseline code has `counters`, as offsets in the context. For speed, no rule is tried on it."""
        dominators = Dominators(function)
        self.loops = loops = Loops(dominators)
        order = loops.order
        self.unit = unit
        self.function = function
        self.buffer = buffer = Buffer()
        self.folder = Folder(buffer, lambda above, below: dominators.dominates(order[above], order[below]))
        self.numbers = Numbers(self.folder, unit.config.options.features)
        self.moves = LaneMoves(self.numbers, "avx" in unit.config.options.features)
        self.vectors = Vectors(self.moves, unit.config.options.features)
        self.rules = Rules(self.numbers, unit.config, counters is None)
        self._counters = counters or {}
        self.memory = Memory(self.numbers, unit.spaces)
        self.refs: dict[Value, int] = _References(self)
        self.slot_bytes = 0
        self._spaces = unit.spaces.module.spaces
        self._inputs: dict[tuple[Value, Block], list[Value]] = {}  # of the phis, by edge
        self._writes: dict[Block, Writes | None] = {}  # where one edge leads to the block

    def run(self) -> Buffer:
        folder, buffer, refs, loops = self.folder, self.buffer, self.refs, self.loops
        ends = {loop.header: loop.end for loop in loops.all}
        for block in loops.order:
            for phi in block.phis:
                operands = phi.operands
                for value, source in zip(operands[::2], operands[1::2], strict=True):
                    self._inputs.setdefault((source, block), []).append(value)
        for number, block in enumerate(loops.order):
            start = folder.open_block(ends.get(block, 0))
            at = block.first
            while at is not None and at.op.opcode is table.PHI:
                refs[at] = buffer.append(ops.PHI, TYPE_CODES[at.type])
                at = at.next
            if number == 0:
                for param in self.function.params:
                    refs[param] = buffer.append(ops.PARAM, TYPE_CODES[param.type])
            cyclic = block in ends or (loops.irreducible and self._is_retreated_to(block))
            writes = self._writes.pop(block, None)
            if writes is None or cyclic:
                self.memory.clobber(start)
            else:
                self.memory.resume(writes)
            if cyclic and self.unit.config.options.interruptible:
                folder.locations = block.locations
                folder.may_trap(buffer.append(ops.POLL, VOID), TrapKind.STACK)
            if block in self._counters:
                buffer.append(ops.COUNT, VOID, buffer.constant(VOID, self._counters[block]))
            elif block.runs >= 0:
                buffer.runs[start] = block.runs
            while at is not None:
                folder.locations = at.locations
                _METHODS[at.op](self, at)
                at = at.next
        self.refs = {}  # without that cycle, the graph is freed as soon as its owner drops it
        return buffer

    def _is_retreated_to(self, block: Block) -> bool:
        position = self.loops.position
        return any(position.get(source, -1) >= position[block] for source in block.predecessors)

    # Numbers.

    def compute(self, instruction: Instruction) -> int:
        operands, refs = instruction.operands, self.refs
        x = operands[0]
        y = refs[operands[1]] if len(operands) > 1 else NONE
        return self.rules.operate(
            instruction.op, TYPE_CODES[x.type], TYPE_CODES[instruction.type], refs[x], y
        )

    def operation(self, instruction: Instruction) -> None:
        if instruction.type.is_vector:
            self.by_lanes(instruction)
        elif instruction.type is not FLOW:
            self.refs[instruction] = self.compute(instruction)

    def by_lanes(self, instruction: Instruction) -> None:
        operands = [self.refs[operand] for operand in instruction.operands]
        self.refs[instruction] = self.vectors.operate(instruction.form, *operands)

    def divide_twice(self, instruction: Instruction) -> None:
        x, y = instruction.operands
        results = self.numbers.divide_twice(instruction.op, TYPE_CODES[x.type], self.refs[x], self.refs[y])
        self.refs.update(zip(instruction.several, results, strict=True))

    def select(self, instruction: Instruction) -> None:
        refs = self.refs
        condition, if_set, if_clear = instruction.operands
        type, operands = TYPE_CODES[instruction.type], (refs[condition], refs[if_set], refs[if_clear])
        chosen = self.moves.choose_float(type, *operands) if instruction.type.is_float else NONE
        refs[instruction] = chosen or self.rules.select(type, *operands)

    # Pointers and memory.

    def same_bits(self, instruction: Instruction) -> None:
        self.refs[instruction] = self.refs[instruction.operands[-1]]

    def offset(self, instruction: Instruction) -> None:
        op = table.ADD.bare if instruction.op.opcode is table.OFFSET else table.SUB.bare
        x, y = instruction.operands
        self.refs[instruction] = self.rules.operate(op, I64, I64, self.refs[x], self.refs[y])

    def slot(self, instruction: Instruction) -> None:
        self.refs[instruction] = self.memory.in_frame(self.slot_bytes)
        self.slot_bytes += instruction.attr + -instruction.attr % _SLOT_ALIGNMENT

    def _place(self, pointer: Value) -> tuple[Space | None, int]:
        return None if pointer.type.is_host else self._spaces[pointer.type.space], self.refs[pointer]

    def load(self, instruction: Instruction) -> None:
        space, pointer = self._place(instruction.operands[0])
        self.refs[instruction] = self.memory.load(
            instruction.op, space, pointer, TYPE_CODES[instruction.type]
        )

    def extending_load(self, instruction: Instruction) -> None:
        op = instruction.op
        value = self.memory.load(op, *self._place(instruction.operands[0]), TYPE_CODES[instruction.attr])
        self.refs[instruction] = self.numbers.resize(
            value, TYPE_CODES[instruction.type], op.opcode is table.SLOAD
        )

    def store(self, instruction: Instruction) -> None:
        value, pointer = instruction.operands
        self.memory.store(instruction.op, *self._place(pointer), self.refs[value])

    def copy(self, instruction: Instruction) -> None:
        target, source, length = instruction.operands
        self.memory.copy(*self._place(target), *self._place(source), self.refs[length])

    def fill(self, instruction: Instruction) -> None:
        target, byte, length = instruction.operands
        self.memory.fill(*self._place(target), self.refs[byte], self.refs[length])

    def size(self, instruction: Instruction) -> None:
        self.refs[instruction] = self.memory.size(cast(Space, instruction.operands[0]))

    def grow(self, instruction: Instruction) -> None:
        space, amount = instruction.operands
        self.refs[instruction] = self.memory.grow(cast(Space, space), self.refs[amount])

    def special(self, instruction: Instruction) -> None:
        self.refs[instruction] = self.memory.word(SPECIAL_AT[instruction.op.name])

    def get_tag(self, instruction: Instruction) -> None:
        self.refs[instruction] = self.memory.get_tag(*self._place(instruction.operands[0]), instruction.attr)

    def set_tag(self, instruction: Instruction) -> None:
        pointer, valid = instruction.operands
        self.memory.set_tag(*self._place(pointer), self.refs[valid], instruction.attr)

    # Control.

    def check(self, instruction: Instruction) -> None:
        self.folder.check(self.refs[instruction.operands[0]], instruction.attr)

    def call(self, instruction: Instruction) -> None:
        buffer, folder, unit = self.buffer, self.folder, self.unit
        callee, *arguments = [self.refs[operand] for operand in instruction.operands]
        index = buffer.bits.get(callee, 0)
        known = 0 < index <= len(unit.functions)
        if instruction.attr is None or (known and unit.functions[index - 1].signature == instruction.attr):
            call = buffer.append(ops.CALL, VOID, buffer.chain(arguments), callee)
        elif callee < BIAS or instruction.attr not in unit.signatures:
            folder.check(folder.number(I1, 0), TrapKind.SIGNATURE)
            self.refs.update((each, folder.number(TYPE_CODES[each.type], 0)) for each in instruction.results)
            return
        else:
            self.numbers.require(
                ops.ULE, I64, callee, folder.number(I64, len(unit.functions)), TrapKind.SIGNATURE
            )
            signature = folder.number(I64, unit.signatures[instruction.attr])
            call = buffer.append(ops.CALL_INDIRECT, VOID, buffer.chain((*arguments, callee)), signature)
            folder.may_trap(call, TrapKind.SIGNATURE)
        self.memory.clobber(call)
        for result in instruction.results:
            self.refs[result] = buffer.append(ops.RESULT, TYPE_CODES[result.type], call)

    def _edges(self, instruction: Instruction, targets: Sequence[Value], opcode: int = ops.EDGE) -> None:
        buffer, refs, source = self.buffer, self.refs, cast(Block, instruction.block)
        blocks = cast("Sequence[Block]", targets)
        lists = [[refs[value] for value in self._inputs.get((source, target), ())] for target in blocks]
        chains = [buffer.chain(values) for values in lists]
        for target, chain in zip(blocks, chains, strict=True):
            buffer.append_labelled(opcode, self.loops.position[target], chain)
            self._writes[target] = None if target in self._writes else self.memory.writes

    def branch(self, instruction: Instruction) -> None:
        operands = instruction.operands
        if len(operands) == 1 or operands[1] is operands[2]:
            self._edges(instruction, operands[-1:], ops.JUMP)
        else:
            condition = self.refs[operands[0]]
            self._edges(instruction, operands[1:])
            self.buffer.append(ops.BRANCH, VOID, condition)

    def switch(self, instruction: Instruction) -> None:
        buffer, operands = self.buffer, instruction.operands
        value = self.refs[operands[0]]
        edges = {target: index for index, target in enumerate(dict.fromkeys(operands[1:]))}
        cases = sorted((bits, edges[to]) for bits, to in zip(instruction.attr, operands[2:], strict=True))
        self._edges(instruction, list(edges))
        ref = buffer.append(ops.SWITCH, TYPE_CODES[operands[0].type] << 4, value)
        buffer.switches[ref] = Cases(len(edges), tuple(case for case in cases if case[1]))

    def ret(self, instruction: Instruction) -> None:
        results = [self.refs[operand] for operand in instruction.operands]
        self.buffer.append(ops.RET, VOID, self.buffer.chain(results))

    def trap(self, instruction: Instruction) -> None:
        self.folder.may_trap(self.buffer.append(ops.TRAP, VOID), instruction.attr)

    def unreachable(self, instruction: Instruction) -> None:
        self.buffer.append(ops.UNREACHABLE, VOID)


_Method = Callable[[Emitter, Instruction], None]
_BY_OPCODE: dict[Opcode, _Method] = {
    **{opcode: Emitter.operation for opcode in table.OPCODES.values() if opcode.meaning},
    **dict.fromkeys(table.ON_LANES, Emitter.by_lanes),
    **dict.fromkeys((table.SDIVREM, table.UDIVREM), Emitter.divide_twice),
    **dict.fromkeys((table.ADDR, table.FUNCADDR, table.PTRTOINT), Emitter.same_bits),
    **dict.fromkeys((table.OFFSET, table.PTRDIFF), Emitter.offset),
    **dict.fromkeys(table.EXTENSION_OF, Emitter.extending_load),
    **dict.fromkeys(table.SPECIALS, Emitter.special),
    table.SELECT: Emitter.select,
    table.SLOT: Emitter.slot,
    table.LOAD: Emitter.load,
    table.STORE: Emitter.store,
    table.COPY: Emitter.copy,
    table.FILL: Emitter.fill,
    table.SIZE: Emitter.size,
    table.GROW: Emitter.grow,
    table.GETTAG: Emitter.get_tag,
    table.SETTAG: Emitter.set_tag,
    table.CHECK: Emitter.check,
    table.CALL: Emitter.call,
    table.BR: Emitter.branch,
    table.SWITCH: Emitter.switch,
    table.RET: Emitter.ret,
    table.TRAP: Emitter.trap,
    table.UNREACHABLE: Emitter.unreachable,
}
_METHODS: dict[Op, _Method] = {op: method for opcode, method in _BY_OPCODE.items() for op in opcode.ops}
