"""Mutants of a corpus's programs.

A mutation keeps the module valid and within the features, but not always defined, so each mutant is
interpreted, and one with no comparable run is passed over for another.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from assay.oracle.generate.boundaries import near, number
from assay.oracle.generate.expect import Generated, expect
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.settings import Settings
from assay.oracle.generate.statements.arithmetic import NUMBER_OPCODES, can_fail
from assay.spec.errors import InvalidInput
from assay.spec.features import features_of, features_of_op
from assay.spec.interpreter.program import Interpreter
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import Type
from assay.spec.ops import table
from assay.spec.ops.opcode import Op, Stage
from assay.spec.run.assertions import Run
from assay.spec.run.data import Buffer, Datum
from assay.spec.run.record import zero
from assay.spec.text.parser import parse_module
from assay.spec.verify.module import verify

_TRIES = 6
_LARGE, _SPARSENESS = 100, 8  # in a large program, which is slow to compile, one in so many changes too
_FUEL = 20_000  # a mutated loop is often endless

Mutation = Callable[[RandomSource, Instruction, Sequence[Op]], None]


def _numbers(instruction: Instruction) -> list[int]:
    return [at for at, each in enumerate(instruction.operands) if each.type.lane.is_number]


def _earlier(instruction: Instruction, type: Type) -> list[Value]:
    """Values that are sure to dominate it: the parameters, and those above it in its block."""
    assert instruction.block is not None
    found: list[Value] = list(instruction.block.function.params)
    at = instruction.prev if instruction.op.opcode is not table.PHI else None
    while at is not None:
        found += at.results
        at = at.prev
    return [each for each in found if each.type is type]


def _other_operation(rng: RandomSource, instruction: Instruction, ops: Sequence[Op]) -> None:
    """Another mode or predicate, or another opcode of the same shape."""
    old = instruction.op.opcode
    found = [op for op in ops if op.opcode is old and old is not table.CALL]
    if old.meaning is not None and (len(found) < 2 or rng.percent(50)):
        _, type, target = instruction.form
        shape = old.operands, old.results
        found = [op for op in ops if (op.opcode.operands, op.opcode.results) == shape and op.opcode.meaning]
        found = [op for op in found if op.accepts(type, target) and (not can_fail(op) or rng.percent(15))]
    if found:
        instruction.op = rng.choice(found)


def _other_operand(rng: RandomSource, instruction: Instruction, ops: Sequence[Op]) -> None:
    if places := _numbers(instruction):
        at = rng.choice(places)
        old = instruction.operands[at]
        if (others := _earlier(instruction, old.type)) and rng.percent(40):
            instruction.set_operand(at, rng.choice(others))
        else:
            nudge = isinstance(old, Constant) and rng.percent(50)
            bits = (
                near(rng, old.bits, old.type)
                if nudge and isinstance(old, Constant)
                else number(rng, old.type)
            )
            instruction.set_operand(at, Constant(old.type, bits))


def _swap_operands(rng: RandomSource, instruction: Instruction, ops: Sequence[Op]) -> None:
    operands = list(instruction.operands)
    if len(operands) > 1 and operands[-1].type is operands[-2].type:
        instruction.set_operands([*operands[:-2], operands[-1], operands[-2]])


def _insert(rng: RandomSource, instruction: Instruction, ops: Sequence[Op]) -> None:
    """Pass an operand through a new operation."""
    if instruction.op.opcode is table.PHI or not (places := _numbers(instruction)):
        return
    at = rng.choice(places)
    old = instruction.operands[at]
    found = [
        op
        for op in ops
        if op.opcode in NUMBER_OPCODES and not can_fail(op) and op.accepts(old.type)
        if set(op.opcode.operands) == set(op.opcode.results) == {table.T}
    ]
    op = rng.choice(found)
    other = rng.choice([Constant(old.type, number(rng, old.type)), *_earlier(instruction, old.type)])
    new = Instruction(op, old.type, rng.shuffled((old, other)) if len(op.opcode.operands) > 1 else (old,))
    instruction.set_operand(at, new.insert_before(instruction))


def _repeat_or_move(rng: RandomSource, instruction: Instruction, ops: Sequence[Op]) -> None:
    """Do it twice, or before the instruction above it."""
    op, above = instruction.op, instruction.prev
    if op.terminator or op.opcode.pinned:
        return
    if above is not None and rng.percent(50):
        instruction.detach().insert_before(above)
    else:
        types = [each.type for each in instruction.results]
        Instruction(op, types, instruction.operands, instruction.attr).insert_before(instruction)


_MUTATIONS: tuple[Mutation, ...] = (
    *(_other_operation, _other_operand) * 2,
    _swap_operands,
    _insert,
    _repeat_or_move,
)


def _argument(rng: RandomSource, type: Type, old: Datum | None) -> Datum:
    if type.lane.is_number:
        if isinstance(old, int) and rng.percent(75):
            return near(rng, old, type) if rng.percent(40) else old
        return number(rng, type)
    if old is not None:
        return old
    return Buffer(bytearray(rng.data(64))) if type.is_host else zero(type)


def _runs(rng: RandomSource, module: Module, function: str, count: int) -> list[Run]:
    """The file's own runs of a function, with their arguments varied; or new ones, if it has none."""
    types = module.functions[function].signature.params
    own = [run._replace(fresh=True) for run in module.runs if run.function == function] or [Run(function)]
    runs = []
    for _ in range(count):
        run = rng.choice(own)
        args = run.args or (None,) * len(types)
        runs.append(run._replace(args=tuple(_argument(rng, *pair) for pair in zip(types, args, strict=True))))
    return runs


