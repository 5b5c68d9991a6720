"""Contracts on the compiled functions of the concrete algebra, which CrossHair confirms.

z3 proves rules about the *symbolic* reading of each meaning, while the interpreter and the constant
folder run its *concrete* reading. These contracts hold the concrete one to plain arithmetic, at
every width, for all operands. CrossHair cannot follow `&`, `|` and `^` on two unknowns, so those
are left to the exhaustive comparison at 8 bits in the tests.

Each contract returns whether it held.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from assay.spec.interpreter.access import checker
from assay.spec.ir.types import I64, INTEGERS, Type, pointer
from assay.spec.ops.opcode import Form, TrapKind
from assay.spec.ops.table import OPS
from assay.spec.semantics.concrete import Failure, evaluator

WIDTHS = tuple(type.bits for type in INTEGERS)
CONTRACTS: dict[str, Callable[..., bool]] = {}

# Filled before CrossHair starts, so that it traces the compiled functions and not their compiler.
_compiled: dict[tuple[str, int], Callable[..., Any]] = {}


def compile_meanings() -> None:
    """A cast is filed under its narrower width; the other is 64."""

    def typing(name: str, type: Type) -> Form:
        if name == "trunc":
            return Form(OPS[name], I64, type)
        return Form(OPS[name], type, I64 if OPS[name].opcode.target else None)

    for name, op in OPS.items():
        for form in (typing(name, type) for type in INTEGERS):
            if op.opcode.meaning and op.opcode.accepts(form.type, form.target):
                _compiled[name, min(form.type.bits, (form.target or I64).bits)] = evaluator(form)
    _compiled["thin", 64] = checker(OPS["load"], pointer("s"), False, False)
    _compiled["bounded", 64] = checker(OPS["load"], pointer("s", bounds=True), False, False)


def contract(function: Callable[..., bool]) -> Callable[..., bool]:
    CONTRACTS[function.__name__] = function
    return function


def _width(index: int) -> int:
    """Branching makes the width a plain number on each path."""
    for place, width in enumerate(WIDTHS):
        if index == place:
            return width
    return 64


def _words(width: int, *values: int) -> bool:
    return all(0 <= value < 2**width for value in values)


def _signed(bits: int, width: int) -> int:
    """By a branch, which keeps products simple. `signedness` holds it to the definition."""
    size: int = 2**width
    return bits if bits < size // 2 else bits - size


def _traps(result: object, kind: TrapKind) -> bool:
    return isinstance(result, Failure) and result.trap is kind


def _exact_or_overflow(name: str, width: int, x: int, y: int, exact: Callable[[int, int], int]) -> bool:
    """Checked operations give the exact result or trap, and unchecked ones give it or poison."""
    size = 2**width
    for flag, value, least in (
        ("u", exact(x, y), 0),
        ("s", exact(_signed(x, width), _signed(y, width)), -size // 2),
    ):
        checked, unchecked = (_compiled[f"{name}.{mode}.{flag}", width] for mode in ("checked", "unchecked"))
        if least <= value < least + size:
            if not checked(x, y) == unchecked(x, y) == value % size:
                return False
        elif not _traps(checked(x, y), TrapKind.OVERFLOW) or unchecked(x, y) is not None:
            return False
    return True


@contract
def wrapping(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    if not _words(width, x, y):
        return True
    results = [_compiled[name, width](x, y) for name in ("add", "sub", "mul")]
    return results == [exact % 2**width for exact in (x + y, x - y, x * y)]


@contract
def signedness(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    if not _words(width, x, y):
        return True
    half = 2 ** (width - 1)
    less = (x + half) % 2**width < (y + half) % 2**width
    return bool(
        _signed(x, width) == (x + half) % 2**width - half
        and _compiled["icmp.slt", width](x, y) == (1 if less else 0)
        and _compiled["icmp.ult", width](x, y) == (1 if x < y else 0)
        and _compiled["smax", width](x, y) == (y if less else x)
    )


@contract
def extension(index: int, x: int, wide: int) -> bool:
    """post: _"""
    width = _width(index)
    if width == 64 or not (_words(width, x) and _words(64, wide)):
        return True
    return bool(
        _compiled["zext", width](x) == x
        and _compiled["sext", width](x) == _signed(x, width) % 2**64
        and _compiled["trunc", width](wide) == wide % 2**width
    )


@contract
def addition_overflow(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    return not _words(width, x, y) or _exact_or_overflow("add", width, x, y, lambda p, q: p + q)


@contract
def subtraction_overflow(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    return not _words(width, x, y) or _exact_or_overflow("sub", width, x, y, lambda p, q: p - q)


@contract
def product_overflow(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    return not _words(width, x, y) or _exact_or_overflow("mul", width, x, y, lambda p, q: p * q)


@contract
def unsigned_division(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    if not _words(width, x, y):
        return True
    quotient, remainder = _compiled["udiv", width](x, y), _compiled["urem", width](x, y)
    if y == 0:
        return _traps(quotient, TrapKind.DIV_ZERO) and _traps(remainder, TrapKind.DIV_ZERO)
    return bool(quotient == x // y % 2**width and remainder == x % y % 2**width)


def _toward_zero(name: str, width: int, x: int, y: int, floored: Callable[[int, int], int]) -> bool:
    """Python's division rounds down, which is toward zero when both operands have one sign."""
    dividend, divisor, size = _signed(x, width), _signed(y, width), 2**width
    result = _compiled[name, width](x, y)
    if divisor == 0:
        return _traps(result, TrapKind.DIV_ZERO)
    if divisor == -1 and dividend == -size // 2:
        return _traps(result, TrapKind.OVERFLOW) if name == "sdiv" else bool(result == 0)
    if (dividend < 0) == (divisor < 0):
        return bool(result == floored(dividend, divisor) & size - 1)
    return bool(result == -floored(-dividend, divisor) & size - 1)


@contract
def signed_division(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    return not _words(width, x, y) or _toward_zero("sdiv", width, x, y, lambda p, q: p // q)


@contract
def signed_remainder(index: int, x: int, y: int) -> bool:
    """post: _"""
    width = _width(index)
    return not _words(width, x, y) or _toward_zero("srem", width, x, y, lambda p, q: p % q)


@contract
def shifts(index: int, x: int) -> bool:
    """post: _"""
    width = _width(index)
    if not _words(width, x):
        return True
    size = 2**width
    for count in (0, 1, width - 1, width % size, size - 1):
        scale = 2 ** (count % width)
        results = [_compiled[name, width](x, count) for name in ("shl", "lshr", "ashr")]
        if results != [x * scale % size, x // scale, _signed(x, width) // scale % size]:
            return False
    return True


@contract
def shift_counts(index: int, x: int, count: int) -> bool:
    """post: _"""
    width = _width(index)
    if not _words(width, x, count) or count < width:
        return True
    return all(
        _traps(_compiled[f"{name}.checked", width](x, count), TrapKind.OVERFLOW)
        for name in ("shl", "lshr", "ashr")
    )


@contract
def bounds_checks(address: int, size: int, start: int, end: int, space: int) -> bool:
    """post: _"""
    if not _words(64, address, size, start, end, space):
        return True
    thin = _compiled["thin", 64](size, space, address)
    bounded = _compiled["bounded", 64](size, space, address, start, end)
    in_space = size <= space and address <= space - size
    in_bounds = in_space and start <= address and size <= end - address
    return all(
        result is None if inside else _traps(result, TrapKind.BOUNDS)
        for result, inside in ((thin, in_space), (bounded, in_bounds))
    )
