"""A function's calls of itself, as calls of one unknown function.

The proof may assume itself for such a call, which is a shorter part of the same run. So the target must keep
to all that a proof assumes of a caller, and of an unknown function.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from assay.bridges.llvm.read import syntax
from assay.bridges.llvm.read.types import lane_types
from assay.bridges.llvm.translate.attributes import ON_VALUES
from assay.bridges.llvm.translate.pair import Side
from assay.bridges.llvm.translate.primitives import Primitive
from assay.proofs.core.terms.node import FALSE, Truth
from assay.proofs.llvm.calls import Call, Seen, View
from assay.proofs.llvm.run import Run

_ITSELF = '"the function itself"'
_CHOOSING = (Primitive.FREEZE, Primitive.CHOICE, Primitive.NAN)


def calls_itself(side: Side) -> bool:
    return any(each.callee == side.function.name for each in side.function.instructions())


def _declaration(own: syntax.Function, target: syntax.Function) -> syntax.Function:
    """It has the target's promises, but not its demands of arguments, which an endless run would justify."""
    parameters = [
        theirs._replace(
            attributes={name: x for name, x in theirs.attributes.items() if name not in ON_VALUES}
            | {name: x for name, x in ours.attributes.items() if name in ON_VALUES}
        )
        for ours, theirs in zip(own.parameters, target.parameters, strict=True)
    ]
    return replace(target, name=_ITSELF, parameters=parameters, blocks={}, references={})


def without_recursion(side: Side, target: syntax.Function) -> Side:
    def redirected(call: syntax.Instruction) -> syntax.Instruction:
        if call.callee != side.function.name:
            return call
        return replace(
            call, operands=[replace(call.operands[0], value=syntax.Symbol(_ITSELF)), *call.operands[1:]]
        )

    blocks = {label: list(map(redirected, block)) for label, block in side.function.blocks.items()}
    function = replace(side.function, blocks=blocks, references={**side.function.references, _ITSELF: None})
    functions = {**side.module.functions, function.name: function, _ITSELF: _declaration(function, target)}
    return Side(replace(side.module, functions=functions), function)


def _varies(run: Run, samples: Sequence[Seen]) -> Truth:
    a, g, (x, y) = run.a, run.e.g, samples
    alike = a.unless(a.both(g.equal(x.bits, y.bits), g.equal(x.name, y.name)), y.poison)
    return FALSE if samples[0] == samples[1] else a.unless(a.negate(alike), x.poison)


def _holds_undef(run: Run, view: View | None) -> Truth:
    return run.a.all_of((view.readable, view.alive, _varies(run, view.samples))) if view else FALSE


def _new_arguments(run: Run, call: Call) -> Iterator[Sequence[Seen]]:
    """The lanes of those that are not the function's own, handed on."""
    own = [syntax.Local(each.name) for each in run.function.source.parameters]
    operands = (x for x in call.site.instruction.operands[1:] for _ in lane_types(x.type))
    return (lane for lane, x in zip(call.arguments, operands, strict=True) if x.value not in own)


def broken_assumptions(target: Run) -> Iterator[Truth]:
    """No `undef` may go into or come out of a call, and one that may be repeated must have one result."""
    a, translation = target.a, target.function
    if all(each.name != _ITSELF for each in translation.details(Primitive.CALL)):
        return
    chooses = any(map(translation.details, _CHOOSING))
    for call in (each for each in target.outside.calls if each.site.detail.name == _ITSELF):
        given = a.any_of(_varies(target, each) for each in _new_arguments(target, call))
        repeatable = a.truth(chooses and call.view is None)
        yield a.both(call.path.truth, a.any_of((given, _holds_undef(target, call.view), repeatable)))
    results = a.any_of(_varies(target, each) for each in target.results)
    yield a.both(target.returns, a.either(results, _holds_undef(target, target.final)))
