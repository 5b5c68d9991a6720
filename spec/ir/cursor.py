"""Making instructions: result types are worked out from the table. Nothing is verified here."""

from collections.abc import Sequence
from typing import Any

from assay.spec.ir.graph import Block, Function, Instruction, Value
from assay.spec.ir.location import Locations
from assay.spec.ir.types import CODE, PTR, VOID, Type, pointer
from assay.spec.ops import table
from assay.spec.ops.opcode import FIXED_TYPES, Op, Role, Stage


def result_types(
    op: Op, operands: Sequence[Value], type: Type | None = None, attr: Any = None, stage: Stage = Stage.SOURCE
) -> Type | Sequence[Type]:
    """`type` is needed where the operands do not settle the result: casts, loads, phis and `splat`."""
    opcode = op.opcode
    if type is not None:
        return type
    if not opcode.results:
        return VOID
    role = opcode.results[0]
    if role is Role.T:
        if Role.T not in opcode.operands:
            raise TypeError(f"{op} needs a result type")
        own = operands[opcode.operands.index(Role.T)].type
        return own if len(opcode.results) == 1 else [own] * len(opcode.results)
    if role is Role.LANE:
        return operands[0].type.lane
    if role is Role.COND and operands[0].type.is_vector:
        return operands[0].type.integers
    if role in FIXED_TYPES:
        return FIXED_TYPES[role]
    if role is Role.POINTER:
        return _pointer_result(op, operands)
    if role is Role.VARIES:
        callee = operands[0]
        signature = callee.signature if attr is None and isinstance(callee, Function) else attr
        results: Sequence[Type] = (signature if stage is Stage.SOURCE else signature.flattened).results
        return results
    raise TypeError(f"{op} needs a result type")


def _pointer_result(op: Op, operands: Sequence[Value]) -> Type:
    match op.opcode:
        case table.SLOT:
            return PTR
        case table.FUNCADDR:
            return CODE
        case table.ADDR:
            return pointer(operands[0].name)
        case table.BOUND:
            return operands[0].type.having(bounds=True, cap=operands[0].type.cap)
        case table.GRANT:
            return operands[0].type.having(bounds=operands[0].type.bounds, cap=True)
        case table.OFFSET | table.FIELD:
            return operands[0].type
    raise ValueError(f"no result type is known for {op}")


class Cursor:
    """Inserts at the end of a block, or before an instruction, whose locations it then starts with."""

    __slots__ = ("at", "locations", "stage")

    def __init__(self, at: Block | Instruction, stage: Stage = Stage.SOURCE) -> None:
        self.at = at
        self.stage = stage
        self.locations: Locations = at.locations if isinstance(at, Instruction) else ()

    def emit(
        self, op: Op | str, *operands: Value, type: Type | None = None, attr: Any = None, name: str = ""
    ) -> Instruction:
        if isinstance(op, str):
            op = table.OPS[op]
        types = result_types(op, operands, type, attr, self.stage)
        instruction = Instruction(op, types, operands, attr, self.locations, name)
        at = self.at
        return at.append(instruction) if isinstance(at, Block) else instruction.insert_before(at)
