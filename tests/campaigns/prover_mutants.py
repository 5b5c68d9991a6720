"""Test `equiv` and `certify` as a compiler is tested: on mutants that a run shows to be wrong.

    python -m tests.campaigns.prover_mutants [--count N] [--first N] [--plant FAULT] [--log FILE]
        [--seconds N] [--aim guards|calls|kernels|tiers] [--on native]

Half of the mutants have loops. Each is a generated program's IR, its optimised IR or its machine code, with
one change, and is kept if one of the program's own runs then differs. The prover is not told which. None may
be proved, and 80% must be refuted.

The prover starts with a few trial runs, which would hide a hole in a proof. So some mutants go without them.
`--plant` puts a fault into the prover and gives no mutant a trial run; the campaign must then fail.
With `--log`, it goes on where that file ends, and stops after `--seconds` of CPU time.
`--aim` takes the mutants of `lemma_mutants.py` instead, of which none may be proved.
`--on native` compiles and runs the machine code as for this processor, with its guard pages and AVX2.
"""

import argparse
import json
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from unittest.mock import patch

from assay.fastimpl.compiler import optimise
from assay.fastimpl.config import Config
from assay.oracle.generate.program import generate
from assay.oracle.generate.settings import Settings
from assay.proofs.certify import image as certifier
from assay.proofs.equiv import compare as comparer
from assay.proofs.loops.control_flow import headers
from assay.proofs.report import DEFAULT_UNROLL, Verdict
from assay.runtime import compiled
from assay.runtime.compiled import compile_image, observe_image, options_for
from assay.spec.abi.image import Image
from assay.spec.errors import InvalidInput
from assay.spec.features import ALL_FEATURES
from assay.spec.interpreter.program import SpecEngine
from assay.spec.ir.clone import copy_module
from assay.spec.run.outcome import Ending
from assay.spec.run.refine import difference
from assay.spec.text.printer import print_module
from assay.spec.verify.module import verify
from tests.campaigns import lemma_mutants, mutations
from tests.faults.planting import replacing

SECONDS = 2  # for each verdict
SIZE, MOST_INSTRUCTIONS, MOST_STEPS = 20, 45, 3000
DRAWS = 16  # for each program
WITHOUT_TRIALS = 10  # one mutant in so many
PLANTED = {
    "the invariant is checked only on samples": (
        "proofs/loops/simulation.py",
        "            if self._rehearsing:\n                return\n",
        "            if faults:\n                return\n",
    ),
    "memory is not compared": ("proofs/core/refinement.py", "in source.environment.objects:", "in ():"),
    "any trap will do": (
        "proofs/core/refinement.py",
        "target.traps.get(kind, FALSE)",
        "a.any_of(target.traps.values())",
    ),
    "a side may go on alone": ("proofs/loops/simulation.py", "(given, [alone],", "(given, [],"),
    "a round may compute anything": ("proofs/loops/guarded/proof.py", "faults in data:", "faults in ():"),
    "a transfer needs no proof": ("proofs/certify/chain.py", "* (piece in self._pieces.baselines)", "* 0"),
    "a callee needs no proof": (
        "proofs/certify/chain.py",
        "claims += [each for each in dict.fromkeys(link.premises) if each not in claims]",
        "pass",
    ),
}


def small_programs(first, with_loops):
    """Each with its number, and with runs of `main` that start from fresh memory."""
    features = ALL_FEATURES if with_loops else ALL_FEATURES - {"loops"}
    for number in count(first):
        program = generate(with_loops, number, Settings(SIZE, features))
        module, runs = program.module, [x._replace(fresh=True) for x in program.runs if x.function == "main"]
        if (
            module.instruction_count() <= MOST_INSTRUCTIONS
            and bool(headers(module.functions["main"])) == with_loops
        ):
            case = program._replace(runs=runs).case()
            if case.runs and case.steps <= MOST_STEPS:
                yield number, case


def _observed(case, target, run, on):
    fuel = 20 * case.steps + 1000
    if isinstance(target, Image):
        limits = {"_FEWEST_INSTRUCTIONS": 0, "_UNCOUNTED_SECONDS": 0.005, "_FEWEST_SECONDS": 0.1}
        with patch.multiple(compiled, **limits):  # a hang is dear
            return observe_image(case.module, target, [run], on, fuel=fuel, memory=True)[0]
    return SpecEngine(fuel).observe(target, [run], memory=True)[0]


def how_it_differs(case, target, may_be_endless, runs=2, on="unicorn"):
    """Running out of fuel counts only where the change is known to leave no way out of a loop."""
    for run, expected in list(zip(case.runs, case.expected, strict=True))[:runs]:
        actual = _observed(case, target, run, on)
        if actual.outcome.ending is Ending.NO_FUEL or actual.outcome.hung:
            return "termination" if may_be_endless else None
        if found := difference(case.module, run, expected, actual):
            both_trap = expected.outcome.trap and actual.outcome.trap and found.kind == "ending"
            return "trap kind" if both_trap else found.kind
    return None


def _changed_ir(case, base, with_loops, rng):
    mutation = rng.choice(mutations.OF_LOOPS if with_loops else mutations.OF_ANY_FUNCTION)
    mutation(mutant := copy_module(base), rng)
    try:
        verify(mutant)
    except InvalidInput:
        return mutation, None, None
    return (
        mutation,
        mutant,
        how_it_differs(case, mutant, mutation in (mutations.late_spin, mutations.stuck_counter)),
    )


