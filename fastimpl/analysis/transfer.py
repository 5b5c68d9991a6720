"""Transfer functions for known bits and ranges, written over the algebra.

The JIT runs them through the concrete algebra, and the prover shows of the same code that: if each
operand is poison or its facts hold, and the operation gives a value, the result's facts hold. The
facts of poison may be anything, even contradictory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple

from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Opcode
from assay.spec.semantics.algebra import Algebra, T, does_not_fit, is_zero, value_range


class Facts(NamedTuple, Generic[T]):
    """Words: the bits known to be 0 and 1, and inclusive bounds under each reading."""

    zeros: T
    ones: T
    umin: T
    umax: T
    smin: T
    smax: T


class Words(Generic[T]):
    """The algebra at one width."""

    def __init__(self, a: Algebra[T], width: int) -> None:
        self.a = a
        self.width = width
        self.zero, self.full = self.word(0), self.word(-1)
        self.sign = self.word(1 << (width - 1))
        self.unknown = Facts(
            self.zero, self.zero, self.zero, self.full, self.sign, self.word(~(1 << (width - 1)))
        )

    def word(self, value: int) -> T:
        return self.a.word(value % (1 << self.width), self.width)

    def read(self, x: T, signed: bool = False) -> T:
        return self.a.signed(x, self.width) if signed else self.a.unsigned(x, self.width)

    def wrap(self, exact: T) -> T:
        return self.a.wrap(exact, self.width)

    def both(self, x: T, y: T) -> T:
        return self.a.bit_and(x, y, self.width)

    def either(self, x: T, y: T) -> T:
        return self.a.bit_or(x, y, self.width)

    def differ(self, x: T, y: T) -> T:
        return self.a.bit_xor(x, y, self.width)

    def invert(self, x: T) -> T:
        return self.differ(x, self.full)

    def less(self, x: T, y: T, signed: bool = False) -> T:
        return self.a.less(self.read(x, signed), self.read(y, signed))

    def equal(self, x: T, y: T) -> T:
        return self.a.equal(self.read(x), self.read(y))

    def least(self, x: T, y: T, signed: bool = False) -> T:
        return self.a.choose(self.less(x, y, signed), x, y)

    def greatest(self, x: T, y: T, signed: bool = False) -> T:
        return self.a.choose(self.less(x, y, signed), y, x)

    def same_sign(self, x: T, y: T) -> T:
        return self.less(self.differ(x, y), self.sign)

    def up(self, x: T, count: T, signed: bool = False) -> T:
        return self.a.shift_up(self.read(x, signed), self.read(count), self.width - 1)

    def down(self, x: T, count: T, signed: bool = False) -> T:
        return self.wrap(self.a.shift_down(self.read(x, signed), self.read(count), self.width - 1))

    def pick(self, condition: T, first: Facts[T], second: Facts[T]) -> Facts[T]:
        return Facts(*(self.a.choose(condition, x, y) for x, y in zip(first, second, strict=True)))

    def bounds(self, low: T, high: T, signed: bool, fits: bool) -> tuple[T, T]:
        """The range of a wrapped result, given that of the exact one. `fits`: it is known not to wrap."""
        a = self.a
        least, greatest = map(self.word, value_range(self.width, signed))
        low_out, high_out = (does_not_fit(a, each, self.width, signed) for each in (low, high))
        if not fits:
            low_out = high_out = a.either(low_out, high_out)
        return a.choose(low_out, least, self.wrap(low)), a.choose(high_out, greatest, self.wrap(high))


def holds(a: Algebra[T], width: int, facts: Facts[T], x: T) -> T:
    """What facts mean, of a value that is not poison."""
    w = Words(a, width)
    bits = a.both(is_zero(a, w.both(x, facts.zeros), width), w.equal(w.both(x, facts.ones), facts.ones))
    unsigned = a.either(w.less(x, facts.umin), w.less(facts.umax, x))
    signed = a.either(w.less(x, facts.smin, True), w.less(facts.smax, x, True))
    return a.both(bits, a.negate(a.either(unsigned, signed)))


def exactly(a: Algebra[T], width: int, x: T) -> Facts[T]:
    return Facts(Words(a, width).invert(x), x, x, x, x, x)


def join(a: Algebra[T], width: int, x: Facts[T], y: Facts[T]) -> Facts[T]:
    """Holds wherever either does."""
    w = Words(a, width)
    return Facts(
        w.both(x.zeros, y.zeros),
        w.both(x.ones, y.ones),
        w.least(x.umin, y.umin),
        w.greatest(x.umax, y.umax),
        w.least(x.smin, y.smin, True),
        w.greatest(x.smax, y.smax, True),
    )


def tighten(a: Algebra[T], width: int, x: Facts[T]) -> Facts[T]:
    """Let the bits and the two ranges inform each other. Holds wherever `x` does."""
    w = Words(a, width)
    umin, umax = w.greatest(x.umin, x.ones), w.least(x.umax, w.invert(x.zeros))
    one_side = w.same_sign(x.smin, x.smax)
    umin = a.choose(one_side, w.greatest(umin, x.smin), umin)
    umax = a.choose(one_side, w.least(umax, x.smax), umax)
    one_side = w.same_sign(umin, umax)
    smin = a.choose(one_side, w.greatest(x.smin, umin, True), x.smin)
    smax = a.choose(one_side, w.least(x.smax, umax, True), x.smax)
    # Every value in the range has the leading bits that its ends have in common.
    common = w.read(a.leading_zeros(w.differ(umin, umax), width))
    prefix = w.invert(w.wrap(a.shift_down(w.read(w.full), common, width)))
    zeros, ones = w.either(x.zeros, w.both(prefix, w.invert(umax))), w.either(x.ones, w.both(prefix, umax))
    return Facts(zeros, ones, umin, umax, smin, smax)


def _sum_bits(w: Words[T], x: Facts[T], zeros: T, ones: T, carry: int) -> tuple[T, T]:
    """A bit of a sum is known where both inputs are, and the least and greatest sums carry alike."""
    a = w.a

    def total(first: T, second: T) -> T:
        return w.wrap(a.plus(a.plus(w.read(first), w.read(second)), a.number(carry)))

    least, greatest = total(x.ones, ones), total(w.invert(x.zeros), w.invert(zeros))
    inputs = w.both(w.either(x.zeros, x.ones), w.either(zeros, ones))
    return w.both(inputs, w.invert(w.either(least, greatest))), w.both(inputs, w.both(least, greatest))


def _ranges(w: Words[T], form: Form, combine: Callable[[T, T], T], x: Facts[T], y: Facts[T]) -> list[T]:
    """For an operation that grows with both its operands."""
    found: list[T] = []
    for at, signed, fits in ((2, False, form.op.unsigned), (4, True, form.op.signed)):
        low, high = (combine(w.read(x[end], signed), w.read(y[end], signed)) for end in (at, at + 1))
        found += w.bounds(low, high, signed, fits)
    return found


def _add(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    return Facts(*_sum_bits(w, x, y.zeros, y.ones, 0), *_ranges(w, form, w.a.plus, x, y))


def _sub(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    mirrored = y._replace(umin=y.umax, umax=y.umin, smin=y.smax, smax=y.smin)
    return Facts(*_sum_bits(w, x, y.ones, y.zeros, 1), *_ranges(w, form, w.a.minus, x, mirrored))


def _low_run(w: Words[T], bits: T) -> T:
    """Those set bits that have no clear one below them."""
    return w.both(bits, w.invert(w.wrap(w.a.plus(w.read(bits), w.a.number(1)))))


def _mul(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    low, high = (w.a.times(w.read(p), w.read(q)) for p, q in ((x.umin, y.umin), (x.umax, y.umax)))
    umin, umax = w.bounds(low, high, False, form.op.unsigned)
    zeros = w.either(_low_run(w, x.zeros), _low_run(w, y.zeros))
    return w.unknown._replace(zeros=zeros, umin=umin, umax=umax)


def _umulh(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    product = w.a.times(w.read(x.umax), w.read(y.umax))
    return w.unknown._replace(umax=w.wrap(w.a.shift_down(product, w.a.number(w.width), w.width)))


def _udiv(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    divisor = w.greatest(y.umin, w.word(1))
    return w.unknown._replace(umax=w.wrap(w.a.quotient(w.read(x.umax), w.read(divisor))))


def _urem(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    return w.unknown._replace(umax=w.least(x.umax, w.wrap(w.a.minus(w.read(y.umax), w.a.number(1)))))


def _srem(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    """Between 0 and the dividend, and nearer to 0 than a divisor that is not negative."""
    a = w.a
    smin, smax = w.least(x.smin, w.zero, True), w.greatest(x.smax, w.zero, True)
    toward_zero = w.unknown._replace(smin=smin, smax=smax)
    most = a.minus(w.read(y.smax, True), a.number(1))
    smin = w.greatest(smin, w.wrap(a.minus(a.number(0), most)), True)
    bounded = w.unknown._replace(smin=smin, smax=w.least(smax, w.wrap(most), True))
    return w.pick(w.less(y.smin, w.zero, True), toward_zero, bounded)


def _and(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    zeros, ones = w.either(x.zeros, y.zeros), w.both(x.ones, y.ones)
    return w.unknown._replace(zeros=zeros, ones=ones, umax=w.least(x.umax, y.umax))


def _or(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    zeros, ones = w.both(x.zeros, y.zeros), w.either(x.ones, y.ones)
    return w.unknown._replace(zeros=zeros, ones=ones, umin=w.greatest(x.umin, y.umin))


def _xor(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    zeros = w.either(w.both(x.zeros, y.zeros), w.both(x.ones, y.ones))
    return w.unknown._replace(zeros=zeros, ones=w.either(w.both(x.zeros, y.ones), w.both(x.ones, y.zeros)))


def _count(w: Words[T], count: Facts[T]) -> tuple[T, T]:
    """Whether the bits that make up a shift's count are all known, and what they are then."""
    mask = w.word(w.width - 1)
    return w.equal(w.both(w.either(count.zeros, count.ones), mask), mask), w.both(count.ones, mask)


