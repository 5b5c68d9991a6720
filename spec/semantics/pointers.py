"""The meanings of bounds, capabilities and the checks on an access.

A pointer is a tuple of 64-bit words, as `Type.words` lists them: the address, then start and end
if it has `bounds`, then its rights if it has a `cap`.

In a declared space the words are plain offsets, and bounds never wrap. A host address must stay
unobservable, so host bounds are worked out as if they started at 2**63: the results then depend
only on distances between the words.
"""

from collections.abc import Sequence

from assay.spec.ir.types import READ, TAG, WRITE, Type
from assay.spec.ops.opcode import TrapKind
from assay.spec.semantics.algebra import Algebra, Step, T, is_zero

TOP = (1 << 64) - 1
GRANTED = {"r": READ, "w": WRITE, "rw": READ | WRITE}


def _exact(a: Algebra[T], word: T) -> T:
    return a.unsigned(word, 64)


def _add(a: Algebra[T], x: T, y: T) -> T:
    return a.wrap(a.plus(_exact(a, x), _exact(a, y)), 64)


def _sub(a: Algebra[T], x: T, y: T) -> T:
    return a.wrap(a.minus(_exact(a, x), _exact(a, y)), 64)


def _below(a: Algebra[T], x: T, y: T) -> T:
    return a.less(_exact(a, x), _exact(a, y))


def _greater_of(a: Algebra[T], x: T, y: T) -> T:
    return a.choose(_below(a, x, y), y, x)


def _placed(a: Algebra[T], type: Type, words: Sequence[T]) -> tuple[T, T, T, T]:
    """The address, start and end in the coordinates that bounds are compared in, and the shift to them."""
    address = words[0]
    if not type.is_host:
        start, end = words[1:3] if type.bounds else (a.word(0, 64), a.word(TOP, 64))
        return address, start, end, a.word(0, 64)
    middle = a.word(1 << 63, 64)
    shift = _sub(a, middle, words[1] if type.bounds else address)
    end = _add(a, words[2], shift) if type.bounds else a.word(TOP, 64)
    return _add(a, address, shift), middle, end, shift


def offset(a: Algebra[T], words: Sequence[T], distance: T) -> tuple[T, ...]:
    return (_add(a, words[0], distance), *words[1:])


def bound(a: Algebra[T], type: Type, words: Sequence[T], length: T) -> tuple[T, ...]:
    """Intersect the bounds with `length` bytes from the address. Empty bounds have end = start."""
    address, start, end, shift = _placed(a, type, words)
    reach = a.plus(_exact(a, address), _exact(a, length))
    start = _greater_of(a, start, address)
    end = _greater_of(a, start, a.choose(a.less(reach, _exact(a, end)), a.wrap(reach, 64), end))
    rights = (words[-1],) if type.cap else ()
    return (words[0], _sub(a, start, shift), _sub(a, end, shift), *rights)


def grant(a: Algebra[T], type: Type, words: Sequence[T], permissions: int) -> tuple[T, ...]:
    rights = a.word(TAG | permissions, 64)
    if type.cap:
        return (*words[:-1], a.bit_and(words[-1], rights, 64))
    return (*words, rights)


def length(a: Algebra[T], type: Type, words: Sequence[T]) -> T:
    address, start, end, _ = _placed(a, type, words)
    outside = a.either(_below(a, address, start), _below(a, end, address))
    return a.choose(outside, a.word(0, 64), _sub(a, end, address))


def check_access(
    step: Step[T], type: Type, words: Sequence[T], size: T, *, write: bool, readonly: bool, space_size: T
) -> None:
    """The checks on an access of `size` bytes, in their order. A host pointer ignores `space_size`."""
    a = step.algebra

    def lacks(right: int) -> T:
        return is_zero(a, a.bit_and(words[-1], a.word(right, 64), 64), 64)

    def passes(address: T, end: T) -> T:
        return a.less(_exact(a, end), a.plus(_exact(a, address), _exact(a, size)))

    if type.cap:
        step.fail_if(lacks(TAG), TrapKind.TAG, "the capability's tag is clear")
        needed, verb = (WRITE, "writing") if write else (READ, "reading")
        step.fail_if(lacks(needed), TrapKind.PERMISSION, f"the capability does not allow {verb}")
    if write and readonly:
        step.fail_if(a.truth(True), TrapKind.PERMISSION, "the space is readonly")
    if type.bounds:
        address, start, end, _ = _placed(a, type, words)
        outside = a.either(_below(a, address, start), passes(address, end))
        step.fail_if(outside, TrapKind.BOUNDS, "the access is outside the pointer's bounds")
    if not type.is_host:
        step.fail_if(passes(words[0], space_size), TrapKind.BOUNDS, "the access is outside the space")
