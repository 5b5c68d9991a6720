"""Refuting a function of integers by a long or an endless run.

Where a translation has no memory, no callee without a body and no `undef`, each of its primitives is an
operation of this IR. The search of `assay equiv` then applies as it is, and replays what it finds.
"""

from __future__ import annotations

from assay.bridges.llvm.read.types import VOID, Int
from assay.bridges.llvm.translate.pair import Pair
from assay.bridges.llvm.translate.primitives import OpenFunction, Primitive
from assay.proofs.equiv.compare import compare
from assay.proofs.llvm.induction.segments import body_of
from assay.proofs.report import Counterexample
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Function, Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import I1, NUMBER_NAMED

_CHECKS = (Primitive.REQUIRE, Primitive.DEFINED)
_FREEZES = (Primitive.FREEZE, Primitive.WITHOUT_POISON)
_PLAIN = {*_CHECKS, *_FREEZES, Primitive.USE, Primitive.ARGUMENT, Primitive.RESULT}


def _is_plain(translation: OpenFunction) -> bool:
    function = translation.source
    types = (*(each.type for each in function.parameters), *(function.result,) * (function.result != VOID))
    words = (x for each in translation.module.instructions() for x in (*each.operands, *each.results))
    return (
        all(isinstance(each, Int) and f"i{each.bits}" in NUMBER_NAMED for each in types)
        and all(site.primitive in _PLAIN for site in translation.sites.values())
        and not any(each.type.bits > 64 or each.type.is_float for each in words)
    )


def _replace(call: Instruction, primitive: Primitive) -> None:
    """A division by zero or by poison is undefined."""
    at, values = Cursor(call), list[Value](call.operands[1:])
    if primitive in _CHECKS:
        condition, *values = values
        for each in values:
            checked = at.emit("select", condition, at.emit("icmp.eq", each, each), Constant(I1, 1))
            at.emit("udiv.unchecked", Constant(I1, 1), checked)
        if primitive is Primitive.REQUIRE:
            at.emit("udiv.unchecked", Constant(I1, 1), condition)
    for result, value in zip(call.results, values, strict=True):
        result.replace_all_uses_with(at.emit("freeze", value) if primitive in _FREEZES else value)
    call.erase()


def _plain_module(translation: OpenFunction, name: str) -> Module:
    module, body = Module(), body_of(translation)
    functions: list[Function] = [
        x for x in translation.module.functions.values() if not x.external and x is not translation.entry
    ]
    body.name = name
    for function in functions:
        module.functions[function.name] = function
        for each in list(function.instructions()):
            if each.callee in translation.sites:
                _replace(each, translation.sites[each.callee].primitive)
    return module


def late_difference(pair: Pair, seconds: float) -> Counterexample | None:
    """One that needs no open choice. It uses up the translations."""
    if not all(map(_is_plain, pair[:2])):
        return None
    name, parameters = pair.source.source.name.strip('"'), pair.source.source.parameters
    source, target = (_plain_module(each, name) for each in pair[:2])
    report = compare(source, target, name, 0, seconds)
    if (found := report.counterexample) is None or report.reason or len(found.inputs) > len(parameters):
        return None
    ours, theirs = ("undefined behaviour" if x == "ub" else x for x in (found.source, found.target))
    return Counterexample(found.inputs, ours, theirs)
