"""What one instruction may do: its record in the table, narrowed by the types of its operands."""

from typing import NamedTuple

from assay.spec.ir.graph import Instruction, Value
from assay.spec.ir.module import Module
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind


class Access(NamedTuple):
    """`size` is a number of bytes, or the operand that gives it."""

    pointer: Value
    size: int | Value
    write: bool


def accesses(instruction: Instruction) -> tuple[Access, ...]:
    """The bytes that it reads and writes through pointers, in the order that they are checked."""
    operands = instruction.operands
    match instruction.op.opcode:
        case table.LOAD:
            return (Access(operands[0], instruction.type.size, False),)
        case table.STORE:
            return (Access(operands[1], operands[0].type.size, True),)
        case table.ZLOAD | table.SLOAD | table.GETTAG | table.SETTAG:
            return (Access(operands[0], instruction.attr.size, instruction.op.writes),)
        case table.COPY:
            return Access(operands[1], operands[2], False), Access(operands[0], operands[2], True)
        case table.FILL:
            return (Access(operands[0], operands[2], True),)
    op = instruction.op
    if (op.reads or op.writes) and op.opcode not in (table.CALL, table.SIZE, table.GROW):
        raise ValueError(f"the accesses of {op} are not known")
    return ()


def possible_traps(instruction: Instruction, module: Module) -> tuple[TrapKind, ...]:
    op = instruction.op
    if not op.traps:
        return ()
    if op.opcode is table.TRAP or op.opcode is table.CHECK:
        return (instruction.attr,)
    touched = accesses(instruction)
    if not touched:
        return op.traps
    kinds = set()
    for pointer, _, write in touched:
        type = pointer.type
        if type.cap:
            kinds |= {TrapKind.TAG, TrapKind.PERMISSION}
        if type.bounds or not type.is_host:
            kinds.add(TrapKind.BOUNDS)
        if write and not type.is_host and module.spaces[type.space].readonly:
            kinds.add(TrapKind.PERMISSION)
    return tuple(kind for kind in op.traps if kind in kinds)
