"""What LLVM's operations on numbers give for one lane. A value is its bits, and poison is None."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from assay.bridges.llvm.read.lines import PREDICATES, shape_of
from assay.oracle.validation.constants import FRACTION_BITS, bits_of_real, infinity, real_of, signed

Operation = Callable[..., Any]
FLOAT_CLASSES = {
    "snan": 1, "qnan": 2, "ninf": 4, "nnorm": 8, "nsub": 16, "nzero": 32, "pzero": 64, "psub": 128,
    "pnorm": 256, "pinf": 512, "nan": 3, "inf": 516, "norm": 264, "sub": 144, "zero": 96, "all": 1023,
}  # fmt: skip
DIVISIONS = ("udiv", "sdiv", "urem", "srem")
ON_SIGNS = ("fneg", "fabs", "copysign")
_EXACT: dict[str, Operation] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
}
_LOGIC: dict[str, Operation] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class Undefined(Exception):
    """The run has undefined behaviour."""


class Unscreened(Exception):
    """The function has something that only the prover knows."""


def _arithmetic(opcode: str, flags: tuple[str, ...], bits: int) -> Operation:
    exact, mask, sign = _EXACT[opcode], (1 << bits) - 1, 1 << bits - 1
    shifts, nuw, nsw = opcode == "shl", "nuw" in flags, "nsw" in flags

    def operation(x: int, y: int) -> int | None:
        if shifts and y >= bits:
            return None
        result: int = exact(x, y)
        if nuw and not 0 <= result <= mask:
            return None
        if nsw and not -sign <= exact((x ^ sign) - sign, y if shifts else (y ^ sign) - sign) < sign:
            return None
        return result & mask

    return operation


def _division(opcode: str, is_exact: bool, bits: int) -> Operation:
    def operation(x: int | None, y: int | None) -> int | None:
        if not y or (opcode[0] == "s" and y == (1 << bits) - 1 and x in (None, 1 << bits - 1)):
            raise Undefined
        if x is None:
            return None
        if opcode[0] == "s":
            x, y = signed(x, bits), signed(y, bits)
        quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
        rest = x - quotient * y
        return None if is_exact and rest else (quotient if "div" in opcode else rest) % (1 << bits)

    return operation


def _comparison(flags: tuple[str, ...], bits: int) -> Operation:
    test, sign = getattr(operator, flags[-1][-2:]), 1 << bits - 1
    bias = sign * (flags[-1][0] == "s")
    if "samesign" in flags:
        return lambda x, y: None if (x ^ y) & sign else +test(x, y)
    return lambda x, y: +test(x ^ bias, y ^ bias)


def _saturating(opcode: str, bits: int) -> Operation:
    exact, shifts, bias = _EXACT[opcode[1:4]], "shl" in opcode, (opcode[0] == "s") << bits - 1

    def operation(x: int, y: int) -> Any:
        if shifts and y >= bits:
            return None
        result = exact((x ^ bias) - bias, y if shifts else (y ^ bias) - bias)
        fitted = max(-bias, min(result, (1 << bits) - 1 - bias))
        return fitted % (1 << bits) if opcode.endswith("sat") else (result % (1 << bits), +(fitted != result))

    return operation


def _on_integers(opcode: str, flags: tuple[str, ...], bits: int, to: int) -> Operation | None:
    mask, sign = (1 << bits) - 1, 1 << bits - 1
    match opcode:
        case "add" | "sub" | "mul" | "shl":
            return _arithmetic(opcode, flags, bits)
        case "and" | "or" | "xor":
            return (lambda x, y: None if x & y else x | y) if flags else _LOGIC[opcode]
        case "lshr" | "ashr":
            bias = sign * (opcode == "ashr")
            return lambda x, y: (
                None if y >= bits or (flags and x % (1 << y)) else (x ^ bias) - bias >> y & mask
            )
        case "udiv" | "sdiv" | "urem" | "srem":
            return _division(opcode, bool(flags), bits)
        case "icmp":
            return _comparison(flags, bits)
        case "zext" | "ptrtoint":
            return lambda x: None if flags and x & sign else x % (1 << to)
        case "sext":
            return lambda x: signed(x, bits) % (1 << to)
        case "trunc":
            nuw, nsw = "nuw" in flags, "nsw" in flags
            return lambda x: (
                None
                if (nuw and x >> to) or (nsw and signed(x, bits) >> to - 1 not in (0, -1))
                else x % (1 << to)
            )
        case "sitofp" | "uitofp" if bits <= 53 or to == 64:
            bias = sign * (opcode == "sitofp")
            return lambda x: None if flags and x & sign else bits_of_real((x ^ bias) - bias + 0.0, to)
        case "smin" | "smax" | "umin" | "umax":
            bias, pick = sign * (opcode[0] == "s"), min if "min" in opcode else max
            return lambda x, y: pick(x ^ bias, y ^ bias) ^ bias
        case "scmp" | "ucmp":
            bias = sign * (opcode[0] == "s")
            return lambda x, y: ((x ^ bias > y ^ bias) - (x ^ bias < y ^ bias)) % (1 << to)
        case "abs":
            return lambda x, strict: None if strict and x == sign else abs(signed(x, bits))
        case "ctpop":
            return int.bit_count
        case "ctlz":
            return lambda x, strict: None if strict and not x else bits - x.bit_length()
        case "cttz":
            return lambda x, strict: (x & -x).bit_length() - 1 if x else None if strict else bits
        case "bswap":
            return lambda x: int.from_bytes(x.to_bytes(bits // 8, "big"), "little")
        case "bitreverse":
            return lambda x: int(f"{x:0{bits}b}"[::-1], 2)
        case "fshl":
            return lambda x, y, count: (x << bits | y) << count % bits >> bits & mask
        case "fshr":
            return lambda x, y, count: (x << bits | y) >> count % bits & mask
    return (
        _saturating(opcode, bits)
        if re.fullmatch(r"[su](add|sub|mul|shl)\.(sat|with\.overflow)", opcode)
        else None
    )


def class_of(x: int, bits: int) -> int:
    size, normal, top = x % (1 << bits - 1), 1 << FRACTION_BITS[bits], infinity(bits)
    if size > top:
        return 2 if size & normal >> 1 else 1
    rank = (size > 0) + (size >= normal) + (size == top)
    return 32 >> rank if x >> bits - 1 else 64 << rank


def _quotient(x: float, y: float) -> float:
    return x / y if y else x * math.copysign(math.inf, y)


def _whole(rounded: Callable[[float], int]) -> Operation:
    return lambda x: math.copysign(rounded(x), x) if math.isfinite(x) else x


def _extreme(pick: Operation, keeps_nan: bool) -> Operation:
    def operation(x: float, y: float) -> Any:
        if math.isnan(x) or math.isnan(y):
            return math.nan if keeps_nan else y if math.isnan(x) else x
        return pick(x, y, key=lambda each: (each, math.copysign(1, each)))

    return operation


_ON_REALS: dict[str, Operation] = {
    "fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul, "fdiv": _quotient,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "floor": _whole(math.floor), "ceil": _whole(math.ceil), "trunc": _whole(math.trunc),
    **dict.fromkeys(("rint", "nearbyint", "roundeven"), _whole(round)),
    **dict.fromkeys(("fpext", "fptrunc", "canonicalize"), operator.pos),
    "minnum": _extreme(min, False), "maxnum": _extreme(max, False),
    "minimum": _extreme(min, True), "maximum": _extreme(max, True),
}  # fmt: skip


def _to_integer(opcode: str, bits: int, to: int) -> Operation:
    least = -(opcode.startswith("fptosi") << to - 1)
    most, saturates = least + (1 << to) - 1, opcode.endswith("sat")

    def operation(x: int) -> int | None:
        if math.isnan(real := real_of(x, bits)):
            return 0 if saturates else None
        whole = math.trunc(max(least - 1, min(real, most + 1)))
        fitted = max(least, min(whole, most))
        return fitted % (1 << to) if saturates or fitted == whole else None

    return operation


def _real_comparison(predicate: str, bits: int) -> Operation:
    test = getattr(operator, predicate[1:], lambda *_: predicate in ("ord", "true"))
    unordered = int(predicate[0] in "ut")

    def operation(x: int, y: int) -> int:
        p, q = real_of(x, bits), real_of(y, bits)
        return unordered if p != p or q != q else int(test(p, q))

    return operation


def _on_floats(opcode: str, flags: tuple[str, ...], bits: int, to: int) -> Operation | None:
    sign = 1 << bits - 1
    match opcode:
        case "fneg":
            return lambda x: x ^ sign
        case "fabs":
            return lambda x: x & sign - 1
        case "copysign":
            return lambda x, y: x & sign - 1 | y & sign
        case "is.fpclass":
            return lambda x, classes: +bool(class_of(x, bits) & classes)
        case "fcmp":
            return _real_comparison(next(each for each in flags if each in PREDICATES), bits)
        case "fptosi" | "fptoui" | "fptosi.sat" | "fptoui.sat":
            return _to_integer(opcode, bits, to)
    if (exact := _ON_REALS.get(opcode)) is None:
        return None
    return lambda *operands: bits_of_real(exact(*[real_of(each, bits) for each in operands]), to)


@lru_cache(1 << 14)
def operation_for(opcode: str, flags: tuple[str, ...], element: str, result: str) -> Operation:
    """By the elements of its first operand and its result. Only a division may be given poison."""
    shape = shape_of(element)
    found = None
    if "bfloat" not in (element, result):
        make = _on_floats if shape.is_float else _on_integers
        found = make(opcode, flags, shape.bits or 64, shape_of(result).bits)
    if found is None:
        raise Unscreened
    return found