def wrong_mutants(case, with_loops, rng, on):
    """Each with what was changed, and how it differs. No two are alike."""
    module, engine, seen = case.module, rng.choice(("jit", "jit", "ref")), set()
    config = Config(options_for(on))
    optimised, image = optimise(module), compile_image(engine, module, config)
    keeps_loops = not with_loops or headers(optimised.functions["main"])
    for draw in range(DRAWS):
        if draw % 4 == 3:
            mutation = rng.choice(mutations.OF_IMAGES)
            mutant = mutation(image, rng)
            kind = mutant != image and how_it_differs(case, mutant, may_be_endless=False, on=on)
        else:
            base = optimised if draw % 4 == 1 and keeps_loops else module
            mutation, mutant, kind = _changed_ir(case, base, with_loops, rng)
            if kind and draw % 4 == 2:  # compiled, it is machine code that is wrong in the same way
                mutant = compile_image(engine, mutant, config)
                kind = how_it_differs(case, mutant, kind == "termination", on=on)
        if kind and (text := repr(mutant if isinstance(mutant, Image) else print_module(mutant))) not in seen:
            seen.add(text)
            yield mutant, mutation.__name__, kind


def judge(module, mutant, with_trials, on):
    prover = certifier if isinstance(mutant, Image) else comparer
    with patch.object(prover, "_TRIAL_RUNS", prover._TRIAL_RUNS * with_trials):
        if prover is certifier:
            return certifier.certify_image(module, mutant, "main", SECONDS, features=options_for(on).features)
        return comparer.compare(module, mutant, "main", DEFAULT_UNROLL, SECONDS)


def results_for(number, case, with_loops, without_trials, on):
    rng = Random(f"{number}/{with_loops}")
    for index, (mutant, change, kind) in enumerate(list(wrong_mutants(case, with_loops, rng, on))):
        with_trials = rng.randrange(without_trials) > 0
        report = judge(case.module, mutant, with_trials, on)
        yield {
            "program": number,
            "index": index,
            "loops": with_loops,
            "target": "machine code" if isinstance(mutant, Image) else "IR",
            "change": change,
            "differs in": kind,
            "verdict": report.verdict.value,
            "symbolic": not with_trials or report.steps != ("corner values",),
            "seconds": round(report.seconds, 3),
            "reason": report.reason,
        }


def summarise(results):
    """Whether the campaign failed."""
    for member in ("loops", "target", "change", "differs in", "symbolic"):
        for value, total in sorted(Counter(each[member] for each in results).items()):
            refuted = sum(each[member] == value and each["verdict"] == Verdict.REFUTED for each in results)
            print(f"{refuted:6} of {total:5} refuted: {member}: {value}")
    verdicts = Counter(each["verdict"] for each in results)
    for each in (each for each in results if each["verdict"] == Verdict.PROVED):
        print("FALSE PROOF:", each)
    print(f"{len(results)} wrong mutants in {sum(x['seconds'] for x in results):.0f} s: {dict(verdicts)}")
    return bool(verdicts[Verdict.PROVED]) or verdicts[Verdict.REFUTED] < 0.8 * len(results)


def aim_at(mutants, options):
    """Whether the campaign failed."""
    tried, proved = Counter(), 0
    for number, found in mutants(
        options.first, partial(how_it_differs, on=options.on), options_for(options.on)
    ):
        tried.update(change for change, _, _ in found)
        for change, kind, _ in (each for each in found if each[2]):
            print(f"FALSE PROOF: program {number}, {change}, which differs in {kind}")
            proved += 1
        if proved or tried.total() >= options.count or time.process_time() >= options.seconds:
            print(f"{proved} of {tried.total()} wrong mutants proved, up to program {number}: {dict(tried)}")
            break
    return bool(proved) or not tried


def main(*words):
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--plant", choices=PLANTED)
    parser.add_argument("--aim", choices=lemma_mutants.AIMS)
    parser.add_argument("--on", choices=("unicorn", "native"), default="unicorn")
    parser.add_argument("--log", type=Path)
    for flag, default in {"count": 20_000, "first": 0, "seconds": sys.maxsize}.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    options = parser.parse_args(words)
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    halves = {loops: [x for x in map(json.loads, lines) if x["loops"] == loops] for loops in (False, True)}
    programs = {
        loops: small_programs(done[-1]["program"] + 1 if done else options.first, loops)
        for loops, done in halves.items()
    }
    with ExitStack() as stack:
        if options.plant:
            stack.enter_context(replacing(*PLANTED[options.plant]))
        if options.aim:
            return aim_at(lemma_mutants.AIMS[options.aim], options)
        log = stack.enter_context(options.log.open("a", buffering=1)) if options.log else None
        while time.process_time() < options.seconds:
            if 2 * len(halves[loops := min(halves, key=lambda each: len(halves[each]))]) >= options.count:
                break
            without_trials = 1 if options.plant else WITHOUT_TRIALS
            found = list(results_for(*next(programs[loops]), loops, without_trials, options.on))
            halves[loops] += found
            if log:
                log.writelines(f"{json.dumps(each)}\n" for each in found)
            if any(each["verdict"] == Verdict.PROVED for each in found):
                break
    return summarise([*halves[False], *halves[True]])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
