"""Integers of any width. Each is held in its container, with zeros above it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from assay.bridges.llvm.translate.emitter import bits_of
from assay.bridges.llvm.translate.machine import Machine, number
from assay.bridges.llvm.translate.wide_integers import Word, container

_FLAGS = {"nsw": True, "nuw": False}  # whether each reads its operands as signed


def _is_native(x: Word, bits: int) -> bool:
    return x.type.bits == bits <= 64


def masked(m: Machine, x: Word, bits: int) -> Word:
    return m.op("and", x, (1 << bits) - 1)


def sign_extended(m: Machine, x: Word, bits: int) -> Word:
    """Within its container."""
    spare = x.type.bits - bits
    return m.op("ashr", m.op("shl", x, spare), spare)


def resized(m: Machine, x: Word, bits: int, to: int, signed: bool = False) -> Word:
    if to >= bits and not signed:
        return m.resize(x, container(to))
    return masked(m, m.resize(sign_extended(m, x, bits) if to > bits else x, container(to), signed), to)


def poison_if(m: Machine, condition: Word, x: Word, reason: str) -> Word:
    return number(m.poisoned(condition, x, reason))


def is_negative(m: Machine, x: Word, bits: int) -> Word:
    return m.op("icmp.slt", sign_extended(m, x, bits), 0)


def compare(m: Machine, predicate: str, x: Word, y: Word, bits: int) -> Word:
    if predicate[0] == "s":
        x, y = sign_extended(m, x, bits), sign_extended(m, y, bits)
    return m.op(f"icmp.{predicate}", x, y)


def _shift(m: Machine, opcode: str, x: Word, count: Word, bits: int) -> Word:
    return masked(m, m.op(opcode, sign_extended(m, x, bits) if opcode == "ashr" else x, count), bits)


def overflows(m: Machine, opcode: str, x: Word, y: Word, bits: int, signed: bool) -> Word:
    if opcode == "shl":
        back = _shift(m, "ashr" if signed else "lshr", _shift(m, "shl", x, y, bits), y, bits)
        return m.op("icmp.ne", back, x)
    wide = container(2 * bits if opcode == "mul" else bits + 1).bits
    exact = m.op(opcode, resized(m, x, bits, wide, signed), resized(m, y, bits, wide, signed))
    return m.op("icmp.ne", exact, (sign_extended if signed else masked)(m, exact, bits))


def _arithmetic(m: Machine, opcode: str, flags: Collection[str], x: Word, y: Word, bits: int) -> Word:
    readings = "s" * ("nsw" in flags) + "u" * ("nuw" in flags)
    shifts = opcode in ("shl", "lshr", "ashr")
    if _is_native(x, bits) and (readings or shifts):
        return m.op(f"{opcode}.unchecked.{readings}".rstrip("."), x, y)
    result = _shift(m, opcode, x, y, bits)
    if shifts:
        result = poison_if(m, m.op("icmp.ugt", y, bits - 1), result, "the count is not below the width")
    for flag, signed in _FLAGS.items():
        if flag in flags and m.checks:
            result = poison_if(m, overflows(m, opcode, x, y, bits, signed), result, f"`{flag}` does not hold")
    return result


def _division(m: Machine, opcode: str, x: Word, y: Word, bits: int) -> Word:
    """A dividend that is poison gives poison, unless some value of it would be undefined behaviour."""
    m.require(m.op("icmp.ne", y, 0), "the divisor is zero")
    if opcode[0] == "s":
        overflow = m.both(m.op("icmp.eq", y, (1 << bits) - 1), m.op("icmp.eq", x, 1 << bits - 1))
        m.require(m.negate(overflow), "the quotient does not fit")
    elif (divisor := bits_of(y)) and divisor.bit_count() == 1:
        return m.op("lshr", x, divisor.bit_length() - 1) if opcode == "udiv" else m.op("and", x, divisor - 1)
    dividend = x if bits_of(x) is not None else m.without_poison(x)
    operands = [sign_extended(m, each, bits) if opcode[0] == "s" else each for each in (dividend, y)]
    result = masked(m, m.op(f"{opcode}.unchecked", *operands), bits)
    return result if dividend is x else m.op("or", result, m.op("and", x, 0))


def binary(m: Machine, opcode: str, flags: Collection[str], x: Word, y: Word, bits: int) -> Word:
    if opcode in ("and", "or", "xor"):
        result = m.op(opcode, x, y)
        if "disjoint" in flags:
            return poison_if(m, m.op("icmp.ne", m.op("and", x, y), 0), result, "`disjoint` does not hold")
        return result
    divisor = bits_of(y) or 0
    if opcode == "sdiv" and "exact" in flags and divisor.bit_count() == 1 and divisor.bit_length() < bits:
        opcode, y = "ashr", m.constant(y.type, divisor.bit_length() - 1)
    divides = opcode.endswith(("div", "rem"))
    result = _division(m, opcode, x, y, bits) if divides else _arithmetic(m, opcode, flags, x, y, bits)
    if "exact" in flags and m.checks:
        back = masked(m, m.op("mul" if divides else "shl", result, y), bits)
        return poison_if(m, m.op("icmp.ne", back, x), result, "`exact` does not hold")
    return result


def cast(m: Machine, opcode: str, flags: Collection[str], x: Word, bits: int, to: int) -> Word:
    result = resized(m, x, bits, to, opcode == "sext")
    for flag, signed in _FLAGS.items():
        if flag in flags:
            lost = m.op("icmp.ne", resized(m, result, to, bits, signed), x)
            result = poison_if(m, lost, result, f"`{flag}` does not hold")
    return result


def regrouped(m: Machine, words: Sequence[Word], bits: int, to: int, big_endian: bool) -> list[Word]:
    """The same bits in integers of another width. Each is poison if any that it overlaps is."""
    words, found = words[::-1] if big_endian else words, []
    for low in range(0, len(words) * bits, to):
        result = m.constant(container(to), 0)
        for index in range(low // bits, (low + to - 1) // bits + 1):
            part = m.resize(m.op("lshr", words[index], max(low - index * bits, 0)), result.type)
            result = m.op("or", result, m.op("shl", part, max(index * bits - low, 0)))
        found.append(masked(m, result, to))
    return found[::-1] if big_endian else found


def _saturated(m: Machine, name: str, x: Word, y: Word, bits: int) -> Word:
    opcode, signed = name[1:4], name[0] == "s"
    limit = m.constant(x.type, 0 if opcode == "sub" else (1 << bits) - 1)
    if signed:
        sign = m.constant(x.type, 1 << bits - 1)
        limit = m.op("select", is_negative(m, x, bits), sign, (1 << bits - 1) - 1)
    result = m.op("select", overflows(m, opcode, x, y, bits, signed), limit, _shift(m, opcode, x, y, bits))
    too_far = m.op("icmp.ugt", y, bits - 1) if opcode == "shl" else m.truth(False)
    return poison_if(m, too_far, result, "the count is not below the width")


def _funnel_shift(m: Machine, name: str, x: Word, y: Word, count: Word, bits: int) -> Word:
    count = (
        binary(m, "urem", (), count, m.constant(x.type, bits), bits) if bits > 1 else m.op("and", count, 0)
    )
    rest = m.op("sub", bits - 1, count)
    if name == "fshl":
        high, low = m.op("shl", x, count), m.op("lshr", m.op("lshr", y, int(bits > 1)), rest)
    else:
        high, low = m.op("shl", m.op("shl", x, int(bits > 1)), rest), m.op("lshr", y, count)
    if bits == 1:
        high, low = (high, m.op("and", low, 0)) if name == "fshl" else (m.op("and", high, 0), low)
    return masked(m, m.op("or", high, low), bits)


def intrinsic(m: Machine, name: str, operands: Sequence[Word], bits: int, to: int) -> Word | None:
    """Of one lane, or None if it is no operation on integers."""
    x, y = operands[0], operands[-1]
    match name:
        case "smin" | "smax" | "umin" | "umax":
            if _is_native(x, bits):
                return m.op(name, x, y)
            return m.op("select", compare(m, name[0] + ("lt" if "min" in name else "gt"), x, y, bits), x, y)
        case "scmp" | "ucmp":
            above, below = (
                resized(m, compare(m, name[0] + each, x, y, bits), 1, to) for each in ("gt", "lt")
            )
            return masked(m, m.op("sub", above, below), to)
        case "abs":
            result = m.op("select", is_negative(m, x, bits), masked(m, m.op("sub", 0, x), bits), x)
            return poison_if(
                m, m.both(y, m.op("icmp.eq", x, 1 << bits - 1)), result, "it is the least integer"
            )
        case "ctpop":
            return m.op("popcnt", x)
        case "ctlz" | "cttz":
            if name == "ctlz":
                count = m.op("sub", m.op("clz", x), x.type.bits - bits)
            else:
                count = m.op("ctz", m.op("or", x, 1 << bits))
            return poison_if(m, m.both(y, m.op("icmp.eq", x, 0)), count, "the operand is zero")
        case "bswap" if _is_native(x, bits):
            return m.op("bswap", x)
        case "bswap" | "bitreverse":
            step = 8 if name == "bswap" else 1
            return regrouped(m, regrouped(m, [x], bits, step, True), step, bits, False)[0]
        case "fshl" | "fshr":
            return _funnel_shift(m, name, x, operands[1], y, bits)
        case "sadd.sat" | "uadd.sat" | "ssub.sat" | "usub.sat" | "sshl.sat" | "ushl.sat":
            return _saturated(m, name, x, y, bits)
    return None
