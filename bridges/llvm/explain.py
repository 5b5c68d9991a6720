"""Why a run of LLVM IR on the interpreter ended as it did, by the lines and names of the user's file."""

from __future__ import annotations

from collections.abc import Iterator

from assay.bridges.llvm.read import syntax
from assay.spec.diagnostics import printable
from assay.spec.interpreter.explain import Explanation, Point
from assay.spec.ir.location import Location
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.outcome import Ending

_MOST_FRAMES = 16


def _quoted(source: syntax.Module, where: Location | None) -> Iterator[str]:
    if where is not None:
        yield f"  {where.file}:{where.line}: {printable(source.lines[where.line - 1].strip())}"


def _operands(point: Point) -> Iterator[str]:
    if named := [
        f"{name} = {value}" for name, value in point.operands.items() if name[0] == "%" and name[1] != '"'
    ]:
        yield f"  with {', '.join(named)}"


def reason(explanation: Explanation) -> str:
    """A translation keeps the reason for a check as the name of a block, after a space."""
    last = explanation.point.instruction if explanation.point else None
    if (
        last
        and last.block
        and last.op.opcode in (table.UNREACHABLE, table.TRAP)
        and last.block.name[:1] == " "
    ):
        return last.block.name[1:]
    if last and last.op.opcode is table.BR and last.operands[-1].name[:1] == " ":
        return "a value that must be defined is poison"
    if explanation.outcome.trap is TrapKind.SIGNATURE:
        return "the callee is no function of this type"
    return explanation.outcome.reason


def where_it_ended(source: syntax.Module, explanation: Explanation) -> Iterator[str]:
    return _quoted(source, next((at.location for _, at in explanation.stack if at.location), None))


def explain(source: syntax.Module, explanation: Explanation, why: str, undefined: bool) -> Iterator[str]:
    outcome = explanation.outcome
    frames = [(function.name, at.location) for function, at in explanation.stack if at.location]
    if outcome.ending is not Ending.VALUES:
        yield f"{'undefined behaviour' if undefined else 'trap' if outcome.trap else 'stopped'}: {why}"
        yield from where_it_ended(source, explanation)
    for poison in explanation.poisons:
        origin = poison.origin
        is_flag = origin is not None and origin.name[:1] == " "
        yield f"the poison arose because {origin.name[1:] if origin and is_flag else poison.reason}"
        if origin:
            yield from _quoted(source, origin.location)
            yield from () if is_flag else _operands(Point(origin, poison.operands))
    if frames:
        yield "call stack, innermost first:"
    yield from (f"  @{name} at {at.file}:{at.line}" for name, at in frames[:_MOST_FRAMES])
    if frames[_MOST_FRAMES:]:
        yield f"  ... {len(frames) - _MOST_FRAMES} more"
