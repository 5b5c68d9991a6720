"""Intrinsics, and the functions of the C library that manage memory."""

from __future__ import annotations

import re
from collections.abc import Sequence

from assay.bridges.llvm.read.syntax import Instruction
from assay.bridges.llvm.read.types import FLOATS, PTR, VOID, Float, Int, Scalar, Type, Unmodelled, element_of
from assay.bridges.llvm.translate import floats, integers, memory
from assay.bridges.llvm.translate.attributes import Effect
from assay.bridges.llvm.translate.emitter import bits_of
from assay.bridges.llvm.translate.machine import Gap, Lanes, Machine, Pointer, Status, number, pointer
from assay.bridges.llvm.translate.wide_integers import Word
from assay.spec.ir.types import I8, I64

_TYPE_SUFFIXES = re.compile(r"(\.(v\d+)?(i\d+|b?f\d+|p\d+))+$")
_IDENTITIES = ("expect", "expect.with.probability", "ssa.copy", "threadlocal.address")
_FLOAT_FUNCTIONS = {
    **{
        name: name
        for name in ("fabs", "copysign", "ceil", "floor", "trunc", "rint", "nearbyint", "roundeven")
    },
    "fmin": "minnum",
    "fmax": "maxnum",
}
_REDUCTIONS = {"fmin": "minnum", "fmax": "maxnum", "fminimum": "minimum", "fmaximum": "maximum"}
# The result and then each parameter: a pointer, a size, an `int`, a `long long`, or void.
_SIGNATURES = {
    "malloc": "ps", "calloc": "pss", "realloc": "pps", "free": "vp", "memcpy": "ppps", "memmove": "ppps",
    "memset": "ppis", "memcmp": "ipps", "bcmp": "ipps", "strlen": "sp", "ffs": "ii", "ffsll": "il",
    "abs": "ii", "llabs": "ll",
    **{name + suffix: code * (3 if name in ("copysign", "fmin", "fmax") else 2)
       for name in _FLOAT_FUNCTIONS for suffix, code in (("", "d"), ("f", "f"))},
}  # fmt: skip


def base_name(name: str) -> str:
    return _TYPE_SUFFIXES.sub("", name.removeprefix("llvm."))


def is_library_call(m: Machine, call: Instruction, name: str) -> bool:
    """Whether it calls a function of the C library that has a model, with the right signature."""
    types: dict[str, Type] = {
        "p": PTR,
        "s": Int(m.layout.pointer_bits),
        "i": Int(32),
        "l": Int(64),
        "v": VOID,
    }
    types |= {"f": FLOATS["float"], "d": FLOATS["double"]}
    actual = [call.subject, *(each.type for each in call.operands[1:])]
    return [types[code] for code in _SIGNATURES.get(name, "")] == actual and not m.module.functions[
        name
    ].blocks


def _size(m: Machine, lanes: Lanes) -> Word:
    return m.resize(number(m.defined(lanes, "the size")[0]), I64)


def _scalar(m: Machine, call: Instruction, name: str, operands: Sequence[Word], type: Scalar) -> Word | None:
    result = element_of(call.subject)
    if isinstance(type, Int):
        if name in ("add", "mul", "and", "or", "xor"):
            return integers.binary(m, name, (), operands[0], operands[1], type.bits)
        return integers.intrinsic(m, name, operands, type.bits, m.layout.bits(result))
    if not isinstance(type, Float):
        return None
    if name == "is.fpclass":
        return floats.in_classes(m, operands[0], type, bits_of(operands[1]) or 0)
    if name in ("fptosi.sat", "fptoui.sat"):
        return floats.to_integer(m, operands[0], type, m.layout.bits(result), name == "fptosi.sat", True)
    return floats.arithmetic(m, name, call.flags, operands, type) if floats.is_operation(name) else None


