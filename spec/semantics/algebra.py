"""The algebra that every meaning is written in, and the record of one operation's failures.

Terms have four sorts. A *word* is a bit pattern of a stated width, an *exact* is an unbounded
integer, a *truth* is a Boolean, and a *real* is an IEEE 754 value. Every primitive is total:
where its comment names a condition, the result is unspecified outside it and no meaning uses it.
"""

from enum import StrEnum
from typing import Generic, NamedTuple, Protocol, TypeVar

from assay.spec.ops.opcode import Form, Mode, TrapKind

T = TypeVar("T")


class Rounding(StrEnum):
    UP = "up"
    DOWN = "down"
    TOWARD_ZERO = "toward_zero"
    NEAREST_EVEN = "nearest_even"


class Algebra(Protocol[T]):
    # Words.
    def word(self, bits: int, width: int) -> T: ...
    def bit_and(self, x: T, y: T, width: int) -> T: ...
    def bit_or(self, x: T, y: T, width: int) -> T: ...
    def bit_xor(self, x: T, y: T, width: int) -> T: ...
    def leading_zeros(self, x: T, width: int) -> T: ...
    def trailing_zeros(self, x: T, width: int) -> T: ...
    def count_ones(self, x: T, width: int) -> T: ...
    def any_word(self, width: int) -> T: ...  # an open choice

    # Between words and exacts.
    def unsigned(self, x: T, width: int) -> T: ...
    def signed(self, x: T, width: int) -> T: ...
    def wrap(self, x: T, width: int) -> T: ...  # modulo 2**width

    # Exacts.
    def number(self, value: int) -> T: ...
    def plus(self, x: T, y: T) -> T: ...
    def minus(self, x: T, y: T) -> T: ...
    def times(self, x: T, y: T) -> T: ...
    def quotient(self, x: T, y: T) -> T: ...  # toward zero; y is not 0
    def remainder(self, x: T, y: T) -> T: ...  # with the sign of x; y is not 0
    def shift_up(self, x: T, count: T, most: int) -> T: ...  # x * 2**count; 0 <= count <= most
    def shift_down(self, x: T, count: T, most: int) -> T: ...  # floor(x / 2**count); likewise
    def equal(self, x: T, y: T) -> T: ...
    def less(self, x: T, y: T) -> T: ...

    # Truths.
    def truth(self, value: bool) -> T: ...
    def both(self, p: T, q: T) -> T: ...
    def either(self, p: T, q: T) -> T: ...
    def negate(self, p: T) -> T: ...
    def choose(self, p: T, x: T, y: T) -> T: ...  # between two words of one width, or two truths

    # Reals. Arithmetic rounds to the operands' format, to nearest, ties to even.
    def decode(self, x: T, width: int) -> T: ...
    def encode(self, x: T, width: int) -> T: ...  # rounds to that format; NaN is an open choice of quiet NaN
    def real(self, value: float, width: int) -> T: ...  # exactly representable, or NaN
    def real_plus(self, x: T, y: T) -> T: ...
    def real_minus(self, x: T, y: T) -> T: ...
    def real_times(self, x: T, y: T) -> T: ...
    def real_over(self, x: T, y: T) -> T: ...
    def real_root(self, x: T) -> T: ...
    def real_round(self, x: T, rounding: Rounding) -> T: ...
    def real_less(self, x: T, y: T) -> T: ...
    def real_equal(self, x: T, y: T) -> T: ...
    def is_nan(self, x: T) -> T: ...
    def nearest_float(self, x: T, width: int) -> T: ...  # an exact to a word, rounded once
    def real_to_word(self, x: T, width: int, signed: bool) -> T: ...  # x is whole and fits


class Fault(NamedTuple, Generic[T]):
    """When `condition` holds the run ends: in `trap`, or in undefined behaviour where that is None."""

    condition: T
    trap: TrapKind | None
    reason: str


class Step(Generic[T]):
    """One operation being given its meaning. Of its faults, the first that holds is the one that counts."""

    def __init__(self, algebra: Algebra[T], form: Form) -> None:
        self.algebra = algebra
        self.op = form.op
        self.width = form.type.bits
        self.target_width = (form.target or form.type).bits
        self.faults: list[Fault[T]] = []
        self.poison = algebra.truth(False)

    def fail_if(self, condition: T, kind: TrapKind, reason: str) -> None:
        """The operation cannot give its exact result here. The mode says what follows."""
        if self.op.mode is Mode.CHECKED:
            self.faults.append(Fault(condition, kind, reason))
        elif self.op.mode is Mode.UNCHECKED and self.op.may_be_undefined:
            self.faults.append(Fault(condition, None, reason))
        elif self.op.mode is Mode.UNCHECKED:
            self.poison = self.algebra.either(self.poison, condition)


def is_zero(a: Algebra[T], x: T, width: int) -> T:
    return a.equal(a.unsigned(x, width), a.number(0))


def flag(a: Algebra[T], condition: T) -> T:
    """A truth as an `i1`."""
    return a.choose(condition, a.word(1, 1), a.word(0, 1))


def value_range(width: int, signed: bool) -> tuple[int, int]:
    """The least and greatest integer of a type."""
    return (-(1 << (width - 1)), (1 << (width - 1)) - 1) if signed else (0, (1 << width) - 1)


def does_not_fit(a: Algebra[T], exact: T, width: int, signed: bool) -> T:
    least, greatest = value_range(width, signed)
    return a.either(a.less(exact, a.number(least)), a.less(a.number(greatest), exact))
