"""Finding where `undef` decides what a program of LLVM IR does.

A run takes zeros for `undef` and for unwritten memory, as open choices. If it observes one, it is repeated
with other bits. Where a value that must be defined then differs, the behaviour is undefined. That proves
that the value can vary, so there is no false alarm, but a test such as `x == 5` shows none.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from assay.runtime.libc import Libc
from assay.runtime.wasi.program import run_in_turn
from assay.spec.interpreter.explain import Explanation
from assay.spec.interpreter.program import Interpreter
from assay.spec.interpreter.values import Chosen, Stop
from assay.spec.interpreter.watch import View, Watcher
from assay.spec.ir.graph import Instruction
from assay.spec.ir.module import Module
from assay.spec.run.assertions import Run
from assay.spec.run.outcome import Ending

_CAUSE = "depends on `undef` or on memory that was never written"
_USES = {"br": "the condition", "switch": "the condition", "addr": "the address", "freeze": ""}
_OTHER_BITS = (-1, (1 << 1024) // 3)  # a negative number, and a large positive one
_MORE_STEPS = 2  # times those of the first run, since with other choices it may never end


class UndefUse(NamedTuple):
    reason: str
    is_undefined: bool
    explanation: Explanation


class _Uses(Watcher):
    """It records a run's uses of open choices, and stops at the first that differs from an earlier run's."""

    def __init__(self, earlier: Iterable[int] = ()) -> None:
        self.values: list[int] = []
        self.steps = 0
        self._earlier = iter(earlier)

    def executing(self, instruction: Instruction, view: View) -> None:
        self.steps += 1
        operands, what = instruction.operands, _USES.get(instruction.op.opcode.name)
        if instruction.op.opcode.name == "icmp" and operands[0] is operands[1]:  # how `defined` checks
            what = "a value that must be defined"
        if what is None or not (operand := operands[what == "the address"]).type.bits:
            return
        if type(value := view.raw(operand)) is not Chosen:
            return
        self.values.append(value)
        if next(self._earlier, value) != value:
            self._earlier = iter(())  # after a `freeze`, or in the C library, the runs may rightly part
            if what and instruction.location:
                raise Stop(None, f"{what} {_CAUSE}")


class _Repeated(io.BytesIO):
    """A stream that stops the run where it is given other bytes than it holds."""

    def write(self, data: Any) -> int:
        if self.read(len(data)) != data:
            raise Stop(None, f"the output {_CAUSE}")
        return len(data)


def first_undef_use(translate: Callable[[int], Module], run: Run, streams: Sequence[str]) -> UndefUse | None:
    """`translate` gives the program with these bits for each `undef`."""
    uses, output, found = _Uses(), io.BytesIO(), None
    first = Interpreter(translate(0), fuel=None, watcher=uses).instantiate(
        Libc(dict.fromkeys(streams, output))
    )
    expected, expected_status = run_in_turn(first, [run])
    for bits in _OTHER_BITS:
        interpreter = Interpreter(translate(bits), fuel=_MORE_STEPS * uses.steps, watcher=_Uses(uses.values))
        repeated = _Repeated(output.getvalue())
        other = interpreter.instantiate(Libc(dict.fromkeys(streams, repeated)))
        outcome, status = run_in_turn(other, [run])
        explanation = Explanation(other, outcome)
        if outcome.reason.endswith(_CAUSE) and not outcome.reason.startswith("the output"):
            return UndefUse(outcome.reason, True, explanation)
        same = (outcome.ending, outcome.values, status) == (expected.ending, expected.values, expected_status)
        if not (found or (same and not repeated.read(1)) or expected.ending is Ending.UNDEFINED):
            reason = outcome.reason if outcome.reason.endswith(_CAUSE) else f"how the run ends {_CAUSE}"
            found = UndefUse(reason, False, explanation)
    return found
