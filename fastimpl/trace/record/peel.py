"""From one recorded iteration to a loop.

The iteration is right for any values of its parameters, so it can be emitted again with others in
their place: a phi for each one that it changes. What then has the same operands as before is shared
with the first copy, and a guard that the first copy has passed folds away. So the first copy runs
once with all that is invariant, and the second is the loop. No code is moved, and traps keep their
order.

What is known of memory enters the loop in two ways. A value that no store of the iteration may touch
stays known. One that is stored at an invariant address, and read back in the next iteration, gets a
phi. Every other is forgotten.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from assay.fastimpl.linear import ops
from assay.fastimpl.linear.buffer import BIAS
from assay.fastimpl.linear.ops import I64
from assay.fastimpl.trace.points import Snapshot
from assay.fastimpl.trace.record.builder import Builder
from assay.fastimpl.trace.record.memory import Access

_LOADS, _STORES = (ops.LOAD, ops.LOAD_VOLATILE), (ops.STORE, ops.STORE_VOLATILE)
_UNCHANGED = frozenset((ops.BLOCK, ops.PARAM, ops.CARG, ops.FRAME, ops.CONTEXT, *ops.ADDRESSES))
_LOOP, _PAST_LOOP = 1, 2  # the numbers of blocks


class _Copies(dict[int, int]):
    def __missing__(self, ref: int) -> int:
        return ref


def _survey_memory(builder: Builder, changing: Mapping[int, int]) -> tuple[dict[Access, int], list[Access]]:
    """The contents that no iteration changes, and the places that are worth a phi."""
    buffer, memory = builder.buffer, builder.memory
    stores = {access for ref, access in memory.accesses.items() if buffer.opcodes[ref] in _STORES}
    loads = {access for ref, access in memory.accesses.items() if buffer.opcodes[ref] == ops.LOAD}
    moves_blocks = any(buffer.heads[each] for each in ops.ROUTINES)
    written = {each for each in loads if moves_blocks or any(map(each.may_overlap, stores))}
    varying = set(changing)
    for ref in range(BIAS, buffer.top):
        reads = buffer.opcodes[ref] == ops.LOAD and memory.accesses[ref] in written
        if (
            reads
            or buffer.opcodes[ref] == ops.LOAD_VOLATILE
            or buffer.first[ref] in varying
            or buffer.second[ref] in varying
        ):
            varying.add(ref)
    fixed = [each for each in memory.contents if each in loads and each.variable not in varying]
    lasting = {each: memory.contents[each] for each in fixed if each not in written}
    return lasting, [each for each in fixed if each in written]


def _substituted(snapshot: Snapshot, copies: _Copies) -> Snapshot:
    return Snapshot(snapshot.points, tuple(copies[value] for value in snapshot.values))


def _emit_again(builder: Builder, ref: int, copies: _Copies) -> None:
    buffer, memory = builder.buffer, builder.memory
    opcode, type, first, second = (
        buffer.opcodes[ref],
        buffer.types[ref],
        buffer.first[ref],
        buffer.second[ref],
    )
    builder.folder.site = buffer.sites.get(ref)
    if ref in builder.guards:
        builder.guard(copies[first], partial(_substituted, builder.guards[ref], copies))
    elif ref in memory.accesses:
        region, base, variable, displacement, type = memory.accesses[ref]
        variable = variable and builder.operand(copies[variable], I64)
        access = memory.access(region, (base, variable, displacement), type)
        if opcode in _LOADS:
            copies[ref] = memory.get(access, opcode, buffer.sites.get(first))
        else:
            memory.put(access, builder.operand(copies[second], type), opcode, buffer.sites.get(first))
    elif opcode == ops.CHECK:
        builder.check(copies[first])
    elif opcode in (ops.GUARD, ops.GUARD_INITIAL):
        memory.check_guarded(builder.operand(copies[first], I64), *divmod(buffer.bits[second], 1 << 16))
    elif opcode in (ops.POLL, ops.GROWN) or opcode in ops.ROUTINES:
        builder.effect(opcode, [copies[each] for each in buffer.unchain(first)])
    elif opcode == ops.SELECT:
        arms = copies[buffer.first[second]], copies[buffer.second[second]]
        copies[ref] = builder.select(type, copies[first], *arms)
    else:
        copies[ref] = builder.operate(opcode, type, copies[first], copies[second])


def _jump_to_loop(builder: Builder, inputs: list[int]) -> None:
    builder.buffer.append_labelled(ops.JUMP, _LOOP, builder.buffer.chain(inputs))


def close_loop(builder: Builder, following: Mapping[int, int]) -> None:
    """`following` has what each parameter is in the next iteration."""
    buffer, memory, top = builder.buffer, builder.memory, builder.buffer.top
    changing = {param: value for param, value in following.items() if value != param}
    lasting, carried = _survey_memory(builder, changing)
    _jump_to_loop(builder, [*changing.values(), *(memory.contents[each] for each in carried)])
    # The folder is not told of the new block: all of the first copy stays there to be shared.
    buffer.append_labelled(ops.BLOCK, _PAST_LOOP)
    copies = _Copies({param: buffer.append(ops.PHI, buffer.types[param]) for param in changing})
    memory.contents = lasting | {each: buffer.append(ops.PHI, each.type) for each in carried}
    for ref in range(BIAS, top):
        if buffer.opcodes[ref] not in _UNCHANGED:
            _emit_again(builder, ref, copies)
    _jump_to_loop(builder, [*(copies[value] for value in changing.values()), *map(memory.get, carried)])
