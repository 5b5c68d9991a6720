"""The arguments and results that a script writes, and the patterns that stand for several results."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from assay.bridges.wasm.binary.types import EXTERN, FUNC, V128, Reference, ValueType
from assay.bridges.wasm.simd import SHAPE_OF
from assay.spec.ir.types import Type
from assay.spec.ops.opcode import TrapKind
from assay.spec.semantics import ieee
from assay.spec.text.numbers import format_number


class NaN(Enum):
    CANONICAL = "nan:canonical"
    ARITHMETIC = "nan:arithmetic"


class Number(NamedTuple):
    type: Type
    value: int | NaN

    def __str__(self) -> str:
        text = self.value.value if isinstance(self.value, NaN) else format_number(self.value, self.type)
        return f"{self.type} {text}"

    def fits(self, type: ValueType) -> bool:
        return type is self.type

    def matches(self, type: ValueType, bits: int) -> bool:
        if type is not self.type:
            return False
        if self.value is NaN.CANONICAL:
            return bits & self.type.mask >> 1 == ieee.QUIET_NAN[self.type.bits]
        return ieee.is_quiet_nan(bits, self.type.bits) if self.value is NaN.ARITHMETIC else bits == self.value


class Vector(NamedTuple):
    shape: Type
    lanes: tuple[Number, ...]

    def __str__(self) -> str:
        return " ".join(("v128", SHAPE_OF[self.shape], *(str(each).partition(" ")[2] for each in self.lanes)))

    @property
    def value(self) -> int:
        return self.shape.join(each.value for each in self.lanes if isinstance(each.value, int))

    def fits(self, type: ValueType) -> bool:
        return type is V128

    def matches(self, type: ValueType, bits: int) -> bool:
        pairs = zip(self.lanes, self.shape.split(bits), strict=True)
        return type is V128 and all(lane.matches(lane.type, found) for lane, found in pairs)


def _kind(type: Reference) -> str:
    return EXTERN if type.heap == EXTERN else FUNC


class Ref(NamedTuple):
    """`kind` is `func`, `extern`, or empty for either. `(ref.extern N)` is N + 1, and None is not null."""

    kind: str
    value: int | None

    def __str__(self) -> str:
        if self.value == 0:
            return f"ref.null {self.kind}".strip()
        return f"ref.{self.kind}" if self.value is None else f"ref.{self.kind} {self.value - 1}"

    def fits(self, type: ValueType) -> bool:
        return (
            isinstance(type, Reference)
            and self.kind in ("", _kind(type))
            and (type.nullable or self.value != 0)
        )

    def matches(self, type: ValueType, bits: int) -> bool:
        return self.fits(type) and (bits != 0 if self.value is None else bits == self.value)


Value = Number | Vector | Ref
Results = tuple[tuple[Value, ...], ...]  # for each result, what it may be
Expected = Results | TrapKind | None  # None asks only that there is no trap


def value_of(type: ValueType, bits: int) -> Value:
    if isinstance(type, Reference):
        return Ref(_kind(type), None if bits and type.heap != EXTERN else bits)
    if type.is_vector:
        return Vector(type, tuple(Number(type.lane, each) for each in type.split(bits)))
    return Number(type, bits)


def all_match(expected: Results, types: Sequence[ValueType], found: Sequence[int]) -> bool:
    return len(expected) == len(found) and all(
        any(choice.matches(type, bits) for choice in choices)
        for choices, type, bits in zip(expected, types, found, strict=True)
    )


def spell(expected: Expected) -> str:
    if expected is None:
        return "no trap"
    if isinstance(expected, TrapKind):
        return f"trap {expected}"
    return ", ".join(" or ".join(map(str, choices)) for choices in expected) or "no result"
