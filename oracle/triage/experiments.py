"""Programs derived from another, to learn which forms a failure or a refusal depends on.

None needs to mean what its parent means. Each is interpreted afresh and keeps only its defined runs, so
whatever an engine gets wrong in one is a failure in its own right.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from assay.oracle.generate.boundaries import number
from assay.oracle.generate.expect import Case, expect
from assay.oracle.generate.random_source import RandomSource
from assay.oracle.generate.statements.arithmetic import NUMBER_OPCODES, can_fail
from assay.oracle.reduce.candidate import Best, Copy
from assay.oracle.reduce.edits import JUMP
from assay.oracle.reduce.observed import computes
from assay.oracle.triage.forms import SPACE, matches_any, shape_of, works_alone
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import Constant, Function, Instruction, Value
from assay.spec.ir.module import Module, Space
from assay.spec.ir.types import F32, F64, I32, I64, NUMBERS, VECTORS, Signature, Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Op
from assay.spec.run.assertions import Run
from assay.spec.run.script import observe
from assay.spec.semantics.concrete import evaluator
from assay.spec.semantics.vectors import fold
from assay.spec.verify.module import verify

_SAMPLES = 32  # inputs for one operation or small program
_SPARE_FUEL = 2000  # a change may make a loop endless, which must be cheap to see
_SAME_SIZE = {I32: F32, F32: I32, I64: F64, F64: I64}


def _samples(types: Sequence[Type]) -> list[tuple[int, ...]]:
    rng = RandomSource(b"samples")
    return [tuple(number(rng, type) for type in types) for _ in range(_SAMPLES)]


def _interpreted(module: Module, runs: Sequence[Run], steps: int = 0) -> Case | None:
    """None unless it is valid and has a defined run."""
    module.runs = []
    try:
        verify(module)
    except InvalidInput:
        return None
    case = expect(Interpreter(module, _SPARE_FUEL + 2 * steps), runs)
    return case if case.runs else None


@cache
def _substitutes(form: Form) -> list[Form]:
    """The forms of the same types that cannot fail. Those that most often give its result come first."""
    inputs, types = _samples(form.operand_types), (form.operand_types, form.result_types)
    ops = (
        op for opcode in (*NUMBER_OPCODES, *table.ON_LANES) if opcode is not table.FREEZE for op in opcode.ops
    )
    alike = (each for op in ops if not can_fail(op) for each in op.forms((*NUMBERS, *VECTORS)))

    def result(each: Form, bits: Sequence[int]) -> object:
        is_by_lanes = each.type.is_vector and each.op.opcode is not table.SELECT
        return fold(each, *bits) if is_by_lanes else evaluator(each)(*bits)

    return sorted(
        (each for each in alike if (each.operand_types, each.result_types) == types),
        key=lambda other: sum(result(other, bits) != result(form, bits) for bits in inputs),
    )


def _store_as_other_type(store: Instruction, patterns: Collection[str]) -> bool:
    """Whether it now writes the same bytes as a float in place of an integer, or the reverse."""
    if (other := _SAME_SIZE.get(store.operands[0].type)) is None:
        return False
    cast = Instruction(table.BITCAST.bare, other, store.operands[:1]).insert_before(store)
    store.set_operand(0, cast)
    if any(matches_any(patterns, shape_of(each)) for each in (cast, store)):
        store.set_operand(0, cast.operands[0])
        cast.erase()
        return False
    return True


def _replace(copy: Copy, old: Instruction, patterns: Collection[str]) -> None:
    """By the closest operation, or failing that by an operand, so that what led to it still matters."""
    new = copy(old)
    if old.op.opcode is table.STORE and _store_as_other_type(new, patterns):
        return
    for form in _substitutes(old.form) if computes(old) else ():
        new.op = form.op
        if not matches_any(patterns, shape_of(new)):
            return
    if old.op.opcode is table.SWITCH and old.block:
        taken = [each for each in old.block.successors if (old.block, each) in copy.best.observed.edges]
        JUMP.apply(copy, (old.block, (taken or old.block.successors)[0]))
    elif not old.op.terminator:
        for result in old.results:
            operands = (
                each for each in new.operands if each.type is result.type and not old.op.opcode.pinned
            )
            copy(result).replace_all_uses_with(next(operands, None) or copy.stand_in(result))
        new.erase()


def without_forms(case: Case, patterns: Collection[str]) -> Case | None:
    """The program with something else in place of these forms, if that can be done."""
    copy = Copy(Best(case))
    unwanted = [each for each in copy.best.instructions if matches_any(patterns, shape_of(each))]
    for old in sorted(unwanted, key=lambda each: each.op.terminator):
        _replace(copy, old, patterns)
    copy.clean_up(dead_code_too=False)
    if any(matches_any(patterns, shape_of(each)) for each in copy.module.instructions()):
        return None
    return _interpreted(copy.module, copy.runs, case.steps)


def _numbers(instruction: Instruction) -> list[Value]:
    return [each for each in instruction.operands if each.type.lane.is_number]


def _alone(inputs: Mapping[Instruction, Collection[tuple[int, ...]]]) -> Case | None:
    """A function for each operation, with its literals, and a run for each set of its numbers.

    A store goes to the start of a declared space.
    """
    module, runs = Module(), list[Run]()
    for index, (old, samples) in enumerate(inputs.items()):
        types = tuple(each.type for each in _numbers(old)), tuple(each.type for each in old.results)
        function = module.functions[f"f{index}"] = Function(f"f{index}", Signature(*types))
        operands = [
            Constant(each.type, each.bits) if isinstance(each, Constant) else param
            for each, param in zip(_numbers(old), function.params, strict=True)
        ]
        if old.op.opcode is table.STORE:
            module.spaces[SPACE] = Space(SPACE, I64.size)
            operands.append(Constant(pointer(SPACE), 0))
        block = function.add_block("entry")
        results = block.append(Instruction(old.op, types[1], operands)).results
        block.append(Instruction(table.RET.bare, (), results))
        runs += (Run(function.name, args) for args in samples)
    return _interpreted(module, runs)


def on_sample_inputs(instruction: Instruction) -> Case | None:
    """Nothing but this operation on numbers."""
    return _alone({instruction: _samples([each.type for each in instruction.operands])})


class _Operands(Watcher):
    def __init__(self, instructions: Collection[Instruction]) -> None:
        self.seen: dict[Instruction, dict[tuple[int, ...], None]] = {each: {} for each in instructions}

    def executing(self, instruction: Instruction, view: View) -> None:
        if (seen := self.seen.get(instruction)) is not None and len(seen) < _SAMPLES:
            numbers = _numbers(instruction)
            bits = tuple(int(x) for x in map(view.datum, numbers) if isinstance(x, int))
            if len(bits) == len(numbers):
                seen[bits] = None


def _operands_in(case: Case, patterns: Collection[str]) -> dict[Instruction, Collection[tuple[int, ...]]]:
    instructions = filter(works_alone, case.module.instructions())
    operands = _Operands([each for each in instructions if matches_any(patterns, shape_of(each))])
    observe(Interpreter(case.module, None, operands), case.runs)
    return {each: seen for each, seen in operands.seen.items() if seen}


def on_own_inputs(case: Case, patterns: Collection[str]) -> Case | None:
    """Nothing but the program's operations of these forms, each run on the operands that it had there."""
    return _alone(_operands_in(case, patterns))


