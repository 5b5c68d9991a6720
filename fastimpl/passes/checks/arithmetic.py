"""Whether a checked operation on numbers passes or fails, given what is known of its operands."""

from typing import NamedTuple

from assay.fastimpl.analysis.conditions import QUICK, Conditions, limits
from assay.spec.ir.graph import Constant, Instruction
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.semantics.concrete import Failure, evaluator

_SHIFTS = frozenset((table.SHL, table.LSHR, table.ASHR))


class Verdict(NamedTuple):
    """`trap` is None for a check that always passes."""

    trap: TrapKind | None
    reason: str


def _overflow(instruction: Instruction, known: Conditions) -> Verdict | None:
    op, (x, y) = instruction.op, instruction.operands
    reason = ""
    passes = True
    if op.opcode in _SHIFTS:
        low, high = known.range(y, False)
        if low >= x.type.bits:
            return Verdict(TrapKind.OVERFLOW, f"the count is at least {low}")
        passes, reason = high < x.type.bits, f"the count is at most {high}"
    for signed in (False,) * op.unsigned + (True,) * op.signed:
        (low, high), (least, most) = known.exact_range(instruction, signed), limits(x.type, signed)
        reason = f"the exact result is {low}" if low == high else f"the exact result is from {low} to {high}"
        if high < least or most < low:
            return Verdict(TrapKind.OVERFLOW, reason)
        if op.opcode is table.SUB and low < least and (not signed or high <= most):
            if not signed and known.holds(x, "ult", y, QUICK):
                return Verdict(TrapKind.OVERFLOW, "the first operand is less than the second")
            if known.holds(y, "sle" if signed else "ule", x):
                low, reason = 0, "the first operand is at least the second"
        passes &= least <= low and high <= most
    return Verdict(None, reason) if passes else None


def _division(instruction: Instruction, known: Conditions) -> Verdict | None:
    x, y = instruction.operands
    if known.range(y, False)[1] == 0:
        return Verdict(TrapKind.DIV_ZERO, "the divisor is 0")
    if not known.holds(y, "ne", Constant(y.type, 0)):
        return None
    if TrapKind.OVERFLOW not in instruction.op.traps:
        return Verdict(None, "the divisor is not 0")
    least, minus_one = Constant(x.type, limits(x.type, True)[0]), Constant(y.type, -1)
    if known.holds(y, "ne", minus_one):
        return Verdict(None, "the divisor is neither 0 nor -1")
    if known.holds(x, "ne", least):
        return Verdict(None, "the divisor is not 0, and the dividend is not the least value")
    if known.holds(x, "eq", least) and known.holds(y, "eq", minus_one):
        return Verdict(TrapKind.OVERFLOW, "the least value is divided by -1")
    return None


def classify_arithmetic(instruction: Instruction, known: Conditions) -> Verdict | None:
    bits = [operand.bits for operand in instruction.operands if type(operand) is Constant]
    if len(bits) == len(instruction.operands):
        result = evaluator(instruction.form)(*bits)
        if isinstance(result, Failure):
            return Verdict(result.trap, result.reason)
        return Verdict(None, "its operands are constants")
    if TrapKind.DIV_ZERO in instruction.op.traps:
        return _division(instruction, known)
    return _overflow(instruction, known) if len(instruction.operands) == 2 else None


def learn_from_passing(instruction: Instruction, known: Conditions) -> None:
    op, y = instruction.op, instruction.operands[-1]
    if TrapKind.DIV_ZERO in op.traps:
        known.relate(y, "ne", Constant(y.type, 0))
    elif op.opcode in _SHIFTS:
        known.relate(y, "ule", Constant(y.type, y.type.bits - 1))
    elif op.opcode is table.SUB and op.unsigned:
        known.relate(y, "ule", instruction.operands[0])
