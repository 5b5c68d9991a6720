"""The meanings of the integer operations. Overflow is always "the exact result does not fit"."""

from collections.abc import Callable

from assay.spec.ops.opcode import TrapKind
from assay.spec.semantics.algebra import Step, T, does_not_fit, flag, is_zero

Reader = Callable[[T], T]  # a word as an exact: signed or unsigned


def _reader(step: Step[T], signed: bool) -> Reader[T]:
    read = step.algebra.signed if signed else step.algebra.unsigned
    return lambda x: read(x, step.width)


def _fitted(step: Step[T], exact: Callable[[Reader[T]], T]) -> T:
    """The wrapped result. It fails under each reading that the flags name if it does not fit."""
    a = step.algebra
    for signed, wanted in ((True, step.op.signed), (False, step.op.unsigned)):
        if wanted:
            overflows = does_not_fit(a, exact(_reader(step, signed)), step.width, signed)
            reading = "signed" if signed else "unsigned"
            step.fail_if(overflows, TrapKind.OVERFLOW, f"the {reading} result does not fit")
    return a.wrap(exact(_reader(step, False)), step.width)


def add(step: Step[T], x: T, y: T) -> T:
    return _fitted(step, lambda read: step.algebra.plus(read(x), read(y)))


def sub(step: Step[T], x: T, y: T) -> T:
    return _fitted(step, lambda read: step.algebra.minus(read(x), read(y)))


def mul(step: Step[T], x: T, y: T) -> T:
    return _fitted(step, lambda read: step.algebra.times(read(x), read(y)))


def _high_half(step: Step[T], x: T, y: T, signed: bool) -> T:
    a, read = step.algebra, _reader(step, signed)
    return a.wrap(a.shift_down(a.times(read(x), read(y)), a.number(step.width), step.width), step.width)


def umulh(step: Step[T], x: T, y: T) -> T:
    return _high_half(step, x, y, False)


def smulh(step: Step[T], x: T, y: T) -> T:
    return _high_half(step, x, y, True)


def _need_divisor(step: Step[T], y: T) -> None:
    step.fail_if(is_zero(step.algebra, y, step.width), TrapKind.DIV_ZERO, "the divisor is zero")


def _quotient(step: Step[T], x: T, y: T, signed: bool) -> T:
    a, read = step.algebra, _reader(step, signed)
    _need_divisor(step, y)
    if signed:  # the one quotient that does not fit
        least = a.number(-(1 << (step.width - 1)))
        overflows = a.both(a.equal(read(x), least), a.equal(read(y), a.number(-1)))
        step.fail_if(overflows, TrapKind.OVERFLOW, "the quotient does not fit")
    return a.wrap(a.quotient(read(x), read(y)), step.width)


def _remainder(step: Step[T], x: T, y: T, signed: bool) -> T:
    a, read = step.algebra, _reader(step, signed)
    _need_divisor(step, y)
    return a.wrap(a.remainder(read(x), read(y)), step.width)


def sdiv(step: Step[T], x: T, y: T) -> T:
    return _quotient(step, x, y, True)


def udiv(step: Step[T], x: T, y: T) -> T:
    return _quotient(step, x, y, False)


def srem(step: Step[T], x: T, y: T) -> T:
    return _remainder(step, x, y, True)


def urem(step: Step[T], x: T, y: T) -> T:
    return _remainder(step, x, y, False)


def sdivrem(step: Step[T], x: T, y: T) -> tuple[T, T]:
    return sdiv(step, x, y), srem(step, x, y)


def udivrem(step: Step[T], x: T, y: T) -> tuple[T, T]:
    return udiv(step, x, y), urem(step, x, y)


def _count(step: Step[T], count: T) -> T:
    """A count modulo the width, which is a power of two, as an exact."""
    a, width = step.algebra, step.width
    too_far = a.less(a.number(width - 1), a.unsigned(count, width))
    step.fail_if(too_far, TrapKind.OVERFLOW, "the count is not below the width")
    return a.unsigned(a.bit_and(count, a.word(width - 1, width), width), width)