def in_shape(case: Case, patterns: Collection[str], *, literal: bool) -> Case | None:
    """As `on_own_inputs`, but with no operand a literal, or else the last."""
    inputs = {}
    for old, samples in _operands_in(case, patterns).items():
        for bits in samples:
            operands = [Value(each.type) for each in _numbers(old)]
            if literal:
                operands[-1] = Constant(operands[-1].type, bits[-1])
            inputs[Instruction(old.op, [each.type for each in old.results], operands)] = [bits]
    return _alone(inputs)


def _varied(case: Case, change: Callable[[Copy], None]) -> Case | None:
    """With more inputs, since the change may move the ones that matter."""
    copy = Copy(Best(case))
    change(copy)
    run = copy.runs[-1]._replace(fresh=True)
    params = copy.module.functions[run.function].params
    numbers = [each for each in params if each.type.lane.is_number]
    runs = []
    for sample in ((), *_samples([each.type for each in numbers])):
        drawn = dict(zip(numbers, sample, strict=False))
        args = (
            drawn.get(param, arg & param.type.mask) if isinstance(arg, int) else arg
            for param, arg in zip(params, run.args, strict=True)
        )
        runs.append(run._replace(args=tuple(args)))
    return _interpreted(copy.module, runs, case.steps)


def in_mode(case: Case, old: Op, new: Op) -> Case | None:
    def change(copy: Copy) -> None:
        for instruction in copy.module.instructions():
            if instruction.op is old:
                instruction.op = new

    return _varied(case, change)


def at_type(case: Case, old: Type, new: Type) -> Case | None:
    """External functions keep their types, which their scripted answers have."""

    def change(copy: Copy) -> None:
        for function in map(copy, copy.best.functions):
            params, results = (tuple(new if each is old else each for each in x) for x in function.signature)
            function.signature = Signature(params, results)
            instructions = function.instructions()
            for value in (*function.params, *(x for each in instructions for x in each.results)):
                value.type = new if value.type is old else value.type
            for instruction in instructions:
                instruction.set_operands(
                    Constant(new, old.signed(each.bits))
                    if isinstance(each, Constant) and each.type is old
                    else each
                    for each in instruction.operands
                )

    return _varied(case, change)
