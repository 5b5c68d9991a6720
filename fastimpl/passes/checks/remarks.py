"""A remark for every check. Passes remark on those that they settle, and this adds the rest."""

from collections import defaultdict
from collections.abc import Iterator

from assay.fastimpl.config import Fate, Remark
from assay.spec.ir.effects import possible_traps
from assay.spec.ir.graph import Constant, Instruction
from assay.spec.ir.location import Location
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


def _checks(module: Module) -> Iterator[tuple[str, Instruction]]:
    for function in module.functions.values():
        for instruction in function.instructions():
            if instruction.op.traps and is_check(instruction, module):
                yield function.name, instruction


def _remarks(module: Module, fate: Fate, reason: str | None) -> Iterator[Remark]:
    for function, check in _checks(module):
        kinds = possible_traps(check, module)
        why = reason or _WHY_KEPT.get(kinds[0], "its condition is not known here")
        remark = Remark(function, check.location, "/".join(kinds), fate, why)
        condition = check.operands[0] if check.op.opcode is table.CHECK else None
        if fate is Fate.KEPT and type(condition) is Constant and not condition.bits:
            remark = remark._replace(fate=Fate.FAILS, reason="its condition is false")
        yield remark


def _settle_failures(said: list[Remark], source: Module) -> list[Remark]:
    """A check of the source fails once, and is not also kept.

    A `copy` or a `fill` is lowered to several checks, and fails if one does. Any other check that is both
    was copied, and fails on only some paths. Several checks with one location cannot be told apart.
    """
    written: dict[Location | None, list[Instruction]] = defaultdict(list)
    for _, check in _checks(source):
        written[check.location].append(check)
    failures: dict[tuple[object, ...], Remark] = {}
    for each in said:
        if each.fate is Fate.FAILS and len(written[each.location]) == 1:
            failures.setdefault(each[:3], each)
    settled, copied = [], set()
    for each in said:
        if each.fate is Fate.FAILS and each[:3] in failures:
            continue
        keys = [(*each[:2], kind) for kind in each.check.split("/")] if each.fate is Fate.KEPT else []
        key = next((key for key in keys if key in failures), None)
        if key is None:
            settled.append(each)
        elif written[each.location][0].op.opcode not in (table.COPY, table.FILL):
            settled.append(each._replace(reason=f"{each.reason}; on one path, {failures[key].reason}"))
            copied.add(key)
    return settled + [each for key, each in failures.items() if key not in copied]


def remark_on_other_checks(source: Module, optimised: Module, remarks: list[Remark], first: int) -> None:
    """Complete `remarks[first:]`, without repeats, in the order of the source.

    A check that was hoisted or versioned still exists somewhere, and is not said to be kept as well.
    """
    said = remarks[first:]
    moved = {each[:3] for each in said if each.fate in (Fate.HOISTED, Fate.VERSIONED, Fate.MERGED)}
    said += [each for each in _remarks(optimised, Fate.KEPT, None) if each[:3] not in moved]
    mentioned = {(each.function, each.location) for each in said}
    gone = _remarks(source, Fate.REMOVED, "it cannot be reached, or was rewritten into code without a check")
    said += [each for each in gone if (each.function, each.location) not in mentioned]
    remarks[first:] = sorted(
        dict.fromkeys(_settle_failures(said, source)),
        key=lambda each: each.location[:3] if each.location else ("",),
    )
