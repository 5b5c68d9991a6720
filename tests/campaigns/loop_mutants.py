"""Test the prover as a compiler is tested: on mutants of functions with loops that are known to be wrong.

A generated function, or its optimised IR, is changed, and kept if one of the program's own runs then differs.
Some changes wait for a late round, and some show only in memory, in a trap's kind or in termination.
Induction gets each mutant first, so that no quick refutation hides a false proof. None may be proved, and
80% must be refuted.
Run it as `python -m tests.campaigns.loop_mutants [COUNT [FIRST [SECONDS]]]`.
"""

import sys
import time
from collections import Counter
from itertools import islice
from random import Random

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.core.solving.solver import Solver
from assay.proofs.equiv.compare import compare
from assay.proofs.loops.control_flow import headers, reachable
from assay.proofs.loops.verdict import decide_loops
from assay.proofs.report import DEFAULT_UNROLL, Verdict
from assay.spec.errors import InvalidInput
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.clone import copy_module
from assay.spec.ir.cursor import Cursor
from assay.spec.ir.graph import Constant, PoisonConstant
from assay.spec.ir.types import I1, I8, I32, I64
from assay.spec.ops import table
from assay.spec.ops.opcode import TrapKind
from assay.spec.run.outcome import Ending
from assay.spec.run.refine import comparable, difference
from assay.spec.text.parser import parse_module
from assay.spec.text.printer import print_module
from assay.spec.verify.module import verify
from tests.campaigns.function_mutants import mutate

FUEL = 100_000
TRIES = 15


def _in_round(header, number):
    """A new flag, which is set in one round of the header's loop, counting from 0."""
    inside = reachable([header])
    counter = Cursor(header.first).emit("phi", type=I32)
    at = Cursor(header.instructions[len(header.phis)])
    following = at.emit("add", counter, Constant(I32, 1))
    for source in header.predecessors:
        counter.add_incoming(following if source in inside else Constant(I32, 0), source)
    return at.emit("icmp.eq", counter, Constant(I32, number))


def _late_flag(module, rng):
    """With the instructions in a cycle with its header. Half of the flags wait for longer than unrolling."""
    bodies = (each for each in module.functions.values() if not each.external)
    header = rng.choice([block for each in bodies for block in headers(each)])
    later = reachable([header])
    cycle = [each for block in header.function.blocks if block in later for each in block]
    return _in_round(header, rng.choice((1, 2, 3, 9, 9, 12, rng.randrange(9, 200)))), header, cycle


def _spoil_operand(flag, instruction, rng):
    if numbers := [at for at, each in enumerate(instruction.operands) if each.type.is_int]:
        old, cursor = instruction.operands[at := rng.choice(numbers)], Cursor(instruction)
        wrong = (
            PoisonConstant(old.type) if rng.random() < 0.2 else cursor.emit("xor", old, Constant(old.type, 1))
        )
        instruction.set_operand(at, cursor.emit("select", flag, wrong, old))


def late_value(module, rng):
    flag, _, cycle = _late_flag(module, rng)
    _spoil_operand(flag, rng.choice([each for each in cycle if each.op.opcode is not table.PHI]), rng)


def late_store(module, rng):
    """A byte of a space or a global is overwritten in one round."""
    flag, header, _ = _late_flag(module, rng)
    if regions := [each for each in module.regions.values() if each.size and not each.readonly]:
        region, at = rng.choice(regions), Cursor(header.terminator)
        offset = Constant(I64, rng.randrange(region.size))
        place = at.emit("addr" if region.name in module.spaces else "offset", region, offset)
        at.emit("fill", place, Constant(I8, 0xA5), at.emit("zext", flag, type=I64))


def _leave_if(flag, header):
    """An empty block, to which the header goes where the flag is set."""
    rest, away = (header.function.add_block(name) for name in ("rest", "away"))
    for phi in (phi for each in header.successors for phi in each.phis):
        phi.set_operands([rest if each is header else each for each in phi.operands])
    rest.append(header.terminator.detach())
    Cursor(header).emit("br", flag, away, rest)
    return away


def late_spin(module, rng):
    flag, header, _ = _late_flag(module, rng)
    away = _leave_if(flag, header)
    Cursor(away).emit("br", away)


