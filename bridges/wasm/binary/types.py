"""The types of values and of functions. A number has its type in the IR, and a reference is an `i64` there.

Function types are equal if they have the same structure, in whichever modules they stand. So each has a name
that spells its structure, or digests it if that is long, and a typed reference holds only that name.
"""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from assay.spec.ir.types import I32X4, I64, Signature, Type

V128 = I32X4  # an operator casts it to the shape that it reads
FUNC, EXTERN = "func", "extern"
BOTTOM = "bot"  # what unreachable code refers to
_LONGEST_NAME = 200


class Reference(NamedTuple):
    heap: str  # one of the above, or the name of a function type
    nullable: bool

    def __str__(self) -> str:
        if self.nullable and self.heap in (FUNC, EXTERN):
            return f"{self.heap}ref"
        return f"(ref {'null ' * self.nullable}{self.heap})"


ValueType = Type | Reference
FUNCREF, EXTERNREF = Reference(FUNC, True), Reference(EXTERN, True)


def spelt(type: ValueType | None) -> str:
    return "v128" if type is V128 else str(type or "a value")


def in_ir(type: ValueType) -> Type:
    return type if isinstance(type, Type) else I64


def is_function_reference(type: ValueType) -> bool:
    return isinstance(type, Reference) and type.heap != EXTERN


def has_default(type: ValueType) -> bool:
    return isinstance(type, Type) or type.nullable


def is_subtype(found: ValueType, wanted: ValueType) -> bool:
    if isinstance(found, Type) or isinstance(wanted, Type):
        return found is wanted
    within = found.heap in (wanted.heap, BOTTOM) or (wanted.heap == FUNC and found.heap != EXTERN)
    return within and found.nullable <= wanted.nullable


def are_subtypes(found: Sequence[ValueType], wanted: Sequence[ValueType]) -> bool:
    return len(found) == len(wanted) and all(map(is_subtype, found, wanted))


class FunctionType(NamedTuple):
    params: tuple[ValueType, ...]
    results: tuple[ValueType, ...]
    signature: Signature
    name: str


def function_type(params: Sequence[ValueType], results: Sequence[ValueType]) -> FunctionType:
    name = "".join(
        f" ({word} {' '.join(map(spelt, types))})"
        for word, types in (("param", params), ("result", results))
        if types
    )
    if len(name) > _LONGEST_NAME:
        name = f" #{sha256(name.encode()).hexdigest()}"
    signature = Signature(tuple(map(in_ir, params)), tuple(map(in_ir, results)))
    return FunctionType(tuple(params), tuple(results), signature, f"(func{name})")


NOTHING = function_type((), ())
