"""Writing the JSON form. What a reader would have to work out, such as types and offsets, is stated."""

import json
from collections.abc import Mapping

from assay.spec.ir.graph import (
    Block,
    Computed,
    Constant,
    Expression,
    Function,
    Instruction,
    PoisonConstant,
    Value,
)
from assay.spec.ir.location import Locations
from assay.spec.ir.module import Global, Module, Record, Region, Space
from assay.spec.json_form.values import Json, payload_to_json, run_to_json, signature_to_json, type_to_json
from assay.spec.ops import table
from assay.spec.ops.opcode import Form, Stage
from assay.spec.run.outcome import Ending
from assay.spec.text.names import unique_names

FORMAT = "assay-ir"
VERSION = 1

_SYMBOL_KINDS: dict[type, str] = {Global: "global", Function: "function"}
_EXPECTABLE = (Ending.VALUES, Ending.TRAP, Ending.UNDEFINED)


def _locations(locations: Locations) -> Json:
    declared = [{"file": at.file, "line": at.line, "column": at.column} for at in locations if at.declared]
    return {"locations": declared} if declared else {}


def _form(form: Form) -> Json:
    return {"type": type_to_json(form.type), **({"to": type_to_json(form.target)} if form.target else {})}


def _operand(value: Expression, names: Mapping[Value, str]) -> Json:
    if isinstance(value, Computed):
        operands = [_operand(each, names) for each in value.operands]
        return {"kind": "expression", "op": value.form.op.name, **_form(value.form), "operands": operands}
    if isinstance(value, Block):
        return {"kind": "label", "name": names[value]}
    if isinstance(value, Space):
        return {"kind": "space", "name": value.name}
    typed = {"type": type_to_json(value.type)}
    if isinstance(value, Constant):
        return {"kind": "constant", **typed, "bits": hex(value.bits)}
    if isinstance(value, PoisonConstant):
        return {"kind": "poison", **typed}
    return {"kind": _SYMBOL_KINDS.get(type(value), "value"), **typed, "name": names.get(value, value.name)}


def _attributes(instruction: Instruction) -> Json:
    attr = instruction.attr
    match instruction.op.opcode:
        case table.SWITCH:
            return {"cases": list(map(hex, attr))}
        case table.CALL if instruction.callee is None:
            return {"signature": signature_to_json(attr)}
        case table.TRAP | table.CHECK:
            return {"trap": attr.value}
        case table.SLOT:
            return {"size": attr}
        case table.FIELD:
            return {"record": attr.record.name, "field": attr.name, "offset": attr.offset}
        case table.GETTAG | table.SETTAG:
            return {"type": type_to_json(attr)}
    return {}


def _instruction(instruction: Instruction, names: Mapping[Value, str]) -> Json:
    records = [
        {
            "name": record.name,
            "type": type_to_json(record.type),
            "value": None if record.expression is None else _operand(record.expression, names),
        }
        for record in instruction.debug
    ]
    return {
        "op": instruction.op.name,
        **(_form(instruction.form) if instruction.op.opcode.domain else {}),
        "results": [{"name": names[each], "type": type_to_json(each.type)} for each in instruction.results],
        "operands": [_operand(each, names) for each in instruction.operands],
        **_attributes(instruction),
        **({"debug": records} if records else {}),
        **_locations(instruction.locations),
    }


def _function(function: Function, stage: Stage) -> Json:
    names = unique_names(function)
    signature = function.signature if stage is Stage.SOURCE else function.signature.flattened
    params: list[Json] = [{"type": type_to_json(type)} for type in signature.params]
    for json_param, param in zip(params, () if function.external else function.params, strict=False):
        json_param.update(name=names[param], direction=param.direction and param.direction.value)
    blocks = [
        {
            "label": names[block],
            "instructions": [_instruction(each, names) for each in block.instructions],
            **_locations(block.locations),
        }
        for block in function.blocks
    ]
    return {
        "name": function.name,
        "external": function.external,
        "pure": function.pure,
        "params": params,
        "results": list(map(type_to_json, signature.results)),
        **({"signature": signature_to_json(function.signature)} if stage is Stage.LOWERED else {}),
        "blocks": blocks,
        **_locations(function.locations),
    }


def _region(region: Region) -> Json:
    options = {"max": region.max, "readonly": region.readonly, "tagged": region.tagged}
    options |= {"paged": True} if region.paged else {}
    return {
        "name": region.name,
        "size": region.size,
        **(options if isinstance(region, Space) else {}),
        "data": [payload_to_json(data.offset, data.payload, data.type) for data in region.data],
    }


def _record(record: Record) -> Json:
    fields = [
        {
            "name": name,
            **({"record": type.name} if isinstance(type, Record) else {"type": type_to_json(type)}),
            "offset": offset,
        }
        for _, name, type, offset in record.fields.values()
    ]
    return {"name": record.name, "size": record.size, "fields": fields}


def to_json(module: Module, *, runs: bool = True) -> Json:
    """As in the text form, a run that expects nothing is left out."""
    asserted = [run for run in module.runs if runs and run.expected and run.expected.ending in _EXPECTABLE]
    return {
        "format": FORMAT,
        "version": VERSION,
        "stage": module.stage.value,
        "spaces": list(map(_region, module.spaces.values())),
        "globals": list(map(_region, module.globals.values())),
        "records": list(map(_record, module.records.values())),
        "functions": [_function(each, module.stage) for each in module.functions.values()],
        "runs": [run_to_json(run, module) for run in asserted],
    }


def _laid_out(value: object, indent: str, whole: bool = False) -> str:
    if whole or not value or not isinstance(value, dict | list):
        return json.dumps(value)
    inner = indent + "  "
    if isinstance(value, dict):
        members = (
            f"{json.dumps(key)}: {_laid_out(each, inner, key in ('params', 'results'))}"
            for key, each in value.items()
        )
        return "{\n" + inner + f",\n{inner}".join(members) + f"\n{indent}}}"
    nested = isinstance(value[0], dict) and ("blocks" in value[0] or "instructions" in value[0])
    items = (_laid_out(each, inner, not nested) for each in value)
    return "[\n" + inner + f",\n{inner}".join(items) + f"\n{indent}]"


def print_json_form(module: Module, schema: str | None = None) -> str:
    """With a line for each instruction and each run, so that locations and diffs mean something."""
    return _laid_out(({} if schema is None else {"$schema": schema}) | to_json(module), "") + "\n"
