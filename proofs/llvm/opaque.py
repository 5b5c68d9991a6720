"""Whether defined callees may be taken for unknown functions.

An unknown function gives no `undef`, and one that only reads gives the same result each time. A callee with
a body may do otherwise. Only the target's bodies matter, since they are judged to refine the source's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from assay.bridges.llvm.read.syntax import Function, Global, Instruction, Operand, Special
from assay.bridges.llvm.read.types import Array, Float, Int, Struct, Type, Vector
from assay.bridges.llvm.translate.attributes import WRITES, Effect, forbidden_effects
from assay.bridges.llvm.translate.calls import matches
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


def _is_indirect(target: Side, x: Instruction) -> bool:
    is_call = x.opcode in ("call", "invoke") and not x.problem
    return is_call and not isinstance(x.operands[0].value, str) and x.callee not in target.module.functions


class _Callees:
    """What the target can see of the functions with a body that it calls."""

    def __init__(
        self, source: Side, target: Side, opaque: Mapping[str, Function], undef_arguments: bool
    ) -> None:
        self._target, self._undef_arguments = target, undef_arguments
        self._judged = source.function.name, target.function.name
        self.ours, self.theirs = (
            _instructions(side, (name for name in side.reachable(opaque) if name not in opaque))
            for side in (source, target)
        )
        self._used = {name for each in self.theirs for name in each.locals()}
        self._loads = any(x.opcode == "load" or x.callee in ("memcmp", "bcmp", "strlen") for x in self.theirs)

    def candidates(self, call: Instruction) -> list[Function]:
        """Those that an indirect call may reach. The two that are compared count if anything names them."""
        module = self._target.module
        symbols: list[Function | Global] = [*module.functions.values(), *module.globals.values()]
        return [
            each
            for each in module.functions.values()
            if each.blocks and matches(call, each)
            if each.name not in self._judged or any(each.name in x.references for x in symbols)
        ]

    def _reachable(self, name: str) -> list[str]:
        """By indirect calls too."""
        target = self._target
        found, done = target.module.reachable([name]), 0
        while new := found[done:]:
            calls = (x for x in _instructions(target, new) if _is_indirect(target, x))
            roots = dict.fromkeys([*found, *(each.name for x in calls for each in self.candidates(x))])
            found, done = target.module.reachable(roots), len(found)
        return found

    @cached_property
    def _has_undef(self) -> bool:
        everything = self._reachable(self._target.function.name)
        return (
            self._undef_arguments
            or _has_undef_constant(self._target, everything)
            or any(map(_makes_undef, _instructions(self._target, everything)))
        )

    def passed_on(self) -> Iterator[tuple[Instruction, Function]]:
        """Each call of a declared function that may hand on an `undef` from a callback, and that callback."""
        target, functions = self._target, self._target.module.functions
        taken = dict.fromkeys(name for x in self.theirs for name in x.addresses())
        calls = [x for x in self.theirs if x.callee and not x.callee.startswith("llvm.")]
        for callback in (functions[name] for name in taken if name in functions and functions[name].blocks):
            inside = self._reachable(callback.name)
            if _has_undef_constant(target, inside) or any(map(_makes_undef, _instructions(target, inside))):
                declared = (x for x in calls if x.callee in functions and not functions[x.callee].blocks)
                yield from ((x, callback) for x in declared if self.may_show(callback, [x], ()))

    def may_show(self, callee: Function, calls: Sequence[Instruction], others: Sequence[Instruction]) -> bool:
        """An `undef` or a second choice, at these calls of the target. `others` are the source's."""
        used = [each for each in calls if each.name in self._used]
        returns = "noundef" not in callee.result_attributes and any(
            "noundef" not in each.result_attributes for each in used
        )
        writes = WRITES not in forbidden_effects(callee.attributes)
        if (returns or (writes and self._loads)) and self._has_undef:
            return True
        may_repeat = any(
            _WRITES_ELSEWHERE in forbidden_effects(each.attributes, callee.attributes)
            for each in (*calls, *others)
        )
        return bool(used and may_repeat) and any(
            _chooses(each) or _makes_undef(each)
            for each in _instructions(self._target, self._reachable(callee.name))
        )


def may_stay_opaque(
    source: Side, target: Side, opaque: Mapping[str, Function], undef_arguments: bool
) -> bool:
    """Whether the target can see no `undef` from these callees, and no two results of one that only reads."""
    callees = _Callees(source, target, opaque, undef_arguments)
    return not any(
        callees.may_show(
            callee, *([x for x in side if x.callee == name] for side in (callees.theirs, callees.ours))
        )
        for name, callee in opaque.items()
    )


def indirect_obstacle(
    source: Side, target: Side, opaque: Mapping[str, Function], undef_arguments: bool
) -> str:
    """An indirect call or a callback is never followed. This is why one may not be taken for unknown."""
    callees = _Callees(source, target, opaque, undef_arguments)
    others = [x for x in callees.ours if _is_indirect(source, x)]
    for call in (x for x in callees.theirs if _is_indirect(target, x)):
        for callee in callees.candidates(call):
            if callees.may_show(callee, [call], others):
                return (
                    f"an indirect call of @{callee.name}, which may give `undef` or make a choice,"
                    f" is not modelled ({target.module.file}:{call.line})"
                )
    for call, callback in callees.passed_on():
        return (
            f"whether @{call.callee} hands on an `undef` from @{callback.name} is not modelled"
            f" ({target.module.file}:{call.line})"
        )
    return ""
