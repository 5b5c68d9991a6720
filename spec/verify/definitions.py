"""The rules for spaces, globals, data, records and the headers of functions."""

from __future__ import annotations

from assay.spec import limits
from assay.spec.diagnostics import Fault, Reporter, shown
from assay.spec.ir.graph import Function
from assay.spec.ir.module import Data, Module, Record, Region, Space
from assay.spec.ir.types import I1, spell_name
from assay.spec.ops.opcode import Stage
from assay.spec.text.tokens import check_name
from assay.spec.verify.common import (
    check_locations,
    check_payload,
    check_signature,
    check_size,
    check_value_type,
    position,
)


def _check_region(region: Region) -> None:
    if not isinstance(region, Space):
        check_size(region.size, limits.GLOBAL_BYTES, "a global")
        if region.max != region.size or region.readonly or region.tagged:
            raise Fault("malformed-graph", "a global cannot grow, and is neither readonly nor tagged")
        return
    check_size(region.size, limits.SPACE_BYTES, "a space")
    check_size(region.max, limits.SPACE_BYTES, "a space")
    if region.max < region.size:
        raise Fault("bad-space", f"the max, {region.max}, is below the size, {region.size}", "max")


def _check_data(module: Module, region: Region, data: Data) -> None:
    check_payload(module, data.payload, data.type)
    if type(data.offset) is not int or not 0 <= data.offset <= region.size - len(data.payload):
        message = (
            f"the data do not lie within the {region.size} bytes of {shown('@' + spell_name(region.name))}"
        )
        raise Fault("data-range", message, "at")


def _depth(record: Record, depths: dict[Record, int], room: int) -> int:
    """How deep the record nests. `room` bounds the recursion."""
    if record not in depths and room:
        inner = (field.type for field in record.fields.values() if isinstance(field.type, Record))
        depths[record] = 1 + max((_depth(each, depths, room - 1) for each in inner), default=0)
    if depths.get(record, room + 1) > room:
        raise Fault("nesting-too-deep", f"records may nest {limits.NESTING} deep")
    return depths[record]


def _check_record(module: Module, record: Record, depths: dict[Record, int]) -> None:
    for name, field in record.fields.items():
        check_name(name)
        if isinstance(field.type, Record):
            if module.records.get(field.type.name) is not field.type:
                raise Fault("malformed-graph", f"the record in the field {shown(name)} is not in the module")
        elif field.type is I1:
            raise Fault("illegal-type", "a field cannot be i1, which has no size in memory", I1.name)
        else:
            check_value_type(module, field.type)
    _depth(record, depths, limits.NESTING)
    check_size(record.size, limits.SPACE_BYTES, "a record")


def _check_header(module: Module, function: Function) -> None:
    check_signature(module, function.signature)
    check_locations(function.locations)
    if function.external:
        if function.pure or any(param.direction for param in function.params):
            raise Fault("bad-promise", "an extern makes no promises", "pure")
        if function.blocks:
            raise Fault("malformed-graph", "an extern has no blocks")
        return
    signature = function.signature if module.stage is Stage.SOURCE else function.signature.flattened
    if tuple(param.type for param in function.params) != signature.params:
        raise Fault("type-mismatch", f"the parameters must have the types {signature.params}")
    for param in function.params:
        if param.function is not function:
            raise Fault("malformed-graph", "a parameter belongs to another function")
        if param.direction is not None and not param.type.is_pointer:
            message = f"`{param.direction}` is for data pointers, not {param.type}"
            raise Fault("bad-promise", message, "%" + spell_name(param.name))


def check_definitions(module: Module, reporter: Reporter) -> None:
    seen: set[str] = set()
    depths: dict[Record, int] = {}
    total = spaces = 0
    for group in (module.spaces, module.globals, module.records, module.functions):
        for name, definition in group.items():
            try:
                check_name(name)
                if name != definition.name:
                    raise Fault("malformed-graph", "the definition is filed under another name")
                if name in seen:
                    raise Fault("duplicate-name", "the name is defined twice")
                seen.add(name)
                if isinstance(definition, Function):
                    _check_header(module, definition)
                elif isinstance(definition, Record):
                    _check_record(module, definition, depths)
                else:
                    _check_region(definition)
                    for data in definition.data:
                        try:
                            _check_data(module, definition, data)
                        except Fault as fault:
                            reporter.report(fault, position(data.locations), f"in @{spell_name(name)}")
                    before, total = total, total + definition.max
                    spaces += isinstance(definition, Space)
                    if before <= limits.TOTAL_BYTES < total:
                        message = f"spaces and globals together may have at most {limits.TOTAL_BYTES} bytes"
                        raise Fault("size-limit", message)
                    if spaces == limits.SPACES + 1 and isinstance(definition, Space):
                        raise Fault("size-limit", f"a module may have at most {limits.SPACES} spaces")
            except Fault as fault:
                reporter.report(fault, position(definition.locations), f"in {shown('@' + str(name))}")
