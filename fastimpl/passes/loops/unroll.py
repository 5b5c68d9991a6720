"""Unrolling and strength reduction, for a small counted loop that walks through memory.

Its main loop is copies of its body in order, so any check that stays fails when it would have.
"""

from functools import partial

from assay.fastimpl.passes.loops.main_loop import MainLoop, add_main_loops
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec.abi.layout import paged_space
from assay.spec.ir.graph import Constant, Function, Instruction, Value
from assay.spec.ir.types import I64
from assay.spec.ops import table
from assay.spec.ops.table import without_check

_MOST_INSTRUCTIONS = 32
_MOST_UNROLLED = 40
_MOST_COPIES = 4
_MOST_STREAMS = 5  # each takes a register
_LEAST_KNOWN_COUNT = 24
_FEWEST_ROUNDS = 3  # for the guard to pay


def _copy(main: MainLoop, original: Instruction, iteration: int, values: dict[Value, Value]) -> None:
    operands, op = [values.get(each, each) for each in original.operands], original.op
    member = main.streams.members.get(original)
    if member is not None and member.stream.stride:
        operands[-1] = main.pointer(member.stream, member.at(iteration))
        op = without_check(op) if op.traps else op
    types = [each.type for each in original.results]
    copy = Instruction(op, types, operands, original.attr, original.locations, original.name)
    assert not isinstance(main.body.at, Instruction)
    values.update(zip(original.results, main.body.at.append(copy).results, strict=True))


def _unroll(paged: str | None, main: MainLoop) -> bool:
    """In the `paged` space a check and a 32-bit sum are free already, so only a tiny loop gains."""
    moving = [each for each in main.streams.members.values() if each.stream.stride]
    if not 0 < len({each.stream for each in moving}) <= _MOST_STREAMS:
        return False
    if isinstance(main.count, Constant) and main.count.bits < _LEAST_KNOWN_COUNT:
        return False
    factor = _MOST_COPIES
    while factor * len(main.instructions) > _MOST_UNROLLED:
        factor //= 2
    if paged and factor < _MOST_COPIES and all(each.stream.first.type.space == paged for each in moving):
        return False
    needs = [need for each in moving for need in each.needs]
    if not main.open(factor, _FEWEST_ROUNDS * factor, needs, (), finishes=True):
        return False
    phis = main.header.phis
    counters: dict[Instruction, tuple[Value, int]] = {}  # these do not wait for the copy before
    carried: dict[Instruction, Instruction] = {}
    for phi in phis:
        variable = main.induction.variables.get(phi)
        if variable is not None and isinstance(variable.step, int):
            step = Constant(I64 if phi.type.is_pointer else phi.type, variable.step * factor)
            counters[phi] = main.counter(variable.start, step), variable.step
        else:
            carried[phi] = main.phi(main.start(phi))
    entering: dict[Value, Value] = dict(carried.items())
    values: dict[Value, Value] = {}
    for iteration in range(factor):
        values = dict(entering)
        for phi, (counter, stride) in counters.items():
            op, kind = (table.OFFSET, I64) if phi.type.is_pointer else (table.ADD, phi.type)
            ahead = Constant(kind, stride * iteration)
            values[phi] = main.body.emit(op.bare, counter, ahead) if iteration else counter
        for original in main.instructions:
            _copy(main, original, iteration, values)
        entering = {phi: values.get(main.following(phi), main.following(phi)) for phi in carried}
    for phi, own in carried.items():
        main.carry(own, entering[phi])
    main.close(values)
    return True


def unroll_loops(function: Function, context: Context) -> bool:
    paged = paged_space(context.module) if context.config.options.guard_pages else None
    attempt = partial(_unroll, paged.name if paged else None)
    return add_main_loops(function, context, "unroll", _MOST_INSTRUCTIONS, attempt)


UNROLL = Pass("unroll", unroll_loops, needs_lowered=True)