def _on_numbers(m: Machine, call: Instruction, name: str, arguments: Sequence[Lanes]) -> Lanes | None:
    if not arguments or not all(each and not isinstance(each[0], Pointer) for each in arguments):
        return None
    type, columns = element_of(call.operands[1].type), [list(map(number, each)) for each in arguments]
    if name.startswith("vector.reduce."):
        total, *rest = (word for column in columns for word in column)
        operation = name.removeprefix("vector.reduce.")
        for word in rest:
            if (
                found := _scalar(m, call, _REDUCTIONS.get(operation, operation), (total, word), type)
            ) is None:
                return None
            total = found
        return [total]
    rows = [[column[at % len(column)] for column in columns] for at in range(len(columns[0]))]
    if name.endswith(".with.overflow") and isinstance(type, Int):
        results = [integers.binary(m, name[1:4], (), x, y, type.bits) for x, y in rows]
        return [
            *results,
            *(integers.overflows(m, name[1:4], x, y, type.bits, name[0] == "s") for x, y in rows),
        ]
    lanes = [_scalar(m, call, name, row, type) for row in rows] if call.subject != VOID else [None]
    return None if None in lanes else [each for each in lanes if each is not None]


def assume(m: Machine, tag: str, operands: Sequence[Lanes]) -> None:
    """An operand bundle of `llvm.assume`."""
    if tag in ("ignore", "cold") or not m.checks:
        return
    if tag not in ("noundef", "nonnull", "align", "dereferenceable"):
        raise Unmodelled(f'the operand bundle "{tag}"')
    first, *rest = (m.defined(each, "an assumed value") for each in operands)
    amounts = [m.resize(number(each[0]), I64) for each in rest]
    if tag == "nonnull":
        m.require(
            m.negate(memory.is_null(m, pointer(first[0]))), "a pointer that is assumed `nonnull` is null"
        )
    elif tag == "dereferenceable":
        holds = memory.is_dereferenceable(m, pointer(first[0]), amounts[0])
        m.require(
            m.either(m.op("icmp.eq", amounts[0], 0), holds), "a pointer is not `dereferenceable` as assumed"
        )
    elif tag == "align":
        address = m.op("sub", m.address(pointer(first[0])), amounts[1] if amounts[1:] else 0)
        mask = m.op("select", m.op("icmp.eq", m.op("popcnt", amounts[0]), 1), m.op("sub", amounts[0], 1), -1)
        m.require(
            m.op("icmp.eq", m.wrapped(m.op("and", address, mask)), 0), "a pointer is not aligned as assumed"
        )


def _on_memory(m: Machine, call: Instruction, name: str, arguments: Sequence[Lanes]) -> None:
    target, size = pointer(arguments[0][0]), _size(m, arguments[2])
    if len(arguments) > 3 and bits_of(number(arguments[3][0])):
        m.concurrent(call)
    for lane in (target, arguments[1][0]):
        if isinstance(lane, Pointer) and "tail" in call.flags:
            in_frame = m.both(m.op("icmp.ne", size, 0), m.has(m.describe(lane.object).status, Status.FRAME))
            m.require(m.negate(in_frame), "a `tail` call accesses an `alloca` of its caller")
    if name.startswith("memset"):
        memory.fill(m, target, m.resize(number(arguments[1][0]), I8), size)
    else:
        memory.copy(m, target, pointer(arguments[1][0]), size, name == "memmove")


def intrinsic(m: Machine, call: Instruction, name: str, arguments: Sequence[Lanes]) -> Lanes | None:
    """None if the translation has no model of it that suits every machine."""
    match name:
        case "assume":
            m.require(number(m.defined(arguments[0], "an assumption")[0]), "an assumption is false")
        case "lifetime.start" | "lifetime.end":
            p = pointer(arguments[-1][0])
            m.set_alive(p, name == "lifetime.start", m.op("icmp.ne", p.object, 0))
        case "memcpy" | "memmove" | "memset" | "memcpy.inline" | "memset.inline":
            _on_memory(m, call, name, arguments)
        case "ptrmask":
            return [
                memory.moved(
                    m, p, m.op("sub", 0, m.op("and", m.address(p), m.op("xor", m.resize(mask, I64), -1)))
                )
                for p, mask in zip(map(pointer, arguments[0]), map(number, arguments[1]), strict=True)
            ]
        case _ if name in _IDENTITIES:
            return arguments[0]
        case _ if name not in ("donothing", "experimental.noalias.scope.decl"):
            return _on_numbers(m, call, name, arguments)
    return []


