"""Validating a decoded module. What passes here can be translated without further checks of its types."""

from __future__ import annotations

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.bodies import check_body, check_index
from assay.bridges.wasm.binary.code import read_body
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import PAGE_BITS, Binary, Expression, Limits, Placement, Sort
from assay.bridges.wasm.binary.types import NOTHING, Reference, ValueType, are_subtypes, is_subtype, spelt
from assay.bridges.wasm.refusal import Budget, Cause, Refusal, check_limit, in_function, invalid
from assay.spec.diagnostics import shown

_CONSTANT_ARITHMETIC = ("add", "sub", "mul")


def _check_constant(binary: Binary, expression: Expression, wanted: ValueType, visible_globals: int) -> None:
    stack: list[ValueType] = []
    for operator, immediate, at in expression[:-1]:
        match operator.family:
            case Family.CONST:
                stack += operator.results
            case Family.REF_NULL:
                stack.append(Reference(immediate, True))
            case Family.REF_FUNC:
                check_index(at, immediate, binary.functions, "function")
                stack.append(Reference(binary.type_of(immediate).name, False))
                binary.declared_functions.add(immediate)
            case Family.GLOBAL_GET:
                check_index(at, immediate, range(visible_globals), "global")
                if binary.globals[immediate].mutable:
                    raise invalid(at, f"constant expression required: global {immediate} is mutable")
                stack.append(binary.globals[immediate].type)
            case Family.BINARY if operator.ir in _CONSTANT_ARITHMETIC:
                if tuple(stack[-2:]) != operator.params:
                    raise invalid(at, f"type mismatch: `{operator.name}` needs two {operator.params[0]}")
                stack.pop()
            case _:
                raise invalid(at, f"constant expression required, not `{operator.name}`")
    if not are_subtypes(stack, (wanted,)):
        raise invalid(
            expression[-1][2], f"type mismatch: the constant expression must give one {spelt(wanted)}"
        )


def _check_limits(limits: Limits, most: int, sort: Sort, unit: str) -> None:
    at, least, greatest, _ = limits
    if max(least, greatest or 0) > most:
        raise invalid(at, f"{sort} size must be at most {most} {unit}")
    if greatest is not None and least > greatest:
        raise invalid(at, "size minimum must not be greater than maximum")


def _check_tables(binary: Binary) -> None:
    sorts = [each.sort for each in binary.imports]
    imported, visible_globals = sorts.count(Sort.TABLE), sorts.count(Sort.GLOBAL)
    for index, (limits, type, initial) in enumerate(binary.tables):
        _check_limits(limits, limits.address.mask, Sort.TABLE, "entries")
        if initial:
            _check_constant(binary, initial, type, visible_globals)
        elif index >= imported and not type.nullable:
            raise invalid(limits.at, f"type mismatch: a table of {type} needs an initial value")


def _check_placement(binary: Binary, placement: Placement, sort: Sort) -> None:
    at, index = placement.target
    check_index(at, index, binary.of_sort(sort), sort)
    limits = binary.tables[index].limits if sort is Sort.TABLE else binary.memories[index]
    _check_constant(binary, placement.offset, limits.address, len(binary.globals))


def _check_segments(binary: Binary) -> None:
    for at, type, placement, _, items in binary.elements:
        if placement is not None:
            _check_placement(binary, placement, Sort.TABLE)
            if not is_subtype(type, wanted := binary.tables[placement.target.value].type):
                raise invalid(at, f"type mismatch: the table needs entries of {wanted}, not {type}")
        for item in items:
            _check_constant(binary, item, type, len(binary.globals))
    for data in binary.data:
        if data.placement is not None:
            _check_placement(binary, data.placement, Sort.MEMORY)


def _check_exports(binary: Binary, budget: Budget) -> None:
    names = set()
    for at, name, sort, index in binary.exports:
        check_index(at, index, binary.of_sort(sort), sort)
        if name in names:
            raise invalid(at, f"duplicate export name {shown(name)}")
        names.add(name)
        if sort is Sort.FUNCTION:
            budget.spend(at, sum(map(len, binary.type_of(index).signature)))
            binary.declared_functions.add(index)


def validate(binary: Binary) -> None:
    """A module that is both malformed and invalid is called malformed."""
    try:
        _validate(binary)
    except Refusal as fault:
        for place, body in enumerate(binary.bodies if fault.cause is Cause.INVALID else ()):
            with in_function(place):
                read_body(binary, body)
        raise


def _validate(binary: Binary) -> None:
    budget = Budget()
    for at, type in binary.functions:
        check_index(at, type, binary.types, "type")
        budget.spend(at, len(binary.types[type].params))
    for at, type in binary.tags:
        check_index(at, type, binary.types, "type")
        if binary.types[type].results:
            raise invalid(at, "non-empty tag result type")
    _check_tables(binary)
    for memory in binary.memories:
        _check_limits(memory, 1 << memory.address.bits - PAGE_BITS, Sort.MEMORY, "pages")
    for index, each in enumerate(binary.globals):
        if each.initial:
            _check_constant(binary, each.initial, each.type, index)
    _check_exports(binary, budget)
    if binary.start is not None:
        check_index(*binary.start, binary.functions, "function")
        if binary.type_of(binary.start.value) != NOTHING:
            raise invalid(binary.start.at, "the start function must have no parameters and no results")
    _check_segments(binary)
    for place, body in enumerate(binary.bodies):
        with in_function(place):
            binary.summaries.append(
                check_body(binary, binary.type_of(binary.first_body + place), body, budget)
            )
    for table in binary.tables:
        check_limit(table.limits.at, table.limits.min, refusal.TABLE_ENTRIES, "entries in a table")
    for memory in binary.memories:
        check_limit(memory.at, memory.min << PAGE_BITS, refusal.MEMORY_BYTES, "bytes in a memory")