def shl(step: Step[T], x: T, count: T) -> T:
    places = _count(step, count)
    return _fitted(step, lambda read: step.algebra.shift_up(read(x), places, step.width - 1))


def _shift_right(step: Step[T], x: T, count: T, signed: bool) -> T:
    a = step.algebra
    return a.wrap(a.shift_down(_reader(step, signed)(x), _count(step, count), step.width - 1), step.width)


def lshr(step: Step[T], x: T, count: T) -> T:
    return _shift_right(step, x, count, False)


def ashr(step: Step[T], x: T, count: T) -> T:
    return _shift_right(step, x, count, True)


def _negated(step: Step[T], x: T) -> T:
    return sub(step, step.algebra.word(0, step.width), x)


def rotl(step: Step[T], x: T, count: T) -> T:
    return bit_or(step, shl(step, x, count), lshr(step, x, _negated(step, count)))


def rotr(step: Step[T], x: T, count: T) -> T:
    return bit_or(step, lshr(step, x, count), shl(step, x, _negated(step, count)))


def bit_and(step: Step[T], x: T, y: T) -> T:
    return step.algebra.bit_and(x, y, step.width)


def bit_or(step: Step[T], x: T, y: T) -> T:
    return step.algebra.bit_or(x, y, step.width)


def bit_xor(step: Step[T], x: T, y: T) -> T:
    return step.algebra.bit_xor(x, y, step.width)


def clz(step: Step[T], x: T) -> T:
    return step.algebra.leading_zeros(x, step.width)


def ctz(step: Step[T], x: T) -> T:
    return step.algebra.trailing_zeros(x, step.width)


def popcnt(step: Step[T], x: T) -> T:
    return step.algebra.count_ones(x, step.width)


def bswap(step: Step[T], x: T) -> T:
    a, width = step.algebra, step.width
    swapped = a.word(0, width)
    for low in range(0, width, 8):
        byte = bit_and(step, lshr(step, x, a.word(low, width)), a.word(0xFF, width))
        swapped = bit_or(step, swapped, shl(step, byte, a.word(width - 8 - low, width)))
    return swapped


def _is_less(step: Step[T], x: T, y: T, signed: bool) -> T:
    read = _reader(step, signed)
    return step.algebra.less(read(x), read(y))


def smin(step: Step[T], x: T, y: T) -> T:
    return step.algebra.choose(_is_less(step, x, y, True), x, y)


def smax(step: Step[T], x: T, y: T) -> T:
    return step.algebra.choose(_is_less(step, x, y, True), y, x)


def umin(step: Step[T], x: T, y: T) -> T:
    return step.algebra.choose(_is_less(step, x, y, False), x, y)


def umax(step: Step[T], x: T, y: T) -> T:
    return step.algebra.choose(_is_less(step, x, y, False), y, x)


def icmp(step: Step[T], x: T, y: T) -> T:
    a, predicate = step.algebra, step.op.suffix
    read = _reader(step, predicate.startswith("s"))
    left, right = read(x), read(y)
    holds = {
        "eq": a.equal(left, right),
        "ne": a.negate(a.equal(left, right)),
        "lt": a.less(left, right),
        "ge": a.negate(a.less(left, right)),
        "gt": a.less(right, left),
        "le": a.negate(a.less(right, left)),
    }
    return flag(a, holds[predicate[-2:]])


def select(step: Step[T], condition: T, if_set: T, if_clear: T) -> T:
    return step.algebra.choose(is_zero(step.algebra, condition, 1), if_clear, if_set)


def same_bits(step: Step[T], x: T) -> T:
    return x


def resize_unsigned(step: Step[T], x: T) -> T:
    return step.algebra.wrap(step.algebra.unsigned(x, step.width), step.target_width)


def resize_signed(step: Step[T], x: T) -> T:
    return step.algebra.wrap(step.algebra.signed(x, step.width), step.target_width)
