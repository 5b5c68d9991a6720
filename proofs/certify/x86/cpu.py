"""The processor's registers and flags, and the conditions that read the flags.

A flag is a function that gives its truth, since most are never read. One that an instruction leaves
undefined is free: a proof must hold for either value. No modelled instruction reads the auxiliary carry.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache

from assay.proofs.core.terms.algebra import Terms
from assay.proofs.core.terms.node import Node, Truth

NAMES = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16)))
RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI = range(8)
XMM = 16  # the low and the high half of vector register n are words `XMM + 2*n` and the next
WORDS = XMM + 32


class Flag(StrEnum):
    """In the order of the condition codes. The last of the eight are usually worked out from the rest."""

    OVERFLOW = "of"
    CARRY = "cf"
    ZERO = "zf"
    BELOW_OR_EQUAL = "be"
    SIGN = "sf"
    PARITY = "pf"
    LESS = "l"
    LESS_OR_EQUAL = "le"


REAL_FLAGS = (Flag.OVERFLOW, Flag.CARRY, Flag.ZERO, Flag.SIGN, Flag.PARITY)
_BY_CODE = tuple(Flag)

Lazy = Callable[[], Truth]
Flags = Mapping[Flag, Lazy]


def undefined(a: Terms) -> Lazy:
    return cache(lambda: a.graph.is_set(a.havoc(1)))


def holds(a: Terms, flags: Flags, flag: Flag) -> Truth:
    if flag in flags:
        return flags[flag]()
    if flag is Flag.LESS:
        overflow = flags[Flag.OVERFLOW]()
        return a.choose(flags[Flag.SIGN](), a.negate(overflow), overflow)
    return a.either(
        holds(a, flags, Flag.LESS if flag is Flag.LESS_OR_EQUAL else Flag.CARRY), flags[Flag.ZERO]()
    )


def condition(a: Terms, flags: Flags, code: int) -> Truth:
    """`code` is the four bits of the encoding."""
    truth = holds(a, flags, _BY_CODE[code >> 1])
    return a.negate(truth) if code & 1 else truth


def either_flags(a: Terms, p: Truth, x: Flags, y: Flags) -> Flags:
    def chosen(flag: Flag) -> Lazy:
        return cache(lambda: a.choose(p, holds(a, x, flag), holds(a, y, flag)))

    return x if x is y else {flag: chosen(flag) for flag in Flag}


@dataclass
class Cpu:
    words: list[Node]
    flags: Flags
    backwards: bool = False  # the direction flag
    uppers: dict[int, Node] = field(default_factory=dict)  # bits 128 to 255, by a register's first word

    @classmethod
    def unknown(cls, a: Terms) -> Cpu:
        return cls([a.havoc(64) for _ in range(WORDS)], {flag: undefined(a) for flag in REAL_FLAGS})

    def copy(self) -> Cpu:
        return replace(self, words=list(self.words), uppers=dict(self.uppers))
