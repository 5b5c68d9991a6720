"""Copying blocks, and repairing the uses of the values that then have two definitions.

A use finds its value by a walk backwards through predecessors, which puts a phi at each join that it
meets. Phis that turn out to merge one value are removed by the next clean-up. Walks can be long, so
they draw on a budget in proportion to the function, and a pass stops copying when that is spent.

Debug records never cause a phi or draw on the budget. One outside the copied blocks takes the
value that real uses have already found for its block, or becomes unavailable.
"""

from collections.abc import Sequence
from functools import cached_property

from assay.fastimpl.passes.editing.edges import PHI, as_block, block_of, redirect, sole_predecessor
from assay.spec.ir.clone import copy_blocks
from assay.spec.ir.dominance import Dominators
from assay.spec.ir.graph import Block, DebugRecord, Function, Instruction, PoisonConstant, Value

_MOST_GATES = 4
_STEPS_PER_BLOCK, _FREE_STEPS = 16, 2000


class Duplicator:
    """`dominators` are those from before any copy. Copying keeps them true of blocks not yet copied."""

    def __init__(self, function: Function, dominators: Dominators) -> None:
        self._function = function
        self._dominators = dominators
        self._copied: set[Block] = set()
        self._allowance = _FREE_STEPS + _STEPS_PER_BLOCK * len(function.blocks)

    @property
    def exhausted(self) -> bool:
        return self._allowance < 0

    @cached_property
    def _homes(self) -> dict[DebugRecord, Block]:
        return {record: block for block in self._function.blocks for each in block for record in each.debug}

    def divert(self, source: Block, blocks: Sequence[Block]) -> dict[Value, Value]:
        """Send the edge from `source` into a copy of `blocks`, which only the first of them enters.

        Gives each value's copy. The first block must keep another predecessor.
        """
        head, inside = blocks[0], set(blocks)
        exits = [(block, [each for each in block.successors if each not in inside]) for block in blocks]
        gates = [
            target
            for block, targets in exits
            for target in targets
            if self._dominators.reaches(target)
            and target not in self._copied
            and sole_predecessor(target) is block
        ]
        mapping: dict[Value, Value] = {}
        copies = copy_blocks(blocks, self._function, mapping)
        for phi, copy in zip(head.phis, copies[0].phis, strict=True):
            kept: list[Value] = [phi.value_from(source), source]
            for value, block in phi.incoming:
                if block in inside:
                    kept += (mapping.get(value, value), mapping[block])
            copy.set_operands(kept)
            phi.remove_incoming(source)
        redirect(source, head, copies[0])
        for block, targets in exits:
            for target in targets:
                for phi in target.phis:
                    value = phi.value_from(block)
                    phi.add_incoming(mapping.get(value, value), as_block(mapping[block]))
        self._copied.update(blocks)
        inside.update(copies)
        defined = [(block, value) for block in blocks for each in block for value in each.results]
        for block, value in defined:
            known = {block: value, as_block(mapping[block]): mapping[value]}
            self._repair(value, known, inside, gates[:_MOST_GATES], blocks)
        return mapping

    def _start(self, block: Block, gates: Sequence[Block]) -> Block:
        """A block nearer to the definitions whose first instruction sees the same value."""
        dominators = self._dominators
        if dominators.reaches(block):
            for gate in gates:
                if dominators.dominates(gate, block):
                    return gate
        return block

    def _repair(
        self,
        value: Value,
        known: dict[Block, Value],
        inside: set[Block],
        gates: Sequence[Block],
        originals: Sequence[Block],
    ) -> None:
        """`known` has what the value is at the end of a block."""
        for user, index in list(value.uses):
            block = as_block(user.operands[index + 1]) if user.op is PHI else block_of(user)
            if block not in inside:
                user.set_operand(index, self._find(value, self._start(block, gates), known))
        if value.debug_uses:
            own = {record for block in originals for each in block for record in each.debug}
            for record in [each for each in value.debug_uses if each not in own]:
                home = self._homes.get(record)
                record.replace(value, None if home is None else known.get(self._start(home, gates)))

    def _find(self, value: Value, start: Block, known: dict[Block, Value]) -> Value:
        unfilled: list[tuple[Instruction, list[Block]]] = []

        def at_end(block: Block) -> Value:
            path: dict[Block, None] = {}
            while block not in known:
                sources = block.predecessors
                self._allowance -= len(sources)
                if len(sources) > 1:
                    known[block] = phi = block.prepend(Instruction(PHI, value.type, name=value.name))
                    unfilled.append((phi, sources))
                elif not sources or block in path:  # unreachable
                    known[block] = PoisonConstant(value.type)
                else:
                    path[block] = None
                    block = sources[0]
            known.update(dict.fromkeys(path, known[block]))
            return known[block]

        found = at_end(start)
        while unfilled:
            phi, sources = unfilled.pop()
            for source in sources:
                phi.add_incoming(at_end(source), source)
        return found
