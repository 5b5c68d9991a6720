"""Edits that someone else chooses: how a strategy lets Hypothesis's shrinker do the reducer's work."""

from collections.abc import Callable, Sequence

from assay.oracle.generate.expect import Case
from assay.oracle.reduce.candidate import Best, Copy
from assay.oracle.reduce.edits import DELETE, DROP_DEBUG, DROP_PARAM, DROP_RESULT, JUMP
from assay.spec.ir.module import Module
from assay.spec.ops import table

_FUEL = 20_000  # a jump may make a loop endless


def _drop_unused_symbols(module: Module) -> None:
    functions = module.functions.values()
    instructions = [each for function in functions for each in function.instructions()]
    types = [x.type for each in instructions for x in (*each.operands, *each.results)]
    types += (type for each in functions for part in each.signature for type in part)
    named = {type.space for type in types}
    for regions in (module.spaces, module.globals):
        for name in [name for name, region in regions.items() if not region.uses and name not in named]:
            del regions[name]
    if not any(each.op.opcode is table.FIELD for each in instructions):
        module.records.clear()


def pruned(best: Best, keep: Callable[[int], Sequence[bool]]) -> Case | None:
    """A copy without the parts that `keep`, given their number, rejects. None if that is not defined."""
    possible = [
        (edit, target) for edit in (DROP_DEBUG, JUMP, DELETE, DROP_RESULT) for target in edit.targets(best)
    ]
    chosen = [pair for pair, kept in zip(possible, keep(len(possible)), strict=True) if not kept]
    copy = Copy(best)
    if not chosen:
        return best.case._replace(module=copy.module)
    for edit, target in chosen:
        edit.apply(copy, target)
    copy.clean_up(dead_code_too=True)
    for param in (each for function in best.functions for each in function.params):
        function = copy(param.function)
        only_called = len(function.callers) == len(function.uses)
        if only_called and not (copy(param).uses or copy(param).debug_uses):
            DROP_PARAM.apply(copy, param)
    copy.clean_up(dead_code_too=True)
    _drop_unused_symbols(copy.module)
    return copy.case(_FUEL)
