"""Making a function of one region of another, so that it can be proved apart from the rest.

The region is entered only from the branch that ends one block, its *fork*. The new function starts with that
branch. It takes the values that the region uses, and returns which way it left and the values that live on.

Arithmetic that came before the fork is done again, so that the proof knows how those values are related.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops.control_flow import live_values
from assay.spec.ir.clone import copy_blocks, copy_declarations
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Block, Constant, Function, Instruction, Parameter, Result, Value, definition
from assay.spec.ir.module import Module
from assay.spec.ir.types import FLOW, I1, I32, Signature, Type
from assay.spec.ops import table

_REDONE = frozenset(
    table.OPCODES[name]
    for name in (
        *("add", "sub", "mul", "udiv", "shl", "lshr", "and", "icmp", "smin", "smax", "umin", "umax"),
        *("zext", "sext", "trunc", "addr", "offset", "ptrdiff", "ptrtoint"),
    )
)
_CHOSEN = (table.FREEZE, table.SIZE)  # done again, these may give another value
_CONFINED = (table.CALL, table.GROW, table.SLOT, table.RET)


class Outlined(NamedTuple):
    """`blocks` has the copy of each block, and `exits` the blocks that return."""

    module: Module
    function: Function
    blocks: dict[Block, Block]
    exits: list[Block]


def _plain(type: Type) -> Type:
    return I1 if type is FLOW else type


def _used(blocks: Iterable[Block], exits: Collection[Block]) -> list[Value]:
    """With what they pass to the phis beyond."""
    return [
        value
        for block in blocks
        for value in (
            *(operand for each in block for operand in each.operands),
            *(phi.value_from(block) for after in block.successors if after in exits for phi in after.phis),
        )
    ]


def _trace(
    values: list[Value], inside: Collection[Block], redone: dict[Value, bool], may_choose: bool
) -> None:
    """Note of each value from before the region whether it is computed again, or else passed."""
    for value in values:
        source = definition(value)
        if value in redone or not isinstance(value, Parameter | Instruction | Result):
            continue
        if source is None or source.block not in inside:
            redone[value] = value is source and (
                (source.op.opcode in _REDONE and source.op.pure)
                or (may_choose and source.op.opcode in _CHOSEN)
            )
            values += source.operands if source and redone[value] else ()


def _redo(value: Instruction, block: Block, images: dict[Value, Value]) -> Value:
    operands = [
        Constant(x.type, x.bits) if isinstance(x, Constant) else images.get(x, x) for x in value.operands
    ]
    made = block.append(Instruction(value.op, _plain(value.type), operands, value.attr, name=value.name))
    if value.op.opcode is table.SIZE:  # the space may have grown since
        return Cursor(block).emit("umin", made, Cursor(block).emit("freeze", images[value]))
    return made


def outline(module: Module, fork: Block, blocks: Sequence[Block], plain: Collection[Block]) -> Outlined:
    """The source of the proof may run only the `plain` blocks.

    Nothing that those use is chosen again, since a source could then suit the choice to the target.
    """
    function, inside = fork.function, set(blocks)
    is_entered = any(x is not fork and x not in inside for block in blocks for x in block.predecessors)
    if is_entered or fork in inside or not inside.issuperset(fork.successors):
        raise OutsideModel("a guarded loop has another way in")
    if any(each.op.opcode in _CONFINED for block in blocks for each in block):
        raise OutsideModel("a guarded loop calls, returns or grows a space")
    live, redone = live_values(function), dict[Value, bool]()
    outputs = {
        after: [x for x in live[after] if (own := definition(x)) and own.block in (after, *blocks)]
        for block in blocks
        for after in block.successors
        if after not in inside
    }
    _trace(_used(plain, outputs), inside, redone, may_choose=False)
    _trace([*_used(blocks, outputs), *fork.terminator.operands], inside, redone, may_choose=True)
    passed = [
        each
        for each, again in redone.items()
        if not again or (isinstance(each, Instruction) and each.op.opcode is table.SIZE)
    ]
    results = [_plain(each.type) for values in outputs.values() for each in values]

    copy, images = copy_declarations(module)
    for each in copy.functions.values():
        each.external = True
    signature = Signature(tuple(_plain(each.type) for each in passed), (I32, *results))
    made = copy.functions[function.name] = Function(function.name, signature)
    made.params = [Parameter(made, _plain(each.type), each.name) for each in passed]
    images |= zip(passed, made.params, strict=True)
    entry = images[fork] = made.add_block(fork.name)
    for value in (each for block in reverse_postorder(function) for each in block if redone.get(each)):
        images[value] = _redo(value, entry, images)
    exits = {after: made.add_block(after.name) for after in outputs}
    copies = dict(zip(blocks, copy_blocks(blocks, made, images, dict(exits.items())), strict=True))
    for instruction in (each for block in copies.values() for each in block):
        instruction.type, instruction.debug = _plain(instruction.type), ()
    if fork in exits:  # to its successors it is the entry, and to its predecessors an exit
        for last in (each.terminator for each in copies.values()):
            last.set_operands([exits[fork] if each is entry else each for each in last.operands])
    Cursor(entry).emit("br", *(images.get(each, each) for each in fork.terminator.operands))

    def image(value: Value) -> Value:
        return Constant(value.type, value.bits) if isinstance(value, Constant) else images.get(value, value)

    for index, (after, exit) in enumerate(exits.items()):
        passed_on: dict[Value, Value] = {value: image(value) for value in outputs[after]}
        for phi in after.phis:
            edges = [
                part for x, block in phi.incoming if block in inside for part in (image(x), copies[block])
            ]
            passed_on[phi] = exit.append(Instruction(phi.op, phi.type, edges, name=phi.name))
        returned = (
            passed_on[value] if other is after else Constant(_plain(value.type), 0)
            for other, values in outputs.items()
            for value in values
        )
        Cursor(exit).emit("ret", Constant(I32, index), *returned)
    return Outlined(copy, made, copies | {fork: entry}, list(exits.values()))
