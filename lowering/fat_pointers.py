"""Lowering: fat pointers become their words, fields become offsets, and their checks become explicit.

An access through a thin pointer into a space keeps its own check, which a back end makes.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from assay.lowering.pointer_arithmetic import Arithmetic, Words, word
from assay.spec.ir.clone import copy_module
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Constant, Function, Instruction, Parameter, PoisonConstant, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import I1, I64, READ, TAG, WRITE, Type, flatten
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Opcode, Stage, TrapKind
from assay.spec.semantics.pointers import GRANTED

_MOST_STEPS = 4  # offsets that are added up again to give an access's distance from its bounds


class Bytes(NamedTuple):
    """From `start` to `end`, counted from a pointer."""

    base: Value
    start: int
    end: int


class Sharing(NamedTuple):
    """What an optimiser has decided about the bounds checks of one function."""

    covered: set[Instruction]  # accesses whose bounds need no check
    tests: dict[Instruction, Bytes]  # branches that still lack their condition: that these are in bounds


def _lower_parameters(function: Function) -> dict[Value, Words]:
    found: dict[Value, Words] = {}
    params = []
    for param in function.params:
        if not param.type.is_fat:
            params.append(param)
            continue
        parts = [
            Parameter(function, type, name)
            for type, name in zip(param.type.words, _word_names(param), strict=True)
        ]
        parts[0].direction = param.direction
        found[param] = tuple(parts)
        params += parts
    function.params = params
    return found


def _word_names(value: Value) -> list[str]:
    suffixes = ("", *(".start", ".end") * value.type.bounds, *(".rights",) * value.type.cap)
    return [value.name and value.name + suffix for suffix in suffixes]


class _Lowering:
    """Each method lowers one instruction, and says whether that instruction is then left over."""

    def __init__(self, module: Module, words: dict[Value, Words], sharing: Sharing) -> None:
        self._module = module
        self._sharing = sharing
        self._words = words

    def run(self, instructions: Sequence[Instruction]) -> None:
        """Definitions come before their uses, but for the inputs of phis."""
        spent = []
        for instruction in instructions:
            before, block = instruction.prev, instruction.block
            if _METHODS[instruction.op.opcode](self, instruction, Arithmetic(self._module, instruction)):
                spent.append(instruction)
            if instruction.debug and block is not None:  # the records come before any of the new checks
                first = block.first if before is None else before.next
                assert first is not None
                records, instruction.debug = instruction.debug, ()
                first.debug = records
        for phi in spent:
            if phi.op.opcode is table.PHI:
                for value, block in phi.incoming:
                    for part, incoming in zip(self._words[phi], self.of(value), strict=True):
                        assert isinstance(part, Instruction)
                        part.add_incoming(incoming, block)
        for instruction in spent:
            instruction.erase()

    def of(self, value: Value) -> Words:
        if not value.type.is_fat:
            return (value,)
        if isinstance(value, Constant):
            return tuple(Constant(type, 0) for type in value.type.words)
        if isinstance(value, PoisonConstant):
            return tuple(map(PoisonConstant, value.type.words))
        return self._words[value]

    def _all_words(self, values: Sequence[Value]) -> list[Value]:
        return [part for value in values for part in self.of(value)]

    def _becomes(self, value: Value, words: Sequence[Value]) -> bool:
        if value.type.is_fat:
            self._words[value] = tuple(words)
        else:
            value.replace_all_uses_with(words[0])
        for part, name in zip(words, _word_names(value), strict=True):
            if isinstance(part, Instruction) and not part.name:
                part.name = name
        return True

    def offset(self, instruction: Instruction, a: Arithmetic) -> bool:
        address, *rest = self.of(instruction.operands[0])
        return self._becomes(instruction, (a.emit("offset", address, _step(instruction)), *rest))

    def bound(self, instruction: Instruction, a: Arithmetic) -> bool:
        pointer, length = instruction.operands
        words = self.of(pointer)
        rights = words[-1:] if pointer.type.cap else ()
        return self._becomes(instruction, (words[0], *a.bound(pointer.type, words, length), *rights))

    def grant(self, instruction: Instruction, a: Arithmetic) -> bool:
        pointer = instruction.operands[0]
        words, rights = self.of(pointer), word(TAG | GRANTED[instruction.op.suffix])
        if pointer.type.cap:
            return self._becomes(instruction, (*words[:-1], a.emit("and", words[-1], rights)))
        return self._becomes(instruction, (*words, rights))

    def length(self, instruction: Instruction, a: Arithmetic) -> bool:
        return self._becomes(instruction, (a.length(self.of(instruction.operands[0])),))

    def addresses_only(self, instruction: Instruction, a: Arithmetic) -> bool:
        instruction.set_operands([self.of(operand)[0] for operand in instruction.operands])
        return False

    def select(self, instruction: Instruction, a: Arithmetic) -> bool:
        condition, if_set, if_clear = instruction.operands
        pairs = zip(self.of(if_set), self.of(if_clear), strict=True)
        return self._becomes(
            instruction, [x if x is y else a.emit("select", condition, x, y) for x, y in pairs]
        )

    def phi(self, instruction: Instruction, a: Arithmetic) -> bool:
        return self._becomes(instruction, [a.emit("phi", type=type) for type in instruction.type.words])

    def ret(self, instruction: Instruction, a: Arithmetic) -> bool:
        instruction.set_operands(self._all_words(instruction.operands))
        return False

    def call(self, instruction: Instruction, a: Arithmetic) -> bool:
        types = flatten(result.type for result in instruction.results)
        operands = self._all_words(instruction.operands)
        call = Instruction(instruction.op, types, operands, instruction.attr, instruction.locations)
        call.insert_before(instruction)
        parts = iter(call.results)
        for result in instruction.results:
            self._becomes(result, [next(parts) for _ in result.type.words])
        return True

    def _distance(self, pointer: Value, a: Arithmetic) -> Value:
        if not pointer.type.bounds:
            return a.integer(self.of(pointer)[0])
        steps: list[Value] = []
        while isinstance(pointer, Instruction) and len(steps) < _MOST_STEPS:
            opcode = pointer.op.opcode
            if opcode is table.OFFSET or opcode is table.FIELD:
                steps.append(_step(pointer))
            elif opcode is not table.GRANT:
                break
            pointer = pointer.operands[0]
        at_start = (
            isinstance(pointer, Instruction)
            and pointer.op.opcode is table.BOUND
            and not pointer.operands[0].type.bounds
        )
        if not at_start:
            steps.append(a.distance(self.of(pointer)))
        total = steps.pop() if steps else word(0)
        while steps:
            total = a.emit("add", total, steps.pop())
        return total

    def _checked(self, instruction: Instruction, pointer: Value, accessed: Type, a: Arithmetic) -> Op:
        """Emit the checks of a load or a store, and give the operation that is left to do."""
        op, type = instruction.op, pointer.type
        if op.traps:
            words = self.of(pointer)
            a.check_rights(type, words, op.writes)
            if type.bounds or (accessed.is_fat and not type.is_host):
                if _past_its_length(pointer, accessed.size):
                    a.emit("check", Constant(I1, 0), attr=TrapKind.BOUNDS)
                elif instruction not in self._sharing.covered:
                    within = a.within(type, words, self._distance(pointer, a), accessed.size)
                    a.emit("check", within, attr=TrapKind.BOUNDS)
                op = table.without_check(op)
        return op

    def shared_test(self, branch: Instruction, a: Arithmetic) -> bool:
        base, start, end = self._sharing.tests[branch]
        distance = a.emit("add", self._distance(base, a), word(start))
        branch.set_operand(0, a.within(base.type, self.of(base), distance, end - start))
        return False

    def load(self, instruction: Instruction, a: Arithmetic) -> bool:
        pointer, type = instruction.operands[0], instruction.type
        op, address = self._checked(instruction, pointer, type, a), self.of(pointer)[0]
        if not type.is_fat:
            instruction.op = op
            return self.addresses_only(instruction, a)
        words = [a.emit(op, a.moved(address, 8 * index), type=each) for index, each in enumerate(type.words)]
        if type.cap:
            words[-1] = a.emit("and", words[-1], word(READ | WRITE))
            if not pointer.type.is_host and self._module.spaces[pointer.type.space].tagged:
                valid = a.emit("zext", a.emit("gettag", address, attr=type), type=I64)
                words[-1] = a.emit("or", words[-1], a.emit("shl", valid, word(TAG.bit_length() - 1)))
        return self._becomes(instruction, words)

    def store(self, instruction: Instruction, a: Arithmetic) -> bool:
        value, pointer = instruction.operands
        type = value.type
        op, address = self._checked(instruction, pointer, type, a), self.of(pointer)[0]
        if not type.is_fat:
            instruction.op = op
            return self.addresses_only(instruction, a)
        words = list(self.of(value))
        rights = words[-1]
        if type.cap:
            words[-1] = a.emit("and", rights, word(READ | WRITE))
        for index, each in enumerate(words):
            a.emit(op, each, a.moved(address, 8 * index))
        if type.cap:
            a.emit("settag", address, a.has(rights, TAG), attr=type)
        return True

    def block_access(self, instruction: Instruction, a: Arithmetic) -> bool:
        target, source, size = instruction.operands
        for pointer, write in ((source, False), (target, True)):
            if pointer.type.is_pointer:
                a.check_rights(pointer.type, self.of(pointer), write)
                a.check_range(pointer.type, self.of(pointer), size)
        return self.addresses_only(instruction, a)


def _step(instruction: Instruction) -> Value:
    """How far an `offset` or a `field` moves its pointer."""
    return instruction.operands[1] if instruction.op.opcode is table.OFFSET else word(instruction.attr.offset)


def _past_its_length(pointer: Value, size: int) -> bool:
    """Whether constants put an access outside the length that `bound` gave, wherever the bounds start."""
    distance = 0
    for _ in range(_MOST_STEPS):
        if not isinstance(pointer, Instruction):
            break
        opcode = pointer.op.opcode
        if opcode is table.BOUND:
            length = pointer.operands[1]
            return isinstance(length, Constant) and (distance & I64.mask) + size > length.bits
        if opcode in (table.OFFSET, table.FIELD) and isinstance(step := _step(pointer), Constant):
            distance += step.bits
        elif opcode is not table.GRANT:
            break
        pointer = pointer.operands[0]
    return False


_METHODS: dict[Opcode, Callable[[_Lowering, Instruction, Arithmetic], bool]] = {
    table.OFFSET: _Lowering.offset,
    table.FIELD: _Lowering.offset,
    table.BOUND: _Lowering.bound,
    table.GRANT: _Lowering.grant,
    table.LENGTH: _Lowering.length,
    table.ICMP: _Lowering.addresses_only,
    table.PTRTOINT: _Lowering.addresses_only,
    table.SELECT: _Lowering.select,
    table.PHI: _Lowering.phi,
    table.BR: _Lowering.shared_test,
    table.RET: _Lowering.ret,
    table.CALL: _Lowering.call,
    table.LOAD: _Lowering.load,
    table.STORE: _Lowering.store,
    table.COPY: _Lowering.block_access,
    table.FILL: _Lowering.block_access,
}


def needs_lowering(function: Function) -> set[Instruction]:
    found = set()
    for block in function.blocks:
        at = block.first
        while at is not None:
            if at.type.is_fat or at.op.opcode is table.FIELD:
                found.add(at)
            else:
                for value in (*at.operands, *at.several) if at.several else at.operands:
                    if value.type.is_fat:
                        found.add(at)
                        break
            at = at.next
    return found


def lower_function(
    module: Module, function: Function, found: Sequence[Instruction], sharing: Sharing
) -> bool:
    """`found` has those that need lowering, in reverse postorder. Says whether anything changed."""
    words = _lower_parameters(function)
    _Lowering(module, words, sharing).run(found)
    return bool(found or words)


def finish_module(module: Module, functions: Iterable[Function]) -> None:
    """Once every body among these is lowered."""
    for function in functions:
        if not function.blocks:
            _lower_parameters(function)
    module.stage = Stage.LOWERED


def lowered(source: Module) -> Module:
    """A lowered copy, with no optimisation."""
    module = copy_module(source)
    for function in module.functions.values():
        if function.blocks:
            order = reverse_postorder(function)
            function.remove_blocks(list(set(function.blocks).difference(order)))
            found = needs_lowering(function)
            lower_function(
                module, function, [at for block in order for at in block if at in found], Sharing(set(), {})
            )
    finish_module(module, module.functions.values())
    return module
