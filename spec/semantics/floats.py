"""The meanings of the float operations. Operands and results are bit patterns."""

from collections.abc import Callable

from assay.spec.ops.opcode import Mode, TrapKind
from assay.spec.semantics.algebra import Rounding, Step, T, flag, value_range


def _arithmetic(step: Step[T], operation: Callable[..., T], *operands: T) -> T:
    a = step.algebra
    return a.encode(operation(*(a.decode(x, step.width) for x in operands)), step.target_width)


def fadd(step: Step[T], x: T, y: T) -> T:
    return _arithmetic(step, step.algebra.real_plus, x, y)


def fsub(step: Step[T], x: T, y: T) -> T:
    return _arithmetic(step, step.algebra.real_minus, x, y)


def fmul(step: Step[T], x: T, y: T) -> T:
    return _arithmetic(step, step.algebra.real_times, x, y)


def fdiv(step: Step[T], x: T, y: T) -> T:
    return _arithmetic(step, step.algebra.real_over, x, y)


def fsqrt(step: Step[T], x: T) -> T:
    return _arithmetic(step, step.algebra.real_root, x)


def _whole(step: Step[T], x: T, rounding: Rounding) -> T:
    return _arithmetic(step, lambda real: step.algebra.real_round(real, rounding), x)


def fceil(step: Step[T], x: T) -> T:
    return _whole(step, x, Rounding.UP)


def ffloor(step: Step[T], x: T) -> T:
    return _whole(step, x, Rounding.DOWN)


def ftrunc(step: Step[T], x: T) -> T:
    return _whole(step, x, Rounding.TOWARD_ZERO)


def fnearest(step: Step[T], x: T) -> T:
    return _whole(step, x, Rounding.NEAREST_EVEN)


def reformat(step: Step[T], x: T) -> T:
    return _arithmetic(step, lambda real: real, x)


def _sign_bit(step: Step[T]) -> T:
    return step.algebra.word(1 << (step.width - 1), step.width)


def fneg(step: Step[T], x: T) -> T:
    return step.algebra.bit_xor(x, _sign_bit(step), step.width)


def fabs(step: Step[T], x: T) -> T:
    a, width = step.algebra, step.width
    return a.bit_and(x, a.word((1 << (width - 1)) - 1, width), width)


def fcopysign(step: Step[T], x: T, sign: T) -> T:
    a = step.algebra
    return a.bit_or(fabs(step, x), a.bit_and(sign, _sign_bit(step), step.width), step.width)


def _extreme(step: Step[T], x: T, y: T, if_less: T, if_greater: T, if_equal: T) -> T:
    a, width = step.algebra, step.width
    left, right = a.decode(x, width), a.decode(y, width)
    ordered = a.choose(
        a.real_less(left, right), if_less, a.choose(a.real_less(right, left), if_greater, if_equal)
    )
    some_nan = a.encode(a.real(float("nan"), width), width)
    return a.choose(a.either(a.is_nan(left), a.is_nan(right)), some_nan, ordered)


# Equal operands differ at most in the sign of zero, and -0.0 counts as the lesser.
def fmin(step: Step[T], x: T, y: T) -> T:
    return _extreme(step, x, y, x, y, step.algebra.bit_or(x, y, step.width))


def fmax(step: Step[T], x: T, y: T) -> T:
    return _extreme(step, x, y, y, x, step.algebra.bit_and(x, y, step.width))


# Two floats are less, equal, greater or unordered. A predicate is the set of those that it accepts.
FCMP_ACCEPTS = {
    "oeq": "=", "one": "<>", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">=", "ord": "<=>",
    "ueq": "=?", "une": "<>?", "ult": "<?", "ule": "<=?", "ugt": ">?", "uge": ">=?", "uno": "?",
}  # fmt: skip


def fcmp(step: Step[T], x: T, y: T) -> T:
    a = step.algebra
    left, right = a.decode(x, step.width), a.decode(y, step.width)
    relations = {
        "<": a.real_less(left, right),
        "=": a.real_equal(left, right),
        ">": a.real_less(right, left),
        "?": a.either(a.is_nan(left), a.is_nan(right)),
    }
    holds = a.truth(False)
    for relation in FCMP_ACCEPTS[step.op.suffix]:
        holds = a.either(holds, relations[relation])
    return flag(a, holds)


def sitofp(step: Step[T], x: T) -> T:
    return step.algebra.nearest_float(step.algebra.signed(x, step.width), step.target_width)


def uitofp(step: Step[T], x: T) -> T:
    return step.algebra.nearest_float(step.algebra.unsigned(x, step.width), step.target_width)


def _to_integer(step: Step[T], x: T, signed: bool) -> T:
    a, width = step.algebra, step.target_width
    whole = a.real_round(a.decode(x, step.width), Rounding.TOWARD_ZERO)
    least, greatest = value_range(width, signed)
    # Both limits are zero or a power of two, so they are exact in either format.
    too_low = a.real_less(whole, a.real(float(least), step.width))
    too_high = a.negate(a.real_less(whole, a.real(float(greatest + 1), step.width)))
    step.fail_if(a.is_nan(whole), TrapKind.INVALID_CONVERSION, "NaN is no integer")
    step.fail_if(a.either(too_low, too_high), TrapKind.OVERFLOW, "the whole part does not fit")
    result = a.real_to_word(whole, width, signed)
    if step.op.mode is Mode.SAT:
        result = a.choose(too_high, a.word(greatest, width), result)
        result = a.choose(too_low, a.word(least % (1 << width), width), result)
        result = a.choose(a.is_nan(whole), a.word(0, width), result)
    return result


def fptosi(step: Step[T], x: T) -> T:
    return _to_integer(step, x, True)


def fptoui(step: Step[T], x: T) -> T:
    return _to_integer(step, x, False)
