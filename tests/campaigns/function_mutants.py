"""Change one instruction of a generated program, and hold `assay equiv` to the program's own runs.

A mutant that one of those runs shows to be wrong must never be proved, and 90% must be refuted.
Run it as `python -m tests.campaigns.function_mutants [COUNT [FIRST [SIZE]]]`.
"""

import sys
from collections import Counter
from random import Random

from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.equiv.compare import compare
from assay.proofs.report import Verdict
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.clone import copy_module
from assay.spec.ir.graph import Constant
from assay.spec.run.refine import difference
from assay.spec.verify.module import verify

UNROLL = 4
SECONDS = 5


def mutate(module, rng):
    """Drop an effect, move an instruction up, or change a mode or an operand. Effects are favoured."""
    instructions = [each for function in module.functions.values() for each in function.instructions()]
    chosen = rng.choice(instructions + [each for each in instructions if each.op.reads or each.op.writes] * 4)
    kind, numbers = rng.randrange(4), [at for at, each in enumerate(chosen.operands) if each.type.is_int]
    if kind == 0 and not chosen.is_used:
        chosen.erase()
    elif kind == 1 and (before := chosen.prev):
        chosen.detach().insert_before(before)
    elif kind == 2:
        chosen.op = rng.choice(chosen.op.opcode.ops)
    elif numbers:
        old = chosen.operands[at := rng.choice(numbers)]
        chosen.set_operand(at, Constant(old.type, getattr(old, "bits", 0) + 1))


def wrong_mutant(case, rng):
    """A mutant, and the function whose run from fresh memory differs."""
    for _ in range(12):
        mutant = copy_module(case.module)
        mutate(mutant, rng)
        try:
            verify(mutant)
        except InvalidInput:
            continue
        for run, expected in zip(case.runs, case.expected, strict=True):
            if run.fresh:
                (actual,) = SpecEngine(20_000).observe(mutant, [run], memory=True)
                if not actual.outcome.inconclusive and difference(mutant, run, expected, actual):
                    return mutant, run.function
    return None


def main(count=300, first=0, size=25):
    verdicts = Counter()
    for number in range(first, first + count):
        case = generate(0, number, Settings(size)).case()
        if found := wrong_mutant(case, Random(number)):
            report = compare(case.module, *found, UNROLL, SECONDS)
            verdicts[report.verdict.value] += 1
            if report.verdict is not Verdict.REFUTED:
                print(f"program {number}: {report.verdict}: {report.reason}", flush=True)
    print(f"{verdicts.total()} wrong mutants: {dict(verdicts)}")
    return bool(verdicts[Verdict.PROVED]) or verdicts[Verdict.REFUTED] < max(0.9 * verdicts.total(), 1)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
