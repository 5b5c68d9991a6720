"""Finding guarded loops, and taking away those that are proved to make no difference.

Shapes and names only suggest where to look. A region is proved for any values that reach it, but with no
regard to promises. So this is not for a function that has any.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, permutations
from typing import NamedTuple

from assay.proofs.core.state.values import OutsideModel
from assay.proofs.loops.attempts import Attempts
from assay.proofs.loops.control_flow import headers, origin, reachable
from assay.proofs.loops.guarded.proof import CopyProof, GuardedLoop, MainLoopProof, Proof
from assay.proofs.loops.guarded.regions import outline
from assay.spec.ir.dominance import Dominators, reverse_postorder
from assay.spec.ir.graph import Block, Function
from assay.spec.ir.module import Module
from assay.spec.ops import table
from assay.spec.text.printer import format_function

_MAIN = ".main"  # in such a loop's name


class Guarded(NamedTuple):
    """The region's `blocks` start where `fork` ends, which goes to its second target if the guard fails."""

    fork: Block
    blocks: list[Block]
    fast: Block
    original: Block
    proof: type[Proof]


def _role(header: Block) -> tuple[str, bool]:
    return origin(header), _MAIN in header.name


def _forks(block: Block) -> bool:
    return block.terminator.op.opcode is table.BR and len(set(block.successors)) == 2


def _main_loop(main: Block, dominators: Dominators) -> Guarded | None:
    if main not in main.successors or not _forks(main):
        return None
    beyond = [each for after in main.successors if after is not main for each in after.successors][::-1]
    ways = ((each, each.successors[0] if len(each.successors) == 1 else each) for each in beyond)
    way_in, loop = next(
        ((x, y) for x, y in ways if y in y.successors and origin(y) == origin(main)), (main, main)
    )
    if loop is main or not _forks(fork := dominators.idom[way_in]):
        return None
    between = reachable([fork], (loop, *loop.successors))
    blocks = [x for x in dominators.order if x is loop or (x in between and loop in reachable([x], [fork]))]
    return Guarded(fork, blocks, main, loop, MainLoopProof) if main in blocks else None


def _version(one: Block, other: Block, dominators: Dominators) -> Guarded | None:
    fork = dominators.idom[one]
    while not dominators.dominates(fork, other):
        fork = dominators.idom[fork]
    if not _forks(fork) or fork is other:
        return None
    fast, slow = fork.successors
    if not (dominators.dominates(fast, one) and dominators.dominates(slow, other)):
        return None
    blocks = [x for x in dominators.order if dominators.dominates(fast, x) or dominators.dominates(slow, x)]
    return Guarded(fork, blocks, one, other, CopyProof)


def guarded_loops(source: Function, target: Function) -> Iterator[Guarded]:
    """Those that the source lacks. A main loop may be in a copy, and so comes first."""
    dominators, loops = Dominators(target), headers(target)
    known = Counter(map(_role, headers(source)))
    added = [each for each in loops if known[_role(each)] < sum(_role(x) == _role(each) for x in loops)]
    mains = (_main_loop(each, dominators) for each in added if _MAIN in each.name)
    twins = (pair for pair in permutations(added, 2) if _role(pair[0]) == _role(pair[1]))
    return filter(None, chain(mains, (_version(*each, dominators) for each in twins)))


def _bypass(fork: Block) -> None:
    function, (passed, fallback) = fork.function, fork.successors
    for phi in passed.phis:
        phi.remove_incoming(fork)
    fork.terminator.set_operands((fallback,))
    function.remove_blocks(set(function.blocks).difference(reverse_postorder(function)))


class GuardRemover:
    """It proves no region twice."""

    def __init__(self) -> None:
        self._verdicts: dict[object, bool] = {}

    def _is_redundant(self, module: Module, guarded: Guarded, attempts: Attempts) -> bool:
        fork, blocks, fast, original, proof = guarded
        fallback = fork.successors[1]
        plain = {fallback, *reachable([fallback], set(fork.function.blocks).difference(blocks))}
        try:
            region = outline(module, fork, blocks, plain)
        except OutsideModel:
            return False
        if set(headers(region.function)) != {region.blocks[fast], region.blocks[original]}:
            return False
        if (key := (*format_function(region.function), blocks.index(fast))) not in self._verdicts:
            loop = GuardedLoop(region, *(region.blocks[each] for each in (fallback, fast, original)))
            self._verdicts[key] = attempts.holds(lambda clock, queries: proof(loop, clock, queries).prove())
        return self._verdicts[key]

    def remove(self, source: Function, module: Module, attempts: Attempts) -> None:
        """From the source's namesake in the module, which refines what is left of it."""
        target = module.functions[source.name]
        while True:
            found = (x for x in guarded_loops(source, target) if self._is_redundant(module, x, attempts))
            if (guarded := next(found, None)) is None:
                return
            _bypass(guarded.fork)
