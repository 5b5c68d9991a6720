"""Inlining, callees first, so that a body is measured and copied with its own calls already inlined.

Any function can be called by index, so an inlined one is still compiled, and every copy costs compile time.
A call is inlined if the body is about as small as the call, or if it is small and the call is in a loop or
passes something that the body can use: a constant, a slot or fresh bounds. Where blocks have been counted,
a call that most of its caller's runs make is like one in a loop, and one never made is not. Each caller has
a budget in proportion to its size, which the deepest calls get first.

The callee's slots move to the caller's entry. They then hold old values where they held poison, and
its promises are forgotten. Both only make more programs defined.
"""

from assay.fastimpl.analysis.calls import CALL_GRAPH
from assay.fastimpl.analysis.loops import LOOPS, remove_unreachable
from assay.fastimpl.passes.control.cfg import simplify_cfg
from assay.fastimpl.passes.editing.edges import (
    BR,
    PHI,
    block_of,
    new_jump,
    put_slots_first,
    slots_of,
    split_before,
)
from assay.fastimpl.passes.manager import Context, Pass
from assay.spec import limits
from assay.spec.ir.clone import copy_blocks
from assay.spec.ir.graph import Constant, Function, Instruction, PoisonConstant, Value
from assay.spec.ops import table

_ALWAYS, _WITH_KNOWN_ARGUMENT, MOST_INLINED = 12, 30, 80  # the most instructions in a callee
_LEAST_BUDGET, _MOST_BUDGET = 240, 3000
_MOST_SLOT_BYTES = 1024  # that a caller's frame may gain: it may be recursive
_TELLING = frozenset((table.SLOT, table.BOUND, table.GRANT))


def _size(function: Function, most: int) -> int:
    """The number of instructions, or some number above `most`."""
    size = 0
    for block in function.blocks:
        at = block.first
        while at is not None:
            size += 1
            if size > most:
                return size
            at = at.next
    return size


def _is_telling(argument: Value) -> bool:
    if type(argument) is Instruction:
        return argument.op.opcode in _TELLING
    return type(argument) is Constant or type(argument) is Function


def _inline(call: Instruction, callee: Function) -> None:
    block = block_of(call)
    function = block.function
    assert call.next is not None
    rest = split_before(call.next)
    mapping: dict[Value, Value] = dict(call.bindings)
    copies = copy_blocks(callee.blocks, function, mapping)
    for slot in slots_of(callee):
        moved = mapping[slot]
        assert type(moved) is Instruction
        function.entry.prepend(moved.detach())
    returns = [copy.terminator for copy in copies if copy.terminator.op.opcode is table.RET]
    for index, result in enumerate(call.results):
        if len(returns) > 1:
            operands = [part for each in returns for part in (each.operands[index], block_of(each))]
            phi = Instruction(PHI, result.type, operands, None, call.locations, result.name)
            result.replace_all_uses_with(rest.prepend(phi))
        else:
            result.replace_all_uses_with(
                returns[0].operands[index] if returns else PoisonConstant(result.type)
            )
    for each in returns:
        each.op = BR
        each.set_operands((rest,))
    call.erase()
    block.append(new_jump(copies[0]))


def inline_calls(function: Function, context: Context) -> bool:
    graph = context.get(CALL_GRAPH, function)
    sizes = {
        callee: size
        for callee in graph.callees[function]
        if isinstance(callee, Function)
        and callee.blocks
        and callee is not function
        and (size := _size(callee, MOST_INLINED)) <= MOST_INLINED
    }
    if not sizes:
        return False
    changed = remove_unreachable(function, context)
    loops = context.get(LOOPS, function)
    instructions = function.instructions()
    calls = [(each, callee) for each in instructions if (callee := each.callee) and callee in sizes]
    budget = min(max(_LEAST_BUDGET, len(instructions)), _MOST_BUDGET)
    frame_room = min(_MOST_SLOT_BYTES, limits.FRAME_BYTES - sum(slot.attr for slot in slots_of(function)))
    chosen = set()
    for call, callee in sorted(calls, key=lambda pair: (-loops.depth(block_of(pair[0])), sizes[pair[1]])):
        most = _ALWAYS
        runs = block_of(call).runs
        if 2 * runs > max(function.entry.runs, 0) or (runs and loops.depth(block_of(call))):
            most = MOST_INLINED
        elif runs and any(map(_is_telling, call.operands[1:])):
            most = _WITH_KNOWN_ARGUMENT
        growth = sizes[callee] - len(call.operands) - 1
        if sizes[callee] <= most and growth <= budget:
            frame = sum(slot.attr for slot in slots_of(callee))
            if frame <= frame_room:
                budget, frame_room = budget - max(growth, 0), frame_room - frame
                chosen.add(call)
    if chosen:
        put_slots_first(function)
    for call, callee in reversed(calls):  # from the back, so that a long block is moved only once
        if call in chosen:
            _inline(call, callee)
    if chosen:
        context.count("inline.calls", len(chosen))
        simplify_cfg(function, context)
    return changed or bool(chosen)


def _callees_first(context: Context) -> list[Function]:
    if not any(function.uses and function.blocks for function in context.functions):
        return []
    return context.get(CALL_GRAPH, context.functions[0]).bottom_up


INLINE = Pass("inline", inline_calls, functions=_callees_first)