def _allocate(m: Machine, call: Instruction, size: Word) -> Pointer:
    if Effect.WRITES_INACCESSIBLE in m.forbidden:
        m.gap(Gap.PROMISE, "allocating where `memory` forbids it", "allocates")
    return m.allocate(size, min(int(call.result_attributes.get("align", 1)), 16), Status.HEAP)


def _check_free(m: Machine, p: Pointer) -> Word:
    """The truth that it is not null."""
    some, status = m.negate(memory.is_null(m, p)), m.describe(p.object).status
    valid = m.both(m.has(status, Status.HEAP), m.has(status, Status.ALIVE), m.op("icmp.eq", p.offset, 0))
    m.require(m.either(m.negate(some), valid), "it frees what is not the start of a live heap object")
    forbidden = memory.is_forbidden(m, p, True)
    if Effect.FREES in m.forbidden:
        forbidden = m.either(forbidden, m.negate(m.has(status, Status.LOCAL)))
    m.require(m.negate(m.both(some, forbidden)), "an attribute forbids it to free this")
    return some


def _reallocate(m: Machine, call: Instruction, old: Pointer, size: Word) -> Pointer:
    some, new = _check_free(m, old), _allocate(m, call, size)
    moves, had = m.both(some, m.negate(memory.is_null(m, new))), m.heap_size(old)
    m.copy(new, old, m.op("select", moves, m.op("umin", had, size), 0))
    m.set_alive(old, False, m.either(moves, m.both(some, m.op("icmp.eq", size, 0))))
    return new


def library(m: Machine, call: Instruction, name: str, arguments: Sequence[Lanes]) -> Lanes | None:
    """A call that `is_library_call` accepts, or None if it is left to the machine."""
    match name:
        case "malloc":
            return [_allocate(m, call, _size(m, arguments[0]))]
        case "calloc":
            count, each = _size(m, arguments[0]), _size(m, arguments[1])
            size = m.op(
                "select", m.op("icmp.eq", m.op("umulh", count, each), 0), m.op("mul", count, each), -1
            )
            p = _allocate(m, call, size)
            m.fill(p, m.constant(I8, 0), m.op("select", memory.is_null(m, p), 0, size))
            return [p]
        case "free" | "realloc":
            p = m.resolved(pointer(m.defined(arguments[0], "the pointer to free")[0]))
            if name == "realloc":
                return [_reallocate(m, call, p, _size(m, arguments[1]))]
            m.set_alive(p, False, _check_free(m, p))
            return []
        case "memcpy" | "memmove" | "memset":
            _on_memory(m, call, name, arguments)
            return arguments[0]
        case "ffs" | "ffsll":
            x = number(arguments[0][0])
            first = m.op("select", m.op("icmp.eq", x, 0), x, m.op("add", m.op("ctz", x), 1))
            return [integers.resized(m, first, x.type.bits, 32)]
        case "abs" | "llabs":
            return _on_numbers(m, call, "abs", [arguments[0], [m.truth(True)]])
    operation = _FLOAT_FUNCTIONS.get(name) or _FLOAT_FUNCTIONS.get(name[:-1])
    results = _on_numbers(m, call, operation, arguments) if operation else None
    if results and operation in ("minnum", "maxnum") and isinstance(call.subject, Float):  # LLVM adds `nsz`
        is_zero = floats.in_classes(m, number(results[0]), call.subject, floats.CLASSES["zero"])
        m.gap(Gap.UNSPECIFIC, f"the sign of a zero from `{name}`", None, when=is_zero)
    return results
