"""A term, and what each kind of term means on numbers.

A term is a word of some width or, at width 0, a truth. Every kind is total. A float is its bits, and a
float operation that gives NaN gives `QUIET_NAN`: only `CHOOSE_NAN` puts another in its place.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable
from enum import StrEnum, auto
from typing import Any, NamedTuple, TypeAlias

import z3

from assay.spec.semantics import ieee

Truth: TypeAlias = Any  # a node of width 0, or the very `TRUE` or `FALSE`
TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)  # z3's own, so that they need no encoding


class Kind(StrEnum):
    CONSTANT = auto()  # `data` is its bits
    VARIABLE = auto()  # `data` is its name
    ENTRY = auto()  # of the table that `data` names, under some 64-bit keys
    SUM = auto()  # `data` is a constant, and a coefficient for each operand
    PRODUCT = auto()
    UDIV = auto()  # these four take operands of any widths, and give 0 for a divisor of 0
    UREM = auto()
    SDIV = auto()
    SREM = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHL = auto()  # these three take a count of any width, and do not reduce it
    LSHR = auto()
    ASHR = auto()
    CLZ = auto()
    CTZ = auto()
    POPCNT = auto()
    EXTRACT = auto()  # `data` is the lowest bit
    CONCAT = auto()  # the least significant part first
    SEXT = auto()
    CHOOSE = auto()
    NOT = auto()
    BOTH = auto()
    EQUAL = auto()
    BELOW = auto()
    LESS = auto()
    FADD = auto()
    FSUB = auto()
    FMUL = auto()
    FDIV = auto()
    FSQRT = auto()
    ROUND = auto()  # `data` is a `Rounding`
    REFORMAT = auto()
    TO_FLOAT = auto()  # from a signed word
    TO_SIGNED = auto()  # toward zero, to 64 bits; these two give 2**63 if that does not fit
    TO_UNSIGNED = auto()
    CHOOSE_NAN = auto()  # the first operand or, if that is NaN, the second made into a quiet NaN
    FLESS = auto()
    FEQUAL = auto()
    IS_NAN = auto()


SHIFTS = (Kind.SHL, Kind.LSHR, Kind.ASHR)
FLOAT_KINDS = tuple(Kind)[tuple(Kind).index(Kind.FADD) :]
BITWISE = (Kind.AND, Kind.OR, Kind.XOR)
DIVISIONS = (Kind.UDIV, Kind.UREM, Kind.SDIV, Kind.SREM)


class Node:
    """A graph holds each term once, and numbers it after its operands.

    `most` bounds a word from above. It is `placed` if it depends on where some object lies.
    """

    __slots__ = (
        "args",
        "data",
        "has_lemma",
        "id",
        "kind",
        "most",
        "narrowed",
        "operation",
        "placed",
        "width",
    )

    def __init__(self, id: int, kind: Kind, width: int, args: tuple[Node, ...], data: Any, most: int) -> None:
        self.id = id
        self.kind = kind
        self.width = width
        self.args = args
        self.data = data
        self.most = most
        self.has_lemma = False  # `most` was proved, and does not follow from the operands' bounds
        self.placed: bool = width > 0 and kind is not Kind.ENTRY and any(each.placed for each in args)
        self.narrowed: Node | None = None
        self.operation: Callable[..., int] | None = None

    def __repr__(self) -> str:
        parts = [f"#{each.id}" for each in self.args] + [repr(self.data)] * (self.data is not None)
        return f"#{self.id} = {self.kind}:{self.width}({', '.join(parts)})"


class Entry(NamedTuple):
    """A word under some 64-bit keys of a named table. With no keys, it is a variable."""

    table: str
    keys: tuple[Any, ...]
    word: Any
    width: int


def known(x: Node) -> int | None:
    return x.data if x.kind is Kind.CONSTANT else None


def terms_of(x: Node) -> tuple[int, Iterable[tuple[Node, int]]]:
    """A word as a constant plus multiples of words that are no sums."""
    if x.kind is Kind.SUM:
        return x.data[0], zip(x.args, x.data[1], strict=True)
    return (x.data, ()) if x.kind is Kind.CONSTANT else (0, ((x, 1),))


def cone(roots: Iterable[Any], stops: Container[Node] = ()) -> list[Node]:
    """The roots and all below them, operands first. Nothing below a stop is visited."""
    seen = {root for root in roots if type(root) is Node}
    pending = list(seen)
    while pending:
        if (node := pending.pop()) not in stops:
            for each in node.args:
                if each not in seen:
                    seen.add(each)
                    pending.append(each)
    return sorted(seen, key=operator.attrgetter("id"))


def conjuncts(truth: Truth) -> list[Truth]:
    """The truths that it says all hold."""
    found, pending = dict[int, Truth](), [truth]
    while pending:
        if id(each := pending.pop()) not in found:
            found[id(each)] = each
            pending += each.args[::-1] if type(each) is Node and each.kind is Kind.BOTH else ()
    return [x for x in found.values() if x is not TRUE and (type(x) is not Node or x.kind is not Kind.BOTH)]


class _Atoms:
    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and node.kind is not Kind.NOT and node.kind is not Kind.BOTH


_ATOMS = _Atoms()


def contradict(truths: Iterable[Truth]) -> bool:
    """Whether they plainly cannot all hold: by what they say of each other's parts, with no case split."""
    pending, values = [(each, True) for each in truths], dict[Node, bool]()
    skeleton = [each for each in cone((x for x, _ in pending), _ATOMS) if each not in _ATOMS]
    while pending:
        for truth, value in pending:
            if type(truth) is not Node:
                if (truth is TRUE) != value:
                    return True
            elif truth not in values:
                values[truth] = value
                if truth.kind is Kind.NOT or (truth.kind is Kind.BOTH and value):
                    pending += ((each, truth.kind is Kind.BOTH or not value) for each in truth.args)
            elif values[truth] != value:
                return True
        pending = []
        for node in skeleton:
            parts = [values.get(each) for each in node.args]
            if False in parts or None not in parts:
                value = (False in parts) == (node.kind is Kind.NOT)
                if values.setdefault(node, value) != value:
                    return True
            elif True in parts and values.get(node) is False:
                pending.append((node.args[parts.index(None)], False))
    return False