def trap_kind(module, rng):
    """A trap has another kind, or a checked sum tests for overflow in its own way and traps `user`."""
    traps = [each for each in module.instructions() if isinstance(each.attr, TrapKind)]
    sums = [each for each in module.instructions() if each.op.name in ("add.checked.u", "sub.checked.u")]
    if (chosen := rng.choice([*traps, *sums, None])) in traps:
        chosen.attr = TrapKind.TAG if chosen.attr is TrapKind.USER else TrapKind.USER
    elif chosen:
        at, (x, y) = Cursor(chosen), chosen.operands
        limit = at.emit("xor", x, Constant(x.type, -1)) if chosen.op.opcode is table.ADD else x
        at.emit("udiv", Constant(I1, 1), at.emit("icmp.ule", y, limit))


def stuck_counter(module, rng):
    """A phi keeps its value."""
    bodies = (each for each in module.functions.values() if not each.external)
    if phis := [phi for each in bodies for block in headers(each) for phi in block.phis]:
        phi = rng.choice(phis)
        phi.set_operand(2 * rng.randrange(len(phi.incoming)), phi)


MUTATIONS = (mutate, late_value, late_store, trap_kind, late_spin, mutate, late_value, stuck_counter)


def has_loops(module):
    return any(headers(each) for each in module.functions.values() if not each.external)


def _kind_of_difference(mutant, run, expected):
    (actual,) = SpecEngine(FUEL).observe(mutant, [run], memory=True)
    if actual.outcome.ending is Ending.NO_FUEL:
        (again,) = SpecEngine(FUEL // 20).observe(mutant, [run])
        return "termination" if again.events == actual.events else None
    if not (found := difference(mutant, run, expected, actual)):
        return None
    return (
        "trap kind"
        if expected.outcome.trap and actual.outcome.trap and found.kind == "ending"
        else found.kind
    )


def wrong_mutant(case, base, mutation, rng):
    """The mutant, a function in which it is wrong, and how."""
    quick = SpecEngine(FUEL // 20).observe(case.module, case.runs, memory=True)
    runs = [(run, seen) for run, seen in zip(case.runs, quick, strict=True) if run.fresh and comparable(seen)]
    for _ in range(TRIES):
        mutant = copy_module(base)
        mutation(mutant, rng)
        try:
            verify(mutant)
        except InvalidInput:
            continue
        for run, expected in runs:
            if kind := _kind_of_difference(mutant, run, expected):
                return parse_module(print_module(mutant), "mutant.air"), run.function, kind
    return None


def wrong_mutants(first):
    for number in range(first, sys.maxsize):
        program, rng = generate(0, number, Settings(25)), Random(number)
        if has_loops(program.module):
            case = program.case()
            base = optimise(case.module, Config()) if number % 2 else case.module
            for mutation in rng.sample(MUTATIONS, 3) if has_loops(base) else ():
                if found := wrong_mutant(case, base, mutation, rng):
                    yield f"{mutation.__name__} in program {number}", case.module, *found


def main(count=300, first=0, seconds=5):
    verdicts, kinds = Counter(), Counter()
    for label, source, mutant, name, kind in islice(wrong_mutants(first), count):
        report = decide_loops(source, mutant, name, Solver(seconds))
        report = report or compare(source, mutant, name, DEFAULT_UNROLL, seconds)
        verdicts[report.verdict] += 1
        kinds[kind, report.verdict is Verdict.REFUTED] += 1
        if report.verdict is not Verdict.REFUTED:
            print(f"{label}, wrong in {kind}: {report.verdict}: {report.reason}", flush=True)
    for kind in sorted({kind for kind, _ in kinds}):
        print(f"{kinds[kind, True]:6} of {kinds[kind, True] + kinds[kind, False]} refuted: {kind}")
    totals = ", ".join(f"{times} {verdict}" for verdict, times in verdicts.items())
    print(f"{count} wrong mutants in {time.process_time():.0f} CPU-seconds: {totals}")
    return bool(verdicts[Verdict.PROVED]) or verdicts[Verdict.REFUTED] < 0.8 * count


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
