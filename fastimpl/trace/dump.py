"""A trace as text: its instructions, with each guard's exit and that exit's snapshot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS, Buffer
from assay.fastimpl.linear.dump import format_instruction, format_operand, is_shown
from assay.fastimpl.trace.assemble import Exit, Plan
from assay.fastimpl.trace.points import Point, Snapshot
from assay.fastimpl.x86.convention import STACK, WIDE
from assay.fastimpl.x86.encode import XMM0
from assay.spec.ir.types import spell_name

_REGISTERS = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{n}" for n in range(8, XMM0)))


def _location(location: int) -> str:
    if location >= STACK:
        return f"[{location - STACK & ~WIDE}]"
    return _REGISTERS[location] if location < XMM0 else f"xmm{location - XMM0}"


def format_point(point: Point) -> str:
    within = f"+{point.position - point.block.body}" if point.position > point.block.body else ""
    return f"@{spell_name(point.routine.function.name)} b{point.block.number}{within}"


def _snapshot(buffer: Buffer, snapshot: Snapshot) -> Iterator[str]:
    values = iter(snapshot.values)
    for point in snapshot.points:
        pairs = zip(point.held, values, strict=False)
        held = " ".join(f"{_location(at)}={format_operand(buffer, value)}" for (at, _), value in pairs)
        yield f"      {format_point(point)}: {held}".rstrip()


def dump_trace(buffer: Buffer, plan: Plan, exits: Sequence[Exit]) -> Iterator[str]:
    """A snapshot is shown once, with a line for each frame, the outermost first."""
    numbers = {guard: number for number, exit in enumerate(exits) for guard in exit.guards}
    shown: set[Snapshot] = set()
    for ref in range(BIAS + 1, buffer.top):
        opcode = buffer.opcodes[ref]
        if ref in plan.params:
            yield f"  {format_instruction(buffer, ref)} ; in {_location(plan.params[ref].location)}"
        elif ref in numbers:
            yield f"  guard {format_operand(buffer, buffer.first[ref])}, exit {numbers[ref]}"
            if plan.guards[ref] not in shown:
                shown.add(plan.guards[ref])
                yield from _snapshot(buffer, plan.guards[ref])
        elif ref == plan.end:
            yield "  link"
            yield from _snapshot(buffer, plan.guards[ref])
            return
        elif opcode == ops.BLOCK:
            yield "b1: ; the loop"
        elif is_shown(opcode):
            yield f"  {format_instruction(buffer, ref)}"
