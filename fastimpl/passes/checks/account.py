"""The account of every check. Passes remark on those that they settle, and this adds the rest."""

from collections.abc import Iterator

from assay.fastimpl.config import Fate, Remark
from assay.spec.ir.effects import possible_traps
from assay.spec.ir.graph import Instruction
from assay.spec.ir.module import Module
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind

_WHY_KEPT = {
    TrapKind.OVERFLOW: "the operands' ranges allow it to fail",
    TrapKind.DIV_ZERO: "the divisor's range allows it to fail",
    TrapKind.INVALID_CONVERSION: "nothing is known of the float",
    TrapKind.BOUNDS: "no range, condition or earlier check bounds the address",
    TrapKind.PERMISSION: "the pointer's permissions are not known here",
    TrapKind.TAG: "the capability's tag is not known here",
}


def is_check(instruction: Instruction, module: Module) -> bool:
    opcode = instruction.op.opcode
    return opcode is not table.CALL and opcode is not table.TRAP and bool(possible_traps(instruction, module))


def _checks(module: Module, fate: Fate, reason: str | None) -> Iterator[Remark]:
    for function in module.functions.values():
        for instruction in function.instructions():
            if instruction.op.traps and is_check(instruction, module):
                kinds = possible_traps(instruction, module)
                why = reason or _WHY_KEPT.get(kinds[0], "its condition is not known here")
                yield Remark(function.name, instruction.location, "/".join(kinds), fate, why)


def account_for_checks(source: Module, optimised: Module, remarks: list[Remark], first: int) -> None:
    """Complete `remarks[first:]`, without repeats, in the order of the source.

    A check that was hoisted or versioned still exists somewhere, and is not said to be kept as well.
    """
    said = remarks[first:]
    moved = {each[:3] for each in said if each.fate in (Fate.HOISTED, Fate.VERSIONED, Fate.MERGED)}
    said += [each for each in _checks(optimised, Fate.KEPT, None) if each[:3] not in moved]
    mentioned = {(each.function, each.location) for each in said}
    gone = _checks(source, Fate.REMOVED, "it cannot be reached, or was rewritten into code without a check")
    said += [each for each in gone if (each.function, each.location) not in mentioned]
    remarks[first:] = sorted(
        dict.fromkeys(said), key=lambda each: each.location[:3] if each.location else ("",)
    )
