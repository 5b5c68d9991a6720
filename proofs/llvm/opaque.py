"""Whether defined callees may be taken for unknown functions.

An unknown function gives no `undef`, and one that only reads gives the same result each time. A callee with
a body may do otherwise. Only the target's bodies matter, since they are judged to refine the source's.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from assay.bridges.llvm.read.syntax import Function, Instruction, Operand, Special
from assay.bridges.llvm.read.types import Array, Float, Int, Struct, Type, Vector
from assay.bridges.llvm.translate.attributes import WRITES, Effect, forbidden_effects
from assay.bridges.llvm.translate.pair import Side
from assay.bridges.llvm.translate.promotion import START, promoted

_LEAVE_UNWRITTEN = (START, "malloc", "realloc", "aligned_alloc")
_WRITES_ELSEWHERE = Effect.WRITES_OTHER | Effect.WRITES_INACCESSIBLE


def _may_have_padding(type: Type) -> bool:
    if isinstance(type, Array | Vector):
        return _may_have_padding(type.element)
    return isinstance(type, Struct) or (isinstance(type, Int) and type.bits % 8 != 0)


def _has_undef(operand: Operand) -> bool:
    value = operand.value
    inner = value.operands if isinstance(value, Instruction) else value if isinstance(value, tuple) else ()
    return value is Special.UNDEF or any(map(_has_undef, inner))


def _makes_undef(x: Instruction) -> bool:
    return (
        x.opcode == "alloca"
        or x.callee in _LEAVE_UNWRITTEN
        or (x.opcode == "store" and not x.problem and _may_have_padding(x.operands[0].type))
        or any(map(_has_undef, x.operands))
        or bool(x.problem)
    )


def _chooses(x: Instruction) -> bool:
    """It may pick a value, an address or a NaN."""
    types = (x.subject, *(each.type for each in x.operands))
    floats = any(isinstance(each.element if isinstance(each, Vector) else each, Float) for each in types)
    return (
        x.opcode == "freeze"
        or x.callee in ("memcmp", "bcmp", "calloc")
        or (floats and x.opcode not in ("load", "store", "copy", "ret", "fcmp", "bitcast"))
    )


def _instructions(target: Side, names: Iterable[str]) -> list[Instruction]:
    functions = (target.module.functions.get(name) for name in names)
    return [x for each in functions if each and each.blocks for x in promoted(each).instructions()]


def _has_undef_constant(target: Side, names: Iterable[str]) -> bool:
    values = (target.module.globals[name].fixed_value for name in names if name in target.module.globals)
    return any(each and _has_undef(each) for each in values)


def may_stay_opaque(
    source: Side, target: Side, opaque: Mapping[str, Function], undef_arguments: bool
) -> bool:
    """Whether the target can see no `undef` from these callees, and no two results of one that only reads."""
    everything = target.module.reachable([target.function.name])
    has_undef = (
        undef_arguments
        or _has_undef_constant(target, everything)
        or any(map(_makes_undef, _instructions(target, everything)))
    )
    ours, theirs = (
        _instructions(side, (name for name in side.reachable(opaque) if name not in opaque))
        for side in (source, target)
    )
    used = {name for each in theirs for name in each.locals()}
    loads = any(each.opcode == "load" or each.callee in ("memcmp", "bcmp", "strlen") for each in theirs)
    for name, callee in opaque.items():
        has_result = any(each.callee == name and each.name in used for each in theirs)
        writes = WRITES not in forbidden_effects(callee.attributes)
        if has_undef and ((has_result and "noundef" not in callee.result_attributes) or (writes and loads)):
            return False
        may_repeat = any(
            _WRITES_ELSEWHERE in forbidden_effects(each.attributes, callee.attributes)
            for each in (*ours, *theirs)
            if each.callee == name
        )
        if has_result and may_repeat:
            inside = _instructions(target, target.module.reachable([name]))
            if any(_chooses(each) or _makes_undef(each) for each in inside):
                return False
    return True
