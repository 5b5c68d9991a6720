"""The rules for spaces, globals, data, records and the headers of functions."""

from collections.abc import Sequence

from assay.spec import limits
from assay.spec.diagnostics import Fault, Reporter, shown
from assay.spec.ir.graph import Function
from assay.spec.ir.module import PAGE, Data, Module, Record, Region, Space
from assay.spec.ir.types import I1, spell_name, spell_symbol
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
    if region.paged and region.size % PAGE:
        raise Fault(
            "bad-space", f"the size of a paged space is a multiple of {PAGE}, not {region.size}", "size"
        )


def check_data(module: Module, region: Region, data: Data) -> None:
    check_payload(module, data.payload, data.type)
    if type(data.offset) is not int or not 0 <= data.offset <= region.size - len(data.payload):
        message = f"the data do not lie within the {region.size} bytes of {shown(spell_symbol(region.name))}"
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


def check_definition(
    module: Module, definition: Region | Record | Function, depths: dict[Record, int]
) -> None:
    """`depths` remembers how deep records nest."""
    if isinstance(definition, Function):
        _check_header(module, definition)
    elif isinstance(definition, Record):
        _check_record(module, definition, depths)
    else:
        _check_region(definition)


def _check_memory(module: Module, regions: Sequence[Region], reporter: Reporter) -> None:
    """The data of sound regions, and the limits on all of them together."""
    total = 0
    for place, region in enumerate(regions):
        context = f"in {shown(spell_symbol(region.name))}"
        for data in region.data:
            try:
                check_data(module, region, data)
            except Fault as fault:
                reporter.report(fault, position(data.locations), context)
        total += region.max
        if total - region.max <= limits.TOTAL_BYTES < total:
            message = f"spaces and globals together may have at most {limits.TOTAL_BYTES} bytes"
            reporter.report(Fault("size-limit", message), position(region.locations), context)
        if place == limits.SPACES and isinstance(region, Space):
            message = f"a module may have at most {limits.SPACES} spaces"
            reporter.report(Fault("size-limit", message), position(region.locations), context)


def check_definitions(module: Module, reporter: Reporter) -> None:
    seen: set[str] = set()
    depths: dict[Record, int] = {}
    regions = []
    for group in (module.spaces, module.globals, module.records, module.functions):
        for name, definition in group.items():
            try:
                if check_name(name) != definition.name:
                    raise Fault("malformed-graph", "the definition is filed under another name")
                if name in seen:
                    raise Fault("duplicate-name", "the name is defined twice")
                seen.add(name)
                check_definition(module, definition, depths)
                if isinstance(definition, Region):
                    regions.append(definition)
            except Fault as fault:
                reporter.report(fault, position(definition.locations), f"in {shown(f'@{name}')}")
    _check_memory(module, regions, reporter)