def _shl(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    known, count = _count(w, y)
    zeros, ones = w.invert(w.wrap(w.up(w.invert(x.zeros), count))), w.wrap(w.up(x.ones, count))
    unsigned = w.bounds(w.up(x.umin, count), w.up(x.umax, count), False, False)
    signed = w.bounds(w.up(x.smin, count, True), w.up(x.smax, count, True), True, False)
    return w.pick(known, Facts(zeros, ones, *unsigned, *signed), w.unknown)


def _lshr(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    known, count = _count(w, y)
    zeros, ones = w.invert(w.down(w.invert(x.zeros), count)), w.down(x.ones, count)
    shifted = w.unknown._replace(
        zeros=zeros, ones=ones, umin=w.down(x.umin, count), umax=w.down(x.umax, count)
    )
    return w.pick(known, shifted, w.unknown._replace(umax=x.umax))


def _ashr(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
    known, count = _count(w, y)
    zeros, ones, smin, smax = (w.down(each, count, True) for each in (x.zeros, x.ones, x.smin, x.smax))
    return w.pick(known, Facts(zeros, ones, w.zero, w.full, smin, smax), w.unknown)


def _bit_count(w: Words[T], form: Form, x: Facts[T]) -> Facts[T]:
    return w.unknown._replace(umax=w.word(w.width))


def _end_zeros(w: Words[T], form: Form, x: Facts[T]) -> Facts[T]:
    return w.unknown._replace(umax=w.a.choose(w.equal(x.umin, w.zero), w.word(w.width), w.word(w.width - 1)))


def _extreme(signed: bool, greater: bool) -> Callable[..., Any]:
    def extreme(w: Words[T], form: Form, x: Facts[T], y: Facts[T]) -> Facts[T]:
        choose, either = w.greatest if greater else w.least, join(w.a, w.width, x, y)
        if signed:
            return either._replace(smin=choose(x.smin, y.smin, True), smax=choose(x.smax, y.smax, True))
        return either._replace(umin=choose(x.umin, y.umin), umax=choose(x.umax, y.umax))

    return extreme


def _select(w: Words[T], form: Form, condition: Facts[T], x: Facts[T], y: Facts[T]) -> Facts[T]:
    return join(w.a, w.width, x, y)


def _zext(w: Words[T], form: Form, x: Facts[T]) -> Facts[T]:
    narrow = Words(w.a, form.type.bits)
    zeros, ones, umin, umax = (w.wrap(narrow.read(each)) for each in x[:4])
    return Facts(w.either(zeros, w.word(~form.type.mask)), ones, umin, umax, umin, umax)


def _sext(w: Words[T], form: Form, x: Facts[T]) -> Facts[T]:
    narrow = Words(w.a, form.type.bits)
    return Facts(*(w.wrap(narrow.read(each, True)) for each in x))


def _trunc(w: Words[T], form: Form, x: Facts[T]) -> Facts[T]:
    wide = Words(w.a, form.type.bits)
    return Facts(
        w.wrap(wide.read(x.zeros)),
        w.wrap(wide.read(x.ones)),
        *w.bounds(wide.read(x.umin), wide.read(x.umax), False, False),
        *w.bounds(wide.read(x.smin, True), wide.read(x.smax, True), True, False),
    )


# Nothing is known of any other result. In particular no fact passes through `freeze`.
TRANSFERS: dict[Opcode, Callable[..., Any]] = {
    table.ADD: _add,
    table.SUB: _sub,
    table.MUL: _mul,
    table.UMULH: _umulh,
    table.UDIV: _udiv,
    table.UREM: _urem,
    table.SREM: _srem,
    table.AND: _and,
    table.OR: _or,
    table.XOR: _xor,
    table.SHL: _shl,
    table.LSHR: _lshr,
    table.ASHR: _ashr,
    table.CLZ: _end_zeros,
    table.CTZ: _end_zeros,
    table.POPCNT: _bit_count,
    table.SMIN: _extreme(signed=True, greater=False),
    table.SMAX: _extreme(signed=True, greater=True),
    table.UMIN: _extreme(signed=False, greater=False),
    table.UMAX: _extreme(signed=False, greater=True),
    table.SELECT: _select,
    table.ZEXT: _zext,
    table.SEXT: _sext,
    table.TRUNC: _trunc,
}


def transfer(a: Algebra[T], form: Form, *operands: Facts[T]) -> Facts[T]:
    """The facts of an integer result, before `tighten`."""
    facts: Facts[T] = TRANSFERS[form.op.opcode](Words(a, form.result_types[0].bits), form, *operands)
    return facts
