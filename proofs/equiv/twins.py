"""Quotients that the target computes in another way, proved equal one at a time.

The solver copes with one division that became a multiplication, but not with one that feeds another.
So each is proved alone, and from then on the target's instruction, its *twin*, takes the source's term.
Samples only suggest the pairs.
"""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping

import z3

from assay.proofs.core.algebra.bitvectors import literal
from assay.proofs.core.algebra.symbolic import FALSE, TRUE
from assay.proofs.core.solving.portfolio import Claim
from assay.proofs.core.state.execution import Behaviour
from assay.proofs.core.state.values import Word
from assay.spec.ir.graph import Function, Instruction
from assay.spec.ops.opcode import TrapKind

_SAMPLES = 8


def _divides(instruction: Instruction) -> bool:
    opcode = instruction.op.opcode
    return opcode.meaning is not None and TrapKind.DIV_ZERO in opcode.bare.traps


def has_division(function: Function) -> bool:
    return any(map(_divides, function.instructions()))


def candidates(source: Behaviour, target: Behaviour) -> Iterator[tuple[Instruction, Instruction]]:
    """Each division of the source, with the first instruction of the target that seems to equal it."""
    a, rng = source.state.algebra, random.Random(0)
    models = [z3.Model() for _ in range(_SAMPLES)]
    for model in models:
        for name, word in a.variables.items():
            model.update_value(word, literal(rng.getrandbits(a.widths[name]), a.widths[name]))

    def signature(word: Word) -> tuple[str, ...]:
        return tuple(model.eval(word, True).sexpr() for model in models)

    theirs = {signature(value.bits): each for each, (_, value) in reversed(target.state.computed.items())}
    for instruction, (_, value) in source.state.computed.items():
        if _divides(instruction) and len(set(seen := signature(value.bits))) > 1:
            twin = theirs.get(seen)
            if twin is not None and not _divides(twin):
                yield instruction, twin


def agree(source: Behaviour, target: Behaviour, ours: Instruction, theirs: Instruction) -> Claim:
    """Wherever the target's instruction gives a value in a run that counts, the source's gave the same."""
    a = source.state.algebra
    if theirs not in target.state.computed:
        return Claim(FALSE)
    there, y = target.state.computed[theirs]
    differs = TRUE
    if ours in source.state.computed:
        here, x = source.state.computed[ours]
        differs = a.negate(a.unless(here.when(a.same(x.bits, y.bits, ours.type.bits)), x.poison))
    void = a.any_of((y.poison, source.state.undefined, source.unfinished))
    return Claim(a.unless(there.when(differs), void), source.state.environment.premise)


def words(source: Behaviour, twins: Mapping[Instruction, Instruction]) -> dict[Instruction, Word]:
    computed = source.state.computed
    return {theirs: computed[ours][1].bits for theirs, ours in twins.items() if ours in computed}
