"""A call: the attributes of its values, and which kind of callee it has."""

from __future__ import annotations

from collections.abc import Sequence

from assay.bridges.llvm.read.syntax import Attributes, Function, Instruction, Symbol
from assay.bridges.llvm.read.types import Float, Unmodelled, Vector, lane_types
from assay.bridges.llvm.translate import floats, intrinsics, memory, values
from assay.bridges.llvm.translate.attributes import ACCESSES, ON_VALUES, forbidden_effects, forbidden_uses
from assay.bridges.llvm.translate.machine import Lanes, Machine, Pointer, number, pointer


def argument_attributes(call: Instruction, declared: Function | None) -> list[list[Attributes]]:
    """For each argument, those of the call and those of the callee."""
    formal = [each.attributes for each in declared.parameters] if declared else []
    return [[each.attributes, *formal[at : at + 1]] for at, each in enumerate(call.operands[1:])]


def matches(call: Instruction, function: Function) -> bool:
    """Whether the call has the function's types."""
    actual, formal = [each.type for each in call.operands[1:]], [each.type for each in function.parameters]
    return (
        call.subject == function.result and (actual[: len(formal)] if function.variadic else actual) == formal
    )


def value_metadata(instruction: Instruction) -> Attributes:
    return {kind: node for kind, node in instruction.metadata.items() if kind in ON_VALUES}


def _is_builtin(call: Instruction, caller: Function, declared: Function) -> bool:
    refusals = {"nobuiltin", '"no-builtins"', f'"no-builtin-{declared.name}"'}
    return all(refusals.isdisjoint(each.attributes) for each in (call, caller, declared))


def _modelled(
    m: Machine, call: Instruction, caller: Function, declared: Function, arguments: Sequence[Lanes]
) -> Lanes | None:
    """The result of an intrinsic or a function of the C library. Its pointers keep to their attributes."""
    name, effects = declared.name, forbidden_effects(call.attributes, declared.attributes)
    is_intrinsic = name.startswith("llvm.")
    if not is_intrinsic and not (
        intrinsics.is_library_call(m, call, name) and (m.runs or _is_builtin(call, caller, declared))
    ):
        return None
    limits = [int(forbidden_uses(each, effects) & ACCESSES) for each in argument_attributes(call, declared)]
    limited = [
        [p._replace(limits=m.op("or", p.limits, added)) if isinstance(p, Pointer) else p for p in lanes]
        for lanes, added in zip(arguments, limits, strict=True)
    ]
    if is_intrinsic:
        results = intrinsics.intrinsic(m, call, intrinsics.base_name(name), limited)
    elif (results := intrinsics.library(m, call, name, limited)) is None:
        results = m.library(call, name, limited)
    return arguments[0] if limited and results is limited[0] else results


def _flagged(m: Machine, call: Instruction, arguments: Sequence[Lanes], results: Lanes) -> Lanes:
    """`nnan` and `ninf` speak of the arguments as well as of the result."""
    classes = sum(floats.CLASSES[flag[1:]] for flag in ("nnan", "ninf") if call.flags & {flag, "fast"})
    for lanes, operand in zip(arguments, call.operands[1:], strict=True):
        for at, type in enumerate(lane_types(operand.type) if classes and lanes else ()):
            if isinstance(type, Float):
                broken = m.without_poison(floats.in_classes(m, number(lanes[at]), type, classes))
                by_element = isinstance(call.subject, Vector) and len(lanes) == len(results)
                results = [
                    x if by_element and place != at else m.poisoned(broken, x, "an argument breaks a flag")
                    for place, x in enumerate(results)
                ]
    return values.flagged(m, call, results, call.subject)


def translate_call(
    m: Machine, call: Instruction, caller: Function, callee: Pointer | None, arguments: Sequence[Lanes]
) -> Lanes:
    target = call.operands[0].value
    name = target.name if isinstance(target, Symbol) else target if isinstance(target, str) else ""
    declared = m.declaration(name) if callee is None else None
    if call.bundles and name != "llvm.assume":
        raise Unmodelled(f'the operand bundle "{call.bundles[0][0]}"')
    if declared and not matches(call, declared):
        raise Unmodelled(f"a call of @{name} with another type than it has")
    groups, passed = argument_attributes(call, declared), []
    for at, (lanes, operand, attributes) in enumerate(
        zip(arguments, call.operands[1:], groups, strict=True), 1
    ):
        passed.append(lanes and memory.constrained(m, lanes, operand.type, attributes, f"argument {at}"))
    results = _modelled(m, call, caller, declared, passed) if declared and not declared.blocks else None
    if results is not None and declared:
        m.modelled_call(call, declared, passed)
    else:
        callee = callee and pointer(m.defined([callee], "the callee")[0])
        results = m.call(call, name, callee, passed)
        results = _flagged(m, call, passed, results)
    if "noreturn" in call.attributes or (declared and "noreturn" in declared.attributes):
        m.require(m.truth(False), "a `noreturn` function returns")
    promised = [call.result_attributes, declared.result_attributes if declared else {}, value_metadata(call)]
    return memory.constrained(m, results, call.subject, promised, "the call's result")
