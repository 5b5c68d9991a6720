"""Clearing away what an edit left behind. It shares no code with the JIT, whose passes are on trial."""

from collections.abc import Collection

from assay.spec.ir.dominance import reverse_postorder
from assay.spec.ir.graph import Block, Function, Instruction, definition
from assay.spec.ir.module import Module
from assay.spec.ops import table


def drop_unreachable(function: Function) -> None:
    reached = set(reverse_postorder(function))
    function.remove_blocks([block for block in function.blocks if block not in reached])


def renumber(function: Function) -> None:
    """Forget the names that were only numbers, so that the printer counts from 0 again."""
    for value in (*function.params, *(result for each in function.instructions() for result in each.results)):
        if value.name.isdigit():
            value.name = ""


def _merge_blocks(function: Function) -> None:
    for block in list(function.blocks):
        while block.last is not None and block.last.op.opcode is table.BR and len(block.last.operands) == 1:
            following = block.last.operands[0]
            assert isinstance(following, Block)
            if following is block or len(following.predecessors) > 1:
                break
            for phi in following.phis:
                phi.replace_all_uses_with(phi.operands[0])
                phi.erase()
            block.last.erase()
            for instruction in following.instructions:
                records, instruction.debug = instruction.debug, ()
                instruction.detach().debug = records
                block.append(instruction)
            following.replace_all_uses_with(block)
            function.blocks.remove(following)


def _drop_dead(function: Function) -> None:
    instructions = function.instructions()
    waiting = [each for each in instructions if not each.op.removable or each.debug_uses]
    live: set[Instruction] = set(waiting)
    while waiting:
        for operand in waiting.pop().operands:
            if (source := definition(operand)) is not None and source not in live:
                live.add(source)
                waiting.append(source)
    for instruction in reversed(instructions):
        if instruction not in live:
            instruction.erase()


def remove_dead_code(module: Module, entries: Collection[str]) -> None:
    """Remove what cannot matter to the meaning, though it may matter to a compiler."""
    for function in module.functions.values():
        if function.blocks:
            _merge_blocks(function)
            _drop_dead(function)
    for function in reversed(list(module.functions.values())):
        outside = any(user.block and user.block.function is not function for user in function.users)
        if entries and function.name not in entries and not outside:
            function.remove_blocks(function.blocks)
            del module.functions[function.name]