def _reached(module: Module, name: str) -> list[Instruction]:
    functions = [module.functions[name]]
    for function in functions:
        callees = dict.fromkeys(each.callee for each in function.instructions())
        functions += [each for each in callees if each is not None and each not in functions]
    return [each for function in functions for each in function.instructions()]


def _free(instructions: Sequence[Instruction]) -> list[Instruction]:
    """The computations that lead to no address and steer nothing, and so can change without harm."""
    waiting = [
        operand
        for each in instructions
        if each.op.terminator or each.op.opcode is table.CALL or any(x.type.is_pointer for x in each.results)
        for operand in each.operands
    ]
    bound: set[Value] = set()
    while waiting:
        if isinstance(value := waiting.pop(), Instruction) and value not in bound:
            bound.add(value)
            waiting += value.operands
    return [
        each for each in instructions if each not in bound and (each.is_by_lanes or each.op.opcode.meaning)
    ]


_parsed = lru_cache(maxsize=64)(parse_module)


def can_mutate(module: Module, features: frozenset[str]) -> bool:
    has_code = any(each.blocks for each in module.functions.values())
    return has_code and module.stage is Stage.SOURCE and features_of(module) <= features


def mutant(rng: RandomSource, name: str, text: str, settings: Settings) -> Generated:
    """The module must be one that `can_mutate` accepts."""
    parent = _parsed(text, name)
    entries = [run.function for run in parent.runs] or [
        each.name for each in parent.functions.values() if each.blocks
    ]
    ops = [op for op in dict.fromkeys(table.OPS.values()) if features_of_op(op) <= settings.features]
    for tries_left in reversed(range(_TRIES)):
        module, entry = copy_module(parent), rng.choice(entries)
        runs, module.runs = _runs(rng, module, entry, settings.runs), []
        for _ in range(rng.between(1, 4) if tries_left else 0):
            rng.choice(_MUTATIONS)(rng, rng.choice(_reached(module, entry)), ops)
        free = _free(_reached(module, entry))
        for _ in range(len(free) * tries_left // _TRIES // _SPARSENESS if len(free) > _LARGE else 0):
            rng.choice(_MUTATIONS)(rng, rng.choice(free), ops)
        try:
            verify(module)
        except InvalidInput:
            continue
        if kept := expect(Interpreter(module, _FUEL), runs).runs:
            return Generated(module, kept)
    return Generated(module, runs)
