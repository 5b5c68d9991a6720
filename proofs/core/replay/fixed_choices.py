"""Making the interpreter take a model's open choices.

The interpreter picks one value for each choice. Where a counterexample needs another, the instruction
that chooses is *fixed*: replaced by what the model had it give, each time that it ran.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from assay.proofs.core.terms.samples import Model
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, Instruction, Value
from assay.spec.ir.module import Global, Module
from assay.spec.ir.types import I64
from assay.spec.ops import table
from assay.spec.semantics.ieee import is_quiet_nan
from assay.spec.text.literals import format_bits

FixedChoices = Mapping[Instruction, Sequence[int]]


def choices_made(model: Model, candidates: Iterable[Instruction]) -> FixedChoices:
    """Those that made an open choice, and their results in order; just one if all are alike."""
    found = {}
    for each in candidates:
        noted = sorted(model.tables.get(f"chosen!{id(each)}", {}).items())
        made = [(counts, bits) for (_, ran, counts), bits in noted if ran]
        frozen = each.op.opcode is table.FREEZE
        lanes = (lane for counts, bits in made if counts for lane in each.type.split(bits))
        if any(frozen or is_quiet_nan(lane, each.type.lane.bits) for lane in lanes):
            results = [bits for _, bits in made]
            found[each] = results if len(set(results)) > 1 else results[:1]
    return found


def _in_turn(module: Module, instruction: Instruction, results: Sequence[int]) -> Value:
    """A new global counts the turns."""
    name = "turns"
    while name in module.regions or name in module.functions or name in module.records:
        name += ".more"
    counter = module.globals[name] = Global(name, I64.size)
    at = Cursor(instruction, module.stage)
    turn = at.emit("load", counter, type=I64)
    at.emit("store", at.emit("add", turn, Constant(I64, 1)), counter)
    value: Value = Constant(instruction.type, results[-1])
    for index, bits in enumerate(results[:-1]):
        now = at.emit("icmp.eq", turn, Constant(I64, index))
        value = at.emit("select", now, Constant(instruction.type, bits), value)
    return value


def fix_choices(original: Module, copy: Module, chosen: FixedChoices) -> dict[str, str]:
    """Edit the copy, and say what was chosen."""
    shown, can_count = {}, not any(function.pure for function in copy.functions.values())
    for instruction, counterpart in zip(original.instructions(), copy.instructions(), strict=False):
        results = chosen.get(instruction, ())
        if len(results) == 1 or (results and can_count):
            counterpart.replace_all_uses_with(
                Constant(counterpart.type, results[0])
                if len(results) == 1
                else _in_turn(copy, counterpart, results)
            )
            name = f"%{counterpart.name} = {counterpart.op.name}" if counterpart.name else counterpart.op.name
            shown[f"the choice of `{name}`"] = " then ".join(
                format_bits(bits, counterpart.type) for bits in results
            )
    return shown
