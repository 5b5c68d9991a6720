"""Calls: of functions, through the table of functions, and of the routines that copy, fill and commit."""

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.place import Placed
from assay.fastimpl.x86 import encode as x
from assay.fastimpl.x86.convention import CALLEE, EVERY_REGISTER, mask_of, positions, stack_bytes
from assay.fastimpl.x86.encode import R11, RAX, RCX, RDI, RSI
from assay.fastimpl.x86.select.operands import Handler, Selector

ROUTINE_ARGUMENTS = {ops.COPY: (RDI, RSI, RCX), ops.FILL: (RDI, RAX, RCX), ops.COMMIT: (RAX, RCX)}
ROUTINE_CLOBBERS = mask_of((RAX, RCX, RSI, RDI))


def following(placed: Placed, ref: int, opcode: int) -> list[tuple[int, int]]:
    """The `RESULT`s after a call, or the `PARAM`s after the first `BLOCK`, each with its location."""
    opcodes, end = placed.buffer.opcodes, ref + 1
    while opcodes[end] == opcode:
        end += 1
    return list(zip(positions(placed.buffer.types[ref + 1 : end]), range(ref + 1, end), strict=True))


def passed(placed: Placed, ref: int) -> list[tuple[int, int]]:
    """The arguments of a call, or the results of a `RET`, each with its location."""
    opcode, types = placed.buffer.opcodes[ref], placed.buffer.types
    values = placed.buffer.unchain(placed.buffer.first[ref])
    if opcode in ROUTINE_ARGUMENTS:
        return list(zip(ROUTINE_ARGUMENTS[opcode], values, strict=True))
    callee = [(CALLEE, values.pop())] if opcode == ops.CALL_INDIRECT else []
    return [*zip(positions([types[value] for value in values]), values, strict=True), *callee]


def passed_bytes(pairs: list[tuple[int, int]]) -> int:
    return stack_bytes([location for location, _ in pairs])


def clobbered_by(s: Selector, ref: int) -> int:
    opcode = s.opcodes[ref]
    if opcode == ops.CALL:
        return s.linkage.clobbers.get(s.bits[s.second[ref]], EVERY_REGISTER)
    return ROUTINE_CLOBBERS if opcode in (ops.COPY, ops.FILL) else EVERY_REGISTER


def _call(s: Selector, ref: int) -> None:
    opcode, linkage = s.opcodes[ref], s.linkage
    s.take_results(following(s.placed, ref, ops.RESULT), clobbered_by(s, ref))
    if opcode == ops.CALL_INDIRECT:
        # A row of the table is a signature's number, and the distance from the table to the function.
        linkage.calls_indirectly = True
        s.emit(
            x.SIGN_EXTEND[32][64].of(CALLEE, x.at(R11, 4, CALLEE, 3))
            + x.INTO_REGISTER[x.ADD][64].between(CALLEE, R11)
            + x.INDIRECT.between(x.CALL_TO, CALLEE)
        )
        s.exit_if(x.NOT_EQUAL, ref)
        s.emit(x.with_immediate(x.CMP, 32, x.at(R11, 0, CALLEE, 3), s.bits[s.second[ref]]))
        s.link(linkage.function_table)
        s.emit(x.LEA[64].of(R11, x.RELATIVE))
    else:
        s.link(linkage.function(s.bits[s.second[ref]]) if opcode == ops.CALL else linkage.routine(opcode))
        s.emit(x.CALL)
    s.give_arguments(passed(s.placed, ref))


def _taken_elsewhere(s: Selector, ref: int) -> None:
    """The call, or the function's entry, defines all of these at once."""


HANDLERS: dict[int, Handler] = {
    **dict.fromkeys(ops.CALLS, _call),
    ops.RESULT: _taken_elsewhere,
    ops.PARAM: _taken_elsewhere,
}
