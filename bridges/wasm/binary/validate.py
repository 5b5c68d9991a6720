"""Validating a decoded module. What passes here can be translated without further checks of its types."""

from __future__ import annotations

from collections.abc import Sequence

from assay.bridges.wasm import refusal
from assay.bridges.wasm.binary.bodies import check_body, check_index
from assay.bridges.wasm.binary.code import read_body
from assay.bridges.wasm.binary.operators import Family
from assay.bridges.wasm.binary.syntax import MOST_PAGES, Binary, Expression, Limits, Placement, Sort
from assay.bridges.wasm.refusal import Budget, Cause, Refusal, check_limit, in_function, invalid
from assay.spec.diagnostics import shown
from assay.spec.ir.types import CODE, I32, Signature, Type

_CONSTANT_ARITHMETIC = ("add", "sub", "mul")


def _check_constant(binary: Binary, expression: Expression, wanted: Type, visible_globals: int) -> None:
    """`CODE` stands for a function reference."""
    stack: list[Type] = []
    for operator, immediate, at in expression[:-1]:
        match operator.family:
            case Family.CONST:
                stack += operator.results
            case Family.REF_NULL:
                stack.append(CODE)
            case Family.REF_FUNC:
                check_index(at, immediate, binary.functions, "function")
                stack.append(CODE)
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
    if stack != [wanted]:
        name = "funcref" if wanted is CODE else wanted.name
        raise invalid(expression[-1][2], f"type mismatch: the constant expression must give one {name}")


def _check_limits(all_limits: Sequence[Limits], most: int, sort: Sort, unit: str) -> None:
    for at, least, greatest in all_limits:
        if max(least, greatest or 0) > most:
            raise invalid(at, f"{sort} size must be at most {most} {unit}")
        if greatest is not None and least > greatest:
            raise invalid(at, "size minimum must not be greater than maximum")


def _check_placement(binary: Binary, placement: Placement | None, sort: Sort) -> None:
    if placement is not None:
        check_index(*placement.target, binary.of_sort(sort), sort)
        _check_constant(binary, placement.offset, I32, len(binary.globals))


def _check_exports(binary: Binary, budget: Budget) -> None:
    names = set()
    for at, name, sort, index in binary.exports:
        check_index(at, index, binary.of_sort(sort), sort)
        if name in names:
            raise invalid(at, f"duplicate export name {shown(name)}")
        names.add(name)
        if sort is Sort.FUNCTION:
            budget.spend(at, sum(map(len, binary.signature(index))))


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
    _check_limits(binary.tables, I32.mask, Sort.TABLE, "entries")
    _check_limits(binary.memories, MOST_PAGES, Sort.MEMORY, "pages (4 GiB)")
    for index, each in enumerate(binary.globals):
        if each.initial:
            _check_constant(binary, each.initial, each.type, index)
    _check_exports(binary, budget)
    if binary.start is not None:
        check_index(*binary.start, binary.functions, "function")
        if binary.signature(binary.start.value) != Signature((), ()):
            raise invalid(binary.start.at, "the start function must have no parameters and no results")
    for elements in binary.elements:
        _check_placement(binary, elements.placement, Sort.TABLE)
        for item in elements.items:
            _check_constant(binary, item, CODE, len(binary.globals))
    for data in binary.data:
        _check_placement(binary, data.placement, Sort.MEMORY)
    for place, body in enumerate(binary.bodies):
        with in_function(place):
            binary.summaries.append(
                check_body(binary, binary.signature(binary.first_body + place), body, budget)
            )
    for table in binary.tables:
        check_limit(table.at, table.min, refusal.TABLE_ENTRIES, "entries in a table")
