"""WebAssembly's instructions that are several operations in this IR, matched as a compiler for it would.

The operations that a match covers are still written, and are dead unless something else uses them.
"""

from collections.abc import Callable, Sequence

from assay.bridges.wasm.simd import SHAPE_OF
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.types import I8X16, I16X8, I32X4

# An instruction's name, and its operands.
Match = tuple[str, Sequence[Value]] | None
_SIGNS = {"sext": "s", "zext": "u"}


def _of(value: Value, name: str) -> Sequence[Value]:
    """Its operands, if it is that operation."""
    return value.operands if isinstance(value, Instruction) and value.op.name == name else ()


def _is(value: Value, bits: int) -> bool:
    return isinstance(value, Constant) and value.bits == bits & value.type.mask


def _inverted(value: Value) -> Value | None:
    operands = _of(value, "xor")
    return operands[0] if operands and _is(operands[1], -1) else None


def _negated(value: Value) -> Value | None:
    operands = _of(value, "sub")
    return operands[1] if operands and _is(operands[0], 0) else None


def _lanes(value: Value, start: int, step: int) -> Value | None:
    """The vector whose lanes from `start` are the low half of this one."""
    operands, half = _of(value, "shuffle"), value.type.lanes // 2
    if not (operands and isinstance(indices := operands[2], Constant)):
        return None
    wanted = list(range(start, start + half * step, step))
    return operands[0] if list(indices.type.split(indices.bits))[:half] == wanted else None


def _extension(value: Value) -> tuple[str, Value] | None:
    """Of lanes to twice their width: the end of its name, as in `i8x16_s`, and the operand."""
    for name, sign in _SIGNS.items():
        if (operands := _of(value, name)) and operands[0].type.lanes == 2 * value.type.lanes:
            return f"{SHAPE_OF[operands[0].type]}_{sign}", operands[0]
    return None


def _half(value: Value) -> tuple[str, Value] | None:
    if not (found := _extension(value)):
        return None
    upper = _lanes(found[1], value.type.lanes, 1)
    return (f"high_{found[0]}", upper) if upper else (f"low_{found[0]}", found[1])


def _extend(x: Instruction) -> Match:
    found = _half(x)
    return (f".extend_{found[0]}", found[1:]) if found else None


def _product(x: Instruction) -> Match:
    left, right = map(_half, x.operands)
    return (f".extmul_{left[0]}", (left[1], right[1])) if left and right and left[0] == right[0] else None


def _sum(x: Instruction) -> Match:
    left, right = map(_extension, x.operands)
    if not (left and right and left[0] == right[0] and x.type in (I16X8, I32X4)):
        return None
    even = _lanes(left[1], 0, 2)
    return (f".extadd_pairwise_{left[0]}", [even]) if even and even is _lanes(right[1], 1, 2) else None


def _not(x: Instruction) -> Match:
    return ("v128.not", [found]) if (found := _inverted(x)) else None


def _and(x: Instruction) -> Match:
    return ("v128.andnot", (x.operands[0], found)) if (found := _inverted(x.operands[1])) else None


def _or(x: Instruction) -> Match:
    left, right = (_of(each, "and") for each in x.operands)
    if left and right and _inverted(right[1]) is left[1]:
        return "v128.bitselect", (left[0], right[0], left[1])
    return None


def _negation(x: Instruction) -> Match:
    return (".neg", [found]) if (found := _negated(x)) else None


def _magnitude(x: Instruction) -> Match:
    return (".abs", x.operands[:1]) if _negated(x.operands[1]) is x.operands[0] else None


def _blend(x: Instruction) -> Match:
    mask, first, second = x.operands
    compared = tuple(_of(mask, "fcmp.olt"))
    if compared in ((first, second), (second, first)):
        return ".pmin" if compared[0] is first else ".pmax", (second, first)
    is_whole = isinstance(mask, Instruction) and mask.op.opcode.name in ("icmp", "fcmp")
    return ("v128.bitselect", (first, second, mask)) if is_whole else None


def _swizzle(x: Instruction) -> Match:
    return (".swizzle", x.operands[::2]) if x.type is I8X16 and _is(x.operands[1], 0) else None


_ON_VECTORS: dict[str, Callable[[Instruction], Match]] = {
    "sext": _extend, "zext": _extend, "mul": _product, "add": _sum, "xor": _not, "and": _and, "or": _or,
    "sub": _negation, "smax": _magnitude, "blend": _blend, "shuffle": _swizzle,
}  # fmt: skip


def _zero_lanes(value: Value) -> Value | None:
    """The vector of which this has a bit for each lane that is 0."""
    mask = _of(value, "bitmask")
    compared = _of(mask[0], "icmp.eq") if mask else ()
    return compared[0] if compared and _is(compared[1], 0) else None


def _test(x: Instruction) -> Match:
    left, right = x.operands
    vector = _zero_lanes(left)
    if x.op.name == "icmp.ne":
        return ("v128.any_true", [vector]) if vector and _is(right, (1 << vector.type.lanes) - 1) else None
    if not (_is(right, 0) and left.type.is_int):
        return None
    if vector:
        return f"{SHAPE_OF[vector.type]}.all_true", [vector]
    return "i64.eqz" if left.type.bits == 64 else "i32.eqz", [left]


def idiom(instruction: Instruction) -> Match:
    name, type = instruction.op.name, instruction.type
    if not type.is_vector:
        return _test(instruction) if name in ("icmp.eq", "icmp.ne") else None
    found = _ON_VECTORS[name](instruction) if name in _ON_VECTORS else None
    return found and (SHAPE_OF[type] * found[0].startswith(".") + found[0], found[1])
