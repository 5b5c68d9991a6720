"""The ways to make a program smaller.

Each kind of edit lists its targets in the best program so far, and applies to any group of them in
a copy. An edit need not keep the program valid or defined: the reducer checks both.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import cast

from assay.oracle.reduce.candidate import Best, Copy, Edit
from assay.oracle.reduce.observed import computes, cone
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Parameter, Value
from assay.spec.ir.module import Module
from assay.spec.ir.types import Signature
from assay.spec.ops import table
from assay.spec.run.assertions import Bytes, Run
from assay.spec.run.data import Buffer, Marker

_MOST_CONES = 40
_STORES_PAY = 30  # if one instruction in so many is a store


def _retype(function: Function) -> None:
    function.signature = function.signature._replace(params=tuple(each.type for each in function.params))


def _drop_run(copy: Copy, run: Run) -> None:
    copy.runs = [each for each in copy.runs if each is not run]


def _isolate(copy: Copy, root: Instruction) -> None:
    """Nothing but the operations that lead to one, run on the values that they saw."""
    inner, leaves = cone(root)
    function = Function(
        "f", Signature(tuple(each.type for each in leaves), tuple(each.type for each in root.results))
    )
    block, copies = function.add_block("entry"), dict[Value, Value](zip(leaves, function.params, strict=True))
    for old in inner:
        operands = [Constant(x.type, x.bits) if isinstance(x, Constant) else copies[x] for x in old.operands]
        copies[old] = block.append(Instruction(old.op, [each.type for each in old.results], operands))
    block.append(Instruction(table.RET.bare, (), cast("Instruction", copies[root]).results))
    copy.module = Module(copy.module.stage)
    copy.module.functions["f"] = function
    copy.runs = [Run("f", args) for args in copy.best.observed.inputs[root]]


def _cones(best: Best) -> list[Instruction]:
    """Only while that would be a large step."""
    if len(best.instructions) < 6 or not best.case.runs:
        return []
    found = [each for each in best.instructions if computes(each) and each in best.observed.inputs]
    if len(found) > _MOST_CONES:  # the others lie within these
        return [each for each in found if not all(map(computes, each.users))]
    return found


def _stores(best: Best) -> list[Instruction]:
    """Where there are many, halving them is the quickest way to lose what leads to them."""
    found = [each for each in best.instructions if each.op.opcode is table.STORE]
    return found[::-1] if len(found) * _STORES_PAY > len(best.instructions) else []


def _start_at(copy: Copy, function: Function) -> None:
    """Run a callee directly, on the arguments that it got."""
    model = copy.runs[-1]._replace(function=function.name, fresh=True, given=())
    copy.runs = [
        model._replace(args=tuple(Buffer(bytearray(range(200))) if x is Marker.POINTER else x for x in args))
        for args in copy.best.observed.inputs[function]
    ]


def _callees(best: Best) -> list[Function]:
    entries = {run.function for run in best.case.runs}
    return [each for each in best.functions if each.name not in entries and each in best.observed.inputs]


def _jump(copy: Copy, edge: tuple[Block, Block]) -> None:
    """End a block with a jump to one of its successors."""
    block, target = map(copy, edge)
    if target in block.successors:
        for other in block.successors:
            for phi in other.phis if other is not target else ():
                phi.remove_incoming(block)
        block.terminator.erase()
        block.append(Instruction(table.BR.bare, (), (target,)))


def _edges(best: Best) -> list[tuple[Block, Block]]:
    forks = (each for each in best.instructions if each.op.terminator and len(each.operands) > 1)
    return [(each.block, target) for each in forks if each.block for target in each.block.successors]


def _only_edges(best: Best) -> list[tuple[Block, Block]]:
    """Those that leave a block where no other edge was taken."""
    taken = best.observed.edges
    return [
        (block, target)
        for block, target in _edges(best)
        if not any((block, other) in taken for other in block.successors if other is not target)
    ]


def _redirect(copy: Copy, change: tuple[Instruction, Block, Block]) -> None:
    """Send an edge straight to where its target goes on, or to where another edge goes."""
    fork, old, new = copy(change[0]), copy(change[1]), copy(change[2])
    assert fork.block is not None
    if new not in fork.block.successors:
        for phi in new.phis:
            phi.add_incoming(phi.value_from(old), fork.block)
    for phi in old.phis:
        phi.remove_incoming(fork.block)
    fork.set_operands(new if each is old else each for each in fork.operands)


def _redirections(best: Best) -> list[tuple[Instruction, Block, Block]]:
    return [
        (block.terminator, old, new)
        for block, old in _edges(best)
        for new in (*old.successors, *block.successors[:2])
        if new is not old
    ]


def _drop_case(copy: Copy, place: tuple[Instruction, int]) -> None:
    switch = copy(place[0])
    at, block = switch.attr.index(place[1]), switch.block
    target = cast("Block", switch.operands[2 + at])
    switch.attr = switch.attr[:at] + switch.attr[at + 1 :]
    switch.set_operands([*switch.operands[: 2 + at], *switch.operands[3 + at :]])
    if block is not None and target not in block.successors:
        for phi in target.phis:
            phi.remove_incoming(block)


def _delete(copy: Copy, old: Instruction) -> None:
    for result in old.results:
        copy(result).replace_all_uses_with(copy.stand_in(result))
    copy(old).erase()


def _to_input(copy: Copy, old: Instruction) -> None:
    """A new parameter, which unlike a constant cannot be folded."""
    new = copy(old)
    assert new.block is not None
    function = new.block.function
    for result in (each for each in old.results if each.uses):
        function.params.append(param := Parameter(function, result.type, ""))
        copy(result).replace_all_uses_with(param)
        for call in function.callers:
            call.add_operand(copy.stand_in(result))
        datum = copy.best.observed.values.get(result, 0)
        copy.runs = [
            run._replace(args=(*run.args, datum)) if run.function == function.name else run
            for run in copy.runs
        ]
    _retype(function)
    new.erase()


def _forward(copy: Copy, pair: tuple[Instruction, int]) -> None:
    instruction = copy(pair[0])
    instruction.replace_all_uses_with(instruction.operands[pair[1]])
    instruction.erase()


def _forwards(best: Best) -> list[tuple[Instruction, int]]:
    return [
        (each, at) for each in best.instructions for at, x in enumerate(each.operands) if x.type is each.type
    ]


def _returns(function: Function) -> list[Instruction]:
    return [block.terminator for block in function.blocks if block.terminator.op.opcode is table.RET]


def _return_early(copy: Copy, old: Instruction) -> None:
    """Return a value as soon as it is there, and zero anywhere else."""
    value = copy(old)
    assert value.block is not None
    block, function = value.block, value.block.function
    for successor in block.successors:
        for phi in successor.phis:
            phi.remove_incoming(block)
    rest = block.instructions[max(block.instructions.index(value) + 1, len(block.phis)) :]
    for instruction in reversed(rest):
        for result in instruction.results:
            result.replace_all_uses_with(Constant(result.type, 0))
        instruction.erase()
    block.append(Instruction(table.RET.bare, ()))
    for ret in _returns(function):
        ret.set_operands(each if ret.block is block else Constant(each.type, 0) for each in value.results)
    function.signature = function.signature._replace(results=tuple(each.type for each in value.results))


def _drop_result(copy: Copy, place: tuple[Function, int]) -> None:
    """Targets come last first, so the positions of a group stay valid."""
    function, at = copy(place[0]), place[1]
    results = function.signature.results
    function.signature = function.signature._replace(results=results[:at] + results[at + 1 :])
    for ret in _returns(function):
        ret.set_operands([*ret.operands[:at], *ret.operands[at + 1 :]])
    for call in function.callers:
        new = Instruction(call.op, function.signature.results, call.operands).insert_before(call)
        kept: list[Value] = list(new.results)
        kept.insert(at, Constant(results[at], 0))
        for old, replacement in zip(call.results, kept, strict=True):
            old.replace_all_uses_with(replacement)
        call.erase()
    copy.runs = [
        run._replace(
            calls=tuple(
                each._replace(results=each.results[:at] + each.results[at + 1 :])
                if each.function == function.name
                else each
                for each in run.calls
            )
        )
        for run in copy.runs
    ]


def _drop_param(copy: Copy, old: Parameter) -> None:
    param = copy(old)
    function = param.function
    at = function.params.index(param)
    param.replace_all_uses_with(copy.stand_in(old))
    del function.params[at]
    _retype(function)
    for call in function.callers:
        call.set_operands([*call.operands[: at + 1], *call.operands[at + 2 :]])
    copy.runs = [
        run._replace(args=run.args[:at] + run.args[at + 1 :]) if run.function == function.name else run
        for run in copy.runs
    ]


def _call_directly(copy: Copy, old: Instruction) -> None:
    call = copy(old)
    index = (
        old.operands[0]
        if isinstance(old.operands[0], Function)
        else copy.best.observed.values.get(old.operands[0])
    )
    for function, at in copy.best.module.function_indices().items():
        if index in (function, at):
            call.op, call.attr = table.CALL.bare, None
            call.set_operand(0, copy(function))


def _plain_mode(copy: Copy, old: Instruction) -> None:
    copy(old).op = old.op.opcode.bare


def _set_operand(copy: Copy, change: tuple[Instruction, int, int]) -> None:
    instruction, at, bits = change
    copy(instruction).set_operand(at, Constant(instruction.operands[at].type, bits))


def _literals(best: Best) -> Iterable[tuple[Instruction, int, int]]:
    for instruction in best.instructions:
        for at, operand in enumerate(instruction.operands):
            if isinstance(operand, Constant) and operand.bits > 9 and operand.bits != operand.type.mask:
                yield from ((instruction, at, bits) for bits in (0, 1)[: 1 + operand.type.is_int])


def _set_argument(copy: Copy, change: tuple[int, int, int]) -> None:
    index, at, bits = change
    args = copy.runs[index].args
    copy.runs[index] = copy.runs[index]._replace(args=(*args[:at], bits, *args[at + 1 :]))


def _arguments(best: Best) -> list[tuple[int, int, int]]:
    return [
        (index, at, bits)
        for index, run in enumerate(best.case.runs)
        for at, datum in enumerate(run.args)
        for bits in (0, 1)
        if datum is Marker.POISON or (isinstance(datum, int) and datum > 9)
    ]


def _without_debug(copy: Copy) -> None:
    for function in copy.module.functions.values():
        for instruction in function.instructions():
            instruction.locations, instruction.debug = (), ()


def _without_promises(copy: Copy) -> None:
    for function in copy.module.functions.values():
        function.pure = False
        for param in function.params:
            param.direction = None


def _without_data(copy: Copy) -> None:
    for region in copy.module.regions.values():
        region.data = []


def _without_growth(copy: Copy) -> None:
    for region in copy.module.regions.values():
        region.max = region.size


def _without_effects(copy: Copy) -> None:
    copy.runs = [
        run._replace(calls=tuple(each._replace(effects=()) for each in run.calls)) for run in copy.runs
    ]


def _without_givens(copy: Copy) -> None:
    copy.runs = [run._replace(given=tuple[Bytes, ...](), specials=()) for run in copy.runs]


def _data(best: Best) -> list[tuple[str, int]]:
    return [(name, each.offset) for name, region in best.module.regions.items() for each in region.data]


def _drop_data(copy: Copy, place: tuple[str, int]) -> None:
    region = copy.module.regions[place[0]]
    region.data = [each for each in region.data if each.offset != place[1]]


def _drop_record(copy: Copy, old: Instruction) -> None:
    copy(old).debug = ()


def _drop_symbol(copy: Copy, name: str) -> None:
    module = copy.module
    for symbols in (module.spaces, module.globals, module.records, module.functions):
        with suppress(KeyError):
            del symbols[name]


def _where(test: Callable[[Instruction], object]) -> Callable[[Best], list[Instruction]]:
    """Last first, since users must go before what they use."""
    return lambda best: [each for each in reversed(best.instructions) if test(each)]


def _in_entry(best: Best) -> list[Instruction]:
    entries = [each for each in best.functions if not each.uses]
    return [each for function in entries for each in function.instructions() if each.results]


def _results(best: Best) -> list[tuple[Function, int]]:
    functions = best.module.functions.values()
    return [(each, at) for each in functions for at in reversed(range(len(each.signature.results)))]


def _params(best: Best) -> list[Parameter]:
    """The last few inputs stay inputs: as constants, any later compiler would fold the test away."""
    functions = best.module.functions.values()
    return [x for each in functions for x in each.params if each.uses or len(each.params) > 3 or not x.uses]


def _cases(best: Best) -> list[tuple[Instruction, int]]:
    return [
        (each, case) for each in best.instructions if each.op.opcode is table.SWITCH for case in each.attr
    ]


def _symbols(best: Best) -> list[str]:
    entries = {run.function for run in best.case.runs}
    return [
        name
        for name in (*best.module.functions, *best.module.regions, *best.module.records)
        if name not in entries
    ]


_EXTRAS = (
    _without_debug,
    _without_promises,
    _without_data,
    _without_growth,
    _without_effects,
    _without_givens,
)
_PREDICATED = (table.ICMP, table.FCMP, table.GRANT, table.CALL)  # their flags are no modes

DROP_RUN = Edit(lambda best: best.case.runs if len(best.case.runs) > 1 else (), _drop_run)
DELETE = Edit(_where(lambda each: not each.op.terminator), _delete)
JUMP = Edit(_edges, _jump, in_groups=False)
DROP_RESULT = Edit(_results, _drop_result)
DROP_PARAM = Edit(_params, _drop_param)
DROP_DEBUG = Edit(_where(lambda each: each.debug), _drop_record)

# In the order in which they tend to pay.
EDITS = (
    DROP_RUN,
    Edit(lambda best: _EXTRAS, lambda copy, remove: remove(copy)),
    Edit(_stores, _delete),
    Edit(_cones, _isolate, in_groups=False),
    DROP_RUN,
    Edit(_callees, _start_at, in_groups=False),
    Edit(_only_edges, _jump),
    Edit(_where(lambda each: "indirect" in each.op.flags), _call_directly),
    DROP_RESULT,
    DELETE,
    Edit(_where(lambda each: each.results and all(x.type.lane.is_number for x in each.results)), _to_input),
    JUMP,
    Edit(_in_entry, _return_early, in_groups=False),
    Edit(_forwards, _forward, in_groups=False),
    DROP_PARAM,
    Edit(_cases, _drop_case),
    Edit(_redirections, _redirect, in_groups=False),
    Edit(_symbols, _drop_symbol, in_groups=False),
    Edit(_where(lambda each: each.op.suffix and each.op.opcode not in _PREDICATED), _plain_mode),
    DROP_DEBUG,
    Edit(lambda best: list(_literals(best)), _set_operand, in_groups=False),
    Edit(_data, _drop_data),
    Edit(_arguments, _set_argument, in_groups=False),
)
