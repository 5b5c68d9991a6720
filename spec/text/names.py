"""Unique names for a function's values and blocks. A hint is kept wherever it is the first of its kind."""

from collections.abc import Iterable

from assay.spec import limits
from assay.spec.ir.graph import Function, Value


def _unique(values: Iterable[Value], stem: str) -> dict[Value, str]:
    names: dict[Value, str] = {}
    taken: set[str] = set()
    others = []
    for value in values:
        if value.name and value.name not in taken and len(value.name) <= limits.NAME_CHARS:
            taken.add(value.name)
            names[value] = value.name
        else:
            others.append(value)
    counters: dict[str, int] = {}
    for value in others:
        prefix = value.name[: limits.NAME_CHARS - 20] + "." if value.name else stem
        number = counters.get(prefix, 1 if value.name else 0)
        while f"{prefix}{number}" in taken:
            number += 1
        counters[prefix] = number + 1
        names[value] = f"{prefix}{number}"
        taken.add(names[value])
    return names


def unique_names(function: Function) -> dict[Value, str]:
    """Values and labels are separate namespaces."""
    results = (result for instruction in function.instructions() for result in instruction.results)
    return _unique((*function.params, *results), "") | _unique(function.blocks, "b")
