"""Steps for operations on numbers. Their results come from `semantics/concrete.py`.

Operands that are all certain go straight to the compiled meaning. The rest is bookkeeping: which
poison an outcome goes back to, and whether it depends on an open choice.
"""

from collections.abc import Sequence
from typing import Any

from assay.spec.interpreter.body import StepFunction
from assay.spec.interpreter.thread import Thread
from assay.spec.interpreter.values import Chosen, Poison, Registers, Stop
from assay.spec.ir.graph import Instruction
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, OnPoison
from assay.spec.run.data import AnyNaN
from assay.spec.semantics import ieee
from assay.spec.semantics.concrete import Failure, evaluator, poison_evaluator

# These never read their operands as numbers. They pass a chosen NaN on, or reveal its bits.
_KEEPS_NAN = (table.FNEG, table.FABS, table.FCOPYSIGN, table.FREEZE)
_REVEALS_NAN = {table.BITCAST: (0,), table.FCOPYSIGN: (1,)}


def evaluate(
    thread: Thread, origin: Instruction | None, form: Form, values: Sequence[Any]
) -> tuple[Any, ...]:
    """The results of an operation on any operands."""
    op = form.op
    if op.on_poison is OnPoison.CHOSEN_ARM:
        return (_select(thread, form, *values),)
    poison = next((value for value in values if isinstance(value, Poison)), None)
    chosen = any(type(value) is Chosen for value in values) or any(
        type(values[index]) is AnyNaN for index in _REVEALS_NAN.get(op.opcode, ())
    )
    result = poison_evaluator(form)(*(None if isinstance(value, Poison) else int(value) for value in values))
    if chosen and poison is None and (op.on_poison is OnPoison.UNDEFINED or result is None):
        thread.marked = True
    if isinstance(result, Failure):
        raise Stop(*result, poison)
    if result is None:
        return (poison or Poison(origin, "the unchecked operation has no exact result", tuple(values)),)
    if isinstance(result, tuple):
        return tuple(map(Chosen, result)) if chosen else result
    if chosen or poison:
        return (Chosen(result),)
    if op.opcode in _KEEPS_NAN:
        return (AnyNaN(result) if type(values[0]) is AnyNaN else result,)
    is_open = not op.deterministic and ieee.is_nan(result, (form.target or form.type).bits)
    return (AnyNaN(result) if is_open else result,)


def _select(thread: Thread, form: Form, condition: Any, *arms: Any) -> Any:
    """The meaning picks between the arms' places, so an arm may be any value."""
    place = poison_evaluator(form)(None if isinstance(condition, Poison) else int(condition), 0, 1)
    if place is None:
        return condition
    arm = arms[place]
    if type(condition) is not Chosen:
        return arm
    if isinstance(arm, int) and form.type.is_number:
        return Chosen(arm)
    thread.marked = True
    return arm


def number_step(instruction: Instruction, sources: Sequence[int], targets: Sequence[int]) -> StepFunction:
    form = instruction.form
    meaning = evaluator(form)
    to = targets[0]

    def general(r: Registers) -> None:
        results = evaluate(r[0], instruction, form, [r[source] for source in sources])
        for target, result in zip(targets, results, strict=True):
            r[target] = result

    # No result equals this but an open NaN, which the general path must label.
    is_open = not form.op.deterministic and instruction.type.is_float
    open_nan = ieee.QUIET_NAN[instruction.type.bits] if is_open else -1
    first, last = sources[0], sources[-1]

    def unary(r: Registers) -> None:
        x = r[first]
        if type(x) is int and type(result := meaning(x)) is int and result != open_nan:
            r[to] = result
        else:
            general(r)

    def binary(r: Registers) -> None:
        x, y = r[first], r[last]
        if type(x) is int and type(y) is int and type(result := meaning(x, y)) is int and result != open_nan:
            r[to] = result
        else:
            general(r)

    def select(r: Registers) -> None:
        condition = r[first]
        if type(condition) is int:
            r[to] = meaning(condition, r[sources[1]], r[last])
        else:
            general(r)

    return (unary, binary, select)[len(sources) - 1] if len(targets) == 1 else general
