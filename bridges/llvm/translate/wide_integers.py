"""Integers wider than the machine's, each as its two halves. A half may itself be too wide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol, TypeAlias

from assay.bridges.llvm.read.types import Unmodelled, power_of_two_above
from assay.spec.ir.graph import Block, Value
from assay.spec.ir.types import I1, I32, NUMBER_NAMED, Kind, Type

_WIDEST = 1024


@cache
def _integer(bits: int) -> Type:
    return NUMBER_NAMED.get(f"i{bits}") or Type(f"i{bits}", Kind.INT, bits)


def container(bits: int) -> Type:
    """The narrowest integer type that holds so many bits. Above 64 it is no type of a valid module."""
    if bits > _WIDEST:
        raise Unmodelled(f"an integer of more than {_WIDEST} bits")
    return I1 if bits == 1 else _integer(max(power_of_two_above(bits), 8))


@dataclass(frozen=True)
class Halves:
    low: Word
    high: Word

    @property
    def type(self) -> Type:
        return container(2 * self.low.type.bits)


Word: TypeAlias = Value | Halves


class Emits(Protocol):
    block: Block

    def op(self, name: str, *operands: Word | int, to: Type | None = None) -> Word: ...
    def constant(self, type: Type, bits: int) -> Word: ...
    def resize(self, x: Word, type: Type, signed: bool = False) -> Word: ...
    def phi(self, block: Block, type: Type) -> Word: ...
    def jump(
        self, target: Block, phis: Sequence[Word], values: Sequence[Word], when: Word | None = None
    ) -> None: ...


def _product(e: Emits, x: Word, y: Word) -> Halves:
    return Halves(e.op("mul", x, y), e.op("umulh", x, y))


def _high_product(e: Emits, x: Halves, y: Halves) -> Word:
    def widened(half: Word) -> Word:
        return e.resize(half, x.type)

    first = e.op("add", _product(e, x.high, y.low), widened(e.op("umulh", x.low, y.low)))
    assert isinstance(first, Halves)
    second = e.op("add", _product(e, x.low, y.high), widened(first.low))
    assert isinstance(second, Halves)
    return e.op("add", _product(e, x.high, y.high), e.op("add", widened(first.high), widened(second.high)))


def _shifted(e: Emits, name: str, x: Halves, count: Word) -> Word:
    """A bare shift takes its count modulo the width."""
    width, back = x.low.type.bits, "lshr" if name == "shl" else "shl"
    leaves, stays = (x.low, x.high) if name == "shl" else (x.high, x.low)
    crossing = e.op(back, e.op(back, leaves, 1), e.op("xor", count, width - 1))
    moved = e.op(name, leaves, count)
    mixed = e.op("or", e.op("shl" if name == "shl" else "lshr", stays, count), crossing)
    far = e.op("icmp.ne", e.op("and", count, width), 0)
    filling = e.op("ashr", x.high, width - 1) if name == "ashr" else e.constant(x.low.type, 0)
    pair = e.op("select", far, filling, moved), e.op("select", far, moved, mixed)
    return Halves(*pair) if name == "shl" else Halves(*pair[::-1])


def _divided(e: Emits, x: Word, y: Word) -> tuple[Word, Word]:
    """The quotient and the remainder, a bit at a time."""
    loop = e.block.function.add_block("divide")
    phis = rest, bits, left = [e.phi(loop, type) for type in (x.type, x.type, I32)]
    e.jump(loop, phis, (e.constant(x.type, 0), x, e.constant(I32, x.type.bits)))
    e.block = loop
    shifted = e.op("or", e.op("shl", rest, 1), e.op("lshr", bits, x.type.bits - 1))
    fits = e.op("or", e.op("icmp.slt", rest, 0), e.op("icmp.uge", shifted, y))
    rest = e.op("select", fits, e.op("sub", shifted, y), shifted)
    bits, left = e.op("or", e.op("shl", bits, 1), e.resize(fits, x.type)), e.op("sub", left, 1)
    e.jump(loop, phis, (rest, bits, left), e.op("icmp.ne", left, 0))
    return bits, rest


def _division(e: Emits, name: str, x: Word, y: Word) -> Word:
    def negated(condition: Word, value: Word) -> Word:
        return e.op("select", condition, e.op("sub", 0, value), value)

    if name[0] == "u":
        return _divided(e, x, y)[name == "urem"]
    signs = e.op("icmp.slt", x, 0), e.op("icmp.slt", y, 0)
    quotient, remainder = _divided(e, negated(signs[0], x), negated(signs[1], y))
    return negated(signs[0], remainder) if name == "srem" else negated(e.op("xor", *signs), quotient)


def by_halves(e: Emits, name: str, operands: Sequence[Word]) -> Word:
    x, y = operands[name == "select"], operands[-1]
    assert isinstance(x, Halves) and isinstance(y, Halves)
    half = x.low.type
    match name.partition(".")[0]:
        case "select":
            return Halves(e.op(name, operands[0], x.low, y.low), e.op(name, operands[0], x.high, y.high))
        case "and" | "or" | "xor":
            return Halves(e.op(name, x.low, y.low), e.op(name, x.high, y.high))
        case "freeze":
            return Halves(e.op(name, x.low), e.op(name, x.high))
        case "add" | "sub":
            low = e.op(name, x.low, y.low)
            carry = e.op("icmp.ult", *((low, x.low) if name == "add" else (x.low, y.low)))
            return Halves(low, e.op(name, e.op(name, x.high, y.high), e.resize(carry, half)))
        case "mul":
            across = e.op("add", e.op("mul", x.low, y.high), e.op("mul", x.high, y.low))
            return Halves(e.op("mul", x.low, y.low), e.op("add", e.op("umulh", x.low, y.low), across))
        case "umulh":
            return _high_product(e, x, y)
        case "shl" | "lshr" | "ashr":
            return _shifted(e, name, x, y.low)
        case "udiv" | "urem" | "sdiv" | "srem" as division:
            return _division(e, division, x, y)
        case "icmp":
            low = e.op(name.replace(".s", ".u"), x.low, y.low)
            return e.op("select", e.op("icmp.eq", x.high, y.high), low, e.op(name, x.high, y.high))
        case "popcnt":
            return e.resize(e.op("add", e.op(name, x.low), e.op(name, x.high)), x.type)
        case "clz" | "ctz":
            first, second = (x.high, x.low) if name == "clz" else (x.low, x.high)
            beyond = e.op("add", e.op(name, second), half.bits)
            return e.resize(e.op("select", e.op("icmp.eq", first, 0), beyond, e.op(name, first)), x.type)
    raise Unmodelled(f"`{name}` on more than 64 bits")