def identical(x: Any, y: Any) -> bool:
    """Whether two tuples hold the very same terms. `==` would ask z3 about a truth that is constant."""
    if isinstance(x, tuple) and isinstance(y, tuple):
        return len(x) == len(y) and all(map(identical, x, y))
    return x is y


def signed(bits: int, width: int) -> int:
    return bits - (bits >> (width - 1) << width)


def _quotient(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else 0


def _remainder(x: int, y: int) -> int:
    return x - y * _quotient(x, y) if y else 0


def _whole(x: int, width: int, least: int) -> int:
    whole = ieee.whole_part(x, width)
    return whole % (1 << 64) if ieee.is_finite(x, width) and least <= whole < least + (1 << 64) else 1 << 63


_ON_FLOATS: dict[Kind, Callable[..., int]] = {
    Kind.FADD: ieee.add,
    Kind.FSUB: ieee.subtract,
    Kind.FMUL: ieee.multiply,
    Kind.FDIV: ieee.divide,
    Kind.FSQRT: ieee.square_root,
    Kind.FLESS: ieee.less,
    Kind.FEQUAL: ieee.equal,
    Kind.IS_NAN: ieee.is_nan,
}
_PLAIN: dict[Kind, Callable[..., int]] = {
    Kind.AND: operator.and_,
    Kind.OR: operator.or_,
    Kind.XOR: operator.xor,
    Kind.LSHR: lambda x, count: x >> min(count, x.bit_length()),
    Kind.POPCNT: int.bit_count,
    Kind.CHOOSE: lambda p, x, y: x if p else y,
    Kind.NOT: operator.not_,
    Kind.BOTH: operator.and_,
    Kind.EQUAL: operator.eq,
    Kind.BELOW: operator.lt,
}


def meaning(kind: Kind, width: int, widths: tuple[int, ...], data: Any) -> Callable[..., int]:
    """From the operands' bits to the result's, for any kind but a constant or an input."""
    if kind in _PLAIN:
        return _PLAIN[kind]
    mask, first = (1 << width) - 1, widths[0]
    match kind:
        case Kind.SUM:
            constant, coefficients = data
            return lambda *xs: sum(map(operator.mul, xs, coefficients), constant) & mask
        case Kind.PRODUCT:
            return lambda x, y: x * y & mask
        case Kind.UDIV | Kind.UREM:
            return lambda x, y: (_quotient if kind is Kind.UDIV else _remainder)(x, y) & mask
        case Kind.SDIV | Kind.SREM:
            divide = _quotient if kind is Kind.SDIV else _remainder
            return lambda x, y: divide(signed(x, first), signed(y, widths[1])) & mask
        case Kind.SHL:
            return lambda x, count: x << min(count, width) & mask
        case Kind.ASHR:
            return lambda x, count: signed(x, width) >> min(count, width) & mask
        case Kind.CLZ:
            return lambda x: width - x.bit_length()
        case Kind.CTZ:
            return lambda x: (x & -x).bit_length() - 1 if x else width
        case Kind.EXTRACT:
            return lambda x: x >> data & mask
        case Kind.CONCAT:
            places = [sum(widths[:index]) for index in range(len(widths))]
            return lambda *xs: sum(map(operator.lshift, xs, places))
        case Kind.SEXT:
            return lambda x: signed(x, first) & mask
        case Kind.LESS:
            return lambda x, y: signed(x, first) < signed(y, first)
    return _float_meaning(kind, width, first, data)


def _float_meaning(kind: Kind, width: int, first: int, data: Any) -> Callable[..., int]:
    match kind:
        case Kind.ROUND:
            return lambda x: ieee.round_to_whole(x, width, data)
        case Kind.TO_FLOAT:
            return lambda x: ieee.nearest_float(signed(x, first), width)
        case Kind.TO_SIGNED | Kind.TO_UNSIGNED:
            return lambda x: _whole(x, first, -(1 << 63) if kind is Kind.TO_SIGNED else 0)
        case Kind.CHOOSE_NAN:
            return lambda x, nan: nan | ieee.QUIET_NAN[width] if ieee.is_nan(x, width) else x
        case Kind.REFORMAT:
            return lambda x: ieee.convert(x, first, width)
    operation = _ON_FLOATS[kind]
    return lambda *xs: operation(*xs, first)
