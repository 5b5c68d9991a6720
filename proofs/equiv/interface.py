"""What two modules must share before their functions can be compared."""

from collections.abc import Iterator
from itertools import accumulate, zip_longest

from assay.proofs.core.state.environment import nonzero_data
from assay.spec.diagnostics import closest
from assay.spec.errors import Diagnostic, InvalidInput
from assay.spec.ir.graph import Function
from assay.spec.ir.location import best_location
from assay.spec.ir.module import Module, Region
from assay.spec.ir.types import flatten, spell_name


def _signature(function: Function) -> str:
    params, results = (", ".join(type.name for type in types) for types in function.signature)
    return f"{'extern ' * function.external}({params}){f' -> {results}' if results else ''}"


def _same_data(one: Region, other: Region) -> bool:
    return one.data == other.data or nonzero_data(one) == nonzero_data(other)


def _alike(one: Region, other: Region) -> bool:
    """Readonly data may differ: it is part of what the functions do, and not an input."""
    shapes = {
        (type(each), each.size, each.max, each.readonly, each.tagged, each.paged) for each in (one, other)
    }
    return len(shapes) == 1 and (one.readonly or _same_data(one, other))


def other_data(source: Module, target: Module) -> list[str]:
    """The readonly spaces that hold other bytes in the target."""
    return [name for name, space in source.spaces.items() if not _same_data(space, target.spaces[name])]


def _faults(source: Module, target: Module) -> Iterator[Diagnostic]:
    for side, one, other in (("target", source, target), ("source", target, source)):
        theirs = {**other.functions, **other.regions}
        ours: dict[str, Function | Region] = {**one.functions, **one.regions}
        for name, each in ours.items():
            unmatched = (
                isinstance(each, Function) != isinstance(theirs.get(name), Function) or name not in theirs
            )
            if unmatched and not (isinstance(each, Function) and each.external and name not in theirs):
                near = closest(name, set(theirs) - set(ours))
                kind = "function" if isinstance(each, Function) else "space or global"
                message = f"the {side} has no {kind} @{spell_name(name)}"
                yield Diagnostic(
                    "usage", message, best_location(each.locations), None, near and f"@{spell_name(near)}"
                )
    for name, function in target.functions.items():
        if name in source.functions and _signature(function) != (was := _signature(source.functions[name])):
            message = (
                f"the signature of @{spell_name(name)} is {_signature(function)}, but {was} in the source"
            )
            yield Diagnostic("usage", message, best_location(function.locations))
    for name, region in target.regions.items():
        if name in source.regions and not _alike(region, source.regions[name]):
            message = f"@{spell_name(name)} is declared with another size, flags or data in the source"
            yield Diagnostic("usage", message, best_location(region.locations))


def check_interfaces(source: Module, target: Module) -> None:
    """Raises `InvalidInput` unless both have the same functions and memory. Either may lack an extern."""
    if faults := list(_faults(source, target)):
        raise InvalidInput(faults)


def _promises_more(before: Function, after: Function) -> bool:
    """Lowering makes several parameters of a fat pointer, and only the first has its direction."""
    directions, starts = {}, accumulate([len(flatten([each.type])) for each in before.params], initial=0)
    for index, (param, start) in enumerate(zip(before.params, starts, strict=False)):
        directions[index if len(before.params) == len(after.params) else start] = param.direction
    promised = (each.direction not in (None, directions.get(at)) for at, each in enumerate(after.params))
    return after.pure > before.pure or any(promised)


def redeclared(before: Module, after: Module) -> str | None:
    """The first name that a pass has added, dropped, moved or declared otherwise. No proof looks at that."""
    for one, other in zip_longest([*before.regions, *before.functions], [*after.regions, *after.functions]):
        if one != other:
            return str(one or other)
    for name, region in before.regions.items():
        if not (_alike(region, new := after.regions[name]) and _same_data(region, new)):
            return name
    for name, function in before.functions.items():
        changed = after.functions[name]
        if _signature(function) != _signature(changed) or (
            function.external and _promises_more(function, changed)
        ):
            return name
    return None
