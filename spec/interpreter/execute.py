"""The interpreter's loop, and what it can say about how a run ended."""

from collections.abc import Callable
from typing import Any, NamedTuple

from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import OutOfFuel, Poison, Registers, Stop
from assay.spec.ir.graph import Block, Function, Instruction
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.outcome import Ending

_POLL_EVERY = 1 << 15  # instructions between calls of `must_stop`


class Halted(NamedTuple):
    """A run that gave no values. `stack` has each frame's function and instruction, innermost first."""

    ending: Ending
    trap: TrapKind | None
    reason: str
    operands: tuple[Any, ...]  # of the innermost instruction; None for a block
    stack: tuple[tuple[Function, Instruction], ...]
    poison: Poison | None


def halted(thread: Thread, stop: Stop, instruction: Instruction | None) -> Halted:
    trap: TrapKind | None = stop.trap
    reason = stop.reason
    if trap is not None and trap is not TrapKind.STACK and thread.pure_floor:
        reason = f"a pure function traps ({trap}: {reason})"
        trap = None
    ending = Ending.NO_FUEL if isinstance(stop, OutOfFuel) else Ending.TRAP if trap else Ending.UNDEFINED
    if instruction is None:
        return Halted(ending, trap, reason, (), (), stop.poison)
    *callers, frame = thread.frames
    index = frame.body.index
    operands = tuple(
        None if isinstance(operand, Block) else frame.registers[index[operand]]
        for operand in instruction.operands
    )
    stack = [
        (frame.function, instruction),
        *((each.function, each.call) for each in callers[::-1] if each.call),
    ]
    return Halted(ending, trap, reason, operands, tuple(stack), stop.poison)


def execute(thread: Thread, fuel: int | None) -> tuple[Halted | None, int]:
    """Run until the frame just pushed returns. Also gives the number of instructions executed."""
    frames, base, instance = thread.frames, thread.base, thread.instance
    r, segment = frames[-1].registers, frames[-1].resume
    issued = left = 0  # fuel is handed to the loop in portions
    step: Callable[[Registers], Any] = segment.leave
    try:
        while True:
            left -= segment.cost
            if left < 0:
                portion = _POLL_EVERY - left if fuel is None else min(_POLL_EVERY - left, fuel - issued)
                issued += portion
                left += portion
                if left < 0 or instance.must_stop():
                    # Perform what the fuel still covers, since the run may end there.
                    actions = [*segment.steps, segment.leave]
                    covered = max(len(actions) + left, 0) if left < 0 else 0
                    for step in actions[:covered]:
                        step(r)
                    step = actions[covered]
                    raise OutOfFuel(None, "the fuel ran out" if left < 0 else "the run was interrupted")
            for step in segment.steps:
                step(r)
            step = segment.leave
            following = segment.leave(r)
            if following is not None:
                segment = following
            elif len(frames) == base:
                return None, issued - left
            else:
                r, segment = frames[-1].registers, frames[-1].resume
    except Stop as stop:
        place = len(segment.steps) if step is segment.leave else segment.steps.index(step)
        executed = issued - left - (len(segment.steps) - place)
        return halted(thread, stop, segment.instructions[place]), min(executed, issued)
