"""Copies of blocks and modules that share no value with the original."""

from collections.abc import Mapping, Sequence

from assay.spec.ir.graph import (
    Block,
    Constant,
    DebugRecord,
    Function,
    Instruction,
    Parameter,
    PoisonConstant,
    Value,
    substitute,
)
from assay.spec.ir.module import Global, Module, Space


def copy_blocks(
    blocks: Sequence[Block],
    into: Function,
    mapping: dict[Value, Value],
    symbols: Mapping[Value, Value] | None = None,
) -> list[Block]:
    """Append copies of `blocks` to a function, and add every copied value to `mapping`.

    An operand that `mapping` and `symbols` lack is used as it is; constants are made anew.
    """

    def mapped(value: Value) -> Value:
        if type(value) is Constant:
            return Constant(value.type, value.bits)
        if type(value) is PoisonConstant:
            return PoisonConstant(value.type)
        return mapping.get(value) or (symbols.get(value, value) if symbols else value)

    copies = []
    pairs: list[tuple[Instruction, Instruction]] = []
    for block in blocks:
        mapping[block] = copy = into.add_block(block.name)
        copy.locations, copy.runs = block.locations, block.runs
        copies.append(copy)
        for old in block.instructions:
            types = [result.type for result in old.several] if old.several else old.type
            mapping[old] = new = copy.append(
                Instruction(old.op, types, (), old.attr, old.locations, old.name)
            )
            for result in old.several:
                mapping[result] = new.several[result.index]
                mapping[result].name = result.name
            pairs.append((old, new))
    for old, new in pairs:
        new.set_operands(map(mapped, old.operands))
        if old.debug:
            new.debug = tuple(
                DebugRecord(
                    each.name,
                    each.type,
                    None if each.expression is None else substitute(each.expression, mapped),
                )
                for each in old.debug
            )
    return copies


def copy_body(source: Function, into: Function, symbols: Mapping[Value, Value]) -> None:
    """`symbols` has the copy of each of the module's regions and functions."""
    into.params = [Parameter(into, each.type, each.name, each.direction) for each in source.params]
    if (deferred := source.deferred) is not None:
        deferred.build(into, symbols)
    else:
        copy_blocks(source.blocks, into, dict(zip(source.params, into.params, strict=True)), symbols)


def copy_declarations(module: Module) -> tuple[Module, dict[Value, Value]]:
    """A module whose functions have no bodies, and the copy of each region and function."""
    copy = Module(module.stage)
    copy.records = dict(module.records)
    copy.runs = list(module.runs)
    mapping: dict[Value, Value] = {}
    for name, space in module.spaces.items():
        copy.spaces[name] = Space(
            name, space.size, max=space.max, readonly=space.readonly, tagged=space.tagged, paged=space.paged
        )
    for name, variable in module.globals.items():
        copy.globals[name] = Global(name, variable.size)
    for region, own in zip(module.regions.values(), copy.regions.values(), strict=True):
        own.data, own.locations, own.shared = list(region.data), region.locations, region.shared
        mapping[region] = own
    for name, function in module.functions.items():
        new = Function(name, function.signature, external=function.external, pure=function.pure)
        new.locations, new.private = function.locations, function.private
        mapping[function] = copy.functions[name] = new
    return copy, mapping


def copy_module(module: Module) -> Module:
    copy, symbols = copy_declarations(module)
    for name, function in module.functions.items():
        copy_body(function, copy.functions[name], symbols)
    return copy
